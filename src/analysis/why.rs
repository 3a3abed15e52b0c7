//! Finds the paths from a root that keep some objects alive, and merges those that read alike.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::graph::{Graph, NodeId, Role};
use crate::heap::{ObjectId, PerId, Tally};
use crate::select::naming::Namer;
use crate::select::path_tree::{Path, PathTree};
use crate::select::population::Chosen;
use crate::util::order::Ordered;

#[derive(Debug)]
pub struct Why {
    /// What was asked about, in words.
    pub subject: String,
    pub total: Tally,
    /// The part of `total` that no root reaches, if the dump is whole.
    pub garbage: Tally,
    /// The part of `total` that no root reaches, if part of the dump is missing. It may be alive.
    pub unknown: Tally,
    pub retained_bytes: u64,
    /// Each live object is counted in exactly one route. The routes that retain most come first.
    pub routes: Vec<Route>,
    /// One tally for each route beyond the limit.
    pub more_routes: Vec<Tally>,
    /// Other paths to the same objects, or to one of their holders. The objects are freed only when
    /// these are cut as well.
    pub other_paths: Vec<Path>,
    pub more_other_paths: usize,
    pub notes: Vec<String>,
}

/// One path, and the chosen objects that are held in that way.
#[derive(Debug)]
pub struct Route {
    pub tally: Tally,
    pub retained_bytes: u64,
    pub path: Path,
}

pub struct WhyOptions {
    pub max_paths: usize,
    pub show_internals: bool,
}

impl Why {
    pub fn of(graph: &Graph, chosen: &Chosen, subject: String, options: &WhyOptions) -> Self {
        let (heap, namer, retention) = (&graph.heap, Namer::new(graph), graph.retention());
        let mut tree = PathTree::new(&namer, options.show_internals);
        let (mut total, mut unreached) = (Tally::default(), Tally::default());
        let mut route_numbers: BTreeMap<NodeId, usize> = BTreeMap::new();
        let mut ends: Vec<(NodeId, Tally)> = Vec::new();
        // One more than the route's number, and 0 for an object that was not asked about.
        let mut route_of: PerId<ObjectId, u32> = vec![0; heap.len()].into();
        for &object in &chosen.objects {
            let own = Tally::one(heap.bytes(object));
            total += own;
            if !graph.is_live(object) {
                unreached += own;
                continue;
            }
            let node = tree.add(object);
            let number = *route_numbers.entry(node).or_insert_with(|| {
                ends.push((node, Tally::default()));
                ends.len() - 1
            });
            ends[number].1 += own;
            route_of[object] = number as u32 + 1;
        }

        let retained =
            retention.by_group(ends.len(), |object| (route_of[object] as usize).checked_sub(1));
        let mut order: Vec<usize> = (0..ends.len()).collect();
        order.order_by_key(|&number| Reverse((retained[number].bytes, ends[number].1.objects)));
        let (shown, rest) = order.split_at(options.max_paths.min(order.len()));
        let route = |&number: &usize| Route {
            tally: ends[number].1,
            retained_bytes: retained[number].bytes,
            path: tree.path(ends[number].0),
        };
        let routes = shown.iter().map(route).collect();

        let mut is_shown = vec![false; ends.len() + 1];
        shown.iter().for_each(|&number| is_shown[number + 1] = true);
        let shown_objects =
            chosen.objects.iter().copied().filter(|&object| is_shown[route_of[object] as usize]);
        let others = other_routes(graph, &mut tree, shown_objects);
        let doubt = graph.doubt();
        let (garbage, unknown) = match doubt {
            Some(_) => (Tally::default(), unreached),
            None => (unreached, Tally::default()),
        };
        Self {
            subject,
            total,
            garbage,
            unknown,
            retained_bytes: retention.retained_together(chosen.objects.iter().copied()).bytes,
            routes,
            more_routes: rest.iter().map(|&number| ends[number].1).collect(),
            other_paths: others
                .iter()
                .take(options.max_paths)
                .map(|&node| tree.path(node))
                .collect(),
            more_other_paths: others.len().saturating_sub(options.max_paths),
            notes: chosen.notes.iter().cloned().chain(doubt).collect(),
        }
    }
}

/// Finds the second holders of `objects`, and of the holders on their paths. Returns the path
/// through each of those, with the path that most references take first.
fn other_routes<'a>(
    graph: &'a Graph,
    tree: &mut PathTree<'a>,
    objects: impl Iterator<Item = ObjectId>,
) -> Vec<NodeId> {
    let (heap, retention) = (&graph.heap, graph.retention());
    // The search goes up each path only as far as a class, a thread or code. Very many objects refer
    // to those, and removing such a reference frees nothing.
    let is_landmark = |step: ObjectId| {
        graph.constant_name(step).is_some()
            || matches!(graph.role(step), Role::Thread | Role::Vm | Role::Code)
    };
    let mut is_watched: PerId<ObjectId, bool> = vec![false; heap.len()].into();
    for object in objects {
        for step in
            graph.path_upwards(object).take_while(|&step| step == object || !is_landmark(step))
        {
            if std::mem::replace(&mut is_watched[step], true) {
                break;
            }
        }
    }

    let mut uses: BTreeMap<NodeId, u64> = BTreeMap::new();
    for holder in graph.live_objects() {
        let mut targets: Vec<ObjectId> =
            heap.edges(holder).filter(|&target| is_watched[target]).collect();
        targets.sort_unstable();
        targets.dedup();
        for target in targets {
            if graph.parent(target) != Some(holder)
                && graph.counts(holder, target)
                && !retention.retains(target, holder)
            {
                let node = tree.add_through(holder, target);
                if !tree.node_of(target).is_some_and(|usual| tree.passes_through(node, usual)) {
                    *uses.entry(node).or_default() += 1;
                }
            }
        }
    }
    for (root, target) in graph.root_edges() {
        if is_watched[target] && graph.root_name(target) != Some(root) {
            *uses.entry(tree.add_from_root(root, target)).or_default() += 1;
        }
    }
    let mut nodes: Vec<NodeId> = uses.keys().copied().collect();
    nodes.order_by_key(|node| Reverse(uses[node]));
    nodes
}
