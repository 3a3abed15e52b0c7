//! Answers `heapscope leaks --gen`: which lines allocated the objects of some generations, and what
//! holds those objects?

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::graph::{Graph, NodeId, Role};
use crate::heap::{ObjectId, PerId, Tally};
use crate::select::filter::Filter;
use crate::select::grouping::{Group, ranked};
use crate::select::holder::Holder;
use crate::select::naming::Namer;
use crate::select::path_tree::PathTree;
use crate::select::population::Chosen;
use crate::util::order::Ordered;

/// The objects that a filter chose, by their allocation site.
#[derive(Debug)]
pub struct GenerationSites {
    /// The generations asked for, as typed: `18` or `18..25`.
    pub generations: String,
    pub total: Tally,
    /// The part of `total` that is unreachable. `None` for a dump without roots, which cannot tell.
    pub garbage: Option<Tally>,
    /// The sites, the one with most objects first. Holders are named only for those that are shown.
    pub sites: Vec<SiteRow>,
    /// The few holders of most of the chosen objects, each with the number that it holds.
    pub holders: Vec<(Holder, u64)>,
    pub notes: Vec<String>,
}

/// The chosen objects that one line allocated.
#[derive(Debug)]
pub struct SiteRow {
    pub group: Group,
    pub tally: Tally,
    pub garbage: Option<Tally>,
    /// Their classes, each with its number of objects, the commonest first.
    pub classes: Vec<(String, u64)>,
    /// The same for the methods that allocated them.
    pub methods: Vec<(String, u64)>,
    /// What holds most of them, and how many it holds.
    pub holder: Option<(Holder, u64)>,
}

const MAIN_HOLDERS: usize = 3;

impl GenerationSites {
    pub fn of(graph: &Graph, filter: &Filter, max_sites: usize) -> Self {
        let (heap, namer, rooted) = (&graph.heap, Namer::new(graph), graph.rooted());
        let chosen = Chosen::by(heap, filter);
        let mut members: BTreeMap<usize, Vec<ObjectId>> = BTreeMap::new();
        for &object in &chosen.objects {
            members.entry(namer.sites.group_of_object(heap, object)).or_default().push(object);
        }
        let mut sites: Vec<(SiteRow, Vec<ObjectId>)> = members
            .into_iter()
            .map(|(site, objects)| (site_row(&namer, rooted, site, &objects), objects))
            .collect();
        sites.order_by_key(|(site, _)| Reverse((site.tally.objects, site.tally.bytes)));

        let (mut holders, mut notes) = (Vec::new(), chosen.notes);
        if let Some(graph) = rooted {
            holders = name_holders(&namer, filter, &mut sites, max_sites);
            notes.extend(graph.doubt());
        } else {
            notes.push("this dump has no roots (was it taken with `since:`?), so it cannot tell holders or garbage".to_owned());
        }
        let sites: Vec<SiteRow> = sites.into_iter().map(|(site, _)| site).collect();
        Self {
            generations: filter
                .generations
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", "),
            total: sites.iter().map(|site| site.tally).sum(),
            garbage: rooted.is_some().then(|| sites.iter().filter_map(|site| site.garbage).sum()),
            sites,
            holders,
            notes,
        }
    }
}

fn site_row(
    namer: &Namer<'_>,
    graph: Option<&Graph>,
    site: usize,
    objects: &[ObjectId],
) -> SiteRow {
    let heap = namer.heap;
    let tally = |&object: &ObjectId| Tally::one(heap.bytes(object));
    let owned = |counts: Vec<(&str, u64)>| {
        counts.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
    };
    SiteRow {
        group: namer.sites.groups[site].clone(),
        tally: objects.iter().map(tally).sum(),
        garbage: graph
            .map(|graph| objects.iter().filter(|&&object| !graph.is_live(object)).map(tally).sum()),
        classes: owned(ranked(objects.iter().map(|&object| (namer.class(object), 1)))),
        methods: owned(ranked(
            objects.iter().filter_map(|&object| Some((heap.origin(object).method.as_deref()?, 1))),
        )),
        holder: None,
    }
}

/// Names the holder of each of the first `max_sites` sites, and returns the main holders over all
/// sites. Holders whose paths from a root read the same count as one.
fn name_holders(
    namer: &Namer<'_>,
    filter: &Filter,
    sites: &mut [(SiteRow, Vec<ObjectId>)],
    max_sites: usize,
) -> Vec<(Holder, u64)> {
    let (graph, mut tree) = (namer.graph, PathTree::new(namer, false));
    let mut finder = HolderFinder { graph, filter, found: vec![None; graph.heap.len()].into() };
    let mut all: FxHashMap<NodeId, u64> = FxHashMap::default();
    let mut described: FxHashMap<NodeId, Holder> = FxHashMap::default();
    let mut describe = |tree: &PathTree<'_>, (node, objects): (NodeId, u64)| {
        let holder = described.entry(node).or_insert_with(|| Holder::of(namer, tree.example(node)));
        (holder.clone(), objects)
    };
    for (index, (site, objects)) in sites.iter_mut().enumerate() {
        let direct = ranked(
            objects
                .iter()
                .filter(|&&object| graph.is_live(object))
                .map(|&object| (finder.holder(object), 1)),
        );
        let merged =
            ranked(direct.into_iter().map(|(holder, objects)| (tree.add(holder), objects)));
        merged.iter().for_each(|&(node, objects)| *all.entry(node).or_default() += objects);
        site.holder =
            merged.first().filter(|_| index < max_sites).map(|&most| describe(&tree, most));
    }
    ranked(all).into_iter().take(MAIN_HOLDERS).map(|most| describe(&tree, most)).collect()
}

/// Finds the holder of each chosen object.
struct HolderFinder<'a> {
    graph: &'a Graph,
    filter: &'a Filter,
    /// The holder for each object that an earlier search passed, so that no path is walked twice.
    found: PerId<ObjectId, Option<ObjectId>>,
}

impl HolderFinder<'_> {
    /// Walks from `object` towards the root until it finds something worth naming as its holder.
    ///
    /// Objects of one generation mostly hold each other, which explains nothing. So the holder is
    /// the first object on the path that is from a generation that was not chosen. The walk also
    /// stops at a named class or a thread. That is then the holder, unless it holds `object`
    /// through a collection.
    fn holder(&mut self, object: ObjectId) -> ObjectId {
        let graph = self.graph;
        // Ruby's internal objects, and the buffer behind a shared String or Array, are never named.
        let is_storage = |step: ObjectId| {
            graph.role(step).is_plumbing()
                || graph.parent(step).is_some_and(|above| graph.heap.kind(above).shared)
        };
        let (mut passed, mut holder) = (Vec::new(), object);
        for step in graph.path_upwards(object) {
            if let Some(known) = self.found[step] {
                holder = known;
                break;
            }
            let is_class_or_thread =
                graph.constant_name(step).is_some() || graph.role(step) == Role::Thread;
            if step != object && is_class_or_thread {
                let is_container = holder != object && graph.role(holder) == Role::Collection;
                holder = if is_container { holder } else { step };
                break;
            }
            holder = if is_storage(step) { holder } else { step };
            if !self.filter.admits_generation(graph.heap.generation(step)) && !is_storage(step) {
                break;
            }
            passed.push(step);
        }
        passed
            .into_iter()
            .filter(|&step| step != holder)
            .for_each(|step| self.found[step] = Some(holder));
        holder
    }
}
