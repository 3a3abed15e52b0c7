//! Writes `gc.jsonl`, the log of one process's memory over time. `process` feeds it, and
//! `recording/log.rs` reads the file.
//!
//! Each line joins two sources: the counters that the agent posts, and a reading of RSS that the
//! recorder takes from outside (`usage`). They arrive separately, and are matched by their times.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value};

use super::disk;
use super::protocol::{Counters, Occasion};
use super::usage::{Sharing, Usage};
use crate::recording;

/// How many readings of RSS are kept. A busy process can take most of a second to post its
/// counters, and they must be matched with a reading from when they were taken.
const KEPT_READINGS: usize = 100;
/// A line's time is at most this much later than that of its counters. Otherwise a recorder that
/// had been stopped would give all the lines since then the same time.
const LONGEST_DELAY_MS: u64 = 2_000;
/// Shared memory is measured again after this share of the process's age, within these bounds.
const SHARING_GAP_SHARE_OF_AGE: f64 = 0.05;
const SHARING_GAPS: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(300)];
/// The gap is also at least this long for each GB of RSS. Measuring takes about 10 ms for each GB,
/// during which the process can map no memory.
const SHARING_GAP_FOR_A_GB: Duration = Duration::from_secs(2);

/// When RSS is above that of the last line by both this share and these bytes, a line is added at
/// once. An old process posts its counters only once a minute, and can run out of memory in less.
const RISE_SHARE: f64 = 0.05;
const RISE_BYTES: u64 = 5_000_000;
/// For this long after such a rise, the recorder reads RSS often.
const RISING_FOR: Duration = Duration::from_secs(5);

/// The extra fields of a line at which a dump was taken.
#[derive(Serialize)]
pub struct DumpNote {
    pub occasion: Occasion,
    pub dump: u64,
    pub pause_ms: u64,
}

/// One line of `gc.jsonl`. The field names are its keys.
#[derive(Serialize)]
struct Line<'a> {
    #[serde(flatten)]
    dump: Option<DumpNote>,
    time_ms: u64,
    rss_bytes: Option<u64>,
    peak_rss_bytes: Option<u64>,
    mapped_bytes: Option<u64>,
    swap_bytes: Option<u64>,
    loaded_files: u64,
    work: u64,
    forced_gc_count: u64,
    gc_by: Option<&'a str>,
    major_by: Option<&'a str>,
    #[serde(flatten)]
    stat: &'a Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pss_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    private_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    huge_page_bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    jit_bytes: Option<u64>,
}

pub struct Log {
    process: u32,
    began: Instant,
    /// The latest readings, each with its time in Unix milliseconds, oldest first.
    readings: VecDeque<(u64, Usage)>,
    /// When shared memory may be measured again.
    next_sharing: Instant,
    /// Whether the system's figure for the peak of RSS is the application's own. It is false once
    /// the agent has raised it by holding a whole dump in memory.
    pub knows_peak: bool,
    /// The highest RSS that the application is known to have had.
    pub peak_rss_bytes: Option<u64>,
    /// The counters of the last line, and its RSS in bytes.
    last_counters: Option<(Counters, u64)>,
    /// The time of the last line, in Unix milliseconds.
    pub last_line_ms: Option<u64>,
    /// When RSS last rose enough to get a line at once.
    risen: Option<Instant>,
    /// The file is thinned when it grows beyond this size.
    pub max_bytes: u64,
    /// The file's size after it was last thinned.
    thinned_bytes: u64,
    /// Lines that wait for `write`, or for the process to get a directory.
    unwritten: String,
}

impl Log {
    pub fn new(process: u32) -> Self {
        Self {
            process,
            began: Instant::now(),
            readings: VecDeque::new(),
            next_sharing: Instant::now(),
            knows_peak: true,
            peak_rss_bytes: None,
            last_counters: None,
            last_line_ms: None,
            risen: None,
            max_bytes: u64::MAX,
            thinned_bytes: 0,
            unwritten: String::new(),
        }
    }

    pub fn note_usage(&mut self, usage: Usage) {
        if self.readings.len() == KEPT_READINGS {
            self.readings.pop_front();
        }
        self.readings.push_back((recording::unix_ms(), usage));
        let peak = usage.peak_rss_bytes.filter(|_| self.knows_peak).unwrap_or(usage.rss_bytes);
        self.peak_rss_bytes = self.peak_rss_bytes.max(Some(peak));
    }

    /// Sets a starting point, so that a rise is logged even before the agent's first counters
    /// arrive. `work` is the count of allocations that a fork has inherited.
    pub fn begin(&mut self, work: u64) {
        let counters = Counters { work, ..Counters::default() };
        self.last_counters = Some((counters, self.latest_usage().rss_bytes));
    }

    pub fn is_rising(&self) -> bool {
        self.risen.is_some_and(|it| it.elapsed() < RISING_FOR)
    }

    pub fn add_if_risen(&mut self) {
        let Some((_, logged)) = self.last_counters else { return };
        if self.latest_usage().rss_bytes
            > logged + RISE_BYTES.max((RISE_SHARE * logged as f64) as u64)
        {
            self.risen = Some(Instant::now());
            self.add_latest_reading();
        }
    }

    /// Adds a line with the latest RSS and the previous line's counters. It does not wait for the
    /// agent, which a long call of C code can hold up.
    pub fn add_latest_reading(&mut self) {
        let read_ms = self.readings.back().map(|it| it.0);
        if let Some(time_ms) = read_ms.filter(|_| read_ms > self.last_line_ms)
            && let Some((counters, _)) = self.last_counters.take()
        {
            self.add(&Counters { time_ms, ..counters }, None, true);
        }
    }

    pub fn latest_usage(&self) -> Usage {
        self.readings.back().map(|it| it.1).unwrap_or_default()
    }

    /// The first reading after this time. If there is none, as when the process has ended, it is
    /// the latest reading.
    fn reading_at(&self, time_ms: u64) -> Option<(u64, Usage)> {
        let is_after = |read_ms: u64| read_ms > time_ms && Some(read_ms) >= self.last_line_ms;
        let after = self.readings.iter().find(|reading| is_after(reading.0));
        after.or(self.readings.back()).copied()
    }

    /// Adds a line for these counters. `has_fork` is true while a dump's fork may exist. That
    /// shares every page, so shared memory is not measured then.
    pub fn add(&mut self, counters: &Counters, dump: Option<DumpNote>, has_fork: bool) {
        if cfg!(not(target_os = "linux")) {
            Usage::from_ps(self.process).into_iter().for_each(|usage| self.note_usage(usage));
        }
        let (read_ms, usage) = self.reading_at(counters.time_ms).unzip();
        // The analyses find jumps in RSS and match them with requests by time. So a line has the
        // time of its reading of RSS, and not that of its counters.
        let delay_ms = read_ms.unwrap_or(0).saturating_sub(counters.time_ms).min(LONGEST_DELAY_MS);
        let sharing = if has_fork { None } else { self.sharing_if_due() };
        let mut time_ms = counters.time_ms.saturating_add(delay_ms);
        // Counters can arrive after a line with a later reading, and time must not seem to run back
        // for that. A bigger step back means that the clock was set, and is kept.
        if let Some(last_ms) =
            self.last_line_ms.filter(|it| it.abs_diff(time_ms) < LONGEST_DELAY_MS)
        {
            time_ms = time_ms.max(last_ms);
        }
        self.last_line_ms = Some(time_ms);
        self.last_counters = Some((counters.clone(), usage.map_or(0, |it| it.rss_bytes)));
        let line = Line {
            dump,
            time_ms,
            rss_bytes: usage.map(|it| it.rss_bytes),
            peak_rss_bytes: usage.and_then(|it| it.peak_rss_bytes).filter(|_| self.knows_peak),
            mapped_bytes: usage.and_then(|it| it.mapped_bytes),
            swap_bytes: usage.and_then(|it| it.swap_bytes),
            loaded_files: counters.loaded_files,
            work: counters.work,
            forced_gc_count: counters.forced_gc_count,
            gc_by: counters.gc_by.as_deref(),
            major_by: counters.major_by.as_deref(),
            stat: &counters.stat,
            pss_bytes: sharing.map(|it| it.pss_bytes),
            private_bytes: sharing.map(|it| it.private_bytes),
            huge_page_bytes: sharing.map(|it| it.huge_page_bytes).filter(|&it| it > 0),
            jit_bytes: counters.jit_bytes,
        };
        self.unwritten.extend(serde_json::to_string(&line).map(|text| text + "\n"));
    }

    fn sharing_if_due(&mut self) -> Option<Sharing> {
        let now = Instant::now();
        if now < self.next_sharing {
            return None;
        }
        let by_age = (now - self.began).mul_f64(SHARING_GAP_SHARE_OF_AGE);
        let gap = by_age.clamp(SHARING_GAPS[0], SHARING_GAPS[1]);
        let by_size = SHARING_GAP_FOR_A_GB.mul_f64(self.latest_usage().rss_bytes as f64 / 1e9);
        self.next_sharing = now + gap.max(by_size);
        Sharing::of(self.process)
    }

    /// Appends the waiting lines to the log in `directory`, and thins the file if it is too big.
    /// Lines that cannot be written are dropped, so that a full disk does not fill memory too.
    pub fn write(&mut self, directory: Option<&Path>) -> io::Result<()> {
        let Some(directory) = directory.filter(|_| !self.unwritten.is_empty()) else {
            return Ok(());
        };
        let length = recording::append_to_log(directory, &std::mem::take(&mut self.unwritten))?;
        // The file must also have grown by a quarter since it was last thinned. Otherwise one that
        // cannot be made small enough would be thinned after every line.
        if length > self.max_bytes.max(self.thinned_bytes + self.thinned_bytes / 4) {
            self.thinned_bytes = length;
            disk::thin_running_log(directory, self.max_bytes)?;
            self.thinned_bytes = recording::append_to_log(directory, "")?;
        }
        Ok(())
    }

    /// Discards the waiting lines, for a process whose directory cannot be made.
    pub fn drop_unwritten(&mut self) {
        self.unwritten.clear();
    }
}
