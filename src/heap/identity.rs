//! Which process a dump is of, and at what point of its life.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::Heap;
use crate::dump::RecordType;

/// Made first and never moved, at addresses that differ from one start to the next.
const LANDMARKS: [&str; 2] = ["BasicObject", "Kernel"];
/// Objects that a dump can miss because other threads run while it is written.
const MISSED_OBJECTS: u64 = 100;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Identity {
    landmarks: [Option<u64>; 2],
    /// Traced objects by generation, garbage included.
    births: BTreeMap<u32, u64>,
    untraced: u64,
}

impl Identity {
    pub fn of(heap: &Heap) -> Self {
        let mut landmarks = [None; 2];
        let mut births: FxHashMap<u32, u64> = FxHashMap::default();
        for object in heap.objects() {
            if let Some(generation) = heap.generation(object) {
                *births.entry(generation).or_default() += 1;
            } else if matches!(heap.record_type(object), RecordType::Class | RecordType::Module) {
                let address = heap.address(object);
                let name = heap.catalog.classes.own_name(address);
                if let Some(index) = LANDMARKS.iter().position(|&known| name == Some(known)) {
                    landmarks[index] = landmarks[index].max(Some(address.0));
                }
            }
        }
        let untraced = heap.len() as u64 - births.values().sum::<u64>();
        Self { landmarks, births: births.into_iter().collect(), untraced }
    }

    /// `None` without tracing.
    pub fn generation(&self) -> Option<u32> {
        self.births.keys().next_back().copied()
    }

    /// While tracing is on, objects without a generation can only get fewer.
    pub fn loses_tracing_in(&self, later: &Self) -> bool {
        let is_in_order = later.generation().is_none() || self.generation() <= later.generation();
        is_in_order && !self.births.is_empty() && later.untraced > self.untraced + MISSED_OBJECTS
    }

    /// Forked workers do too.
    pub fn has_same_start(&self, other: &Self) -> bool {
        let mut pairs = self.landmarks.iter().zip(other.landmarks);
        pairs.all(|(own, others)| own.zip(others).is_none_or(|(own, others)| own == others))
    }

    /// A past generation can only lose objects, as long as tracing is on.
    pub fn is_same_process(&self, other: &Self) -> bool {
        let (earlier, later) =
            if self.generation() <= other.generation() { (self, other) } else { (other, self) };
        let gained = later.births.range(..earlier.generation().unwrap_or(0)).map(
            |(generation, &objects)| {
                objects.saturating_sub(earlier.births.get(generation).copied().unwrap_or(0))
            },
        );
        self.has_same_start(other) && gained.sum::<u64>() <= MISSED_OBJECTS
    }
}
