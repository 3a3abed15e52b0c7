//! What is decided when the sizes in the dumps and the members' ages say different things.

use super::*;
use crate::analysis::leaks::facts::{Births, CohortFacts, DumpFacts, History};
use crate::analysis::leaks::rules::finding::{Pattern, Start};
use Finding::{Bounded, CannotTell, Grows};

const STEADY_SIZES: Finding = Grows(Growth::Steady { pace: 1.0 });
const ONE_STEP: Finding = CannotTell(Uncertainty::OneStep);
const LEAKING_AGES: Finding = Grows(Growth::ByAges(Pattern::Even { pace: 1.0 }, Start::AfterBoot));

/// A process of 50 generations and three dumps, whose one collection grows while the heap does not.
fn process() -> Facts {
    let series = SeriesFacts { sizes: vec![100, 200, 300], ..SeriesFacts::default() };
    let holder = HolderFacts { collections: 1, series: Some(series), ..HolderFacts::default() };
    Facts {
        dumps: vec![DumpFacts::default(); 3],
        history: Some(History { end: 50, ..History::default() }),
        holders: vec![holder],
        ..Facts::default()
    }
}

fn born_in(generations: std::ops::RangeInclusive<u32>) -> CohortFacts {
    CohortFacts { births: Births::count(generations), ..CohortFacts::default() }
}

fn combined(facts: &Facts, sizes: Finding, ages: Option<Finding>) -> Finding {
    let judge = HolderJudge { facts, clocks: None, has_series: true, min_bytes: 0 };
    let by_rule = RuleFindings { sizes: Some(sizes), ages, ..RuleFindings::default() };
    judge.combine(&facts.holders[0], by_rule).unwrap()
}

#[test]
fn a_memo_that_is_filling_between_two_dumps_is_not_called_a_leak() {
    let (sizes, ages) = (Grows(Growth::BetweenTwoDumps), Bounded(Bound::LevellingOff));
    assert_eq!(combined(&process(), sizes, Some(ages)), CannotTell(Uncertainty::TwoDumps));
}

#[test]
fn a_list_that_receives_old_objects_leaks_only_if_the_heap_grows_too() {
    let (mut facts, ages) = (process(), Some(Bounded(Bound::NotGrowing)));
    assert_eq!(combined(&facts, STEADY_SIZES, ages), CannotTell(Uncertainty::TookOver));
    facts.dumps[2].live_objects = 100;
    assert_eq!(combined(&facts, STEADY_SIZES, ages), STEADY_SIZES);
}

#[test]
fn ages_like_a_leaks_leave_a_level_holder_undecided_unless_its_members_are_seen_to_leave() {
    let (level, churning) = (Bounded(Bound::NotGrowing), Bounded(Bound::Churning));
    assert_eq!(combined(&process(), level, Some(LEAKING_AGES)), CannotTell(Uncertainty::Conflict));
    assert_eq!(combined(&process(), churning, Some(LEAKING_AGES)), churning);
}

#[test]
fn a_leak_that_seems_to_slow_between_unevenly_spaced_dumps_is_found_by_its_ages() {
    let (mut facts, slowing) = (process(), CannotTell(Uncertainty::Slowing { pace: 0.5 }));
    assert_eq!(combined(&facts, slowing, Some(LEAKING_AGES)), LEAKING_AGES);
    (0..).zip(&mut facts.dumps).for_each(|(at, dump)| dump.work = Some(100_000 * at));
    assert_eq!(combined(&facts, slowing, Some(LEAKING_AGES)), slowing);
}

#[test]
fn a_batch_that_is_longer_each_time_is_not_made_a_leak_by_its_ages() {
    let replaced = CannotTell(Uncertainty::Replaced);
    assert_eq!(combined(&process(), replaced, Some(LEAKING_AGES)), replaced);
}

#[test]
fn what_one_long_job_added_is_a_leak_only_while_more_keeps_coming() {
    for (last_birth, expected) in [(40, ONE_STEP), (50, LEAKING_AGES)] {
        let mut facts = process();
        facts.holders[0].cohorts = vec![born_in(20..=last_birth)];
        assert_eq!(combined(&facts, ONE_STEP, Some(LEAKING_AGES)), expected);
    }
}

#[test]
fn a_new_array_that_was_made_after_its_members_was_built_at_once() {
    let mut facts = process();
    facts.holders[0].cohorts = vec![CohortFacts { holder_born: Some(50), ..born_in(20..=50) }];
    // A list that grows by `+=` is as young, but the earlier dumps have it.
    assert_eq!(combined(&facts, ONE_STEP, Some(LEAKING_AGES)), LEAKING_AGES);
    facts.holders[0].series.as_mut().unwrap().is_new = true;
    assert_eq!(combined(&facts, ONE_STEP, Some(LEAKING_AGES)), Bounded(Bound::BuiltAtOnce));
}

#[test]
fn young_members_clear_a_new_batch_but_not_an_old_list_that_jumped() {
    let (mut facts, recent) = (process(), Bounded(Bound::Recent));
    assert_eq!(combined(&facts, ONE_STEP, Some(recent)), ONE_STEP);
    facts.holders[0].series.as_mut().unwrap().is_new = true;
    assert_eq!(combined(&facts, ONE_STEP, Some(recent)), recent);
}

#[test]
fn a_lookup_table_that_appears_with_all_its_members_was_built_at_once() {
    let mut facts = process();
    let series = facts.holders[0].series.as_mut().unwrap();
    (series.is_new, series.births) = (true, Births::count(45..=46));
    assert_eq!(combined(&facts, ONE_STEP, None), Bounded(Bound::BuiltAtOnce));
}
