//! The pages of `summary`, `top`, `inspect` and `diff` on profiles.

pub mod comparison;
pub mod method;
pub mod summary;
pub mod top;
