//! Memory and the collector over time, in one life of one process. The judgement is that of `diagnosis`.

pub use super::curve::Point;
use super::curve::{Shape, survivors};
use super::diagnosis::{
    CauseKind, Diagnosis, History, Kind, Life, ProcessDiagnosis, lives, moments, series,
};
use super::thresholds::{FEWEST_SAMPLES, WARM_UP};
use crate::memory_log::{Interpretation, MemoryLog, ProcessLog, Sample};
use crate::recording::RecordedProcess;
use crate::select::grouping::ranked;
use crate::util::shell;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrendVerdict {
    Leak,
    Native,
    Plateau,
    Unknown,
}

impl TrendVerdict {
    /// The diagnosis in the words of `trend`, which are about where the curves are heading.
    fn of(diagnosis: &ProcessDiagnosis, life: &Life, samples: usize) -> Self {
        let outline = &life.judgement.outline;
        let are_objects_level = outline.objects == Some(Shape::Level);
        let has_settled = outline.steps.iter().all(|it| it.to.0 < (1.0 - WARM_UP) * life.span)
            && !outline.is_growing()
            && outline.objects.is_none_or(|_| are_objects_level)
            && diagnosis.kill.is_none();
        let has_only_objects = outline.memory_levels.is_none() && samples >= FEWEST_SAMPLES;
        let has_any = |kinds: &[CauseKind]| kinds.iter().any(|&it| diagnosis.has_cause(it));
        match diagnosis.kind {
            _ if has_any(&[CauseKind::Leak]) => Self::Leak,
            _ if has_any(&[CauseKind::Native, CauseKind::Fragmentation]) => Self::Native,
            Kind::Growth if are_objects_level && outline.is_growing() => Self::Native,
            _ if diagnosis.has_suspect => Self::Unknown,
            Kind::Healthy => Self::Plateau,
            Kind::Bloat if has_settled => Self::Plateau,
            Kind::Unknown if has_only_objects && are_objects_level => Self::Plateau,
            _ => Self::Unknown,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Native => "native",
            Self::Plateau => "plateau",
            Self::Unknown => "unknown",
        }
    }
}

#[derive(Debug)]
pub struct Trend {
    pub verdict: TrendVerdict,
    pub evidence: Vec<String>,
    /// Whether moments are seconds since the first sample, as opposed to samples.
    pub has_clock: bool,
    /// When the first sample was taken, in Unix seconds. Only a recording is sure of that, since
    /// a log may not say in which time zone it was written.
    pub unix_start: Option<f64>,
    pub samples: Vec<(f64, Sample)>,
    pub rss: Vec<Point>,
    pub is_rss_peak: bool,
    pub live: Vec<Point>,
    /// What collections found alive, which is what is judged.
    pub survivors: Vec<Point>,
    pub collections: Collections,
    /// For a recording, the command that names a leak.
    pub next_command: Option<String>,
    pub history: History,
    /// For a log.
    pub interpretation: Option<Interpretation>,
    pub notes: Vec<String>,
}

/// During the log.
#[derive(Debug, Default)]
pub struct Collections {
    pub all: Option<u64>,
    pub major: Option<u64>,
    pub forced: Option<u64>,
    pub milliseconds: Option<f64>,
    pub longest_pause_ms: Option<f64>,
    pub causes: Vec<(String, u64)>,
    pub major_causes: Vec<(String, u64)>,
}

impl Trend {
    /// Of the process that `diagnose` finds worst.
    pub fn of_log(log: &MemoryLog) -> Self {
        let worst = Diagnosis::of_log(log).processes.swap_remove(0);
        let process =
            log.processes.iter().find(|it| it.name == worst.name).unwrap_or(&log.processes[0]);
        let mut trend = Self::of(process, &worst);
        trend.notes.clone_from(&log.notes);
        trend.interpretation = Some(log.interpretation.clone());
        if let count @ 2.. = log.processes.len() {
            trend.notes.push(format!(
                "of {count} processes, this is the worst, {}; `heapscope diagnose` lists all",
                process.name
            ));
        }
        trend
    }

    pub fn of_recorded(process: &RecordedProcess, diagnosis: &ProcessDiagnosis) -> Self {
        let mut trend = Self::of(&process.log.curves, diagnosis);
        let start = trend.samples.first().and_then(|(_, sample)| sample.seconds);
        trend.unix_start = start.filter(|_| trend.has_clock);
        let command = if trend.verdict == TrendVerdict::Leak { "leaks" } else { "diagnose" };
        let command =
            format!("heapscope {command} {}", shell::word(&process.path.to_string_lossy()));
        trend.next_command = Some(command).filter(|_| trend.verdict != TrendVerdict::Plateau);
        trend
    }

    fn of(log: &ProcessLog, diagnosis: &ProcessDiagnosis) -> Self {
        let worst = diagnosis.worst_life();
        let own = worst.and_then(|at| lives(&log.samples).get(at).copied()).unwrap_or(&log.samples);
        let (samples, has_clock) = moments(own);
        let (rss, live) =
            (series(&samples, |it| it.rss_bytes), series(&samples, |it| it.live_slots));
        let verdict = |at: usize| TrendVerdict::of(diagnosis, &diagnosis.lives[at], own.len());
        Self {
            verdict: worst.map_or(TrendVerdict::Unknown, verdict),
            evidence: diagnosis.all_evidence(),
            has_clock,
            unix_start: None,
            rss,
            is_rss_peak: log.is_rss_peak,
            live,
            survivors: survivors(&samples).0,
            samples: samples.into_iter().map(|(at, it)| (at, *it)).collect(),
            collections: Collections::of(log, own),
            next_command: None,
            history: History::default(),
            interpretation: None,
            notes: Vec::new(),
        }
    }
}

impl Collections {
    fn of(log: &ProcessLog, samples: &[Sample]) -> Self {
        let Some((first, last)) = samples.first().zip(samples.last()) else {
            return Self::default();
        };
        let during =
            |value: fn(&Sample) -> Option<u64>| Some(value(last)?.saturating_sub(value(first)?));
        Self {
            all: during(|it| it.collections),
            major: during(|it| it.major_collections),
            forced: during(|it| it.forced_collections),
            milliseconds: last.gc_ms.zip(first.gc_ms).map(|(last, first)| (last - first).max(0.0)),
            longest_pause_ms: log.pauses.iter().copied().reduce(f64::max),
            causes: ranked(log.causes.clone()),
            major_causes: ranked(log.major_causes.clone()),
        }
    }
}
