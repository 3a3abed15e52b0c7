//! Records a process that forks for each job, as Resque does, as one worker and not as thousands of
//! processes.
//!
//! Such a *job fork* gets no directory and no dump, and does not wait at its exit. When it ends,
//! its job and its size are added to its parent's record. It is recorded on its own only if it
//! lives long, is killed, or is asked for a dump. `fork_history` has the evidence by which one is
//! recognised.

use std::time::Duration;

use super::Process;
use super::fork_history::{JobForkRecord, SHORT_FORKS_IN_A_ROW};
use crate::record::sampling::Sampling;
use crate::recording::{Ending, Held, JobFork};

/// A fork that lives longer than this is recorded on its own, even if it runs only one job.
const LONGEST_JOB_FORK: Duration = Duration::from_secs(60);
impl Process<'_> {
    fn is_short_fork(&self) -> bool {
        self.description.is_forked
            && self.fork_history.units_run <= 1
            && self.age() < LONGEST_JOB_FORK
    }

    pub(super) fn is_job_fork(&self) -> bool {
        !self.is_adopted && self.fork_history.seems_for_job && self.is_short_fork()
    }

    /// Takes in a fork of this process that has ended. It updates the run of short forks, and adds
    /// a job fork's work to this process's.
    pub fn take_over(&mut self, fork: &mut Process<'_>) {
        self.take_over_held(fork);
        let is_conclusive =
            fork.fork_history.seems_for_job || fork.description.ending == Some(Ending::Abrupt);
        self.fork_history.short_forks =
            match fork.is_short_fork() && !fork.fork_history.has_had_sibling {
                true if is_conclusive => SHORT_FORKS_IN_A_ROW,
                true => self.fork_history.short_forks.saturating_add(1),
                false => 0,
            };
        if self.fork_history.short_forks == 0 {
            self.fork_history.provisional_forks.clear();
        }
        let has_ended_well =
            matches!(fork.description.ending, Some(Ending::Abrupt | Ending::Exit(0)));
        match fork.stored() {
            Some(stored)
                if self.fork_history.short_forks > 0
                    && has_ended_well
                    && fork.description.missed_dumps.is_empty() =>
            {
                self.fork_history.provisional_forks.push((stored, fork.take_job_record()));
            }
            None if fork.fork_history.seems_for_job || fork.fork_history.units_run > 0 => {
                self.activity.add_fork(fork.take_job_record());
                self.merge_provisional_forks();
            }
            _ => {}
        }
    }

    /// Adds what the fork's jobs held at most to this process's samples. A fork can end before the
    /// recorder has opened its samples. The growth of its RSS then stands in for them.
    fn take_over_held(&mut self, fork: &mut Process<'_>) {
        let Some(sampling) = &mut self.sampling else { return };
        match &mut fork.sampling {
            Some(of_fork) => sampling.add_held(of_fork.take_held()),
            None => sampling.add_held(fork.activity.work().units.iter().map(|unit| {
                let bytes = unit.step.map_or(0, |it| it.bytes);
                (unit.name.clone(), Held { bytes, has_ended: true, moment: None })
            })),
        }
    }

    /// Deletes the directories of earlier forks that have turned out to be job forks, and adds
    /// their work to this process's. One that has a dump stays.
    fn merge_provisional_forks(&mut self) {
        for (stored, record) in std::mem::take(&mut self.fork_history.provisional_forks) {
            if stored.remove_if_dumps_at_most(0) {
                self.activity.add_fork(record);
            }
        }
    }

    /// Takes this fork's work out of it, for its parent.
    fn take_job_record(&mut self) -> JobForkRecord {
        let (work, inherited_bytes) =
            (self.activity.take_work(), self.fork_history.inherited_bytes);
        let usage = self.log.latest_usage();
        let measured_peak = self.log.peak_rss_bytes.unwrap_or(0);
        // The agent reads RSS at the end of the job, which the recorder's readings can miss. So the
        // larger figure counts.
        let own_peak = measured_peak.saturating_sub(usage.mapped_bytes.unwrap_or(0));
        let by_agent = work.units.iter().map(|it| it.grew_bytes).sum::<u64>();
        let grew_bytes = own_peak.saturating_sub(inherited_bytes).max(by_agent);
        let fork = JobFork {
            time_ms: self.description.ended_ms.unwrap_or(0),
            grew_bytes,
            peak_rss_bytes: measured_peak.max(inherited_bytes + grew_bytes),
            work: work.units.first().map(|it| it.name.clone()),
            surges: work.surges,
            peak: self.sampling.as_ref().map(Sampling::summary_of_peak),
        };
        (fork, work.units)
    }
}
