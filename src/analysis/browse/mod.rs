//! Answers the questions of `serve` about a heap that stays loaded: one object, a list of objects,
//! and a part of the dominator tree. Long answers come one page at a time.

pub mod search;

use std::cmp::Reverse;
use std::ops::Range;

use rayon::prelude::*;

use super::inspect::{places, via};
use crate::dump::Address;
use crate::graph::{Graph, Liveness, Retention};
use crate::heap::{Heap, ObjectId, PerId, Tally};
use crate::select::filter::Filter;
use crate::select::holder::Holder;
use crate::select::naming::{Described, Namer};
use crate::select::path_tree::Path;

pub const PAGE_ROWS: usize = 50;
/// The dominator tree shows this many children of an object, and sums up the others in one row.
pub const TREE_CHILDREN: usize = 15;

pub struct Browser<'a> {
    pub heap: &'a Heap,
    namer: Namer<'a>,
    /// `None` for a dump without roots.
    pub retention: Option<&'a Retention>,
    /// Whether the dump has roots but lacks other records. See [`Graph::is_partial`].
    pub is_partial: bool,
    /// Whether the user asked for the contents of strings. If not, they were never loaded.
    has_strings: bool,
    /// All objects, those that retain most first.
    ranking: Vec<ObjectId>,
}

/// An object as one row of a list.
pub struct Entry {
    pub object: Described,
    pub bytes: u64,
    pub generation: Option<u32>,
    pub liveness: Liveness,
    /// The variable or index by which it is referred to, in lists that know one.
    pub via: Option<String>,
}

/// One page of a list of objects.
pub struct Listing {
    pub entries: Vec<Entry>,
    /// The number of objects on all pages together.
    pub count: usize,
    /// The number of this page. The first is 1.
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

/// The objects behind a row of the dominator tree such as "(212 that retain less)".
///
/// They are the children of `parent`, or the top level of the tree if that is `None`, without the
/// `skipped` children that retain most and have rows of their own.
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
    pub fn new(graph: &'a Graph, has_strings: bool) -> Self {
        let (heap, retention) = (&graph.heap, graph.rooted().map(Graph::retention));
        let (namer, is_partial) =
            (Namer::new(graph), graph.rooted().is_some_and(Graph::is_partial));
        let browser = Self { heap, namer, retention, is_partial, has_strings, ranking: Vec::new() };
        let mut ranked: Vec<_> = heap.par_objects().map(|object| browser.rank(object)).collect();
        ranked.par_sort_unstable();
        Self { ranking: ranked.iter().map(|&(_, object)| object).collect(), ..browser }
    }

    pub fn entry(&self, object: ObjectId) -> Entry {
        Entry {
            object: self.namer.describe(object),
            bytes: self.heap.bytes(object),
            generation: self.heap.generation(object),
            liveness: self.namer.graph.liveness(object),
            via: None,
        }
    }

    /// `pages` says which page of its references to list, and which page of its referrers.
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

    /// The objects that `filter` chooses. With `rest`, it chooses only among those.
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
        self.ranked_listing(&chosen, page)
    }

    /// One page of the `chosen` objects, with those that retain most first.
    fn ranked_listing(&self, chosen: &PerId<ObjectId, bool>, page: usize) -> Listing {
        listing(chosen.values().filter(|&&is_chosen| is_chosen).count(), page, |rows| {
            let ranked = self.ranking.iter().filter(|&&object| chosen[object]);
            ranked.skip(rows.start).take(rows.len()).map(|&object| self.entry(object)).collect()
        })
    }

    /// The rows of the dominator tree under `top`, or of the whole tree. The objects in `open` are
    /// followed by their children.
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

    /// Rows for the biggest children of `parent`, and one for the rest. They are in reverse order,
    /// because the caller pops them from a stack.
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

    /// The key that sorts by retained size, or by an object's own size in a dump without roots.
    #[inline]
    fn rank(&self, object: ObjectId) -> (Reverse<u64>, ObjectId) {
        let bytes =
            self.retention.map_or_else(|| self.heap.bytes(object), |it| it.retained(object).bytes);
        (Reverse(bytes), object)
    }
}

/// Page number `page` of `count` objects. `entries` describes the objects in a range of positions.
fn listing(count: usize, page: usize, entries: impl FnOnce(Range<usize>) -> Vec<Entry>) -> Listing {
    let (page, rows) = rows_on_page(count, page);
    Listing { entries: entries(rows), count, page }
}

/// The number of the page, and the positions of its rows. A page past the end becomes the last.
fn rows_on_page(count: usize, page: usize) -> (usize, Range<usize>) {
    let page = page.clamp(1, count.div_ceil(PAGE_ROWS).max(1));
    (page, (page - 1) * PAGE_ROWS..count.min(page * PAGE_ROWS))
}
