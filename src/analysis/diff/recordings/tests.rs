//! Tests of the pairing, the cautions and the comparison of requests, on made-up processes.

use super::pairing::{Candidate, Peers, Role, pair};
use super::{Caution, RssChange, WorkDiff, cautions};
use crate::analysis::diagnosis::Part;
use crate::memory_log::Sample;
use crate::recording::{Account, Ending, RecordedProcess, WorkTotals};

const MB: u64 = 1_000_000;
const MASTER: &str = "puma 6.4.2 (tcp://0.0.0.0:3000) [shop]";

/// A process that has lived for ten minutes, and has a dump.
fn process(title: &str, megabytes: u64) -> RecordedProcess {
    let mut process = RecordedProcess { path: title.into(), ..RecordedProcess::default() };
    process.description.title = title.to_owned();
    (process.description.began_ms, process.description.ended_ms) = (Some(0), Some(600_000));
    process
        .log
        .curves
        .samples
        .push(Sample { rss_bytes: Some(megabytes * MB), ..Sample::default() });
    process.dumps.push("0001.json.zst".into());
    process
}

fn worker(number: u32, megabytes: u64) -> RecordedProcess {
    let title = format!("puma: cluster worker {number}: {megabytes} [release-{megabytes}]");
    let mut worker = having_run(process(&title, megabytes), &[("GET /", 100, 1_000)]);
    worker.description.is_forked = true;
    worker
}

/// Each unit is a name, how often it ran, and the objects of one run.
fn having_run(mut process: RecordedProcess, units: &[(&str, u64, u64)]) -> RecordedProcess {
    process.work.units = Vec::from_iter(units.iter().map(|&(name, runs, each)| WorkTotals {
        name: name.to_owned(),
        runs,
        objects: runs * each,
        ..WorkTotals::default()
    }));
    process
}

fn paired(sides: [&[RecordedProcess]; 2], is_named: [bool; 2]) -> [Peers<'_>; 2] {
    let candidates = sides.map(|side| {
        Vec::from_iter(side.iter().map(|process| Candidate {
            process,
            role: Role::of(process),
            is_supervisor: side.len() > 1 && process.description.title == MASTER,
        }))
    });
    pair(candidates, is_named)
}

/// The megabytes of the two processes that are compared, and the cautions' names.
fn outcome(before: &[RecordedProcess], after: &[RecordedProcess]) -> ([u64; 2], Vec<&'static str>) {
    let peers = paired([before, after], [false; 2]);
    let sizes = peers.each_ref().map(|it| it.typical.last_rss().unwrap() / MB);
    (sizes, cautions::find(&peers, None).iter().map(Caution::name).collect())
}

#[test]
fn the_middle_workers_are_compared_even_if_a_master_is_bigger() {
    let before = [process(MASTER, 900), worker(0, 200), worker(1, 500), worker(2, 210)];
    let after = [process(MASTER, 900), worker(0, 240)];
    assert_eq!(outcome(&before, &after), ([210, 240], vec![]));
}

#[test]
fn a_worker_that_is_young_or_has_no_dump_does_not_stand_for_the_others() {
    let mut before = [worker(0, 100), worker(1, 200), worker(2, 300), worker(3, 400)];
    before[2].description.began_ms = Some(590_000);
    before[1].dumps.clear();
    before[3].dumps.clear();
    assert_eq!(outcome(&before, &[worker(0, 100)]).0, [100, 100]);
}

#[test]
fn a_server_is_not_compared_with_a_job_runner_that_has_outgrown_it() {
    let sidekiq = |megabytes| {
        having_run(process("sidekiq 7.2 shop [0 of 5 busy]", megabytes), &[("Mail", 9, 9)])
    };
    let (before, after) = ([worker(0, 200), sidekiq(150)], [worker(0, 210), sidekiq(400)]);
    assert_eq!(outcome(&before, &after), ([150, 400], vec!["left_out", "left_out"]));
}

#[test]
fn a_single_server_is_compared_with_a_worker_and_not_with_the_master_of_its_title() {
    let before = [having_run(process(MASTER, 200), &[("GET /", 100, 1_000)])];
    let after = [process(MASTER, 150), worker(0, 210)];
    assert_eq!(outcome(&before, &after), ([200, 210], vec!["role"]));
}

#[test]
fn a_master_that_the_user_names_is_compared_with_a_master() {
    let (before, after) = ([process(MASTER, 140)], [process(MASTER, 150), worker(0, 210)]);
    assert_eq!(paired([&before, &after], [true, false])[1].typical.last_rss(), Some(150 * MB));
}

#[test]
fn each_other_difference_between_the_processes_is_a_caution() {
    let cautions_after = |change: fn(&mut RecordedProcess)| {
        let mut after = worker(0, 200);
        change(&mut after);
        outcome(&[worker(0, 200)], &[after]).1
    };
    assert_eq!(cautions_after(|it| it.description.ruby = "4.0.0".to_owned()), ["ruby"]);
    assert_eq!(cautions_after(|it| it.description.ended_ms = Some(6_000_000)), ["age"]);
    assert_eq!(cautions_after(|it| it.work.units[0].runs = 10), ["work"]);
    assert_eq!(cautions_after(|it| it.description.ending = Some(Ending::Killed)), ["killed"]);
    assert_eq!(cautions_after(|it| it.dumps.clear()), ["no_dump"]);
    let dump_early = |it: &mut RecordedProcess| {
        let sample = Sample { rss_bytes: Some(100 * MB), dump: Some(1), ..Sample::default() };
        it.log.curves.samples.insert(0, sample);
    };
    assert_eq!(cautions_after(dump_early), ["old_dump"]);
}

#[test]
fn c_memory_that_only_one_side_has_measured_is_not_new() {
    let (mut before, mut after) = (worker(0, 200), worker(0, 200));
    after.account = Some(Account { malloc_bytes: 80 * MB, ..Account::default() });
    let without_malloc = Account::default();
    for account in [None, Some(without_malloc)] {
        before.account = account;
        let rss = RssChange::of([&before, &after], None).unwrap();
        assert_eq!(rss.by_part(), [(Part::Other, [200 * MB; 2])]);
    }
}

#[test]
fn a_change_in_a_request_needs_to_be_bigger_if_it_ran_seldom() {
    let before = having_run(worker(0, 1), &[("often", 900, 1_000), ("seldom", 4, 1_000)]);
    let after = having_run(worker(0, 1), &[("often", 900, 1_200), ("seldom", 4, 1_300)]);
    let work = WorkDiff::of([&[&before], &[&after]]);
    let rows = Vec::from_iter(work.rows.iter().map(|it| (it.name.as_str(), it.is_notable())));
    assert_eq!(rows, [("seldom", false), ("often", true)]);
}

#[test]
fn another_mix_of_the_same_requests_does_not_move_the_mean() {
    let before = having_run(worker(0, 1), &[("light", 900, 1_000), ("heavy", 100, 9_000)]);
    let after = having_run(worker(0, 1), &[("light", 100, 1_000), ("heavy", 900, 9_000)]);
    let mean = WorkDiff::of([&[&before], &[&after]]).mean.unwrap();
    assert_eq!(mean.objects_per_run(), Some([5_000, 5_000]));
}
