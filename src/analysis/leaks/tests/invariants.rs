//! Checks that circumstances which have nothing to do with a leak, such as idle time, never turn
//! the verdict `leak` into `none`. Each test alters the saved facts of the corpus's leaking
//! programs.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::corpus::{RUNS, verdict};
use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::{Births, DumpFacts, Facts, HolderFacts};
use crate::analysis::leaks::holder_judgement::Standing;
use crate::analysis::leaks::rules::finding::{Bound, Finding};
use crate::analysis::leaks::verdict::{Judgement, Verdict};
use crate::analysis::thresholds::LEAST_CHANGE;

/// Picks a saved run that leaks and gets the verdict `leak`, and returns its name and its facts:
/// those of three dumps if `is_series`, and else those of the last.
fn found_leak(choice: Index, is_series: bool) -> (String, Facts) {
    let leaking = Vec::from_iter(RUNS.iter().filter(|run| run.leaks));
    let from_choice = leaking.iter().cycle().skip(choice.index(leaking.len())).take(leaking.len());
    let mut all = from_choice.map(|run| (run, if is_series { &run.series } else { &run.alone }));
    let (run, facts) = all.find(|(_, facts)| verdict(facts) == Verdict::Leak).unwrap();
    (format!("{} under {}", run.name, run.condition), facts.clone())
}

/// The facts as they would be if `count` collections had run in an idle process just before
/// generation `at`.
fn with_idle_collections(mut facts: Facts, at: u32, count: u32) -> Facts {
    let delay = |generation: &mut u32| *generation += if *generation >= at { count } else { 0 };
    let delay_all = |births: &mut Births| births.0.iter_mut().for_each(|it| delay(&mut it.0));
    facts.dumps.iter_mut().flat_map(|dump| &mut dump.generation).for_each(delay);
    if let Some(history) = &mut facts.history {
        [&mut history.boot_end, &mut history.setup_end].into_iter().for_each(delay);
        history.end += count;
        [&mut history.survivors, &mut history.new_files].into_iter().for_each(delay_all);
    }
    for holder in &mut facts.holders {
        holder.contents.iter_mut().flat_map(|it| &mut it.born).for_each(delay);
        holder.series.iter_mut().map(|it| &mut it.births).for_each(delay_all);
        for cohort in &mut holder.cohorts {
            delay_all(&mut cohort.births);
            cohort.holder_born.iter_mut().chain(&mut cohort.first_call).for_each(delay);
        }
    }
    facts
}

/// The facts as they would be with one more dump, before which only `changed_objects` changed and
/// no holder grew.
fn with_idle_dump(mut facts: Facts, changed_objects: u64) -> Facts {
    let last = facts.dumps[facts.dumps.len() - 1].clone();
    let generation = last.generation.map(|it| it + 1);
    facts.dumps.push(DumpFacts { changed_objects, generation, ..last });
    facts.history.iter_mut().for_each(|history| history.end += 1);
    for series in facts.holders.iter_mut().flat_map(|holder| &mut holder.series) {
        series.sizes.push(series.sizes[series.sizes.len() - 1]);
        series.kept.push(Some(1.0));
    }
    facts
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(14),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn idle_collections_clear_no_leak(
        choice: Index,
        is_series: bool,
        moment in proptest::option::of(any::<Index>()),
        count in 1..300_u32,
    ) {
        let (name, facts) = found_leak(choice, is_series);
        let (boot, end) = facts.history.as_ref().map_or((0, 0), |it| (it.boot_end, it.end));
        let at = 1 + moment.map_or(end, |it| boot + it.index((end - boot + 1) as usize) as u32);
        let idled = with_idle_collections(facts, at, count);
        let judged = Judgement::of(&idled, DEFAULT_MIN_BYTES);
        let findings = Vec::from_iter(judged.holders.iter().filter_map(|it| it.finding));
        prop_assert_ne!(
            judged.verdict, Verdict::None, "{}, before {} of {}: {:?}", name, at, end, findings
        );
    }

    #[test]
    fn last_dumps_without_work_clear_no_leak(
        choice: Index,
        changes in proptest::collection::vec(0..LEAST_CHANGE, 1..8),
    ) {
        let (name, facts) = found_leak(choice, true);
        let idled = changes.into_iter().fold(facts, with_idle_dump);
        prop_assert_ne!(verdict(&idled), Verdict::None, "{}", name);
    }
}

#[test]
fn a_long_wait_for_the_first_request_clears_no_leak() {
    let found = RUNS.iter().filter(|run| run.leaks && verdict(&run.alone) == Verdict::Leak);
    let cleared = found.filter(|run| {
        let at = run.alone.history.as_ref().unwrap().boot_end + 1;
        verdict(&with_idle_collections(run.alone.clone(), at, 300)) == Verdict::None
    });
    assert_eq!(Vec::from_iter(cleared.map(|run| (&run.name, &run.condition))), []);
}

/// A list in `Thread.current[:log]` is such a holder: it lies within its thread, which has other
/// things on its stack in each dump.
#[test]
fn a_holder_that_keeps_its_members_is_not_cleared_by_one_that_churns_around_it() {
    let counted = |facts: &Facts, is_wanted: &dyn Fn(Finding) -> bool| {
        let all = Judgement::of(facts, DEFAULT_MIN_BYTES).holders.into_iter().zip(&facts.holders);
        let mut all = all.filter(|(it, _)| it.standing == Standing::Counts);
        Some(all.find(|(it, _)| it.finding.is_some_and(is_wanted))?.1.clone())
    };
    let is_churning = |finding| finding == Finding::Bounded(Bound::Churning);
    let mut tried = 0;
    for run in RUNS.iter().filter(|run| run.leaks && run.series.history.is_none()) {
        let grows = counted(&run.series, &|finding| matches!(finding, Finding::Grows(_)));
        let Some(mut inner) = grows.filter(|it| it.series.is_some()) else { continue };
        let mut outer = HolderFacts { within: Vec::new(), ..inner.clone() };
        let (around, series) = (outer.series.as_mut().unwrap(), inner.series.as_mut().unwrap());
        (around.sizes, around.kept) = (vec![900, 1_000, 950], vec![Some(0.0); 2]);
        (series.is_same, series.kept, inner.within) = (false, vec![Some(1.0); 2], vec![(0, None)]);
        let facts = Facts { holders: vec![outer, inner], ..run.series.clone() };
        if counted(&facts, &is_churning).is_some() {
            tried += 1;
            assert_eq!(verdict(&facts), Verdict::Leak, "{}", run.name);
        }
    }
    assert!(tried > 0);
}
