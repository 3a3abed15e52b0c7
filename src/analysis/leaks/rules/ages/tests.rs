//! The findings for an Array whose members were born in the 50 generations after boot.

use super::*;
use crate::analysis::leaks::facts::{Births, Marks, Order};
use Finding::{Bounded, CannotTell, Grows};

const BOOT_END: u32 = 10;
const END: u32 = 60;

/// A cohort with this many births in each generation of each fifth of the time since boot.
fn cohort(fifths: [u64; 5]) -> CohortFacts {
    let births = (0..50).map(|age| (BOOT_END + 1 + age, fifths[age as usize / 10]));
    let births = Births(births.filter(|it| it.1 > 0).collect());
    CohortFacts { arrivals: births.total(), births, ..CohortFacts::default() }
}

fn array() -> HolderFacts {
    HolderFacts { structure: Structure::Array, collections: 1, ..HolderFacts::default() }
}

/// Judges the cohort in a big heap, to which each generation has added a little.
fn finding(holder: &HolderFacts, cohort: &CohortFacts) -> Finding {
    let survivors = (0..=END).map(|born| (born, if born <= BOOT_END { 100_000 } else { 500 }));
    let history = History {
        boot_end: BOOT_END,
        setup_end: BOOT_END,
        end: END,
        survivors: Births(survivors.collect()),
        saw_boot: true,
        ..History::default()
    };
    let clocks = (Clock::by_generations(&history), None);
    judge(&history, history.survivors.total(), &clocks, holder, cohort).unwrap()
}

fn leak(pattern: Pattern) -> Finding {
    Grows(Growth::ByAges(pattern, Start::AfterBoot))
}

#[test]
fn a_log_that_is_appended_to_since_boot_leaks() {
    assert_eq!(finding(&array(), &cohort([20; 5])), leak(Pattern::Even { pace: 1.0 }));
}

#[test]
fn a_leak_is_found_behind_a_busy_warm_up() {
    assert_eq!(finding(&array(), &cohort([90, 80, 20, 20, 20])), leak(Pattern::EvenAfterWarmUp));
}

#[test]
fn a_list_of_pending_requests_that_forgets_to_remove_some_leaks() {
    assert_eq!(finding(&array(), &cohort([5, 5, 5, 5, 90])), leak(Pattern::SomeStay));
}

#[test]
fn a_memo_that_has_met_most_of_its_keys_levels_off() {
    assert_eq!(finding(&array(), &cohort([70, 20, 7, 2, 1])), Bounded(Bound::LevellingOff));
}

#[test]
fn an_lru_cache_churns() {
    assert_eq!(finding(&array(), &cohort([1, 2, 6, 22, 70])), Bounded(Bound::Churning));
}

#[test]
fn a_table_that_was_filled_once_is_no_longer_growing() {
    assert_eq!(finding(&array(), &cohort([60, 40, 0, 0, 0])), Bounded(Bound::NotGrowing));
}

#[test]
fn a_window_of_expiring_entries_is_undecided() {
    let expected = CannotTell(Uncertainty::Window { oldest: 41 });
    assert_eq!(finding(&array(), &cohort([0, 0, 0, 20, 20])), expected);
}

#[test]
fn a_random_sample_whose_entries_are_overwritten_is_undecided() {
    let order = Order { neighbours: 999, leaps: [400, 400], direction: 0 };
    let sample = CohortFacts { order, ..cohort([20; 5]) };
    assert_eq!(finding(&array(), &sample), CannotTell(Uncertainty::Shuffled));
}

#[test]
fn an_array_that_was_made_at_its_size_and_is_being_filled_was_built_at_once() {
    let holder = HolderFacts { marks: Marks { is_exact_fit: true, ..Marks::default() }, ..array() };
    let members = CohortFacts { holder_born: Some(BOOT_END), ..cohort([20; 5]) };
    assert_eq!(finding(&holder, &members), Bounded(Bound::BuiltAtOnce));
}

#[test]
fn lists_for_each_user_are_capped_only_if_half_of_them_stop_at_one_length() {
    let cases = [(50, Bounded(Bound::Capped)), (10, CannotTell(Uncertainty::SomeCapped))];
    for (at_one_length, expected) in cases {
        let lists = HolderFacts { collections: 100, at_one_length, ..array() };
        assert_eq!(finding(&lists, &cohort([20; 5])), expected);
    }
}
