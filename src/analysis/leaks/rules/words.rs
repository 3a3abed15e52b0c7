//! The wording of each reason in `finding`: a sentence for people, and a fixed code for scripts.
//!
//! A sentence has no capital and no full stop, so that reports can join several. It claims only
//! what its rule tested.

use super::finding::{
    Bound, Doubt, Eviction, Finding, Growth, Outlook, Pattern, Start, Uncertainty,
};
use crate::analysis::leaks::facts::Limit;
use crate::util::units::{bytes, count, counted};

impl Finding {
    /// The evidence for the finding, as a report prints it.
    pub fn sentences(self) -> Vec<String> {
        match self {
            Self::Grows(Growth::ByAges(pattern, start)) => vec![pattern.in_words(), start.in_words().into()],
            Self::Grows(Growth::Steady { pace }) => vec![format!("it grows from dump to dump: late, {pace:.1} times as fast as early")],
            Self::Grows(Growth::Backlog { pace }) => vec![format!("old entries leave, but more come: late, it grows {pace:.1} times as fast as early")],
            Self::Grows(Growth::Waves) => vec!["it grows in waves, and keeps what each one adds".into()],
            Self::Grows(Growth::BetweenTwoDumps) => vec!["it grew between the two dumps; a third would rule out a cache that is still filling".into()],
            Self::Bounded(bound) => vec![bound.in_words()],
            Self::CannotTell(gap) => vec![gap.in_words()],
        }
    }

    /// The `code` of the finding's reason in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::Grows(Growth::ByAges(..)) => "ages_show_growth",
            Self::Grows(_) => "measured_growth",
            Self::Bounded(_) => "bounded",
            Self::CannotTell(
                Uncertainty::Conflict | Uncertainty::ClocksDisagree | Uncertainty::SomeCapped,
            ) => "conflicting_findings",
            Self::CannotTell(_) => "undecided_holder",
        }
    }
}

impl Outlook {
    /// The name that `--explain` prints.
    pub fn name(self) -> &'static str {
        match self {
            Self::Bounded => "bounded",
            Self::Undecided => "cannot tell",
            Self::Leak => "grows",
        }
    }
}

impl Pattern {
    fn in_words(self) -> String {
        match self {
            Self::Even { pace } => format!("entries keep coming: late generations left {pace:.1} times as many as early ones"),
            Self::EvenAfterWarmUp => "after a warm-up, entries keep coming at an even pace".into(),
            Self::EvenAfterStep => "entries keep coming at an even pace, after a step down such as more frequent collections cause".into(),
            Self::Bursts { generations } => format!("it grew in {generations} separate generations, early and late alike, and kept each addition"),
            Self::Waves { count } => format!("entries came in {count} waves, the last at least half as big as any"),
            Self::SomeStay => "most entries leave again, but a steady share stays for good".into(),
            Self::RarerCollections => "entries keep coming, more per generation as the heap grows and collections get rarer".into(),
            Self::Faster => "entries come ever faster, and its table shows that they are not deleted".into(),
        }
    }
}

impl Start {
    fn in_words(self) -> &'static str {
        match self {
            Self::AfterBoot => "the oldest, from just after boot, is still held",
            Self::AfterSetup => "the oldest, from just after start-up, is still held",
            Self::FirstCall => "it began when its line first ran, and the oldest is still held",
            Self::TableIsWhole => {
                "it began late, but its table shows that no older entries were deleted"
            }
            Self::WithHolder => "the oldest is as old as the holder",
        }
    }
}

impl Bound {
    /// The short name, which is the `pattern` of a bounded holder in JSON.
    pub fn name(self) -> &'static str {
        match self {
            Self::CodeLoading => "code loading",
            Self::Recent => "recent",
            Self::NotGrowing => "no longer growing",
            Self::BuiltAtOnce => "built at once",
            Self::LevellingOff => "levelling off",
            Self::Capped => "capped",
            Self::Churning => "churning",
            Self::Limited(_) | Self::Known(_) => "limited",
        }
    }

    pub fn in_words(self) -> String {
        match self {
            Self::Limited(Limit::Bytes { most, used }) => {
                format!("bounded at {}, {} used", as_configured(most), bytes(used))
            }
            Self::Limited(Limit::Entries { most, used }) => {
                format!("bounded at {}, {} used", counted(most, "entry"), count(used))
            }
            Self::Limited(Limit::Unseen) => "bounded by its own limit".into(),
            Self::Known(row) => row.reason.into(),
            _ => self.name().into(),
        }
    }
}

/// Spells a limit in bytes as its owner wrote it. Rails' `32.megabytes` counts in units of 1,024,
/// and should read "32 MB" and not "33.6 MB".
fn as_configured(limit: u64) -> String {
    if limit > 0 && limit.is_multiple_of(1 << 20) {
        format!("{} MB", count(limit >> 20))
    } else {
        bytes(limit)
    }
}

impl Uncertainty {
    fn in_words(self) -> String {
        match self {
            Self::Slowing { pace } => format!("growth is slowing, to {:.0}% of its earlier pace: a cache that is still filling looks like this", 100.0 * pace),
            Self::OneStep => "it grew mostly in one step: a leak may have begun, or something was built once".into(),
            Self::Paused => "it grew and then stood still: it is full, or the work that adds to it has paused".into(),
            Self::SteadyTail => "it grew fast at first, and still grows slowly but evenly".into(),
            Self::TwoDumps => "it grew between the two dumps, but too little to tell a leak from a cache that is filling".into(),
            Self::Replaced => "it is longer each time, but earlier entries have gone; it may be a queue or a batch".into(),
            Self::ClocksDisagree => "it seems to level off, but the process may only have done less of the work that adds to it".into(),
            Self::Conflict => "its entries' ages look like a leak's, but the dumps show little or no growth".into(),
            Self::LikeCodeLoading => "it grew about as much as the number of classes, so code loading may explain it".into(),
            Self::WarmUp => "it grew only while the process was still loading code, as many tables do".into(),
            Self::RunningWork => "it belongs to a request or job that is still running, and may go when that ends".into(),
            Self::FewEntries { count } => format!("it gained only {}, too few to show a trend", counted(count, "entry")),
            Self::FewGenerations => "it has been growing, but over too few generations to show a trend".into(),
            Self::InBulk => "it took in much of what the process allocated, as a table that is being loaded does too".into(),
            Self::AgesLost => "it grew steadily as far as generations show, but they are missing for part of the time".into(),
            Self::TookOver => "it grew while the heap did not, and then stopped: it may have taken the place of another".into(),
            Self::FewBursts { count } => format!("it grew in only {}, too few to show a trend", counted(count as u64, "burst")),
            Self::Shuffled => "its entries are of all ages but in no order, as in a sorted list that grows, a sample of fixed size, or an LRU cache that is not yet full".into(),
            Self::Evicts(eviction) => format!("entries keep coming and early ones are still there, but {}", eviction.in_words()),
            Self::Window { oldest } => format!("nothing in it is older than generation {}: a leak began then, it is a backlog, or its entries expire", count(oldest.into())),
            Self::SomeCapped => "a few of these collections stop at one length; the others keep growing, and may have no limit".into(),
            Self::InPlace { bytes: size, is_text } => {
                let contents = if is_text { "characters" } else { "numbers, symbols or repeated references" };
                format!("it has {} of {contents}, with nothing to date them: one dump cannot show whether it still grows", bytes(size))
            }
        }
    }
}

impl Eviction {
    fn in_words(self) -> &'static str {
        match self {
            Self::OversizedTable => "its table is sized like one that entries are deleted from",
            Self::Shifted => "it looks like an Array that is shifted",
            Self::Overwritten => "its entries are not in order of age, so they get replaced",
        }
    }
}

impl Doubt {
    /// The `code` of the doubt's reason in JSON.
    pub fn code(self) -> &'static str {
        match self {
            Self::NoRoots => "no_roots",
            Self::Damaged => "damaged",
            Self::Untraced => "untraced",
            Self::TracingStopped { .. } => "tracing_stopped",
            Self::FewGenerations(_) => "few_generations",
            Self::StillLoading => "still_loading",
            Self::NoInterval | Self::NoWork => "no_work",
            Self::Shrinking => "shrinking",
            Self::ShortVisit => "short_visit",
            Self::Unexplained { .. }
            | Self::UnexplainedStep { .. }
            | Self::LogRises { .. }
            | Self::Swelled { .. } => "unexplained_growth",
            Self::Undumped { .. } => "process_not_dumped",
        }
    }

    pub fn in_words(self) -> String {
        match self {
            Self::NoRoots => "the dump has no roots (was it taken with `since:`?)".into(),
            Self::Damaged => "part of a dump is missing".into(),
            Self::Untraced => {
                "allocation tracing was off, so one dump does not show what is old and what is new"
                    .into()
            }
            Self::TracingStopped { objects } => format!(
                "at least {} born after boot have no generation; was tracing stopped, or the heap compacted?",
                counted(objects, "object")
            ),
            Self::FewGenerations(0) => "no generation has passed since boot".into(),
            Self::FewGenerations(count) => {
                format!("only {} since boot", counted(count.into(), "generation"))
            }
            Self::StillLoading => "the process has been loading code all along".into(),
            Self::NoInterval => "the dumps are of the same moment".into(),
            Self::NoWork => "nothing shows that the process worked between the dumps".into(),
            Self::Shrinking => {
                "each dump is smaller than the one before; were they given oldest first?".into()
            }
            Self::Unexplained { bytes: rest } => format!(
                "the live heap keeps growing, by {} that no single holder explains",
                bytes(rest)
            ),
            Self::UnexplainedStep { bytes: rest } => format!(
                "the live heap has gained {}, in too few objects or steps to show a trend",
                bytes(rest)
            ),
            Self::ShortVisit => {
                "nothing grew while it was recorded, but it had run for far longer, so a slow or rare leak would not show".into()
            }
            Self::Undumped { pid } => {
                format!("process {pid} could not be dumped, and may be the one that leaks")
            }
            Self::Swelled { from, to } => {
                format!("RSS rose from {} to {} after the last dump", bytes(from), bytes(to))
            }
            Self::LogRises { from, to } => format!(
                "the GC log has live objects rising from {} to {}, which the dumps do not explain",
                count(from),
                count(to)
            ),
        }
    }
}
