//! The answer for one process, with its holders named, as reports and the gate get it.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::explanation::Explanation;
use super::facts::{Facts, Structure};
use super::measure::Measured;
use super::measure::scene::Scene;
use super::reasons::{self, Reason};
use super::rules::books::Books;
use super::rules::finding::{Bound, Doubt, Finding, Outlook};
use super::stores::Period;
use super::suspects::case::Case;
use super::suspects::extent::Extent;
use super::suspects::{self, Suspect, naming};
use super::verdict::{Judgement, Standing, Verdict};
use crate::analysis::summary::accumulation::{self, AccumulationPoint};
use crate::graph::Role;
use crate::heap::{Heap, Tally};
use crate::recording::{Lifetime, RecordedProcess};
use crate::select::holder::Holder;
use crate::util::order::Ordered;
use crate::util::{shell, units};

const MOST_BOUNDED: usize = 20;
const ACCUMULATION_POINTS: usize = 8;

#[derive(Debug, Default)]
pub struct Leaks {
    pub verdict: Verdict,
    /// Never empty. The first is the main one.
    pub reasons: Vec<Reason>,
    /// The dumps that were compared, oldest first; one, if it was judged alone.
    pub dumps: Vec<String>,
    /// The live heap in each of them.
    pub live_bytes: Vec<u64>,
    /// `None` for one dump.
    pub books: Option<Books>,
    /// RSS after the warm-up and at the end, if it keeps rising and Ruby's objects do not explain that.
    pub native_growth: Option<(u64, u64)>,
    /// The directory of the recorded process that the dumps are of.
    pub recording: Option<String>,
    /// All that were judged with it, in the recording's order. Empty for dumps that were named as files.
    pub processes: Vec<ProcessVerdict>,
    /// Is set if the process was killed, or has ended and another has taken its place.
    pub ended: Option<Lifetime>,
    /// The newest first.
    pub earlier_runs: Vec<EarlierRun>,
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
    /// Known for a recording with several dumps.
    pub period: Option<Period>,
    pub was_watched: bool,
    /// The paths of the program's source files.
    pub source_files: Vec<String>,
    pub left_out: LeftOut,
    pub explanation: Option<Explanation>,
    pub notes: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ProcessVerdict {
    pub pid: u32,
    pub title: String,
    pub path: String,
    pub verdict: Verdict,
    /// Whether its verdict does not count, since it is a master that did too little for one.
    pub is_supervisor: bool,
}

/// A process of an earlier run that was killed or leaked. The verdict does not cover it.
#[derive(Clone, Debug)]
pub struct EarlierRun {
    pub lifetime: Lifetime,
    pub peak_rss_bytes: Option<u64>,
    pub has_leaked: bool,
}

impl EarlierRun {
    /// `process 7 (puma) leaked, reached 1.9 GB and was killed at 2026-03-01 03:12:09 UTC`
    pub fn in_words(&self) -> String {
        let Lifetime { pid, title, .. } = &self.lifetime;
        let peak = self.peak_rss_bytes.map(|it| format!("reached {}", units::bytes(it)));
        let before =
            Vec::from_iter(self.has_leaked.then(|| "leaked".to_owned()).into_iter().chain(peak));
        let and = if before.is_empty() { "" } else { " and " };
        format!(
            "process {pid} ({title}) {}{and}{}",
            before.join(", "),
            self.lifetime.end_in_words()
        )
    }

    pub fn command(&self) -> String {
        format!("heapscope diagnose {}", shell::word(&self.lifetime.path))
    }
}

#[derive(Debug)]
pub struct BoundedHolder {
    pub title: String,
    pub holder: Holder,
    pub retained: Tally,
    pub extent: Extent,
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
    /// The verdict on a recorded process that may leak, and has no dump to tell.
    pub fn without_dumps(process: &RecordedProcess) -> Self {
        let doubt = Doubt::Undumped { pid: process.description.pid };
        Self {
            verdict: Verdict::Unknown,
            reasons: vec![doubt.into()],
            doubt: Some(doubt),
            recording: Some(process.path.display().to_string()),
            ..Self::default()
        }
    }

    pub(super) fn without_roots() -> Self {
        Self {
            reasons: vec![Doubt::NoRoots.into()],
            doubt: Some(Doubt::NoRoots),
            ..Self::default()
        }
    }

    pub(super) fn describe(
        scene: &Scene<'_>,
        facts: &Facts,
        measured: &[Measured],
        judgement: &Judgement,
    ) -> Self {
        let is_loading = |finding| finding == Finding::Bounded(Bound::CodeLoading);
        let all = measured.par_iter().zip(&facts.holders).zip(&judgement.holders);
        let shown = all.filter(|(_, it)| match it.standing {
            Standing::TooSmall => it.finding.is_some_and(is_loading),
            standing => standing == Standing::Counts,
        });
        let cases: Vec<Case<'_>> = shown
            .filter_map(|((measured, facts), it)| Case::new(scene, measured, facts, it))
            .collect();
        let [(leaks, leak_bytes), (undecided, undecided_bytes)] =
            [Outlook::Leak, Outlook::Undecided].map(|outlook| {
                let cases =
                    Vec::from_iter(cases.iter().filter(|it| it.finding.outlook() == outlook));
                suspects::with_total_bytes(scene, &cases)
            });
        let loaded = cases.iter().filter(|it| is_loading(it.finding)).flat_map(|it| &it.members);
        let has_nothing_else =
            scene.timeline.is_none() && leaks.is_empty() && judgement.doubt.is_some();
        // In one dump, all that came after boot may be what RSS grew by.
        let boot = scene.timeline.map_or(0, |timeline| timeline.boot.bytes);
        let after_boot = facts.dumps.last().map_or(0, |it| it.live_bytes.saturating_sub(boot));
        let tracer = scene.heap.tracer_bytes();
        let live = judgement.books.map_or(after_boot + tracer, |books| books.live.max(0) as u64);
        let rss = facts.log.as_ref().and_then(|log| log.rising_rss);
        let mut outcome = Self {
            verdict: judgement.verdict,
            live_bytes: facts.dumps.iter().map(|dump| dump.live_bytes).collect(),
            books: judgement.books,
            native_growth: rss.filter(|(from, to)| leaks.is_empty() && to - from > 2 * live),
            suspect_bytes: if leaks.is_empty() { undecided_bytes } else { leak_bytes },
            bounded: bounded(scene, &cases),
            accumulation: if has_nothing_else {
                accumulation::biggest_of_program(scene.namer, ACCUMULATION_POINTS)
            } else {
                Vec::new()
            },
            generations: facts.history.as_ref().map(|history| (history.boot_end, history.end)),
            left_out: LeftOut {
                boot,
                code_loading: scene.retention.retained_together(loaded.copied()).bytes,
                tracer,
                garbage: if scene.graph.is_partial() { 0 } else { scene.graph.garbage().bytes },
            },
            source_files: source_files(scene.heap),
            leaks,
            undecided,
            doubt: judgement.doubt,
            ..Self::default()
        };
        outcome.reasons = reasons::of(&outcome, facts);
        outcome
    }

    /// The leaks, or failing those the holders that may be leaks.
    pub fn suspects(&self) -> &[Suspect] {
        if self.leaks.is_empty() { &self.undecided } else { &self.leaks }
    }
}

/// The recorder saves them all, with whole paths. Else a dump has those that allocated.
fn source_files(heap: &Heap) -> Vec<String> {
    let traced = heap.catalog.files.values().map(|file| file.path.clone());
    let saved = &heap.variables.files;
    traced
        .filter(|path| saved.is_empty() || path.starts_with('/'))
        .chain(saved.iter().cloned())
        .collect()
}

/// Those with a limit first, since they are still to grow, and then the biggest.
fn bounded(scene: &Scene<'_>, cases: &[Case<'_>]) -> Vec<BoundedHolder> {
    let growing = cases.iter().filter(|it| it.finding.outlook() > Outlook::Bounded);
    let above_growth: FxHashSet<_> =
        growing.flat_map(|it| scene.families.upwards(it.holding.family)).collect();
    let mut bounded = Vec::new();
    for case in cases.iter().filter(|it| !above_growth.contains(&it.holding.family)) {
        match case.finding {
            // What a thread has on its stack just now is no holder to speak of.
            Finding::Bounded(Bound::Churning)
                if scene.graph.role(case.holding.objects[0]) == Role::Thread => {}
            Finding::Bounded(Bound::Recent) if case.holding.structure == Structure::Table => {}
            Finding::Bounded(bound) if bound != Bound::CodeLoading => bounded.push((case, bound)),
            _ => {}
        }
    }
    bounded.order_by_key(|(case, bound)| {
        Reverse((matches!(bound, Bound::Limited(_)), case.size.bytes))
    });
    let describe = |(case, bound): (&Case<'_>, Bound)| {
        let (object, holder, title) = naming::name_holder(scene, case);
        let extent = Extent::of(scene, case, object);
        BoundedHolder { title, holder, retained: case.size, extent, bound }
    };
    let shown = bounded.into_iter().take(MOST_BOUNDED).map(describe);
    shown.filter(|it| !it.holder.is_agents()).collect()
}
