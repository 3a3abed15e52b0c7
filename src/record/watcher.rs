//! Serves `heapscope watch`, whether the user runs it or the recorder's `planner` does.
//! `docs/reference/leaks.md` explains what a watch is.
//!
//! It compares the last dumps of a recorded process, picks the holders that grow, and tells the
//! agent which lines to watch. `watch_plan` works out the orders.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use serde::de::IgnoredAny;

use super::planner::MAILBOX_VARIABLE;
use super::protocol::{Clues, Order};
use super::snapshot::{SnapshotOptions, snapshot};
use super::spool::Mailbox;
use super::{registry, system, watch_plan};
use crate::analysis::leaks::{Growth, Leaks, Options, Suspect, read_series};
use crate::graph::Graph;
use crate::recording::{self, RecordedProcess, Watch};
use crate::ruby::{SourceRoots, Sources};
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

const POLL: Duration = Duration::from_millis(30);
/// How long to wait for the agent. It answers within a second, unless it is dumping or its process
/// is stopped.
const PATIENCE: Duration = Duration::from_secs(120);
const COMPARED_DUMPS: usize = 3;
const MOST_HOLDERS: usize = 6;
/// A holder is worth watching if it grew by this much. That is less than a verdict needs, because
/// early dumps are close together.
const MIN_BYTES: u64 = 2_000;

// The limits on the watches that the recorder starts unasked. Each watch makes YJIT compile again,
// so a process gets only this many.
const MOST_WATCHES: usize = 20;
/// After this many watches, only leaks are watched and no undecided growth. Otherwise caches that
/// are warming up would use them all.
const WATCHES_FOR_ANY_GROWTH: usize = 5;
/// A holder is not watched again after this many watches, or once they have `ENOUGH_SAMPLES` of it.
const MOST_TRIES: usize = 4;
const ENOUGH_SAMPLES: u64 = 10;

/// Starts watches in one recorded process.
pub struct Watcher {
    mailbox: Mailbox,
    /// The process's directory in the recording.
    pub directory: PathBuf,
}

impl Watcher {
    /// The watcher for a `heapscope watch` that the recorder has started. `None` if it was started
    /// otherwise.
    pub fn unattended(directory: &Path) -> Option<Self> {
        let mailbox = Mailbox::at(std::env::var_os(MAILBOX_VARIABLE)?.into())?;
        Some(Self { mailbox, directory: directory.to_owned() })
    }

    /// The watcher for a process that the user has named. It takes a dump, whose path shows where
    /// the process is recorded.
    pub fn of(process: u32) -> Result<Self> {
        let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
        let advice = "it is not under `heapscope record`, so it was left alone. Attach to it and watch with\n  \
            heapscope record --pid PID --watch";
        let found = registry::find(process).map_err(refuse)?;
        let (_, mailbox) = found.ok_or_else(|| refuse(advice.to_owned()))?;
        let mut watcher = Self { mailbox, directory: PathBuf::new() };
        watcher.directory = watcher.take_dump()?.with_file_name("").components().collect();
        Ok(watcher)
    }

    pub fn take_dump(&self) -> Result<PathBuf> {
        let options = SnapshotOptions {
            may_use_rbtrace: false,
            target: None,
            patience: 5 * PATIENCE,
            keeps_strings: false,
            is_stopped: &AtomicBool::new(false),
        };
        snapshot(self.mailbox.process, &options, |_| {}).map(|taken| taken.path)
    }

    pub fn is_running(&self) -> bool {
        system::is_running(self.mailbox.process) && self.mailbox.path.exists()
    }

    /// Starts a watch, and returns its id and the titles of its holders. Returns `None` if no
    /// holder is worth watching.
    ///
    /// `is_sparing` is for the recorder's own watches. It skips holders that earlier watches have
    /// dealt with, and processes that are idle or have had [`MOST_WATCHES`].
    pub fn start(
        &self,
        duration: Duration,
        is_sparing: bool,
        load: &mut impl FnMut(&Path, bool) -> Result<Graph>,
    ) -> Result<Option<(u64, Vec<String>)>> {
        let process = RecordedProcess::read(self.directory.clone())?;
        let series = process.series();
        let is_idle = series.len() < process.dumps.len();
        if series.is_empty() || (is_sparing && (is_idle || process.watches.len() >= MOST_WATCHES)) {
            return Ok(None);
        }
        let dumps = series[series.len().saturating_sub(COMPARED_DUMPS)..].to_vec();
        let (series, graph, _) = read_series(&dumps, load)?;
        let options = Options { min_bytes: MIN_BYTES, explain: None };
        let leaks = Leaks::of(&graph, &series, Some(&process), &options);
        let suspects = worth_watching(&leaks, if is_sparing { &process.watches } else { &[] });
        if suspects.is_empty() {
            return Ok(None);
        }
        let survey = watch_plan::survey(&suspects, &graph);
        drop(graph);
        let id =
            self.order(&survey, &suspects, &leaks, duration).map_err(|it| self.failure(&it))?;
        Ok(Some((id, suspects.iter().map(|it| it.plain_title()).collect())))
    }

    /// Sends the survey, makes the plan from the agent's clues, and sends that. Returns the watch's
    /// id once the agent has taken it.
    fn order(
        &self,
        survey: &Order,
        suspects: &[&Suspect],
        leaks: &Leaks,
        duration: Duration,
    ) -> io::Result<u64> {
        let lock = self.mailbox.create("watcher.lock")?;
        lock.lock()?;
        // A planner that was killed may have left its answers.
        _ = ["clues", "watching"].map(|name| self.mailbox.take::<IgnoredAny>(name));
        self.mailbox.send(survey)?;
        let clues: Clues = self.wait(PATIENCE, || self.mailbox.take("clues"))??;
        // The process may have a file system of its own, so its source is read through /proc.
        let roots =
            SourceRoots(Vec::from_iter(format!("/=/proc/{}/root", self.mailbox.process).parse()));
        let paths = leaks.source_files.iter().cloned().chain(clues.paths()).collect();
        let id = recording::unix_ms();
        let (plan, holders) =
            watch_plan::plan((id, duration), suspects, &clues, &Sources::new(paths, &roots, false));
        let planned = Watch { id, holders, ..Watch::default() };
        self.mailbox.put(&format!("watch-{id}"), &planned)?;
        self.mailbox.send(&plan)?;
        self.wait(PATIENCE, || self.mailbox.take::<IgnoredAny>("watching")).map(|_| id)
    }

    /// Waits until the watch with this id is over, or the process has ended.
    pub fn wait_for_end(&self, id: u64, duration: Duration) -> Result<()> {
        let has_ended = || {
            std::thread::sleep(10 * POLL);
            let watches = recording::watches_of(&self.directory).ok()?;
            watches.iter().any(|it| it.id == id && it.has_ended).then_some(())
        };
        let waited = self.wait(duration + PATIENCE, has_ended);
        waited.or_else(|error| if self.is_running() { Err(self.failure(&error)) } else { Ok(()) })
    }

    fn wait<T>(&self, patience: Duration, mut answer: impl FnMut() -> Option<T>) -> io::Result<T> {
        let until = Instant::now() + patience;
        loop {
            if let Some(answer) = answer() {
                return Ok(answer);
            } else if !self.is_running() {
                return Err(io::Error::other("it has ended"));
            } else if Instant::now() > until {
                return Err(io::Error::other(
                    "it does not answer; it may be stopped or stuck in C code",
                ));
            }
            std::thread::sleep(POLL);
        }
    }

    fn failure(&self, error: &io::Error) -> Error {
        Error::input(
            &format!("process {}", self.mailbox.process),
            format!("cannot watch it: {error}"),
        )
    }
}

/// The suspects to watch, leaks first, without those that the `earlier` watches have dealt with. A
/// new watch replaces a running one, so there are none unless it would add a holder.
fn worth_watching<'a>(leaks: &'a Leaks, earlier: &[Watch]) -> Vec<&'a Suspect> {
    let mut undecided =
        Vec::from_iter(leaks.undecided.iter().filter(|_| earlier.len() < WATCHES_FOR_ANY_GROWTH));
    undecided.order_by_cached_key(|suspect| suspect.watches(earlier).len());
    let open = Vec::from_iter(
        leaks
            .leaks
            .iter()
            .chain(undecided)
            .filter(|it| needs_watching(it, earlier))
            .take(MOST_HOLDERS),
    );
    let running = earlier.last().filter(|it| !it.has_ended).map_or(&[][..], std::slice::from_ref);
    if open.iter().all(|suspect| !suspect.watches(running).is_empty()) { Vec::new() } else { open }
}

/// Whether a watch can see this suspect grow, and the `earlier` watches have neither seen enough
/// of it nor tried too often.
fn needs_watching(suspect: &Suspect, earlier: &[Watch]) -> bool {
    let tries = suspect.watches(earlier);
    let samples: u64 = tries.iter().flat_map(|it| &it.samples).map(|it| it.samples).sum();
    suspect.watch_target.growth != Growth::Hidden
        && tries.len() < MOST_TRIES
        && samples < ENOUGH_SAMPLES
}
