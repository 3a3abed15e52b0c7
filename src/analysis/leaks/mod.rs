//! Does it leak, where, and what holds it? `docs/reference/leaks.md` explains the method, and
//! `docs/method/architecture.md` the words.
//!
//! `judged` is the way in, and `series` reads the dumps. Then come three stages: `measure`
//! makes `facts` of the heaps, `rules` make findings of the facts, and `verdict` combines those. Last,
//! `suspects` names the holder of each cause, and `stores` finds the line to edit.

mod explanation;
pub mod facts;
mod judged;
mod measure;
mod outcome;
mod reasons;
mod rules;
mod series;
mod stores;
mod suspects;
#[cfg(test)]
mod tests;
mod verdict;

pub use explanation::{Explained, Explanation};
pub use judged::{Judged, read_series};
pub use outcome::{BoundedHolder, EarlierRun, Leaks, LeftOut, ProcessVerdict};
pub use reasons::Reason;
pub use rules::books::Books;
pub use rules::finding::{Doubt, Finding};
pub use series::Series;
pub use stores::{Proof, Store, clues};
pub use suspects::case::sizes_in_words;
pub use suspects::extent::{Basis, Extent};
pub use suspects::payload::SiteShare;
pub use suspects::quarry::Growth;
pub use suspects::{Survivors, Suspect};
pub use verdict::{Standing, Verdict};

use crate::graph::Graph;
use crate::recording::RecordedProcess;
use crate::select::naming::Namer;
use facts::{DumpFacts, Facts};
use measure::families::Families;
use measure::scene::Scene;
use measure::timeline::Timeline;
use measure::{Past, snapshot};
use verdict::Judgement;

/// Below this, healthy Rails processes have caches of their own that still look like leaks.
pub const DEFAULT_MIN_BYTES: u64 = 20_000;

pub struct Options {
    pub min_bytes: u64,
    /// Asks for an [`Explanation`] of the holders whose name has this text in it.
    pub explain: Option<String>,
}

impl Leaks {
    /// `graph` is of the newest dump, `series` has the ones before it, and `process` is a recording's.
    pub fn of(
        graph: &Graph,
        series: &Series,
        process: Option<&RecordedProcess>,
        options: &Options,
    ) -> Self {
        let (heap, earlier) = (&graph.heap, &series.snapshots[..]);
        let dumps: Vec<String> = series.paths.iter().chain([&heap.reading.path]).cloned().collect();
        let notes = series.notes.clone();
        if graph.rooted().is_none() {
            return Self { dumps, notes, ..Self::without_roots() };
        }
        let namer = Namer::new(graph);
        let by_site = !series.lost_tracing && earlier.iter().all(|it| it.by_site.is_some());
        let (retention, (families, timeline, past, holdings)) = graph.retention_beside(|| {
            let (families, timeline) = rayon::join(
                || Families::of(&namer, by_site),
                || (!series.lost_tracing).then(|| Timeline::of(&namer)).flatten(),
            );
            let generation = timeline.as_ref().map(|it| it.newest);
            let newest = DumpFacts { generation, ..snapshot::totals(&namer, &families) };
            let past = Past::of(graph, &families, earlier, by_site, newest);
            let boot_end = timeline.as_ref().map(|it| it.history.boot_end);
            let holdings = measure::candidates(graph, &families, boot_end, &past);
            (families, timeline, past, holdings)
        });
        let (namer, families, timeline) = (&namer, &families, timeline.as_ref());
        let scene = Scene { heap, graph, retention, namer, families, timeline };
        let (holders, measured) = measure::holders(&scene, holdings, &past);
        let mut totals = past.totals;
        for (dump, path) in totals.iter_mut().zip(&dumps) {
            process.into_iter().for_each(|process| measure::log::date(dump, path, process));
        }
        let facts = Facts {
            dumps: totals,
            is_damaged: series.is_damaged || heap.reading.cut || graph.lacks_records(),
            lost_tracing: series.lost_tracing,
            history: timeline.map(|timeline| timeline.history.clone()),
            log: process
                .and_then(|it| measure::log::facts(it, timeline.map(|it| it.history.boot_end))),
            holders,
        };
        let judgement = Judgement::of(&facts, options.min_bytes);
        let leaks = Self::describe(&scene, &facts, &measured, &judgement);
        let explanation = options
            .explain
            .as_ref()
            .map(|wanted| Explanation::of(&scene, &facts, &measured, &judgement, &leaks, wanted));
        Self { dumps, notes, explanation, ..leaks }
    }
}
