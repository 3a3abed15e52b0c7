//! What each live object retains: the objects that would be freed with it.
//!
//! The dominator tree is laid out in preorder, so what an object retains is one run of places.

use std::ops::Range;

use rayon::prelude::*;

use super::dominators::{self, Dominators};
use super::ids::{ObjectId, PerId};
use super::reach::Reach;
use super::tally::Tally;

/// Place 0 stands for all the roots together; garbage has no place.
pub struct Retention {
    places: PerId<ObjectId, u32>,
    objects: Vec<ObjectId>,
    dominators: Vec<u32>,
    /// Where the run that begins at each place ends.
    ends: Vec<u32>,
    /// The bytes of all earlier places; one longer than the others.
    bytes_before: Vec<u64>,
}

impl Retention {
    pub fn new(reach: &Reach<'_>) -> Self {
        let Dominators { numbers, immediate } = dominators::find(reach);
        let count = immediate.len();
        let mut sizes = vec![1u32; count];
        for number in (1..count).rev() {
            sizes[immediate[number] as usize] += sizes[number];
        }

        // A node's size is needed only until it is placed; after that the array holds its next free place.
        let (mut place_of, mut ends, mut dominators) =
            (immediate, vec![count as u32; count], vec![0; count]);
        sizes[0] = 1;
        for number in 1..count {
            let dominator = place_of[number] as usize;
            let place = sizes[dominator];
            sizes[dominator] += sizes[number];
            ends[place as usize] = place + sizes[number];
            dominators[place as usize] = place_of[dominator];
            (place_of[number], sizes[number]) = (place, place + 1);
        }
        drop(sizes);

        let (mut places, mut objects) = (numbers, vec![ObjectId::NONE; count]);
        for object in reach.heap.objects().filter(|&object| reach.is_live(object)) {
            places[object] = place_of[places[object] as usize];
            objects[places[object] as usize] = object;
        }
        drop(place_of);

        let mut bytes_before = Vec::with_capacity(count + 1);
        bytes_before.extend([0, 0]);
        bytes_before.par_extend(objects[1..].par_iter().map(|&object| reach.heap.bytes(object)));
        for place in 2..=count {
            bytes_before[place] = bytes_before[place].saturating_add(bytes_before[place - 1]);
        }
        Self { places, objects, dominators, ends, bytes_before }
    }

    #[inline]
    fn run(&self, object: ObjectId) -> Range<usize> {
        match self.places[object] as usize {
            0 => 0..0,
            place => place..self.ends[place] as usize,
        }
    }

    #[inline]
    fn tally(&self, run: Range<usize>) -> Tally {
        Tally {
            objects: run.len() as u64,
            bytes: self.bytes_before[run.end] - self.bytes_before[run.start],
        }
    }

    pub fn reachable(&self) -> Tally {
        self.tally(1..self.objects.len())
    }

    /// The object itself included. Garbage retains nothing.
    #[inline]
    pub fn retained(&self, object: ObjectId) -> Tally {
        self.tally(self.run(object))
    }

    /// The object and all it retains, each after its dominator.
    pub fn retained_objects(&self, object: ObjectId) -> &[ObjectId] {
        &self.objects[self.run(object)]
    }

    /// As [`Self::retained_objects`], each with its bytes and how many of those from it on it retains.
    pub fn retained_in_order(
        &self,
        object: ObjectId,
    ) -> impl Iterator<Item = (ObjectId, u64, usize)> + '_ {
        self.run(object).map(|place| {
            let bytes = self.bytes_before[place + 1] - self.bytes_before[place];
            (self.objects[place], bytes, self.ends[place] as usize - place)
        })
    }

    /// All live objects, each after its dominator and before the dominator's next child.
    pub fn live_objects(&self) -> &[ObjectId] {
        &self.objects[1..]
    }

    /// The nearest object that every path from a root passes through.
    #[inline]
    pub fn dominator(&self, object: ObjectId) -> Option<ObjectId> {
        self.objects[self.dominators[self.places[object] as usize] as usize].some()
    }

    #[inline]
    pub fn retains(&self, holder: ObjectId, object: ObjectId) -> bool {
        self.run(holder).contains(&(self.places[object] as usize))
    }

    /// The objects whose dominator is `object`; for `None`, those that have none.
    pub fn children(
        &self,
        object: impl Into<Option<ObjectId>>,
    ) -> impl Iterator<Item = ObjectId> + '_ {
        let run = object.into().map_or(0..self.objects.len(), |object| self.run(object));
        let within = move |place: usize| (place < run.end).then_some(place);
        std::iter::successors(within(run.start + 1), move |&place| {
            within(self.ends[place] as usize)
        })
        .map(|place| self.objects[place])
    }

    /// What the members of each of `groups` groups retain between them, each byte counted once.
    pub fn by_group(
        &self,
        groups: usize,
        group_of: impl Fn(ObjectId) -> Option<usize>,
    ) -> Vec<Tally> {
        let mut sums = vec![(Tally::default(), 0); groups];
        for (place, &object) in self.objects.iter().enumerate().skip(1) {
            if let Some((sum, covered_until)) = group_of(object).map(|group| &mut sums[group])
                && place >= *covered_until
            {
                *covered_until = self.ends[place] as usize;
                *sum += self.tally(place..*covered_until);
            }
        }
        sums.into_iter().map(|(sum, _)| sum).collect()
    }

    /// What `members` retain between them, each byte counted once.
    pub fn retained_together(&self, members: impl Iterator<Item = ObjectId>) -> Tally {
        self.outermost(members).into_iter().map(|object| self.retained(object)).sum()
    }

    /// The live `members` that no other member retains, each once.
    pub fn outermost(&self, members: impl Iterator<Item = ObjectId>) -> Vec<ObjectId> {
        let mut places: Vec<u32> =
            members.map(|object| self.places[object]).filter(|&place| place > 0).collect();
        places.par_sort_unstable();
        let mut covered_until = 0;
        places.retain(|&place| {
            let is_outermost = place >= covered_until;
            covered_until = covered_until.max(self.ends[place as usize]);
            is_outermost
        });
        places.into_iter().map(|place| self.objects[place as usize]).collect()
    }
}
