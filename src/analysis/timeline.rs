//! The memory of all the processes of a recording on one clock, with the restarts, the kills and the
//! sudden rises. It judges nothing itself: the marks come from each process's diagnosis.

use super::curve::Point;
use super::diagnosis::{Culprit, Outcome};
use super::judged_recording::{JudgedProcess, JudgedRecording};
use crate::memory_log::Sample;
use crate::recording::Ending;

/// Every time in it is in Unix seconds.
#[derive(Debug)]
pub struct Timeline {
    /// In the recording's order, so the first is the one that the diagnosis is about.
    pub processes: Vec<ProcessMemory>,
    /// When `record` was started again, or a server replaced itself with `exec`. Oldest first.
    pub restarts: Vec<f64>,
}

#[derive(Debug)]
pub struct ProcessMemory {
    pub name: String,
    /// Times and the RSS then, oldest first. It is empty if RSS was never measured.
    pub rss: Vec<Point>,
    /// Whether only the first and the last sample were read, as for an old process of a long recording.
    pub has_only_ends: bool,
    pub marks: Vec<Mark>,
}

/// Something that happened to a process, with its place on the curve of that process.
#[derive(Debug)]
pub struct Mark {
    pub event: Event,
    pub at: Point,
    /// The request or job that was running, if that is known.
    pub work: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    Kill,
    /// Memory rose by this many bytes at once.
    Rise(u64),
    /// Memory went up briefly, too little to count as a cause.
    Spike,
}

impl Timeline {
    pub fn of(recording: &JudgedRecording) -> Self {
        Self {
            processes: recording.processes.iter().map(ProcessMemory::of).collect(),
            restarts: restarts(&recording.processes),
        }
    }

    /// The first and the last time at which anything was measured. `None` if nothing was.
    pub fn period(&self) -> Option<(f64, f64)> {
        let times = self.points().map(|(time, _)| time);
        Some((times.clone().reduce(f64::min)?, times.reduce(f64::max)?))
    }

    pub fn highest_rss(&self) -> f64 {
        self.points().map(|(_, rss)| rss).fold(0.0, f64::max)
    }

    fn points(&self) -> impl Iterator<Item = Point> + Clone {
        self.processes.iter().flat_map(|process| process.rss.iter().copied())
    }
}

impl ProcessMemory {
    fn of(process: &JudgedProcess) -> Self {
        let (recorded, diagnosis) = (&process.recorded, &process.diagnosis);
        let rss = rss_with_peaks(recorded.samples(), !recorded.is_outline);
        let kill = rss.last().filter(|_| recorded.was_killed()).map(|&at| Mark {
            event: Event::Kill,
            at,
            work: diagnosis.kill.as_ref().and_then(|kill| kill.work.clone()),
        });
        let rises = diagnosis.culprits().filter_map(|rise| mark_of_rise(rise, &rss));
        // The kill stands for the rise that ended in it.
        let killed_at = kill.as_ref().map(|kill| kill.at.0);
        let rises = rises.filter(|rise| Some(rise.at.0) != killed_at);
        Self {
            name: recorded.name(),
            marks: kill.into_iter().chain(rises).collect(),
            has_only_ends: recorded.is_outline,
            rss,
        }
    }
}

/// A peak can come and go between two samples. The kernel remembers the highest RSS, so where that
/// has risen above all that was sampled, it is added just before the sample that tells of it.
///
/// That takes the whole log (`has_all_samples`), since otherwise the peak could have been at any time.
fn rss_with_peaks(samples: &[Sample], has_all_samples: bool) -> Vec<Point> {
    let (mut points, mut highest) = (Vec::new(), None);
    for sample in samples {
        let Some((time, rss)) = sample.seconds.zip(sample.rss_bytes) else { continue };
        let peak = sample.highest_rss().unwrap_or(rss);
        // The first sample's peak is from before the recording.
        if has_all_samples && peak > rss && highest.is_some_and(|highest| peak > highest) {
            points.push((time, peak as f64));
        }
        points.push((time, rss as f64));
        highest = highest.max(Some(peak));
    }
    points
}

/// `None` for a rise in the fork of one job, which is not on the curve of the process itself.
fn mark_of_rise(rise: &Culprit, rss: &[Point]) -> Option<Mark> {
    let event = match rise.outcome {
        Outcome::EndedWithFork => return None,
        Outcome::GivenBack => Event::Spike,
        _ => Event::Rise(rise.bytes),
    };
    let time = rise.time?;
    let distance = |point: &&Point| (point.0 - time).abs();
    let nearest = rss.iter().min_by(|a, b| distance(a).total_cmp(&distance(b)))?;
    Some(Mark { event, at: *nearest, work: rise.work.as_ref().map(|(name, _)| name.clone()) })
}

fn restarts(processes: &[JudgedProcess]) -> Vec<f64> {
    let recorded = processes.iter().map(|process| &process.recorded);
    let runs = recorded.clone().map(|it| it.description.run_ms);
    let first_run = runs.clone().min();
    let execs = recorded
        .filter(|it| it.description.ending == Some(Ending::Exec))
        .map(|it| it.last_seen_ms());
    let mut times_ms = Vec::from_iter(runs.filter(|&run| Some(run) != first_run).chain(execs));
    times_ms.sort_unstable();
    times_ms.dedup();
    times_ms.into_iter().map(|time_ms| time_ms as f64 / 1e3).collect()
}
