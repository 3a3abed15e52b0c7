//! The first stage: what can be measured of a heap, without an opinion on it.

pub mod births;
pub mod cohort;
pub mod families;
pub mod holding;
pub mod scene;
pub mod snapshot;
pub mod timeline;
