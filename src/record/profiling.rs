//! Serves `heapscope profile`: orders the agent to run stackprof or vernier, and gathers the files
//! that it wrote.
//!
//! The order names a temporary directory, whose `lock` heapscope holds. The profiler runs until its
//! time is up or the lock is free, so it also stops if heapscope is killed. Each process that takes
//! the order (`agent/profiling/profile_order.rb`) makes a directory inside that one, with:
//!
//! - `N.part`, profiles as stackprof or vernier writes them;
//! - `N.shared`, the same for a unit of work during which other units were sampled too;
//! - `outcome`, which is written last.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use tempfile::TempDir;

use super::protocol::{Order, ProfileOrder, ProfileOutcome};
use super::recorder::record;
use super::run::RecordOptions;
use super::spool::{self, Mailbox, mailboxes};
use super::{Announce, registry, system, users};
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

const POLL: Duration = Duration::from_millis(50);
/// How long to wait for the agent to take an order, and to write a profile.
const PATIENCE: Duration = Duration::from_secs(60);
/// Profiles with other work mixed in are left out only if at least one in this many is without.
/// Fewer would not be a fair sample.
const ALONE_ONE_IN: usize = 5;

pub struct ProfileSettings {
    /// `wall`, `cpu` or `object`.
    pub mode: &'static str,
    /// The distance between samples: microseconds, or allocations in object mode.
    pub interval: u64,
    /// The name of the units of work to profile, with `*` as a wildcard.
    pub only: Option<String>,
}

/// The directory into which the agents write one profile.
pub struct Captured {
    /// It is removed when this is dropped.
    directory: TempDir,
    /// The directory's path as the agent sees it.
    agents_path: PathBuf,
    _lock: File,
}

impl Captured {
    /// Makes the directory. For a process that was attached to, it is put in the spool of its
    /// `mailbox`, which may be the only directory of heapscope's that the process can see.
    fn new(mailbox: Option<&Mailbox>) -> Result<Self> {
        let made = match mailbox.and_then(|it| Some((it.spool(), it.view()?))) {
            Some((spool, view)) => users::secret_directory_in(spool).and_then(|directory| {
                let name = directory.path().file_name().unwrap_or_default();
                Self::locked(view.spool.join(name), directory)
            }),
            None => {
                let private = || registry::directory().and_then(tempfile::tempdir_in);
                let directory = users::secret_directory().map_or_else(private, Ok);
                directory.and_then(|it| Self::locked(it.path().to_owned(), it))
            }
        };
        made.map_err(|source| Error::Write { path: "a temporary directory".to_owned(), source })
    }

    fn locked(agents_path: PathBuf, directory: TempDir) -> io::Result<Self> {
        spool::hold_lock(directory.path()).map(|lock| Self { directory, agents_path, _lock: lock })
    }

    fn order(&self, settings: &ProfileSettings, duration: Option<Duration>) -> ProfileOrder {
        ProfileOrder {
            directory: self.agents_path.clone(),
            mode: settings.mode,
            interval: settings.interval,
            milliseconds: duration.map(|it| it.as_millis() as u64),
            only: settings.only.clone(),
        }
    }

    /// Runs a command and profiles it from its start. Also returns the command's exit code.
    pub fn of_command(
        command: Vec<OsString>,
        settings: &ProfileSettings,
        warn: Announce,
    ) -> Result<(Self, u8)> {
        let captured = Self::new(None)?;
        let options = RecordOptions {
            profile: Some(captured.order(settings, None)),
            ..RecordOptions::temporary(captured.directory.path().join("recording"), warn)
        };
        let code = record(&options, &command)?;
        Ok((captured, code))
    }

    /// The recorded children of `process`, such as the workers of Puma's master.
    pub fn workers_of(process: u32) -> Vec<u32> {
        let children = system::children_of(process).into_iter();
        children.filter(|&child| matches!(registry::find(child), Ok(Some(_)))).collect()
    }

    /// Profiles a process that is being recorded, for `duration` or until `is_stopped` is set.
    pub fn of_process(
        process: u32,
        settings: &ProfileSettings,
        duration: Duration,
        is_stopped: &AtomicBool,
    ) -> Result<Self> {
        let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
        let advice = "it is not under `heapscope record`, so it was left alone. First attach to it with\n  \
            heapscope record --pid PID\n  or profile it from the start with\n  \
            heapscope profile -- COMMAND";
        let found = registry::find(process).map_err(refuse)?;
        let (_, mailbox) = found.ok_or_else(|| refuse(advice.to_owned()))?;
        let captured = Self::new(Some(&mailbox))?;
        let unsent = |error: io::Error| refuse(format!("cannot reach it: {error}"));
        let lock = mailbox.create("profiler.lock").map_err(unsent)?;
        lock.try_lock()
            .map_err(|_| refuse("it is being profiled already; wait for that".into()))?;
        mailbox.send(&Order::Profile(captured.order(settings, Some(duration)))).map_err(unsent)?;
        let mut until = Instant::now() + duration + PATIENCE;
        while captured.outcomes().is_empty() && system::is_running(process) {
            if is_stopped.swap(false, Ordering::Relaxed) {
                let is_untaken = mailboxes(captured.directory.path()).is_empty();
                mailbox.send(&Order::EndProfile).map_err(unsent)?;
                until = Instant::now() + if is_untaken { Duration::ZERO } else { PATIENCE };
            }
            if Instant::now() > until {
                return Err(refuse("it does not answer; it may be stopped or stuck in C".into()));
            }
            std::thread::sleep(POLL);
        }
        Ok(captured)
    }

    /// The directory of each profiled process, with its outcome if it has written one. If some
    /// processes served requests or jobs, only those are listed, since their master does nothing
    /// but wait.
    fn processes(&self) -> Vec<(PathBuf, Option<ProfileOutcome>)> {
        let read = |path: &Path| serde_json::from_slice(&fs::read(path.join("outcome")).ok()?).ok();
        let paths = mailboxes(self.directory.path()).into_iter().map(|mailbox| mailbox.path);
        let mut all = Vec::from_iter(paths.map(|path| (path.clone(), read(&path))));
        let has_served =
            |it: &Option<ProfileOutcome>| it.as_ref().is_some_and(|it| !it.names.is_empty());
        if all.iter().any(|it| has_served(&it.1)) {
            all.retain(|it| has_served(&it.1));
        }
        all
    }

    pub fn outcomes(&self) -> Vec<ProfileOutcome> {
        self.processes().into_iter().filter_map(|it| it.1).collect()
    }

    /// The files of the profile, oldest first for each process, and whether work that `--only` did
    /// not ask for is mixed into them.
    pub fn parts(&self) -> (Vec<PathBuf>, bool) {
        let number = |path: &Path| path.file_stem()?.to_str()?.parse::<u64>().ok();
        let mut all = Vec::new();
        for (process, _) in self.processes() {
            let entries = process.read_dir().into_iter().flatten().flatten();
            let mut parts = Vec::from_iter(entries.map(|entry| entry.path()));
            parts.retain(|path| path.extension().is_some() && number(path).is_some());
            parts.order_by_key(|path| number(path));
            all.extend(parts);
        }
        let is_alone = |path: &&PathBuf| path.extension().is_some_and(|it| it == "part");
        let alone = Vec::from_iter(all.iter().filter(is_alone).cloned());
        if ALONE_ONE_IN * alone.len() >= all.len() { (alone, false) } else { (all, true) }
    }
}
