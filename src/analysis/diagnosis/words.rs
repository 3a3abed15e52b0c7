//! The sentence of evidence for each finding and doubt. A sentence has no capital and no full stop.
//! It takes its numbers from the finding that it is about, so that the two cannot disagree.

use super::combine::Judgement;
use super::finding::{Change, Doubt, Finding, Reason, Unexplained, WhyUnexplained};
use crate::analysis::curve::Shape;
use crate::analysis::leaks::{Leaks, Suspect, Verdict};
use crate::util::units::{bytes, count, counted};

impl Change {
    fn in_words(self, spell: fn(u64) -> String) -> String {
        format!("from {} to {}", spell(self.from), spell(self.to))
    }
}

impl Finding {
    pub fn in_words(&self, leaks: Option<&Leaks>) -> String {
        let size = bytes(self.bytes);
        match &self.reason {
            Reason::Holder(place) => match leaks.and_then(|it| it.leaks.get(*place)) {
                Some(suspect) => format!("the dumps show a leak: {}", suspect.plain_title()),
                None => "the dumps show a leak".to_owned(),
            },
            Reason::Survivors(change) => format!(
                "objects that survive full collections keep increasing, {}",
                change.in_words(count)
            ),
            Reason::InUse(change) => {
                format!("memory in use outside Ruby's accounts grew {}", change.in_words(bytes))
            }
            Reason::Sampled(change) => format!("C memory that survives full collections grew {}", change.in_words(bytes)),
            Reason::OutsideSlots => "memory grows outside Ruby's slots: in a C extension, in malloc's fragments, or in large strings and arrays".to_owned(),
            Reason::Steps(steps) if steps.len() == 1 => "memory stepped up, and stayed there".to_owned(),
            Reason::Steps(steps) => format!("memory stepped up {} times, and stayed there", steps.len()),
            Reason::LongRun(_) => format!("memory rose by {size} under one request or job, and is now free, but not given back"),
            Reason::Peak(_) => format!("it needed {size} more for a while, and has freed most of that"),
            Reason::FatalRun(_) => format!("memory rose by {size} during one request or job, which never ended"),
            Reason::HeavyForks(_) => format!("the fork for one job grew by {size}"),
            Reason::Free(change) => {
                format!("memory that is free, but not given back, grew {}", change.in_words(bytes))
            }
            Reason::FreeSlots(change) => {
                format!("live objects are level, and Ruby's free slots grew {}", change.in_words(count))
            }
            Reason::Uncollected { collections } => format!(
                "only the recorder keeps it small: {} that it forced freed {size} of C memory, while Ruby ran none of its own",
                counted(*collections as u64, "collection")
            ),
            Reason::Unshared => format!("{size} of the pages that it shared with its parent turned private, which RSS does not show"),
            Reason::Jit(change) => format!("YJIT's code and its data grew {}", change.in_words(bytes)),
            Reason::HugePages => format!("{size} is in transparent huge pages, and nothing uses it"),
        }
    }
}

impl Unexplained {
    pub fn in_words(self) -> String {
        let why = match self.why {
            WhyUnexplained::NoObjectCount => "the log has no count of live objects",
            WhyUnexplained::NoLateCollection => Doubt::OldGarbage.in_words(),
            WhyUnexplained::UnevenObjects => "live objects rise too, but not evenly",
            WhyUnexplained::NoRecentDump => "no dump since shows in what",
            WhyUnexplained::MallocNotAsked => {
                "the allocator could not be asked whether that is in use or free"
            }
            WhyUnexplained::NoLeakingHolder => {
                "it is in Ruby's objects, but the dumps show no leak for certain"
            }
            WhyUnexplained::NoSinglePart => "no one part of memory explains that",
        };
        let rate = self.bytes_per_hour.map(|it| format!(", about +{} an hour", bytes(it)));
        format!(
            "memory keeps rising, by {} so far{}, and {why}",
            bytes(self.bytes),
            rate.unwrap_or_default()
        )
    }
}

impl Doubt {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::FewSamples => {
                "memory was measured too few times; a trend takes eight measurements"
            }
            Self::LateJump => "memory jumped at the very end, and may come back",
            Self::MayLeak => "it is too early to clear what the dumps show",
            Self::Booting => {
                "it was still loading code, as during boot, and that explains its growth"
            }
            Self::WarmingUp => {
                "it is under ten minutes old, and a healthy application can grow this much while it warms up"
            }
            Self::OldGarbage => {
                "no full collection ran late enough to tell live objects from old garbage"
            }
            Self::ObjectsRise => "live objects have not settled; a longer log will tell",
            Self::MemoryRises => "RSS has not settled; a longer log will tell",
            Self::NoRss => "the log has no RSS, so growth outside Ruby's slots would not show",
            Self::Gaps => "the log has gaps that are too long",
            Self::KilledWhileLevel => {
                "its memory was level when last measured, so the cause may be another process, a sudden jump, or not memory at all"
            }
            Self::LostLog => "what is left of its log is level, but part of it is lost",
            Self::NoWork => "the process did next to no work",
            Self::ShortVisit => {
                "it is level, but had run for far longer than it was recorded; growth as slow as that would not show yet"
            }
        }
    }
}

impl Judgement {
    /// The sentences on the life as a whole: the levels of objects and of memory, and a conclusion
    /// unless the causes give it. `label` is what to call the memory, such as `RSS`.
    pub fn evidence(&self, label: &str) -> Vec<String> {
        let (outline, findings) = (&self.outline, &self.findings);
        // A leak, such as one String that keeps growing, can leave the count of objects level. That
        // count would seem to deny the leak, so beside one it is shown only if it rises.
        let is_beside_leak =
            findings.causes.iter().any(|it| matches!(it.reason, Reason::Holder(_)));
        let objects =
            outline.object_levels.filter(|it| !is_beside_leak || it[0] < it[1] && it[1] < it[2]);
        let objects = objects.map(|it| levels_in_words("live objects", it, count));
        let memory = outline.memory_levels.map(|it| levels_in_words(label, it, bytes));
        let conclusion = match (findings.unexplained, findings.doubt) {
            (Some(unexplained), _) => Some(unexplained.in_words()),
            _ if !findings.causes.is_empty() => None,
            (None, Some(doubt)) => Some(doubt.in_words().to_owned()),
            _ if outline.memory == Some(Shape::Level) => {
                Some("nothing is still growing at a steady pace".to_owned())
            }
            _ => Some("what it has gained is working room, or has a bound".to_owned()),
        };
        [objects, memory, conclusion].into_iter().flatten().collect()
    }
}

fn levels_in_words(what: &str, levels: [f64; 3], spell: fn(u64) -> String) -> String {
    format!("{what} after the warm-up: {}", levels.map(|level| spell(level as u64)).join(" → "))
}

/// The verdict of `leaks` in one sentence, with its first suspect.
pub fn verdict_in_words(leaks: &Leaks) -> String {
    match (leaks.verdict, leaks.suspects().first()) {
        (Verdict::None, _) => "the dumps show no leak".to_owned(),
        (Verdict::Leak, Some(it)) => format!("the dumps show a leak: {}", suspect_in_words(it)),
        (_, Some(it)) => format!("the dumps show what may be a leak: {}", suspect_in_words(it)),
        _ => format!("the dumps alone cannot tell whether it leaks: {}", leaks.reasons[0].text),
    }
}

fn suspect_in_words(suspect: &Suspect) -> String {
    let line = suspect.line_to_edit().map(|(site, how)| format!(", {how} {site}"));
    let size = bytes(suspect.retained.bytes);
    format!("{}, {size}{}", suspect.plain_title(), line.unwrap_or_default())
}
