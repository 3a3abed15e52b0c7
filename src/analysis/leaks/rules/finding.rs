//! What a rule can say of one holder, or of the whole process. The reasons are data, and `words`
//! has the sentence for each.

use crate::analysis::leaks::facts::Limit;
use crate::ruby::known::Known;

/// What a rule says of one holder, and why.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    /// It keeps growing: a leak.
    Grows(Growth),
    /// It is no leak.
    Bounded(Bound),
    /// It may or may not leak.
    CannotTell(Uncertainty),
}

/// A [`Finding`] without its reason. The variants are ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Outlook {
    Bounded,
    Undecided,
    Leak,
}

impl Finding {
    pub fn outlook(self) -> Outlook {
        match self {
            Self::Grows(_) => Outlook::Leak,
            Self::Bounded(_) => Outlook::Bounded,
            Self::CannotTell(_) => Outlook::Undecided,
        }
    }
}

/// The evidence that a holder keeps growing.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Growth {
    /// It grows from dump to dump without slowing much.
    Steady { pace: f64 },
    /// It grows evenly although its oldest members leave, as a queue does whose consumer is too
    /// slow.
    Backlog { pace: f64 },
    /// It grows, pauses and grows again, and keeps what each wave added.
    Waves,
    /// There are only two dumps, and it grew by much between them.
    BetweenTwoDumps,
    /// Its members' ages show that new ones keep coming, and that the oldest have not left.
    ByAges(Pattern, Start),
}

/// How the births of a leak's members are spread over time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pattern {
    /// About as many were born late as early.
    Even { pace: f64 },
    /// More were born at first, but the last three fifths of the time are alike.
    EvenAfterWarmUp,
    /// The rate dropped once, as it does when generations get shorter, and has been very even
    /// since.
    EvenAfterStep,
    /// They were born in only this many generations, but those are spread over the whole time.
    Bursts { generations: usize },
    /// They came in this many waves with long pauses between, and the last is at least half as big
    /// as any.
    Waves { count: usize },
    /// Most members are young, but the old ones are evenly spread: a steady share is never removed.
    SomeStay,
    /// Late generations have more births, but no more than their greater length in a bigger heap
    /// explains.
    RarerCollections,
    /// Late generations have far more births, and the Hash's table shows that this is not because
    /// old entries were deleted.
    Faster,
}

/// Why the oldest member is taken to be the first that the holder ever got. Without such a reason,
/// the holder may be a queue or a window that has dropped older ones.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Start {
    /// It was born just after boot.
    AfterBoot,
    /// It was born just after the one-off work that followed boot.
    AfterSetup,
    /// It was born when the line that allocates the members first ran.
    FirstCall,
    /// The Hash's table has too few empty rows for older entries to have been deleted.
    TableIsWhole,
    /// It is as old as its collection.
    WithHolder,
}

/// Why a holder is no leak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bound {
    /// It grows only as code is loaded, which ends when all the code is there.
    CodeLoading,
    /// All members are young, like those of a request or a batch in progress.
    Recent,
    /// It has gained nothing for a long while.
    NotGrowing,
    /// It was filled in one go, as by `rows.map { ... }`.
    BuiltAtOnce,
    /// It grows ever more slowly, as a memo does that has met most of its keys.
    LevellingOff,
    /// It consists of many collections, and at least half of them stop at the same length.
    Capped,
    /// Old members leave as new ones come, as in a full LRU cache.
    Churning,
    /// It belongs to a cache that states its limit.
    Limited(Limit),
    /// It is a structure of Ruby or of a framework that is known to stop growing.
    Known(&'static Known),
}

/// Why a rule cannot tell whether a holder leaks.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Uncertainty {
    /// It grows too slowly of late for a steady leak, and too fast for a full cache.
    Slowing { pace: f64 },
    /// Most of the growth is in one interval between dumps.
    OneStep,
    /// It grew and then stood still, but not for long enough to have stopped.
    Paused,
    /// It grew fast at first, and still grows slowly but evenly.
    SteadyTail,
    /// Two dumps show growth, but do not tell a leak from a cache that is filling.
    TwoDumps,
    /// It is longer in later dumps, but has other members in each.
    Replaced,
    /// It is bounded by one way of counting time, and grows by another. See `clock`.
    ClocksDisagree,
    /// The members' ages say that it grows, and the dumps that it does not.
    Conflict,
    /// It gained about as many entries as new classes would add, and there are no ages to confirm
    /// that.
    LikeCodeLoading,
    /// It grew only while code was loaded, and by less than twice the size of that code.
    WarmUp,
    /// Only a request or job that has not ended holds it.
    RunningWork,
    /// It gained too few entries to show a trend.
    FewEntries { count: u64 },
    /// Its members, or the process's ordinary work, span too few generations to show a trend.
    FewGenerations,
    /// It took in much of all that the process allocated, as a table that is being loaded does.
    InBulk,
    /// The ages look like a leak's, but generations are missing for part of the time.
    AgesLost,
    /// It grew while the heap did not, so its members may have moved over from another holder.
    TookOver,
    /// Its members came in too few bursts to show a trend.
    FewBursts { count: usize },
    /// Its members are of all ages but in no order, so new ones may be replacing old ones.
    Shuffled,
    /// Members keep coming and early ones are still there, but the collection shows signs of
    /// removal.
    Evicts(Eviction),
    /// No member is older than this generation. A leak may have begun then, or older members have
    /// expired.
    Window { oldest: u32 },
    /// A few of its collections stop at one length, and the others may not have reached it yet.
    SomeCapped,
    /// It is a big String, or a collection of numbers or symbols, whose contents have no ages.
    InPlace { bytes: u64, is_text: bool },
}

/// Traces that taking members out leaves on a collection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    /// At least half of the rows in a Hash's table are empty, which takes deletions.
    OversizedTable,
    /// An Array shares its storage, as it does after `shift`.
    Shifted,
    /// The members are not in order of age, so new ones have taken the places of old ones.
    Overwritten,
}

/// Why the process as a whole cannot be cleared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Doubt {
    /// The newest dump has no roots, so nothing shows what holds an object.
    NoRoots,
    /// A dump was cut short.
    Damaged,
    /// There is only one dump, and its objects have no generations.
    Untraced,
    /// This many objects that were born after boot have no generation.
    TracingStopped { objects: u64 },
    /// Only this many generations since boot show the process at its usual work.
    FewGenerations(u32),
    /// The process is still loading much code.
    StillLoading,
    /// Nothing at all changed between the dumps.
    NoInterval,
    /// The process did next to nothing between the dumps.
    NoWork,
    /// The dumps are untraced and only get smaller, so they may be in the wrong order.
    Shrinking,
    /// The live heap keeps growing, by this many bytes that no finding explains.
    Unexplained { bytes: u64 },
    /// The live heap gained this many bytes that no finding explains, but not steadily.
    UnexplainedStep { bytes: u64 },
    /// The process was attached to, and had run for far longer than it was then recorded.
    ShortVisit,
    /// The log's count of live objects keeps rising, by far more than the findings explain.
    LogRises { from: u64, to: u64 },
    /// RSS, in bytes, rose by much after the last dump.
    Swelled { from: u64, to: u64 },
    /// This process of the recording has no dump, though it may be the one that leaks.
    Undumped { pid: u32 },
}
