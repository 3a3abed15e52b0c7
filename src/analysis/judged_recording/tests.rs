//! Property tests of the order of processes and of their verdicts, on random mixtures of processes.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::analysis::leaks::Doubt;
use crate::recording::Description;

const KINDS: [Kind; 5] = [Kind::Healthy, Kind::Unknown, Kind::Bloat, Kind::Native, Kind::Leak];
const VERDICTS: [Verdict; 3] = [Verdict::None, Verdict::Unknown, Verdict::Leak];

/// Makes up a process from an index into `KINDS`, an index into `VERDICTS`, whether it is of the
/// latest run, and its parent's pid.
fn process(
    pid: u32,
    (kind, verdict, is_current, parent): (usize, usize, bool, u32),
) -> JudgedProcess {
    let (verdict, path) = (VERDICTS[verdict], PathBuf::from(pid.to_string()));
    let description =
        Description { pid, parent, run_ms: is_current.into(), ..Description::default() };
    let leaks = Leaks {
        verdict,
        doubt: (verdict == Verdict::Unknown).then_some(Doubt::NoWork),
        dumps: vec![pid.to_string()],
        ..Leaks::default()
    };
    JudgedProcess {
        recorded: RecordedProcess {
            dumps: vec![path.clone()],
            path,
            description,
            ..RecordedProcess::default()
        },
        is_current,
        verdict: Some(Judged { leaks, readings: Vec::new() }),
        diagnosis: ProcessDiagnosis { kind: KINDS[kind], ..ProcessDiagnosis::default() },
        ..JudgedProcess::default()
    }
}

fn ordered(mut processes: Vec<JudgedProcess>) -> JudgedRecording {
    roles::mark_supervisors(&mut processes);
    let findings = history::compare_lives(&mut processes);
    order::put_worst_first(&mut processes);
    let (notes, catalogs) = (Vec::new(), Vec::new());
    JudgedRecording { processes, findings, graph: None, has_lost_process: false, notes, catalogs }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(25),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_sibling_and_no_earlier_run_clears_a_leak_or_takes_its_place(
        others in proptest::collection::vec((0..5_usize, 0..2_usize, any::<bool>(), 0..8_u32), 0..6),
        kind in 2..5_usize,
    ) {
        let mut processes = Vec::from_iter((1..).zip(others).map(|(pid, it)| process(pid, it)));
        processes.push(process(7, (kind, 2, true, 1)));
        let mut recording = ordered(processes);
        prop_assert_eq!(recording.processes[0].recorded.description.pid, 7);
        prop_assert_eq!(&recording.take_verdicts().unwrap()[0].leaks.dumps, &["7"]);
    }

    #[test]
    fn the_order_does_not_depend_on_that_of_the_directory(
        all in proptest::collection::vec((0..5_usize, 0..3_usize, any::<bool>(), 0..8_u32), 1..7),
    ) {
        let made = || Vec::from_iter((1..).zip(&all).map(|(pid, it)| process(pid, *it)));
        let [forwards, backwards] = [made(), made().into_iter().rev().collect()].map(|it| {
            Vec::from_iter(ordered(it).processes.iter().map(|it| it.recorded.description.pid))
        });
        prop_assert_eq!(forwards, backwards);
    }
}
