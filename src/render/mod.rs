//! Turns the data that `analysis` returns into text, JSON, CSV, Markdown and SVG.
//!
//! A report describes itself once as a [`Page`] and once as JSON. All text is made safe for its
//! format where a page is written out, so reports never escape anything themselves.

pub mod escape;
pub mod export;
mod json;
mod page;
mod report;
pub mod reports;
mod write;

pub use report::{Format, Report, SCREENFUL, View};
pub use reports::summary::SUMMARY_ROWS;
