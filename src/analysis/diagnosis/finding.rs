//! What the rules can say of one life: its causes, growth without a known cause, and doubts.
//! `rules` make these values, `combine` weighs them, and `words` turns them into sentences.

use super::Kind;
use super::facts::Run;
use crate::analysis::curve::steps::Step;

/// The kinds of cause that a report lists. `docs/reference/diagnose.md` has the advice for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CauseKind {
    /// Live Ruby objects keep growing.
    Leak,
    /// Memory in use outside Ruby's objects keeps growing.
    Native,
    /// A few requests or jobs needed a lot at once.
    Bloat,
    /// What grew is free, but was not given back to the system.
    Fragmentation,
    /// Dead objects hold C memory that Ruby is not told of, so it sees no need to collect them.
    Uncollected,
    /// A forked worker keeps writing to pages that it shared with its parent, which copies them.
    Unshared,
    /// YJIT is still compiling more code.
    Jit,
    /// Small pieces of memory each take up a whole transparent huge page.
    HugePages,
}

/// One cause of a process's size.
#[derive(Clone, Debug)]
pub struct Finding {
    pub reason: Reason,
    /// How much memory the cause accounts for.
    pub bytes: u64,
    /// How fast it grows. `None` if it is not still growing, or if its rate is not known.
    pub bytes_per_hour: Option<u64>,
}

/// A figure at the start of the time that was judged, and at its end.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub from: u64,
    pub to: u64,
}

/// The evidence for a finding. One [`CauseKind`] can be shown in several ways.
#[derive(Clone, Debug)]
pub enum Reason {
    /// The dumps show a leak. The number is its index in `Leaks::leaks`.
    Holder(usize),
    /// No dumps can show growth, but the number of objects that survive full collections rises.
    Survivors(Change),
    /// By malloc's own count, the bytes in use that Ruby does not account for have grown.
    InUse(Change),
    /// By the sampler, the bytes that C libraries keep have grown.
    Sampled(Change),
    /// A plain log shows rising RSS with a level number of objects, and nothing more is known.
    OutsideSlots,
    /// Memory jumped at these points, and stayed at the higher level.
    Steps(Vec<Step>),
    /// One run of a request or job took the memory slowly. It is free again, but the process kept
    /// it.
    LongRun(Run),
    /// Memory rose far for a while, and was then given back.
    Peak(Run),
    /// A request or job was making memory rise when the process was killed.
    FatalRun(Run),
    /// Jobs took a lot of memory, each in a fork of its own.
    HeavyForks(Vec<Run>),
    /// The bytes that are free in malloc and in Ruby's pages have grown.
    Free(Change),
    /// By the log, the number of free slots in Ruby's heap has grown.
    FreeSlots(Change),
    /// This many of the recorder's collections in a row freed C memory, while Ruby ran none.
    Uncollected { collections: usize },
    /// Pages that the process shared with its parent keep turning private.
    Unshared,
    /// The bytes of YJIT's code and data have grown.
    Jit(Change),
    /// Much of RSS is the unused part of transparent huge pages.
    HugePages,
}

/// Memory that keeps growing for a reason that no rule could find.
#[derive(Clone, Copy, Debug)]
pub struct Unexplained {
    pub bytes: u64,
    pub bytes_per_hour: Option<u64>,
    pub why: WhyUnexplained,
}

/// Why the rules could not name the cause of some growth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhyUnexplained {
    /// The log has no count of live objects.
    NoObjectCount,
    /// Objects rise, but no full collection ran late enough to show that they are not garbage.
    NoLateCollection,
    /// Objects rise too, but too unevenly to be called a leak.
    UnevenObjects,
    /// No dump is recent enough to show which part of memory grew.
    NoRecentDump,
    /// Malloc could not be asked whether the memory is in use or free.
    MallocNotAsked,
    /// The growth is in Ruby's objects, but the dumps show no leak that holds them.
    NoLeakingHolder,
    /// Malloc was asked, but no single part of memory explains the growth.
    NoSinglePart,
}

/// Why a process without a cause cannot be called healthy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The log is too short to show a trend.
    FewSamples,
    /// Memory jumped, but too near the end to tell whether it stays.
    LateJump,
    /// The dumps have a suspect that is too big to ignore, but not proven to leak.
    MayLeak,
    /// It still grows, but it is loading enough code to explain that.
    Booting,
    /// It still grows, but no more than an application does in its first minutes.
    WarmingUp,
    /// The count of objects rises, but it may include garbage that awaits a full collection.
    OldGarbage,
    /// The count of objects has not levelled off.
    ObjectsRise,
    /// RSS has not levelled off.
    MemoryRises,
    /// The log counts objects, but does not have RSS throughout.
    NoRss,
    /// The log has too long a gap for either curve to be judged.
    Gaps,
    /// The process was killed, although its memory was level when last measured.
    KilledWhileLevel,
    /// Part of the log is unreadable or missing.
    LostLog,
    /// The process was idle, so a leak had no chance to show.
    NoWork,
    /// The recorder attached to an old process, and stayed too briefly to see slow growth.
    ShortVisit,
}

/// All that the rules say of one life.
#[derive(Clone, Debug, Default)]
pub struct Findings {
    pub causes: Vec<Finding>,
    pub unexplained: Option<Unexplained>,
    /// The first reason against `healthy`. It matters only if the other two fields are empty.
    pub doubt: Option<Doubt>,
}

impl Reason {
    pub fn kind(&self) -> CauseKind {
        match self {
            Self::Holder(_) | Self::Survivors(_) => CauseKind::Leak,
            Self::InUse(_) | Self::Sampled(_) | Self::OutsideSlots => CauseKind::Native,
            Self::Steps(_)
            | Self::LongRun(_)
            | Self::Peak(_)
            | Self::FatalRun(_)
            | Self::HeavyForks(_) => CauseKind::Bloat,
            Self::Free(_) | Self::FreeSlots(_) => CauseKind::Fragmentation,
            Self::Uncollected { .. } => CauseKind::Uncollected,
            Self::Unshared => CauseKind::Unshared,
            Self::Jit(_) => CauseKind::Jit,
            Self::HugePages => CauseKind::HugePages,
        }
    }
}

impl CauseKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Leak => "leak",
            Self::Native => "native",
            Self::Bloat => "bloat",
            Self::Fragmentation => "fragmentation",
            Self::Uncollected => "uncollected",
            Self::Unshared => "unshared",
            Self::Jit => "jit",
            Self::HugePages => "huge_pages",
        }
    }

    /// The diagnosis of a process whose biggest cause is of this kind.
    pub fn diagnosis(self) -> Kind {
        match self {
            Self::Leak => Kind::Leak,
            Self::Native => Kind::Native,
            Self::Bloat => Kind::Bloat,
            Self::Fragmentation => Kind::Fragmentation,
            Self::Uncollected | Self::Unshared | Self::Jit | Self::HugePages => Kind::Growth,
        }
    }
}

impl Change {
    pub fn new(from: f64, to: f64) -> Self {
        Self { from: from as u64, to: to as u64 }
    }
}
