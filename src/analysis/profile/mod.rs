//! The analyses of a profile. `summary`, `top`, `method`, `flame` and `comparison` each answer one
//! command, and `focus` narrows a profile before they run. `charging` helps `focus`, and `welch` is
//! the statistical test of `comparison`.

mod charging;
pub mod comparison;
pub mod flame;
pub mod focus;
pub mod method;
pub mod search_index;
pub mod summary;
pub mod top;
mod welch;
