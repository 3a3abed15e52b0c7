//! Lists the reasons for a verdict, once `describe` has named the holders. The sentences for single
//! findings are in `rules/words.rs`.

use super::facts::Facts;
use super::outcome::{Leaks, Reason};
use super::rules::finding::Bound;
use super::rules::{clock, coverage};
use super::verdict::Verdict;
use crate::util::units::{bytes, counted, signed};

/// The reasons in the order of the report: the one for the verdict as a whole, then the suspects,
/// the caches with a stated limit, and growth outside Ruby's objects.
pub fn of(leaks: &Leaks, facts: &Facts) -> Vec<Reason> {
    let mut reasons = Vec::from_iter(match leaks.verdict {
        Verdict::None => Some(reason_for_none(leaks, facts)),
        Verdict::Unknown => leaks.doubt.map(Reason::from),
        Verdict::Leak => None,
    });
    for suspect in leaks.suspects() {
        let text = format!("{}: {}", suspect.title, suspect.evidence.join("; "));
        reasons.push(Reason { code: suspect.finding.code(), text });
    }
    for holder in leaks.bounded.iter().filter(|it| matches!(it.bound, Bound::Limited(_))) {
        let text = format!("{}: {}", holder.title, holder.bound.in_words());
        reasons.push(Reason { code: "stated_limit", text });
    }
    if let Some((from, to)) = leaks.native_growth {
        let text = format!(
            "RSS grew from {} to {}, which Ruby's objects do not explain",
            bytes(from),
            bytes(to)
        );
        reasons.push(Reason { code: "native_growth", text });
    }
    reasons
}

/// The reason for the verdict `none`. It says how much was observed, since the verdict covers no
/// more than that.
fn reason_for_none(leaks: &Leaks, facts: &Facts) -> Reason {
    let Some(heap_growth) = leaks.heap_growth.filter(|_| coverage::has_series(facts)) else {
        let text = "no holder that took in members since boot keeps them at a steady pace".into();
        return Reason { code: "ages_show_no_growth", text };
    };
    let work = clock::work_between(facts).map(|work| counted(work.iter().sum(), "allocation"));
    let period = work.map_or("from the first dump to the last".into(), |work| {
        format!("in the course of {work}")
    });
    let (live, rest) =
        (signed(heap_growth.live, bytes), signed(heap_growth.live - heap_growth.explained, bytes));
    let text = format!(
        "{period} the live heap changed by {live}; apart from new code, ended threads and holders that are bounded, the change is {rest}, and it does not keep growing"
    );
    Reason { code: "books_balance", text }
}
