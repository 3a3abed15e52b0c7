//! Chooses the allocations to sample, and lets one thread at a time at the ledger.
//!
//! Nearly every call ends in the few instructions of `note` or `forget`, which take no lock.

use core::cell::UnsafeCell;
use core::ffi::c_int;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU8, AtomicU64};

use crate::callers::Callers;
use crate::ledger::{Allocation, Block, Books, Ledger, Occupied, hash};
use crate::system;
use crate::table::{IS_EXACT, Table, Word};

/// A thread that has yielded this often, for a second or more, turns the sampler off and goes on.
const MOST_YIELDS: u32 = 5_000_000;
const PATH_BYTES: usize = 1_024;

/// All zeros in a fork, which therefore has no sampler, no lock that is held and no samples.
#[repr(C)]
struct State {
    /// The address of the table, or 0 while the sampler is off.
    table: AtomicU64,
    bell: [AtomicU8; PATH_BYTES],
    /// The thread that has the ledger, or 0.
    owner: AtomicU64,
    countdowns: [Countdown; 1 << 8],
    occupied: Occupied,
    ledger: UnsafeCell<Ledger>,
}

/// Threads are spread over these, so that few share a cache line. Two that do may lose an update, which only delays a sample.
#[repr(C, align(64))]
struct Countdown {
    /// The bytes until the next sample.
    left: AtomicU64,
    /// The mean distance that this was drawn with, and so the weight of that sample.
    interval: AtomicU64,
}

static STATE: AtomicU64 = AtomicU64::new(0);

#[inline(always)]
fn mapped() -> Option<&'static State> {
    // SAFETY: It is null or a mapping that is never removed, and zeros are a valid `State`.
    unsafe { (STATE.get() as *const State).as_ref() }
}

#[inline(always)]
fn running() -> Option<&'static State> {
    mapped().filter(|it| it.table.get() != 0)
}

/// Returns the id of the table.
pub fn start(bell: &[u8], interval: u64) -> Result<c_int, &'static str> {
    const NO_MEMORY: &str = "the system gives it no shared memory";
    if STATE.get() == 0 {
        STATE.set(system::memory_that_forks_wipe(size_of::<State>()).ok_or(NO_MEMORY)? as u64);
    }
    let state = mapped().filter(|it| it.bell[0].get() == 0).ok_or("it has run here before")?;
    let (id, table) = system::shared_memory(size_of::<Table>()).ok_or(NO_MEMORY)?;
    state.bell[..PATH_BYTES - 1].iter().zip(bell).for_each(|(to, &byte)| to.set(byte));
    // SAFETY: No hook touches the ledger before the store below. The segment is a zeroed `Table`.
    unsafe {
        (*state.ledger.get()).begin(interval);
        (*(table as *const Table)).pid.set(system::getpid() as u64);
    }
    state.table.store(table as u64, Release);
    Ok(id)
}

pub fn stop() {
    with_ledger(|_| mapped().map(|it| it.table.set(0)));
}

/// Has this thread's next allocation sampled. Returns `size`.
pub fn sample_next(size: usize) -> usize {
    running()
        .into_iter()
        .for_each(|it| it.countdowns[hash(system::thread_pointer(), 8)].left.set(0));
    size
}

/// Returns `address`, of which the process has just been given `size` bytes.
#[inline(always)]
pub fn note(address: usize, size: usize, flags: u16) -> usize {
    note_growth(address, 0, size, flags);
    address
}

/// The block at `block` had `old_size` bytes, and has just been given `gain` more.
#[inline(always)]
pub fn note_growth(block: usize, old_size: usize, gain: usize, flags: u16) {
    if let Some(state) = running() {
        let (countdown, gain) = (&state.countdowns[hash(system::thread_pointer(), 8)], gain as u64);
        let left = countdown.left.get();
        if gain < left && gain < countdown.interval.get() {
            countdown.left.set(left - gain);
        } else if block != 0 {
            state.sample(countdown, block, old_size as u64, gain, flags);
        }
    }
}

#[inline(always)]
fn may_be_sampled(address: usize) -> bool {
    running().is_some_and(|it| it.occupied.has(hash(address as u64, 16)))
}

/// Takes the samples of a block out of the ledger's buckets while `realloc` works on it.
#[inline(always)]
pub fn take_out(address: usize) -> Option<Block> {
    may_be_sampled(address).then(|| with_ledger(|mut books| books.take_out(address)))??
}

/// Puts them back, for a block that now has this address and size.
#[inline(always)]
pub fn put_back(block: Option<Block>, address: usize, size: usize) {
    if let Some(block) = block {
        with_ledger(|mut books| books.put_back(block, address, size as u64));
    }
}

/// Returns `address`, which is about to be freed.
#[inline(always)]
pub fn forget(address: usize) -> usize {
    if may_be_sampled(address) {
        forget_if_sampled(address);
    }
    address
}

#[cold]
fn forget_if_sampled(address: usize) {
    with_ledger(|mut books| books.forget(address));
}

impl State {
    #[cold]
    fn sample(&self, countdown: &Countdown, block: usize, old_size: u64, gain: u64, flags: u16) {
        let callers = Callers::find();
        let has_jumped = with_ledger(|mut books| {
            let bytes_before_mark = countdown.left.get().saturating_sub(1);
            let weight = countdown.weigh(gain, books.ledger);
            let is_exact = weight == gain;
            let allocation = Allocation {
                block,
                is_growth: old_size > 0,
                address: block as u64 + old_size + if is_exact { 0 } else { bytes_before_mark },
                weight,
                flags: if is_exact { flags | IS_EXACT } else { flags },
            };
            weight > 0 && books.add(allocation, &callers)
        });
        if has_jumped == Some(true) {
            system::ring(&self.bell.each_ref().map(Word::get));
        }
    }

    /// Fails in a signal handler that has interrupted the owner.
    fn lock(&self) -> Option<&'static Table> {
        let thread = system::thread_pointer();
        for _ in 0..MOST_YIELDS {
            // SAFETY: It is null or the segment, which is never detached.
            let table = unsafe { (self.table.load(Acquire) as *const Table).as_ref() }?;
            match self.owner.compare_exchange(0, thread, Acquire, Relaxed) {
                Ok(_) if self.table.get() != 0 => return Some(table),
                Ok(_) => self.owner.store(0, Release),
                Err(owner) if owner == thread => return None,
                Err(_) => _ = system::sched_yield(),
            }
        }
        // SAFETY: As above.
        unsafe { (self.table.swap(0, Relaxed) as *const Table).as_ref() }?.has_given_up.set(1);
        None
    }
}

impl Countdown {
    /// The bytes that an allocation stands for. One of an interval or more stands for itself. Smaller
    /// ones are laid end to end, and get an interval for each mark that falls in them.
    fn weigh(&self, size: u64, ledger: &mut Ledger) -> u64 {
        let (mut left, mut interval, mut weight) = (self.left.get(), self.interval.get(), 0);
        if interval == 0 {
            interval = ledger.interval();
            left = 1 + ledger.random() % interval;
        }
        if size >= interval {
            (weight, interval) = (size, ledger.interval());
        } else {
            while left <= size {
                weight += interval;
                interval = ledger.interval();
                // Marks at nearly even distances give a smaller error than marks at random.
                left += 1 + interval / 2 + ledger.random() % interval;
            }
            left -= size;
        }
        self.left.set(left);
        self.interval.set(interval);
        weight
    }
}

/// Gives `None` if the sampler is off, or this thread is already in it.
pub fn with_ledger<T>(work: impl FnOnce(Books<'_>) -> T) -> Option<T> {
    let state = mapped()?;
    let table = state.lock()?;
    // SAFETY: This thread has the lock.
    let result = work(Books {
        ledger: unsafe { &mut *state.ledger.get() },
        table,
        occupied: &state.occupied,
    });
    state.owner.store(0, Release);
    Some(result)
}
