//! Does the process grow over time, and is that in Ruby's objects? `docs/capturing.md` has the rules.

use std::path::Path;

pub use super::course::Point;
use super::course::{Course, RSS_NOISE, SLOT_NOISE, Shape, survivors};
use super::leaks::{Judged, Verdict};
use crate::memory_log::{GcLog, Sample};
use crate::recording;
use crate::select::grouping::ranked;
use crate::util::shell;
use crate::util::units::{self, counted};

const FEWEST_SAMPLES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TrendVerdict {
    Leak,
    Native,
    Plateau,
    Unknown,
}

impl TrendVerdict {
    pub fn is_growth(self) -> bool {
        matches!(self, Self::Leak | Self::Native)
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
    pub samples: Vec<(f64, Sample)>,
    pub rss: Vec<Point>,
    pub is_rss_peak: bool,
    pub live: Vec<Point>,
    /// What collections found alive, which is what is judged.
    pub survivors: Vec<Point>,
    pub collections: Collections,
    /// For a recording, the command that names a leak.
    pub next_command: Option<String>,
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
    pub fn of(log: &GcLog) -> Self {
        let mut notes = Vec::new();
        let restarts: Vec<usize> = (1..log.samples.len())
            .filter(|&at| log.samples[at].collections < log.samples[at - 1].collections)
            .collect();
        let own = &log.samples[restarts.last().copied().unwrap_or(0)..];
        if !restarts.is_empty() {
            let times = counted(restarts.len() as u64, "time");
            notes.push(format!("the GC count falls {times}, so the log is of several processes, and only its last part is judged; give each process a log of its own"));
        }
        let has_clock = own.iter().all(|it| it.seconds.is_some())
            && own.is_sorted_by(|a, b| a.seconds <= b.seconds)
            && own[0].seconds < own[own.len() - 1].seconds;
        let moment = |(index, sample): (usize, &Sample)| match sample
            .seconds
            .zip(own[0].seconds)
            .filter(|_| has_clock)
        {
            Some((now, first)) => (now - first, *sample),
            None => (index as f64, *sample),
        };
        let samples: Vec<(f64, Sample)> = own.iter().enumerate().map(moment).collect();
        let series = |value: fn(&Sample) -> Option<u64>| {
            Vec::from_iter(samples.iter().filter_map(|(at, it)| Some((*at, value(it)? as f64))))
        };
        let (rss, live) = (series(|it| it.rss_bytes), series(|it| it.live_slots));
        let (survivors, are_certain) = survivors(&samples);
        let span = samples[samples.len() - 1].0;
        let objects = Course::of(&survivors, span, SLOT_NOISE);
        let memory = Course::of(&rss, span, RSS_NOISE);
        let mut evidence = Vec::new();
        evidence.extend(objects.as_ref().map(|it| it.in_words("live objects", units::count)));
        evidence.extend(
            memory.as_ref().map(|it| {
                it.in_words(if log.is_rss_peak { "peak RSS" } else { "RSS" }, units::bytes)
            }),
        );
        let (verdict, reason) = match (objects.map(|it| it.shape), memory.map(|it| it.shape)) {
            _ if samples.len() < FEWEST_SAMPLES => {
                (TrendVerdict::Unknown, "there are too few samples; a trend needs eight")
            }
            (None, _) => (TrendVerdict::Unknown, "the log does not have live slots throughout"),
            (Some(Shape::Growing), _) if are_certain => {
                (TrendVerdict::Leak, "objects that survive full collections keep increasing")
            }
            (Some(Shape::Growing), _) => (
                TrendVerdict::Unknown,
                "no full collection ran late enough to tell live objects from old garbage",
            ),
            (Some(Shape::Unclear), _) => (
                TrendVerdict::Unknown,
                "live objects are increasing, but not evenly; a longer log will tell",
            ),
            (_, Some(Shape::Growing)) => (
                TrendVerdict::Native,
                "memory grows outside Ruby's slots: in a C extension, in malloc's fragments, or in large strings and arrays",
            ),
            (_, Some(Shape::Unclear)) => {
                (TrendVerdict::Unknown, "RSS is rising, but not evenly; a longer log will tell")
            }
            (_, Some(Shape::Level)) => {
                (TrendVerdict::Plateau, "neither is still growing at a steady pace")
            }
            (_, None) => (
                TrendVerdict::Plateau,
                "the log has no RSS, so growth outside Ruby's slots would not show",
            ),
        };
        evidence.push(reason.to_owned());
        let collections = Collections::of(log, own);
        Self {
            verdict,
            evidence,
            has_clock,
            samples,
            rss,
            is_rss_peak: log.is_rss_peak,
            live,
            survivors,
            collections,
            next_command: None,
            notes,
        }
    }

    /// Adds what the dumps of the same process show, so that `trend` never clears what `leaks` does not.
    pub fn with_dumps(mut self, Judged { subject, leaks, .. }: &Judged) -> Self {
        let numbers = leaks.dumps.iter().filter_map(|it| recording::dump_number(Path::new(it)));
        let sizes = Vec::from_iter(numbers.zip(leaks.live_bytes.iter().copied()));
        if let (TrendVerdict::Native, &[first, .., last]) = (self.verdict, &sizes[..]) {
            self.explain_native_growth(first, last);
        }
        let said = match (leaks.verdict, self.verdict, leaks.suspects().first()) {
            (Verdict::Leak, own, Some(suspect)) if own != TrendVerdict::Leak => {
                Some((TrendVerdict::Leak, "a leak", suspect))
            }
            (Verdict::Unknown, TrendVerdict::Plateau, Some(suspect)) => {
                Some((TrendVerdict::Unknown, "what may be a leak", suspect))
            }
            _ => None,
        };
        if let Some((verdict, what, suspect)) = said {
            self.verdict = verdict;
            self.evidence.push(format!("but the dumps show {what}: {}", suspect.title));
        }
        if (leaks.verdict, self.verdict) == (Verdict::None, TrendVerdict::Leak) {
            self.verdict = TrendVerdict::Unknown;
            self.evidence.push("but the dumps show that they are in bounded holders".to_owned());
        }
        let process = subject.process.as_ref().filter(|_| self.verdict != TrendVerdict::Plateau);
        self.next_command = process
            .map(|it| format!("heapscope leaks {}", shell::word(&it.path.to_string_lossy())));
        self
    }

    /// Says whether the dumps, given as their numbers and bytes, account for native growth.
    fn explain_native_growth(&mut self, first: (u64, u64), last: (u64, u64)) {
        let rss =
            |number: u64| self.samples.iter().find(|(_, it)| it.dump == Some(number))?.1.rss_bytes;
        let Some((before, after)) = rss(first.0).zip(rss(last.0)) else { return };
        let (in_process, in_dumps) = (after.saturating_sub(before), last.1.saturating_sub(first.1));
        let meaning = if 2 * in_dumps > in_process {
            "so it is in large strings, arrays or other objects that Ruby knows of, and `heapscope leaks` can name them"
        } else {
            "so it is not in large strings, or anything else that Ruby knows the size of"
        };
        self.evidence.push(format!(
            "from dump {} to dump {}, RSS grew by {} and the dumps' objects by {}, {meaning}",
            first.0,
            last.0,
            units::bytes(in_process),
            units::bytes(in_dumps)
        ));
    }
}

impl Collections {
    fn of(log: &GcLog, samples: &[Sample]) -> Self {
        let (first, last) = (&samples[0], &samples[samples.len() - 1]);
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
