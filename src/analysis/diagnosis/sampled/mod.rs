//! What the allocation sampler adds to a diagnosis. This file measures the facts that the rules
//! read, and `naming` finds the lines behind each cause.
//!
//! The sampler follows a sample of the process's allocations until they are freed. It saves the
//! live ones, each with its stack and the time of its allocation, at the peak, at the end, and when
//! RSS has risen. Such a snapshot is a [`Moment`].

mod naming;

pub use naming::{Peak, RUBY_ITSELF};

use std::collections::BTreeMap;

use super::clock::moment_of;
use super::facts::SampledPeak;
use crate::analysis::curve::Point;
use crate::analysis::thresholds::WARM_UP;
use crate::memory_log::Sample;
use crate::recording::{Moment, Origin, RecordedProcess, Sampled};

/// How far the sampler's times and the log's can differ. An allocation has its time in whole
/// seconds, and the log is up to a poll late.
const LEEWAY_SECONDS: f64 = 2.0;

/// Measures the sampler's peak. `None` if the sampler did not run, or the log has no RSS.
pub fn peak_of(process: &RecordedProcess) -> Option<SampledPeak> {
    let (Sampled { peak, end, .. }, samples) = (process.sampled.as_ref()?, process.samples());
    let time = peak.time_ms as f64 / 1e3;
    let later = samples.partition_point(|it| it.seconds <= Some(time + LEEWAY_SECONDS));
    let until_then = samples.iter().take(later + 1);
    let highest = until_then.clone().filter_map(Sample::highest_rss).max()?;
    let mapped = until_then.map(|it| it.mapped_bytes).max()?;
    Some(SampledPeak {
        moment: moment_of(process, peak.time_ms),
        highest_bytes: highest.saturating_sub(mapped) as f64,
        freed_bytes: peak.bytes().saturating_sub(bytes_allocated_until(end, time, |_| true)) as f64,
    })
}

/// The curve of the memory that C libraries keep: a running total of their live bytes by the moment
/// of allocation, within [`judged_period`]. `None` without the sampler or such a period.
pub fn c_memory_of(process: &RecordedProcess) -> Option<Vec<Point>> {
    let is_in_c = |it: &Origin| it.library.is_some() && !it.is_garbage;
    let (moment, (warm, collected)) =
        (snapshot_with(process.sampled.as_ref()?, is_in_c), judged_period(process)?);
    let in_c = moment.sites.iter().filter(|it| is_in_c(&it.origin));
    let mut births = BTreeMap::<u64, f64>::new();
    in_c.flat_map(|it| &it.births)
        .for_each(|&(time, bytes)| *births.entry(time).or_default() += bytes as f64);
    // The sampler groups allocations by age, and gives each group its mean time. About half of the
    // group's bytes had been allocated by then.
    let points = births.into_iter().scan(0.0, |sum, (time, bytes)| {
        *sum += bytes;
        Some((time, *sum - bytes / 2.0))
    });
    let judged = points.filter(|it| (warm..=collected).contains(&(it.0 as f64)));
    Some(judged.map(|(time, bytes)| (moment_of(process, time * 1_000), bytes)).collect())
}

/// The wanted bytes in `moment` that were allocated no later than the Unix time `seconds`.
fn bytes_allocated_until(moment: &Moment, seconds: f64, is_wanted: fn(&Origin) -> bool) -> u64 {
    let wanted = moment.sites.iter().filter(|it| is_wanted(&it.origin));
    wanted.map(|it| it.bytes_born(|time| time as f64 <= seconds)).sum()
}

/// The snapshot in which to look for the wanted memory. That is the end, unless it has less than
/// half of what the peak had: what only a local variable held is gone once the program has ended.
fn snapshot_with(Sampled { peak, end, .. }: &Sampled, is_wanted: fn(&Origin) -> bool) -> &Moment {
    let [at_peak, at_end] =
        [peak, end].map(|it| bytes_allocated_until(it, f64::INFINITY, is_wanted));
    if 2 * at_end >= at_peak { end } else { peak }
}

/// The period whose allocations can show a leak, in Unix seconds. It runs from the end of the
/// warm-up to the last sample before the last full collection, since anything newer may be garbage.
fn judged_period(process: &RecordedProcess) -> Option<(f64, f64)> {
    let samples = process.samples();
    let (first, last) =
        (samples.first()?.seconds?, samples.iter().rfind(|it| it.major_collections.is_some())?);
    let is_before = |it: &&Sample| {
        it.major_collections.is_some() && it.major_collections < last.major_collections
    };
    let (warm, collected) =
        (first + WARM_UP * (last.seconds? - first), samples.iter().rfind(is_before)?.seconds?);
    (collected > warm).then_some((warm, collected))
}
