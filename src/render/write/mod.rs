//! Writes a `Page` out, with one file for each format.

pub mod csv;
pub mod html;
pub mod markdown;
pub mod terminal;
