//! Places samples and events on the time axis of a life.
//!
//! A position on that axis is a *moment*: the seconds since the first sample if the log has a
//! usable clock, and otherwise the index of a sample.

use crate::analysis::curve::Point;
use crate::memory_log::Sample;
use crate::recording::RecordedProcess;

/// Pairs each sample with its moment, and says whether the moments are seconds. They are if every
/// sample has a time, and the times advance and never go back.
pub fn moments(samples: &[Sample]) -> (Vec<(f64, &Sample)>, bool) {
    let has_clock = samples.iter().all(|it| it.seconds.is_some())
        && samples.is_sorted_by(|a, b| a.seconds <= b.seconds)
        && samples.first().map(|it| it.seconds) < samples.last().map(|it| it.seconds);
    let since_first =
        |sample: &Sample| Some(sample.seconds? - samples[0].seconds?).filter(|_| has_clock);
    let timed =
        samples.iter().enumerate().map(|(at, it)| (since_first(it).unwrap_or(at as f64), it));
    (timed.collect(), has_clock)
}

/// The curve of one figure of the samples. Samples that lack the figure are skipped.
pub fn series(samples: &[(f64, &Sample)], value: impl Fn(&Sample) -> Option<u64>) -> Vec<Point> {
    samples.iter().filter_map(|(at, it)| Some((*at, value(it)? as f64))).collect()
}

/// Converts a time in Unix milliseconds to a moment in the life of a recorded process.
pub fn moment_of(process: &RecordedProcess, time_ms: u64) -> f64 {
    let origin = process.samples().first().and_then(|it| it.seconds);
    (time_ms as f64 / 1e3 - origin.unwrap_or(process.began_ms() as f64 / 1e3)).max(0.0)
}
