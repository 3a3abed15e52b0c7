//! A *culprit* is one rise of memory, with the request or job and the line that are blamed for it.
//!
//! This file names them for a process that was recorded without the sampler; `sampled::naming` does
//! so with it. The evidence here is *surges*: each time RSS jumps to a new height, the recorder's
//! agent notes a backtrace of the threads that took part, with their share of the jump.

use crate::analysis::sampled::Line;
use crate::recording::{RecordedProcess, Surge};
use crate::ruby::Sources;
use crate::select::grouping::ranked;
use crate::select::place::{Place, own_line};

/// How far apart two records of the same event can be. The log's sample, the end of a request and a
/// backtrace are each noted up to a poll or two late.
const LEEWAY_SECONDS: f64 = 0.5;
/// A request or job with a smaller percentage of the CPU time may only have run beside the real
/// cause.
const SURE_PERCENT: u64 = 75;

/// How memory rose, and what became of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// It rose suddenly, and the process stayed that large.
    Stayed,
    /// One long request or job took it bit by bit, and the process stayed that large.
    StayedAfterLongRun,
    /// It was a spike that was given back, and that is not listed as a cause. The culprit's `bytes`
    /// are then the whole size of the process at the spike, and not the rise.
    GivenBack,
    /// It was given back, but is listed as a cause, since the sampler saw what it was.
    Peak,
    /// It was taken in the fork for one job, and was freed when that fork ended.
    EndedWithFork,
    /// The process was killed before the request or job had ended.
    Fatal,
}

impl Outcome {
    /// Whether the process still had the memory at its end.
    pub fn has_stayed(self) -> bool {
        matches!(self, Self::Stayed | Self::StayedAfterLongRun | Self::Fatal)
    }
}

/// The line that is blamed for a rise.
#[derive(Clone, Debug)]
pub struct Spot {
    pub place: Place,
    /// Whether the thread had already gone on to wait, as for the next rows from the database. The
    /// memory was then taken near this line, and not on it.
    pub is_near: bool,
}

/// One rise of memory, and what is blamed for it.
#[derive(Debug)]
pub struct Culprit {
    /// The size of the rise, except under [`Outcome::GivenBack`].
    pub bytes: u64,
    pub outcome: Outcome,
    /// When it began and ended: in seconds since the life's first sample if `has_clock`, and
    /// otherwise as indices of samples.
    pub moments: (f64, f64),
    pub has_clock: bool,
    /// When it ended, in seconds by the log's own clock. In a recording that is Unix time.
    pub time: Option<f64>,
    /// The request or job, and its percentage of the CPU time meanwhile if that is known.
    pub work: Option<(String, Option<u64>)>,
    /// The line under which most of the rise came.
    pub line: Option<Spot>,
    /// The lines that allocated most of it according to the sampler, the biggest first. If there
    /// are any, `line` is the place of the first.
    pub lines: Vec<Line>,
}

impl Culprit {
    /// Whether its request or job had so much of the CPU time that no other is likely to be the
    /// cause.
    pub fn is_work_certain(&self) -> bool {
        matches!(self.work, Some((_, Some(SURE_PERCENT..))))
    }

    /// Fills in `line`, and `work` where that is not yet known, from the surges of the process.
    pub(super) fn name_by_surges(
        &mut self,
        process: &RecordedProcess,
        line_at_kill: Option<&Spot>,
        sources: &Sources<'_>,
    ) {
        let work = self.work.as_ref().map(|it| &it.0);
        match self.outcome {
            Outcome::EndedWithFork => {
                let fork = process.work.forks.heaviest.iter().find(|it| it.work.as_ref() == work);
                self.line =
                    fork.and_then(|it| busiest_line(&Vec::from_iter(&it.surges), work, sources));
            }
            Outcome::Fatal => self.line = line_at_kill.cloned(),
            Outcome::StayedAfterLongRun => {
                self.line = busiest_line(&Vec::from_iter(&process.work.surges), work, sources);
            }
            Outcome::Stayed | Outcome::GivenBack | Outcome::Peak => {
                self.name_by_time(process, sources);
            }
        }
    }

    /// Whether `surge` was noted after this rise, and yet includes at least half of it.
    ///
    /// That happens for two reasons. The agent notes a jump only when its thread gets a turn. And a
    /// step ends at the level that stayed, which a job can pass seconds before it reaches its
    /// height.
    fn was_noted_late_as(&self, surge: &Surge, process: &RecordedProcess) -> bool {
        let noted = Some(surge.time_ms as f64 / 1e3 + LEEWAY_SECONDS);
        let began_at_bytes = highest_rss_until(process, noted).saturating_sub(surge.bytes);
        noted > self.time
            && began_at_bytes.saturating_add(self.bytes / 2)
                <= highest_rss_until(process, self.time)
    }

    /// Blames the request or job, and the line, that were active at the time of the rise.
    fn name_by_time(&mut self, process: &RecordedProcess, sources: &Sources<'_>) {
        let Some(end) = self.time else { return };
        let took = self.moments.1 - self.moments.0;
        let leeway = LEEWAY_SECONDS + if self.outcome == Outcome::Stayed { took } else { 10.0 };
        let is_then =
            |time_ms: u64| (end - took - leeway..=end + leeway).contains(&(time_ms as f64 / 1e3));
        let is_of_rise = |it: &&Surge| is_then(it.time_ms) || self.was_noted_late_as(it, process);
        let surges = Vec::from_iter(process.work.surges.iter().filter(is_of_rise));
        let running = ranked(surges.iter().filter_map(|it| Some((it.work.as_ref()?, weight(it)))));
        // A run's own rise is recorded when it ends, which for a long job is long after the step.
        // So a run fits if it ended at that time, or if a surge shows that it was running then.
        let steps = process.work.units.iter().filter_map(|unit| Some((&unit.name, unit.step?)));
        let fitting = steps.filter(|(name, step)| {
            (is_then(step.time_ms) || running.iter().any(|it| it.0 == *name))
                && step.own_bytes() >= self.bytes / 5
        });
        let ended = fitting
            .max_by_key(|it| it.1.own_bytes())
            .map(|(name, step)| (name.clone(), Some(step.percent)));
        // The pages that a thread touched are better evidence than its share of the CPU time, so a
        // run is not blamed if the measured surges point to another.
        let measured = Vec::from_iter(surges.iter().copied().filter(|it| it.is_measured));
        let ended = ended.filter(|(name, _)| busiest_work(&measured).is_none_or(|it| it == *name));
        self.work = ended.or_else(|| Some((busiest_work(&surges)?, None)));
        self.line = busiest_line(&surges, self.work.as_ref().map(|it| &it.0), sources);
    }
}

/// The highest RSS in the log up to the Unix time `seconds`.
fn highest_rss_until(process: &RecordedProcess, seconds: Option<f64>) -> u64 {
    let until_then = process.samples().iter().take_while(|it| it.seconds <= seconds);
    until_then.filter_map(|it| it.rss_bytes).max().unwrap_or(0)
}

/// The bytes of a surge, capped so that no sum overflows, whatever the recording says.
fn weight(surge: &Surge) -> u64 {
    surge.bytes.min(1 << 48)
}

/// The request or job that has most of the bytes of these surges.
pub(super) fn busiest_work(surges: &[&Surge]) -> Option<String> {
    let running = ranked(surges.iter().filter_map(|it| Some((it.work.as_ref()?, weight(it)))));
    running.first().map(|it| it.0.clone())
}

/// The line that has most of the bytes of the surges under `work`. Only surges that were measured
/// by the pages that a thread touched count.
///
/// A running thread was on the very line that took the memory. So threads that had gone on to wait
/// are used only if there is no running one.
pub(super) fn busiest_line(
    surges: &[&Surge],
    work: Option<&String>,
    sources: &Sources<'_>,
) -> Option<Spot> {
    let own = surges.iter().filter(|it| it.is_measured && it.work.as_ref() == work);
    let is_near = own.clone().all(|it| it.is_waiting);
    let lines = Vec::from_iter(own.filter(|it| it.is_waiting == is_near).filter_map(|it| {
        Some((own_line(&Place::all(&it.backtrace, sources))?.clone(), weight(it)))
    }));
    let (site, _) = *ranked(lines.iter().map(|(place, bytes)| (&place.site, *bytes))).first()?;
    let (place, _) = lines.iter().find(|it| it.0.site == *site)?;
    Some(Spot { place: place.quoted(sources), is_near })
}
