//! The rules for memory that is not in Ruby's live objects: C memory, free memory, YJIT's code,
//! pages that a fork no longer shares, and huge pages.

use super::ledgers::{FREE, NATIVE};
use super::{Evidence, without_rate};
use crate::analysis::curve::{self, Course, Point, Shape};
use crate::analysis::diagnosis::facts::ForcedCollection;
use crate::analysis::diagnosis::finding::{Change, Finding, Reason};
use crate::analysis::diagnosis::outline::{shape, value_at};
use crate::analysis::diagnosis::parts::{Part, SLOT_BYTES};
use crate::analysis::thresholds::*;

/// Finds C memory in use that keeps growing, by malloc's figures or else by the sampler's.
pub fn native(evidence: &Evidence<'_>) -> Option<Finding> {
    native_by_ledgers(evidence).or_else(|| native_by_samples(evidence))
}

/// Finds a leak in a C library from the ages of its live allocations, which needs no dump.
///
/// A leak has allocations from all through the life, so their running total is about a straight
/// line. A pool that replaces its members has only young ones. Its total rises far faster late than
/// early, and so it is not taken for a leak.
fn native_by_samples(evidence: &Evidence<'_>) -> Option<Finding> {
    let Evidence { facts, outline, .. } = evidence;
    // A job that ends in a kill can hold up all other work, and the leak with it. So only the time
    // before that job's step is judged.
    let fatal =
        outline.steps.last().filter(|_| facts.was_killed).map_or(f64::INFINITY, |it| it.from.0);
    let points =
        &facts.sampled_c_memory[..facts.sampled_c_memory.partition_point(|it| it.0 <= fatal)];
    let &[first, .., last] = points else { return None };
    let (pace, rise) = (curve::pace(points)?, last.1 - first.1);
    let is_leak = (STEADY..=QUICKENED).contains(&pace)
        && last.0 - first.0 >= MOST_OF_LIFE * fatal.min(facts.span)
        && rise >= NOTABLE.of(outline.size - outline.stepped_bytes())
        && outline.is_growing()
        && 2.0 * outline.gradual_rise >= rise
        && !outline.may_be_warming_up;
    let reason = Reason::Sampled(Change::new(first.1, last.1));
    is_leak.then(|| evidence.growing(reason, last.1, curve::rate(first, last)))
}

/// Finds growing C memory in malloc's figures at the dumps.
///
/// A plain log has no such figures. There, rising RSS with a level count of objects is reported as
/// native, although it may also be malloc's fragments or large strings. A recording without usable
/// ledgers leaves such growth unexplained.
fn native_by_ledgers(evidence: &Evidence<'_>) -> Option<Finding> {
    let Evidence { facts, outline, ledgers } = evidence;
    let is_suspected = outline.is_growing() && !outline.may_be_warming_up;
    let Some(ledgers) = ledgers else {
        let is_outside = facts.work.is_empty()
            && outline.objects == Some(Shape::Level)
            && free_slots(evidence).is_none();
        return (is_suspected && is_outside).then(|| evidence.whole_rise(Reason::OutsideSlots));
    };
    let (gain, is_suspected) = (ledgers.gain(NATIVE), is_suspected && !ledgers.is_ambiguous());
    let least = RSS_NOISE.of(outline.size).max(MAIN_SHARE * outline.gradual_rise);
    let heap = ledgers.gain(&[Part::RubyLive, Part::RubyFreeSlots]);
    // The garbage collector's own tables grow with the heap, and are no leak.
    let is_overhead =
        gain.late_bytes <= HEAP_OVERHEAD * heap.late_bytes && (heap.is_steady || !gain.is_steady);
    let is_growing = gain.is_steady || (is_suspected && gain.late_bytes >= least);
    (ledgers.last().knows_malloc && is_growing && !is_overhead)
        .then(|| evidence.growing(Reason::InUse(gain.change), gain.bytes(), gain.rate))
}

/// Finds growth of the memory that is free but not given back. That is bloat if one run of a
/// request or job took much of it, and fragmentation otherwise.
pub fn free_memory(evidence: &Evidence<'_>) -> Option<Finding> {
    let Evidence { facts, outline, ledgers } = evidence;
    let Some(ledgers) = ledgers else { return free_slots(evidence) };
    let gain = ledgers.gain(FREE);
    let beyond_steps = gain.late_bytes - outline.stepped_bytes();
    let least = outline.working_room();
    // The log must have risen too: a dump just after a peak finds much free memory that is about to
    // be given back.
    if beyond_steps < least || outline.gradual_rise < least {
        return None;
    }
    let run = facts.heaviest_run.as_ref().filter(|_| outline.steps.is_empty());
    if let Some(run) = run.filter(|it| it.bytes as f64 >= ONE_RUN_SHARE * gain.late_bytes) {
        return Some(without_rate(Reason::LongRun(run.clone()), run.bytes));
    }
    // Memory that live objects have just given up, as at a program's end, is no fragmentation.
    let released = (ledgers.released_bytes() - outline.stepped_bytes()).max(0.0);
    let (reason, bytes) = (Reason::Free(gain.change), gain.bytes() - outline.stepped_bytes());
    if beyond_steps - released < least || outline.may_be_warming_up {
        None
    } else if outline.is_growing() {
        Some(evidence.growing(reason, bytes, gain.rate * beyond_steps / gain.late_bytes))
    } else {
        Some(without_rate(reason, bytes as u64))
    }
}

/// Finds fragmentation without ledgers: memory grows while the live objects are level, and Ruby's
/// free slots account for at least half of the rise.
fn free_slots(evidence: &Evidence<'_>) -> Option<Finding> {
    let Evidence { facts, outline, .. } = evidence;
    let (from, to) = Course::of(&facts.free_slots, facts.span, SLOT_NOISE)?.rise()?;
    let is_most = 2.0 * (to - from) as f64 * SLOT_BYTES as f64 >= outline.gradual_rise;
    (is_most && outline.is_growing() && outline.objects == Some(Shape::Level))
        .then(|| evidence.whole_rise(Reason::FreeSlots(Change { from, to })))
}

/// Finds dead objects that hold C memory which Ruby is not told of, so that it sees no reason to
/// collect them.
///
/// The recorder's forced collections hide this problem by freeing that memory. What a row of them
/// freed, with no collection of Ruby's own in between, would have piled up without the recorder.
pub fn uncollected(evidence: &Evidence<'_>) -> Option<Finding> {
    let freed = |run: &[ForcedCollection]| run.iter().map(|it| it.unreported_bytes).sum::<u64>();
    let runs = evidence.facts.forced_collections.chunk_by(|_, next| !next.follows_own);
    let run = runs.max_by_key(|run| freed(run))?;
    let notable = run.iter().filter(|it| it.unreported_bytes as f64 >= NOTABLE.amount).count();
    let rate = freed(&run[1..]) as f64 / (run[run.len() - 1].moment - run[0].moment);
    let reason = Reason::Uncollected { collections: run.len() };
    (notable >= UNCOLLECTED_ROUNDS).then(|| evidence.growing(reason, freed(run) as f64, rate))
}

/// If a curve has not levelled off, returns its values after the warm-up and at the end, and its
/// rate between the two.
fn still_rising(evidence: &Evidence<'_>, points: &[Point]) -> Option<(Change, f64)> {
    let facts = evidence.facts;
    let (from, to) = (value_at(points, WARM_UP * facts.span), points.last()?.1);
    let rate = (to - from) / ((1.0 - WARM_UP) * facts.span);
    (shape(facts, points, RSS_NOISE)? != Shape::Level && to > from)
        .then_some((Change::new(from, to), rate))
}

/// Finds YJIT's code still growing by a notable amount after the warm-up.
pub fn jit(evidence: &Evidence<'_>) -> Option<Finding> {
    let (change, rate) = still_rising(evidence, &evidence.facts.jit)?;
    let is_notable = (change.to - change.from) as f64 >= NOTABLE.of(evidence.outline.size);
    (is_notable && !evidence.outline.may_be_warming_up)
        .then(|| evidence.growing(Reason::Jit(change), change.to as f64, rate))
}

/// Finds a forked worker that keeps writing to the pages that it shares with its parent. Each write
/// copies a page, which takes memory although the worker's RSS stays level. Every application's
/// workers do this in their first minutes, so a young one is not reported.
pub fn unshared(evidence: &Evidence<'_>) -> Option<Finding> {
    let (change, rate) = still_rising(evidence, &evidence.facts.unshared)?;
    let is_much = change.to as f64 >= UNSHARED.of(evidence.outline.size)
        && (change.to - change.from) as f64 >= UNSHARED.of(change.to as f64);
    (is_much && !evidence.outline.is_young_application)
        .then(|| evidence.growing(Reason::Unshared, change.to as f64, rate))
}

/// Finds much unused memory in transparent huge pages. They make a process big from its start, so
/// they count although they do not grow.
pub fn huge_pages(evidence: &Evidence<'_>) -> Option<Finding> {
    let bytes = evidence.facts.ledgers.last()?.parts.bytes(&[Part::HugePages]);
    (bytes as f64 >= WORKING_ROOM.of(evidence.outline.size))
        .then(|| without_rate(Reason::HugePages, bytes))
}
