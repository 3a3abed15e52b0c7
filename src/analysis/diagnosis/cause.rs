//! A cause as reports show it: a finding of the rules, together with its request or job, its line
//! and its advice. [`Cause::new`] fills in what the finding and the dumps tell; `culprit`,
//! `sampled` and `advice` add the rest.

use std::cmp::Reverse;

use super::culprit::{Culprit, Outcome};
use super::facts::Run;
use super::finding::{CauseKind, Finding, Reason};
use super::lives::Life;
use crate::analysis::curve::steps::Step;
use crate::analysis::leaks::{Leaks, Suspect};
use crate::analysis::sampled::Line;
use crate::heap::Site;
use crate::select::place::Place;
use crate::util::order::Ordered;

/// A cause lists at most this many rises of memory.
const MOST_STEPS: usize = 3;

/// One reason for a process's size.
#[derive(Debug)]
pub struct Cause {
    pub finding: Finding,
    /// The finding as a sentence.
    pub evidence: String,
    /// For bloat, the rises of memory, the biggest first.
    pub culprits: Vec<Culprit>,
    /// For C memory and for fragmentation, the lines that allocated it according to the sampler,
    /// the biggest first.
    pub lines: Vec<Line>,
    /// For a leak that the dumps show, the line to edit.
    pub store: Option<LeakLine>,
    /// For such a leak, the request or job that stores most of the leaked objects.
    pub storing_work: Option<String>,
    pub advice: Vec<Advice>,
}

/// One thing that the user can do about a cause.
#[derive(Debug)]
pub struct Advice {
    pub text: String,
    /// A command to run, which `text` introduces.
    pub command: Option<String>,
    /// How much memory it would save. This is given only where it rests on a measurement.
    pub saves_bytes: Option<u64>,
}

/// The line to edit for a leak.
#[derive(Debug)]
pub struct LeakLine {
    pub place: Place,
    /// What the line does with the leaked objects, such as `stored at` or `allocated`.
    pub label: &'static str,
}

impl Cause {
    pub(super) fn new(finding: &Finding, life: &Life, leaks: Option<&Leaks>) -> Self {
        let of_step = |it: &Step| life.culprit(it.bytes(), Outcome::Stayed, (it.from.0, it.to.0));
        let of_run = |run: &Run, outcome| Culprit {
            work: run.work.clone().map(|name| (name, None)),
            ..life.culprit(run.bytes as f64, outcome, run.moments)
        };
        let mut culprits = match &finding.reason {
            Reason::Steps(steps) => steps.iter().map(of_step).collect(),
            Reason::LongRun(run) => vec![of_run(run, Outcome::StayedAfterLongRun)],
            Reason::Peak(run) => vec![of_run(run, Outcome::Peak)],
            Reason::FatalRun(run) => vec![of_run(run, Outcome::Fatal)],
            Reason::HeavyForks(runs) => {
                runs.iter().map(|run| of_run(run, Outcome::EndedWithFork)).collect()
            }
            _ => Vec::new(),
        };
        culprits.order_by_key(|it| Reverse(it.bytes));
        culprits.truncate(MOST_STEPS);
        let suspect = suspect_of(finding, leaks);
        Self {
            finding: finding.clone(),
            evidence: finding.in_words(leaks),
            culprits,
            lines: Vec::new(),
            store: suspect.and_then(leak_line),
            storing_work: suspect.and_then(|it| Some(it.work.first()?.0.clone())),
            advice: Vec::new(),
        }
    }

    pub fn kind(&self) -> CauseKind {
        self.finding.reason.kind()
    }

    /// The request or job that is blamed for it, if any is.
    pub fn work(&self) -> Option<&str> {
        let of_step = self.culprits.first().and_then(|it| it.work.as_ref());
        of_step
            .map(|it| it.0.as_str())
            .or(self.storing_work.as_deref())
            .or(self.main_line().and_then(|it| it.work.as_deref()))
    }

    /// The line that allocated most of it according to the sampler.
    pub fn main_line(&self) -> Option<&Line> {
        self.lines.first().or_else(|| self.culprits.first()?.lines.first())
    }

    /// The file and line to edit. A line at which a thread was only waiting is merely near that
    /// one, and is not returned.
    pub fn site(&self) -> Option<&Site> {
        let spot = self.culprits.first().and_then(|it| it.line.as_ref()).filter(|it| !it.is_near);
        let place = spot.map(|it| &it.place).or(self.store.as_ref().map(|it| &it.place));
        place.or_else(|| self.main_line()?.place.as_ref()).map(|it| &it.site)
    }
}

/// The leak in the dumps that `finding` is about, if it is about one.
pub(super) fn suspect_of<'a>(finding: &Finding, leaks: Option<&'a Leaks>) -> Option<&'a Suspect> {
    let Reason::Holder(place) = finding.reason else { return None };
    leaks?.leaks.get(place)
}

fn leak_line(suspect: &Suspect) -> Option<LeakLine> {
    let (site, label) = suspect.line_to_edit()?;
    let label = if label == "allocated at" { "allocated" } else { label };
    let mut known = suspect.stores.iter().flat_map(|it| it.caller.iter().chain([&it.place]));
    let place = known.find(|it| it.site == *site).cloned();
    let allocating =
        || Place { site: site.clone(), method: None, source: suspect.source_line.clone() };
    Some(LeakLine { place: place.unwrap_or_else(allocating), label })
}
