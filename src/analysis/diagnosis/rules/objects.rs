//! The rule for leaks of Ruby objects. If there are dumps that can show growth, their verdict
//! decides. Otherwise a rising count of objects in the log can show a leak.

use super::Evidence;
use crate::analysis::curve::Shape;
use crate::analysis::diagnosis::finding::{Change, Finding, Reason};
use crate::analysis::diagnosis::parts::{Part, SLOT_BYTES};
use crate::analysis::leaks::Verdict;
use crate::analysis::thresholds::{FEWEST_SAMPLES, NOTABLE, WARM_UP};

/// A diagnosis lists at most this many leaks. `heapscope leaks` lists the rest.
pub const MOST_LEAKS: usize = 3;

pub fn leaks(evidence: &Evidence<'_>) -> Vec<Finding> {
    match evidence.facts.dumps.as_ref().filter(|it| it.can_show_growth) {
        Some(dumps) if dumps.verdict == Verdict::Leak => {
            let suspects = dumps.suspects.iter().take(MOST_LEAKS).enumerate();
            suspects.map(|(place, &suspect)| of_suspect(evidence, place, suspect)).collect()
        }
        Some(_) => Vec::new(),
        None => Vec::from_iter(by_the_log(evidence)),
    }
}

/// Makes the finding for the leak at index `place`, which by the dumps retains `claimed` bytes.
///
/// Ruby counts a thread with its whole stack and a String with its capacity, of which little may be
/// resident. So a big leak is charged with no more than the process has grown by, and its hourly
/// rate is scaled down to match.
fn of_suspect(
    evidence: &Evidence<'_>,
    place: usize,
    (claimed, hourly): (u64, Option<u64>),
) -> Finding {
    let memory = evidence.facts.memory.iter().map(|it| it.1 as u64);
    let growth =
        memory.clone().max().zip(memory.min()).map_or(u64::MAX, |(most, least)| most - least);
    let bytes = claimed.min(growth.max(NOTABLE.amount as u64));
    let scale = |hourly: u64| (hourly as f64 * bytes as f64 / claimed.max(1) as f64) as u64;
    Finding { reason: Reason::Holder(place), bytes, bytes_per_hour: hourly.map(scale) }
}

/// Finds a leak without dumps, from a growing number of objects that survive full collections.
fn by_the_log(evidence: &Evidence<'_>) -> Option<Finding> {
    let Evidence { facts, outline, ledgers } = evidence;
    let [from, _, to] = outline.object_levels?;
    let is_shown = outline.objects == Some(Shape::Growing)
        && to > from
        && facts.are_survivors_certain
        && facts.samples >= FEWEST_SAMPLES
        && !outline.may_be_warming_up;
    // A log does not say how much memory the objects own, so the whole rise is charged to them. But
    // if a ledger shows that they are too small for that, only their slots are.
    let live = ledgers.as_ref().map(|it| it.last().parts.bytes(&[Part::RubyLive]) as f64);
    let in_slots = (to - from) * SLOT_BYTES as f64;
    let bytes = match live {
        Some(live) if 2.0 * live < outline.gradual_rise => in_slots,
        _ => outline.gradual_rise.max(in_slots),
    };
    let rate = bytes / ((1.0 - WARM_UP) * facts.span);
    is_shown.then(|| evidence.growing(Reason::Survivors(Change::new(from, to)), bytes, rate))
}
