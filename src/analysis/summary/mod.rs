//! What is in here?

pub mod accumulation;
pub mod first_look;
pub mod fragmentation;

use crate::graph::Graph;
use crate::heap::{RubyVersion, Tally};
use crate::select::naming::Namer;
use accumulation::AccumulationPoint;
use fragmentation::Fragmentation;

#[derive(Debug)]
pub struct Summary {
    pub ruby: RubyVersion,
    pub total: Tally,
    pub traced: Tally,
    /// The first and the last.
    pub generations: Option<(u32, u32)>,
    pub tracer_bytes: u64,
    /// Most bytes first.
    pub classes: Vec<(String, Tally)>,
    /// `None` for a dump without roots.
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

    /// The objects, and the free slots between them.
    pub fn explained_bytes(&self) -> u64 {
        self.total.bytes
            + self.graph.as_ref().map_or(0, |graph| graph.fragmentation.free_slot_bytes())
    }
}
