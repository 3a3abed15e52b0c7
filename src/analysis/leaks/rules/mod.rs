//! The second stage: pure functions from facts to a [`Finding`], one file for each kind of evidence.
//!
//! A rule that does not apply returns `None`. To add one, write it here with its numbers in
//! `analysis/thresholds.rs`, give its reasons a variant in `finding` and a sentence in `words`, and call it from
//! `verdict.rs`, which says how it ranks against the others.

pub mod ages;
pub mod books;
pub mod clock;
pub mod coverage;
pub mod finding;
pub mod in_place;
pub mod lifetime;
pub mod limit;
pub mod loading;
pub mod sizes;
mod words;
