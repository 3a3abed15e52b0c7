//! Why the verdict is what it is, each reason with a code for scripts and a sentence for people.

use super::facts::Facts;
use super::outcome::Leaks;
use super::rules::finding::{Bound, Doubt};
use super::rules::{clock, coverage};
use super::verdict::Verdict;
use crate::util::units::{bytes, counted, signed};

#[derive(Clone, Debug)]
pub struct Reason {
    pub code: &'static str,
    pub text: String,
}

impl From<Doubt> for Reason {
    fn from(doubt: Doubt) -> Self {
        Self { code: doubt.code(), text: doubt.in_words() }
    }
}

pub fn of(leaks: &Leaks, facts: &Facts) -> Vec<Reason> {
    let mut reasons = Vec::from_iter(match leaks.verdict {
        Verdict::None => Some(acquittal(leaks, facts)),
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

/// Says how much was seen, since `none` covers no more than that.
fn acquittal(leaks: &Leaks, facts: &Facts) -> Reason {
    let Some(books) = leaks.books.filter(|_| coverage::has_series(facts)) else {
        let text = "no holder that took in members since boot keeps them at a steady pace".into();
        return Reason { code: "ages_show_no_growth", text };
    };
    let work = clock::work_between(facts).map(|work| counted(work.iter().sum(), "allocation"));
    let period =
        work.map_or("from the first dump to the last".into(), |work| format!("over {work}"));
    let (live, rest) = (signed(books.live, bytes), signed(books.live - books.explained, bytes));
    let text = format!(
        "{period} the live heap changed by {live}; without new code, ended threads and bounded holders it is {rest}, and does not keep growing"
    );
    Reason { code: "books_balance", text }
}
