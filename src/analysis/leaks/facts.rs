//! What was measured of one process: the input of the rules. `measure/` fills it in, and
//! `leaks/mod.rs` explains the terms.
//!
//! Facts are plain data without a judgement, so they can be saved, printed by `--explain`, and
//! judged again without the dumps. The field names appear in JSON output and in `fixtures/facts`.

use serde::{Deserialize, Serialize};

/// Everything that the rules know about a process.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Facts {
    /// The totals of each dump, oldest first. Empty if the newest dump has no roots.
    pub dumps: Vec<DumpFacts>,
    /// Whether one of the dumps was cut short.
    pub is_damaged: bool,
    /// Whether objects lost their sites and generations between the dumps, so that only sizes were
    /// compared.
    pub lost_tracing: bool,
    /// `None` without allocation tracing.
    pub history: Option<History>,
    /// `None` unless the dumps belong to a recording whose log counts the application's work.
    pub log: Option<LogFacts>,
    /// The holders that took in members or grew. Each comes after those that it is
    /// [`within`](HolderFacts::within).
    pub holders: Vec<HolderFacts>,
}

/// The totals of one dump.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct DumpFacts {
    /// The generation of its youngest object. `None` without tracing.
    pub generation: Option<u32>,
    /// How many objects the application had allocated by then. Only a recording knows.
    pub work: Option<u64>,
    /// When the dump was taken, counted from an arbitrary origin. Only a recording knows.
    pub seconds: Option<f64>,
    /// How many requests and jobs had run by then. Only a recording knows.
    pub runs: Option<u64>,
    /// How many source files have compiled code, if the recorder saved their paths.
    pub source_files: Option<u64>,
    pub live_objects: u64,
    /// The size of the live objects, without the allocation tracer's own table.
    pub live_bytes: u64,
    /// How many of the live objects are classes, compiled code, or the literals in that code.
    pub code_objects: u64,
    /// The size of `code_objects`.
    pub code_bytes: u64,
    /// How many of `code_objects` come from defining code. That leaves out inline caches and method
    /// entries, which Ruby also adds when old code merely runs.
    #[serde(default)]
    pub defined_objects: u64,
    /// The size of the application's threads and fibers, with their stacks. It is part of
    /// `live_bytes`.
    pub stack_bytes: u64,
    /// How many `at_exit` blocks are waiting to run.
    #[serde(default)]
    pub exit_blocks: u64,
    /// How many distinct names of classes and modules there are.
    pub modules: u64,
    /// A low estimate of how many live objects or entries came or went since the dump before. Where
    /// `work` is unknown, it shows whether the process did anything.
    pub changed_objects: u64,
}

/// The life of the process, as the generations of the objects in the newest dump tell it.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct History {
    /// The last generation of boot, in which the program loaded its code.
    pub boot_end: u32,
    /// The last generation of one-off work after boot, such as filling a lookup table. Never before
    /// `boot_end`.
    pub setup_end: u32,
    /// The last generation that is judged. The newest one is unfinished, and is left out.
    pub end: u32,
    /// How many of the live objects were born in each generation.
    pub survivors: Births,
    /// Whether tracing was already on while boot compiled code. If not, the process ran for an
    /// unknown time before its first traced generation.
    pub saw_boot: bool,
    /// How many source files ran for the first time in each generation.
    pub new_files: Births,
    /// The objects that have no generation although they were born after tracing began. Many of
    /// them mean that tracing was stopped or the heap compacted.
    pub undated_late: Weight,
}

/// What a recording's log of memory and of the collector adds to the dumps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct LogFacts {
    /// Pairs of a generation and the work that was done when the log first saw it, in ascending
    /// order.
    pub work: Vec<(u32, u64)>,
    /// The number of live objects after the warm-up and near the end, if it keeps rising.
    pub rising_objects: Option<(u64, u64)>,
    /// RSS in bytes, without mapped files, after the warm-up and near the end. It is set if RSS
    /// keeps rising, and by more than an application's warm-up explains.
    pub rising_rss: Option<(u64, u64)>,
    /// RSS in bytes at the last dump and its highest value afterwards, if that is much higher.
    pub swelling: Option<(u64, u64)>,
    /// For a process that was attached to: how many seconds it had already run, and how many were
    /// then recorded.
    pub visit: Option<(f64, f64)>,
}

/// What kind of thing a holder is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Structure {
    Array,
    Hash,
    /// A String. It has no members, and its size is its length in bytes.
    Text,
    /// A linked list or a tree, whose objects are its members.
    Chain,
    /// Any other object with a growing number of references: a class with its constants and
    /// methods, a thread, or a C extension's table.
    #[default]
    Table,
    /// A root of the collector, such as the list of `at_exit` blocks. The objects that it holds are
    /// its members.
    Root,
}

/// What was measured of one holder.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct HolderFacts {
    pub structure: Structure,
    /// The outer holders whose members lead to this one. In `ORDERS << order`, the `@items` Arrays
    /// of all orders are a holder within `ORDERS`.
    ///
    /// Each pair has an index into [`Facts::holders`] and an index into that holder's cohorts.
    /// `None` in place of a cohort stands for the members that the outer holder gained between the
    /// dumps.
    pub within: Vec<(usize, Option<usize>)>,
    /// How many collections the holder consists of, such as 4 for one list in each of four threads.
    /// It is 0 for a chain or a root.
    pub collections: u64,
    /// How many of those have exactly the greatest length while others are clearly shorter, which
    /// suggests a cap such as `list.shift if list.size > 100`.
    pub at_one_length: u64,
    pub marks: Marks,
    /// The limit that the cache which owns the holder states, if there is one.
    pub limit: Option<Limit>,
    /// The name of its row in `ruby/known.rs`, if it is a known structure of Ruby or of a
    /// framework.
    pub known: Option<String>,
    /// Whether it belongs to work in progress. That is so if only the stack of a running request or
    /// job holds it, if it is a thread's stack itself, or if it is a known structure that a running
    /// request or job will empty when it ends.
    #[serde(default)]
    pub is_in_running_work: bool,
    /// For how long that request or job has been running, if that is known.
    pub running_work_seconds: Option<f64>,
    /// Set if the holder can grow without gaining members.
    pub contents: Option<Contents>,
    /// Its cohorts that have enough members to judge. Empty without tracing.
    pub cohorts: Vec<CohortFacts>,
    /// How it changed from dump to dump. `None` for one dump, and for collections that become more
    /// numerous but no longer: that growth belongs to whatever holds them.
    pub series: Option<SeriesFacts>,
}

/// What the memory layout of a holder's longest collections shows about whether members are taken
/// out.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Marks {
    /// How many of the holder's collections have the greatest length.
    pub ties: u64,
    /// Whether one of them is an Array that shares its storage, as it does after `shift`.
    pub is_shifted: bool,
    /// Whether they are long Arrays without a spare slot. Such an Array was made at its size, as by
    /// `Array.new(n)`, and never appended to.
    pub is_exact_fit: bool,
    /// For a Hash: how many entries its table has room for, and how many of those rows are empty.
    pub rows: Option<(u64, u64)>,
}

/// The limit that a cache states in its own variables, such as `@max_size`, and how much of it is
/// used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Limit {
    Bytes {
        most: u64,
        used: u64,
    },
    Entries {
        most: u64,
        used: u64,
    },
    /// The cache's class always has a limit, but the dump does not show its value.
    Unseen,
}

/// Describes a holder that can grow without gaining members, as in `@log << "line"` or
/// `@timings << 0.25`. Characters and numbers are no objects, so they have no generation.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct Contents {
    /// The holder's own size, without the objects that it refers to.
    pub bytes: u64,
    /// The generation of its longest String or collection, if that is traced.
    pub born: Option<u32>,
    /// Whether the application allocated that object, as opposed to a library.
    pub is_applications: bool,
}

/// A holder's members of one class and site. Only those born after boot count, except in
/// `from_boot`.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct CohortFacts {
    pub births: Births,
    /// An estimate of the members' size, with all that they retain.
    pub weight: Weight,
    /// How many members were born more than one generation apart from their collection, and so were
    /// not simply made along with it.
    pub arrivals: u64,
    /// How many members of the same class and site date from boot.
    pub from_boot: u64,
    /// The generation of the oldest collection that has such members. `None` if that is untraced,
    /// and for a chain or a root.
    pub holder_born: Option<u32>,
    /// The earliest generation in which the members' line is known to have run. If the oldest
    /// member is much younger, earlier members have probably left.
    pub first_call: Option<u32>,
    pub order: Order,
}

/// How the ages of a cohort's members run along their collection. Appending leaves them oldest
/// first, and replacing entries disturbs that.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Order {
    /// How many pairs of consecutive members were compared.
    pub neighbours: u64,
    /// In how many pairs the second member is far younger, and in how many it is far older. Far
    /// means more than a tenth of the generations since boot.
    pub leaps: [u64; 2],
    /// The pairs whose second member is younger, minus those whose second member is older. It is
    /// positive for `list << item`, and negative for `list.unshift(item)`.
    pub direction: i64,
}

/// How one holder changed over a series of dumps.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct SeriesFacts {
    /// The holder's entries in each dump, oldest first. For a String these are bytes.
    pub sizes: Vec<u64>,
    /// For each dump but the last, the share of a sample of the holder's members that it still has
    /// in the last dump. `None` where there is no sample. For a String it is 1 if the object is the
    /// same, and else 0.
    pub kept: Vec<Option<f64>>,
    /// Whether only the last dump has the holder.
    pub is_new: bool,
    /// Whether most of the growth was in the very objects that the holder had when it was smallest,
    /// as opposed to new collections in their place.
    pub is_same: bool,
    /// An estimate of what was added since the dump in which the holder was smallest.
    pub gained: Weight,
    /// When the added members were born. Empty without tracing.
    pub births: Births,
    /// How many of the members are named classes or modules. It is 0 unless the holder is itself a
    /// named class or module other than `Object`.
    pub modules: u64,
}

/// A number of objects and their size.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct Weight {
    pub objects: u64,
    pub bytes: u64,
}

/// Pairs of a generation and how many objects were born in it, in ascending order. Generations
/// without a birth are left out.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct Births(pub Vec<(u32, u64)>);

impl Births {
    /// Counts how often each generation occurs.
    pub fn count(generations: impl Iterator<Item = u32>) -> Self {
        let mut counts = rustc_hash::FxHashMap::<u32, u64>::default();
        generations.for_each(|generation| *counts.entry(generation).or_default() += 1);
        let mut counts = Vec::from_iter(counts);
        counts.sort_unstable();
        Self(counts)
    }

    pub fn total(&self) -> u64 {
        self.0.iter().map(|&(_, count)| count).sum()
    }

    /// The generation of the oldest object.
    pub fn first(&self) -> Option<u32> {
        self.0.first().map(|&(generation, _)| generation)
    }

    /// The generation of the youngest object.
    pub fn last(&self) -> Option<u32> {
        self.0.last().map(|&(generation, _)| generation)
    }

    /// The pairs whose generation is in `first..=last`.
    pub fn between(&self, first: u32, last: u32) -> &[(u32, u64)] {
        let until = &self.0[..self.0.partition_point(|it| it.0 <= last)];
        &until[until.partition_point(|it| it.0 < first)..]
    }

    /// How many objects were born in the generations `first..=last`.
    pub fn within(&self, first: u32, last: u32) -> u64 {
        self.between(first, last).iter().map(|&(_, count)| count).sum()
    }
}

impl Order {
    /// Whether old and young members stand side by side in many places, as after
    /// `sample[rand(size)] = item`. Appending never does that.
    pub fn is_shuffled(&self) -> bool {
        let both_ways = self.leaps[0].min(self.leaps[1]);
        both_ways >= 2 && 25 * both_ways >= self.neighbours
    }

    /// Whether the ages run one way but leap back against it, as they do in a ring buffer:
    /// `ring[count % size] = item`.
    pub fn wraps_around(&self) -> bool {
        let against = usize::from(self.direction >= 0);
        self.leaps[against] > self.leaps[1 - against]
    }
}

impl SeriesFacts {
    /// How many entries were added since the dump in which the holder was smallest.
    pub fn gain(&self) -> u64 {
        self.sizes.last().unwrap_or(&0) - self.sizes.iter().min().unwrap_or(&0)
    }
}
