//! Turns the data that `analysis` returns into text, JSON, CSV, Markdown and SVG.
//!
//! A report describes itself once as a [`Page`] and once as JSON. All text is made safe for its
//! format where a page is written out, so reports never escape anything themselves.

mod check;
pub mod ci;
mod csv;
pub mod escape;
pub mod flame;
mod generation_sites;
mod generations;
mod heap_diff;
pub mod html;
mod inspect;
mod json;
mod leaks;
mod markdown;
mod page;
mod paths;
pub mod profile;
mod query;
mod report;
mod summary;
mod svg;
mod terminal;
mod top;
mod trend;
pub mod trend_svg;
mod why;

pub use report::{Format, Report, SCREENFUL, View};
pub use summary::SUMMARY_ROWS;
