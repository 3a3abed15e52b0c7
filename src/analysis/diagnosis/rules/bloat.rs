//! The rules for bloat: requests and jobs that needed a lot of memory at once.

use super::{Evidence, without_rate};
use crate::analysis::curve::steps::Step;
use crate::analysis::diagnosis::facts::Run;
use crate::analysis::diagnosis::finding::{Finding, Reason};
use crate::analysis::thresholds::{FEWEST_SAMPLES, LEAST_PEAK_BYTES, SPIKE, STAYING, SUDDEN};

/// Finds a peak that was given back, and steps that stayed. A step at the time of the peak is just
/// the part of it that was not given back, so it is counted with the peak.
pub fn rises(evidence: &Evidence<'_>) -> Vec<Finding> {
    let moment = evidence.facts.sampled_peak.map_or(f64::NEG_INFINITY, |it| it.moment);
    let is_remnant_of_peak = |it: &Step| it.from.0 <= moment && moment - it.to.0 <= SUDDEN.2;
    let (remnants, others): (Vec<Step>, Vec<Step>) =
        evidence.outline.steps.iter().copied().partition(is_remnant_of_peak);
    match peak(evidence, remnants.iter().map(Step::bytes).sum()) {
        Some(peak) => [Some(peak), steps(evidence, &others)].into_iter().flatten().collect(),
        None => steps(evidence, &evidence.outline.steps).into_iter().collect(),
    }
}

/// Reports `steps` as one finding, if memory stayed up for long enough after the first. In a
/// process that was killed, a step had no time to stay, and counts all the same.
fn steps(evidence: &Evidence<'_>, steps: &[Step]) -> Option<Finding> {
    let facts = evidence.facts;
    // Steps during the run that was killed are left out, since `fatal_run` reports that memory.
    let fatal_from = facts.fatal_run.as_ref().map_or(f64::INFINITY, |it| it.moments.0 - 1.0);
    let earlier = steps.iter().copied().filter(|it| it.to.0 < fatal_from);
    let steps = Vec::from_iter(earlier);
    let first_end = steps.first()?.to.0;
    let has_stayed = facts.memory.iter().filter(|it| it.0 > first_end).count() >= STAYING.0
        && facts.span - first_end >= (STAYING.1 * facts.span).min(STAYING.2);
    let bytes = steps.iter().map(|it| it.bytes() as u64).sum();
    (has_stayed || facts.was_killed).then(|| without_rate(Reason::Steps(steps), bytes))
}

/// Reports a high peak that was given back, since it would kill the process under a lower limit.
///
/// It is a cause only if the sampler saw the program free that memory, and so can say what it was.
/// A peak within the first few samples is the boot. `stayed_bytes` is the part of the peak that was
/// not given back.
fn peak(evidence: &Evidence<'_>, stayed_bytes: f64) -> Option<Finding> {
    let facts = evidence.facts;
    let peak = facts.sampled_peak?;
    let after =
        facts.memory.iter().filter(|it| it.0 > peak.moment).map(|it| it.1).reduce(f64::min)?;
    let given_back = peak.highest_bytes - after;
    let is_peak = facts.memory.partition_point(|it| it.0 < peak.moment) >= FEWEST_SAMPLES
        && given_back >= LEAST_PEAK_BYTES
        && peak.highest_bytes > SPIKE * after
        && 2.0 * peak.freed_bytes >= given_back;
    let bytes = (given_back + stayed_bytes) as u64;
    let run = Run { bytes, moments: (peak.moment, peak.moment), work: None };
    (is_peak && stayed_bytes < given_back).then(|| without_rate(Reason::Peak(run), bytes))
}

/// Reports the request or job that was making memory rise at a kill. It needs a rule of its own,
/// because a run just after boot has no level stretch before it, and so does not show as a step.
pub fn fatal_run(evidence: &Evidence<'_>) -> Option<Finding> {
    let run = evidence.facts.fatal_run.as_ref()?;
    Some(without_rate(Reason::FatalRun(run.clone()), run.bytes))
}

/// Reports jobs that took a lot in their own forks. The process that forks stays small however much
/// a job needs, so its curve shows nothing.
pub fn heavy_forks(evidence: &Evidence<'_>) -> Option<Finding> {
    let forks = &evidence.facts.heavy_forks;
    Some(without_rate(Reason::HeavyForks(forks.clone()), forks.first()?.bytes))
}
