//! Answers `heapscope diff`: what changed between two dumps, and how much of that is still there in
//! a third?
//!
//! This file compares the objects of one process, which `matching` pairs up. Different processes
//! have no objects in common, so for them `holdings` adds up what each gem and constant holds, and
//! `owners` compares those sums. `recordings` adds what only recordings know: RSS, and requests and
//! jobs.

pub mod holdings;
pub mod matching;
pub mod owners;
pub mod recordings;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::top::Measure;
use crate::graph::Graph;
use crate::heap::identity::Identity;
use crate::heap::{Heap, ObjectId, Tally};
use crate::select::filter::Filter;
use crate::select::grouping::{Group, GroupKey, Grouping};
use crate::select::population::{Chosen, HOW_TO_TRACE};
use crate::util::error::Result;
use crate::util::order::Ordered;
use matching::{Matcher, Obstacle};

/// The differences between two dumps, by group.
#[derive(Debug)]
pub struct HeapDiff {
    /// What the objects are grouped by, such as their class or site.
    pub key: GroupKey,
    /// The groups that have new objects, the one with most first.
    pub rows: Vec<Change>,
    /// The groups that only lost objects or changed in size, the biggest change first.
    pub others: Vec<Change>,
    pub total: Change,
    /// Why objects could not be matched one by one. If it is set, `new` and `freed` are estimates.
    pub obstacle: Option<Obstacle>,
    /// Whether there was a third dump, so that only new objects which are still alive in it count.
    pub has_third: bool,
    pub notes: Vec<String>,
}

/// How one group of objects changed from the first dump to the second.
#[derive(Clone, Debug)]
pub struct Change {
    pub group: Group,
    /// The objects that only the second dump has. With a third dump, those of them that survive in
    /// it.
    pub new: Tally,
    /// The objects that only the first dump has.
    pub freed: Tally,
    /// All of the group's objects in the first dump, and in the second.
    pub before: Tally,
    pub after: Tally,
    /// Its live objects in the third dump, if there is one.
    last: Tally,
}

/// A [`HeapDiff`] with the new objects themselves, for a caller that lists or copies them.
pub struct Comparison {
    /// The second dump.
    pub heap: Heap,
    /// The new objects in it. They mean nothing if `diff.obstacle` is set.
    pub new_objects: Chosen,
    pub diff: HeapDiff,
}

impl Change {
    fn of(group: Group) -> Self {
        let [new, freed, before, after, last] = [Tally::default(); 5];
        Self { group, new, freed, before, after, last }
    }

    /// Makes a change from two totals alone: a gain counts as new, and a loss as freed.
    fn between(name: &str, [before, after]: [Tally; 2]) -> Self {
        let excess = |more: Tally, less: Tally| Tally {
            objects: more.objects.saturating_sub(less.objects),
            bytes: more.bytes.saturating_sub(less.bytes),
        };
        let (new, freed) = (excess(after, before), excess(before, after));
        Self { new, freed, before, after, ..Self::of(Group::named(name)) }
    }

    pub fn sum<'a>(name: &str, changes: impl IntoIterator<Item = &'a Self>) -> Self {
        let mut sum = Self::of(Group::named(name));
        for change in changes {
            sum.new += change.new;
            sum.freed += change.freed;
            sum.before += change.before;
            sum.after += change.after;
        }
        sum
    }

    /// After minus before. Unlike new minus freed, this includes objects that changed their size.
    pub fn net(&self, measure: Measure) -> i64 {
        measure.of(self.after).wrapping_sub(measure.of(self.before)) as i64
    }

    /// Replaces `new` and `freed` by the difference in the number of objects, which is all that is
    /// known when objects cannot be matched.
    fn estimate(&mut self, has_third: bool) {
        let excess = |more: Tally, less: Tally| match more.objects.saturating_sub(less.objects) {
            0 => Tally::default(),
            objects => Tally { objects, bytes: more.bytes.saturating_sub(less.bytes) },
        };
        let is_fewer_later = has_third && self.last.objects < self.after.objects;
        self.new = excess(if is_fewer_later { self.last } else { self.after }, self.before);
        self.freed = excess(self.before, self.after);
    }
}

/// The [`Change`] of each group while it is being added up, by the group's name.
struct ChangesByGroup {
    key: GroupKey,
    changes: BTreeMap<String, Change>,
}

impl ChangesByGroup {
    /// Adds each of `objects` to its group, in the field that `column` selects.
    fn add<'a>(
        &mut self,
        heap: &Heap,
        objects: impl Iterator<Item = &'a ObjectId>,
        column: fn(&mut Change) -> &mut Tally,
    ) {
        let grouping = Grouping::new(&heap.catalog, self.key);
        let mut tallies = vec![Tally::default(); grouping.groups.len()];
        objects.for_each(|&it| {
            tallies[grouping.group_of_object(heap, it)] += Tally::one(heap.bytes(it))
        });
        for (group, tally) in
            grouping.groups.into_iter().zip(tallies).filter(|(_, tally)| !tally.is_empty())
        {
            *column(self.changes.entry(group.name.clone()).or_insert_with(|| Change::of(group))) +=
                tally;
        }
    }
}

impl Comparison {
    /// Compares `count` dumps, which is two or three. `load` is asked for each by its index, and no
    /// more than two are in memory at once.
    pub fn of(
        count: usize,
        mut load: impl FnMut(usize) -> Result<Heap>,
        filter: &Filter,
        key: GroupKey,
        sort: Measure,
    ) -> Result<Self> {
        let (first, heap) = (load(0)?, load(1)?);
        let mut by_group = ChangesByGroup { key, changes: BTreeMap::new() };
        let (before, mut chosen) = (Chosen::by(&first, filter), Chosen::by(&heap, filter));
        let mut notes = if before.objects.is_empty() { chosen.notes.clone() } else { Vec::new() };
        let matcher = Matcher::new(&first, &heap);
        by_group.add(&heap, chosen.objects.iter(), |it| &mut it.after);
        by_group.add(&first, before.objects.iter(), |it| &mut it.before);
        by_group.add(
            &first,
            before.objects.iter().filter(|&&it| matcher.later(it).is_none()),
            |it| &mut it.freed,
        );
        let new_objects = matcher.new_objects();
        let mut obstacle = matcher.obstacle(&new_objects);
        chosen.objects.retain(|object| new_objects.binary_search(object).is_ok());
        notes
            .extend(order_note(&first, &heap).filter(|_| obstacle != Some(Obstacle::OtherProcess)));
        drop(first);
        if count > 2 {
            let graph = Graph::new(load(2)?);
            let (third, rooted) = (&graph.heap, graph.rooted());
            let matcher = Matcher::new(&heap, third);
            let is_alive = |object: ObjectId| rooted.is_none_or(|graph| graph.is_live(object));
            obstacle = obstacle.or_else(|| Obstacle::between(&heap, third));
            notes.extend(
                order_note(&heap, third).filter(|_| obstacle != Some(Obstacle::OtherProcess)),
            );
            chosen.objects.retain(|&object| matcher.later(object).is_some_and(is_alive));
            let last = Chosen::by(third, filter).objects;
            by_group.add(third, last.iter().filter(|&&it| is_alive(it)), |it| &mut it.last);
        }
        by_group.add(&heap, chosen.objects.iter(), |it| &mut it.new);
        match obstacle {
            Some(obstacle) => {
                by_group.changes.values_mut().for_each(|change| change.estimate(count > 2));
                notes.push(format!("{}, so objects cannot be matched one by one; these are differences between the counts of each {}", obstacle.in_words(), key.name()));
                if obstacle == Obstacle::OtherProcess && count == 2 {
                    notes.push("`--by owner` compares what each gem and constant holds, and for recordings also RSS and requests".to_owned());
                }
            }
            None if !heap.catalog.is_traced() => notes.push(
                "without allocation tracing, a new object in the slot of a freed one of its class passes for the old one, so new and freed are too low; the net change is exact".to_owned(),
            ),
            None => {}
        }
        if key.needs_tracing() && !heap.catalog.is_traced() {
            notes.push(format!("{HOW_TO_TRACE}\n  `--by class` and `--by type` work without it."));
        }

        let total = Change::sum("total", by_group.changes.values());
        let (mut rows, mut others): (Vec<_>, Vec<_>) =
            by_group.changes.into_values().partition(|it| !it.new.is_empty());
        others.retain(|it| !it.freed.is_empty() || it.before != it.after);
        rows.order_by_key(|it| Reverse((sort.of(it.new), it.new.bytes, it.new.objects)));
        others.order_by_key(|it| Reverse(it.net(sort).unsigned_abs()));
        chosen.notes.clone_from(&notes);
        let diff = HeapDiff { key, rows, others, total, obstacle, has_third: count > 2, notes };
        Ok(Self { heap, new_objects: chosen, diff })
    }
}

/// A warning if the generations show that the dumps were given in the wrong order.
fn order_note(earlier: &Heap, later: &Heap) -> Option<String> {
    let (first, second) =
        Identity::of(earlier).generation().zip(Identity::of(later).generation())?;
    (first > second).then(|| {
        format!(
            "{} was taken after {}; name the older dump first",
            earlier.reading.path, later.reading.path
        )
    })
}
