//! The rules that say when a holder that grows is still no leak, or not yet known to be one.
//!
//! It may be a framework's structure that stops by itself, belong to a request or job that has not
//! ended, or be filling while the process warms up. `holder_judgement` uses these findings in place
//! of worse ones.

use super::finding::{Bound, Finding, Growth, Uncertainty};
use crate::analysis::leaks::facts::{DumpFacts, Facts, HolderFacts, SeriesFacts, Structure};
use crate::analysis::thresholds::{
    CODE_BYTES_A_FILE, MOSTLY_KEPT, TABLES_TO_CODE, TWO_DUMPS_WEIGHT,
};
use crate::ruby::known::{self, Nature};
use crate::util::units::ratio;

/// Clears a known structure that stops growing by itself, such as Active Record's pool of prepared
/// statements, however it is seen to grow.
pub fn of_known(holder: &HolderFacts) -> Option<Finding> {
    let row = known::named(holder.known.as_deref()?)?;
    (row.nature == Nature::Bounded).then_some(Finding::Bounded(Bound::Known(row)))
}

/// Judges a holder that only a running request or job holds, such as a local `rows = []` in a long
/// export.
///
/// If it was there in earlier dumps too, or there is only one dump, it is undecided, since it may
/// go when the work ends. Otherwise it is just the data of the current request. The rule does not
/// apply to a collection that is older than the running job, and so belongs to the loop around the
/// jobs.
pub fn of_running_work(facts: &Facts, holder: &HolderFacts) -> Option<Finding> {
    if !holder.is_in_running_work || is_older_than_running_work(facts, holder) {
        None
    } else if holder.series.as_ref().is_none_or(|series| has_lasted(holder, series)) {
        Some(Finding::CannotTell(Uncertainty::RunningWork))
    } else {
        Some(Finding::Bounded(Bound::Recent))
    }
}

/// Whether the very same collection grew from dump to dump. A thread is the same object whatever is
/// on its stack, so a table does not count.
fn is_same_collection(holder: &HolderFacts, series: &SeriesFacts) -> bool {
    series.is_same && holder.structure != Structure::Table
}

/// Whether the holder, or its members, were already there in an earlier dump.
fn has_lasted(holder: &HolderFacts, series: &SeriesFacts) -> bool {
    let keeps_members = series.kept.iter().flatten().any(|&share| share >= MOSTLY_KEPT);
    // The bottom of a thread's stack always stays, so a stack must also be deeper in each dump.
    let is_deepening = series.sizes.len() > 2 && series.sizes.is_sorted_by(|a, b| a < b);
    is_same_collection(holder, series)
        || (keeps_members && (holder.structure != Structure::Table || is_deepening))
}

/// Whether the dumps have shown the same collection for much longer than its request or job has
/// been running.
fn is_older_than_running_work(facts: &Facts, holder: &HolderFacts) -> bool {
    let series = holder.series.as_ref().filter(|it| is_same_collection(holder, it));
    let seen_for = series.and_then(|series| {
        let first_seen = series.kept.iter().position(|&share| share >= Some(MOSTLY_KEPT))?;
        Some(facts.dumps.last()?.seconds? - facts.dumps[first_seen].seconds?)
    });
    // The margin is needed because a dump is dated after its collection, which is a little later
    // than its threads were looked at.
    seen_for.zip(holder.running_work_seconds).is_some_and(|(seen_for, run)| seen_for > 2.0 * run)
}

/// How many bytes of the code that came between two dumps can be put down to new source files.
/// `None` if the dumps do not list their files. Code from a repeated `eval` has no new file, and so
/// is not counted.
pub fn loaded_code_bytes(before: &DumpFacts, after: &DumpFacts) -> Option<u64> {
    let files = after.source_files?.saturating_sub(before.source_files?);
    let code = after.code_bytes.saturating_sub(before.code_bytes);
    Some(code.min(files.saturating_mul(CODE_BYTES_A_FILE)))
}

/// A milder finding in place of `finding`, if the holder's growth between the dumps may be a
/// warm-up.
///
/// While a process loads code it also fills tables, by about as many bytes as the code itself
/// takes. So a leak must gain clearly more than that in some interval, as any growth does in an
/// interval without new files. With only two dumps, it must also be heavy enough to be no accident.
pub fn of_warm_up(
    facts: &Facts,
    holder: &HolderFacts,
    finding: Finding,
    min_bytes: u64,
) -> Option<Finding> {
    let series = holder.series.as_ref().filter(|it| it.gain() > 0)?;
    let entry_bytes = ratio(series.gained.bytes, series.gain());
    let intervals = facts.dumps.windows(2).zip(series.sizes.windows(2));
    let is_all_during_loading = intervals.filter(|it| it.1[1] > it.1[0]).all(|(dumps, sizes)| {
        let gained = entry_bytes * (sizes[1] - sizes[0]) as f64;
        loaded_code_bytes(&dumps[0], &dumps[1])
            .is_some_and(|code| gained < TABLES_TO_CODE * code as f64)
    });
    let row = holder.known.as_deref().and_then(known::named);
    let needs_third_dump = series.gained.bytes < min_bytes.saturating_mul(TWO_DUMPS_WEIGHT)
        || row.is_some_and(|row| row.nature == Nature::FillsWithCode);
    match finding {
        Finding::Grows(Growth::ByAges(..)) => None,
        Finding::Grows(_) if is_all_during_loading => {
            Some(Finding::CannotTell(Uncertainty::WarmUp))
        }
        Finding::Grows(Growth::BetweenTwoDumps) if needs_third_dump => {
            Some(Finding::CannotTell(Uncertainty::TwoDumps))
        }
        Finding::CannotTell(Uncertainty::Paused) if is_all_during_loading => {
            Some(Finding::Bounded(Bound::CodeLoading))
        }
        _ => None,
    }
}
