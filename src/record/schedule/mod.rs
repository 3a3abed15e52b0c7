//! Decides when one process is to be collected, dumped or watched. A step is due when there is a
//! reason for it, and its `allowance` of CPU time covers the cost. `process` reports what happens,
//! and asks what is due.
//!
//! All times are ages of the process, so nothing here reads a clock, and tests can run through a
//! day at once. The shares were chosen with `benches/server-cost.rb`, to keep a Rails server under
//! 15% more CPU at first and 3% later.

mod allowance;

use std::time::Duration;

use crate::analysis::curve::Noise;
use crate::analysis::thresholds::{RSS_NOISE, SLOT_NOISE};
use crate::recording::{LEAST_WORK, is_supervising_pace};
use allowance::{Allowance, Terms};

const DUMP_TERMS: Terms =
    Terms { head_start: Duration::from_secs(4), eager_share: 0.05, calm_share: 0.007 };
const COLLECTION_TERMS: Terms =
    Terms { head_start: Duration::from_millis(300), eager_share: 0.01, calm_share: 0.003 };
/// The allowances fill as if the process used at least this share of a core. Otherwise one with
/// little to do would never be dumped.
const LEAST_LOAD: f64 = 0.02;
/// What a dump is expected to cost for each live object, until the first dump has shown the real
/// cost.
const DUMP_TIME_AN_OBJECT: Duration = Duration::from_nanos(2_000);

/// Up to this age a process counts as young. It is also the longest gap between the dumps of one
/// that grows.
pub const USUAL_GAP: Duration = Duration::from_secs(600);
const LONGEST_GAP: Duration = Duration::from_secs(3_600);
/// For a process that has settled, the gap to the next dump is this many times its age at the last,
/// up to [`LONGEST_GAP`].
const CALM_GAP_AGES: u32 = 3;
/// A process has booted once it has gone without loading a file for as long as it spent loading
/// them, within these bounds. A boot can stand still for seconds, as while it connects to a
/// database.
const QUIET_AFTER_BOOT: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(30)];
/// A forked worker that has allocated fewer objects has only started its threads. It is not dumped
/// yet, because its first request still has much to load.
const WORKER_BOOT_WORK: u64 = 100_000;
/// A process counts as booted at this age in any case, since a test suite may load files to its
/// end.
const LONGEST_BOOT: Duration = Duration::from_secs(120);
/// If the live objects grow by less than this from dump to dump, that is no reason for a watch.
const OBJECT_BYTES_NOISE: Noise = Noise { share: 0.025, amount: 20e3 };
/// The RSS of a server's master creeps up by less than this, as garbage fills its free slots.
const SUPERVISING_NOISE: Noise = Noise { share: 0.15, amount: 6e6 };

/// A full collection is due when none has run for this share of the process's age. Only a full one
/// tells live objects from old garbage, and Ruby may go for days without.
const COLLECTION_GAP_SHARE_OF_AGE: f64 = 0.12;
const LEAST_COLLECTION_GAP: Duration = Duration::from_millis(250);
/// No collection is forced until the application has allocated this many objects since the last.
/// Generations in which nothing happened would make a leak look as if it had stopped.
const LEAST_WORK_FOR_COLLECTION: u64 = 500;

/// How often a process is dumped unasked.
#[derive(Clone, Copy)]
pub enum Pace {
    /// Never.
    OnRequest,
    /// At this gap, whatever it costs.
    Every(Duration),
    /// After boot and then at growing gaps, as the allowance permits, but never closer together
    /// than this.
    AsNeeded(Duration),
    /// At this gap whatever it costs, but only if the process has worked or grown. It is for
    /// `--for`, where someone is waiting for the verdict.
    Hurried(Duration),
}

/// The state of a process at one moment.
#[derive(Clone, Copy, Default)]
pub struct Moment {
    pub age: Duration,
    /// The CPU time that it has used so far.
    pub cpu: Duration,
    /// Its memory without mapped files.
    pub own_bytes: u64,
    /// The objects that the application has allocated.
    pub work: u64,
    pub loaded_files: u64,
    pub live_objects: u64,
    pub major_collections: u64,
    /// The objects that the latest collection found alive. `None` while one is marking.
    pub marked_objects: Option<u64>,
}

pub struct Schedule {
    pace: Pace,
    /// The latest state.
    now: Moment,
    /// The state when it last loaded a file.
    at_load: Moment,
    /// The state when it last ran a full collection.
    at_collection: Moment,
    /// The state when it first had a forked child.
    at_first_fork: Option<Moment>,
    /// The work and the memory that it inherited, if it is a fork.
    at_birth: Option<Moment>,
    /// The state when the last dump was stored or given up.
    at_dump: Option<Moment>,
    /// How many objects survived each of the last two full collections since that dump, the latest
    /// last.
    survivors: [u64; 2],
    /// The size of the live objects in the last two dumps that measured it, the latest last.
    object_bytes: [u64; 2],
    /// Whether it grew between the last two dumps.
    grew_before_dump: bool,
    has_forked: bool,
    /// Whether it has run a request, a job or a test.
    has_served: bool,
    /// This allowance pays for watches too.
    dumps: Allowance,
    collections: Allowance,
}

fn has_risen(before: u64, after: u64, noise: Noise) -> bool {
    after as f64 > before as f64 + noise.of(before as f64)
}

impl Schedule {
    pub fn new(pace: Pace) -> Self {
        Self {
            pace,
            now: Moment::default(),
            at_load: Moment::default(),
            at_collection: Moment::default(),
            at_first_fork: None,
            at_birth: None,
            at_dump: None,
            survivors: [0; 2],
            object_bytes: [0; 2],
            grew_before_dump: false,
            has_forked: false,
            has_served: false,
            dumps: Allowance::new(DUMP_TERMS),
            collections: Allowance::new(COLLECTION_TERMS),
        }
    }

    /// Takes in the latest state, and pays into the allowances.
    pub fn note(&mut self, moment: Moment) {
        let before = std::mem::replace(&mut self.now, moment);
        if moment.loaded_files != before.loaded_files {
            self.at_load = moment;
        }
        if moment.major_collections != before.major_collections {
            self.at_collection = moment;
            if let Some(marked) = moment.marked_objects {
                self.survivors = [self.survivors[1], marked];
            }
        }
        if self.has_forked {
            self.at_first_fork.get_or_insert(moment);
        }
        if self.at_dump.is_none() {
            let objects = u32::try_from(moment.live_objects).unwrap_or(u32::MAX);
            self.dumps.expect(DUMP_TIME_AN_OBJECT * objects);
        }
        let least_cpu = moment.age.saturating_sub(before.age).mul_f64(LEAST_LOAD);
        let cpu = moment.cpu.saturating_sub(before.cpu).max(least_cpu);
        let is_eager = self.is_eager();
        self.dumps.earn(cpu, is_eager);
        self.collections.earn(cpu, is_eager);
    }

    pub fn note_inherited(&mut self, work: u64, own_bytes: u64) {
        self.at_birth = Some(Moment { work, own_bytes, ..Moment::default() });
    }

    pub fn note_forked_child(&mut self) {
        self.has_forked = true;
    }

    /// Notes that the process has run a request, a job or a test.
    pub fn note_served(&mut self) {
        self.has_served = true;
    }

    /// Notes a forced collection. It is also called for one that was skipped, so that the next is
    /// not ordered at once.
    pub fn note_collection(&mut self, cost: Duration) {
        self.at_collection = self.now;
        self.collections.spend(cost);
        self.collections.expect(cost);
    }

    /// Notes a dump that was stored or given up. `at_dump` is the state just after the dump's
    /// collection. `cost` is `None` if no dump was taken.
    pub fn note_dump(&mut self, at_dump: Moment, cost: Option<Duration>) {
        self.grew_before_dump = self.has_grown();
        (self.at_dump, self.survivors) = (Some(at_dump), [0; 2]);
        // At any other pace the user has asked for the dumps, so they do not use up the allowance.
        if let (Some(cost), Pace::AsNeeded(_)) = (cost, self.pace) {
            self.dumps.spend(cost);
        }
        cost.into_iter().for_each(|cost| self.dumps.expect(cost));
    }

    pub fn note_object_bytes(&mut self, bytes: u64) {
        self.object_bytes = [self.object_bytes[1], bytes];
    }

    /// Charges the cost of planning a watch, or of searching the heap for one.
    pub fn note_watch_cost(&mut self, cost: Duration) {
        self.dumps.spend(cost);
    }

    pub fn now(&self) -> Moment {
        self.now
    }

    pub fn last_dump_age(&self) -> Duration {
        self.at_dump.map_or(Duration::ZERO, |it| it.age)
    }

    /// Whether the process has grown since the last dump. More objects count only once two full
    /// collections agree, since those of running requests come and go.
    fn has_grown(&self) -> bool {
        self.at_dump.is_some_and(|then| {
            has_risen(then.own_bytes, self.now.own_bytes, RSS_NOISE)
                || has_risen(
                    then.live_objects,
                    self.survivors[0].min(self.survivors[1]),
                    SLOT_NOISE,
                )
        })
    }

    /// Whether the process gets the shorter gaps and the larger allowance: it is young, has no dump
    /// yet, or grows.
    fn is_eager(&self) -> bool {
        self.now.age < USUAL_GAP || self.at_dump.is_none() || self.has_grown()
    }

    /// Whether the process is a server's master: it has forked, and since then has neither worked
    /// nor grown.
    pub fn only_supervises(&self) -> bool {
        self.at_first_fork.filter(|_| !self.has_served).is_some_and(|then| {
            let seconds = self.now.age.saturating_sub(then.age).as_secs_f64();
            is_supervising_pace(self.now.work.saturating_sub(then.work), seconds)
                && !has_risen(then.own_bytes, self.now.own_bytes, SUPERVISING_NOISE)
        })
    }

    pub fn is_dump_due(&self, age: Duration) -> bool {
        let waited = age.saturating_sub(self.last_dump_age());
        match self.pace {
            Pace::OnRequest => false,
            Pace::Every(gap) => waited >= gap,
            Pace::Hurried(gap) => waited >= gap && self.has_reason_to_dump(),
            Pace::AsNeeded(least_gap) => {
                let gap = if self.is_eager() {
                    self.last_dump_age().min(USUAL_GAP)
                } else {
                    (CALM_GAP_AGES * self.last_dump_age()).clamp(USUAL_GAP, LONGEST_GAP)
                };
                waited >= gap.max(least_gap)
                    && self.has_reason_to_dump()
                    && self.dumps.covers_next()
            }
        }
    }

    /// Whether a dump would show anything new: the process has booted, and has worked or grown
    /// since its last dump.
    pub fn has_reason_to_dump(&self) -> bool {
        let quiet = self.at_load.age.clamp(QUIET_AFTER_BOOT[0], QUIET_AFTER_BOOT[1]);
        let has_booted = self.now.age >= (self.at_load.age + quiet).min(LONGEST_BOOT);
        let awaits_first_work = !self.has_served
            && self.at_birth.is_some_and(|birth| {
                self.now.work.saturating_sub(birth.work) < WORKER_BOOT_WORK
                    && !has_risen(birth.own_bytes, self.now.own_bytes, RSS_NOISE)
            });
        self.has_changed_since(self.at_dump.unwrap_or(self.at_load))
            && ((has_booted && !awaits_first_work) || self.at_dump.is_some())
            && !self.only_supervises()
    }

    fn has_changed_since(&self, then: Moment) -> bool {
        self.now.work.saturating_sub(then.work) >= LEAST_WORK
            || has_risen(then.own_bytes, self.now.own_bytes, RSS_NOISE)
    }

    /// Whether the process is a fork whose heap is still its parent's. It gets no dump at exit, so
    /// a pool that stops such workers one by one does not wait for each.
    pub fn is_unused_fork(&self) -> bool {
        !self.has_served
            && self.at_dump.is_none()
            && self.at_birth.is_some_and(|birth| !self.has_changed_since(birth))
    }

    pub fn is_collection_due(&self) -> bool {
        let gap = self.now.age.mul_f64(COLLECTION_GAP_SHARE_OF_AGE).max(LEAST_COLLECTION_GAP);
        self.now.age >= self.at_collection.age + gap
            && self.now.work.saturating_sub(self.at_collection.work) >= LEAST_WORK_FOR_COLLECTION
            && self.collections.covers_next()
            && !self.only_supervises()
    }

    /// Whether to compare the last dumps and watch what grew. That costs as much as a dump or two.
    /// So without a sign of growth, only an eager process whose allowance has time to spare gets a
    /// watch.
    pub fn is_watch_due(&self) -> bool {
        let [before, after] = self.object_bytes;
        // Only a dump's fork measures the size of the objects. Under `--no-fork`, any kind of
        // growth has to do.
        let has_grown = if before > 0 {
            has_risen(before, after, OBJECT_BYTES_NOISE)
        } else {
            self.grew_before_dump
        };
        has_grown || (self.is_eager() && self.dumps.covers_next())
    }
}

#[cfg(test)]
mod tests;
