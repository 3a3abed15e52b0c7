//! Estimates the samples of each line when `--gem` hides some frames, for stackprof before 0.2.26.
//!
//! A hidden frame's time is *charged* to the kept method that called it. These old profiles have no
//! lines in their stacks, so they do not say which line of that method made the call. But two
//! things are known exactly for a method: how many samples passed through each of its lines, and
//! how many through each of its callees. Matching those two suggests which line made which call.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::{Counts, FrameId, Profile};
use crate::util::order::Ordered;

/// The samples in which one method calls another.
#[derive(Clone, Copy, Default)]
struct Call {
    samples: u64,
    /// How many of those have only hidden frames further in, and so are charged to the caller.
    charged: u64,
}

/// Adds to each line's own samples those of the hidden frames that it called. `is_kept` is indexed
/// by frame.
pub fn charge_lines(profile: &mut Profile, is_kept: &[bool]) {
    let (stacks, totals) = (&profile.stacks, profile.stacks.totals());
    // For each node, the samples in the hidden frames further in that no kept frame has taken yet.
    let mut uncharged = vec![0u64; totals.len()];
    let mut calls: BTreeMap<FrameId, BTreeMap<FrameId, Call>> = BTreeMap::new();
    for (index, node) in stacks.nodes.iter().enumerate().skip(1).rev() {
        let charged = if is_kept[node.step as usize] { 0 } else { uncharged[index] + node.samples };
        uncharged[node.parent as usize] += charged;
        let caller = stacks.node(node.parent).step;
        if node.parent != 0 && is_kept[caller as usize] {
            let call = calls.entry(caller).or_default().entry(node.step).or_default();
            call.samples = call.samples.saturating_add(totals[index]);
            call.charged += charged;
        }
    }
    for (caller, callees) in calls {
        assign_calls_to_lines(
            callees.into_values().collect(),
            &mut profile.frames[caller as usize].lines,
        );
    }
}

/// Assigns the calls of one method to its lines, and adds their charged samples to those lines.
///
/// A line's room is its samples in callees that are still unassigned. The biggest call goes first,
/// to the line with the least room that fits it. A call that fits no line was made from several,
/// and is split.
fn assign_calls_to_lines(mut calls: Vec<Call>, lines: &mut BTreeMap<i64, Counts>) {
    let mut room: BTreeMap<(u64, i64), &mut Counts> = BTreeMap::new();
    for (&line, counts) in lines {
        room.insert((counts.total.saturating_sub(counts.own), line), counts);
    }
    calls.order_by_key(|call| Reverse(call.samples));
    for mut call in calls {
        while call.samples > 0 {
            let fitting = room.range((call.samples, i64::MIN)..).next().map(|(&key, _)| key);
            let best = fitting.or(room.keys().next_back().copied()).filter(|key| key.0 > 0);
            let Some(((free, line), counts)) = best.and_then(|key| room.remove_entry(&key)) else {
                return;
            };
            let samples = free.min(call.samples);
            let charged = u128::from(call.charged) * u128::from(samples) / u128::from(call.samples);
            counts.own = counts.own.saturating_add(charged as u64);
            call = Call { samples: call.samples - samples, charged: call.charged - charged as u64 };
            room.insert((free - samples, line), counts);
        }
    }
}
