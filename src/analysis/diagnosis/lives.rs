//! Cuts one process's log at its restarts. Each piece is a *life*, and is judged alone, because the
//! fall at a restart would otherwise hide the growth before it.

use super::Kind;
use super::combine::Judgement;
use super::culprit::{Culprit, Outcome};
use super::facts::Facts;
use crate::analysis::thresholds::{
    JUMP_SAMPLES, LONGEST_CYCLE, NOTABLE, RESTART_FALL, UNUSUAL_STEP,
};
use crate::memory_log::Sample;

/// One life of a process, with its judgement.
#[derive(Debug)]
pub struct Life {
    pub judgement: Judgement,
    /// Whether moments are seconds since the first sample, as opposed to indices of samples.
    pub has_clock: bool,
    /// Its length, in seconds or in samples.
    pub span: f64,
    /// What the log's clock read at the first sample, in seconds.
    origin: Option<f64>,
    /// Whether the log says how much of RSS is mapped files, which the judgement then leaves out.
    has_mapped_files: bool,
}

impl Life {
    /// Judges the life whose `facts` were measured from `samples`.
    pub(super) fn of(facts: &Facts, samples: &[Sample]) -> Self {
        Self {
            judgement: Judgement::of(facts),
            has_clock: facts.has_clock,
            span: facts.span,
            origin: samples.first().and_then(|it| it.seconds).filter(|_| facts.has_clock),
            has_mapped_files: samples.iter().any(|it| it.mapped_bytes > 0),
        }
    }

    pub fn kind(&self) -> Kind {
        self.judgement.kind
    }

    pub(super) fn evidence(&self) -> Vec<String> {
        self.judgement.evidence(if self.has_mapped_files { "RSS without files" } else { "RSS" })
    }

    /// Describes a rise of `bytes` between two moments of this life. Its request or job and its
    /// line are filled in later.
    pub(super) fn culprit(&self, bytes: f64, outcome: Outcome, moments: (f64, f64)) -> Culprit {
        Culprit {
            bytes: bytes as u64,
            outcome,
            moments,
            has_clock: self.has_clock,
            time: self.origin.map(|origin| origin + moments.1),
            work: None,
            line: None,
            lines: Vec::new(),
        }
    }
}

/// Cuts `samples` into lives, oldest first.
///
/// A restart is certain where the count of garbage collections goes down. In a log without that
/// count, it is inferred from a sudden and lasting fall of memory.
pub fn lives(samples: &[Sample]) -> Vec<&[Sample]> {
    let (mut lives, mut start) = (Vec::new(), 0);
    let usual_change = usual_change(samples);
    for at in 1..samples.len() {
        let is_restart = match samples[at - 1].collections.zip(samples[at].collections) {
            Some((before, after)) => after < before,
            None => is_restart_by_fall(&samples[start..at], &samples[at..], usual_change),
        };
        if is_restart {
            lives.push(&samples[start..at]);
            start = at;
        }
    }
    lives.push(&samples[start..]);
    lives
}

fn size(sample: &Sample) -> f64 {
    sample.own_bytes().unwrap_or(0) as f64
}

/// The median change of memory from one sample to the next, in bytes: how noisy the log is.
fn usual_change(samples: &[Sample]) -> f64 {
    let mut steps =
        Vec::from_iter(samples.windows(2).map(|it| (size(&it[1]) - size(&it[0])).abs()));
    let middle = steps.len() / 2;
    if steps.is_empty() { 0.0 } else { *steps.select_nth_unstable_by(middle, f64::total_cmp).1 }
}

/// Whether a small `fall` at the end of `life` looks like a restart by a worker killer.
///
/// Such a restart frees only what has leaked, which can be little. The garbage collector and malloc
/// give back similar amounts, but they do so every few minutes and the pid stays. So the fall must
/// stand out from the noise, and be either large or the end of a long life.
fn is_by_worker_killer(life: &[Sample], fall: f64, usual_change: f64) -> bool {
    let (first, last) = (&life[0], &life[life.len() - 1]);
    let seconds = last.seconds.zip(first.seconds).map_or(0.0, |(to, from)| to - from);
    !last.has_lasting_pid
        && fall > NOTABLE.of(size(last)).max(UNUSUAL_STEP * usual_change)
        && (fall > LONGEST_CYCLE.0 || seconds > LONGEST_CYCLE.1)
}

/// Whether the fall from the last sample of `life` to the first of `rest` is a restart.
///
/// Two other things look like one. The end of a *spike* only gives back what a quick jump took, and
/// a *dip* is a single low sample after which memory is as high as before.
fn is_restart_by_fall(life: &[Sample], rest: &[Sample], usual_change: f64) -> bool {
    let (high, low) = (size(&life[life.len() - 1]), size(&rest[0]));
    let is_far = high - low > RESTART_FALL * high;
    if low == 0.0 || !(is_far || is_by_worker_killer(life, high - low, usual_change)) {
        return false;
    }
    // The last sample at which memory was about as low as it is after the fall.
    let Some(from) = life.iter().rposition(|it| size(it) <= low + 0.2 * (high - low)) else {
        return true;
    };
    let after_jump = life[from..].iter().take(1 + JUMP_SAMPLES).map(size).fold(0.0, f64::max);
    let is_spike = from >= JUMP_SAMPLES && after_jump >= low + 0.7 * (high - low);
    let is_dip = rest.get(1).is_some_and(|next| size(next) >= 0.97 * high);
    !is_spike && !is_dip
}
