//! A leak needs positive evidence too. These rules say when growth that was measured is still no leak:
//! when its objects have not outlived the work that made them, or it can be the warm-up.

use super::finding::{Bound, Finding, Gap, Growth};
use crate::analysis::leaks::facts::{DumpFacts, Facts, HolderFacts, SeriesFacts, Structure};
use crate::analysis::thresholds::{CODE_BYTES_A_FILE, MOSTLY_KEPT, TABLES_TO_CODE, TWO_DUMPS};
use crate::ruby::known::{self, Nature};
use crate::util::units::ratio;

/// What is known of a framework's own structure outranks what it is seen to do.
pub fn of_known(holder: &HolderFacts) -> Option<Finding> {
    let row = known::named(holder.known.as_deref()?)?;
    (row.nature == Nature::Bounded).then_some(Finding::Bounded(Bound::Known(row)))
}

/// For what only a running request or job holds. `None` for a collection that is older than that run,
/// and so belongs to the loop around the jobs.
pub fn of_running_work(facts: &Facts, holder: &HolderFacts) -> Option<Finding> {
    // A thread is the same whatever is on its stack.
    let is_same = |series: &SeriesFacts| series.is_same && holder.structure != Structure::Table;
    let has_lasted = |series: &SeriesFacts| {
        let keeps_members = series.kept.iter().flatten().any(|&share| share >= MOSTLY_KEPT);
        // The bottom of a stack always stays, so a stack must also be deeper each time.
        let is_deepening = series.sizes.len() > 2 && series.sizes.is_sorted_by(|a, b| a < b);
        is_same(series) || (keeps_members && (holder.structure != Structure::Table || is_deepening))
    };
    let is_older_than_run = holder.series.as_ref().filter(|it| is_same(it)).is_some_and(|series| {
        let first_seen = series.kept.iter().position(|&share| share >= Some(MOSTLY_KEPT));
        let seen_for = || Some(facts.dumps.last()?.seconds? - facts.dumps[first_seen?].seconds?);
        // A dump is dated after its collection, and so a little later than its threads were looked at.
        let run = holder.running_work_seconds;
        seen_for().zip(run).is_some_and(|(seen_for, run)| seen_for > 2.0 * run)
    });
    if !holder.is_in_running_work || is_older_than_run {
        None
    } else if holder.series.as_ref().is_none_or(has_lasted) {
        Some(Finding::CannotTell(Gap::RunningWork))
    } else {
        Some(Finding::Bounded(Bound::Recent))
    }
}

/// The code that came between two dumps, as far as new source files can have brought it. `None` if the
/// dumps do not have their files. Code that is evaluated again and again has no file.
pub fn loaded_code_bytes(before: &DumpFacts, after: &DumpFacts) -> Option<u64> {
    let files = after.source_files?.saturating_sub(before.source_files?);
    let code = after.code_bytes.saturating_sub(before.code_bytes);
    Some(code.min(files.saturating_mul(CODE_BYTES_A_FILE)))
}

/// While a process loads code it also fills tables, by about as much as the code itself takes. So a
/// holder must have gained clearly more than that between some two dumps, as any does where no file was
/// loaded. With only two dumps it must also weigh enough to be no accident.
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
    let is_light = series.gained.bytes < min_bytes.saturating_mul(TWO_DUMPS);
    let row = holder.known.as_deref().and_then(known::named);
    let is_light = is_light || row.is_some_and(|row| row.nature == Nature::FillsWithCode);
    match finding {
        Finding::Grows(Growth::ByAges(..)) => None,
        Finding::Grows(_) if is_all_during_loading => Some(Finding::CannotTell(Gap::WarmUp)),
        Finding::Grows(Growth::BetweenTwoDumps) if is_light => {
            Some(Finding::CannotTell(Gap::TwoDumps))
        }
        Finding::CannotTell(Gap::Paused) if is_all_during_loading => {
            Some(Finding::Bounded(Bound::CodeLoading))
        }
        _ => None,
    }
}
