//! Answers `heapscope summary` on a dump: its totals, its garbage and its biggest classes.
//!
//! `accumulation` finds its biggest holders, and `fragmentation` says how full its pages are.
//! `first_look` is a shorter summary, for a process that the recorder has just attached to.

pub mod accumulation;
pub mod first_look;
pub mod fragmentation;

use crate::graph::Graph;
use crate::heap::{RubyVersion, Tally};
use crate::select::naming::Namer;
use accumulation::AccumulationPoint;
use fragmentation::Fragmentation;

/// Roughly what the interpreter's code, its libraries and its stacks take in a Rails process.
const USUAL_OVERHEAD_BYTES: u64 = 100_000_000;

#[derive(Debug)]
pub struct Summary {
    pub ruby: RubyVersion,
    /// All objects in the dump, garbage included.
    pub total: Tally,
    /// Those of them that were allocated while tracing was on.
    pub traced: Tally,
    /// The lowest and the highest generation of the traced objects.
    pub generations: Option<(u32, u32)>,
    /// The part of `total` that is the allocation tracer's own table.
    pub tracer_bytes: u64,
    /// The objects of each class, the class with most bytes first.
    pub classes: Vec<(String, Tally)>,
    /// What needs the references to be followed. `None` for a dump without roots.
    pub graph: Option<GraphSummary>,
    /// The process's resident size, if the user gave it.
    pub rss_bytes: Option<u64>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct GraphSummary {
    pub reachable: Tally,
    pub garbage: Tally,
    /// Whether part of the dump is missing, so that `garbage` may be alive.
    pub is_partial: bool,
    pub holders: Vec<AccumulationPoint>,
    pub fragmentation: Fragmentation,
}

/// The RSS that the user gave, set against what the dump accounts for.
#[derive(Clone, Copy, Debug)]
pub struct RssComparison {
    pub rss_bytes: u64,
    /// The bytes of the objects, and of the free slots between them.
    pub explained_bytes: u64,
}

impl RssComparison {
    /// The part of RSS that is not in the dump. `None` if the dump has more than RSS.
    pub fn unexplained_bytes(self) -> Option<u64> {
        self.rss_bytes.checked_sub(self.explained_bytes)
    }

    /// Whether at least half of the process is outside Ruby's heap, and that is also more than Ruby
    /// itself usually takes there.
    pub fn is_mostly_outside_heap(self) -> bool {
        let least = self.explained_bytes.max(USUAL_OVERHEAD_BYTES);
        self.unexplained_bytes().is_some_and(|it| it >= least)
    }
}

impl Summary {
    pub fn of(graph: &Graph, rss_bytes: Option<u64>, max_holders: usize) -> Self {
        let (heap, namer, rooted) = (&graph.heap, Namer::new(graph), graph.rooted());
        let traced = || {
            heap.objects().filter_map(|object| Some((heap.generation(object)?, heap.bytes(object))))
        };
        let generations = || traced().map(|(generation, _)| generation);
        let classes = namer.by_class(heap.objects());
        let mut notes = Vec::from_iter(rooted.and_then(Graph::doubt));
        if rooted.is_none() {
            notes.push("this dump has no roots (was it taken with `since:`?), so it cannot tell garbage, holders or fragmentation".to_owned());
        }
        Self {
            ruby: heap.ruby.clone(),
            total: classes.iter().map(|&(_, tally)| tally).sum(),
            traced: traced().map(|(_, bytes)| Tally::one(bytes)).sum(),
            generations: generations().min().zip(generations().max()),
            tracer_bytes: heap.tracer_bytes(),
            classes,
            graph: rooted.map(|graph| GraphSummary {
                reachable: graph.retention().reachable(),
                garbage: graph.garbage(),
                is_partial: graph.is_partial(),
                holders: accumulation::biggest(&namer, max_holders),
                fragmentation: Fragmentation::of(graph),
            }),
            rss_bytes,
            notes,
        }
    }

    /// `None` unless the user gave the process's RSS.
    pub fn rss_comparison(&self) -> Option<RssComparison> {
        let free = self.graph.as_ref().map_or(0, |graph| graph.fragmentation.free_slot_bytes());
        Some(RssComparison { rss_bytes: self.rss_bytes?, explained_bytes: self.total.bytes + free })
    }

    /// Whether over a tenth of the objects are garbage, so that a collection before the dump would
    /// help.
    pub fn has_much_garbage(&self) -> bool {
        self.graph.as_ref().is_some_and(|graph| graph.garbage.objects * 10 > self.total.objects)
    }
}
