//! The immediate dominator of every live object.
//!
//! A depth-first search waits on memory at every step, while a pass in file order does not. So
//! passes first shrink the graph to its `skeleton`, and only that goes through `semi_nca`.

mod semi_nca;
mod skeleton;

use std::sync::Arc;

use super::ids::{ObjectId, PerId};
use super::object_set::NumberedSet;
use super::reach::Reach;
use semi_nca::{ROOT, Tree};
use skeleton::Skeleton;

pub struct Dominators {
    /// The objects of the skeleton, and the dominator of each.
    nodes: NumberedSet,
    of_nodes: Vec<ObjectId>,
    /// Any other object has one holder.
    parents: Arc<PerId<ObjectId, ObjectId>>,
}

impl Dominators {
    pub fn new(reach: &Reach<'_>) -> Self {
        let mut skeleton = Skeleton::of(reach);
        let tree = Tree::of(skeleton.edges(), skeleton.len());

        // By node, the dominator's number. An end's is what all its holders have above them.
        let mut above: Vec<Option<u32>> = vec![None; skeleton.len()];
        skeleton.for_each_edge_to_an_end(|source, end| {
            let (source, above) = (tree.number(source), &mut above[end as usize]);
            *above = Some(above.map_or(source, |other| tree.common_dominator(source, other)));
        });

        let nodes = skeleton.into_nodes();
        let mut objects = vec![ObjectId::NONE; tree.len()];
        for (node, object) in (1..).zip(nodes.set.iter()) {
            objects[tree.number(node) as usize] = object;
        }
        objects[ROOT as usize] = ObjectId::NONE;
        let of_nodes = (1..).zip(&above[1..]).map(|(node, above)| {
            objects[above.unwrap_or_else(|| tree.dominator(tree.number(node))) as usize]
        });
        Self { of_nodes: of_nodes.collect(), nodes, parents: Arc::clone(&reach.parents) }
    }

    #[inline(always)]
    pub fn of(&self, object: ObjectId) -> Option<ObjectId> {
        self.nodes
            .number(object)
            .map_or(self.parents[object], |it| self.of_nodes[it as usize])
            .some()
    }
}
