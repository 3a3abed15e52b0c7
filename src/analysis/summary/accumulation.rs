//! Finds the *accumulation points* of a heap: the objects at which memory piles up.
//!
//! Ranking objects by retained size alone would list a class, its cache and the cache's Hash as
//! three holders of the same bytes. An accumulation point is the last object of such a row, at
//! which the memory spreads out over many children.

use std::cmp::Reverse;

use crate::graph::{Graph, Role};
use crate::heap::{ObjectId, Tally};
use crate::select::holder::Holder;
use crate::select::naming::Namer;
use crate::util::order::Ordered;

/// If one child retains more than this share of what its parent does, the child is the better
/// answer.
const HEAVY_CHILD_SHARE: f64 = 0.7;
/// Objects that retain less than the reachable heap divided by this are not considered.
const SMALLEST_POINT_DIVISOR: u64 = 2_000;

#[derive(Debug)]
pub struct AccumulationPoint {
    pub holder: Holder,
    pub retained: Tally,
}

/// The `count` biggest accumulation points, sorted by what they retain. They are chosen by what
/// they retain apart from other points inside them.
pub fn biggest(namer: &Namer<'_>, count: usize) -> Vec<AccumulationPoint> {
    let (graph, retention) = (namer.graph, namer.graph.retention());
    let smallest = retention.reachable().bytes / SMALLEST_POINT_DIVISOR;
    let bytes = |object: ObjectId| retention.retained(object).bytes;
    // Each point, with the bytes that it retains apart from the points inside it.
    let mut points: Vec<(ObjectId, u64)> = Vec::new();
    // A stack of the indices of the points that retain the current object.
    let mut enclosing: Vec<usize> = Vec::new();
    for &object in retention.live_objects().iter().filter(|&&object| bytes(object) > smallest) {
        if !is_point(namer, object) {
            continue;
        }
        while enclosing.pop_if(|outer| !retention.retains(points[*outer].0, object)).is_some() {}
        if let Some(&outer) = enclosing.last() {
            // A point with under a quarter of the enclosing one is just one of its entries. That
            // does not apply inside a class, whose constants are separate things.
            if graph.role(points[outer].0) != Role::Module
                && 4 * bytes(object) < bytes(points[outer].0)
            {
                continue;
            }
            points[outer].1 -= bytes(object);
        }
        enclosing.push(points.len());
        points.push((object, bytes(object)));
    }
    points.order_by_key(|&(object, own_bytes)| (Reverse(own_bytes), object));
    points.truncate(count);
    points.order_by_key(|&(object, _)| Reverse(bytes(object)));
    let point = |(object, _)| AccumulationPoint {
        holder: Holder::of(namer, object),
        retained: retention.retained(object),
    };
    points.into_iter().map(point).collect()
}

/// Like [`biggest`], but without the points of the recorder's agent, which is no part of the
/// program.
pub fn biggest_of_program(namer: &Namer<'_>, count: usize) -> Vec<AccumulationPoint> {
    biggest(namer, count).into_iter().filter(|it| !it.holder.is_agents()).collect()
}

/// Whether memory piles up at `object` itself, and not at one of its children. Of a chain, such as
/// a linked list, only the head is a point. Ruby's internal objects never are.
fn is_point(namer: &Namer<'_>, object: ObjectId) -> bool {
    let (graph, retention) = (namer.graph, namer.graph.retention());
    let (heap, role) = (namer.heap, graph.role(object));
    let is_hidden_table =
        retention.dominator(object).is_none_or(|above| graph.role(above) == Role::Vm)
            && heap.class_of(object).is_none();
    if is_internal_storage(graph, object)
        || is_hidden_table
        || graph.constant_name(object) == Some("Object")
    {
        return false;
    }
    // A thread's own bytes are its stack, which nobody can do anything about.
    let bytes = retention.retained(object).bytes;
    if role == Role::Thread && 2 * heap.bytes(object) > bytes {
        return false;
    }
    let is_same_chain =
        |link: ObjectId| role != Role::Module && namer.likeness(link) == namer.likeness(object);
    let is_heavy = |part: ObjectId, whole: ObjectId| {
        retention.retained(part).bytes as f64
            > HEAVY_CHILD_SHARE * retention.retained(whole).bytes as f64
    };
    let holders =
        std::iter::successors(retention.dominator(object), |&above| retention.dominator(above));
    // A later link of a chain is no point.
    if holders.take(2).any(|above| is_same_chain(above) && is_heavy(object, above)) {
        return false;
    }
    // A heavy child is the better answer, unless it is the next link of a chain or only the
    // object's own internal storage.
    let heavy_child = |of: ObjectId| retention.children(of).find(|&child| is_heavy(child, object));
    match heavy_child(object) {
        None => true,
        Some(child) => {
            is_same_chain(child)
                || heavy_child(child).map_or(
                    is_internal_storage(graph, child) && role != Role::Module,
                    is_same_chain,
                )
        }
    }
}

/// Whether `object` only holds data on another's behalf: it is one of Ruby's internal objects, or
/// the buffer behind a shared String or Array.
fn is_internal_storage(graph: &Graph, object: ObjectId) -> bool {
    graph.role(object).is_plumbing()
        || graph.retention().dominator(object).is_some_and(|above| graph.heap.kind(above).shared)
}
