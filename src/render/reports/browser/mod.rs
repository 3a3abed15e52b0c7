//! The pages that are made for a browser: those of `report`, and those of the explorer, `serve`.
//! The overview is the same in both, except that the explorer makes links of objects.

mod claim;
pub mod explorer;
mod flame;
mod heap_report;
mod links;
mod memory_report;
mod profile_report;
pub mod search;
mod verdict;

pub use links::Links;
pub use memory_report::memory_report;
pub use profile_report::{ProfileFlames, profile_report};

/// The most rows in a table.
const ROWS: usize = 200;
