//! Collects the records of stackprof's `raw`, each a stack with its samples. `raw` reads them with
//! one thread, and `stretches` with all.

use super::stacks::{NodeId, Stacks};

/// stackprof keeps this many innermost frames.
pub const DEEPEST_STACK: u64 = 2_048;
/// Room for one id with the indentation of pretty-printed JSON.
pub const ID_BYTES: usize = 40;
/// Far more than any profile has, and few enough to add up without overflow.
pub const MAX_COUNT: i64 = 1 << 48;

#[derive(Default)]
pub struct Raw {
    /// Steps are the file's own frame ids.
    pub stacks: Stacks<i64>,
    /// Each record's stack and count, if they are to be kept.
    pub records: Option<Vec<(NodeId, u64)>>,
    /// Samples whose outer frames stackprof dropped.
    pub truncated_samples: u64,
}

#[derive(Clone, Copy)]
pub struct Record {
    pub stack: NodeId,
    pub depth: u64,
    pub samples: u64,
}

impl Raw {
    #[inline]
    pub fn add(&mut self, Record { stack, depth, samples }: Record) {
        self.stacks.add(stack, samples);
        if depth == DEEPEST_STACK {
            self.truncated_samples = self.truncated_samples.saturating_add(samples);
        }
        self.records.iter_mut().for_each(|records| records.push((stack, samples)));
    }
}
