//! Why is this process big? `docs/reference/diagnose.md` explains the method.
//!
//! `lives` cuts a log at restarts, and each life is judged in three stages: `measure` makes `facts`,
//! `rules` make findings of those and their `outline`, and `combine` gives the diagnosis. Then each
//! finding becomes a `cause` to show: `sampled` names its work and its lines, or without the sampler
//! `culprit` and `kill` do, and `advice` says what to do. `server` adds up the processes.

mod advice;
mod cause;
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

pub use advice::Advice;
pub use cause::Cause;
#[cfg(test)]
pub use combine::Judgement;
pub use culprit::{Culprit, Outcome};
pub use facts::DumpVerdict;
pub use facts::Facts;
pub use finding::CauseKind;
pub use kill::Kill;
pub use lives::{Life, lives};
pub use measure::{moments, parts_at, series};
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

/// From the best to the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Healthy,
    #[default]
    Unknown,
    Fragmentation,
    Bloat,
    Growth,
    Native,
    Leak,
}

#[derive(Debug)]
pub struct Diagnosis {
    /// Never empty. The worst comes first.
    pub processes: Vec<ProcessDiagnosis>,
    /// For a recording of several processes, on Linux.
    pub server: Option<Server>,
    pub history: History,
    /// For a log.
    pub interpretation: Option<Interpretation>,
    pub notes: Vec<String>,
}

/// What happened over all the runs of a recording.
#[derive(Debug, Default)]
pub struct History {
    /// The newest first.
    pub kills: Vec<Kill>,
    /// What only the lives together show.
    pub findings: Vec<String>,
}

#[derive(Debug, Default)]
pub struct ProcessDiagnosis {
    pub name: String,
    pub kind: Kind,
    /// The biggest first.
    pub causes: Vec<Cause>,
    /// What is to be said of the process as a whole.
    pub evidence: Vec<String>,
    pub seconds: Option<f64>,
    pub first_rss_bytes: Option<u64>,
    pub last_rss_bytes: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// The last that was measured.
    pub pss_bytes: Option<u64>,
    pub private_bytes: Option<u64>,
    pub swap_bytes: u64,
    /// Pages that it shared with its parent at first, if they are many and have stopped turning private.
    pub unshared_bytes: u64,
    /// Whether `leaks` has a holder to show.
    pub has_suspect: bool,
    /// Between its restarts, oldest first. The one that was judged worst gives `kind`.
    pub lives: Vec<Life>,
    pub parts: Parts,
    pub allocator: Option<String>,
    /// A peak that was given back.
    pub spike: Option<Culprit>,
    /// By the sampler.
    pub peak: Option<Peak>,
    /// The most growth first.
    pub work: Vec<WorkTotals>,
    /// What belongs to no one cause.
    pub advice: Vec<Advice>,
    /// A master that did too little to be judged.
    pub is_supervisor: bool,
    /// Only a recording knows these.
    pub lifetime: Option<Lifetime>,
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

    /// Dumps know nothing of RSS, so they can show a leak, but not health.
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

    fn new(mut processes: Vec<ProcessDiagnosis>, notes: Vec<String>) -> Self {
        let longest =
            processes.iter().flat_map(|it| &it.lives).map(|it| it.span).fold(0.0, f64::max);
        processes.order_by_key(|it| {
            let is_passing =
                it.kind == Kind::Unknown && it.lives.iter().all(|life| is_brief(life, longest));
            (is_passing, Reverse((it.kind, it.last_rss_bytes)))
        });
        Self { processes, server: None, history: History::default(), interpretation: None, notes }
    }
}

/// The worst diagnosis of these processes, unless that is `healthy` or `unknown`.
pub fn trouble_in(processes: &[ProcessLog]) -> Option<&'static str> {
    let kinds = processes.iter().map(|it| ProcessDiagnosis::of_samples("", &it.samples).kind);
    kinds.max().filter(|&kind| kind > Kind::Unknown).map(Kind::name)
}

/// That too little is known of a short life casts no doubt on a long one.
fn is_brief(life: &Life, longest: f64) -> bool {
    2.0 * life.span < longest
}

impl ProcessDiagnosis {
    pub fn of_samples(name: &str, samples: &[Sample]) -> Self {
        Self::of_log(name, samples, 0)
    }

    /// Nobody knows whose the `unread_lines` of the log were, so they count against each of its processes.
    fn of_log(name: &str, samples: &[Sample], unread_lines: u64) -> Self {
        let is_log_damaged = unread_lines as f64 > UNREAD_SHARE * samples.len() as f64;
        let mut diagnosis = Self::with_sizes(name, samples);
        let last = samples.iter().rfind(|it| it.rss_bytes.is_some());
        diagnosis.parts = last.map(|it| Parts::of(it, &Measured::default())).unwrap_or_default();
        let judge = |samples: &[Sample]| {
            Life::of(&Facts { is_log_damaged, ..Facts::of_samples(samples) }, samples)
        };
        diagnosis.adopt(lives(samples).into_iter().map(judge).collect(), None);
        if let lives @ [_, _, ..] = &diagnosis.lives[..] {
            let latest = Vec::from_iter(
                lives[lives.len().saturating_sub(6)..].iter().map(|it| it.kind().name()),
            );
            let times = counted(lives.len() as u64 - 1, "time");
            diagnosis.evidence.push(format!(
                "it restarted, or gave much back at once, {times}; the latest lives, each judged alone: {}",
                latest.join(", ")
            ));
        }
        diagnosis
    }

    /// Takes the diagnosis and the causes of the worst of these lives.
    fn adopt(&mut self, lives: Vec<Life>, leaks: Option<&Leaks>) {
        self.lives = lives;
        let Some(life) = self.worst_life().map(|at| &self.lives[at]) else { return };
        let findings = life.judgement.findings.causes.iter();
        self.causes = findings.map(|it| Cause::new(it, life, leaks)).collect();
        (self.kind, self.evidence) = (life.kind(), life.evidence());
        let is_covered = self.has_cause(CauseKind::Bloat) || self.has_cause(CauseKind::Uncollected);
        let spike = life.judgement.outline.spike.filter(|_| !is_covered);
        self.spike = spike.map(|(at, peak)| life.culprit(peak, Outcome::GivenBack, (at, at)));
    }

    pub fn has_cause(&self, kind: CauseKind) -> bool {
        self.causes.iter().any(|it| it.kind() == kind)
    }

    /// `None` if there is none, or if more has grown for a reason that is not known.
    pub fn main_cause(&self) -> Option<&Cause> {
        let life = self.worst_life().map(|at| &self.lives[at]);
        let unexplained = life.and_then(|it| it.judgement.findings.unexplained);
        self.causes
            .first()
            .filter(|it| unexplained.is_none_or(|rest| rest.bytes <= it.finding.bytes))
    }

    /// The rate of what keeps growing, with a known cause or without.
    pub fn bytes_per_hour(&self) -> Option<u64> {
        let unexplained =
            self.worst_life().and_then(|at| self.lives[at].judgement.findings.unexplained);
        let rates = self.causes.iter().map(|it| it.finding.bytes_per_hour);
        rates.chain(unexplained.map(|it| it.bytes_per_hour)).flatten().reduce(u64::saturating_add)
    }

    /// The steps of all its causes, and its spike.
    pub fn culprits(&self) -> impl Iterator<Item = &Culprit> {
        self.causes.iter().flat_map(|it| &it.culprits).chain(&self.spike)
    }

    /// With that of each cause.
    pub fn all_evidence(&self) -> Vec<String> {
        self.evidence.iter().chain(self.causes.iter().map(|it| &it.evidence)).cloned().collect()
    }

    pub fn all_advice(&self) -> impl Iterator<Item = &Advice> {
        self.causes.iter().flat_map(|it| &it.advice).chain(&self.advice)
    }

    /// Its place in `lives`; of equals the longest.
    pub fn worst_life(&self) -> Option<usize> {
        let longest = self.lives.iter().map(|it| it.span).fold(0.0, f64::max);
        // In a brief life, the warm-up would pass for growth.
        let counting = self.lives.iter().enumerate().filter(|(_, it)| {
            !is_brief(it, longest) || matches!(it.kind(), Kind::Leak | Kind::Bloat)
        });
        counting
            .max_by(|(_, a), (_, b)| a.kind().cmp(&b.kind()).then(a.span.total_cmp(&b.span)))
            .map(|it| it.0)
    }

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
