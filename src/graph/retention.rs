//! What each live object retains: the objects that would be freed with it.
//!
//! The dominator tree is laid out in preorder, so what an object retains is one run of places.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;

use super::dominators::Dominators;
use super::object_set::ObjectSet;
use super::{Graph, columns};
use crate::heap::{Id, ObjectId, PerId, Tally, read_ahead};

/// Place 0 stands for all the roots together; garbage has no place.
pub struct Retention {
    dominators: Dominators,
    places: PerId<ObjectId, u32>,
    objects: Vec<ObjectId>,
    /// One longer than `objects`.
    steps: Vec<Step>,
    /// The places at which the upper half of the bytes before them changes, and to what.
    carries: Vec<(usize, u64)>,
}

#[derive(Clone, Copy)]
#[repr(align(8))]
struct Step {
    /// Of the run that begins here.
    end: u32,
    /// The lower half of the bytes of all earlier places.
    bytes_before: u32,
}

/// An object and all it retains.
#[derive(Clone, Copy)]
pub struct Subtree(u32);

impl Retention {
    pub(super) fn new(graph: &Graph) -> Self {
        let (heap, dominators) = (&graph.heap, Dominators::new(graph));
        let (offsets, counts, end) = measure(graph, &dominators);
        let places: PerId<ObjectId, u32> = columns::inherited(
            heap.len(),
            |row| dominators.of(ObjectId::from_index(row)).map(Id::index),
            |row, above| offsets[ObjectId::from_index(row)] + above.unwrap_or(0),
        )
        .into();
        drop(offsets);
        let mut steps = steps_with_own_bytes(graph, &places, counts, end);

        let objects = columns::shared(end as usize, ObjectId::NONE.0);
        let place = |object: ObjectId| objects[places[object] as usize].store(object.0, Relaxed);
        graph.live_parts().for_each(|part| part.for_each(place));
        let objects = Vec::from_iter(columns::finished(objects).into_iter().map(ObjectId));
        let (mut sum, mut carries) = (0u64, Vec::new());
        for (place, step) in steps.iter_mut().enumerate() {
            let bytes = match std::mem::replace(&mut step.bytes_before, sum as u32) {
                u32::MAX => heap.bytes(objects[place]),
                bytes => bytes.into(),
            };
            let next = sum.saturating_add(bytes);
            carries.extend((next >> 32 != sum >> 32).then_some((place + 1, next >> 32 << 32)));
            sum = next;
        }
        Self { dominators, places, objects, steps, carries }
    }

    #[inline]
    fn run(&self, object: ObjectId) -> Range<usize> {
        match self.places[object] as usize {
            0 => 0..0,
            place => self.run_at(place),
        }
    }

    #[inline]
    fn run_at(&self, place: usize) -> Range<usize> {
        place..self.steps[place].end as usize
    }

    #[inline]
    fn tally(&self, run: Range<usize>) -> Tally {
        let before = |place: usize| {
            let carries = &self.carries[..self.carries.partition_point(|it| it.0 <= place)];
            carries.last().map_or(0, |it| it.1) | u64::from(self.steps[place].bytes_before)
        };
        Tally { objects: run.len() as u64, bytes: before(run.end) - before(run.start) }
    }

    pub fn reachable(&self) -> Tally {
        self.tally(1..self.objects.len())
    }

    /// The object itself included. Garbage retains nothing.
    #[inline]
    pub fn retained(&self, object: ObjectId) -> Tally {
        self.tally(self.run(object))
    }

    /// The sum of what each of `objects` retains.
    pub fn retained_apart(&self, objects: impl Iterator<Item = ObjectId>) -> Tally {
        // In two short loops, whose loads overlap.
        let places = Vec::from_iter(objects.map(|object| self.places[object] as usize));
        let live = places.into_iter().filter(|&place| place > 0);
        let live = read_ahead(live, |place| self.steps[place].end as usize);
        live.map(|place| self.tally(self.run_at(place))).sum()
    }

    /// The object and all it retains, each after its dominator.
    pub fn retained_objects(&self, object: ObjectId) -> &[ObjectId] {
        &self.objects[self.run(object)]
    }

    /// The objects of `subtree`, each after its dominator, with how many from it on it retains.
    pub fn walk(&self, subtree: Subtree) -> impl Iterator<Item = (ObjectId, usize)> + '_ {
        self.run_at(subtree.0 as usize).map(|place| (self.objects[place], self.run_at(place).len()))
    }

    /// All live objects, each after its dominator and before the dominator's next child.
    pub fn live_objects(&self) -> &[ObjectId] {
        &self.objects[1..]
    }

    /// The nearest object that every path from a root passes through.
    #[inline]
    pub fn dominator(&self, object: ObjectId) -> Option<ObjectId> {
        self.dominators.of(object)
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
        std::iter::successors(within(run.start + 1), move |&place| within(self.run_at(place).end))
            .map(|place| self.objects[place])
    }

    /// What the members of each of `groups` groups retain between them, each byte counted once.
    pub fn by_group(
        &self,
        groups: usize,
        group_of: impl Fn(ObjectId) -> Option<usize> + Sync,
    ) -> Vec<Tally> {
        // Each part has sums for all groups, which must not cost more than its objects do.
        let places = self.objects.len();
        let parts = rayon::current_num_threads().min(places / (4 * groups + 1)).max(1);
        let bound = |part: usize| 1 + (places - 1) * part / parts;
        let sums = (0..parts)
            .into_par_iter()
            .map(|part| self.by_group_within(bound(part)..bound(part + 1), groups, &group_of));
        let add = |mut sums: Vec<Tally>, more: Vec<Tally>| {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += more);
            sums
        };
        sums.reduce_with(add).unwrap_or_default()
    }

    fn by_group_within(
        &self,
        places: Range<usize>,
        groups: usize,
        group_of: &impl Fn(ObjectId) -> Option<usize>,
    ) -> Vec<Tally> {
        let mut sums = vec![(Tally::default(), 0); groups];
        // What an earlier part counts can reach into this one.
        let first = self.objects.get(places.start).and_then(|&first| self.dominator(first));
        for above in std::iter::successors(first, |&object| self.dominator(object)) {
            group_of(above).into_iter().for_each(|group| sums[group].1 = self.run(above).end);
        }
        let objects = self.objects[places.clone()].iter();
        let objects = read_ahead(objects, |&it| group_of(it).unwrap_or(0));
        for (place, &object) in places.zip(objects) {
            if let Some((sum, covered_until)) = group_of(object).map(|group| &mut sums[group])
                && place >= *covered_until
            {
                *covered_until = self.run_at(place).end;
                *sum += self.tally(self.run_at(place));
            }
        }
        sums.into_iter().map(|(sum, _)| sum).collect()
    }

    /// What `members` retain between them, each byte counted once.
    pub fn retained_together(&self, members: impl Iterator<Item = ObjectId>) -> Tally {
        self.outermost(members).into_iter().map(|subtree| self.size(subtree)).sum()
    }

    /// Those of the live `members` that no other member retains, each once.
    pub fn outermost(&self, members: impl Iterator<Item = ObjectId>) -> Vec<Subtree> {
        let mut places: Vec<u32> = members.map(|object| self.places[object]).collect();
        sort_places(&mut places, self.objects.len());
        let mut covered_until = 1;
        places.retain(|&place| {
            let is_outermost = place >= covered_until;
            if is_outermost {
                covered_until = self.steps[place as usize].end;
            }
            is_outermost
        });
        places.into_iter().map(Subtree).collect()
    }

    pub fn size(&self, subtree: Subtree) -> Tally {
        self.tally(self.run_at(subtree.0 as usize))
    }
}

/// Many are quicker to mark and list than to compare. Repeats may go.
fn sort_places(places: &mut Vec<u32>, all: usize) {
    if places.len() < all / 256 {
        return places.sort_unstable();
    }
    let mut set = ObjectSet::with_room(all);
    places.drain(..).for_each(|place| _ = set.insert(ObjectId(place)));
    places.extend(set.iter().map(|place| place.0));
}

/// In place of the bytes before it, each step has its own, or the most that fit.
fn steps_with_own_bytes(
    graph: &Graph,
    places: &PerId<ObjectId, u32>,
    counts: PerId<ObjectId, u32>,
    end: u32,
) -> Vec<Step> {
    let steps: Vec<AtomicU64> =
        (0..end + 1).into_par_iter().map(|_| u64::from(end).into()).collect();
    graph.live_parts().for_each(|part| {
        for object in part {
            let bytes = graph.heap.bytes(object).min(u32::MAX.into());
            let step = bytes << 32 | u64::from(places[object] + counts[object]);
            steps[places[object] as usize].store(step, Relaxed);
        }
    });
    let unpack = |step: u64| Step { end: step as u32, bytes_before: (step >> 32) as u32 };
    steps.into_iter().map(|step| unpack(step.into_inner())).collect()
}

/// Each live object's place counted from its dominator's, how many objects it retains, and the
/// number of places. An object is finished once all its children are, which the first column counts
/// down until then.
fn measure(
    graph: &Graph,
    dominators: &Dominators,
) -> (PerId<ObjectId, u32>, PerId<ObjectId, u32>, u32) {
    let mut offsets: PerId<ObjectId, u32> = vec![0; graph.heap.len()].into();
    let mut counts: PerId<ObjectId, u32> = vec![1; graph.heap.len()].into();
    let mut places = 1;
    graph.live_objects().filter_map(|it| dominators.of(it)).for_each(|above| offsets[above] += 1);
    for object in graph.live_objects() {
        let mut step = object;
        while step <= object && offsets[step] == 0 {
            let (dominator, own) = (dominators.of(step), counts[step]);
            let count = dominator.map_or(&mut places, |dominator| &mut counts[dominator]);
            offsets[step] = std::mem::replace(count, *count + own);
            let Some(dominator) = dominator else { break };
            offsets[dominator] -= 1;
            step = dominator;
        }
    }
    (offsets, counts, places)
}
