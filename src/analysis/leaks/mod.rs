//! Decides from heap dumps whether a Ruby process leaks, what holds the leaked objects, and which
//! line to edit. `docs/method/how-it-decides.md` explains the method.
//!
//! # Terms
//!
//! ```ruby
//! class Pricing
//!   @quotes = {}
//!   def self.quote(cart) = @quotes[cart] ||= Quote.new(cart)
//! end
//! ```
//!
//! - An object's **site** is the line that allocated it, and its **generation** is the number of
//!   collections that had run by then: the object was **born** in that generation. A dump has both
//!   only if allocation tracing was on, and is then called **traced**.
//! - A **family** is the live objects of one class and site whose paths from a root read the same.
//!   All these `Quote`s are one family, and the Hash is a family of one.
//! - A **holder** is a family that can take in more objects, such as the Hash. If each of four
//!   threads has its own list, the four lists are one holder. A linked list or a tree is a holder
//!   too, and is called a **chain**.
//! - A holder's **members** are the objects that it refers to: here the carts and the quotes.
//! - A **cohort** is a holder's members of one class and site. The carts are one, and the quotes
//!   another.
//! - A **series** is several dumps of one process, oldest first. An **interval** is the time
//!   between two neighbours in it.
//! - **Work** is the number of objects that the application has allocated. It serves as a clock
//!   that stops while the process is idle. Only a recording knows it.
//! - The **pace** is late growth divided by early growth: 1 for a steady leak, 0 for a full cache.
//! - A **finding** is what a rule says of one holder: it grows, it is bounded, or the rule cannot
//!   tell. To **clear** a holder or a process is to find that it does not leak.
//! - A **suspect** is one leak as it is reported, and a **store** is a line that adds to its
//!   holder.
//!
//! # Stages
//!
//! `judged` is the way in. It has `series` read the dumps, and calls [`Leaks::of`], which runs
//! these stages:
//!
//! 1. `measure` turns the heaps into `facts`, which are plain numbers.
//! 2. `rules` turn the facts into findings.
//! 3. `holder_judgement` combines the findings about each holder, and `verdict` those of the
//!    process.
//! 4. `describe` builds the `outcome` that reports show, with its `suspects` and `reasons`.
//!
//! Afterwards, `stores` finds the line to edit for each suspect.

mod describe;
mod explanation;
pub mod facts;
pub mod follow_up;
mod holder_judgement;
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
pub use holder_judgement::Standing;
pub use judged::{Judged, read_series};
pub use outcome::{BoundedHolder, EarlierRun, Leaks, LeftOut, ProcessVerdict, Reason};
pub use rules::finding::{Doubt, Finding};
pub use rules::heap_growth::HeapGrowth;
pub use series::Series;
pub use stores::{Proof, Store, clues};
pub use suspects::extent::{Basis, Extent};
pub use suspects::judged_holder::sizes_in_words;
pub use suspects::payload::SiteShare;
pub use suspects::watch_target::Growth;
pub use suspects::{Survivors, Suspect};
pub use verdict::Verdict;

use crate::graph::Graph;
use crate::recording::RecordedProcess;
use crate::select::naming::Namer;
use facts::{DumpFacts, Facts};
use measure::families::Families;
use measure::newest::NewestDump;
use measure::timeline::Timeline;
use measure::{EarlierDumps, snapshot};
use verdict::Judgement;

/// The default of `--min-bytes`. Below this size, healthy Rails processes have caches of their own
/// that still look like leaks.
pub const DEFAULT_MIN_BYTES: u64 = 20_000;

pub struct Options {
    /// A holder whose finding is about fewer bytes than this is not reported.
    pub min_bytes: u64,
    /// Asks for an [`Explanation`] of the holders that match this text, or of all that count if it
    /// is empty.
    pub explain: Option<String>,
}

impl Leaks {
    /// Judges one process. `graph` is its newest dump, and `series` has the dumps before that.
    /// `process` is `None` unless the dumps belong to a recording.
    pub fn of(
        graph: &Graph,
        series: &Series,
        process: Option<&RecordedProcess>,
        options: &Options,
    ) -> Self {
        let (heap, snapshots) = (&graph.heap, &series.snapshots[..]);
        let dumps: Vec<String> = series.paths.iter().chain([&heap.reading.path]).cloned().collect();
        let notes = series.notes.clone();
        if graph.rooted().is_none() {
            return Self { dumps, notes, ..Self::without_roots() };
        }
        let namer = Namer::new(graph);
        // Families can be told apart by site only if every dump has sites.
        let by_site = !series.lost_tracing && snapshots.iter().all(|it| it.by_site.is_some());
        // Whatever needs no retained sizes is measured while those are being worked out.
        let (retention, (families, timeline, earlier, holdings)) = graph.retention_beside(|| {
            let (families, timeline) = rayon::join(
                || Families::of(&namer, by_site),
                || (!series.lost_tracing).then(|| Timeline::of(&namer)).flatten(),
            );
            let generation = timeline.as_ref().map(|it| it.newest);
            let newest = DumpFacts { generation, ..snapshot::totals(&namer, &families) };
            let earlier = EarlierDumps::of(graph, &families, snapshots, by_site, newest);
            let boot_end = timeline.as_ref().map(|it| it.history.boot_end);
            let holdings = measure::candidates(graph, &families, boot_end, &earlier);
            (families, timeline, earlier, holdings)
        });
        let (namer, families, timeline) = (&namer, &families, timeline.as_ref());
        let dump = NewestDump { heap, graph, retention, namer, families, timeline };
        let (holders, measured) = measure::holders(&dump, holdings, &earlier);
        let mut totals = earlier.totals;
        if let Some(process) = process {
            for (totals, path) in totals.iter_mut().zip(&dumps) {
                measure::log::add_time_and_runs(totals, path, process);
            }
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
        let leaks = Self::describe(&dump, &facts, &measured, &judgement);
        let explanation = options.explain.as_ref().map(|wanted| {
            let suspects = leaks.leaks.iter().chain(&leaks.undecided);
            Explanation::of(&dump, &facts, &measured, &judgement, suspects, wanted)
        });
        Self { dumps, notes, explanation, ..leaks }
    }
}
