//! Collects what one agent reports of the application's activity: the totals of requests and jobs,
//! the surges of RSS, and what watches saw. `process` feeds it, and has it save `work.json` and
//! `watches.json`.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use super::spool::Mailbox;
use crate::recording::{self, JobFork, RunningJob, Surge, Watch, WorkLog, WorkTotals};

/// Only this many of the latest watches are kept.
const MOST_WATCHES: usize = 40;
/// The totals of work are saved again after this share of the process's age, within these bounds.
const SAVING_GAP_SHARE_OF_AGE: f64 = 0.05;
const SAVING_GAPS: [Duration; 2] = [Duration::from_secs(2), Duration::from_secs(30)];
/// A surge is saved after this shorter gap, since the recorder may be killed along with the
/// process.
const SURGE_SAVING_GAP: Duration = Duration::from_millis(200);

/// The least time between two saves of a file, for a process of this age.
pub fn saving_gap(age: Duration) -> Duration {
    age.mul_f64(SAVING_GAP_SHARE_OF_AGE).clamp(SAVING_GAPS[0], SAVING_GAPS[1])
}

#[derive(Default)]
pub struct Activity {
    work: WorkLog,
    watches: Vec<Watch>,
    /// These three say what has changed since it was last saved.
    has_new_work: bool,
    has_new_surge: bool,
    has_new_watch: bool,
    /// When the work was last saved. `None` has it saved at the next chance.
    work_saved: Option<Instant>,
}

impl Activity {
    pub fn add_work(&mut self, units: Vec<WorkTotals>) {
        units.into_iter().for_each(|unit| self.work.add(unit));
        self.has_new_work = true;
    }

    pub fn add_surges(&mut self, surges: Vec<Surge>) {
        self.work.add_surges(surges);
        (self.has_new_work, self.has_new_surge) = (true, true);
    }

    pub fn add_fork(&mut self, (fork, units): (JobFork, Vec<WorkTotals>)) {
        self.work.add_fork(fork, units);
        self.has_new_work = true;
    }

    pub fn note_running_jobs(&mut self, jobs: Vec<RunningJob>) {
        if jobs != self.work.running_jobs {
            self.work.running_jobs = jobs;
            (self.has_new_work, self.has_new_surge) = (true, true);
        }
    }

    pub fn work(&self) -> &WorkLog {
        &self.work
    }

    pub fn take_work(&mut self) -> WorkLog {
        std::mem::take(&mut self.work)
    }

    /// Drops the counts of runs that were kept for dumps that have been deleted. `stored` has the
    /// numbers of the remaining dumps, in order. A newer dump may still be on its way.
    pub fn forget_deleted_dumps(&mut self, stored: &[u64]) {
        self.work
            .runs_at_dumps
            .retain(|number, _| stored.contains(number) || Some(number) > stored.last());
    }

    /// Notes how often each request or job had run by this dump, so that growth between dumps can
    /// be set against runs.
    pub fn note_dump(&mut self, number: u64) {
        if !self.work.units.is_empty() {
            self.work.note_dump(number);
            (self.has_new_work, self.work_saved) = (true, None);
        }
    }

    /// Takes in a report of a watch. It has all that the watch has seen so far, and so replaces any
    /// earlier report.
    ///
    /// The agent knows the holders only by their position. Their identities come from the file that
    /// the planner left in the mailbox.
    pub fn add_watch(&mut self, mut watch: Watch, mailbox: &Mailbox) {
        let earlier = self.watches.pop_if(|it| it.id == watch.id);
        let Some(planned) = earlier.or_else(|| mailbox.take(&format!("watch-{}", watch.id))?.ok())
        else {
            return;
        };
        for (holder, planned) in watch.holders.iter_mut().zip(planned.holders) {
            (holder.identity, holder.writes) = (planned.identity, planned.writes);
        }
        self.watches.push(watch);
        self.watches.drain(..self.watches.len().saturating_sub(MOST_WATCHES));
        self.has_new_watch = true;
    }

    /// Saves what has changed into the directory `process`. The work is saved only if its gap has
    /// passed, or if `is_last`.
    pub fn save(&mut self, process: &Path, age: Duration, is_last: bool) -> io::Result<()> {
        if self.has_new_watch {
            recording::save_watches(process, &self.watches)?;
            self.has_new_watch = false;
        }
        let gap = if self.has_new_surge { SURGE_SAVING_GAP } else { saving_gap(age) };
        let is_due = is_last || self.work_saved.is_none_or(|it| it.elapsed() >= gap);
        if is_due && self.has_new_work {
            self.work_saved = Some(Instant::now());
            recording::save_work(process, &self.work)?;
            (self.has_new_work, self.has_new_surge) = (false, false);
        }
        Ok(())
    }
}
