//! The numbers that the rules of `leaks`, `diagnose` and `diff` compare with, and what each
//! decides.
//!
//! The terms, such as holder, member and pace, are explained at the top of `leaks/mod.rs`, and the
//! rules in `docs/method/how-it-decides.md`. "The corpus" is the set of small leaking and healthy
//! programs in `corpus/`. After you change a number, `cargo test saved_facts` shows whether the
//! corpus and Redmine still get the right verdicts.

/// A tolerance that grows with the size of what is measured: `share` of the level, but never less
/// than `amount`.
///
/// With a share of 0.04 and an amount of 6 MB, it is 6 MB for a process of 100 MB and 40 MB for one
/// of 1 GB.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Noise {
    pub share: f64,
    /// In the unit of the level: bytes or objects.
    pub amount: f64,
}

impl Noise {
    /// The tolerance at `level`.
    pub fn of(self, level: f64) -> f64 {
        self.amount.max(self.share * level)
    }

    /// Whether two levels differ by at least the tolerance of the lower one.
    pub fn is_exceeded(self, one: f64, other: f64) -> bool {
        (one - other).abs() >= self.of(one.min(other))
    }
}

// Paces.
//
// The pace is the rate of growth late in a period divided by the rate early in it. A steady leak
// has a pace of 1, and a full cache has 0. The hard case is a memo such as `@cache[key] ||= ...`
// that meets a fixed set of keys in random order. Its pace is about the share of the keys that it
// still lacked halfway through.

/// At this pace or below, growth is levelling off. A memo with this pace is over nine tenths full.
pub const LEVELLED: f64 = 0.4;
/// At this pace or above, growth is steady. A memo with this pace has yet to meet half of its keys.
/// The corpus's leaks are above this, and its memos far below.
pub const STEADY: f64 = 0.72;
/// The lowest pace that a steady leak may show when time is counted in generations. Ruby resizes
/// its heap in steps, and one step can shorten all later generations to this share of their length.
pub const STEPPED: f64 = 0.55;
/// The highest pace that still counts as steady. Generations get longer as a heap grows, so a
/// steady leak adds more in each. Above this pace, the likelier reason is that old members leave.
pub const QUICKENED: f64 = 2.0;
/// A pace between this and its inverse is even: the growth is nearly a straight line. A backlog
/// must grow that evenly to be reported, since a queue's length also moves by chance.
pub const EVEN: f64 = 0.8;
/// After the rate has dropped once, the last two fifths of a cohort's life must agree this closely
/// for it to be a leak. A cache that is filling would go on slowing down.
pub const VERY_EVEN: f64 = 0.95;

// Counts below which a pattern is mostly chance. A random count of n varies by about its square
// root.

/// The fewest entries from which a pace is trusted. Such a count varies by a fifth, which is about
/// the distance from `STEADY` to 1.
pub const ENOUGH_ENTRIES: f64 = 30.0;
/// Where members come in bursts, a pace is trusted only if at least this many generations added
/// some.
pub const ENOUGH_BURSTS: usize = 20;
/// Members that come in bursts are a leak only if at least this many generations added some: one
/// for each fifth of the holder's life.
pub const FEWEST_BURSTS: usize = 5;
/// A count that is large enough to tell an even pace from one that falls by a sixth.
pub const MANY_ENTRIES: f64 = 500.0;
/// The fewest generations over which ages are judged. It gives each fifth of a holder's life more
/// than one generation.
pub const MIN_GENERATIONS: u32 = 8;

// Shares of a holder's size, or of the time.

/// Members that all date from this last share of the process's life may belong to a request or a
/// batch in progress, and are no leak. So one dump misses a backlog whose entries wait for less
/// than this.
pub const RECENT_SHARE: f64 = 1.0 / 6.0;
/// A change of less than this share of a size is slight: the size may only be wavering. The
/// corpus's windows of expiring entries move by a fifth.
pub const SLIGHT_SHARE: f64 = 0.25;
/// Growth has ended, and not just paused, if this last share of the time saw none. The second
/// interval of three evenly spaced dumps is long enough. Other rules use it for "a good part of the
/// time".
pub const ENDED_SHARE: f64 = 0.4;
/// If one interval between dumps has this share of a holder's growth, that is one step and no
/// trend.
pub const ONE_STEP_SHARE: f64 = 0.85;
/// A holder keeps its members if this share of an earlier sample is still there. The sample has
/// about 32 members, so this allows for a few that were only passing through.
pub const MOSTLY_KEPT: f64 = 0.9;
/// Two dumps show a leak only if the holder grew by this share of its last size. A steady leak does
/// when the dumps are a third of the process's life apart. A cache that is nearly full does not.
pub const TWO_DUMPS_GAIN: f64 = 1.0 / 3.0;
/// A holder has replaced its members if less than this share of an earlier sample is still there.
pub const MOSTLY_GONE: f64 = 0.5;
/// This share of a cohort's members may be exceptions, such as the entries of an LRU cache that are
/// read so often that they are never evicted.
pub const STRAY_SHARE: f64 = 0.1;
/// If no member comes for this share of a cohort's life, the members before and after that pause
/// are separate waves.
pub const LONG_PAUSE: f64 = 0.1;
/// A leak that grows in bursts has between these two shares of its members in the last two fifths
/// of its life. With fewer it is levelling off, and with more its old members are leaving.
pub const LATE_BURSTS: (f64, f64) = (0.15, 0.8);
/// Growth that has gone on for this share of the process's life began early enough to be called a
/// leak.
pub const MOST_OF_LIFE: f64 = 0.5;
/// A cohort has stopped growing if no member has come for this many of its usual gaps between
/// births.
pub const ENDING_GAPS: f64 = 4.0;
/// A wait of up to this many usual gaps means nothing. A cohort whose first member came that soon
/// after boot counts as having begun at boot.
pub const TOLERATED_GAPS: f64 = 3.0;
/// A holder was filled at its start, as a preloaded cache is, if boot and the first fifth of its
/// life gave it this many times the members of the third fifth or the fourth.
pub const FILLED_FIRST: f64 = 3.0;
/// A cohort's ages are judged only if at least one member in this many is an arrival, born at
/// another time than its collection. Otherwise the collections were made with their contents, as
/// `[name, price]` is.
pub const MOST_MEMBERS_PER_ARRIVAL: u64 = 5;

/// A heap that grows by this share in each generation keeps most of what is allocated, so the
/// program is loading data in bulk. Loading a table gives about 0.2, and single generations of that
/// half as much.
pub const BULK_LOAD_GROWTH: f64 = 0.12;

// How much a process must have done for its dumps to say anything.

/// A process that allocated fewer objects than this between two dumps was idle.
pub const LEAST_WORK: u64 = crate::recording::LEAST_WORK;
/// Where allocations were not recorded, a process counts as idle if fewer live objects than this
/// changed between two dumps. Taking a dump changes a few dozen by itself.
pub const LEAST_CHANGE: u64 = 100;
/// An interval between dumps that is this many times shorter than the longest is too short to give
/// a rate, and is merged with its neighbour. A pace above this number is one step and no trend.
pub const SHORT_INTERVAL: f64 = 20.0;
/// Tracing is taken to have stopped if this many objects that were born after boot have no
/// generation. With tracing on throughout, the corpus has fewer, Rails included.
pub const UNDATED_OBJECTS: u64 = 100;
/// Fewer such objects count too if they have this many bytes, five times the default `--min-bytes`.
pub const UNDATED_BYTES: u64 = 100_000;
/// A process whose compiled code grew by this share between its last two dumps is still booting.
pub const STILL_BOOTING: f64 = 0.1;

/// A class has a call cache for each way in which its methods are called, and those are normally
/// ignored. If it has more references than this, as after repeated `eval` before Ruby 3.4, the
/// caches count as its entries and are judged by whether they keep coming.
pub const MOST_CALL_CACHES: usize = 10_000;

// Growth that loading code can explain. The numbers are from the corpus's Rails programs.

/// The most entries that a table of the application or of a library gains for each new class.
pub const ENTRIES_PER_CLASS: u64 = 3;
/// The most entries that such a table gains for each new source file.
pub const ENTRIES_PER_FILE: u64 = 5;
/// Loaded code spreads over many namespaces. If this many classes are new and nearly all are in one
/// namespace, the program generates them, and loading does not explain them.
pub const GENERATED_CLASSES: u64 = 100;

// How many bytes a finding needs to count. Each `_WEIGHT` is a multiple of `--min-bytes`. Weak
// evidence needs more than 1, since healthy Rails processes have holders that reach `--min-bytes`
// with a handful of entries or in one step.

/// The weight that weak evidence needs to be reported: growth in one step, growth that has paused
/// or may be a warm-up or a running job, and any growth of fewer than `ENOUGH_ENTRIES` entries.
pub const WEAK_EVIDENCE_WEIGHT: u64 = 10;
/// The weight that growth between only two dumps needs to be a leak. An idle worker's tables gain a
/// few dozen kB.
pub const TWO_DUMPS_WEIGHT: u64 = 5;
/// The weight that fewer than `ENOUGH_ENTRIES` entries need to be a leak when only their ages, or
/// only two dumps, show the growth.
pub const FEW_ENTRIES_WEIGHT: u64 = 25;
/// Unexplained growth also rules out the verdict `none` if each of the last two intervals has this
/// share of the live heap, whatever the earlier intervals show.
pub const LATE_UNEXPLAINED_SHARE: f64 = 0.05;
/// The verdict is not `none` if the heap gains this weight in each half of a series and no finding
/// explains it.
pub const UNEXPLAINED_WEIGHT: u64 = 2;

/// A library's String or collection of numbers needs this many bytes to be a candidate in one dump,
/// since libraries build big tables of numbers at boot.
pub const LIBRARY_TABLE_BYTES: u64 = 2_000_000;

// Curves in a memory log. These were chosen on logs of Redmine and of the programs in the tests.

/// This first share of a log is the warm-up, and is not judged.
pub const WARM_UP: f64 = 0.2;
/// The fewest samples from which a log is judged. The time after the warm-up is cut into three
/// parts, and each needs two samples.
pub const FEWEST_SAMPLES: usize = 8;
/// How much the count of live objects can move without meaning anything.
pub const SLOT_NOISE: Noise = Noise { share: 0.02, amount: 500.0 };
/// How many bytes RSS can move without meaning anything. RSS creeps up for long after the objects
/// have levelled off, as malloc and the allocation tracer's table settle.
pub const RSS_NOISE: Noise = Noise { share: 0.04, amount: 6e6 };
/// RSS that rises in a straight line, by this many bytes in each third of a log, is not called
/// level. The rise is too small to call growth, but too even to be chance.
pub const CREEP: Noise = Noise { share: 0.005, amount: 750e3 };
/// If RSS rises by more bytes than this after the last dump, that dump cannot clear the process.
pub const RISE_AFTER_DUMP: Noise = Noise { share: 0.25, amount: 10e6 };
/// This last share of a log is compared with nearly the highest value before it, to find a rise
/// that began late.
pub const LATE_SHARE: f64 = 0.3;
/// The end of a curve is flat if it moves by less than this share of what its earlier rate would
/// have added.
pub const FLAT_END_SHARE: f64 = 0.1;
/// A count of marked objects that is under this share of both its neighbours is dropped, since it
/// was taken while the collector was still marking.
pub const MARKING_DIP: f64 = 0.95;
/// Where a log has few full collections, the last two confirm growth if the second found this many
/// times as many live objects as the first.
pub const CONFIRMING_GAIN: f64 = 1.2;

// Finding the restarts in a log that has no count of collections. `diagnosis/lives.rs` uses these.

/// A fall of memory by this share is big enough to be a restart, however noisy the log is.
pub const RESTART_FALL: f64 = 0.25;
/// A smaller fall, such as a worker killer causes, must be this many times the median change
/// between two samples. Noise hardly reaches half of that.
pub const UNUSUAL_STEP: f64 = 8.0;
/// The most bytes of garbage that pile up between collections, and the most seconds that this
/// takes. A smaller fall is a restart only if it is bigger than the first or comes after a longer
/// life than the second.
pub const LONGEST_CYCLE: (f64, f64) = (100e6, 3_600.0);
/// A fall is the end of a spike, and no restart, if it undoes a jump that took at most this many
/// samples.
pub const JUMP_SAMPLES: usize = 3;

// Steps: sudden rises of memory that stay, as after one big export. `curve/steps.rs` finds them.

/// A step adds at least this many bytes to the level before it.
pub const LEAST_STEP: Noise = Noise { share: 0.12, amount: 15e6 };
/// During a step, memory rises more than this many times as fast as it does over the whole log.
pub const STEEPNESS: f64 = 2.0;
/// A rise is sudden if it is within any of these limits: a share of the log, a number of samples,
/// or a number of seconds.
pub const SUDDEN: (f64, usize, f64) = (0.05, 3, 10.0);
/// A step starts from level ground: in twice its duration before it, memory rose by less than this
/// share of the step.
pub const MOST_RISE_BEFORE_STEP: f64 = 0.25;
/// How long a step must last to have stayed: a number of samples, and besides either a share of the
/// log or a number of seconds.
pub const STAYING: (usize, f64, f64) = (2, 0.03, 5.0);
/// Steps are bloat if together they add this share to the level before the first.
pub const BLOAT_SHARE: f64 = 0.2;
/// This many steps in a curve that rises steadily overall are judged as growth, and not as steps.
pub const MANY_STEPS: usize = 3;
/// A step is put down to loading code if it has at most this many bytes for each source file that
/// was loaded during it.
pub const BYTES_A_FILE: f64 = 1e6;
/// A peak is a spike if it is more than this many times the level that memory came back to.
pub const SPIKE: f64 = 1.4;
/// A spike is reported as bloat if it gave back this many bytes and the sampler saw them freed.
pub const LEAST_PEAK_BYTES: f64 = 50e6;
/// One request or job is why a process grew if it added this share of the rise. It is why the
/// process was killed if it added this share of the process's memory.
pub const ONE_RUN_SHARE: f64 = 0.25;

// Naming the causes of a process's size, in `diagnosis/`.

/// A cause must explain this share of a rise to be why the process grew. `leaks` also uses it for a
/// holder that is a main part of the heap.
pub const MAIN_SHARE: f64 = 0.25;
/// The fewest bytes of a rise that need a cause. A smaller rise may be a process finding its
/// working size.
pub const NOTABLE: Noise = Noise { share: 0.08, amount: 12e6 };
/// How many bytes can be free in malloc and in Ruby's pages only because the next batch will need
/// them again. It is also the least that is worth advice on any part of memory.
pub const WORKING_ROOM: Noise = Noise { share: 0.15, amount: 30e6 };
/// The bytes that a bare Ruby uses outside its objects. They are never blamed for a rise.
pub const RUBYS_OWN_C_BYTES: f64 = 6e6;
/// C memory may grow by this share of the heap's growth without being a leak of its own. The
/// collector's mark stack and bitmaps, and malloc's rounding, grow with the heap and are in no
/// object's size. An Array of millions of the smallest objects brings 0.18 of their size.
pub const HEAP_OVERHEAD: f64 = 0.2;
/// The last dump is too old to say where memory went if more than this share of the rise came after
/// it.
pub const STALE_SHARE: f64 = 1.0 / 3.0;
/// A forked worker copies its parent's pages as it writes to them. The copies are reported once
/// they have this many bytes.
pub const UNSHARED: Noise = Noise { share: 0.25, amount: 12e6 };
/// Holders that may leak keep a process from being called healthy once they have this share of its
/// live bytes.
pub const DOUBTFUL_SHARE: f64 = 0.01;
/// Dead objects that hold C memory are a cause if this many of the recorder's forced collections
/// each freed a `NOTABLE` amount, with none of Ruby's own collections between them. Fewer may be
/// chance.
pub const UNCOLLECTED_ROUNDS: usize = 3;

/// A process is not called healthy if its log's unreadable lines exceed this share of its samples,
/// since they may hide a rise.
pub const UNREAD_SHARE: f64 = 0.05;

/// A process that was attached to is cleared only if it was recorded for this share of the time
/// that it had already run. If steady growth had made half of its size by then, such a recording
/// shows more than `RSS_NOISE` in each part of its log.
pub const TELLING_VISIT: f64 = 0.3;

// The warm-up of an application. Under four requests a second Redmine's workers grow by up to a
// half, nearly all of it in their first two minutes.

/// A process that has loaded this many source files has a framework, which builds much at its first
/// use.
pub const APPLICATION_FILES: u64 = 500;
/// Such an application may still be warming up until it is this old.
pub const WARM_UP_SECONDS: f64 = 600.0;
/// Warming up can add this share to its first size.
pub const WARM_UP_GROWTH: f64 = 0.6;
/// A table that fills as code is loaded gains less than this many times the bytes of that code. In
/// Redmine, Ruby's table of symbols gains most, at 1.1.
pub const TABLES_TO_CODE: f64 = 2.0;
/// The most bytes of code that one new source file brings, with all that its first run compiles and
/// caches.
pub const CODE_BYTES_A_FILE: u64 = 200_000;

// How much two runs of the same program differ, which `diff` must not report as a change. Shares
// are of the smaller side. To measure again, record `benches/redmine` twice under the same load,
// and compare the two with `diff --limit 0`.

/// The noise in RSS, in bytes. Redmine's median worker differs by 3%, mostly in what is free in
/// malloc.
pub const RSS_CHANGE_NOISE: Noise = Noise { share: 0.05, amount: 2e6 };
/// The noise in the bytes of one gem or constant. In Redmine they differ by up to 52 kB, which is
/// one connection to the database. A constant that holds less than the amount is not named.
pub const OWNER_NOISE: Noise = Noise { share: 0.02, amount: 100e3 };
/// The noise in the objects of one gem or constant. That connection has 900.
pub const OWNER_OBJECTS_NOISE: Noise = Noise { share: 0.02, amount: 1_000.0 };
/// The noise in the mean number of objects that a request or job allocates, when it has run very
/// often.
pub const RUN_NOISE: Noise = Noise { share: 0.05, amount: 100.0 };
/// The share that is added to `RUN_NOISE` for a request or job that ran only once. For the mean of
/// n runs it is divided by the square root of n. Redmine's requests reach 0.6.
pub const ONE_RUN_NOISE: f64 = 1.0;
/// `diff` warns that two processes are hard to compare if one has lived or worked more than this
/// many times as much as the other.
pub const UNLIKE: f64 = 2.0;
/// Ages that differ by fewer seconds than this get no such warning, since a boot can vary by that
/// much.
pub const UNLIKE_SECONDS: f64 = 30.0;
