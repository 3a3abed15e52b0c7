//! Lists the processes of a recording, of all its runs.

use std::cmp::Reverse;
use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;

use super::log::RecordedLog;
use super::{PROCESS, Pruned, RecordedProcess, marker};
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

pub struct Catalog {
    pub path: PathBuf,
    /// Only their descriptions have been read. They are in the order of their paths.
    pub processes: Vec<RecordedProcess>,
    /// Whether `path` is the directory of one process, which is then the only one listed.
    pub is_one_process: bool,
    pub latest_run_ms: u64,
    pub pruned: Pruned,
    /// What is wrong with earlier runs, or may mislead.
    pub notes: Vec<String>,
}

/// In the order of their names.
pub fn process_directories(recording: &Path) -> std::io::Result<Vec<PathBuf>> {
    let paths = fs::read_dir(recording)?.flatten().map(|entry| entry.path());
    let mut directories = Vec::from_iter(paths.filter(|path| path.join(PROCESS).is_file()));
    directories.sort();
    Ok(directories)
}

/// The processes that can be read, whatever is wrong with the others.
pub fn readable_processes(recording: &Path) -> Vec<RecordedProcess> {
    let latest_run_ms = marker::latest_run(recording).unwrap_or(0);
    let directories = process_directories(recording).into_iter().flatten();
    directories.flat_map(|path| RecordedProcess::described(path, latest_run_ms)).collect()
}

impl Catalog {
    pub fn of(path: &Path) -> Result<Self> {
        if path.join(PROCESS).is_file() { Self::of_process(path) } else { Self::of_recording(path) }
    }

    fn of_process(path: &Path) -> Result<Self> {
        let recording = path.join("..");
        let latest_run_ms = marker::latest_run(&recording).unwrap_or(0);
        let mut process = RecordedProcess::described(path.to_owned(), latest_run_ms)?;
        process.is_latest_run |= process.description.run_ms > latest_run_ms;
        let notes = Vec::from_iter(newer_namesake(&process, &recording));
        Ok(Self {
            path: path.to_owned(),
            processes: vec![process],
            is_one_process: true,
            latest_run_ms,
            pruned: Pruned::default(),
            notes,
        })
    }

    fn of_recording(path: &Path) -> Result<Self> {
        let mut latest_run_ms = marker::latest_run(path)?;
        let directories =
            process_directories(path).map_err(|it| Error::read(&path.to_string_lossy(), it))?;
        let (mut processes, mut notes) = (Vec::new(), Vec::new());
        for directory in directories {
            match RecordedProcess::described(directory.clone(), latest_run_ms) {
                Ok(process) => processes.push(process),
                // A recorder has just deleted or renamed it.
                Err(_) if !directory.join(PROCESS).exists() => {}
                Err(error) if is_of_earlier_run(&directory, latest_run_ms) => {
                    notes.push(format!("left out a process of an earlier run: {error}"));
                }
                Err(error) => return Err(error),
            }
        }
        drop_copies(&mut processes);
        // The first release's marker does not say when the latest run began.
        if !processes.iter().any(|it| it.is_latest_run) {
            let runs = processes.iter().map(|it| it.description.run_ms);
            latest_run_ms = runs.fold(latest_run_ms, u64::max);
            for process in &mut processes {
                process.is_latest_run = process.description.run_ms == latest_run_ms;
            }
        }
        let pruned = Pruned::read(path);
        let path = path.to_owned();
        Ok(Self { path, processes, is_one_process: false, latest_run_ms, pruned, notes })
    }

    /// Whether a verdict on this input is to cover the process: it is of the latest run, or the one
    /// that was named.
    pub fn is_current(&self, process: &RecordedProcess) -> bool {
        self.is_one_process || process.is_latest_run
    }

    pub fn no_process(&self) -> Error {
        let problem = "no Ruby process has been recorded here; `record` needs Ruby 2.7 or later, and RUBYOPT to reach it";
        Error::input(&self.path.to_string_lossy(), problem)
    }

    pub fn no_current_process(&self) -> Error {
        let problem = "the latest run recorded no Ruby process; to read one of an earlier run, name its directory in here";
        Error::input(&self.path.to_string_lossy(), problem)
    }

    /// The current processes in outline: those with dumps first, and then those that took most
    /// memory. Never empty.
    pub fn current_by_size(&self) -> Result<Vec<RecordedProcess>> {
        let mut current =
            Vec::from_iter(self.processes.iter().filter(|it| self.is_current(it)).cloned());
        current.iter_mut().for_each(RecordedProcess::read_outline);
        current.order_by_cached_key(|it| (it.dumps.is_empty(), Reverse(it.peak_rss())));
        match (&self.processes[..], &current[..]) {
            ([], _) => Err(self.no_process()),
            (_, []) => Err(self.no_current_process()),
            _ => Ok(current),
        }
    }

    /// The process that took most memory, in outline and from any run. One in which the sampler ran
    /// is preferred.
    pub fn biggest_sampled(&self) -> Result<RecordedProcess> {
        let mut processes = self.processes.clone();
        processes.iter_mut().for_each(RecordedProcess::read_outline);
        let biggest =
            processes.into_iter().max_by_key(|it| (it.has_samples_of_memory(), it.peak_rss()));
        biggest.ok_or_else(|| self.no_process())
    }
}

/// A process that the user has copied within the recording counts once.
fn drop_copies(processes: &mut Vec<RecordedProcess>) {
    let identity =
        |it: &RecordedProcess| (it.description.run_ms, it.description.pid, it.description.began_ms);
    let originals = processes.iter().filter(|it| it.has_recorders_name());
    let mut seen = FxHashSet::from_iter(originals.map(identity));
    processes.retain(|it| it.has_recorders_name() || seen.insert(identity(it)));
}

/// For a directory whose description cannot be read. Its log still tells when it began.
fn is_of_earlier_run(process: &Path, latest_run_ms: u64) -> bool {
    let changed_ms = || {
        let changed = process.metadata().ok()?.modified().ok()?;
        Some(changed.duration_since(std::time::UNIX_EPOCH).ok()?.as_millis() as u64)
    };
    RecordedLog::first_time_ms(process).or_else(changed_ms).is_some_and(|it| it < latest_run_ms)
}

/// `PID` is the newest process with that id, except in a recording of an earlier release, or if the
/// one before was still running when the next began.
fn newer_namesake(process: &RecordedProcess, recording: &Path) -> Option<String> {
    let (own, pid) = (&process.description, process.description.pid.to_string());
    process.path.file_name().filter(|&name| *name == *pid)?;
    let namesakes = process_directories(recording).ok()?.into_iter().filter_map(|path| {
        let name = path.file_name()?.to_str()?.to_owned();
        let turn: u64 = name.strip_prefix(&pid)?.strip_prefix('-')?.parse().ok()?;
        let other = RecordedProcess::described(path, 0).ok()?.description;
        Some(((other.run_ms, other.began_ms, turn), name))
    });
    let (order, name) = namesakes.max()?;
    let newer = process.path.with_file_name(name);
    (order > (own.run_ms, own.began_ms, 0))
        .then(|| format!("a newer process with the id {pid} is in {}", newer.display()))
}
