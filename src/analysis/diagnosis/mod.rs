//! Answers `heapscope diagnose`: why is this process big? The input is a memory log, a recorded
//! process or the verdict of `leaks` on some dumps. The result is a [`Diagnosis`], which `render`
//! prints. `judged_recording` calls this module once for each process of a recording.
//! `docs/method/how-it-decides.md` explains the method.
//!
//! A *life* is the part of a process's log between two restarts. `lives` cuts the log, and each
//! life is judged in three stages:
//!
//! - `measure` turns the input into `facts`, and `outline` describes the shape of their curves.
//! - `rules` turn those into *findings*, such as "C memory grew by 200 MB".
//! - `combine` sorts the findings and chooses the one-word diagnosis, a [`Kind`].
//!
//! Each finding of the worst life then becomes a [`Cause`] to show. `sampled` adds the request or
//! job and the lines behind it where the allocation sampler ran, and `culprit` and `kill` do so
//! where it did not. `advice` says what to do. `parts` divides RSS by what it is used for, and
//! `server` adds up the processes of one run.

mod advice;
mod cause;
mod clock;
mod combine;
mod culprit;
mod facts;
mod finding;
mod kill;
mod lives;
mod measure;
mod outline;
mod parts;
mod recorded;
mod rules;
mod sampled;
mod server;
#[cfg(test)]
mod tests;
mod words;

pub use cause::{Advice, Cause};
pub use clock::{moments, series};
#[cfg(test)]
pub use combine::Judgement;
pub use culprit::{Culprit, Outcome};
pub use facts::{DumpVerdict, Facts};
pub use finding::CauseKind;
pub use kill::Kill;
pub use lives::{Life, lives};
pub use measure::parts_at;
pub use parts::{Part, Parts};
pub use sampled::{Peak, RUBY_ITSELF};
pub use server::Server;

use std::cmp::Reverse;

use super::leaks::{Leaks, Verdict};
use super::thresholds::UNREAD_SHARE;
use crate::memory_log::{Interpretation, MemoryLog, ProcessLog, Sample};
use crate::recording::{Lifetime, WorkTotals};
use crate::util::order::Ordered;
use crate::util::units::{self, counted};
use finding::{Finding, Reason};
use parts::Measured;

/// The diagnosis of a process in one word. The variants are ordered from the best to the worst, so
/// `kind > Kind::Unknown` means that a problem was found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    /// Nothing keeps growing, and there is enough evidence to say so.
    Healthy,
    /// No problem was found, but the input is too short or too unclear to rule one out.
    #[default]
    Unknown,
    /// What grew is free in malloc or in Ruby's pages, but was not given back to the system.
    Fragmentation,
    /// A few requests or jobs needed a lot of memory at once.
    Bloat,
    /// Memory grows for an unknown reason, or for one without a word of its own, such as YJIT.
    Growth,
    /// Memory in use outside Ruby's objects keeps growing.
    Native,
    /// Live Ruby objects keep growing.
    Leak,
}

/// Everything that `heapscope diagnose` reports about its input.
#[derive(Debug)]
pub struct Diagnosis {
    /// The diagnosis of each process, the worst first. There is always at least one.
    pub processes: Vec<ProcessDiagnosis>,
    /// What the processes took together. Only a Linux recording of several processes has this.
    pub server: Option<Server>,
    /// The kills and the repeated growth in a recording. It is empty for other inputs.
    pub history: History,
    /// How the columns of a log were understood. `None` if the input is not a log.
    pub interpretation: Option<Interpretation>,
    /// Warnings about the input, such as parts of it that were left out.
    pub notes: Vec<String>,
}

/// What happened over all the runs of a recording.
#[derive(Debug, Default)]
pub struct History {
    /// The processes that were killed, the newest first.
    pub kills: Vec<Kill>,
    /// Sentences on what shows only when the processes are compared with each other, such as that
    /// memory grows back after every restart.
    pub findings: Vec<String>,
}

/// The diagnosis of one process, with the figures and the advice that are shown beside it.
#[derive(Debug, Default)]
pub struct ProcessDiagnosis {
    pub name: String,
    pub kind: Kind,
    /// The reasons for its size that were found in its worst life, the biggest first.
    pub causes: Vec<Cause>,
    /// Sentences about the process as a whole. Each cause has its own evidence besides.
    pub evidence: Vec<String>,
    /// The time that its log covers. `None` if the log has no clock.
    pub seconds: Option<f64>,
    pub first_rss_bytes: Option<u64>,
    pub last_rss_bytes: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// The last measured PSS: RSS with each shared page divided among the processes that share it.
    pub pss_bytes: Option<u64>,
    /// The last measured size of the pages that it shares with no other process.
    pub private_bytes: Option<u64>,
    /// How much of it was swapped out at the last sample.
    pub swap_bytes: u64,
    /// How much of the memory that it first shared with its parent has become private. This is 0
    /// unless the amount is large and yet is not listed as a cause.
    pub unshared_bytes: u64,
    /// Whether its dumps show a collection or other holder that leaks or may leak.
    pub has_suspect: bool,
    /// The parts of its log between restarts, oldest first. The worst of them gives `kind`. A
    /// recorded process has at most one.
    pub lives: Vec<Life>,
    /// What its last RSS consists of.
    pub parts: Parts,
    /// The name of its malloc, such as `glibc`. Only a recorded process that was dumped has one.
    pub allocator: Option<String>,
    /// A peak of memory that was given back, and that is shown although it is not a cause.
    pub spike: Option<Culprit>,
    /// The lines that held memory when the process had most. `None` unless the sampler ran.
    pub peak: Option<Peak>,
    /// The totals of each request, job or test. The one under which memory grew most comes first.
    pub work: Vec<WorkTotals>,
    /// The advice that belongs to no single cause.
    pub advice: Vec<Advice>,
    /// Whether it is a master process that only looks after workers, and so does too little to be
    /// judged. `judged_recording` sets this.
    pub is_supervisor: bool,
    /// Which process it is, and how and when it ended. Only a recording knows this.
    pub lifetime: Option<Lifetime>,
    /// What it was doing when it was killed, if a recording shows that it was.
    pub kill: Option<Kill>,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Healthy => "healthy",
            Self::Unknown => "unknown",
            Self::Fragmentation => "fragmentation",
            Self::Bloat => "bloat",
            Self::Growth => "growth",
            Self::Native => "native",
            Self::Leak => "leak",
        }
    }
}

impl Diagnosis {
    /// The process that was killed last, unless the first process was killed too. Reports lead with
    /// the first, and after a restart that is often the successor of the killed one.
    pub fn other_killed_process(&self) -> Option<&ProcessDiagnosis> {
        let newest = self.history.kills.first().filter(|_| self.processes[0].kill.is_none())?;
        self.processes.iter().find(|it| it.kill.as_ref().is_some_and(|it| it.path == newest.path))
    }

    /// Diagnoses each process in a log of memory, such as a CSV export from a dashboard.
    pub fn of_log(log: &MemoryLog) -> Self {
        let of_process = |process: &ProcessLog| {
            let name = if process.name.is_empty() { &log.reading.path } else { &process.name };
            let mut diagnosis =
                ProcessDiagnosis::of_log(name, &process.samples, log.reading.skipped_lines);
            advice::add_for_log(&mut diagnosis);
            diagnosis
        };
        Self {
            interpretation: Some(log.interpretation.clone()),
            ..Self::new(log.processes.iter().map(of_process).collect(), log.notes.clone())
        }
    }

    /// Makes a diagnosis from the verdict on some dumps, without a log. Dumps know nothing of RSS,
    /// so the result is `Leak` or `Unknown`, and never `Healthy`.
    pub fn of_dumps(leaks: &Leaks) -> Self {
        let kind = if leaks.verdict == Verdict::Leak { Kind::Leak } else { Kind::Unknown };
        let mut evidence =
            Vec::from_iter((kind != Kind::Leak).then(|| words::verdict_in_words(leaks)));
        evidence.extend(leaks.live_bytes.last().map(|&it| {
            format!(
                "live Ruby objects take {}; dumps do not show the rest of RSS",
                units::bytes(it)
            )
        }));
        let advice = advice::of_dumps(leaks);
        let name = leaks.dumps.last().cloned().unwrap_or_default();
        let life = Life::of(&Facts::default(), &[]);
        let causes = leaks.leaks.iter().enumerate().map(|(place, suspect)| {
            let (reason, bytes) = (Reason::Holder(place), suspect.retained.bytes);
            Cause::new(&Finding { reason, bytes, bytes_per_hour: None }, &life, Some(leaks))
        });
        let causes = causes.take(rules::MOST_LEAKS).collect();
        let process = ProcessDiagnosis {
            name,
            kind,
            causes,
            evidence,
            advice,
            ..ProcessDiagnosis::default()
        };
        Self::new(vec![process], leaks.notes.clone())
    }

    /// Puts the worst process first. A short-lived process that could not be judged goes last, so
    /// that it does not turn the headline of a healthy server into `unknown`.
    fn new(mut processes: Vec<ProcessDiagnosis>, notes: Vec<String>) -> Self {
        let longest =
            processes.iter().flat_map(|it| &it.lives).map(|it| it.span).fold(0.0, f64::max);
        processes.order_by_key(|it| {
            let is_brief_and_unknown =
                it.kind == Kind::Unknown && it.lives.iter().all(|life| is_brief(life, longest));
            (is_brief_and_unknown, Reverse((it.kind, it.last_rss_bytes)))
        });
        Self { processes, server: None, history: History::default(), interpretation: None, notes }
    }
}

/// The worst diagnosis of these processes, unless that is `healthy` or `unknown`.
pub fn trouble_in(processes: &[ProcessLog]) -> Option<&'static str> {
    let kinds = processes.iter().map(|it| ProcessDiagnosis::of_samples("", &it.samples).kind);
    kinds.max().filter(|&kind| kind > Kind::Unknown).map(Kind::name)
}

/// The peak of RSS, if it is over a twentieth above the last RSS and so worth mentioning beside it.
pub fn notable_peak(peak_bytes: u64, last_bytes: u64) -> Option<u64> {
    (peak_bytes.saturating_sub(last_bytes) > last_bytes / 20).then_some(peak_bytes)
}

/// Whether a life is under half as long as the longest one, whose span is `longest`.
fn is_brief(life: &Life, longest: f64) -> bool {
    2.0 * life.span < longest
}

impl ProcessDiagnosis {
    /// Diagnoses one process from its samples alone, without advice.
    pub fn of_samples(name: &str, samples: &[Sample]) -> Self {
        Self::of_log(name, samples, 0)
    }

    /// Diagnoses one process of a log. `unread_lines` counts the lines of the whole log that could
    /// not be parsed. Any of them may have been this process's, so all count against it.
    fn of_log(name: &str, samples: &[Sample], unread_lines: u64) -> Self {
        let is_log_damaged = unread_lines as f64 > UNREAD_SHARE * samples.len() as f64;
        let mut diagnosis = Self::with_sizes(name, samples);
        let last = samples.iter().rfind(|it| it.rss_bytes.is_some());
        diagnosis.parts = last.map(|it| Parts::of(it, &Measured::default())).unwrap_or_default();
        let judge = |samples: &[Sample]| {
            Life::of(&Facts { is_log_damaged, ..Facts::of_samples(samples) }, samples)
        };
        diagnosis.take_from_worst_life(lives(samples).into_iter().map(judge).collect(), None);
        if let lives @ [_, _, ..] = &diagnosis.lives[..] {
            let latest = Vec::from_iter(
                lives[lives.len().saturating_sub(6)..].iter().map(|it| it.kind().name()),
            );
            let times = counted(lives.len() as u64 - 1, "time");
            diagnosis.evidence.push(format!(
                "it restarted, or gave much back at once, {times}; each stretch in between is judged alone, and the latest are: {}",
                latest.join(", ")
            ));
        }
        diagnosis
    }

    /// Stores the lives, and takes the diagnosis, the causes and the evidence from the worst of
    /// them.
    fn take_from_worst_life(&mut self, lives: Vec<Life>, leaks: Option<&Leaks>) {
        self.lives = lives;
        let Some(life) = self.worst_life().map(|at| &self.lives[at]) else { return };
        let findings = life.judgement.findings.causes.iter();
        self.causes = findings.map(|it| Cause::new(it, life, leaks)).collect();
        (self.kind, self.evidence) = (life.kind(), life.evidence());
        // A spike is not shown beside a cause that already explains a peak of memory.
        let is_spike_explained =
            self.has_cause(CauseKind::Bloat) || self.has_cause(CauseKind::Uncollected);
        let spike = life.judgement.outline.spike.filter(|_| !is_spike_explained);
        self.spike = spike.map(|(at, peak)| life.culprit(peak, Outcome::GivenBack, (at, at)));
    }

    pub fn has_cause(&self, kind: CauseKind) -> bool {
        self.causes.iter().any(|it| it.kind() == kind)
    }

    /// The cause that gives the headline, which is the biggest. `None` if there is no cause, or if
    /// more memory than that has grown for an unknown reason.
    pub fn main_cause(&self) -> Option<&Cause> {
        let life = self.worst_life().map(|at| &self.lives[at]);
        let unexplained = life.and_then(|it| it.judgement.findings.unexplained);
        self.causes
            .first()
            .filter(|it| unexplained.is_none_or(|rest| rest.bytes <= it.finding.bytes))
    }

    /// The combined rate of everything that keeps growing, whether its cause is known or not.
    /// `None` if nothing has a rate.
    pub fn bytes_per_hour(&self) -> Option<u64> {
        let unexplained =
            self.worst_life().and_then(|at| self.lives[at].judgement.findings.unexplained);
        let rates = self.causes.iter().map(|it| it.finding.bytes_per_hour);
        rates.chain(unexplained.map(|it| it.bytes_per_hour)).flatten().reduce(u64::saturating_add)
    }

    /// Its highest RSS, if that is far enough above the last to be worth mentioning.
    pub fn notable_peak_bytes(&self) -> Option<u64> {
        notable_peak(self.peak_rss_bytes?, self.last_rss_bytes?)
    }

    /// The requests and jobs that deserve attention: the few under which memory grew most, and then
    /// the few others that allocate most, if they allocate more than one of those.
    pub fn notable_work(&self) -> Vec<&WorkTotals> {
        const MOST_GROWING: usize = 3;
        const MOST_ALLOCATING: usize = 2;
        let (growing, others) = self.work.split_at(MOST_GROWING.min(self.work.len()));
        let fewest_objects = growing.iter().map(|it| it.objects).min();
        let mut allocating =
            Vec::from_iter(others.iter().filter(|it| Some(it.objects) > fewest_objects));
        allocating.order_by_key(|it| Reverse(it.objects));
        growing.iter().chain(allocating.into_iter().take(MOST_ALLOCATING)).collect()
    }

    /// Every rise of memory that is reported: those of the bloat causes, and then the spike.
    pub fn culprits(&self) -> impl Iterator<Item = &Culprit> {
        self.causes.iter().flat_map(|it| &it.culprits).chain(&self.spike)
    }

    /// The evidence on the process as a whole, followed by that of each cause.
    pub fn all_evidence(&self) -> Vec<String> {
        self.evidence.iter().chain(self.causes.iter().map(|it| &it.evidence)).cloned().collect()
    }

    /// The advice for each cause, followed by the advice that belongs to none.
    pub fn all_advice(&self) -> impl Iterator<Item = &Advice> {
        self.causes.iter().flat_map(|it| &it.advice).chain(&self.advice)
    }

    /// What would be saved by the first piece of advice that has a measured saving.
    pub fn saving_bytes(&self) -> Option<u64> {
        self.all_advice().find_map(|it| it.saves_bytes)
    }

    /// The index in `lives` of the life with the worst diagnosis. Of equally bad lives it is the
    /// longest.
    pub fn worst_life(&self) -> Option<usize> {
        let longest = self.lives.iter().map(|it| it.span).fold(0.0, f64::max);
        // In a brief life, the warm-up would pass for growth. So such a life counts only if it
        // shows a leak or bloat.
        let counting = self.lives.iter().enumerate().filter(|(_, it)| {
            !is_brief(it, longest) || matches!(it.kind(), Kind::Leak | Kind::Bloat)
        });
        counting
            .max_by(|(_, a), (_, b)| a.kind().cmp(&b.kind()).then(a.span.total_cmp(&b.span)))
            .map(|it| it.0)
    }

    /// Starts a diagnosis with the sizes that can be read straight from the samples.
    fn with_sizes(name: &str, samples: &[Sample]) -> Self {
        let last = samples.iter().rfind(|it| it.rss_bytes.is_some());
        let shared = samples.iter().rfind(|it| it.pss_bytes > 0);
        let ends = samples.first().zip(samples.last());
        Self {
            name: name.to_owned(),
            seconds: ends
                .and_then(|(from, to)| Some(to.seconds? - from.seconds?))
                .filter(|&it| it > 0.0),
            first_rss_bytes: samples.iter().find_map(|it| it.rss_bytes),
            last_rss_bytes: last.and_then(|it| it.rss_bytes),
            peak_rss_bytes: samples.iter().filter_map(Sample::highest_rss).max(),
            swap_bytes: last.map_or(0, |it| it.swap_bytes),
            pss_bytes: shared.map(|it| it.pss_bytes),
            private_bytes: shared.map(|it| it.private_bytes),
            ..Self::default()
        }
    }
}
