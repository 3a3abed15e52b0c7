//! The directory of a process, from the side of the recorder that writes it.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::{
    Description, ENDED, Ending, KILLED, PROCESS, RecordedProcess, VERSION, marker, pruning,
};
use crate::util::atomic_file::{Access, write_file};

/// It stays locked until it is dropped, which tells readers that the process is still being recorded.
pub struct ProcessDirectory {
    pub path: PathBuf,
    /// The empty file to leave if the recorder says no more. There is none once the ending is written.
    parting_mark: Option<&'static str>,
    lock: File,
}

impl ProcessDirectory {
    /// Makes `PID`. An earlier process with that id, as in a container, is renamed to `PID-2`, the
    /// next to `PID-3`, and so on. If it is still running, the new one takes that name.
    pub fn create(recording: &Path, description: &Description) -> io::Result<Self> {
        let mut path = recording.join(description.pid.to_string());
        if path.symlink_metadata().is_ok() {
            let spare = spare_name(recording, description.pid)?;
            let has_ended =
                RecordedProcess::described(path.clone(), 0).is_ok_and(|it| !it.is_running);
            if !has_ended || fs::rename(&path, &spare).is_err() {
                path = spare;
            }
        }
        DirBuilder::new().mode(0o700).create(&path)?;
        let lock = File::open(&path)?;
        // Some file systems have no locks.
        _ = lock.lock();
        let mut directory = Self { path, parting_mark: None, lock };
        directory.describe(description).inspect_err(|_| {
            directory.parting_mark = None;
            _ = fs::remove_dir(&directory.path);
        })?;
        marker::ignore_in_git(&directory.path);
        Ok(directory)
    }

    pub fn describe(&mut self, description: &Description) -> io::Result<()> {
        let is_locked = self.lock.try_lock().is_ok();
        let inode = self.lock.metadata().ok().filter(|_| is_locked).map(|it| it.ino());
        let stored = Description {
            heapscope_recording: VERSION,
            directory_inode: inode,
            ..description.clone()
        };
        let written = write_file(&self.path.join(PROCESS), Access::Private, |out| {
            writeln!(out, "{:#}", serde_json::json!(stored))
        });
        self.parting_mark = match &description.ending {
            Some(_) if written.is_ok() => None,
            Some(Ending::Killed) => Some(KILLED),
            _ => Some(ENDED),
        };
        written
    }

    pub fn remove(mut self) {
        self.parting_mark = None;
        pruning::remove_process(&self.path);
    }
}

/// Without an ending the process would pass for killed with its recorder. A full disk still has room for an empty file.
impl Drop for ProcessDirectory {
    fn drop(&mut self) {
        if let Some(name) = self.parting_mark {
            _ = File::create(self.path.join(name));
        }
    }
}

/// `PID-N`, with a number above all that are in use.
fn spare_name(recording: &Path, pid: u32) -> io::Result<PathBuf> {
    let prefix = format!("{pid}-");
    let turns = fs::read_dir(recording)?
        .flatten()
        .filter_map(|entry| entry.file_name().to_str()?.strip_prefix(&prefix)?.parse::<u32>().ok());
    Ok(recording.join(format!("{prefix}{}", u64::from(turns.max().unwrap_or(1)) + 1)))
}
