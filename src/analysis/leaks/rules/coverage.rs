//! Decides whether the dumps saw enough of the process to clear it.
//!
//! Finding no leak means little if the process was idle, has only just booted, or was not traced.
//! Each such case is a [`Doubt`], which turns the verdict `none` into `unknown`.

use std::cmp::Reverse;

use super::finding::Doubt;
use super::{clock, exemptions};
use crate::analysis::leaks::facts::{Facts, History, Weight};
use crate::analysis::thresholds::*;

/// Whether there are several dumps, and the process worked between them.
pub fn has_series(facts: &Facts) -> bool {
    match clock::work_between(facts) {
        Some(work) => work.iter().sum::<u64>() >= LEAST_WORK,
        None => facts.dumps.iter().any(|dump| dump.changed_objects >= LEAST_CHANGE),
    }
}

/// The main reason why these dumps cannot clear the process, if there is one. Several dumps without
/// work between them are judged like a single dump, by its ages.
pub fn doubt(facts: &Facts) -> Option<Doubt> {
    match (&facts.dumps[..], &facts.history) {
        ([], _) => Some(Doubt::NoRoots),
        _ if facts.is_damaged => Some(Doubt::Damaged),
        _ if has_series(facts) => of_series(facts),
        (_, Some(history)) => of_ages(facts, history),
        ([_], None) => Some(Doubt::Untraced),
        (dumps, None) if dumps.iter().all(|it| it.changed_objects == 0 && it.work.is_none()) => {
            Some(Doubt::NoInterval)
        }
        _ => Some(Doubt::NoWork),
    }
}

/// The doubt about several dumps with work between them: they may be in the wrong order, or the
/// process may still be booting.
fn of_series(facts: &Facts) -> Option<Doubt> {
    let [.., before, last] = &facts.dumps[..] else { return None };
    let first = facts.dumps[0].live_objects;
    let has_no_order = last.generation.is_none() && last.work.is_none() && !facts.lost_tracing;
    let only_shrinks = facts.dumps.is_sorted_by_key(|it| Reverse(it.live_objects))
        && last.live_objects < first - first / 100;
    if has_no_order && only_shrinks {
        return Some(Doubt::Shrinking);
    }
    let loaded = exemptions::loaded_code_bytes(before, last)
        .unwrap_or(last.code_bytes.saturating_sub(before.code_bytes));
    (loaded as f64 > STILL_BOOTING * before.code_bytes as f64).then_some(Doubt::StillLoading)
}

/// The doubt about a process that was attached to and then recorded only briefly. Ten quiet minutes
/// do not clear a process that took days to grow.
pub fn of_short_attachment(facts: &Facts) -> Option<Doubt> {
    let (age, recorded) = facts.log.as_ref()?.visit?;
    (recorded < TELLING_VISIT * age).then_some(Doubt::ShortVisit)
}

/// Whether so much lacks a generation that tracing must have stopped, or compaction erased it.
pub fn has_lost_ages(history: &History) -> bool {
    let Weight { objects, bytes } = history.undated_late;
    objects >= UNDATED_OBJECTS || bytes >= UNDATED_BYTES
}

/// How many generations since boot show the process at its usual work. Those in which the heap grew
/// as fast as when a table is loaded are not counted. `live_objects` is the count in the newest
/// dump.
pub fn calm_generations(history: &History, live_objects: u64) -> usize {
    let since_boot = history.survivors.between(history.boot_end.saturating_add(1), u32::MAX);
    let (mut heap, mut in_bulk) = (live_objects, 0);
    for &(_, objects) in since_boot.iter().rev() {
        heap = heap.saturating_sub(objects);
        in_bulk += usize::from(objects as f64 >= BULK_LOAD_GROWTH / 2.0 * heap as f64);
    }
    ((history.end - history.boot_end) as usize).saturating_sub(in_bulk)
}

/// How many of the live objects born after boot are not retained by any cohort, so that no rule has
/// judged them.
fn unjudged_survivors(facts: &Facts, history: &History) -> u64 {
    let outermost = facts.holders.iter().filter(|holder| holder.within.is_empty());
    let judged = outermost.flat_map(|it| &it.cohorts).map(|it| it.weight.objects).sum();
    history.survivors.within(history.boot_end.saturating_add(1), u32::MAX).saturating_sub(judged)
}

/// The doubt about a traced dump that is judged alone: generations are missing, or too few of them
/// are free of boot, bulk loading and code loading.
fn of_ages(facts: &Facts, history: &History) -> Option<Doubt> {
    let since_boot = history.end - history.boot_end;
    let loading =
        history.new_files.between(history.boot_end.saturating_add(1), history.end).len() as u32;
    let calm = calm_generations(history, facts.dumps.last()?.live_objects) as u32;
    if has_lost_ages(history) {
        Some(Doubt::TracingStopped { objects: history.undated_late.objects })
    } else if since_boot < MIN_GENERATIONS {
        Some(Doubt::FewGenerations(since_boot))
    } else if calm < MIN_GENERATIONS && unjudged_survivors(facts, history) as f64 >= MANY_ENTRIES {
        Some(Doubt::FewGenerations(calm))
    } else {
        (since_boot - loading < MIN_GENERATIONS / 2).then_some(Doubt::StillLoading)
    }
}
