//! The last stage: builds [`Leaks`] from a judgement, by going back to the newest dump for the
//! names and sizes of the holders that matter.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::facts::{Facts, Structure};
use super::holder_judgement::Standing;
use super::measure::Measured;
use super::measure::newest::NewestDump;
use super::outcome::{BoundedHolder, Leaks, LeftOut};
use super::reasons;
use super::rules::finding::{Bound, Doubt, Finding, Outlook};
use super::suspects::extent::Extent;
use super::suspects::judged_holder::JudgedHolder;
use super::suspects::{self, naming};
use super::verdict::Judgement;
use crate::analysis::summary::accumulation;
use crate::graph::Role;
use crate::heap::Heap;
use crate::util::order::Ordered;

/// The most bounded holders that are listed.
const MOST_BOUNDED: usize = 20;
/// How many of the places where memory piles up are listed, when nothing better can be said.
const ACCUMULATION_POINTS: usize = 8;
const CODE_LOADING: Finding = Finding::Bounded(Bound::CodeLoading);

impl Leaks {
    /// `measured` and the holders of `facts` and of `judgement` are all in the same order.
    pub(super) fn describe(
        dump: &NewestDump<'_>,
        facts: &Facts,
        measured: &[Measured],
        judgement: &Judgement,
    ) -> Self {
        let judged = holders_to_report(dump, facts, measured, judgement);
        let [(leaks, leak_bytes), (undecided, undecided_bytes)] =
            [Outlook::Leak, Outlook::Undecided].map(|outlook| {
                let alike = judged.iter().filter(|it| it.finding.outlook() == outlook);
                suspects::with_total_bytes(dump, &Vec::from_iter(alike))
            });
        let has_nothing_else =
            dump.timeline.is_none() && leaks.is_empty() && judgement.doubt.is_some();
        let left_out = left_out(dump, &judged);
        let mut outcome = Self {
            verdict: judgement.verdict,
            live_bytes: facts.dumps.iter().map(|it| it.live_bytes).collect(),
            heap_growth: judgement.heap_growth,
            native_growth: native_growth(facts, judgement, &left_out).filter(|_| leaks.is_empty()),
            suspect_bytes: if leaks.is_empty() { undecided_bytes } else { leak_bytes },
            bounded: bounded_holders(dump, &judged),
            accumulation: if has_nothing_else {
                accumulation::biggest_of_program(dump.namer, ACCUMULATION_POINTS)
            } else {
                Vec::new()
            },
            generations: facts.history.as_ref().map(|history| (history.boot_end, history.end)),
            left_out,
            source_files: source_files(dump.heap),
            leaks,
            undecided,
            doubt: judgement.doubt,
            ..Self::default()
        };
        outcome.reasons = reasons::of(&outcome, facts);
        outcome
    }
}

/// The holders whose findings count. Small ones that grew by code loading are included too, since
/// the report gives their sum.
fn holders_to_report<'a>(
    dump: &NewestDump<'_>,
    facts: &'a Facts,
    measured: &'a [Measured],
    judgement: &'a Judgement,
) -> Vec<JudgedHolder<'a>> {
    let all = measured.par_iter().zip(&facts.holders).zip(&judgement.holders);
    let shown = all.filter(|(_, it)| match it.standing {
        Standing::TooSmall => it.finding == Some(CODE_LOADING),
        standing => standing == Standing::Counts,
    });
    shown
        .filter_map(|((measured, facts), it)| JudgedHolder::new(dump, measured, facts, it))
        .collect()
}

fn left_out(dump: &NewestDump<'_>, judged: &[JudgedHolder<'_>]) -> LeftOut {
    let loaded = judged.iter().filter(|it| it.finding == CODE_LOADING).flat_map(|it| &it.members);
    LeftOut {
        boot: dump.timeline.map_or(0, |timeline| timeline.boot.bytes),
        code_loading: dump.retention.retained_together(loaded.copied()).bytes,
        tracer: dump.heap.tracer_bytes(),
        garbage: if dump.graph.is_partial() { 0 } else { dump.graph.garbage().bytes },
    }
}

/// The log's rise of RSS, if it is more than twice the growth of Ruby's live objects.
fn native_growth(facts: &Facts, judgement: &Judgement, left_out: &LeftOut) -> Option<(u64, u64)> {
    // No dump has what came after the last one, so that may well be objects.
    if matches!(judgement.doubt, Some(Doubt::Swelled { .. })) {
        return None;
    }
    // One dump does not show how much the heap grew, so all that came after boot counts as growth.
    let after_boot = facts.dumps.last().map_or(0, |it| it.live_bytes.saturating_sub(left_out.boot));
    let in_objects =
        judgement.heap_growth.map_or(after_boot + left_out.tracer, |it| it.live.max(0) as u64);
    facts.log.as_ref()?.rising_rss.filter(|(from, to)| to - from > 2 * in_objects)
}

/// The paths of the program's source files. The recorder saves them all, as absolute paths. Any
/// other dump names only the files that allocated a traced object.
fn source_files(heap: &Heap) -> Vec<String> {
    let traced = heap.catalog.files.values().map(|file| file.path.clone());
    let saved = &heap.variables.files;
    traced
        .filter(|path| saved.is_empty() || path.starts_with('/'))
        .chain(saved.iter().cloned())
        .collect()
}

/// The bounded holders to list. Caches with a stated limit come first, since they may still grow up
/// to it, and then the biggest.
///
/// A holder on the path to a suspect is left out, since something inside it grows.
fn bounded_holders(dump: &NewestDump<'_>, all: &[JudgedHolder<'_>]) -> Vec<BoundedHolder> {
    let growing = all.iter().filter(|it| it.finding.outlook() > Outlook::Bounded);
    let above_growth: FxHashSet<_> =
        growing.flat_map(|it| dump.families.upwards(it.holding.family)).collect();
    let mut bounded = Vec::new();
    for judged in all.iter().filter(|it| !above_growth.contains(&it.holding.family)) {
        match judged.finding {
            // What a thread happens to have on its stack is not worth listing.
            Finding::Bounded(Bound::Churning)
                if dump.graph.role(judged.holding.objects[0]) == Role::Thread => {}
            Finding::Bounded(Bound::Recent) if judged.holding.structure == Structure::Table => {}
            Finding::Bounded(bound) if bound != Bound::CodeLoading => bounded.push((judged, bound)),
            _ => {}
        }
    }
    bounded.order_by_key(|(judged, bound)| {
        Reverse((matches!(bound, Bound::Limited(_)), judged.size.bytes))
    });
    let shown = bounded.into_iter().take(MOST_BOUNDED).map(|(judged, bound)| {
        let (object, holder, title) = naming::name_holder(dump, judged);
        let extent = Extent::of(dump, judged, object);
        BoundedHolder { title, holder, retained: judged.size, extent, bound }
    });
    shown.filter(|it| !it.holder.is_agents()).collect()
}
