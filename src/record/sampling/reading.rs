//! Turns the samples in a sampler's table into a [`Moment`], with names and frames in place of the
//! table's numbers. `Sampling` makes a [`Reader`] for each reading.
//!
//! The process goes on writing to the table meanwhile, and could have corrupted it. So no value
//! from it is trusted to be a valid index.

use std::path::Path;
use std::sync::atomic::Ordering::{Acquire, SeqCst};

use rustc_hash::FxHashMap;

use super::table::{
    IS_EXACT, IS_FREED, IS_PAGE, LARGE_BYTES, PICKS, Portrait, Sample, Table, Word,
};
use super::written::LargeAllocations;
use crate::recording::{self, Held, Moment, MomentBuilder, OTHER_WORK, Origin};
use crate::ruby::Frame;
use crate::util::order::Ordered;

/// A line counts as making garbage if at least this many of its samples were freed by their first
/// collection.
const LEAST_YOUNG_DEATHS: u32 = 16;
/// There must also be this many of those for each of its samples that was freed later.
const YOUNG_DEATHS_FOR_AN_OLD: u32 = 4;
/// Each sample is capped at this size, so that no sum of samples can overflow.
const MOST_BYTES: u64 = 1 << 40;

pub struct Reader<'a> {
    pub table: &'a Table,
    /// The process's working directory at its start.
    pub directory: &'a Path,
    pub large: &'a LargeAllocations,
    /// The process's RSS at the moment that is read. Large allocations that could not be measured
    /// share whatever the other samples leave of it, so 0 gives them nothing more.
    pub rss_bytes: u64,
}

/// A sample as it was when the reading began, with the bounds on the bytes that it stands for.
struct Chosen<'a> {
    sample: &'a Sample,
    serial: u64,
    least_bytes: u64,
    most_bytes: u64,
}

impl Reader<'_> {
    /// The moment of the table's peak, which consists of the samples up to `serial`.
    pub fn peak(&self, serial: u64) -> Moment {
        let peak = &self.table.peak;
        self.read(peak.time_ms.get(), peak.collections.get(), |it| it.serial.get() <= serial)
    }

    /// The moment that consists of the samples that are live now.
    pub fn present(&self) -> Moment {
        let is_live = |it: &Sample| it.flags.get() & IS_FREED == 0;
        self.read(recording::unix_ms(), self.table.collections.get(), is_live)
    }

    /// For each request, job and test that has run, the most that one run of it held.
    pub fn most_held_by_name(&self) -> Vec<(String, Held)> {
        let names = self.table.name_ends[1..].iter().take_while(|it| it.get() != 0).count();
        let height = |id: u16| {
            let bytes = self.table.held[usize::from(id)].get();
            let has_ended = self.table.has_ended[usize::from(id)].get() != 0;
            (bytes > 0 || has_ended)
                .then(|| (self.work(id), Held { bytes, has_ended, moment: None }))
        };
        (0..=u16::MAX).take(1 + names).filter_map(height).collect()
    }

    /// Reads a portrait, which shows who allocated what one run held, and frees its place in the
    /// table. Returns the run's name with it. The result is `None` if the portrait is empty, or if
    /// the sampler rewrote it meanwhile.
    pub fn take(&self, portrait: &Portrait) -> Option<(String, Held)> {
        let bytes = Some(portrait.bytes.load(Acquire)).filter(|&it| it > 0)?;
        let (work, now_ms) = (self.work(portrait.work.get()), recording::unix_ms());
        let (mut moment, mut frames) = (MomentBuilder::new(now_ms), FxHashMap::default());
        for pick in &portrait.picks {
            let stack = self.stack(pick, &mut moment, &mut frames);
            let origin = self.origin(pick, stack, portrait.collections.get());
            moment.add(origin, 1, &[(now_ms / 1_000, (bytes / PICKS as u64).clamp(1, MOST_BYTES))]);
        }
        portrait.bytes.compare_exchange(bytes, 0, SeqCst, SeqCst).ok()?;
        Some((work, Held { bytes, has_ended: false, moment: Some(moment.finish().summary()) }))
    }

    fn work(&self, id: u16) -> String {
        self.name(id).unwrap_or_else(|| OTHER_WORK.to_owned())
    }

    /// The moment made of the wanted samples. `collections` is how many collections had begun at
    /// that time.
    fn read(&self, time_ms: u64, collections: u32, is_wanted: impl Fn(&Sample) -> bool) -> Moment {
        let used = self.table.samples.iter().take(self.table.used_samples.get() as usize);
        let mut chosen = Vec::from_iter(used.filter(|it| is_wanted(it)).map(|it| self.choose(it)));
        // Spare bytes go to older samples first, because a growing buffer is filled from its start.
        chosen.order_by_key(|it| it.serial);
        let mut spare_bytes =
            self.rss_bytes.saturating_sub(chosen.iter().map(|it| it.least_bytes).sum());

        let (mut moment, mut frames) = (MomentBuilder::new(time_ms), FxHashMap::default());
        for Chosen { sample, serial, least_bytes, most_bytes } in chosen {
            let unmeasured_bytes = spare_bytes.min(most_bytes - least_bytes);
            spare_bytes -= unmeasured_bytes;
            let bytes @ 1.. = least_bytes + unmeasured_bytes else { continue };
            let stack = self.stack(sample, &mut moment, &mut frames);
            let (origin, time) =
                (self.origin(sample, stack, collections), sample.time.get().into());
            // If the serial has changed, the sampler has reused this place meanwhile.
            if sample.serial.get() == serial {
                moment.add(origin, 1, &[(time, bytes)]);
            }
        }
        moment.finish()
    }

    fn choose<'a>(&self, sample: &'a Sample) -> Chosen<'a> {
        let (serial, (least, most)) = (sample.serial.get(), self.large.bounds(sample));
        Chosen {
            sample,
            serial,
            least_bytes: least.min(MOST_BYTES),
            most_bytes: most.min(MOST_BYTES),
        }
    }

    /// Adds the sample's stack to the moment, and returns its number there. `frames` caches the
    /// moment's number for each of the table's frames.
    fn stack(
        &self,
        sample: &Sample,
        moment: &mut MomentBuilder,
        frames: &mut FxHashMap<u16, u32>,
    ) -> u32 {
        let innermost_first = sample.stack.iter().take(sample.depth.get().into()).map(Word::get);
        let ids = innermost_first.rev().skip_while(|&id| self.is_dummy(id)).filter(|&id| id != 0);
        ids.fold(0, |below, id| {
            let frame = *frames.entry(id).or_insert_with(|| moment.frame(self.frame(id)));
            moment.stack(below, frame)
        })
    }

    fn origin(&self, sample: &Sample, stack: u32, collections: u32) -> Origin {
        let flags = sample.flags.get();
        let (is_pages, is_exact) = (flags & IS_PAGE != 0, flags & IS_EXACT != 0);
        let is_young = (collections as u16).wrapping_sub(sample.collections.get()) <= 1;
        // A large allocation is never called garbage. Its line needed that much at once, even if it
        // is soon dropped.
        let is_small = !is_pages && (!is_exact || sample.weight.get() <= LARGE_BYTES);
        let top_frame = (sample.depth.get() > 0).then(|| sample.stack[0].get());
        Origin {
            stack,
            work: self.name(sample.work.get()),
            library: self.name(sample.library.get()),
            extension: self.name(sample.extension.get()),
            is_pages,
            is_garbage: is_young && is_small && top_frame.is_some_and(|it| self.makes_garbage(it)),
            is_exact,
        }
    }

    /// Whether what this frame allocates hardly ever survives a collection.
    fn makes_garbage(&self, frame: u16) -> bool {
        let fate = &self.table.fates[usize::from(frame)];
        let (young, old) = (u32::from(fate.died_young.get()), u32::from(fate.died_old.get()));
        young >= LEAST_YOUNG_DEATHS.max(YOUNG_DEATHS_FOR_AN_OLD * old)
    }

    /// Whether this is the frame without a line that Ruby has below the main script's before 3.2.
    fn is_dummy(&self, frame: u16) -> bool {
        self.table.frames[usize::from(frame)].get() as u32 == 0
    }

    /// Code from `eval` has the path of the main script as it was typed, which may be relative and
    /// is resolved here. All other code has a full path.
    fn frame(&self, id: u16) -> Frame {
        let key = self.table.frames[usize::from(id)].get();
        let file = self.name((key >> 48) as u16).unwrap_or_else(|| "(unknown)".to_owned());
        let whole = Path::new(&file)
            .is_relative()
            .then(|| self.directory.join(&file).canonicalize().ok())
            .flatten();
        let file = whole.map_or(file, |it| it.to_string_lossy().into_owned());
        Frame { file, line: (key as i32).into(), method: self.name((key >> 32) as u16) }
    }

    fn name(&self, id: u16) -> Option<String> {
        const LONGEST: usize = 1_000;
        let [start, end] =
            [id.checked_sub(1)?, id].map(|it| self.table.name_ends[usize::from(it)].get() as usize);
        let bytes = self.table.text.get(start..end)?.iter().take(LONGEST).map(Word::get);
        Some(String::from_utf8_lossy(&Vec::from_iter(bytes)).into_owned())
    }
}
