//! Reports on profiles, and their export to other tools.

pub mod callgrind;
mod comparison;
pub mod dot;
pub mod folded;
mod method;
pub mod pprof;
pub mod speedscope;
mod summary;
mod top;
