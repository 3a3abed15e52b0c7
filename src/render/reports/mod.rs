//! Turns the result of each analysis into a `Page`, with one file for each report.

pub mod browser;
mod check;
pub mod flame;
mod generation_sites;
pub(super) mod generations;
mod heap_diff;
mod inspect;
pub(super) mod leaks;
mod paths;
pub(super) mod profile;
mod query;
pub(super) mod summary;
mod top;
mod trend;
mod why;
