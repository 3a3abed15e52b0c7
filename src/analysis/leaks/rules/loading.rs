//! Decides whether a holder grows only because code is still being loaded.
//!
//! With autoloading, each new class adds entries to tables such as a list of descendants. That can
//! go on long after boot, but it ends when all the code is loaded.

use super::finding::{Bound, Finding, Uncertainty};
use crate::analysis::leaks::facts::{Births, Facts, History, HolderFacts, Structure};
use crate::analysis::thresholds::{
    ENOUGH_ENTRIES, ENTRIES_PER_CLASS, ENTRIES_PER_FILE, EVEN, GENERATED_CLASSES, MIN_GENERATIONS,
};
use crate::util::units::ratio;

/// Judges what a holder gained between the dumps.
///
/// If enough of the new members have generations, those are compared with the generations in which
/// source files were loaded. Otherwise the gain can only be compared with the number of new
/// classes, which is weaker evidence.
pub fn judge(facts: &Facts, holder: &HolderFacts) -> Option<Finding> {
    let series = holder.series.as_ref().filter(|it| it.gain() > 0)?;
    if let Some(history) =
        facts.history.as_ref().filter(|_| 4 * series.births.total() >= series.gain())
    {
        return explains(history, &series.births).then_some(Finding::Bounded(Bound::CodeLoading));
    }
    let classes = facts.dumps.last()?.modules.saturating_sub(facts.dumps[0].modules);
    // If nearly all the new classes are in this one namespace, the program is generating them.
    let own = series.modules as f64 * ratio(series.gain(), *series.sizes.last()?);
    let is_generated = classes >= GENERATED_CLASSES && own >= EVEN * classes as f64;
    let is_alike = holder.structure != Structure::Text
        && !is_generated
        && !outlasts_loading(facts, &series.sizes)
        && series.gain() <= ENTRIES_PER_CLASS * classes;
    is_alike.then_some(match facts.history {
        Some(_) => Finding::Bounded(Bound::CodeLoading),
        None => Finding::CannotTell(Uncertainty::LikeCodeLoading),
    })
}

/// Whether the holder gained clearly more than the new classes explain, in each of the last two
/// intervals.
fn outlasts_loading(facts: &Facts, sizes: &[u64]) -> bool {
    let intervals = facts.dumps.windows(2).zip(sizes.windows(2)).rev().take(2);
    let beyond = intervals.filter(|(dumps, sizes)| {
        let classes = dumps[1].modules.saturating_sub(dumps[0].modules);
        sizes[1].saturating_sub(sizes[0]) > ENTRIES_PER_CLASS * classes + ENOUGH_ENTRIES as u64
    });
    beyond.count() == 2
}

/// Whether code loading explains `births`: they fall mostly in the generations in which new source
/// files ran, and are rare in the others, which are called quiet here.
pub fn explains(history: &History, births: &Births) -> bool {
    let Some(first) = births.first().filter(|&first| first <= history.end) else { return false };
    let loading = history.new_files.between(first, history.end);
    let quiet = f64::from(history.end - first) + 1.0 - loading.len() as f64;
    // With too few quiet generations to compare with, it is enough that there are few births for
    // each new file.
    if quiet < f64::from(MIN_GENERATIONS / 2) {
        return births.total() <= ENTRIES_PER_FILE * history.new_files.within(first, history.end);
    }
    let in_loading = loading.iter().map(|&(generation, _)| births.within(generation, generation));
    let (born, occupied) =
        (in_loading.clone().sum::<u64>(), in_loading.filter(|&it| it > 0).count());
    let loading_generations = loading.len().max(1) as f64;
    // Only quiet generations that left a survivor are counted, since idle collections would make
    // any births look rare.
    let busy = history.survivors.between(first, history.end).len().saturating_sub(loading.len());
    let occupied_quiet = births.between(first, history.end).len() - occupied;
    // A loading generation must have four times the births of a quiet one, and be twice as likely
    // to have any.
    4.0 * (births.total() - born) as f64 / (busy.max(1) as f64) < born as f64 / loading_generations
        && 2.0 * occupied_quiet as f64 / quiet < occupied as f64 / loading_generations
}

#[test]
fn classes_that_came_early_do_not_explain_what_grows_later() {
    use crate::analysis::leaks::facts::DumpFacts;
    let with_classes = |modules: [u64; 4]| {
        let dumps = modules.map(|modules| DumpFacts { modules, ..DumpFacts::default() });
        outlasts_loading(&Facts { dumps: dumps.into(), ..Facts::default() }, &[0, 19, 74, 169])
    };
    assert!(with_classes([4_929, 5_168, 5_168, 5_169]));
    assert!(!with_classes([4_929, 5_000, 5_050, 5_169]));
}
