//! The second stage of a diagnosis: pure functions from the facts of a life to findings.
//!
//! - `objects` finds leaks of Ruby objects.
//! - `bloat` finds requests and jobs that needed a lot at once.
//! - `outside_objects` finds C memory, free memory, YJIT's code, unshared pages and huge pages.
//! - `doubts` finds growth that none of those explains, and reasons not to say `healthy`.
//! - `ledgers` has no rule. It tells the others which part of memory grew between the dumps.
//!
//! To add a cause, give it a `Reason`, a sentence in `words` and an arm in `advice`, put its
//! numbers in `thresholds`, and call its rule from [`apply`].

mod bloat;
mod doubts;
mod ledgers;
mod objects;
mod outside_objects;

pub use objects::MOST_LEAKS;

use super::facts::Facts;
use super::finding::{Finding, Findings, Reason};
use super::outline::Outline;
use crate::analysis::thresholds::FEWEST_SAMPLES;
use ledgers::Ledgers;

/// What every rule is given.
struct Evidence<'a> {
    facts: &'a Facts,
    outline: &'a Outline,
    /// `None` unless a dump is recent enough to tell where the memory went.
    ledgers: Option<Ledgers<'a>>,
}

/// Runs every rule on one life. The causes are returned in no particular order.
pub fn apply(facts: &Facts, outline: &Outline) -> Findings {
    let evidence = Evidence { facts, outline, ledgers: Ledgers::of(facts, outline) };
    let mut causes = objects::leaks(&evidence);
    causes.extend(bloat::fatal_run(&evidence));
    causes.extend(bloat::heavy_forks(&evidence));
    if facts.samples >= FEWEST_SAMPLES {
        let uncollected = outside_objects::uncollected(&evidence);
        // Garbage that piles up between two of the recorder's collections would also look like a
        // step or like fragmentation. It is reported only once, as uncollected memory.
        let forced = facts.forced_collections.iter().filter(|_| uncollected.is_some());
        let piled_up = forced.map(|it| it.unreported_bytes).max().unwrap_or(0);
        causes.extend(uncollected.or_else(|| outside_objects::free_memory(&evidence)));
        causes.extend(bloat::rises(&evidence).into_iter().filter(|it| it.bytes > piled_up));
        causes.extend(outside_objects::native(&evidence));
        causes.extend(outside_objects::jit(&evidence));
        causes.extend(outside_objects::unshared(&evidence));
        causes.extend(outside_objects::huge_pages(&evidence));
    }
    Findings {
        unexplained: doubts::unexplained(&evidence, &causes),
        doubt: doubts::doubt(&evidence),
        causes,
    }
}

impl Evidence<'_> {
    /// Makes a finding that keeps growing, at `rate` bytes for each second of the log.
    fn growing(&self, reason: Reason, bytes: f64, rate: f64) -> Finding {
        let bytes_per_hour = self.facts.has_clock.then_some((3_600.0 * rate) as u64);
        Finding { reason, bytes: bytes as u64, bytes_per_hour }
    }

    /// Makes a finding that accounts for the whole gradual rise of memory.
    fn whole_rise(&self, reason: Reason) -> Finding {
        self.growing(reason, self.outline.gradual_rise, self.outline.gradual_rate)
    }
}

/// Makes a finding that does not keep growing.
fn without_rate(reason: Reason, bytes: u64) -> Finding {
    Finding { reason, bytes, bytes_per_hour: None }
}
