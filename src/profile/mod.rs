//! Turns the files of stackprof, vernier, rbspy, pprof and others into one [`Profile`] of frames
//! and stacks. `docs/reference/profiles.md` lists what is accepted.

mod builder;
mod bytes;
mod choice;
mod counts;
mod cpuprofile;
mod folded;
mod json;
mod marshal;
mod memory;
mod merge;
mod model;
mod pprof;
mod raw;
mod raw_records;
mod rbspy;
mod read;
mod repeats;
mod speedscope;
mod stackprof;
mod stacks;
mod stretches;
mod tokens;
mod vernier;

#[cfg(test)]
mod tests;

pub use choice::{Choice, ReadOptions};
pub use memory::{MemoryStep, of_memory};
pub use model::{Frame, GC_LABEL, LIVE_MEMORY, Lines, Profile, State, ThreadSamples, Weight};
pub use pprof::messages as pprof_messages;
pub use read::read;
pub use stacks::{Counts, FrameId, NodeId, Stacks};
