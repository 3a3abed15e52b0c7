//! Thins a process's log of memory, when it takes too much of `--max-disk`. The lines that stay
//! keep the shape of the curve, so that `diagnose` judges the thinned log as it would the whole.

use std::io;
use std::path::Path;

use crate::memory_log::Sample;
use crate::recording;

/// The lines of this last stretch stay, because they show what led to a kill. At most as many stay
/// as there are periods.
const LAST_SECONDS: f64 = 300.0;
/// The size of a thinned log for each period. A line has about 900 bytes, and up to seven stay.
pub const BYTES_A_PERIOD: u64 = 6_500;

/// Divides the process's life into `periods` of equal length, and keeps a few lines of each. The
/// lines of stored dumps stay too.
pub fn thin(process: &Path, periods: usize) -> io::Result<()> {
    let dumps = recording::dumps_in(process);
    let numbers = Vec::from_iter(dumps.iter().filter_map(|it| recording::dump_number(it)));
    // A dump that is newer than the last stored one may still be on its way.
    let is_needed =
        |dump: u64| numbers.contains(&dump) || numbers.last().is_some_and(|&last| dump > last);
    recording::thin_log(process, |samples| choose(samples, periods, is_needed))
}

/// Says for each sample whether it stays. `is_needed` takes the number of a dump.
fn choose(samples: &[Sample], periods: usize, is_needed: impl Fn(u64) -> bool) -> Vec<bool> {
    let [first, .., last] = samples else { return vec![true; samples.len()] };
    let time = |sample: &Sample| sample.seconds.unwrap_or(0.0);
    let period_seconds = (time(last) - time(first)) / periods as f64;
    let period_of = |at: usize| ((time(&samples[at]) - time(first)) / period_seconds) as i64;

    let mut chosen = Vec::from_iter(samples.iter().map(|it| it.dump.is_some_and(&is_needed)));
    let places = Vec::from_iter(0..samples.len());
    let ending = places.iter().rev().take(periods);
    let ending = ending.take_while(|&&at| time(last) - time(&samples[at]) <= LAST_SECONDS);
    let last_dump = samples.iter().rposition(|it| it.dump.is_some());
    let periods = places.chunk_by(|&a, &b| period_of(a) == period_of(b));
    let telling = periods.flat_map(|period| most_telling(samples, period));
    for at in telling.chain(ending.copied()).chain(last_dump).chain([0]) {
        chosen[at] = true;
    }
    chosen
}

/// The indices to keep among those of one period: where memory was lowest and highest, both ends of
/// its biggest jump, the full collection that left the fewest objects, and one sample that measured
/// shared memory.
fn most_telling(samples: &[Sample], period: &[usize]) -> impl Iterator<Item = usize> + use<> {
    let (places, bytes) = (period.iter().copied(), |at: usize| samples[at].own_bytes());
    let later = places.clone().filter(|&at| at > 0);
    let jump = later.clone().max_by_key(|&at| Some(bytes(at)?.saturating_sub(bytes(at - 1)?)));
    let collected = later
        .filter(|&at| samples[at - 1].major_collections < samples[at].major_collections)
        .min_by_key(|&at| samples[at].marked_slots.unwrap_or(u64::MAX));
    [
        places.clone().min_by_key(|&at| bytes(at).unwrap_or(u64::MAX)),
        places.clone().max_by_key(|&at| bytes(at)),
        jump.map(|at| at - 1),
        jump,
        collected,
        places.clone().find(|&at| samples[at].pss_bytes > 0),
    ]
    .into_iter()
    .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::analysis::diagnosis::{Kind, ProcessDiagnosis};

    /// Gives the megabytes and the thousands of live objects at each minute.
    type Curve = fn(u64) -> (u64, u64);

    /// A week of samples a minute apart. Garbage comes on top, until a full collection every seven hours.
    fn week(curve: Curve) -> Vec<Sample> {
        let sample = |minute: u64| {
            let ((megabytes, thousands), garbage) = (curve(minute), minute % 420);
            Sample {
                seconds: Some(60.0 * minute as f64),
                rss_bytes: Some(1_000_000 * megabytes + minute * 7_919 % 3_000_000),
                live_slots: Some(1_000 * thousands + 500 * garbage),
                marked_slots: Some(1_000 * thousands + 300 * garbage),
                collections: Some(minute),
                major_collections: Some(minute / 420),
                ..Sample::default()
            }
        };
        (0..10_080).map(sample).collect()
    }

    fn thinned(samples: &[Sample], periods: usize) -> Vec<Sample> {
        let chosen = samples.iter().zip(choose(samples, periods, |_| true));
        chosen.filter(|it| it.1).map(|it| *it.0).collect()
    }

    #[test]
    fn a_log_that_is_thinned_again_and_again_keeps_its_diagnosis_its_peak_and_its_end() {
        let curves: [(Kind, Curve); 4] = [
            (Kind::Healthy, |minute| (if minute == 5_000 { 900 } else { 300 }, 800)),
            (Kind::Leak, |minute| (300 + minute / 20, 800 + minute / 5)),
            (Kind::Native, |minute| (300 + minute / 20, 800)),
            (Kind::Bloat, |minute| (if minute < 6_000 { 300 } else { 700 }, 800)),
        ];
        for (kind, curve) in curves {
            let (whole, mut thin) = (week(curve), Vec::new());
            for day in whole.chunks(1_440) {
                thin = thinned(&[&thin, day].concat(), 48);
            }
            for periods in [48, 12] {
                let thin = thinned(&thin, periods);
                assert!(thin.len() <= 7 * periods + 8);
                let [before, after] =
                    [&whole, &thin].map(|it| ProcessDiagnosis::of_samples("", it));
                assert_eq!((before.kind, after.kind), (kind, kind), "{periods} periods");
                assert_eq!(after.peak_rss_bytes, before.peak_rss_bytes);
                assert_eq!(thin[thin.len() - 6].seconds, whole[whole.len() - 6].seconds);
            }
        }
    }
}
