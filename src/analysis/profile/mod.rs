//! One file per question about a profile.

pub mod comparison;
pub mod flame;
pub mod focus;
pub mod method;
pub mod summary;
pub mod top;
mod welch;
