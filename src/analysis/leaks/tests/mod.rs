//! Tests of the rules and of how their findings are combined. They run on facts alone, and need
//! neither a dump nor Ruby.
//!
//! `corpus` and `redmine` use facts that were saved from real programs, `invariants` alters those
//! of the corpus, and `series` writes small ones out.

mod corpus;
mod invariants;
mod redmine;
mod series;
