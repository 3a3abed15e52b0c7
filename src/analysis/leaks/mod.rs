//! Does it leak, where, and what holds it? `docs/leaks.md` explains the method.
//!
//! Objects are sorted into `families` by their path from a root. `search` judges each family that
//! collects members, by their `ages` and, given several dumps, by its measured `growth`. `suspect`
//! makes one suspect of each cause.

mod measure;
mod processes;
mod rules;
mod series;
mod suspects;
mod verdict;

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

pub use processes::{Judged, Subject, Verdicts};
pub use rules::outlook::Bound;
pub use series::Series;
pub use suspects::payload::SiteShare;
pub use suspects::{Survivors, Suspect};

use super::summary::accumulation::{self, AccumulationPoint};
use crate::graph::Graph;
use crate::heap::Tally;
use crate::ruby::SourceRoots;
use crate::select::holder::Holder;
use crate::select::naming::Namer;
use crate::util::units::counted;
use measure::families::Families;
use measure::holding::Structure;
use measure::scene::Scene;
use measure::snapshot::Snapshot;
use measure::timeline::{MIN_GENERATIONS, Timeline};
use rules::outlook::Outlook;
use verdict::Finding;

/// Below this, healthy Rails processes have caches of their own that still look like leaks.
pub const DEFAULT_MIN_BYTES: u64 = 20_000;
const MOST_BOUNDED: usize = 20;
const ACCUMULATION_POINTS: usize = 8;

/// From best to worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    None,
    #[default]
    Unknown,
    Leak,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::None => "none",
            Self::Unknown => "unknown",
        }
    }
}

/// Why the dumps as a whole cannot clear the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    NoRoots,
    Untraced,
    FewGenerations(u32),
    StillLoading,
    Damaged,
    /// Nothing happened between the dumps.
    NoInterval,
    /// Untraced dumps that get smaller, and so may be in the wrong order.
    Shrinking,
}

impl Doubt {
    pub fn in_words(self) -> String {
        match self {
            Self::NoRoots => "the dump has no roots (was it taken with `since:`?)".into(),
            Self::Untraced => {
                "allocation tracing was off, so one dump does not show what is old and what is new"
                    .into()
            }
            Self::FewGenerations(0) => "no generation has passed since boot".into(),
            Self::FewGenerations(count) => {
                format!("only {} since boot", counted(count.into(), "generation"))
            }
            Self::StillLoading => "the process has been loading code all along".into(),
            Self::Damaged => "part of a dump is missing".into(),
            Self::NoInterval => "the dumps are of the same moment".into(),
            Self::Shrinking => {
                "each dump is smaller than the one before; were they given oldest first?".into()
            }
        }
    }
}

#[derive(Debug, Default)]
pub struct Leaks {
    pub verdict: Verdict,
    /// The dumps that were compared, oldest first; one, if it was judged alone.
    pub dumps: Vec<String>,
    /// The live heap in each of them, if there are several.
    pub live_bytes: Vec<u64>,
    /// The directory of the recorded process that they are of, if the caller knows one.
    pub recording: Option<String>,
    /// Worst first.
    pub leaks: Vec<Suspect>,
    /// Holders that may or may not leak, biggest first.
    pub undecided: Vec<Suspect>,
    /// Of [`Self::suspects`] together.
    pub suspect_bytes: u64,
    pub bounded: Vec<BoundedHolder>,
    pub doubt: Option<Doubt>,
    /// Only where nothing else can be said.
    pub accumulation: Vec<AccumulationPoint>,
    /// The last generation of boot, and the last that was judged.
    pub generations: Option<(u32, u32)>,
    pub left_out: LeftOut,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct BoundedHolder {
    pub title: String,
    pub holder: Holder,
    pub retained: Tally,
    pub bound: Bound,
}

/// In bytes.
#[derive(Debug, Default)]
pub struct LeftOut {
    pub boot: u64,
    pub code_loading: u64,
    pub tracer: u64,
    pub garbage: u64,
}

impl Leaks {
    /// `graph` is of the newest dump, and `series` has the ones before it.
    pub fn of(graph: &Graph, series: Series, min_bytes: u64) -> Self {
        let Series { mut snapshots, paths: mut dumps, notes, is_damaged } = series;
        let heap = &graph.heap;
        dumps.push(heap.reading.path.clone());
        if graph.rooted().is_none() {
            return Self { dumps, notes, doubt: Some(Doubt::NoRoots), ..Self::default() };
        }
        let namer = Namer::new(graph);
        let (retention, (families, timeline, candidates)) = rayon::join(
            || graph.retention(),
            || {
                let (families, timeline) = (Families::of(&namer), Timeline::of(&namer));
                let candidates =
                    verdict::candidates(graph, &families, timeline.as_ref(), &snapshots);
                (families, timeline, candidates)
            },
        );
        if !snapshots.is_empty() {
            snapshots.push(Snapshot::of(graph, &families));
        }
        let (namer, families, timeline) = (&namer, &families, timeline.as_ref());
        let scene = Scene { heap, graph, retention, namer, families, timeline };
        let findings = verdict::findings(&scene, candidates, &snapshots, min_bytes);
        let doubt = if is_damaged || heap.reading.cut {
            Some(Doubt::Damaged)
        } else {
            doubt(timeline, &snapshots)
        };
        let live_bytes = snapshots.iter().map(|snapshot| snapshot.live_bytes).collect();
        Self { dumps, notes, live_bytes, ..Self::from_findings(&scene, &findings, doubt) }
    }

    fn from_findings(scene: &Scene<'_>, findings: &[Finding<'_>], doubt: Option<Doubt>) -> Self {
        let Scene { heap, graph, retention, namer, timeline, .. } = *scene;
        let with =
            |outlook: Outlook| findings.iter().filter(move |it| it.judgement.outlook == outlook);
        let [(leaks, leak_bytes), (undecided, undecided_bytes)] =
            [Outlook::Leak, Outlook::Undecided].map(|outlook| {
                let findings: Vec<&Finding<'_>> = with(outlook).collect();
                let suspects = suspects::from_findings(scene, &findings);
                let bytes = suspects::total_bytes(scene, &findings, &suspects);
                (suspects, bytes)
            });
        let loaded = with(Outlook::Bounded(Bound::CodeLoading)).flat_map(|it| &it.members);
        let has_nothing_else = timeline.is_none() && leaks.is_empty() && doubt.is_some();
        Self {
            verdict: match (leaks.is_empty(), undecided.is_empty() && doubt.is_none()) {
                (false, _) => Verdict::Leak,
                (true, true) => Verdict::None,
                (true, false) => Verdict::Unknown,
            },
            suspect_bytes: if leaks.is_empty() { undecided_bytes } else { leak_bytes },
            bounded: bounded(scene, findings),
            accumulation: if has_nothing_else {
                accumulation::biggest(namer, ACCUMULATION_POINTS)
            } else {
                Vec::new()
            },
            generations: timeline.map(|timeline| (timeline.boot_end, timeline.end)),
            left_out: LeftOut {
                boot: timeline.map_or(0, |timeline| timeline.boot().bytes),
                code_loading: retention.retained_together(loaded.copied()).bytes,
                tracer: heap.tracer_bytes(),
                garbage: graph.garbage().bytes,
            },
            leaks,
            undecided,
            doubt,
            ..Self::default()
        }
    }

    /// Gives each suspect the text of its first site, where the file is at hand.
    pub fn quote_sources(&mut self, roots: &SourceRoots) {
        for suspect in self.leaks.iter_mut().chain(&mut self.undecided) {
            let site = suspect.sites.first().map(|first| &first.site);
            suspect.source_line = site.and_then(|site| roots.line(&site.file, site.line));
        }
    }

    /// The leaks, or failing those the holders that may be leaks.
    pub fn suspects(&self) -> &[Suspect] {
        if self.leaks.is_empty() { &self.undecided } else { &self.leaks }
    }
}

fn doubt(timeline: Option<&Timeline>, series: &[Snapshot]) -> Option<Doubt> {
    match (timeline, series) {
        (None, []) => Some(Doubt::Untraced),
        (None, [first, .., last]) if first.is_unchanged_in(last) => Some(Doubt::NoInterval),
        (None, [first, .., last]) if series.is_sorted_by_key(|it| Reverse(it.live_objects)) => {
            (last.live_objects < first.live_objects - first.live_objects / 100)
                .then_some(Doubt::Shrinking)
        }
        (None, _) => None,
        (Some(timeline), _) if timeline.generations_since_boot() < MIN_GENERATIONS => {
            Some(Doubt::FewGenerations(timeline.generations_since_boot()))
        }
        (Some(timeline), _) => {
            (timeline.quiet_generations() < MIN_GENERATIONS / 2).then_some(Doubt::StillLoading)
        }
    }
}

/// Biggest first.
fn bounded(scene: &Scene<'_>, findings: &[Finding<'_>]) -> Vec<BoundedHolder> {
    let mut bounded: Vec<(&Finding<'_>, Bound)> = (findings.iter())
        .filter_map(|finding| match finding.judgement.outlook {
            // What a thread has on its stack just now is no holder to speak of.
            Outlook::Bounded(Bound::Recent) if finding.holding.structure == Structure::Table => {
                None
            }
            Outlook::Bounded(bound) if bound != Bound::CodeLoading => Some((finding, bound)),
            _ => None,
        })
        .collect();
    let growing = findings.iter().filter(|it| it.judgement.outlook >= Outlook::Undecided);
    let above_growth = growing.flat_map(|finding| {
        std::iter::successors(Some(finding.holding.family), |&id| scene.families.all[id].parent)
    });
    let above_growth: FxHashSet<_> = above_growth.collect();
    bounded.retain(|(finding, _)| !above_growth.contains(&finding.holding.family));
    bounded.sort_by_key(|(finding, _)| Reverse(finding.size.bytes));
    let describe = |(finding, bound): (&Finding<'_>, Bound)| {
        let (_, holder, title) = suspects::name_holder(scene, finding);
        BoundedHolder { title, holder, retained: finding.size, bound }
    };
    bounded.into_iter().take(MOST_BOUNDED).map(describe).collect()
}
