//! Has the agent run a profiler, and gathers what it wrote.
//!
//! The order is a file in a temporary directory, and the profiler runs until its time is up or the
//! file is gone. Each process that takes it (`agent/profile_order.rb`) makes a directory beside it, with:
//! - `N.part`, profiles as stackprof or vernier writes them;
//! - `N.shared`, the same for a unit of work during which others were sampled too;
//! - `outcome`, last of all.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, io};

use serde::Deserialize;
use tempfile::TempDir;

use super::recorder::{RecordOptions, record};
use super::schedule::Pace;
use super::spool::mailboxes;
use super::{Announce, registry, system, users};
use crate::util::error::{Error, Result};

const POLL: Duration = Duration::from_millis(50);
/// For the agent to take an order, and to write a profile.
const PATIENCE: Duration = Duration::from_secs(60);
/// With fewer than one in this many units sampled alone, those would be no fair sample.
const ALONE_ONE_IN: usize = 5;

pub struct Order {
    pub mode: &'static str,
    pub interval: u64,
    /// The name of the units of work to profile, with `*` as a wildcard.
    pub only: Option<String>,
}

#[derive(Default, Deserialize)]
pub struct Outcome {
    /// `None` if the program could load none.
    pub profiler: Option<String>,
    /// Not that of the order, if the profiler could not do that.
    pub mode: String,
    /// Why it ended early.
    pub problem: Option<String>,
    /// How many were profiled, if it went by units of work.
    pub units: Option<u64>,
    /// Of some units that ran meanwhile.
    pub names: Vec<String>,
}

pub struct Captured {
    /// Removed on drop.
    directory: TempDir,
}

impl Captured {
    fn new(order: &Order, duration: Duration) -> Result<Self> {
        let Order { mode, interval, only } = order;
        let only = only.as_deref().unwrap_or_default();
        let text = format!("{mode}\t{interval}\t{}\t{only}", duration.as_millis());
        let private = || registry::directory().and_then(tempfile::tempdir_in);
        let made = users::letterbox().map_or_else(private, Ok).and_then(|directory| {
            let path = directory.path().join("order");
            fs::write(&path, text)?;
            users::set_mode(&path, 0o644).map(|()| Self { directory })
        });
        made.map_err(|source| Error::Write { path: "a temporary directory".to_owned(), source })
    }

    fn order_path(&self) -> PathBuf {
        self.directory.path().join("order")
    }

    /// Also returns the command's exit code.
    pub fn of_command(command: Vec<OsString>, order: &Order, warn: Announce) -> Result<(Self, u8)> {
        let captured = Self::new(order, Duration::ZERO)?;
        let code = record(&RecordOptions {
            directory: captured.directory.path().join("recording"),
            command,
            pace: Pace::OnRequest,
            keep: None,
            trace: false,
            fork: false,
            watch: false,
            dump_at_rss: None,
            profile_order: Some(captured.order_path()),
            warn,
        })?;
        Ok((captured, code))
    }

    /// Ends early once `is_stopped` is set.
    pub fn of_process(
        process: u32,
        order: &Order,
        duration: Duration,
        is_stopped: &AtomicBool,
    ) -> Result<Self> {
        let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
        let advice = "it is not under `heapscope record`, so it was left alone. Start it again with\n  \
            heapscope record --no-trace -- COMMAND\n  or profile it from the start with\n  \
            heapscope profile -- COMMAND";
        let found = registry::find(process).map_err(refuse)?;
        let (_, mailbox) = found.ok_or_else(|| refuse(advice.to_owned()))?;
        let captured = Self::new(order, duration)?;
        let unsent = |error: io::Error| refuse(format!("cannot reach it: {error}"));
        let lock = mailbox.create("profiler.lock").map_err(unsent)?;
        lock.try_lock()
            .map_err(|_| refuse("it is being profiled already; wait for that".into()))?;
        let order_path = captured.order_path();
        mailbox.put("profile", order_path.as_os_str().as_encoded_bytes()).map_err(unsent)?;
        let mut until = Instant::now() + duration + PATIENCE;
        while captured.outcomes().is_empty() && system::is_running(process) {
            if is_stopped.load(Ordering::Relaxed) && fs::remove_file(&order_path).is_ok() {
                let is_untaken = fs::remove_file(mailbox.path.join("profile")).is_ok();
                until = Instant::now() + if is_untaken { Duration::ZERO } else { PATIENCE };
            }
            if Instant::now() > until {
                return Err(refuse("it does not answer; it may be stopped or stuck in C".into()));
            }
            std::thread::sleep(POLL);
        }
        Ok(captured)
    }

    /// Where some served requests or jobs, only those: their master does nothing but wait.
    fn processes(&self) -> Vec<(PathBuf, Option<Outcome>)> {
        let read = |path: &Path| serde_json::from_slice(&fs::read(path.join("outcome")).ok()?).ok();
        let paths = mailboxes(self.directory.path()).into_iter().map(|mailbox| mailbox.path);
        let mut all = Vec::from_iter(paths.map(|path| (path.clone(), read(&path))));
        let has_served = |it: &Option<Outcome>| it.as_ref().is_some_and(|it| !it.names.is_empty());
        if all.iter().any(|it| has_served(&it.1)) {
            all.retain(|it| has_served(&it.1));
        }
        all
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        self.processes().into_iter().filter_map(|it| it.1).collect()
    }

    /// The profiles, oldest first, and whether other work is mixed into them.
    pub fn parts(&self) -> (Vec<PathBuf>, bool) {
        let number = |path: &Path| path.file_stem()?.to_str()?.parse::<u64>().ok();
        let mut all = Vec::new();
        for (process, _) in self.processes() {
            let entries = process.read_dir().into_iter().flatten().flatten();
            let mut parts = Vec::from_iter(entries.map(|entry| entry.path()));
            parts.retain(|path| path.extension().is_some() && number(path).is_some());
            parts.sort_by_key(|path| number(path));
            all.extend(parts);
        }
        let is_alone = |path: &&PathBuf| path.extension().is_some_and(|it| it == "part");
        let alone = Vec::from_iter(all.iter().filter(is_alone).cloned());
        if ALONE_ONE_IN * alone.len() >= all.len() { (alone, false) } else { (all, true) }
    }
}
