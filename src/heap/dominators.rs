//! Immediate dominators by Semi-NCA (Georgiadis, 2005), over flat arrays and without recursion.
//!
//! Nodes are numbered depth-first from 1, below a virtual root that is number 0.

use super::columns::Heap;
use super::ids::{Id, ObjectId, PerId};
use super::reach::{Hold, Reach};
use super::roles::Role;

/// The virtual root's number, which also marks an object as not yet numbered.
const ROOT: u32 = 0;

/// How many references ahead to prefetch: about as many loads as a core keeps in flight.
const LOOK_AHEAD: usize = 8;

pub struct Dominators {
    /// By object; [`ROOT`] for garbage.
    pub numbers: PerId<ObjectId, u32>,
    /// By number. A dominator's number is below those of all that it dominates.
    pub immediate: Vec<u32>,
}

struct DepthFirst {
    numbers: PerId<ObjectId, u32>,
    parents: Vec<u32>,
    /// The semidominator, as far as edges from lower numbers tell.
    semi: Vec<u32>,
    backward: BackwardEdges,
}

/// Edges from a higher number to a lower one, as a linked list for each target.
struct BackwardEdges {
    /// By target, an index into `links`; 0 ends a list.
    latest: Vec<u32>,
    /// The source, and the target's edge before this one.
    links: Vec<(u32, u32)>,
}

/// An object on the search's current path.
struct Visit {
    object: ObjectId,
    number: u32,
    /// Of its next edge; the class comes after the references.
    place: u32,
    is_weak: bool,
}

pub fn find(reach: &Reach<'_>) -> Dominators {
    let DepthFirst { numbers, parents, mut semi, backward } = DepthFirst::search(reach);
    let (mut ancestors, mut least) = (parents.clone(), backward.latest);
    semidominators(&mut semi, backward.links, &mut ancestors, &mut least);
    Dominators { numbers, immediate: nearest_common_ancestors(parents, &semi, ancestors, least) }
}

impl DepthFirst {
    fn search(reach: &Reach<'_>) -> Self {
        let column = || {
            let mut column = Vec::with_capacity(reach.heap.len() + 1);
            column.push(ROOT);
            column
        };
        let backward = BackwardEdges { latest: column(), links: vec![(ROOT, 0)] };
        let mut search = Self {
            numbers: vec![ROOT; reach.heap.len()].into(),
            parents: column(),
            semi: column(),
            backward,
        };
        for &(_, start) in &reach.root_edges {
            match search.numbers[start] {
                ROOT => search.descend(reach, start),
                known => search.semi[known as usize] = ROOT,
            }
        }
        search
    }

    fn descend(&mut self, reach: &Reach<'_>, start: ObjectId) {
        let heap = reach.heap;
        let first = self.number(start, ROOT);
        let mut path = vec![Visit {
            object: start,
            number: first,
            place: 0,
            is_weak: reach.holds_weakly(start),
        }];
        while let Some(mut visit) = path.pop() {
            let mut references = heap.reference_slots(visit.object);
            while visit.place as usize <= references.len() {
                let slot = references.get(visit.place as usize);
                let target =
                    slot.map_or_else(|| heap.class_of(visit.object), |target| target.some());
                visit.place += 1;
                self.warm_up_siblings(heap, references, visit.place as usize);
                let Some(target) = target
                    .filter(|&target| !visit.is_weak || reach.holds[target] == Hold::Accidental)
                else {
                    continue;
                };
                if self.numbers[target] != ROOT {
                    self.note_edge(visit.number, self.numbers[target], first);
                    continue;
                }
                // A weak edge leads only to what holds weakly too, which saves looking that up.
                let is_weak = visit.is_weak || reach.roles.of(target) == Role::Cache;
                let child = Visit {
                    object: target,
                    number: self.number(target, visit.number),
                    place: 0,
                    is_weak,
                };
                path.push(std::mem::replace(&mut visit, child));
                references = heap.reference_slots(target);
                references.iter().take(LOOK_AHEAD).for_each(|&target| self.warm_up(heap, target));
            }
        }
    }

    #[inline(always)]
    fn number(&mut self, object: ObjectId, parent: u32) -> u32 {
        self.numbers[object] = self.parents.len() as u32;
        self.parents.push(parent);
        self.semi.push(parent);
        self.backward.latest.push(0);
        self.numbers[object]
    }

    /// An edge to a node that already has a number. `first` is the current root object's.
    #[inline(always)]
    fn note_edge(&mut self, source: u32, target: u32, first: u32) {
        let semi = &mut self.semi[target as usize];
        if target < first {
            // Found from an earlier root too, so nothing but the virtual root dominates it.
            *semi = ROOT;
        } else if target > source {
            *semi = source.min(*semi);
        } else if target < source && *semi != ROOT {
            let BackwardEdges { latest, links } = &mut self.backward;
            links.push((source, latest[target as usize]));
            latest[target as usize] = links.len() as u32 - 1;
        }
    }

    #[inline(always)]
    fn warm_up(&self, heap: &Heap, object: ObjectId) {
        prefetch(&self.numbers.0, object.index());
        prefetch(&heap.columns.reference_ends, object.index());
        prefetch(&heap.columns.kinds, object.index());
    }

    /// In a long list, gets the objects ahead on their way, and the references of nearer ones.
    #[inline(always)]
    fn warm_up_siblings(&self, heap: &Heap, references: &[ObjectId], place: usize) {
        if let Some(&far) = references.get(place + LOOK_AHEAD) {
            self.warm_up(heap, far);
            if let Some(near) = references[place + 2].some() {
                prefetch(heap.reference_slots(near), 0);
            }
            if let Some(next) = references[place].some() {
                heap.reference_slots(next)
                    .iter()
                    .take(LOOK_AHEAD)
                    .for_each(|&target| self.warm_up(heap, target));
            }
        }
    }
}

/// Asks for a value to be brought into the cache. The search waits on memory for most of its time;
/// on the standard dump this takes it from 0.8 s to 0.5 s.
#[inline(always)]
#[allow(unsafe_code)]
fn prefetch<T>(values: &[T], index: usize) {
    let address = values.as_ptr().wrapping_add(index);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch reads nothing and never faults, whatever the address, and every x86-64 has SSE.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// `ancestors` is the depth-first tree with paths compressed. `least` comes in as the start of each
/// node's backward edges, and once those are read holds the lowest semidominator on its compressed stretch.
fn semidominators(
    semi: &mut [u32],
    links: Vec<(u32, u32)>,
    ancestors: &mut [u32],
    least: &mut [u32],
) {
    let mut stretch: Vec<usize> = Vec::new();
    for node in (1..semi.len()).rev() {
        let mut link = least[node];
        while link != 0 && semi[node] != ROOT {
            let source = links[link as usize].0 as usize;
            link = links[link as usize].1;
            let mut top = source;
            while ancestors[top] as usize > node {
                stretch.push(top);
                top = ancestors[top] as usize;
            }
            while let Some(lower) = stretch.pop() {
                (least[lower], ancestors[lower]) = (least[lower].min(least[top]), ancestors[top]);
                top = lower;
            }
            semi[node] = semi[node].min(least[source]);
        }
        least[node] = semi[node];
    }
}

/// The dominator is the parent's nearest dominator at or below the semidominator. Stepping up one
/// by one is quadratic on a long chain whose links hold shared objects, so each node also keeps a
/// skew-binary jump pointer. `jumps` and `depths` are spent arrays, to be overwritten.
fn nearest_common_ancestors(
    parents: Vec<u32>,
    semi: &[u32],
    mut jumps: Vec<u32>,
    mut depths: Vec<u32>,
) -> Vec<u32> {
    let mut immediate = parents;
    (jumps[0], depths[0]) = (ROOT, 0);
    for node in 1..immediate.len() {
        let mut above = immediate[node] as usize;
        while above as u32 > semi[node] {
            above =
                if jumps[above] > semi[node] { jumps[above] } else { immediate[above] } as usize;
        }
        let jump = jumps[above] as usize;
        let is_even = depths[above] - depths[jump] == depths[jump] - depths[jumps[jump] as usize];
        jumps[node] = if is_even { jumps[jump] } else { above as u32 };
        (immediate[node], depths[node]) = (above as u32, depths[above] + 1);
    }
    immediate
}
