//! Immediate dominators by Semi-NCA (Georgiadis, 2005), over flat arrays and without recursion.
//!
//! Nodes are numbered depth-first from 1, below a virtual root that is number 0.

use rayon::prelude::*;

use super::ids::{Id, ObjectId, PerId};
use super::reach::{Hold, Reach};

/// The virtual root's number, which also marks an object as not yet numbered.
const ROOT: u32 = 0;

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
}

pub fn find(reach: &Reach<'_>) -> Dominators {
    let DepthFirst { numbers, parents, mut semi } = depth_first(reach);
    let edges = edges_to_lower_numbers(reach, &numbers, &semi);
    let (mut ancestors, mut least) = (parents.clone(), vec![0; parents.len()]);
    semidominators(&mut semi, edges, &mut ancestors, &mut least);
    Dominators { numbers, immediate: nearest_common_ancestors(parents, &semi, ancestors, least) }
}

fn depth_first(reach: &Reach<'_>) -> DepthFirst {
    let heap = reach.heap;
    let mut numbers: PerId<ObjectId, u32> = vec![ROOT; heap.len()].into();
    let (mut parents, mut semi) =
        (Vec::with_capacity(heap.len() + 1), Vec::with_capacity(heap.len() + 1));
    parents.push(ROOT);
    semi.push(ROOT);
    // An object on the current path, its number, and the place of its next edge.
    let mut path: Vec<(ObjectId, u32, u32)> = Vec::new();
    for &(_, start) in &reach.root_edges {
        if numbers[start] != ROOT {
            semi[numbers[start] as usize] = ROOT;
            continue;
        }
        let first = parents.len() as u32;
        numbers[start] = first;
        parents.push(ROOT);
        semi.push(ROOT);
        path.push((start, first, 0));
        'objects: while let Some((object, number, next)) = path.pop() {
            let (references, is_weak) = (heap.reference_slots(object), reach.holds_weakly(object));
            for place in next as usize..=references.len() {
                let target = references
                    .get(place)
                    .map_or_else(|| heap.class_of(object), |target| target.some());
                let Some(target) =
                    target.filter(|&target| !is_weak || reach.holds[target] == Hold::Accidental)
                else {
                    continue;
                };
                match numbers[target] {
                    ROOT => {
                        numbers[target] = parents.len() as u32;
                        path.push((object, number, place as u32 + 1));
                        path.push((target, parents.len() as u32, 0));
                        parents.push(number);
                        semi.push(number);
                        continue 'objects;
                    }
                    // Found from an earlier root too, so nothing but the virtual root dominates it.
                    known if known < first => semi[known as usize] = ROOT,
                    known if known > number => {
                        semi[known as usize] = semi[known as usize].min(number)
                    }
                    _ => {}
                }
            }
        }
    }
    DepthFirst { numbers, parents, semi }
}

/// Each as target and source in one word, sorted. Targets that are already settled are left out,
/// which drops the millions of edges to core classes.
fn edges_to_lower_numbers(
    reach: &Reach<'_>,
    numbers: &PerId<ObjectId, u32>,
    semi: &[u32],
) -> Vec<u64> {
    let edges_of = |index: usize| {
        let (object, source) = (ObjectId::from_index(index), numbers[ObjectId::from_index(index)]);
        reach.heap.edges(object).filter_map(move |target| {
            let number = numbers[target];
            let is_open =
                number < source && semi[number as usize] != ROOT && reach.counts(object, target);
            is_open.then_some(u64::from(number) << 32 | u64::from(source))
        })
    };
    let mut edges: Vec<u64> =
        (0..reach.heap.len()).into_par_iter().flat_map_iter(edges_of).collect();
    edges.par_sort_unstable();
    edges
}

/// `ancestors` is the depth-first tree with paths compressed, and `least` the lowest
/// semidominator on the compressed stretch.
fn semidominators(semi: &mut [u32], mut edges: Vec<u64>, ancestors: &mut [u32], least: &mut [u32]) {
    let mut stretch: Vec<usize> = Vec::new();
    for node in (1..semi.len()).rev() {
        while let Some(edge) = edges.pop_if(|edge| (*edge >> 32) as usize == node) {
            let source = edge as u32 as usize;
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
