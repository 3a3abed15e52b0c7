//! Follows what the allocation sampler in one process finds, and saves it as `memory.json`.
//! `docs/method/sampler.md` explains the method.
//!
//! The sampler writes to a `table` in shared memory, which `segment` opens. `reading` turns the
//! table into a `Moment`, the samples that were live at one time. `written` measures how much of
//! each large allocation is really in use.
//!
//! The table keeps the highest moment since the recorder last looked. The recorder keeps the
//! highest of all, and a summary of each moment at which RSS rose.

mod reading;
mod segment;
#[path = "../../sampler/table.rs"]
mod table;
mod written;

use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::activity::saving_gap;
use super::{Announce, agent, system};
use crate::recording::{self, Held, Moment, Sampled};
use reading::Reader;
use segment::Segment;
use table::Word;
use written::LargeAllocations;

/// About one sample is taken in this many allocated bytes. A line that holds 50 MB then has 200
/// samples, and an error of 7% at most.
const INTERVAL_BYTES: u64 = 256 << 10;
/// RSS counts as having risen when its peak is this far above the peak at the last rise.
const LEAST_RISE_BYTES: u64 = 3_000_000;
/// A peak is read again once it is higher than the last by one part in this many.
const READ_PEAK_ONE_IN: u64 = 100;
/// A peak is saved at once if it is higher than the saved one by one part in this many, since the
/// recorder may be killed along with the process.
const SAVE_PEAK_ONE_IN: u64 = 25;

/// The mean number of bytes between samples, or `None` with a warning if the sampler cannot run
/// here.
///
/// `HEAPSCOPE_SAMPLE_BYTES` overrides it for testing on a new Ruby, as `benches/sampler_stress.rb`
/// does.
pub fn interval_bytes(warn: Announce) -> Option<u64> {
    let obstacle = if agent::SAMPLER.is_empty() {
        "the sampler is tested only on Linux with glibc on x86-64"
    } else if is_filtered() && !segment::is_allowed() {
        "a filter of system calls forbids shared memory; under systemd, add `SystemCallFilter=shmget shmat shmctl shmdt`"
    } else {
        let asked =
            std::env::var("HEAPSCOPE_SAMPLE_BYTES").ok().and_then(|it| it.parse::<u32>().ok());
        return Some(asked.map_or(INTERVAL_BYTES, u64::from));
    };
    warn(&format!("allocations are not sampled: {obstacle}"));
    None
}

/// The lines of the recorder's `/proc/PID/status` that describe its seccomp filters. An agent
/// compares them with its own. In a process with further filters, nobody has tried whether shared
/// memory is allowed.
pub fn own_filters() -> Vec<String> {
    let status = system::read_proc(std::process::id(), "status");
    status.lines().filter(|it| it.starts_with("Seccomp")).map(str::to_owned).collect()
}

fn is_filtered() -> bool {
    own_filters().iter().any(|line| !line.ends_with("\t0"))
}

/// The recorder's side of one process's sampler.
pub struct Sampling {
    segment: Segment,
    /// The process's working directory at its start, against which relative paths in frames are
    /// resolved.
    directory: PathBuf,
    large: LargeAllocations,
    /// What goes into `memory.json`.
    sampled: Sampled,
    /// The size of the peak when it was last saved.
    saved_peak_bytes: u64,
    /// The peak of RSS at the last rise.
    risen_to_bytes: u64,
    /// When the file was last saved, and the serial of the table's peak then. That serial keeps
    /// changing as long as the program allocates, so an idle process is not saved again.
    saved: Option<(Instant, u64)>,
}

impl Sampling {
    /// Opens the System V shared memory with this `id`, which the agent has reported, and checks
    /// that it belongs to `process`.
    pub fn attach(id: i32, process: u32) -> io::Result<Self> {
        let segment = Segment::attach(id)?;
        if segment.table().pid.get() != u64::from(process) {
            return Err(io::Error::other("the process is in another IPC namespace"));
        }
        Ok(Self {
            segment,
            directory: std::fs::read_link(format!("/proc/{process}/cwd")).unwrap_or_default(),
            large: LargeAllocations::of(process),
            sampled: Sampled::default(),
            saved_peak_bytes: 0,
            risen_to_bytes: 0,
            saved: None,
        })
    }

    /// Whether the sampler has turned itself off before the program's end.
    pub fn has_given_up(&self) -> bool {
        self.segment.table().has_given_up.get() != 0
    }

    fn reader(&self, rss_bytes: u64) -> Reader<'_> {
        Reader {
            table: self.segment.table(),
            directory: &self.directory,
            large: &self.large,
            rss_bytes,
        }
    }

    /// Reads what is new in the table: a higher peak, and any portraits, which show who allocated
    /// the most that one run of a request or job has held. `highest_rss_bytes` is the process's
    /// peak of RSS so far.
    pub fn look(&mut self, highest_rss_bytes: u64) {
        let table = self.segment.table();
        let (serial, allocated_bytes) = (table.peak.serial.get(), table.peak.bytes.get());
        let has_risen = highest_rss_bytes >= self.risen_to_bytes.saturating_add(LEAST_RISE_BYTES);
        self.large.measure(table, has_risen);
        let peak_bytes = self.sampled.peak.bytes();
        let is_higher = allocated_bytes.saturating_sub(self.large.unwritten_bytes(serial))
            > peak_bytes + peak_bytes / READ_PEAK_ONE_IN;
        if (is_higher || has_risen) && allocated_bytes >= LEAST_RISE_BYTES {
            // A large allocation that was freed before it could be measured counts only if RSS has
            // reached a new peak. Otherwise little of it can have been written to.
            let moment = self.reader(if has_risen { highest_rss_bytes } else { 0 }).peak(serial);
            self.sampled.add_rise(moment.summary());
            if has_risen {
                self.risen_to_bytes = highest_rss_bytes;
            }
            if moment.bytes() > peak_bytes {
                self.sampled.peak = moment;
            }
        }
        if !self.large.is_any_filling(serial) {
            table.peak.seen.set(serial);
        }
        let portraits =
            Vec::from_iter(table.portraits.iter().filter_map(|it| self.reader(0).take(it)));
        self.add_held(portraits);
    }

    /// Takes a last look after a kill. The RSS at that moment is unknown, so a large allocation
    /// that was being filled counts in full, as what the process needed.
    pub fn note_kill(&mut self) {
        self.look(u64::MAX);
    }

    pub fn add_held(&mut self, more: impl IntoIterator<Item = (String, Held)>) {
        more.into_iter().for_each(|(work, held)| self.sampled.add_held(work, held));
    }

    /// Takes out the most that one run of each request or job has held. It is for a fork that has
    /// ended, whose parent takes that over.
    pub fn take_held(&mut self) -> impl Iterator<Item = (String, Held)> {
        self.add_held(self.reader(0).most_held_by_name());
        std::mem::take(&mut self.sampled.held).into_iter()
    }

    /// A summary of the highest moment, for a job fork whose work its parent takes over.
    pub fn summary_of_peak(&self) -> Moment {
        self.sampled.peak.summary()
    }

    /// Saves into the directory `process`, if the peak has jumped, the usual gap has passed, or
    /// `is_last`.
    pub fn save(&mut self, process: &Path, age: Duration, is_last: bool) -> io::Result<()> {
        let (serial, peak_bytes) =
            (self.segment.table().peak.serial.get(), self.sampled.peak.bytes());
        let has_jumped =
            peak_bytes > self.saved_peak_bytes + self.saved_peak_bytes / SAVE_PEAK_ONE_IN;
        let is_due = self
            .saved
            .is_none_or(|(when, then)| then != serial && when.elapsed() >= saving_gap(age));
        if !(is_last || has_jumped || is_due) {
            return Ok(());
        }
        self.add_held(self.reader(0).most_held_by_name());
        self.sampled.end = self.reader(self.risen_to_bytes).present();
        (self.saved, self.saved_peak_bytes) = (Some((Instant::now(), serial)), peak_bytes);
        recording::save_sampled(process, &self.sampled)
    }
}
