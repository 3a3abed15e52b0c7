//! Writes the file formats of other tools, with one file for each.

pub mod callgrind;
pub mod ci;
pub mod dot;
pub mod flame_search;
pub mod flame_svg;
pub mod folded;
mod plot;
pub mod pprof;
pub mod speedscope;
pub mod stackprof;
pub mod timeline_svg;
pub mod trend_svg;
