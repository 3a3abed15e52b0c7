//! The rules that run after the causes have been found. One looks for growth that those causes do
//! not explain, and the other for reasons not to call the process healthy.

use super::Evidence;
use super::ledgers::{FREE, LIVE, Ledgers, NATIVE, OTHER, TRACER};
use crate::analysis::curve::Shape;
use crate::analysis::diagnosis::finding::{
    CauseKind, Doubt, Finding, Reason, Unexplained, WhyUnexplained,
};
use crate::analysis::leaks::Verdict;
use crate::analysis::thresholds::*;

/// Finds steady growth of which `causes` explain too small a share.
pub fn unexplained(evidence: &Evidence<'_>, causes: &[Finding]) -> Option<Unexplained> {
    let Evidence { facts, outline, .. } = evidence;
    let explaining = causes.iter().filter(|it| is_part_of_gradual_rise(evidence, it));
    let explained: f64 = explaining.map(|it| it.bytes as f64).sum();
    let is_unexplained = outline.is_growing()
        && facts.samples >= FEWEST_SAMPLES
        && explained < MAIN_SHARE * outline.gradual_rise
        && !outline.may_be_warming_up
        && !evidence.ledgers.as_ref().is_some_and(Ledgers::is_ambiguous)
        && !is_rise_harmless(evidence);
    let bytes = (outline.gradual_rise - explained) as u64;
    let rate = outline.gradual_rate * bytes as f64 / outline.gradual_rise;
    let bytes_per_hour = facts.has_clock.then_some((3_600.0 * rate) as u64);
    let of_rss = is_unexplained.then(|| Unexplained {
        bytes,
        bytes_per_hour,
        why: why_unexplained(evidence),
    });
    of_rss.or_else(|| unexplained_objects(evidence, causes))
}

/// Whether the bytes of `cause` help to explain the gradual rise of RSS. Pages that turn private do
/// not change RSS. A peak was given back, steps are not gradual, and a fork's memory is its own.
fn is_part_of_gradual_rise(evidence: &Evidence<'_>, cause: &Finding) -> bool {
    let Evidence { facts, outline, .. } = evidence;
    match cause.reason.kind() {
        CauseKind::Unshared => false,
        CauseKind::Bloat if matches!(cause.reason, Reason::Peak(_)) => false,
        CauseKind::Bloat => outline.steps.is_empty() && facts.heavy_forks.is_empty(),
        _ => true,
    }
}

/// Finds steady growth of live objects that no leak explains. A cause outside the objects, such as
/// fragmentation, must not hide that, however big it is.
fn unexplained_objects(evidence: &Evidence<'_>, causes: &[Finding]) -> Option<Unexplained> {
    let gain = evidence.ledgers.as_ref()?.gain(LIVE);
    let leaks = causes.iter().filter(|it| it.reason.kind() == CauseKind::Leak);
    let leaked: f64 = leaks.map(|it| it.bytes as f64).sum();
    let is_unexplained = gain.is_steady
        && gain.late_bytes >= evidence.outline.working_room()
        && leaked < MAIN_SHARE * gain.late_bytes
        && !evidence.outline.may_be_warming_up;
    is_unexplained.then(|| Unexplained {
        bytes: (gain.bytes() - leaked) as u64,
        bytes_per_hour: None,
        why: WhyUnexplained::NoLeakingHolder,
    })
}

/// Whether the dumps show that the rise of memory needs no explanation: it went into working room,
/// the allocation tracer or objects that have a bound, and no more than noise went elsewhere.
fn is_rise_harmless(evidence: &Evidence<'_>) -> bool {
    let Evidence { facts, outline, ledgers } = evidence;
    let Some(ledgers) = ledgers else { return false };
    let gain = |parts| ledgers.gain(parts).late_bytes;
    let are_objects_bounded = facts.dumps.as_ref().is_some_and(|it| it.verdict == Verdict::None);
    let room = if are_objects_bounded { WORKING_ROOM } else { RSS_NOISE };
    // The tracer's table doubles now and then, but is measured only in the last dump. So as much as
    // the tracer's whole size may show as a gain of another part.
    let tracer = ledgers.last().parts.bytes(TRACER) as f64;
    gain(FREE) - outline.stepped_bytes() < outline.working_room()
        && (tracer > 0.0 || !ledgers.gain(NATIVE).is_creeping)
        && gain(LIVE) - tracer < room.of(outline.size)
        && gain(&[NATIVE, OTHER].concat()) - tracer < RSS_NOISE.of(outline.size)
}

/// Says which evidence is missing to explain the growth.
fn why_unexplained(evidence: &Evidence<'_>) -> WhyUnexplained {
    let Evidence { facts, outline, ledgers } = evidence;
    match (ledgers, outline.objects) {
        (Some(ledgers), _) => {
            let in_objects = ledgers.gain(LIVE).late_bytes + ledgers.released_bytes();
            if 2.0 * in_objects >= outline.gradual_rise {
                WhyUnexplained::NoLeakingHolder
            } else if ledgers.last().knows_malloc {
                WhyUnexplained::NoSinglePart
            } else {
                WhyUnexplained::MallocNotAsked
            }
        }
        (None, None) => WhyUnexplained::NoObjectCount,
        (None, Some(Shape::Growing)) if !facts.are_survivors_certain => {
            WhyUnexplained::NoLateCollection
        }
        (None, Some(Shape::Unclear)) if facts.work.is_empty() => WhyUnexplained::UnevenObjects,
        (None, Some(_)) => WhyUnexplained::NoRecentDump,
    }
}

/// The first reason, if there is any, why the process cannot be called healthy even without a
/// cause.
pub fn doubt(evidence: &Evidence<'_>) -> Option<Doubt> {
    let Evidence { facts, outline, .. } = evidence;
    let dumps = facts.dumps.as_ref();
    let may_leak = dumps.is_some_and(|it| {
        it.suspect_bytes > 0 && it.suspect_bytes as f64 >= DOUBTFUL_SHARE * it.live_bytes as f64
    });
    let are_objects_unsettled = dumps.is_none_or(|it| it.verdict != Verdict::None)
        && matches!(outline.objects, Some(Shape::Growing | Shape::Unclear));
    let is_memory_unsettled = matches!(outline.memory, Some(Shape::Growing | Shape::Unclear))
        && !is_rise_harmless(evidence);
    let has_old_garbage = outline.objects == Some(Shape::Growing) && !facts.are_survivors_certain;
    let work = facts.work.first().zip(facts.work.last()).map_or(0.0, |(from, to)| to.1 - from.1);
    let is_idle_visit = facts.unrecorded_seconds > 0.0 && work < LEAST_WORK as f64;
    let doubts = [
        (facts.samples < FEWEST_SAMPLES, Doubt::FewSamples),
        (!outline.steps.is_empty(), Doubt::LateJump),
        (outline.is_booting && (are_objects_unsettled || is_memory_unsettled), Doubt::Booting),
        (
            outline.may_be_warming_up && (are_objects_unsettled || is_memory_unsettled),
            Doubt::WarmingUp,
        ),
        (may_leak, Doubt::MayLeak),
        (are_objects_unsettled && has_old_garbage, Doubt::OldGarbage),
        (are_objects_unsettled, Doubt::ObjectsRise),
        (is_memory_unsettled, Doubt::MemoryRises),
        (outline.memory.is_none() && outline.objects.is_some(), Doubt::NoRss),
        (outline.memory.is_none(), Doubt::Gaps),
        (facts.was_killed, Doubt::KilledWhileLevel),
        (facts.is_log_damaged, Doubt::LostLog),
        (is_idle_visit || dumps.is_some_and(|it| !it.has_worked), Doubt::NoWork),
        (facts.span < TELLING_VISIT * facts.unrecorded_seconds, Doubt::ShortVisit),
    ];
    doubts.into_iter().find(|it| it.0).map(|it| it.1)
}
