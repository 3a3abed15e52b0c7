//! Tests of small series whose facts are written out, each with at most one holder.

use super::corpus::verdict;
use crate::analysis::leaks::DEFAULT_MIN_BYTES;
use crate::analysis::leaks::facts::*;
use crate::analysis::leaks::rules::finding::{Bound, Doubt, Finding, Growth, Uncertainty};
use crate::analysis::leaks::verdict::{Judgement, Verdict};

/// What each entry of the holder retains.
const ENTRY_BYTES: u64 = 15_000;

/// The facts of an untraced recording whose only holder has these sizes and keeps all its members.
/// Each interval has the same amount of work.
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
    assert!(matches!(finding(&facts), Finding::CannotTell(Uncertainty::Slowing { .. })));
}

#[test]
fn a_few_entries_more_keep_a_holder_of_much_of_the_heap_from_being_cleared() {
    assert_eq!(verdict(&recording(&[10, 11, 12, 13])), Verdict::None);
    let old = recording(&[2_010, 2_011, 2_012, 2_013]);
    assert_eq!(finding(&old), Finding::CannotTell(Uncertainty::FewEntries { count: 3 }));
    assert_eq!(verdict(&old), Verdict::Unknown);
}

#[test]
fn a_big_step_that_no_holder_explains_is_not_cleared() {
    for (entries, expected) in [(100, Verdict::None), (2_000, Verdict::Unknown)] {
        let facts = recording(&[0, 0, 0, entries, entries, entries]);
        assert_eq!(verdict(&Facts { holders: Vec::new(), ..facts }), expected);
    }
}

#[test]
fn a_short_recording_of_an_old_process_can_find_a_leak_but_not_clear_it() {
    let visit = |sizes: &[u64], age: f64| {
        let log = LogFacts { visit: Some((age, 600.0)), ..LogFacts::default() };
        verdict(&Facts { log: Some(log), ..recording(sizes) })
    };
    assert_eq!(visit(&[50, 50, 50, 50], 900.0), Verdict::None);
    assert_eq!(visit(&[50, 50, 50, 50], 250_000.0), Verdict::Unknown);
    assert_eq!(visit(&[50, 100, 150, 200], 250_000.0), Verdict::Leak);
}

#[test]
fn one_step_is_no_trend() {
    assert_eq!(
        finding(&recording(&[100, 100, 106, 112, 254])),
        Finding::CannotTell(Uncertainty::OneStep)
    );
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
fn a_thread_that_ends_does_not_hide_unexplained_growth() {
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

#[test]
fn a_response_that_is_dumped_half_built_and_then_whole_is_no_leak() {
    let mut facts = recording(&[100, 200]);
    assert_eq!(verdict(&facts), Verdict::Leak);
    (facts.holders[0].structure, facts.holders[0].is_in_running_work) = (Structure::Text, true);
    assert_eq!(finding(&facts), Finding::CannotTell(Uncertainty::RunningWork));
}

#[test]
fn the_hashes_of_requests_in_flight_are_cleared() {
    let mut facts = recording(&[0, 200]);
    facts.holders[0].is_in_running_work = true;
    facts.holders[0].series.as_mut().unwrap().kept = vec![None];
    assert_eq!(finding(&facts), Finding::Bounded(Bound::Recent));
}

#[test]
fn a_few_dozen_kilobytes_between_two_dumps_of_an_idle_worker_are_no_leak() {
    let mut facts = recording(&[100, 200]);
    facts.holders[0].series.as_mut().unwrap().gained.bytes = 40_000;
    assert_eq!(finding(&facts), Finding::CannotTell(Uncertainty::TwoDumps));
}

#[test]
fn new_code_excuses_a_smaller_holder_only_if_it_came_from_new_files() {
    let with_files = |files: u64| {
        let mut facts = recording(&[100, 200, 300]);
        for (number, dump) in (0..).zip(&mut facts.dumps) {
            (dump.code_bytes, dump.source_files) = (5_000_000 * number, Some(900 + files * number));
        }
        finding(&facts)
    };
    assert_eq!(with_files(100), Finding::CannotTell(Uncertainty::WarmUp));
    assert_eq!(with_files(0), Finding::Grows(Growth::Steady { pace: 1.0 }));
}

#[test]
fn rspecs_list_of_examples_is_bounded_and_a_query_cache_outside_any_job_leaks() {
    for (name, expected) in [("list of tests", Verdict::None), ("query cache", Verdict::Leak)] {
        let mut facts = recording(&[1_000, 2_000, 3_000]);
        facts.holders[0].known = Some(name.to_owned());
        assert_eq!(verdict(&facts), expected);
    }
}

#[test]
fn an_export_that_passes_for_much_work_does_not_make_a_leak_slow_down() {
    let mut facts = recording(&[1_000, 2_000, 3_000]);
    facts.dumps[2].work = Some(360_000);
    assert_eq!(verdict(&facts), Verdict::Unknown);
    (1..).zip(&mut facts.dumps).for_each(|(number, dump)| dump.runs = Some(500 * number));
    assert_eq!(verdict(&facts), Verdict::Leak);
}

#[test]
fn a_list_in_the_loop_around_the_jobs_is_a_leak_and_one_in_a_long_job_is_not() {
    for (job_seconds, expected) in [(0.1, Verdict::Leak), (100.0, Verdict::Unknown)] {
        let mut facts = recording(&[100, 200, 300]);
        (0..).zip(&mut facts.dumps).for_each(|(at, dump)| dump.seconds = Some(f64::from(30 * at)));
        let holder = &mut facts.holders[0];
        (holder.structure, holder.series.as_mut().unwrap().is_same) = (Structure::Array, true);
        (holder.is_in_running_work, holder.running_work_seconds) = (true, Some(job_seconds));
        assert_eq!(verdict(&facts), expected);
    }
}

#[test]
fn entries_that_keep_growing_are_not_explained_by_a_holder_that_filled_early() {
    let mut facts = recording(&[10, 100, 200, 200, 200, 200, 200]);
    (0..).zip(&mut facts.dumps).for_each(|(at, dump)| dump.live_bytes = 5_000_000 + 8_000_000 * at);
    facts.holders[0].series.as_mut().unwrap().gained.bytes = 46_000_000;
    assert_eq!(verdict(&facts), Verdict::Unknown);
}

#[test]
fn a_full_lru_cache_churns() {
    let mut facts = recording(&[1_000, 1_000, 1_000]);
    facts.holders[0].series.as_mut().unwrap().kept = vec![Some(0.0); 2];
    assert_eq!(finding(&facts), Finding::Bounded(Bound::Churning));
}

#[test]
fn a_queue_that_falls_behind_is_a_backlog_and_ever_bigger_batches_are_undecided() {
    let mut facts = recording(&[1_000, 2_000, 3_000]);
    facts.holders[0].series.as_mut().unwrap().kept = vec![Some(0.0); 2];
    assert_eq!(finding(&facts), Finding::CannotTell(Uncertainty::Replaced));
    facts.holders[0].marks.is_shifted = true;
    assert_eq!(finding(&facts), Finding::Grows(Growth::Backlog { pace: 1.0 }));
}

#[test]
fn a_leak_is_found_although_compaction_moved_its_members() {
    let mut facts = Facts { lost_tracing: true, ..recording(&[1_000, 2_000, 3_000]) };
    facts.holders[0].series.as_mut().unwrap().kept = vec![Some(0.0); 2];
    assert_eq!(finding(&facts), Finding::Grows(Growth::Steady { pace: 1.0 }));
}

#[test]
fn a_list_that_stood_still_for_only_the_last_interval_has_paused() {
    let facts = recording(&[1_000, 2_000, 3_000, 4_000, 4_000]);
    assert_eq!(finding(&facts), Finding::CannotTell(Uncertainty::Paused));
}
