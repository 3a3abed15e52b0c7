//! Stores stacks as a tree in which those that begin alike share nodes, so that memory grows with
//! the number of distinct stacks and not with the number of samples.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::AddAssign;

use rustc_hash::FxHashMap;

/// An index into [`Profile::frames`](super::Profile::frames).
pub type FrameId = u32;

/// Samples in which something was running itself, and in which it was anywhere on the stack.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub own: u64,
    pub total: u64,
}

impl AddAssign for Counts {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }
}

/// A stack: one step on top of the stack that is its parent. A parent has a lower number.
pub type NodeId = u32;

#[derive(Clone, Copy, Debug)]
pub struct Node<S> {
    pub parent: NodeId,
    pub step: S,
    /// The samples that have exactly this stack, with no frame on top of it.
    pub samples: u64,
}

#[derive(Clone, Debug)]
pub struct Stacks<S = FrameId> {
    pub nodes: Vec<Node<S>>,
    /// Finds a child by its parent and step. Most children come right after their parent in
    /// `nodes`, and those are left out.
    branches: FxHashMap<(NodeId, S), NodeId>,
}

impl<S: Default> Default for Stacks<S> {
    fn default() -> Self {
        let empty = Node { parent: 0, step: S::default(), samples: 0 };
        Self { nodes: vec![empty], branches: FxHashMap::default() }
    }
}

impl<S: Copy + Eq + Hash> Stacks<S> {
    /// The stack of no frames.
    pub const EMPTY: NodeId = 0;

    /// The stack that is `parent` with `step` on top, which is added if it is new.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, step: S) -> NodeId {
        let new = self.nodes.len() as NodeId;
        let child = match self.nodes.get(parent as usize + 1) {
            Some(next) if next.parent == parent && next.step == step => return parent + 1,
            Some(_) => *self.branches.entry((parent, step)).or_insert(new),
            None => new,
        };
        if child == new {
            self.nodes.push(Node { parent, step, samples: 0 });
        }
        child
    }

    #[inline]
    pub fn add(&mut self, node: NodeId, samples: u64) {
        let own = &mut self.nodes[node as usize].samples;
        *own = own.saturating_add(samples);
    }

    #[inline]
    pub fn node(&self, node: NodeId) -> &Node<S> {
        &self.nodes[node as usize]
    }

    /// The steps of a stack, innermost first.
    pub fn upwards(&self, node: NodeId) -> impl Iterator<Item = S> + '_ {
        std::iter::successors(Some(node), |&node| Some(self.node(node).parent))
            .take_while(|&node| node != Self::EMPTY)
            .map(|node| self.node(node).step)
    }

    /// The steps of a stack, outermost first.
    pub fn steps(&self, node: NodeId) -> Vec<S> {
        let mut steps: Vec<S> = self.upwards(node).collect();
        steps.reverse();
        steps
    }

    /// The stacks that were sampled, with how often.
    pub fn sampled(&self) -> impl Iterator<Item = (NodeId, u64)> + '_ {
        (0..).zip(&self.nodes).skip(1).map(|(id, node)| (id, node.samples)).filter(|it| it.1 > 0)
    }

    /// For each stack, its samples with those of all that begin with it.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<u64> = self.nodes.iter().map(|node| node.samples).collect();
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            totals[node.parent as usize] =
                totals[node.parent as usize].saturating_add(totals[index]);
        }
        totals
    }

    /// Adds the stacks of `other`, without the steps that `convert` drops. Returns, for each node of
    /// `other`, its number here.
    pub fn absorb<T: Copy>(
        &mut self,
        other: &Stacks<T>,
        mut convert: impl FnMut(T) -> Option<S>,
    ) -> Vec<NodeId> {
        let mut places = Vec::with_capacity(other.nodes.len());
        places.push(Self::EMPTY);
        self.add(Self::EMPTY, other.nodes[0].samples);
        for node in &other.nodes[1..] {
            let parent = places[node.parent as usize];
            let place = convert(node.step).map_or(parent, |step| self.child(parent, step));
            self.add(place, node.samples);
            places.push(place);
        }
        places
    }

    /// The same tree with other steps. `convert` must give different steps for different ones.
    pub fn with_steps<T: Copy + Default + Eq + Hash>(
        self,
        mut convert: impl FnMut(S) -> T,
    ) -> Stacks<T> {
        let converted = self.nodes.into_iter().enumerate().map(|(index, node)| {
            let step = if index == 0 { T::default() } else { convert(node.step) };
            Node { parent: node.parent, step, samples: node.samples }
        });
        let nodes = Vec::from_iter(converted);
        let branch = |id: NodeId| ((nodes[id as usize].parent, nodes[id as usize].step), id);
        Stacks { branches: self.branches.into_values().map(branch).collect(), nodes }
    }

    /// Like [`Self::counts`], with a group for each key that has samples.
    pub fn counts_by_key<K: Ord + Hash>(
        &self,
        key_of: impl Fn(&Node<S>) -> Option<K>,
    ) -> BTreeMap<K, Counts> {
        let mut groups = FxHashMap::default();
        for key in self.nodes[1..].iter().filter_map(&key_of) {
            let next = groups.len();
            groups.entry(key).or_insert(next);
        }
        let counts = self.counts(groups.len(), |node| groups.get(&key_of(node)?).copied());
        let counted = groups.into_iter().map(|(key, group)| (key, counts[group]));
        counted.filter(|(_, counts)| counts.total > 0).collect()
    }

    /// The samples of each of `groups` groups. A group that is in a stack twice counts once.
    pub fn counts(
        &self,
        groups: usize,
        group_of: impl Fn(&Node<S>) -> Option<usize>,
    ) -> Vec<Counts> {
        // In depth-first order a node is followed by all its descendants. So a group's node is
        // already counted if it lies before the end of the last subtree counted for that group.
        let count = self.nodes.len();
        let mut sizes = vec![1u32; count];
        for index in (1..count).rev() {
            sizes[self.nodes[index].parent as usize] += sizes[index];
        }
        let (mut next_free, mut order) = (vec![1u32; count], vec![0u32; count]);
        for index in 1..count {
            let parent = self.nodes[index].parent as usize;
            let place = next_free[parent];
            next_free[parent] += sizes[index];
            (order[place as usize], next_free[index]) = (index as u32, place + 1);
        }
        let totals = self.totals();
        let (mut counts, mut covered_until) = (vec![Counts::default(); groups], vec![0; groups]);
        for (place, &index) in order.iter().enumerate().skip(1) {
            let (index, node) = (index as usize, self.node(index));
            let Some(group) = group_of(node) else { continue };
            let is_outermost = place >= covered_until[group];
            counts[group] +=
                Counts { own: node.samples, total: if is_outermost { totals[index] } else { 0 } };
            if is_outermost {
                covered_until[group] = place + sizes[index] as usize;
            }
        }
        counts
    }
}

/// A timeline with the numbers that [`Stacks::absorb`] gave its stacks.
pub fn renumbered(timeline: Vec<(NodeId, u64)>, nodes: &[NodeId]) -> Vec<(NodeId, u64)> {
    timeline.into_iter().map(|(node, samples)| (nodes[node as usize], samples)).collect()
}
