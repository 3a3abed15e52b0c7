//! Every number that a rule compares with: what it means, and how it was chosen. After a change,
//! `cargo test saved_facts` shows its effect on the corpus.

// The pace is late growth over early growth. A memo table that gets its keys at random has a pace
// of about the share of them that it still lacked midway.

/// Such a table is then over nine tenths full.
pub const LEVELLED: f64 = 0.4;
/// It has yet to get half of its keys. The corpus's leaks are above this, and its memos far below.
pub const STEADY: f64 = 0.72;
/// Ruby resizes its heap in steps, which can make all later generations this much shorter.
pub const STEPPED: f64 = 0.55;
/// Generations get longer as a heap grows, so by them even a steady leak can speed up this much.
pub const QUICKENED: f64 = 2.0;
/// A backlog must keep this close to an even pace, since a queue's length also moves by chance.
pub const EVEN: f64 = 0.8;

// Counts below which a pattern is mostly chance. A count of n varies by its square root.

/// Varies by a fifth, which is about the distance from `STEADY` to 1.
pub const ENOUGH_ENTRIES: f64 = 30.0;
/// The same for generations with a birth, where members come in bursts.
pub const ENOUGH_BURSTS: usize = 20;
/// Enough to tell an even pace from one that falls by a sixth.
pub const MANY_ENTRIES: f64 = 500.0;
/// The least that gives each fifth of a holder's life more than one generation.
pub const MIN_GENERATIONS: u32 = 8;

// Shares of a holder, or of the time.

/// Members that all date from this last part of the process's life may be a request or a batch in
/// progress. It is also the slowest backlog that one dump does not clear.
pub const RECENT: f64 = 1.0 / 6.0;
/// A size that merely wavers moves by less than this. The corpus's expiring windows move by a fifth.
pub const SLIGHT: f64 = 0.25;
/// Growth has ended, and not paused, if this much of the time saw none: the last of three dumps does.
pub const ENDED: f64 = 0.4;
/// A rise of which one interval has this much is one step, and no trend.
pub const ONE_STEP: f64 = 0.85;
/// With less of a sample of 32 members still there, members leave. It allows for a few in flight.
pub const MOSTLY_KEPT: f64 = 0.9;
/// Two dumps show a leak only if the holder grew by this share of its last size, as it does when
/// they are a third of the process's life apart. A cache that is nearly full does not.
pub const CLEAR_GAIN: f64 = 1.0 / 3.0;
/// One member from a collection's own generation in this many, or fewer, means that it was built.
pub const ARRIVALS: u64 = 5;

/// A heap that grows by this share in each generation keeps most of what is allocated. Loading a table
/// gives about 0.2, and single generations of that half as much.
pub const BULK: f64 = 0.12;

// Work.

/// Fewer allocations than this are no work.
pub const LEAST_WORK: u64 = crate::recording::LEAST_WORK;
/// Where work is not recorded, a heap in which fewer objects than this changed may have done none:
/// taking a dump changes a few dozen.
pub const LEAST_CHANGE: u64 = 100;
/// An interval with this many times less work than the busiest is too short to give a rate.
pub const SHORT_INTERVAL: f64 = 20.0;
/// With tracing on, the corpus has fewer objects than this that look undated, Rails included.
pub const UNDATED_OBJECTS: u64 = 100;
/// A few undated objects count too if they weigh this much, five times the default `--min-bytes`.
pub const UNDATED_BYTES: u64 = 100_000;
/// A process whose code grew by this share in the last interval is still booting.
pub const STILL_BOOTING: f64 = 0.1;

// Code loading, from the corpus's Rails programs.

/// The most entries that a table of the application or a library gains for each new class,
pub const ENTRIES_PER_CLASS: u64 = 3;
/// and for each new source file.
pub const ENTRIES_PER_FILE: u64 = 5;
/// Loaded code spreads over namespaces; this many new classes in just one are generated.
pub const GENERATED_CLASSES: u64 = 100;

// Weights, in multiples of `--min-bytes`. Healthy Rails processes have holders that reach 1 with a
// handful of entries or in one step.

/// What weak evidence must weigh to be mentioned, and measured growth of a few entries to be a leak.
pub const WEAK_EVIDENCE: u64 = 10;
/// What a few entries must weigh to be a leak by their ages alone.
pub const FEW_AGES: u64 = 25;
/// What the heap must gain in each half of a series, unexplained, to stand against `none`.
pub const UNEXPLAINED: u64 = 2;

/// Libraries build big tables of numbers at boot, so theirs must have this many bytes to be mentioned.
pub const LIBRARY_TABLE_BYTES: u64 = 2_000_000;
