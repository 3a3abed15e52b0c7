//! Small series that are written out, one holder each.

use super::corpus::verdict;
use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::*;
use crate::analysis::leaks::rules::finding::{Bound, Doubt, Finding, Gap, Growth};
use crate::analysis::leaks::verdict::{Judgement, Verdict};

const ENTRY_BYTES: u64 = 15_000;

/// An untraced recording with as much work in each interval, whose only holder has these sizes.
fn recording(sizes: &[u64]) -> Facts {
    let dump = |(index, &size): (u64, &u64)| DumpFacts {
        work: Some(100_000 * index),
        live_objects: 20_000 + size,
        live_bytes: 5_000_000 + ENTRY_BYTES * size,
        ..DumpFacts::default()
    };
    let mut series = SeriesFacts { sizes: sizes.to_vec(), ..SeriesFacts::default() };
    series.kept = vec![Some(1.0); sizes.len() - 1];
    series.gained = Weight { objects: series.gain(), bytes: ENTRY_BYTES * series.gain() };
    let holder = HolderFacts { collections: 1, series: Some(series), ..HolderFacts::default() };
    Facts { dumps: (1..).zip(sizes).map(dump).collect(), holders: vec![holder], ..Facts::default() }
}

fn finding(facts: &Facts) -> Finding {
    Judgement::of(facts, DEFAULT_MIN_BYTES).holders[0].finding.unwrap()
}

#[test]
fn even_growth_is_a_leak_however_few_the_entries() {
    for sizes in [[1_000, 2_000, 3_000, 4_000], [7, 14, 21, 28]] {
        assert_eq!(finding(&recording(&sizes)), Finding::Grows(Growth::Steady { pace: 1.0 }));
    }
}

#[test]
fn gains_that_keep_falling_are_not_called_steady() {
    let facts = recording(&[1_000, 1_942, 2_678, 3_192, 3_568]);
    assert!(matches!(finding(&facts), Finding::CannotTell(Gap::Slowing { .. })));
}

#[test]
fn one_step_is_no_trend() {
    assert_eq!(finding(&recording(&[100, 100, 106, 112, 254])), Finding::CannotTell(Gap::OneStep));
}

#[test]
fn waves_are_a_leak_even_if_the_last_dump_falls_in_a_lull() {
    let facts = recording(&[0, 1_500, 1_500, 3_000, 3_000, 4_500, 4_500]);
    assert_eq!(finding(&facts), Finding::Grows(Growth::Waves));
}

#[test]
fn a_cache_that_fills_is_cleared() {
    let facts = recording(&[600, 900, 980, 996, 999]);
    assert_eq!(finding(&facts), Finding::Bounded(Bound::LevellingOff));
    assert_eq!(verdict(&facts), Verdict::None);
}

#[test]
fn growth_is_measured_against_work() {
    let mut facts = recording(&[1_000, 2_000, 2_200]);
    assert_eq!(verdict(&facts), Verdict::None);
    facts.dumps[2].work = Some(220_000);
    assert_eq!(verdict(&facts), Verdict::Leak);
}

#[test]
fn a_stated_limit_holds_only_while_the_holder_is_within_it() {
    let mut facts = recording(&[200, 400, 600]);
    for (most, expected) in [(1_000, Verdict::None), (500, Verdict::Leak)] {
        facts.holders[0].limit = Some(Limit::Entries { most, used: 600 });
        assert_eq!(verdict(&facts), expected);
    }
}

#[test]
fn growth_that_no_holder_explains_is_not_cleared() {
    let facts = Facts { holders: Vec::new(), ..recording(&[100, 200, 300]) };
    let judgement = Judgement::of(&facts, DEFAULT_MIN_BYTES);
    assert_eq!(judgement.doubt, Some(Doubt::Unexplained { bytes: 200 * ENTRY_BYTES }));
    assert_eq!(judgement.verdict, Verdict::Unknown);
}

#[test]
fn a_thread_that_ends_does_not_balance_the_books() {
    let mut facts = Facts { holders: Vec::new(), ..recording(&[100, 120, 140]) };
    for dump in &mut facts.dumps[..2] {
        (dump.live_bytes, dump.stack_bytes) = (dump.live_bytes + 1_000_000, 1_000_000);
    }
    assert_eq!(verdict(&facts), Verdict::Unknown);
}

#[test]
fn a_process_that_did_no_work_is_not_cleared() {
    let mut facts = recording(&[100, 100, 100]);
    assert_eq!(verdict(&facts), Verdict::None);
    facts.dumps.iter_mut().for_each(|dump| dump.work = Some(100_000));
    assert_eq!(verdict(&facts), Verdict::Unknown);
}
