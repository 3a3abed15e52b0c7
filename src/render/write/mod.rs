//! Writes a `Page` out, with one file for each format.

mod code_spans;
pub mod csv;
pub mod html;
pub mod markdown;
pub mod terminal;
