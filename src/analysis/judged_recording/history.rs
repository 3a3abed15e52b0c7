//! Compares each process of a recording with those that ran before it.
//!
//! A process that has just been restarted looks healthy whatever is wrong with its program. So
//! *trouble*, which is a kill or a diagnosis of growth, stays *open* until healthy processes have
//! *outlived* it: they have run for long enough, and worked enough, to have met the same trouble.
//! Until then those later processes are `unknown`, and not `healthy`.

use rustc_hash::FxHashMap;

use super::JudgedProcess;
use crate::analysis::diagnosis::Kind;
use crate::memory_log::Sample;
use crate::util::order::Ordered;
use crate::util::units::{self, counted};

/// To outlive a kill, healthy processes must run this many times as long as the killed one did. The
/// moment of a kill depends on the traffic, so this has a margin.
const AFTER_KILL: f64 = 1.5;
/// The same for a process that grew. Growth shows well before a life ends, so less time will do.
const AFTER_GROWTH: f64 = 0.75;
/// They must also allocate this share of the objects that the troubled process did. Otherwise an
/// idle night would clear a busy day.
const SHARE_OF_WORK: f64 = 0.5;

/// What the comparison needs to know of one process.
#[derive(Clone, Copy)]
struct Life {
    /// Its run: the index of the recording among the inputs, and when the run began.
    run: (usize, u64),
    began_ms: u64,
    ended_ms: u64,
    /// The number of objects that it allocated while it was recorded.
    work: u64,
    /// Whether it has run any request, job or test.
    has_served: bool,
    was_killed: bool,
}

impl Life {
    fn of(process: &JudgedProcess) -> Self {
        let recorded = &process.recorded;
        let work = |at: Option<&Sample>| at.and_then(|it| it.work).unwrap_or(0);
        let samples = recorded.samples();
        Self {
            run: process.run(),
            was_killed: recorded.was_killed(),
            has_served: !recorded.work.units.is_empty(),
            began_ms: recorded.began_ms(),
            ended_ms: recorded.last_sample_ms().unwrap_or(recorded.last_seen_ms()),
            work: work(samples.last()).saturating_sub(work(samples.first())),
        }
    }

    fn milliseconds(self) -> u64 {
        self.ended_ms.saturating_sub(self.began_ms)
    }

    /// Whether this life comes after `earlier` in the same recording. Being of a later run is
    /// enough, since a new run can begin while the one before is still shutting down.
    fn follows(self, earlier: Self) -> bool {
        self.run.0 == earlier.run.0
            && (self.run.1 > earlier.run.1 || self.began_ms >= earlier.ended_ms)
    }
}

/// Sets `is_open_trouble` on each process, and changes `healthy` to `unknown` for those that follow
/// open trouble. Returns sentences on what the processes show together.
pub fn compare_lives(processes: &mut [JudgedProcess]) -> Vec<String> {
    let healthy = Vec::from_iter(processes.iter().filter(|it| is_healthy_worker(it)).map(Life::of));
    for process in &mut *processes {
        let margin = if process.recorded.was_killed() { AFTER_KILL } else { AFTER_GROWTH };
        // If a process's log was not read, too little is known to hold it against newer ones.
        process.is_open_trouble = process.is_trouble()
            && !process.recorded.is_outline
            && !is_outlived(Life::of(process), margin, &healthy);
    }
    let open = processes.iter().filter(|it| it.is_open_trouble);
    let mut open = Vec::from_iter(open.map(|it| (Life::of(it), it.diagnosis.kind)));
    open.order_by_key(|it| it.0.ended_ms);
    for process in processes.iter_mut().filter(|it| is_healthy_worker(it)) {
        let life = Life::of(process);
        if let Some(&(before, _)) = open.iter().rfind(|it| life.follows(it.0)) {
            let what = if before.was_killed { "was killed after" } else { "grew in its" };
            let age = units::duration(before.milliseconds() as f64 / 1e3);
            let reason = format!(
                "it is level so far, but has not yet run and worked long enough: one before it {what} {age}"
            );
            process.diagnosis.withhold_health(reason);
        }
    }
    let grown = open.iter().filter(|it| it.1 > Kind::Unknown).map(|it| it.0);
    Vec::from_iter(growing_back(grown))
}

fn is_healthy_worker(process: &JudgedProcess) -> bool {
    process.diagnosis.kind == Kind::Healthy && !process.diagnosis.is_supervisor
}

/// Whether the `healthy` lives after `trouble` have together run `margin` times as long as it did,
/// and have worked enough.
///
/// Workers run side by side, so each run counts only once, with its longest life. A process that
/// has run no request or job, such as a migration, cannot clear one that has.
fn is_outlived(trouble: Life, margin: f64, healthy: &[Life]) -> bool {
    let mut by_run = FxHashMap::<u64, (u64, u64)>::default();
    for life in
        healthy.iter().filter(|it| it.follows(trouble) && (it.has_served || !trouble.has_served))
    {
        let (milliseconds, work) = by_run.entry(life.run.1).or_default();
        (*milliseconds, *work) = (life.milliseconds().max(*milliseconds), life.work.max(*work));
    }
    let milliseconds: f64 = by_run.values().map(|it| it.0 as f64).sum();
    let work: f64 = by_run.values().map(|it| it.1 as f64).sum();
    milliseconds > margin * trouble.milliseconds() as f64
        && work >= SHARE_OF_WORK * trouble.work as f64
}

/// The sentence that memory grows back after every restart, if two or more lives in a row grew.
/// `grown` are the lives that grew and have not been outlived, in the order in which they ended.
fn growing_back(grown: impl Iterator<Item = Life>) -> Option<String> {
    let mut in_a_row: Vec<Life> = Vec::new();
    for life in grown {
        // A much shorter life is no repeat unless it was killed, since its warm-up can pass for
        // growth.
        let is_repeat = |before: &Life| {
            life.follows(*before)
                && (life.was_killed || life.milliseconds() >= before.milliseconds() / 2)
        };
        if in_a_row.last().is_none_or(is_repeat) {
            in_a_row.push(life);
        }
    }
    let lives = counted(in_a_row.len() as u64, "process");
    (in_a_row.len() > 1).then(|| {
        format!(
            "It grows back after every restart: {lives} in a row grew, so a restart only hides it."
        )
    })
}
