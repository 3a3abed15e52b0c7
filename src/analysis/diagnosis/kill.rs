//! What a killed process was doing at its end, and whether that is why it was large.
//!
//! A request or job that is killed never reports its totals. The evidence is therefore the list of
//! jobs that were running, and the last *surges*: the backtraces that the agent noted each time RSS
//! jumped to a new height.

use super::Kind;
use super::clock::moment_of;
use super::culprit::{self, Spot};
use super::facts::Run;
use crate::analysis::curve::steps::is_big_step;
use crate::analysis::thresholds::ONE_RUN_SHARE;
use crate::memory_log::Sample;
use crate::recording::{RecordedProcess, Surge};
use crate::ruby::Sources;
use crate::util::order::Ordered;

/// Surges belong to one rise if each came within this time of the next.
const SAME_RISE_MS: u64 = 15_000;
/// The recording lists running jobs, but not running requests. A request is taken to have been
/// running at the kill if it had a surge within this time before it.
const RECENT_SURGE_MS: u64 = 3_000;

/// The death of a process that had no warning, as by the OOM killer or a crash in C.
#[derive(Clone, Debug)]
pub struct Kill {
    pub pid: u32,
    /// The process's directory.
    pub path: String,
    /// When it was killed, in Unix milliseconds. If the recorder died too, it is when the process
    /// was last seen.
    pub time_ms: u64,
    pub age_seconds: f64,
    /// The last RSS that was measured.
    pub rss_bytes: Option<u64>,
    /// Whether the recorder died with it, as when a whole container is killed.
    pub is_with_recorder: bool,
    /// The request or job that was making memory rise, or else the only job that was running.
    pub work: Option<String>,
    /// All the jobs that were running, each name once.
    pub running_jobs: Vec<String>,
    /// The line that was taking memory, if one can be blamed.
    pub line: Option<Spot>,
}

/// The RSS of the first sample from that time on, or else the last RSS.
fn rss_at(process: &RecordedProcess, time_ms: u64) -> Option<u64> {
    let since = process.samples().iter().filter(|it| it.seconds >= Some(time_ms as f64 / 1e3));
    since.filter_map(|it| it.rss_bytes).next().or(process.last_rss())
}

fn is_running_job(process: &RecordedProcess, surge: &Surge) -> bool {
    process.work.running_jobs.iter().any(|job| Some(&job.name) == surge.work.as_ref())
}

/// Whether the run of a request or job in which `surge` came is known to have finished.
fn has_ended(process: &RecordedProcess, surge: &Surge) -> bool {
    let totals = process.work.units.iter().find(|it| Some(&it.name) == surge.work.as_ref());
    let has_finished_since = totals.is_some_and(|it| {
        it.kind == "job" || it.step.is_some_and(|step| step.time_ms >= surge.time_ms)
    });
    has_finished_since && !is_running_job(process, surge)
}

/// The surges that led up to the kill, the newest first. There are none if the newest is too old,
/// or if memory rose much further after it, since something else may have caused that.
fn last_surges(process: &RecordedProcess) -> Vec<&Surge> {
    let mut surges =
        Vec::from_iter(process.work.surges.iter().filter(|it| !has_ended(process, it)));
    surges.order_by_key(|it| std::cmp::Reverse(it.time_ms));
    let Some(&newest) = surges.first() else { return surges };
    let is_recent = process.last_seen_ms().saturating_sub(newest.time_ms) <= RECENT_SURGE_MS;
    let (then, last) =
        (rss_at(process, newest.time_ms).unwrap_or(0), process.last_rss().unwrap_or(0));
    if !(is_recent || is_running_job(process, newest))
        || (then as f64) < (1.0 - ONE_RUN_SHARE) * last as f64
    {
        return Vec::new();
    }
    let together =
        surges.chunk_by(|later, earlier| later.time_ms - earlier.time_ms <= SAME_RISE_MS);
    let mut last = together.into_iter().next().unwrap_or_default().to_vec();
    // Keep surges under a request or job apart from those outside any, such as the boot's.
    last.retain(|it| it.work.is_some() == newest.work.is_some());
    last
}

fn running_jobs(process: &RecordedProcess) -> Vec<String> {
    let mut names = Vec::from_iter(process.work.running_jobs.iter().map(|it| it.name.clone()));
    names.sort();
    names.dedup();
    names
}

/// The request or job to blame: the one with most of `surges`, or else the only running job.
fn last_work(process: &RecordedProcess, surges: &[&Surge]) -> Option<String> {
    let mut jobs = running_jobs(process);
    culprit::busiest_work(surges).or_else(|| jobs.pop().filter(|_| jobs.is_empty()))
}

impl Kill {
    /// Describes the kill of a process whose diagnosis is `kind`. A line is named only for bloat:
    /// where memory rose slowly, a thread was on its line by chance.
    pub(super) fn of(process: &RecordedProcess, kind: Kind, sources: &Sources<'_>) -> Self {
        let surges = last_surges(process);
        let work = last_work(process, &surges);
        Self {
            pid: process.description.pid,
            path: process.path.display().to_string(),
            time_ms: process.last_seen_ms(),
            age_seconds: process.lived_ms() as f64 / 1e3,
            rss_bytes: process.last_rss().or(process.peak_rss()),
            is_with_recorder: process.died_with_recorder,
            line: culprit::busiest_line(&surges, work.as_ref(), sources)
                .filter(|_| kind == Kind::Bloat),
            running_jobs: running_jobs(process),
            work,
        }
    }
}

/// The request or job that was making memory rise at the kill, if that is why the process was
/// large.
pub(super) fn fatal_run(process: &RecordedProcess) -> Option<Run> {
    let (surges, rss) = (last_surges(process), process.last_rss()?);
    let work = last_work(process, &surges)?;
    let own = Vec::from_iter(surges.into_iter().filter(|it| it.work.as_ref() == Some(&work)));
    let bytes = match own.first() {
        Some(newest) => newest.run_grew_bytes.max(rise_of_job(process, &work, rss)),
        None => rise_of_job(process, &work, rss),
    };
    let end_ms = process.last_seen_ms();
    let is_fatal = bytes as f64 >= ONE_RUN_SHARE * rss as f64
        && is_big_step(rss.saturating_sub(bytes) as f64, bytes as f64);
    let moments = [own.last().map_or(end_ms, |it| it.time_ms), end_ms];
    let moments = moments.map(|time_ms| moment_of(process, time_ms)).into();
    let bytes = bytes + climb_back_to(process.samples(), rss.saturating_sub(bytes));
    is_fatal.then_some(Run { bytes, moments, work: Some(work) })
}

/// The agent counts a run's growth from the highest RSS before it. If the process had come down
/// from that `level`, the run first had to climb back up to it, and this is by how many bytes.
///
/// Nothing notes when the run began. So this looks back from where the final climb passed `level`,
/// for as long as the rest of the climb took.
fn climb_back_to(samples: &[Sample], level: u64) -> u64 {
    let timed = Vec::from_iter(samples.iter().filter_map(|it| it.seconds.zip(it.rss_bytes)));
    let Some(passed) = timed.iter().rposition(|&(_, rss)| rss <= level) else { return 0 };
    let (passed_at, killed_at) = (timed[passed].0, timed[timed.len() - 1].0);
    let began_at = passed_at - (killed_at - passed_at);
    let Some(first) = timed[..=passed].iter().rposition(|&(time, _)| time <= began_at) else {
        return 0;
    };
    let lowest = timed[first..=passed].iter().map(|&(_, rss)| rss).min().unwrap_or(level);
    // The log's highest RSS and the agent's differ a little, so halfway up to `level` is enough.
    let earlier = samples.iter().filter(|it| it.seconds < Some(began_at));
    let had_come_down =
        earlier.filter_map(Sample::highest_rss).max() > Some(lowest.midpoint(level));
    if had_come_down { level - lowest } else { 0 }
}

/// How much RSS rose since the running job `name` began, or since the last surge of anything else
/// if RSS was higher then. It is 0 if no such job was running.
fn rise_of_job(process: &RecordedProcess, name: &str, last_rss: u64) -> u64 {
    let jobs = process.work.running_jobs.iter().filter(|job| job.name == name);
    let Some(at_begin) = jobs.map(|job| job.rss_bytes).min() else { return 0 };
    let of_others = process.work.surges.iter().filter(|it| it.work.as_deref() != Some(name));
    let after_others = of_others.map(|it| it.time_ms).max().and_then(|time_ms| {
        let before = process.samples().iter().rfind(|it| it.seconds <= Some(time_ms as f64 / 1e3));
        before?.rss_bytes
    });
    last_rss.saturating_sub(at_begin.max(after_others.unwrap_or(0)))
}
