//! Turns the data that `analysis` returns into output.
//!
//! | Module | Job |
//! |---|---|
//! | `reports/` | Turn an analysis into a `Page`: lines, tables and charts that have no format yet |
//! | `write/` | Turn a `Page` into text, Markdown, CSV or HTML |
//! | `json/` | The typed JSON document of each report |
//! | `export/` | Other tools' formats, such as pprof, JUnit and SVG |
//!
//! The writers make all text safe for their format, so reports never escape anything.
//!
//! To add an output format for every report, write a `Page` in a new file in `write/`, add a
//! variant to [`Format`] and an arm to [`render`], and give it a name for `--format` in
//! `cli/arguments.rs`. A format that only one command has goes in `export/`, and that command
//! calls it.
//!
//! To add a report, make its page in `reports/`, declare its keys in `json/`, and name both in the
//! list in `reports/mod.rs`.

pub mod escape;
pub mod export;
mod json;
mod page;
mod report;
pub mod reports;
mod table;
mod write;

pub use report::{Format, Report, SCREENFUL, View};
pub use reports::summary::SUMMARY_ROWS;

use crate::input::Reading;
use write::{csv, markdown, terminal};

/// Writes `report` in the format that `view` asks for. `inputs` are listed in a JSON document.
pub fn render(report: &impl Report, view: &View, inputs: &[Reading]) -> String {
    match view.format {
        Format::Text => terminal::write(&report.page(view), view),
        Format::Json => json::write(report.json(view), inputs, report.notes()),
        Format::Csv => csv::write(&report.page(view)),
        Format::Markdown => markdown::write(&report.page(view)),
    }
}
