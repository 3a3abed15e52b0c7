//! Merges paths that read alike into a tree, so that a million like objects are one node.
//!
//! A path is added step by step from the top. The user chooses the key that makes two steps alike,
//! and says where a step lands the first time that it is taken; the trie remembers that.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::heap::ObjectId;

/// An index into [`Trie::nodes`]. A node comes after its parent.
pub type NodeId = usize;

pub struct Trie<K> {
    pub nodes: Vec<Node<K>>,
    /// Where each known step leads, and whether it repeats an earlier one.
    steps: FxHashMap<(u32, K), (u32, bool)>,
}

pub struct Node<K> {
    pub parent: Option<NodeId>,
    pub key: K,
    /// 0 without a parent.
    pub depth: u32,
    /// The first object that landed here.
    pub example: ObjectId,
    pub objects: u64,
    /// Those of the objects that came by a repeat, as the links of a list do.
    pub links: u64,
}

pub enum Landing {
    New,
    /// The step repeats this node of its own path.
    Repeat(NodeId),
    /// The step is counted in this node, as when the path is too deep.
    Join(NodeId),
}

impl<K: Copy + Eq + Hash> Trie<K> {
    pub fn new() -> Self {
        Self { nodes: Vec::new(), steps: FxHashMap::default() }
    }

    /// Counts `object` in the node that `key` leads to from `from`.
    #[inline]
    pub fn step(
        &mut self,
        (from, key): (Option<NodeId>, K),
        object: ObjectId,
        land: impl FnOnce(&mut Self) -> Landing,
    ) -> NodeId {
        let (id, is_link) = self.find((from, key), object, land);
        self.nodes[id].objects += 1;
        self.nodes[id].links += u64::from(is_link);
        id
    }

    /// As [`Self::step`], without counting.
    #[inline]
    pub fn find(
        &mut self,
        (from, key): (Option<NodeId>, K),
        example: ObjectId,
        land: impl FnOnce(&mut Self) -> Landing,
    ) -> (NodeId, bool) {
        let step = (from.map_or(u32::MAX, |from| from as u32), key);
        if let Some(&(id, is_link)) = self.steps.get(&step) {
            return (id as NodeId, is_link);
        }
        let (id, is_link) = match land(self) {
            Landing::New => (self.add(from, key, example), false),
            Landing::Repeat(id) => (id, true),
            Landing::Join(id) => (id, false),
        };
        self.steps.insert(step, (id as u32, is_link));
        (id, is_link)
    }

    /// A node that no step leads to yet.
    pub fn add(&mut self, parent: Option<NodeId>, key: K, example: ObjectId) -> NodeId {
        let depth = parent.map_or(0, |parent| self.nodes[parent].depth + 1);
        self.nodes.push(Node { parent, key, depth, example, objects: 0, links: 0 });
        self.nodes.len() - 1
    }

    /// The node and those above it.
    pub fn upwards(&self, from: Option<NodeId>) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::successors(from, |&id| self.nodes[id].parent)
    }
}
