//! Small questions about a heap that is loaded once, each answered a page at a time.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::inspect::via;
use crate::dump::Address;
use crate::graph::{Reach, Retention};
use crate::heap::{Heap, ObjectId, PerId, Tally};
use crate::select::filter::Filter;
use crate::select::holder::Holder;
use crate::select::naming::{Described, Namer};
use crate::select::path_tree::Path;

pub const PAGE_ROWS: usize = 50;
const TREE_CHILDREN: usize = 15;

pub struct Browser<'a> {
    pub heap: &'a Heap,
    pub namer: &'a Namer<'a>,
    pub graph: Option<(&'a Reach<'a>, &'a Retention)>,
    /// All objects, those that retain most first.
    ranking: Vec<ObjectId>,
}

pub struct Entry {
    pub object: Described,
    pub bytes: u64,
    pub generation: Option<u32>,
    /// `None` without roots; empty for garbage.
    pub retained: Option<Tally>,
    pub via: Option<String>,
}

pub struct Listing {
    pub entries: Vec<Entry>,
    /// On all pages.
    pub count: usize,
    /// From 1.
    pub page: usize,
}

pub struct ObjectView {
    pub entry: Entry,
    pub type_name: String,
    pub method: Option<String>,
    pub value: Option<String>,
    pub dominator: Option<Described>,
    pub path: Option<Path>,
    pub references: Listing,
    pub referrers: Listing,
}

pub enum TreeRow {
    Object {
        entry: Entry,
        depth: usize,
        is_open: bool,
    },
    /// The children that are not shown.
    Rest {
        parent: Option<Address>,
        depth: usize,
        children: usize,
        retained: Tally,
    },
}

impl<'a> Browser<'a> {
    pub fn new(namer: &'a Namer<'a>, graph: Option<(&'a Reach<'a>, &'a Retention)>) -> Self {
        let browser = Self { heap: namer.heap, namer, graph, ranking: Vec::new() };
        let mut ranked: Vec<_> =
            namer.heap.par_objects().map(|object| browser.rank(object)).collect();
        ranked.par_sort_unstable();
        Self { ranking: ranked.iter().map(|&(_, object)| object).collect(), ..browser }
    }

    pub fn entry(&self, object: ObjectId) -> Entry {
        Entry {
            object: self.namer.describe(object),
            bytes: self.heap.bytes(object),
            generation: self.heap.generation(object),
            retained: self.graph.map(|(_, retention)| retention.retained(object)),
            via: None,
        }
    }

    /// `pages` are those of its references and of its referrers.
    pub fn object(&self, object: ObjectId, pages: [usize; 2]) -> ObjectView {
        let heap = self.heap;
        let edge = |holder: ObjectId, place: Option<usize>, other: ObjectId| Entry {
            via: via(self.namer, holder, place),
            ..self.entry(other)
        };
        let places = heap
            .references_in_place(object)
            .enumerate()
            .filter_map(|(place, target)| Some((Some(place), target?)));
        let references: Vec<_> =
            places.chain(heap.class_of(object).map(|class| (None, class))).collect();
        let referrers = heap.referrers(object);
        let place_in = |holder: ObjectId| {
            heap.references_in_place(holder).position(|target| target == Some(object))
        };
        let alive = self.graph.filter(|(reach, _)| reach.is_live(object));
        ObjectView {
            entry: self.entry(object),
            type_name: heap.kind(object).type_name(),
            method: heap.origin(object).method.as_deref().map(str::to_owned),
            value: heap.string(object).map(|value| value.text()),
            dominator: alive
                .and_then(|(_, retention)| retention.dominator(object))
                .map(|it| self.namer.describe(it)),
            path: alive.map(|(reach, _)| Holder::of(reach, self.namer, object).path),
            references: listing(references.len(), pages[0], |rows| {
                references[rows].iter().map(|&(place, it)| edge(object, place, it)).collect()
            }),
            referrers: listing(referrers.len(), pages[1], |rows| {
                referrers[rows].iter().map(|&it| edge(it, place_in(it), it)).collect()
            }),
        }
    }

    /// What `filter` chooses, of all objects or of those whose dominator is `under`.
    pub fn objects(&self, filter: &Filter, under: Option<ObjectId>, page: usize) -> Listing {
        let selection = filter.select(&self.heap.catalog);
        let is_chosen = |object: ObjectId| selection.includes(&self.heap.entry(object));
        let mut chosen: PerId<ObjectId, bool> = vec![false; self.heap.len()].into();
        match under.zip(self.graph) {
            Some((parent, (_, retention))) => {
                retention.children(parent).for_each(|child| chosen[child] = is_chosen(child))
            }
            None => chosen = self.heap.par_objects().map(is_chosen).collect::<Vec<_>>().into(),
        }
        listing(chosen.values().filter(|&&is_chosen| is_chosen).count(), page, |rows| {
            let ranked = self.ranking.iter().filter(|&&object| chosen[object]);
            ranked.skip(rows.start).take(rows.len()).map(|&object| self.entry(object)).collect()
        })
    }

    /// The children of `top`, or of the roots, and those of each that is in `open`.
    pub fn tree(&self, top: Option<ObjectId>, open: &[ObjectId]) -> Vec<TreeRow> {
        let Some((_, retention)) = self.graph else { return Vec::new() };
        // Last first, as the stack takes them.
        let children = |parent: Option<ObjectId>, depth: usize| {
            let mut all: Vec<_> =
                retention.children(parent).map(|child| self.rank(child)).collect();
            let count = all.len();
            if count > TREE_CHILDREN {
                all.select_nth_unstable(TREE_CHILDREN);
            }
            all[..count.min(TREE_CHILDREN)].sort_unstable();
            let shown: Vec<ObjectId> = all.iter().take(TREE_CHILDREN).map(|it| it.1).collect();
            let rest = all[shown.len()..].iter().map(|it| retention.retained(it.1)).sum();
            let rest = TreeRow::Rest {
                parent: parent.map(|it| self.heap.address(it)),
                depth,
                children: count - shown.len(),
                retained: rest,
            };
            let row = |&child: &ObjectId| {
                (
                    Some(child),
                    TreeRow::Object {
                        entry: self.entry(child),
                        depth,
                        is_open: open.contains(&child),
                    },
                )
            };
            Vec::from_iter(
                (count > shown.len())
                    .then_some((None, rest))
                    .into_iter()
                    .chain(shown.iter().rev().map(row)),
            )
        };
        let (mut rows, mut pending) = (Vec::new(), children(top, 0));
        while let Some((object, row)) = pending.pop() {
            if let TreeRow::Object { depth, is_open: true, .. } = row {
                pending.extend(children(object, depth + 1));
            }
            rows.push(row);
        }
        rows
    }

    #[inline]
    fn rank(&self, object: ObjectId) -> (Reverse<u64>, ObjectId) {
        (
            Reverse(
                self.graph
                    .map_or_else(|| self.heap.bytes(object), |(_, it)| it.retained(object).bytes),
            ),
            object,
        )
    }
}

/// A page past the end is the last.
fn listing(
    count: usize,
    page: usize,
    entries: impl FnOnce(std::ops::Range<usize>) -> Vec<Entry>,
) -> Listing {
    let page = page.clamp(1, count.div_ceil(PAGE_ROWS).max(1));
    Listing { entries: entries((page - 1) * PAGE_ROWS..count.min(page * PAGE_ROWS)), count, page }
}
