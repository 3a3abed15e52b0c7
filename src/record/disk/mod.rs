//! Keeps a recording within `--max-disk`, by deleting the evidence that is worth least.
//!
//! [`CUTS`] lists what goes in which order. `dumps` chooses among one process's dumps, and `log`
//! among the lines of its log. `pruner` calls the [`Budget`] regularly, and `transfer` has it asked
//! before each dump is stored.

mod dumps;
mod log;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use rustc_hash::FxHashMap;

use crate::analysis::diagnosis::{Kind, ProcessDiagnosis};
use crate::recording::archive::Keeper;
use crate::recording::{self, Pruned, RecordedProcess, pruning};
use crate::util::order::Ordered;
use crate::util::units::bytes;

pub const DEFAULT_MAX_BYTES: u64 = 2_000_000_000;
/// Pruning begins when the recording takes this share of the budget. The rest is room for the logs
/// to grow until the next check.
const FULL_SHARE: f64 = 0.9;
/// Pruning goes on until the recording takes only this share.
const PRUNED_SHARE: f64 = 0.8;
/// The logs of the running processes may together take this share of the budget.
const LOGS_SHARE: f64 = 0.25;
/// The bounds on one log's part of that share.
const LOG_BYTES: [u64; 2] = [150_000, 8_000_000];
/// This many of the newest processes that were killed or grew count as [`Evidence::LatestTrouble`].
/// It is more than one because a server's workers die together.
const LATEST_TROUBLES: usize = 4;

#[derive(Clone, Copy)]
pub struct DiskLimit {
    pub max_bytes: u64,
    /// Whether the user gave `--max-disk`. The default limit never deletes what an earlier release
    /// stored without one.
    pub is_given: bool,
}

/// What a process's files are evidence of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Evidence {
    /// The process ended by itself, and its log shows no growth.
    Nothing,
    /// The process was killed or it grew, and newer ones were too.
    OldTrouble,
    /// The process is one of the newest that were killed or grew.
    LatestTrouble,
    Running,
}

/// One way to make a process's directory smaller.
#[derive(Clone, Copy)]
enum Cut {
    /// Delete the files that can be made again, and leftover drafts.
    Caches,
    /// Thin the log to this many periods.
    Log(usize),
    /// Keep only this many dumps.
    Dumps(usize),
    /// Delete the whole directory.
    Everything,
}

/// The cuts in the order in which they are made, until enough is free. Each applies to the
/// processes with the listed kinds of evidence, oldest first.
const CUTS: &[(Cut, &[Evidence])] = {
    use Evidence::{LatestTrouble, Nothing, OldTrouble, Running};
    &[
        (Cut::Caches, &[Nothing, OldTrouble]),
        (Cut::Log(48), &[Nothing, OldTrouble]),
        (Cut::Dumps(0), &[Nothing]),
        (Cut::Dumps(3), &[OldTrouble]),
        (Cut::Dumps(5), &[LatestTrouble, Running]),
        (Cut::Dumps(0), &[OldTrouble]),
        (Cut::Log(12), &[Nothing, OldTrouble]),
        (Cut::Everything, &[Nothing]),
        (Cut::Caches, &[LatestTrouble]),
        (Cut::Log(48), &[LatestTrouble]),
        (Cut::Dumps(3), &[LatestTrouble, Running]),
        (Cut::Everything, &[OldTrouble]),
        (Cut::Dumps(0), &[LatestTrouble]),
        (Cut::Dumps(2), &[Running]),
        (Cut::Dumps(1), &[Running]),
        (Cut::Dumps(0), &[Running]),
        (Cut::Log(12), &[LatestTrouble]),
        (Cut::Everything, &[LatestTrouble]),
    ]
};

/// The limit on one recording's size. It is shared between the threads that may prune.
pub struct Budget {
    recording: PathBuf,
    limit: DiskLimit,
    /// Remembers whether each ended process had trouble, since finding out means reading its whole
    /// log. The key is its id and when it was last seen. Whoever prunes holds this lock.
    troubles: Mutex<FxHashMap<(u32, u64), bool>>,
}

/// A process that counts against the budget, and the size of its directory on disk.
struct ProcessFiles {
    process: RecordedProcess,
    bytes: u64,
}

impl Budget {
    pub fn new(recording: &Path, limit: DiskLimit) -> Self {
        Self { recording: recording.to_owned(), limit, troubles: Mutex::default() }
    }

    fn share(&self, share: f64) -> u64 {
        (share * self.limit.max_bytes as f64) as u64
    }

    /// The size in bytes at which a log is thinned, when this many processes are running.
    pub fn log_bytes(&self, running: usize) -> u64 {
        (self.share(LOGS_SHARE) / running.max(1) as u64).clamp(LOG_BYTES[0], LOG_BYTES[1])
    }

    /// Prunes if the recording is nearly full, or would be with `coming` bytes more.
    pub fn prune_if_full(&self, coming: u64) {
        let mut troubles = self.troubles.lock().unwrap_or_else(PoisonError::into_inner);
        let processes = self.processes();
        let used = processes.iter().map(|it| it.bytes).sum::<u64>()
            + pruning::bytes_on_disk(&self.recording)
            + coming;
        if used > self.share(FULL_SHARE) {
            let processes = classify(processes, &mut troubles);
            self.make_cuts(processes, used - self.share(PRUNED_SHARE), |_| true);
        }
    }

    /// The processes that may be pruned. Directories that the user has renamed or linked in are
    /// left alone.
    fn processes(&self) -> Vec<ProcessFiles> {
        let covered = recording::readable_processes(&self.recording).into_iter().filter(|it| {
            it.has_recorders_name()
                && !it.path.is_symlink()
                && (self.limit.is_given || it.description.is_under_budget)
        });
        covered
            .map(|process| ProcessFiles {
                bytes: pruning::bytes_of_process(&process.path),
                process,
            })
            .collect()
    }

    /// Goes through the [`CUTS`] that are allowed, until `wanted` bytes have been freed.
    fn make_cuts(
        &self,
        mut processes: Vec<(Evidence, ProcessFiles)>,
        mut wanted: u64,
        is_allowed: fn(Cut) -> bool,
    ) {
        let (mut pruned, mut has_removed) = (Pruned::read(&self.recording), false);
        for &(cut, whose) in CUTS.iter().filter(|it| is_allowed(it.0)) {
            for (_, files) in processes.iter_mut().filter(|it| whose.contains(&it.0)) {
                if wanted == 0 {
                    break;
                }
                if matches!(cut, Cut::Everything) {
                    pruned.add(&files.process);
                    has_removed = true;
                }
                wanted = wanted.saturating_sub(files.cut(cut));
            }
        }
        if has_removed {
            _ = pruned.save(&self.recording);
        }
    }
}

impl Keeper for Budget {
    fn admit(&self, dump_bytes: u64) -> io::Result<()> {
        // A larger dump would leave no room for a second one to compare it with.
        if dump_bytes > self.share(PRUNED_SHARE) / 2 {
            let problem =
                format!("it takes {}, which is too much of --max-disk", bytes(dump_bytes));
            return Err(io::Error::other(problem));
        }
        self.prune_if_full(dump_bytes);
        Ok(())
    }

    /// Frees space when the disk itself is nearly full. Only the dumps and caches of ended
    /// processes are deleted, and only if that frees enough. So no evidence is lost in vain when
    /// something else fills the disk for a moment.
    fn free_disk(&self, wanted: u64) {
        let mut troubles = self.troubles.lock().unwrap_or_else(PoisonError::into_inner);
        let mut processes = classify(self.processes(), &mut troubles);
        processes.retain(|it| it.0 != Evidence::Running);
        let dumps = processes.iter().flat_map(|it| &it.1.process.dumps);
        if dumps.map(|dump| pruning::bytes_on_disk(dump)).sum::<u64>() >= wanted {
            self.make_cuts(processes, wanted, |cut| matches!(cut, Cut::Caches | Cut::Dumps(_)));
        }
    }
}

/// Pairs each process with what it is evidence of, oldest first. `troubles` is the cache of
/// [`had_trouble`].
fn classify(
    mut processes: Vec<ProcessFiles>,
    troubles: &mut FxHashMap<(u32, u64), bool>,
) -> Vec<(Evidence, ProcessFiles)> {
    processes.iter_mut().for_each(|it| it.process.read_outline());
    processes.order_by_key(|it| it.process.last_seen_ms());
    let (known, mut classified) = (std::mem::take(troubles), Vec::new());
    for files in processes {
        let process = &files.process;
        let key = (process.description.pid, process.last_seen_ms());
        // On a file system without locks, the only sign that a process still runs is that it has no
        // ending.
        let may_run = process.is_latest_run && process.description.ending.is_none();
        let evidence = if process.is_running || may_run {
            Evidence::Running
        } else {
            let had_trouble = known.get(&key).copied().unwrap_or_else(|| had_trouble(process));
            troubles.insert(key, had_trouble);
            if had_trouble { Evidence::OldTrouble } else { Evidence::Nothing }
        };
        classified.push((evidence, files));
    }
    let troubled = classified.iter_mut().rev().filter(|it| it.0 == Evidence::OldTrouble);
    troubled.take(LATEST_TROUBLES).for_each(|it| it.0 = Evidence::LatestTrouble);
    classified
}

/// Whether an ended process was killed while it had work, or its log shows that it grew.
fn had_trouble(outline: &RecordedProcess) -> bool {
    (outline.was_killed() && !outline.description.is_idle)
        || RecordedProcess::read(outline.path.clone())
            .is_ok_and(|it| ProcessDiagnosis::of_recorded(&it, None).kind > Kind::Unknown)
}

impl ProcessFiles {
    /// Makes the cut, and returns the bytes that it has freed.
    fn cut(&mut self, cut: Cut) -> u64 {
        let path = &self.process.path;
        match cut {
            Cut::Caches => pruning::remove_dispensable_files(path),
            Cut::Log(periods) => _ = log::thin(path, periods),
            Cut::Dumps(kept) => keep_dumps(path, kept),
            Cut::Everything => pruning::remove_process(path),
        }
        let before = std::mem::replace(&mut self.bytes, pruning::bytes_of_process(path));
        before.saturating_sub(self.bytes)
    }
}

/// Deletes all but the `kept` dumps of a process that are worth most.
pub fn keep_dumps(process: &Path, kept: usize) {
    let dumps = recording::dumps_in(process);
    if dumps.len() > kept {
        let log = recording::RecordedLog::read(process);
        let process = RecordedProcess { dumps, log, ..RecordedProcess::default() };
        dumps::surplus(&process, kept).iter().for_each(|dump| pruning::remove_dump(dump));
    }
}

/// Thins the log of a running process to about half of `max_bytes`. Only that process's own
/// recorder may call it, since it is the one that appends to the log.
pub fn thin_running_log(process: &Path, max_bytes: u64) -> io::Result<()> {
    log::thin(process, (max_bytes / 2 / log::BYTES_A_PERIOD) as usize)
}
