//! The second stage: pure functions from the facts to findings, with one file for each kind of
//! evidence. `leaks/mod.rs` explains the terms, and `docs/method/how-it-decides.md` the method.
//!
//! These rules give a [`Finding`](finding::Finding) about one holder, or `None` if they do not
//! apply:
//!
//! - `sizes` judges its size in several dumps, and `ages` the ages of its members in one.
//! - `limit` clears a cache that states its limit, and `loading` a table that grows as code is
//!   loaded.
//! - `in_place` points out a String or a list of numbers whose growth one dump cannot show.
//! - `exemptions` says when growth is real but still no leak.
//!
//! `coverage` and `heap_growth` give a [`Doubt`](finding::Doubt) about the whole process, and
//! `clock` measures time for the others.
//!
//! To add a rule, write it here with its numbers in `analysis/thresholds.rs`. Give each of its
//! reasons a variant in `finding` and a sentence in `words`. Then call it from
//! `holder_judgement.rs`, which says how it ranks against the others, or for a doubt from
//! `verdict.rs`.

pub mod ages;
pub mod clock;
pub mod coverage;
pub mod exemptions;
pub mod finding;
pub mod heap_growth;
pub mod in_place;
pub mod limit;
pub mod loading;
pub mod sizes;
mod words;
