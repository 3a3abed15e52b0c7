//! Keeps the live samples and those of the peak in the table, and sets how often to sample. It has no `unsafe`.

use core::sync::atomic::AtomicU64;

use crate::callers::Callers;
use crate::ruby::{self, StackBuffer, Value};
use crate::runs::{OUTSIDE, Runs, Work};
use crate::system;
use crate::table::{
    DEPTH, IDS, IS_EXACT, IS_FREED, LARGE_BYTES, NAME_BYTES, OUTSIDE_ANY_RUN, SAMPLES, Table, Word,
};

/// A sample takes about 10 µs, so this many cost about 1% of a core.
const SAMPLES_A_MS: u64 = 1;
/// A burst of this many, which is a gigabyte, is sampled at the full rate.
const BURST: u64 = 4_096;
/// Stacks that are this deep on average, as in Rails, take several times as long, and get half the samples.
const DEEP_STACK: u64 = 64;
/// However fast the program allocates, the interval grows at most by this power of two.
const MOST_DOUBLINGS: u64 = 8;
/// Beyond this much live memory the interval grows with it, so that the table does not fill.
const SMALL_PROCESS_BYTES: u64 = 512 << 20;
/// The recorder is woken when live memory has risen by this much, and by a sixteenth.
const JUMP_BYTES: u64 = 16 << 20;
const THREAD_BITS: u32 = 13;
/// A hash table is searched this far. What finds no place there gets no name.
const PROBES: usize = 32;

/// Starts as zeros. A sample's number is its place in the table, where place 0 stays unused.
#[repr(C)]
pub struct Ledger {
    least_interval: u64,
    interval: u64,
    /// 16 times the mean depth of the latest stacks.
    depths: u64,
    random: u64,
    serial: u64,
    /// Samples taken beyond what the time since has paid for, and when that was last settled.
    debt: u64,
    settled_ms: u64,
    /// The highest that live memory has been when the recorder was woken.
    rung_bytes: u64,
    /// The first of the free places, and of the freed samples that the peak still has.
    first_free: u16,
    first_kept: u16,
    /// For each hash of an address, the first of the live blocks that have it. A block goes by the
    /// number of its newest sample.
    buckets: [u16; 1 << 16],
    /// For each sample, the next in its bucket or in one of those lists.
    next: [u16; SAMPLES],
    /// For each block, its address.
    addresses: [usize; SAMPLES],
    /// For each sample, the one that its block had before `realloc` made it bigger.
    earlier: [u16; SAMPLES],
    names: Index,
    frames: Index,
    /// A Ruby thread, and its request or job.
    work: [(Value, Work); 1 << THREAD_BITS],
    runs: Runs,
    stack: StackBuffer,
}

/// Numbers keys from 1 on, in the order in which they come.
#[repr(C)]
struct Index {
    count: u16,
    ids: [u16; IDS],
    keys: [u64; IDS],
}

pub struct Allocation {
    /// The address that will be freed.
    pub block: usize,
    /// Whether it adds to a block that was there before.
    pub is_growth: bool,
    /// These three are as in a `Sample`.
    pub address: u64,
    pub weight: u64,
    pub flags: u16,
}

/// The samples of one block, while they are in no bucket.
#[derive(Clone, Copy)]
pub struct Block {
    address: usize,
    newest: usize,
}

impl Index {
    /// The key's number, or 0 if there is no room. A new one is kept if `store` has room for it too.
    fn number(&mut self, key: u64, store: impl Fn(usize) -> bool) -> u16 {
        for place in (hash(key, 16)..).take(PROBES).map(|it| it % IDS) {
            match self.ids[place] {
                0 if self.count < u16::MAX && store(usize::from(self.count) + 1) => {
                    self.count += 1;
                    (self.ids[place], self.keys[usize::from(self.count)]) = (self.count, key);
                    return self.count;
                }
                0 => return 0,
                id if self.keys[usize::from(id)] == key => return id,
                _ => {}
            }
        }
        0
    }

    /// The number of a text, which is known again by its hash.
    fn name(&mut self, text: &[u8], table: &crate::table::Table) -> u16 {
        let (words, rest) = text.as_chunks::<8>();
        let words =
            words.iter().map(|it| u64::from_le_bytes(*it)).chain(rest.iter().map(|&it| it.into()));
        let key = words.fold(0, |key: u64, word| (hash(key ^ word, 64) as u64).rotate_left(29));
        let store = |id: usize| {
            let start = table.name_ends[id - 1].get() as usize;
            let has_room = start + text.len() <= NAME_BYTES;
            if has_room {
                table.text.iter().skip(start).zip(text).for_each(|(to, &byte)| to.set(byte));
                table.name_ends[id].set((start + text.len()) as u32);
            }
            has_room
        };
        if text.is_empty() { 0 } else { self.number(key, store) }
    }
}

impl Ledger {
    pub fn begin(&mut self, interval: u64) {
        (self.least_interval, self.interval) = (interval.max(1), interval.max(1));
        self.random = system::unix_ms() ^ (system::getpid() as u64) << 40;
    }

    pub fn interval(&self) -> u64 {
        self.interval
    }

    pub fn random(&mut self) -> u64 {
        self.random = self.random.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        self.random >> 24
    }

    /// Beyond a burst, each 256 samples that time has not paid for double the interval.
    fn pace(&mut self, now_ms: u64, live_bytes: u64) {
        let paid = SAMPLES_A_MS * now_ms.abs_diff(self.settled_ms);
        self.debt = (self.debt.saturating_sub(paid) + 1).min(BURST + 256 * MOST_DOUBLINGS);
        self.settled_ms = now_ms;
        let doublings =
            self.debt.saturating_sub(BURST) / 256 + u64::from(self.depths / 16 >= DEEP_STACK);
        self.interval =
            self.least_interval * (live_bytes / SMALL_PROCESS_BYTES).max(1 << doublings);
    }

    fn work_places(thread: Value) -> impl Iterator<Item = usize> + Clone {
        (hash(thread as u64, THREAD_BITS)..).take(PROBES).map(|it| it % (1 << THREAD_BITS))
    }

    fn work_of(&self, thread: Value) -> Work {
        Self::work_places(thread)
            .map(|it| self.work[it])
            .find(|it| it.0 == thread)
            .map_or_else(Work::default, |it| it.1)
    }
}

/// A bit for each of the ledger's buckets that has a sample. Every `free` reads it, so it is small enough to stay in a cache.
pub struct Occupied([AtomicU64; 1 << 10]);

impl Occupied {
    #[inline(always)]
    pub fn has(&self, bucket: usize) -> bool {
        self.0[bucket / 64].get() >> (bucket % 64) & 1 != 0
    }

    fn mark(&self, bucket: usize, is_occupied: bool) {
        let (word, bit) = (&self.0[bucket / 64], bucket % 64);
        word.set(word.get() & !(1 << bit) | u64::from(is_occupied) << bit);
    }
}

/// Multiplying by 2^64 over the golden ratio leaves the best-mixed bits at the top.
#[inline(always)]
pub fn hash(value: u64, bits: u32) -> usize {
    (value.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - bits)) as usize
}

/// All that the lock guards.
pub struct Books<'a> {
    pub ledger: &'a mut Ledger,
    pub table: &'a Table,
    pub occupied: &'a Occupied,
}

impl Books<'_> {
    pub fn begin_run(&mut self, run: u16, outer: u16, name: &[u8]) {
        if !self.ledger.runs.has_any_begun() {
            let name = self.ledger.names.name(OUTSIDE_ANY_RUN.as_bytes(), self.table);
            self.ledger.runs.begin(OUTSIDE, 0, name, self.ledger.serial);
        }
        let name = self.ledger.names.name(name, self.table);
        self.ledger.runs.begin(run, outer, name, self.ledger.serial);
    }

    pub fn end_run(&mut self, run: u16) {
        self.ledger.runs.end(run, self.table);
    }

    pub fn set_work(&mut self, thread: Value, name: &[u8], run: u16) {
        let (ledger, places) = (&mut *self.ledger, Ledger::work_places(thread));
        let work = Work { name: ledger.names.name(name, self.table), run };
        let own = places.clone().find(|&it| ledger.work[it].0 == thread);
        if let Some(place) = own.or_else(|| places.clone().find(|&it| ledger.work[it].1.run == 0)) {
            ledger.work[place] = (thread, work);
        }
        ledger.runs.rename(work);
    }

    /// Says whether the recorder should look now, because the process may be about to be killed.
    pub fn add(&mut self, allocation: Allocation, callers: &Callers) -> bool {
        if !allocation.is_growth {
            // Memory can be freed where no hook sees it, but then its address comes again.
            self.forget(allocation.block);
        }
        let (table, now_ms) = (self.table, system::unix_ms());
        self.ledger.pace(now_ms, table.live_bytes.get());
        let id = self.free_place();
        let work = self.describe(id, callers);
        let Some(sample) = table.samples.get(id).filter(|_| id != 0) else { return false };
        self.ledger.serial += 1;
        table.collections.set(ruby::collections());
        sample.serial.set(self.ledger.serial);
        sample.time.set((now_ms / 1_000) as u32);
        sample.collections.set(table.collections.get() as u16);
        sample.flags.set(allocation.flags);
        sample.address.set(allocation.address);
        sample.weight.set(allocation.weight);
        if allocation.flags & IS_EXACT != 0 && allocation.weight >= LARGE_BYTES {
            table.latest_large.set(self.ledger.serial);
        }

        self.ledger.runs.add(id, work, table);
        self.ledger.earlier[id] = self.take_out(allocation.block).map_or(0, |it| it.newest as u16);
        self.link(Block { address: allocation.block, newest: id });
        let live_bytes = table.live_bytes.get() + allocation.weight;
        table.live_bytes.set(live_bytes);
        if live_bytes > table.peak.bytes.get() || table.peak.seen.get() == table.peak.serial.get() {
            self.begin_peak(now_ms);
        }
        let has_jumped = live_bytes > self.ledger.rung_bytes + JUMP_BYTES.max(live_bytes / 16);
        if has_jumped {
            self.ledger.rung_bytes = live_bytes;
        }
        has_jumped
    }

    /// 0 if the table is full.
    fn free_place(&mut self) -> usize {
        let (free, unused) =
            (usize::from(self.ledger.first_free), self.table.used_samples.get().max(1));
        if free != 0 {
            self.ledger.first_free = self.ledger.next[free];
            return free;
        }
        self.table.used_samples.set((unused + 1).min(SAMPLES as u32));
        unused as usize % SAMPLES
    }

    /// Fills in who is allocating, and gives what that thread runs.
    fn describe(&mut self, id: usize, callers: &Callers) -> Work {
        let (table, Ledger { names, frames, stack, .. }) = (self.table, &mut *self.ledger);
        let (sample, mut depth) = (&table.samples[id], 0);
        sample.library.set(names.name(callers.library, table));
        sample.extension.set(names.name(callers.extension, table));
        let thread = callers.is_under_ruby.then(ruby::current_thread).flatten();
        for frame in thread.map(|it| it.frames(stack)).into_iter().flatten().take(DEPTH) {
            let (path, label) = (names.name(frame.path, table), names.name(frame.label, table));
            let key = u64::from(path) << 48 | u64::from(label) << 32 | u64::from(frame.line);
            sample.stack[depth].set(frames.number(key, |id| {
                table.frames[id].set(key);
                true
            }));
            depth += 1;
        }
        sample.depth.set(depth as u16);
        self.ledger.depths = self.ledger.depths - self.ledger.depths / 16 + depth as u64;
        let work = thread.map_or_else(Work::default, |it| self.ledger.work_of(it.value));
        sample.work.set(work.name);
        work
    }

    /// The present is the new peak, so the samples that only the old one had are let go.
    fn begin_peak(&mut self, now_ms: u64) {
        let peak = &self.table.peak;
        peak.bytes.set(self.table.live_bytes.get());
        peak.time_ms.set(now_ms);
        peak.collections.set(self.table.collections.get());
        while let id @ 1.. = usize::from(self.ledger.first_kept) {
            self.ledger.first_kept = self.ledger.next[id];
            self.release(id);
        }
        peak.serial.set(self.ledger.serial);
    }

    fn release(&mut self, id: usize) {
        self.table.samples[id].weight.set(0);
        self.ledger.next[id] = core::mem::replace(&mut self.ledger.first_free, id as u16);
    }

    pub fn forget(&mut self, address: usize) {
        if let Some(block) = self.take_out(address) {
            self.put_back(block, 0, 0);
        }
    }

    /// The block now has this address and size. The samples that lay beyond that size have been freed.
    pub fn put_back(&mut self, block: Block, address: usize, size: u64) {
        let (table, mut newest) = (self.table, block.newest);
        let offset_of =
            |id: usize| table.samples[id].address.get().wrapping_sub(block.address as u64);
        while newest != 0 && offset_of(newest) >= size {
            let freed = newest;
            newest = self.ledger.earlier[freed].into();
            self.retire(freed);
        }
        if newest == 0 {
            return;
        }
        let (last, room) = (&table.samples[newest], size - offset_of(newest));
        if last.flags.get() & IS_EXACT != 0 && last.weight.get() > room {
            self.subtract(newest, last.weight.get() - room);
            last.weight.set(room);
        }
        if address != block.address {
            let mut id = newest;
            while id != 0 {
                table.samples[id].address.set(address as u64 + offset_of(id));
                id = self.ledger.earlier[id].into();
            }
        }
        self.link(Block { address, newest });
    }

    fn subtract(&mut self, id: usize, bytes: u64) {
        self.table.live_bytes.set(self.table.live_bytes.get() - bytes);
        self.ledger.runs.subtract(id, bytes, self.table);
    }

    /// Notes that a sample's memory has been freed.
    fn retire(&mut self, id: usize) {
        let (table, sample) = (self.table, &self.table.samples[id]);
        self.subtract(id, sample.weight.get());
        // What C code frees by itself says nothing of garbage.
        if ruby::is_collecting() {
            self.note_fate(id);
        }
        if sample.serial.get() <= table.peak.serial.get() {
            sample.flags.set(sample.flags.get() | IS_FREED);
            self.ledger.next[id] = core::mem::replace(&mut self.ledger.first_kept, id as u16);
        } else {
            self.release(id);
        }
    }

    fn link(&mut self, Block { address, newest }: Block) {
        let bucket = hash(address as u64, 16);
        self.ledger.addresses[newest] = address;
        self.ledger.next[newest] =
            core::mem::replace(&mut self.ledger.buckets[bucket], newest as u16);
        self.occupied.mark(bucket, true);
    }

    /// Takes the block with this address out of its bucket.
    pub fn take_out(&mut self, address: usize) -> Option<Block> {
        let (bucket, ledger) = (hash(address as u64, 16), &mut *self.ledger);
        let (mut before, mut id) = (0, usize::from(ledger.buckets[bucket]));
        while id != 0 && ledger.addresses[id] != address {
            (before, id) = (id, usize::from(ledger.next[id]));
        }
        match (before, id) {
            (_, 0) => return None,
            (0, _) => ledger.buckets[bucket] = ledger.next[id],
            _ => ledger.next[before] = ledger.next[id],
        }
        self.occupied.mark(bucket, ledger.buckets[bucket] != 0);
        Some(Block { address, newest: id })
    }

    /// Both counts are halved when one is full, which keeps their ratio.
    fn note_fate(&self, id: usize) {
        let sample = &self.table.samples[id];
        let fate = &self.table.fates
            [usize::from(sample.stack[0].get()) * usize::from(sample.depth.get() > 0)];
        let is_young = (ruby::collections() as u16).wrapping_sub(sample.collections.get()) <= 1;
        let count = if is_young { &fate.died_young } else { &fate.died_old };
        count.set(count.get() + 1);
        if count.get() == u16::MAX {
            [&fate.died_young, &fate.died_old].into_iter().for_each(|it| it.set(it.get() / 2));
        }
    }
}
