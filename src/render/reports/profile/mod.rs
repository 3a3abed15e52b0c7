//! Reports on profiles.

mod comparison;
mod method;
mod summary;
mod top;
