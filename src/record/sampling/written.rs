//! Measures how much of each large allocation has been written to, since only that part takes
//! memory. `reading` uses the result in place of the allocated size.
//!
//! For example, `data << "\n"` doubles the capacity of a 100 MB String and writes one byte. Counted
//! as allocated, that line would weigh as much as the one that read the data. Linux tells in
//! `/proc/PID/pagemap` which pages a process really has.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use super::table::{IS_EXACT, IS_FREED, LARGE_BYTES, Sample, Table, Word};

/// This many evenly spread pages of an allocation are checked. For a buffer that fills from its
/// start, the error is under 1% of its size.
const PROBES: u64 = 64;
/// A new allocation is measured at every look for this long, and afterwards only once in this time.
/// One that is not full by then fills so slowly that little is missed between two measurements.
const SETTLING: Duration = Duration::from_millis(500);
/// The sampler runs only on x86-64.
const PAGE_BYTES: u64 = 4_096;
/// The bits of an entry in `/proc/PID/pagemap` for a page that is in memory, and for one in swap.
const IS_PRESENT_OR_SWAPPED: u64 = 0b11 << 62;

/// The large allocations that are in one process's table, with how much of each is written.
pub struct LargeAllocations {
    process: u32,
    /// The key is the serial of the allocation's sample, so the oldest is first.
    known: BTreeMap<u64, Large>,
    /// The table's `latest_large` when it was last searched. While that is unchanged, there is
    /// nothing new to find.
    searched_until: u64,
}

struct Large {
    /// The index of its sample in the table.
    place: usize,
    allocated_bytes: u64,
    written_bytes: u64,
    progress: Progress,
    /// When it was first seen.
    found: Instant,
    /// When it was last measured.
    measured: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    /// It is new, and not full yet.
    Filling,
    /// It is full, or has been measured for as long as [`SETTLING`].
    Settled,
    /// It was still filling when it was freed or the process ended, or its pages cannot be read. It
    /// may have been written to further than is known.
    Lost,
}

impl LargeAllocations {
    pub fn of(process: u32) -> Self {
        Self { process, known: BTreeMap::new(), searched_until: 0 }
    }

    /// Finds new large allocations, and measures those that are due. If `has_rss_risen`, all that
    /// are not full are due.
    pub fn measure(&mut self, table: &Table, has_rss_risen: bool) {
        let now = Instant::now();
        self.known.retain(|&serial, large| {
            let sample = &table.samples[large.place];
            large.allocated_bytes = sample.weight.get();
            sample.serial.get() == serial && large.allocated_bytes > 0
        });
        self.find_new(table, now);
        let is_due = |it: &&mut Large| {
            it.written_bytes < it.allocated_bytes
                && (has_rss_risen
                    || it.progress == Progress::Filling
                    || now - it.measured >= SETTLING)
        };
        let mut due = self.known.values_mut().filter(is_due).peekable();
        let pagemap =
            due.peek().and_then(|_| File::open(format!("/proc/{}/pagemap", self.process)).ok());
        for large in due {
            let written =
                pagemap.as_ref().and_then(|it| written_bytes(it, &table.samples[large.place]));
            large.note(written, now);
        }
    }

    fn find_new(&mut self, table: &Table, now: Instant) {
        let latest = table.latest_large.get();
        if std::mem::replace(&mut self.searched_until, latest) == latest {
            return;
        }
        let used = table.samples.iter().take(table.used_samples.get() as usize);
        for (place, sample) in used.enumerate().filter(|it| is_large(it.1)) {
            self.known.entry(sample.serial.get()).or_insert(Large {
                place,
                allocated_bytes: sample.weight.get(),
                written_bytes: 0,
                progress: Progress::Filling,
                found: now,
                measured: now,
            });
        }
    }

    /// Whether an allocation up to this serial is so new that it may have gained pages that RSS has
    /// yet to show.
    pub fn is_any_filling(&self, serial: u64) -> bool {
        let is_filling =
            |it: &Large| it.progress != Progress::Settled && it.found.elapsed() < SETTLING;
        self.known.range(..=serial).any(|it| is_filling(it.1))
    }

    /// The bytes of the allocations up to this serial that are not known to have been written to.
    pub fn unwritten_bytes(&self, serial: u64) -> u64 {
        let unwritten = |it: &Large| it.allocated_bytes.saturating_sub(it.written_bytes);
        self.known.range(..=serial).map(|it| unwritten(it.1)).fold(0, u64::saturating_add)
    }

    /// The least and the most bytes that a sample can stand for. They differ only for an allocation
    /// that is [`Progress::Lost`].
    pub fn bounds(&self, sample: &Sample) -> (u64, u64) {
        let allocated = sample.weight.get();
        match self.known.get(&sample.serial.get()) {
            Some(large) => {
                let written = large.written_bytes.min(allocated);
                (written, if large.progress == Progress::Lost { allocated } else { written })
            }
            // It was allocated after the last measurement.
            None if is_large(sample) => (0, 0),
            None => (allocated, allocated),
        }
    }
}

impl Large {
    /// Takes in a measurement, which is `None` if it failed.
    fn note(&mut self, written_bytes: Option<u64>, now: Instant) {
        self.measured = now;
        self.written_bytes = self.written_bytes.max(written_bytes.unwrap_or(0));
        let is_full = self.written_bytes >= self.allocated_bytes;
        self.progress = match written_bytes {
            _ if self.progress == Progress::Settled => Progress::Settled,
            None => Progress::Lost,
            Some(_) if is_full || now - self.found >= SETTLING => Progress::Settled,
            Some(_) => Progress::Filling,
        };
    }
}

fn is_large(sample: &Sample) -> bool {
    sample.flags.get() & IS_EXACT != 0 && sample.weight.get() >= LARGE_BYTES
}

/// Estimates how many bytes of the sample's allocation are written. Returns `None` if it has been
/// freed, or the process has ended.
fn written_bytes(pagemap: &File, sample: &Sample) -> Option<u64> {
    let (address, bytes) = (sample.address.get(), sample.weight.get().min(1 << 40));
    let mut written_probes = 0;
    for probe in 0..PROBES {
        let page = address.checked_add(bytes * (2 * probe + 1) / (2 * PROBES))? / PAGE_BYTES;
        let mut entry = [0; 8];
        pagemap.read_exact_at(&mut entry, page * 8).ok()?;
        written_probes += u64::from(u64::from_ne_bytes(entry) & IS_PRESENT_OR_SWAPPED != 0);
    }
    (sample.flags.get() & IS_FREED == 0).then_some(bytes * written_probes / PROBES)
}
