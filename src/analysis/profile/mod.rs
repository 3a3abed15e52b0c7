//! Answers questions about a profile, one in each file, and returns plain data.

mod charging;
pub mod comparison;
pub mod flame;
pub mod focus;
pub mod method;
pub mod search_index;
pub mod summary;
pub mod top;
mod welch;
