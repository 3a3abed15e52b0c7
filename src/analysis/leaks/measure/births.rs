//! When a set of objects was born.

use crate::heap::{Heap, ObjectId};

/// Generations in ascending order, one for each member.
#[derive(Clone, Debug, Default)]
pub struct Births(Vec<u32>);

impl Births {
    /// Untraced objects are left out.
    pub fn of(heap: &Heap, objects: &[ObjectId]) -> Self {
        let mut births: Vec<u32> = objects.iter().filter_map(|&it| heap.generation(it)).collect();
        births.sort_unstable();
        Self(births)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn first(&self) -> Option<u32> {
        self.0.first().copied()
    }

    pub fn last(&self) -> Option<u32> {
        self.0.last().copied()
    }

    pub fn before(&self, generation: u32) -> usize {
        self.0.partition_point(|&born| born < generation)
    }

    pub fn within(&self, generation: u32) -> usize {
        self.0.partition_point(|&born| born <= generation) - self.before(generation)
    }

    /// How many generations up to `last` have a birth.
    pub fn occupied(&self, last: u32) -> u32 {
        self.0.chunk_by(u32::eq).filter(|same| same[0] <= last).count() as u32
    }

    /// The births in each of `parts` equal parts of `first..=last`. A generation that straddles two
    /// parts is shared between them.
    pub fn spread(&self, first: u32, last: u32, parts: usize) -> Vec<f64> {
        let span = f64::from(last - first) + 1.0;
        let until = |part: usize| {
            let moment = f64::from(first) + span * part as f64 / parts as f64;
            self.before(moment as u32) as f64 + moment.fract() * self.within(moment as u32) as f64
        };
        (0..parts).map(|part| until(part + 1) - until(part)).collect()
    }
}
