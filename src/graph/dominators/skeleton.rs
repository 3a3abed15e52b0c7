//! The part of the graph in which dominators are not obvious.
//!
//! An object's dominators all lie on its path from a root. So the nodes are the objects with several
//! holders and the steps of their paths; any other object dominates no node, and its edges can start
//! at the nearest node above it instead. Two more rules leave out most of those edges:
//!
//! - A node that paths from two roots lead to has no dominator, whatever else holds it.
//! - An *end*, such as a shared string, holds only its class. Its holders can hold that in its place.

use rayon::prelude::*;

use super::semi_nca::ROOT;
use crate::graph::Graph;
use crate::graph::object_set::{NumberedSet, ObjectSet};
use crate::heap::{KindId, ObjectId, PerId};

pub struct Skeleton<'a> {
    graph: &'a Graph,
    members: NumberedSet,
    /// The nearest node at or above each live object.
    heads: PerId<ObjectId, u32>,
    nodes: Vec<Node>,
    /// The node of each kind's class, or [`ROOT`] for none.
    classes: PerId<KindId, u32>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The first node of its path.
    top: u32,
    /// Where an edge to it leads instead: to itself, an end's class, or [`ROOT`] if it is not needed.
    stand_in: u32,
    is_end: bool,
}

impl<'a> Skeleton<'a> {
    pub fn of(graph: &'a Graph) -> Self {
        let heap = &graph.heap;
        let mut classes = ObjectSet::with_room(heap.len());
        for class in heap.class_objects.values().filter_map(|class| class.some()) {
            classes.insert(class);
        }
        let mut members = ObjectSet::with_room(heap.len());
        let roots = graph.root_edges().map(|(_, object)| object);
        let live_classes = classes.iter().filter(|&class| graph.is_live(class));
        for object in graph.reach().met_again.iter().chain(live_classes).chain(roots.clone()) {
            _ = graph.path_upwards(object).all(|step| members.insert(step));
        }
        let members = NumberedSet::new(members);
        let node_of = |object: ObjectId| node_of(&members, object);
        let mut skeleton = Self {
            graph,
            heads: vec![ROOT; heap.len()].into(),
            nodes: vec![Node::default(); members.set.iter().count() + 1],
            classes: heap.class_objects.map(|class| class.some().and_then(node_of).unwrap_or(ROOT)),
            members,
        };
        skeleton.describe_nodes(&classes);
        for object in roots {
            let node = &mut skeleton.nodes[skeleton.heads[object] as usize];
            (node.stand_in, node.is_end) = (ROOT, false);
        }
        skeleton
    }

    fn describe_nodes(&mut self, classes: &ObjectSet) {
        let (graph, heap) = (self.graph, &self.graph.heap);
        graph.parents_first(|object, parent| {
            let above = parent.map(|parent| self.heads[parent]);
            let Some(node) = node_of(&self.members, object) else {
                return self.heads[object] = above.unwrap_or(ROOT);
            };
            let is_end = heap.reference_slots(object).is_empty()
                && !classes.contains(object)
                && !graph.holds_weakly(object)
                && heap.class_of(object).is_none_or(|class| graph.parent(class) != Some(object));
            self.heads[object] = node;
            self.nodes[node as usize] = Node {
                top: above.map_or(node, |above| self.nodes[above as usize].top),
                stand_in: if is_end { self.classes[heap.kind_id(object)] } else { node },
                is_end,
            };
        });
    }

    /// With [`ROOT`].
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn into_nodes(self) -> NumberedSet {
        self.members
    }

    /// Sources and targets, without the ends.
    pub fn edges(&mut self) -> Vec<(u32, u32)> {
        let (mut edges, mut nodes) = (Vec::new(), std::mem::take(&mut self.nodes));
        let mut add = |source: u32, target: u32| {
            // Twice, since an end's class may not be needed either.
            let target = nodes[nodes[target as usize].stand_in as usize].stand_in;
            if target == ROOT || target == source {
                return;
            }
            if nodes[source as usize].top != nodes[target as usize].top {
                nodes[target as usize].stand_in = ROOT;
            } else if edges.last() != Some(&(source, target)) {
                edges.push((source, target));
            }
        };
        self.graph.live_objects().for_each(|holder| self.for_each_edge(holder, &mut add));
        let free = (0..).zip(&nodes).skip(1).filter(|(_, it)| it.stand_in == ROOT && !it.is_end);
        edges.extend(free.map(|(node, _)| (ROOT, node)));
        self.nodes = nodes;
        edges
    }

    /// From all threads.
    pub fn for_each_edge_to_an_end(&self, visit: impl Fn(u32, u32) + Sync) {
        let holders = self.graph.heap.par_objects().filter(|&holder| self.graph.is_live(holder));
        holders.for_each(|holder| {
            self.for_each_edge(holder, |source, target| {
                if self.nodes[target as usize].is_end {
                    visit(source, target);
                }
            });
        });
    }

    /// Those of `holder` that lead to a node and count, each from the holder's head.
    #[inline(always)]
    fn for_each_edge(&self, holder: ObjectId, mut visit: impl FnMut(u32, u32)) {
        let (graph, heap, source) = (self.graph, &self.graph.heap, self.heads[holder]);
        let node_of = |target: ObjectId| node_of(&self.members, target);
        if graph.holds_weakly(holder) {
            let counted = heap.edges(holder).filter(|&target| graph.counts(holder, target));
            return counted.filter_map(node_of).for_each(|target| visit(source, target));
        }
        for target in heap.references(holder).filter_map(node_of) {
            visit(source, target);
        }
        visit(source, self.classes[heap.kind_id(holder)]);
    }
}

/// One more than a member's number, since 0 is [`ROOT`].
#[inline(always)]
fn node_of(members: &NumberedSet, object: ObjectId) -> Option<u32> {
    members.number(object).map(|number| number + 1)
}
