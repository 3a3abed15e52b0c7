//! Small questions about a heap that is loaded once, each answered a page at a time.

use std::cmp::Reverse;

use rayon::prelude::*;

use super::inspect::{places, via};
use super::top::{Top, TopKey};
use crate::dump::Address;
use crate::graph::{Graph, Retention};
use crate::heap::{Heap, ObjectId, PerId, Tally};
use crate::select::filter::Filter;
use crate::select::grouping::GroupKey;
use crate::select::holder::Holder;
use crate::select::naming::{Described, Namer};
use crate::select::path_tree::Path;
use crate::select::population::{Chosen, Population};

pub const PAGE_ROWS: usize = 50;
pub const TREE_CHILDREN: usize = 15;

pub struct Browser<'a> {
    pub heap: &'a Heap,
    namer: Namer<'a>,
    /// `None` for a dump without roots.
    pub retention: Option<&'a Retention>,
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

/// The objects whose dominator is `parent`, or the roots, after the `skipped` that retain most.
#[derive(Clone, Copy)]
pub struct Rest {
    pub parent: Option<ObjectId>,
    pub skipped: usize,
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
    pub fn new(graph: &'a Graph) -> Self {
        let (heap, retention) = (&graph.heap, graph.rooted().map(Graph::retention));
        let browser = Self { heap, namer: Namer::new(graph), retention, ranking: Vec::new() };
        let mut ranked: Vec<_> = heap.par_objects().map(|object| browser.rank(object)).collect();
        ranked.par_sort_unstable();
        Self { ranking: ranked.iter().map(|&(_, object)| object).collect(), ..browser }
    }

    pub fn entry(&self, object: ObjectId) -> Entry {
        Entry {
            object: self.namer.describe(object),
            bytes: self.heap.bytes(object),
            generation: self.heap.generation(object),
            retained: self.retention.map(|retention| retention.retained(object)),
            via: None,
        }
    }

    /// `pages` are those of its references and of its referrers.
    pub fn object(&self, object: ObjectId, pages: [usize; 2]) -> ObjectView {
        let (heap, graph) = (self.heap, self.namer.graph);
        let edge = |holder: ObjectId, place: Option<usize>, other: ObjectId| Entry {
            via: via(&self.namer, holder, place),
            ..self.entry(other)
        };
        let (references, referrers) =
            (Vec::from_iter(places(heap, object)), graph.referrers(object));
        let place_in = |holder: ObjectId| {
            heap.references_in_place(holder).position(|target| target == Some(object))
        };
        let alive = self.retention.filter(|_| graph.is_live(object));
        ObjectView {
            entry: self.entry(object),
            type_name: heap.kind(object).type_name(),
            method: heap.origin(object).method.as_deref().map(str::to_owned),
            value: heap.string(object).map(|value| value.text()),
            dominator: alive.and_then(|it| it.dominator(object)).map(|it| self.namer.describe(it)),
            path: alive.map(|_| Holder::of(&self.namer, object).path),
            references: listing(references.len(), pages[0], |rows| {
                references[rows].iter().map(|&(place, it)| edge(object, place, it)).collect()
            }),
            referrers: listing(referrers.len(), pages[1], |rows| {
                referrers[rows].iter().map(|&it| edge(it, place_in(it), it)).collect()
            }),
        }
    }

    /// What `filter` chooses, of all objects or of those in a row of the tree that stands for many.
    pub fn objects(&self, filter: &Filter, rest: Option<Rest>, page: usize) -> Listing {
        let selection = filter.select(&self.heap.catalog);
        let is_chosen = |object: ObjectId| selection.includes(&self.heap.entry(object));
        let mut chosen: PerId<ObjectId, bool> = vec![false; self.heap.len()].into();
        match rest.zip(self.retention) {
            Some((Rest { parent, skipped }, retention)) => {
                let mut children =
                    Vec::from_iter(retention.children(parent).map(|it| self.rank(it)));
                children.sort_unstable();
                children.into_iter().skip(skipped).for_each(|(_, it)| chosen[it] = is_chosen(it));
            }
            None => chosen = self.heap.par_objects().map(is_chosen).collect::<Vec<_>>().into(),
        }
        listing(chosen.values().filter(|&&is_chosen| is_chosen).count(), page, |rows| {
            let ranked = self.ranking.iter().filter(|&&object| chosen[object]);
            ranked.skip(rows.start).take(rows.len()).map(|&object| self.entry(object)).collect()
        })
    }

    /// For each way of grouping, the groups with `text` in their name, in any case.
    pub fn search(&self, text: &str) -> Vec<Top> {
        let (chosen, text) = (Chosen::by(self.heap, &Filter::default()), text.to_lowercase());
        let population = Population::of_objects(self.heap, &chosen);
        let matching = |key: GroupKey| {
            let mut rows = Top::of(&population, key, None).rows;
            rows.retain(|row| row.group.name.to_lowercase().contains(&text));
            Top::new(TopKey::Group(key), rows, None, Vec::new())
        };
        let keys = [GroupKey::Class, GroupKey::Site, GroupKey::Method, GroupKey::Gem];
        keys.into_iter().map(matching).filter(|top| !top.rows.is_empty()).collect()
    }

    /// The children of `top`, or of the roots, and those of each that is in `open`.
    pub fn tree(&self, top: Option<ObjectId>, open: &[ObjectId]) -> Vec<TreeRow> {
        let Some(retention) = self.retention else { return Vec::new() };
        let (mut rows, mut pending) = (Vec::new(), self.child_rows(retention, top, 0, open));
        while let Some((object, row)) = pending.pop() {
            if let TreeRow::Object { depth, is_open: true, .. } = row {
                pending.extend(self.child_rows(retention, object, depth + 1, open));
            }
            rows.push(row);
        }
        rows
    }

    /// The biggest children of `parent` and a row for the rest: last first, as a stack takes them.
    fn child_rows(
        &self,
        retention: &Retention,
        parent: Option<ObjectId>,
        depth: usize,
        open: &[ObjectId],
    ) -> Vec<(Option<ObjectId>, TreeRow)> {
        let mut all: Vec<_> = retention.children(parent).map(|child| self.rank(child)).collect();
        let mut rows = Vec::new();
        if all.len() > TREE_CHILDREN {
            all.select_nth_unstable(TREE_CHILDREN);
            let rest = all.split_off(TREE_CHILDREN);
            let retained = rest.iter().map(|it| retention.retained(it.1)).sum();
            let parent = parent.map(|it| self.heap.address(it));
            rows.push((None, TreeRow::Rest { parent, depth, children: rest.len(), retained }));
        }
        all.sort_unstable();
        for &(_, child) in all.iter().rev() {
            let (entry, is_open) = (self.entry(child), open.contains(&child));
            rows.push((Some(child), TreeRow::Object { entry, depth, is_open }));
        }
        rows
    }

    #[inline]
    fn rank(&self, object: ObjectId) -> (Reverse<u64>, ObjectId) {
        let bytes =
            self.retention.map_or_else(|| self.heap.bytes(object), |it| it.retained(object).bytes);
        (Reverse(bytes), object)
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
