//! Does the process grow over time, and is that in Ruby's objects? `docs/capturing.md` has the rules.

use std::path::Path;

use super::leaks::{Judged, Verdict};
use crate::memory_log::{GcLog, Sample};
use crate::recording;
use crate::select::grouping::ranked;
use crate::util::shell;
use crate::util::units::{self, counted};

const FEWEST_SAMPLES: usize = 8;
/// This share of the log is warm-up, and is not judged.
const WARM_UP: f64 = 0.2;
/// Bounds on late growth over early growth, as for a series of dumps.
const LEVELLED: f64 = 0.4;
const STEADY: f64 = 0.6;
/// Less growth than this share of the level, or than this amount, is noise. RSS creeps for long
/// after the objects have levelled off, as malloc and the tracer's table settle.
const SLOT_NOISE: (f64, f64) = (0.02, 500.0);
const RSS_NOISE: (f64, f64) = (0.04, 6e6);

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

/// A moment, and a value then.
pub type Point = (f64, f64);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
    Level,
    Unclear,
    Growing,
}

/// A series in the three parts of its time after the warm-up.
struct Course {
    shape: Shape,
    levels: [f64; 3],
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

/// The best measure of live objects that the log has, and whether it is free of old garbage or
/// nothing better can be known.
fn survivors(samples: &[(f64, Sample)]) -> (Vec<Point>, bool) {
    let has_marks = samples.iter().any(|(_, it)| it.marked_slots.is_some());
    let point = |(at, sample): &(f64, Sample)| {
        let slots =
            if has_marks { sample.marked_slots.min(sample.live_slots) } else { sample.live_slots };
        Some((*at, slots? as f64))
    };
    let after_major =
        samples.windows(2).filter(|pair| pair[0].1.major_collections < pair[1].1.major_collections);
    let certain = without_dips(after_major.filter_map(|pair| point(&pair[1])).collect());
    let span = samples[samples.len() - 1].0;
    if Course::of(&certain, span, SLOT_NOISE).is_some() {
        return (certain, true);
    }
    let is_unknowable = samples.iter().all(|(_, it)| it.major_collections.is_none());
    // A growing heap is collected in full only each time that it has doubled.
    let late = certain.iter().rev().take(2).collect::<Vec<_>>();
    let is_confirmed =
        matches!(late[..], [last, before] if last.0 >= 0.4 * span && last.1 > 1.2 * before.1);
    let all: Vec<Point> = samples.iter().filter_map(point).collect();
    (if has_marks { without_dips(all) } else { all }, is_unknowable || is_confirmed)
}

/// A sample taken while the collector is marking has only part of the count.
fn without_dips(points: Vec<Point>) -> Vec<Point> {
    let is_dip = |index: usize| {
        let neighbours = [index.checked_sub(1), Some(index + 1)]
            .into_iter()
            .flatten()
            .filter_map(|it| points.get(it));
        index > 0
            && neighbours
                .map(|it| it.1)
                .reduce(f64::min)
                .is_some_and(|lowest| points[index].1 < 0.95 * lowest)
    };
    (0..points.len()).filter(|&index| !is_dip(index)).map(|index| points[index]).collect()
}

impl Course {
    /// Each part's level is its lowest point, since garbage only ever adds to it.
    fn of(points: &[Point], span: f64, (share, amount): (f64, f64)) -> Option<Self> {
        let part = |index: usize| {
            let edge = |index: usize| span * (WARM_UP + (1.0 - WARM_UP) * index as f64 / 3.0);
            let within = points
                .iter()
                .filter(|(at, _)| *at >= edge(index) && (*at < edge(index + 1) || index == 2));
            within.copied().reduce(|lowest, point| if point.1 < lowest.1 { point } else { lowest })
        };
        let [first, second, third] = [part(0)?, part(1)?, part(2)?];
        let rate = |from: Point, to: Point| (to.1 - from.1) / (to.0 - from.0);
        let (noise, pace) = (
            amount.max(share * first.1),
            rate(second, third) / rate(first, second).max(f64::MIN_POSITIVE),
        );
        // A cache that filled during the last part has a level end, which the lowest point misses.
        let end: Vec<Point> = points.iter().copied().filter(|(at, _)| *at >= 0.8 * span).collect();
        let is_flat = |&(_, value): &Point| {
            (value - end[0].1).abs() < 0.1 * rate(first, third) * (span - end[0].0)
        };
        let has_level_end = end.len() >= 2 && end[0].0 < 0.9 * span && end.iter().all(is_flat);
        let shape = match third.1 - second.1 {
            rise if rise < noise / 2.0 || pace <= LEVELLED => Shape::Level,
            _ if has_level_end => Shape::Unclear,
            _ if pace >= STEADY && second.1 - first.1 >= noise / 4.0 => Shape::Growing,
            _ => Shape::Unclear,
        };
        Some(Self { shape, levels: [first.1, second.1, third.1] })
    }

    fn in_words(&self, what: &str, spell: fn(u64) -> String) -> String {
        format!(
            "{what} after the warm-up: {}",
            self.levels.map(|level| spell(level as u64)).join(" → ")
        )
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
