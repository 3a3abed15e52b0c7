//! What is known of a process as a parent of forks, and as a fork itself. `forks` and the
//! `supervisor` keep it up to date, and recognise by it the forks that run a single job.

use super::stored::StoredProcess;
use crate::recording::{JobFork, WorkTotals};

/// After this many short forks, one after another, the parent's next fork is expected to be a job
/// fork. One is enough if it ran a job, or ended by `exit!`.
pub const SHORT_FORKS_IN_A_ROW: u32 = 2;

/// What a parent takes over from a job fork: its size, and the work that it did.
pub type JobForkRecord = (JobFork, Vec<WorkTotals>);

/// Some fields describe the process as a parent, and the others as a fork.
#[derive(Default)]
pub struct ForkHistory {
    /// As a parent: how many of its latest forks in a row were short and had no sibling.
    pub(super) short_forks: u32,
    /// As a parent: those of these forks that got a directory, because the pattern was not known
    /// yet. They are merged into the parent once it is.
    pub(super) provisional_forks: Vec<(StoredProcess, JobForkRecord)>,
    /// As a fork: whether its parent's earlier forks, or a job on its main thread, suggest that it
    /// is a job fork.
    pub(super) seems_for_job: bool,
    /// As a fork: whether it has run beside another fork of its parent, as the workers of a pool
    /// do.
    pub(super) has_had_sibling: bool,
    /// How many requests, jobs and tests it has finished.
    pub(super) units_run: u64,
    /// As a fork: the memory that it had from its parent, without mapped files.
    pub(super) inherited_bytes: u64,
}

impl ForkHistory {
    pub(super) fn note_job_on_main_thread(&mut self) {
        self.seems_for_job = true;
    }

    pub fn forks_for_each_job(&self) -> bool {
        self.short_forks >= SHORT_FORKS_IN_A_ROW
    }

    pub fn note_family(&mut self, parent_forks_for_each_job: bool, has_sibling: bool) {
        self.has_had_sibling |= has_sibling;
        self.seems_for_job |= parent_forks_for_each_job && !self.has_had_sibling;
    }
}
