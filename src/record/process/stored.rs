//! A handle on the directory of a process that has ended, by which the `supervisor` and `forks` can
//! still delete it.

use std::path::PathBuf;

use crate::recording::{self, RecordedProcess};

/// The directory of a process that has ended. It may still turn out to be that of a helper or a job
/// fork, and be deleted.
pub struct StoredProcess {
    pub(super) directory: PathBuf,
    /// When the process began, which tells it from a later one with the same id.
    pub(super) began_ms: Option<u64>,
}

impl StoredProcess {
    /// Deletes the directory if it has at most `count` dumps, and says whether it did. A later
    /// process with the same id may have taken the directory's name, and is left alone.
    pub fn remove_if_dumps_at_most(&self, count: usize) -> bool {
        let may_go = RecordedProcess::read(self.directory.clone())
            .is_ok_and(|it| it.description.began_ms == self.began_ms && it.dumps.len() <= count);
        if may_go {
            recording::pruning::remove_process(&self.directory);
        }
        may_go
    }
}
