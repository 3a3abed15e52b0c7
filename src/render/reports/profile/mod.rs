//! Reports on profiles.

mod comparison;
mod method;
mod summary;
pub mod top;
