//! Pages for a browser. A page is described as sections of parts, and one template, which escapes
//! all text, writes them. The report and the explorer differ only in whether objects are links.

pub mod explorer;
mod flame;
mod heap_report;
mod parts;
mod profile_report;
mod verdict;

pub use heap_report::heap_report;
pub use parts::Links;
pub use profile_report::profile_report;
