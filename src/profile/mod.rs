//! Turns stackprof's Marshal and JSON, folded stacks and vernier's JSON into one [`Profile`] of
//! frames and stacks. `docs/profiles.md` lists what is accepted.

mod bytes;
mod counts;
mod folded;
mod json;
mod marshal;
mod merge;
mod model;
mod raw;
mod read;
mod stackprof;
mod stacks;
mod tokens;
mod vernier;

#[cfg(test)]
mod tests;

pub use model::{Counts, Frame, FrameId, GC_LABEL, Lines, Profile};
pub use read::{ReadOptions, read};
pub use stacks::{NodeId, Stacks};
