//! Why is this process big? `docs/diagnose.md` explains the method.
//!
//! `lives` cuts a log at restarts, and `shape` judges each life by its curves and its `steps`. For a
//! recording, `recorded` then holds that against the dumps and the `parts` of RSS, `culprit` names
//! the work behind a step, `kill` that at a kill, and `server` adds up the processes. `advice` says what to do.

mod advice;
mod culprit;
mod kill;
mod lives;
mod parts;
mod recorded;
mod server;
pub mod shape;
mod steps;

pub use advice::Advice;
pub use culprit::{Culprit, Outcome};
pub use kill::Kill;
pub use lives::lives;
pub use parts::{Part, Parts};
pub use server::Server;

use std::cmp::Reverse;

use super::leaks::{Leaks, Verdict};
use crate::memory_log::{MemoryLog, ProcessLog, Sample};
use crate::recording::{Lifetime, WorkTotals};
use crate::util::units::{self, counted};
use parts::Measured;
use shape::Life;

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
    pub evidence: Vec<String>,
    pub seconds: Option<f64>,
    pub first_rss_bytes: Option<u64>,
    pub last_rss_bytes: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// The last that was measured.
    pub pss_bytes: Option<u64>,
    pub private_bytes: Option<u64>,
    pub swap_bytes: u64,
    /// Pages that it shared with its parent at first, if they are many.
    pub unshared_bytes: u64,
    /// Whether `leaks` has a holder to show.
    pub has_suspect: bool,
    /// Between its restarts, oldest first. The one that was judged worst gives `kind`.
    pub lives: Vec<Life>,
    pub parts: Parts,
    pub allocator: Option<String>,
    /// The biggest steps and spikes of memory, each with its cause where that is known.
    pub culprits: Vec<Culprit>,
    /// The most growth first.
    pub work: Vec<WorkTotals>,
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
            let mut diagnosis = ProcessDiagnosis::of_samples(name, &process.samples);
            diagnosis.advice = advice::without_recording(diagnosis.kind);
            diagnosis
        };
        Self::new(log.processes.iter().map(of_process).collect(), log.notes.clone())
    }

    /// Dumps know nothing of RSS, so they can show a leak, but not health.
    pub fn of_dumps(leaks: &Leaks) -> Self {
        let kind = if leaks.verdict == Verdict::Leak { Kind::Leak } else { Kind::Unknown };
        let mut evidence = vec![recorded::verdict_in_words(leaks)];
        evidence.extend(leaks.live_bytes.last().map(|&it| {
            format!(
                "live Ruby objects take {}; dumps do not show the rest of RSS",
                units::bytes(it)
            )
        }));
        let advice = advice::of_dumps(leaks);
        let name = leaks.dumps.last().cloned().unwrap_or_default();
        let process =
            ProcessDiagnosis { name, kind, evidence, advice, ..ProcessDiagnosis::default() };
        Self::new(vec![process], leaks.notes.clone())
    }

    fn new(mut processes: Vec<ProcessDiagnosis>, notes: Vec<String>) -> Self {
        let longest =
            processes.iter().flat_map(|it| &it.lives).map(|it| it.span).fold(0.0, f64::max);
        processes.sort_by_key(|it| {
            let is_passing =
                it.kind == Kind::Unknown && it.lives.iter().all(|life| is_brief(life, longest));
            (is_passing, Reverse((it.kind, it.last_rss_bytes)))
        });
        Self { processes, server: None, history: History::default(), notes }
    }
}

/// That too little is known of a short life casts no doubt on a long one.
fn is_brief(life: &Life, longest: f64) -> bool {
    2.0 * life.span < longest
}

impl ProcessDiagnosis {
    pub fn of_samples(name: &str, samples: &[Sample]) -> Self {
        let mut diagnosis = Self { name: name.to_owned(), ..Self::default() };
        let [first, .., last] = samples else {
            diagnosis.evidence.push("there are too few samples; a trend needs eight".to_owned());
            diagnosis.note_sizes(samples);
            return diagnosis;
        };
        diagnosis.seconds =
            last.seconds.zip(first.seconds).map(|(to, from)| to - from).filter(|&it| it > 0.0);
        diagnosis.lives = lives(samples).into_iter().map(Life::of).collect();
        diagnosis.note_sizes(samples);
        let Some(life) = diagnosis.worst_life().map(|at| &diagnosis.lives[at]) else {
            return diagnosis;
        };
        diagnosis.kind = life.kind;
        diagnosis.evidence = life.levels.iter().cloned().chain([life.reason.to_owned()]).collect();
        diagnosis.culprits = Culprit::all(life);
        if let lives @ [_, _, ..] = &diagnosis.lives[..] {
            let latest = Vec::from_iter(
                lives[lives.len().saturating_sub(6)..].iter().map(|it| it.kind.name()),
            );
            let times = counted(lives.len() as u64 - 1, "time");
            diagnosis.evidence.push(format!(
                "it restarted {times}; the latest lives, each judged alone: {}",
                latest.join(", ")
            ));
        }
        diagnosis
    }

    /// Its place in `lives`; of equals the longest.
    pub fn worst_life(&self) -> Option<usize> {
        let longest = self.lives.iter().map(|it| it.span).fold(0.0, f64::max);
        // In a brief life, the warm-up would pass for growth.
        let counting = self.lives.iter().enumerate().filter(|(_, it)| {
            !is_brief(it, longest) || matches!(it.kind, Kind::Leak | Kind::Bloat)
        });
        counting
            .max_by(|(_, a), (_, b)| a.kind.cmp(&b.kind).then(a.span.total_cmp(&b.span)))
            .map(|it| it.0)
    }

    fn note_sizes(&mut self, samples: &[Sample]) {
        let last = samples.iter().rev().find(|it| it.rss_bytes.is_some());
        self.first_rss_bytes = samples.iter().find_map(|it| it.rss_bytes);
        self.last_rss_bytes = last.and_then(|it| it.rss_bytes);
        self.peak_rss_bytes =
            samples.iter().filter_map(|it| it.rss_bytes.max(it.peak_rss_bytes)).max();
        self.swap_bytes = last.map_or(0, |it| it.swap_bytes);
        let shared = samples.iter().rev().find(|it| it.pss_bytes > 0);
        (self.pss_bytes, self.private_bytes) =
            (shared.map(|it| it.pss_bytes), shared.map(|it| it.private_bytes));
        self.parts = last.map(|it| Parts::of(it, &Measured::default())).unwrap_or_default();
    }
}
