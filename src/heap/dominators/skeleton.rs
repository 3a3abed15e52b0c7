//! The part of the graph in which dominators are not obvious.
//!
//! An object's dominators all lie on its path from a root. So the nodes are the objects with several
//! holders and the steps of their paths; any other object dominates no node, and its edges can start
//! at the nearest node above it instead. Two more rules leave out most of those edges:
//!
//! - A node that paths from two roots lead to has no dominator, whatever else holds it.
//! - An *end*, such as a shared string, holds only its class. Its holders can hold that in its place.

use super::semi_nca::ROOT;
use crate::heap::ids::{KindId, ObjectId, PerId};
use crate::heap::object_set::{NumberedSet, ObjectSet};
use crate::heap::reach::Reach;

pub struct Skeleton<'a> {
    reach: &'a Reach<'a>,
    /// A member's node is one more than its number, since 0 is [`ROOT`].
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
    pub fn of(reach: &'a Reach<'a>) -> Self {
        let heap = reach.heap;
        let mut classes = ObjectSet::with_room(heap.len());
        for class in heap.class_objects.values().filter_map(|class| class.some()) {
            classes.insert(class);
        }
        let mut members = ObjectSet::with_room(heap.len());
        let roots = reach.root_edges.iter().map(|&(_, object)| object);
        let live_classes = classes.iter().filter(|&class| reach.is_live(class));
        for object in reach.met_again.iter().chain(live_classes).chain(roots.clone()) {
            _ = reach.path_upwards(object).all(|step| members.insert(step));
        }
        let members = NumberedSet::new(members);
        let node_of = |object: ObjectId| members.number(object).map(|number| number + 1);
        let mut skeleton = Self {
            reach,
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
        let (reach, heap) = (self.reach, self.reach.heap);
        reach.parents_first(|object, parent| {
            let above = parent.map(|parent| self.heads[parent]);
            let Some(node) = self.members.number(object).map(|number| number + 1) else {
                return self.heads[object] = above.unwrap_or(ROOT);
            };
            let is_end = heap.reference_slots(object).is_empty()
                && !classes.contains(object)
                && !reach.holds_weakly(object)
                && heap.class_of(object).is_none_or(|class| reach.parent(class) != Some(object));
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
        self.for_each_edge(|source, target| {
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
        });
        let free = (0..).zip(&nodes).skip(1).filter(|(_, it)| it.stand_in == ROOT && !it.is_end);
        edges.extend(free.map(|(node, _)| (ROOT, node)));
        self.nodes = nodes;
        edges
    }

    pub fn for_each_edge_to_an_end(&self, mut visit: impl FnMut(u32, u32)) {
        self.for_each_edge(|source, target| {
            if self.nodes[target as usize].is_end {
                visit(source, target);
            }
        });
    }

    /// Those that lead to a node and count, each from its holder's head.
    #[inline(always)]
    fn for_each_edge(&self, mut visit: impl FnMut(u32, u32)) {
        let (reach, heap) = (self.reach, self.reach.heap);
        for holder in reach.live_objects() {
            let source = self.heads[holder];
            let is_node = |&target: &ObjectId| self.members.set.contains(target);
            if reach.holds_weakly(holder) {
                let counted = heap.edges(holder).filter(|&target| reach.counts(holder, target));
                counted.filter(is_node).for_each(|target| visit(source, self.heads[target]));
                continue;
            }
            for target in heap.references(holder).filter(is_node) {
                visit(source, self.heads[target]);
            }
            visit(source, self.classes[heap.kind_id(holder)]);
        }
    }
}
