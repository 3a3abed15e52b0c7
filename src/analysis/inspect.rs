//! Gathers all that a dump says about one object: its record, what holds it, and its neighbours.

use std::cmp::Reverse;

use serde_json::Value;

use crate::dump::RecordType;
use crate::graph::{Graph, Liveness};
use crate::heap::{Heap, ObjectId, Tally};
use crate::select::holder::Holder;
use crate::select::naming::{Described, Namer, SHARED_STORAGE};
use crate::util::order::Ordered;

#[derive(Debug)]
pub struct Inspection {
    pub object: Described,
    pub type_name: String,
    pub bytes: u64,
    pub generation: Option<u32>,
    pub method: Option<String>,
    pub value: Option<String>,
    /// The record without its references, or its text where that is not JSON.
    pub record: Value,
    pub life: Life,
    pub references: Neighbours,
    /// How many of its references lead to objects that are not in the dump.
    pub dangling: usize,
    pub referrers: Neighbours,
    /// The roots that reference it directly.
    pub roots: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub enum Life {
    /// The dump has no roots, or no root reaches the object and part of the dump is missing.
    Unknown,
    Garbage,
    Alive(Box<Alive>),
}

#[derive(Debug)]
pub struct Alive {
    pub holder: Holder,
    /// The nearest object that all paths to it go through. Freeing that one frees this one too.
    pub dominator: Option<Described>,
    pub retained: Tally,
    /// Most bytes first.
    pub retained_by_class: Vec<(String, Tally)>,
}

#[derive(Debug)]
pub struct Neighbours {
    /// All of them in the dump's order if they fit the limit, and otherwise those that retain most.
    pub shown: Vec<Neighbour>,
    pub count: usize,
}

#[derive(Debug)]
pub struct Neighbour {
    pub object: Described,
    /// The instance variable, index or part of a hash entry, as far as it is known.
    pub via: Option<String>,
    pub bytes: u64,
    /// 0 for garbage, and `None` if the dump cannot tell whether the object is alive.
    pub retained_bytes: Option<u64>,
}

impl Inspection {
    pub fn of(graph: &Graph, object: ObjectId, max_rows: usize) -> Self {
        let (heap, namer, rooted) = (&graph.heap, &Namer::new(graph), graph.rooted());
        let retained = |object: ObjectId| Some(graph.liveness(object).retained()?.bytes);
        let neighbours = |mut edges: Vec<Edge>| {
            let count = edges.len();
            if count > max_rows {
                edges.order_by_key(|edge| {
                    Reverse(retained(edge.other).unwrap_or_else(|| heap.bytes(edge.other)))
                });
            }
            let describe = |edge: &Edge| Neighbour {
                object: namer.describe(edge.other),
                via: via(namer, edge.holder, edge.place),
                bytes: heap.bytes(edge.other),
                retained_bytes: retained(edge.other),
            };
            Neighbours { shown: edges.iter().take(max_rows).map(describe).collect(), count }
        };
        let outgoing =
            places(heap, object).map(|(place, other)| Edge { holder: object, place, other });
        let incoming = graph.referrers(object).into_iter().filter_map(|holder| {
            let (place, _) = places(heap, holder).find(|&(_, target)| target == object)?;
            Some(Edge { holder, place, other: holder })
        });
        let mut notes = Vec::from_iter(rooted.and_then(Graph::doubt));
        if rooted.is_none() {
            notes.push("this dump has no roots, so it cannot tell whether the object is alive or what it retains".to_owned());
        }
        Self {
            object: namer.describe(object),
            type_name: heap.kind(object).type_name(),
            bytes: heap.bytes(object),
            generation: heap.generation(object),
            method: heap.origin(object).method.as_deref().map(str::to_owned),
            value: heap.string(object).map(|value| value.text()),
            record: record_without_references(heap, object),
            life: life(namer, object),
            references: neighbours(outgoing.collect()),
            dangling: heap.references_in_place(object).filter(Option::is_none).count(),
            referrers: neighbours(incoming.collect()),
            roots: heap
                .roots
                .iter()
                .filter(|root| root.objects.contains(&object))
                .map(|root| root.name.clone())
                .collect(),
            notes,
        }
    }
}

/// A reference between the inspected object and an `other`. `holder` is the one that has it.
struct Edge {
    holder: ObjectId,
    /// The position among the holder's references, or `None` for the edge to its class.
    place: Option<usize>,
    other: ObjectId,
}

/// The objects that `holder` refers to, each with its position in the record's list of references.
/// Its class comes last and has no position, because the record names it separately.
pub fn places(
    heap: &Heap,
    holder: ObjectId,
) -> impl Iterator<Item = (Option<usize>, ObjectId)> + '_ {
    let references = heap
        .references_in_place(holder)
        .enumerate()
        .filter_map(|(place, target)| Some((Some(place), target?)));
    references.chain(heap.class_of(holder).map(|class| (None, class)))
}

/// How `holder` refers to the object at `place` in its references: `@items`, `[3]` or `key 2`.
///
/// A dump leaves out immediates such as `nil` and small integers. So a position is an index into an
/// Array or a Hash only if the collection has as many references as its length implies.
pub fn via(namer: &Namer<'_>, holder: ObjectId, place: Option<usize>) -> Option<String> {
    const MAX_CANDIDATES: usize = 3;
    let Some(place) = place else { return Some("its class".to_owned()) };
    let heap = namer.heap;
    let count = heap.references_in_place(holder).len() as u64;
    match (heap.record_type(holder), heap.length(holder)) {
        _ if heap.kind(holder).shared && place as u64 + 1 == count => {
            Some(SHARED_STORAGE.to_owned())
        }
        (RecordType::Array, Some(length)) if length == count => Some(format!("[{place}]")),
        (RecordType::Hash, Some(size)) if 2 * size == count => {
            Some(format!("{} {}", ["key", "value"][place % 2], place / 2))
        }
        _ => match namer.ivar_candidates(holder, place) {
            names if (1..=MAX_CANDIDATES).contains(&names.len()) => Some(names.join(" or ")),
            _ => namer.manner(holder).map(str::to_owned),
        },
    }
}

fn life(namer: &Namer<'_>, object: ObjectId) -> Life {
    let retained = match namer.graph.liveness(object) {
        Liveness::Alive(retained) => retained,
        Liveness::Garbage => return Life::Garbage,
        Liveness::Unknown => return Life::Unknown,
    };
    let retention = namer.graph.retention();
    Life::Alive(Box::new(Alive {
        holder: Holder::of(namer, object),
        dominator: retention.dominator(object).map(|dominator| namer.describe(dominator)),
        retained,
        retained_by_class: namer.by_class(retention.retained_objects(object).iter().copied()),
    }))
}

fn record_without_references(heap: &Heap, object: ObjectId) -> Value {
    let text = heap.kept_record.as_deref().unwrap_or_default();
    match serde_json::from_str(text) {
        Ok(Value::Object(mut keys)) => {
            keys.shift_remove("references");
            // A path is written raw, so a JSON parser misreads any backslash in it.
            if let Some(site) = heap.site(object) {
                keys.insert("file".to_owned(), site.file.path.clone().into());
            }
            Value::Object(keys)
        }
        _ => match text.split_once(", \"references\":[") {
            Some((before, after)) => {
                format!("{before}{}", after.split_once(']').map_or("", |(_, rest)| rest)).into()
            }
            None => text.into(),
        },
    }
}
