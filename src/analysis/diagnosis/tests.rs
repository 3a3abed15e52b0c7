//! Tests of the rules on made-up processes. Each test plants a known amount of growth in each part
//! of memory, so the right causes are known.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::combine::Judgement;
use super::facts::{DumpVerdict, Facts, ForcedCollection, Ledger, Run};
use super::finding::{Doubt, Reason, WhyUnexplained};
use super::{CauseKind, Kind, Part, Parts};
use crate::analysis::curve::Point;
use crate::analysis::leaks::Verdict;

const MB: f64 = 1e6;
const HOUR: f64 = 3_600.0;
/// When the dumps are taken, as shares of the life. The recorder dumps each time that the age of
/// the process has doubled.
const DUMPS: [f64; 5] = [0.06, 0.12, 0.25, 0.5, 1.0];

/// The planted growth: the megabytes that each part gains in an hour, on top of 100 MB of objects.
#[derive(Clone, Copy, Debug, Default)]
struct PlantedGrowth {
    leak: f64,
    native: f64,
    free: f64,
    jit: f64,
    /// The megabytes that one job takes at once after 24 minutes, and that are free from then on.
    export: f64,
}

/// A curve of 101 points over an hour. `value` is given the share of the hour that has passed.
fn curve(value: impl Fn(f64) -> f64) -> Vec<Point> {
    (0..=100).map(|at| f64::from(at) / 100.0).map(|at| (at * HOUR, value(at))).collect()
}

impl PlantedGrowth {
    fn parts(self, at: f64) -> Parts {
        let parts = [
            (Part::RubyLive, 100.0 + self.leak * at),
            (Part::MallocFree, 5.0 + self.free * at + if at > 0.4 { self.export } else { 0.0 }),
            (Part::Native, 10.0 + self.native * at),
            (Part::Jit, self.jit * at),
        ];
        Parts(parts.map(|(part, megabytes)| (part, (MB * megabytes) as u64)).into())
    }

    /// The facts as a recording with five dumps would have them.
    fn recorded(self) -> Facts {
        let ledger =
            |at: f64| Ledger { moment: at * HOUR, parts: self.parts(at), knows_malloc: true };
        let leak = (MB * self.leak) as u64;
        Facts {
            work: curve(|at| 1e8 * at),
            jit: curve(|at| MB * self.jit * at),
            ledgers: DUMPS.map(ledger).into(),
            dumps: Some(DumpVerdict {
                verdict: if leak > 0 { Verdict::Leak } else { Verdict::None },
                can_show_growth: true,
                has_worked: true,
                suspects: Vec::from_iter((leak > 0).then_some((leak, Some(leak)))),
                suspect_bytes: leak,
                live_bytes: 100_000_000 + leak,
                tracer_bytes: 0,
            }),
            ..self.logged()
        }
    }

    /// The facts as a log of RSS and `GC.stat` would have them.
    fn logged(self) -> Facts {
        Facts {
            samples: 101,
            has_clock: true,
            span: HOUR,
            memory: curve(|at| self.parts(at).0.iter().map(|it| it.1 as f64).sum()),
            survivors: curve(|at| 500_000.0 + 5_000.0 * self.leak * at),
            are_survivors_certain: true,
            ..Facts::default()
        }
    }
}

/// The diagnosis, and each cause with its megabytes.
fn answer(facts: &Facts) -> (Kind, Vec<(CauseKind, u64)>) {
    let judged = Judgement::of(facts);
    let causes = judged.findings.causes.iter();
    (
        judged.kind,
        causes.map(|it| (it.reason.kind(), (it.bytes as f64 / MB).round() as u64)).collect(),
    )
}

fn doubt(facts: &Facts) -> (Kind, Option<Doubt>) {
    let judged = Judgement::of(facts);
    (judged.kind, judged.findings.doubt)
}

#[test]
fn a_c_leak_an_export_and_a_small_leak_are_all_listed_with_the_biggest_first() {
    let facts =
        PlantedGrowth { native: 200.0, export: 120.0, leak: 5.0, ..PlantedGrowth::default() }
            .recorded();
    let causes = vec![(CauseKind::Native, 188), (CauseKind::Bloat, 122), (CauseKind::Leak, 5)];
    assert_eq!(answer(&facts), (Kind::Native, causes));
}

#[test]
fn the_collectors_tables_for_a_growing_heap_are_no_c_leak() {
    let causes = |native| {
        answer(&PlantedGrowth { leak: 400.0, native, ..PlantedGrowth::default() }.recorded()).1
    };
    assert_eq!(causes(60.0), [(CauseKind::Leak, 400)]);
    assert_eq!(causes(120.0)[1].0, CauseKind::Native);
}

#[test]
fn a_small_leak_does_not_take_the_headline_from_an_export() {
    let facts = PlantedGrowth { export: 139.0, leak: 3.0, ..PlantedGrowth::default() }.recorded();
    assert_eq!(answer(&facts), (Kind::Bloat, vec![(CauseKind::Bloat, 139), (CauseKind::Leak, 3)]));
}

#[test]
fn a_small_leak_does_not_hide_growth_that_an_unknown_allocator_cannot_explain() {
    let mut facts =
        PlantedGrowth { native: 300.0, leak: 3.0, ..PlantedGrowth::default() }.recorded();
    facts.ledgers.iter_mut().for_each(|it| it.knows_malloc = false);
    assert_eq!(answer(&facts), (Kind::Growth, vec![(CauseKind::Leak, 3)]));
    let unexplained = Judgement::of(&facts).findings.unexplained.unwrap();
    assert_eq!(unexplained.why, WhyUnexplained::MallocNotAsked);
}

#[test]
fn a_dashboard_of_rising_rss_is_growth_without_a_cause() {
    let facts = Facts {
        survivors: Vec::new(),
        ..PlantedGrowth { native: 200.0, ..PlantedGrowth::default() }.logged()
    };
    assert_eq!(answer(&facts), (Kind::Growth, Vec::new()));
}

#[test]
fn a_level_server_is_healthy_unless_it_was_killed() {
    let facts = PlantedGrowth::default().recorded();
    assert_eq!(doubt(&facts), (Kind::Healthy, None));
    let killed = Facts { was_killed: true, ..facts };
    assert_eq!(doubt(&killed), (Kind::Unknown, Some(Doubt::KilledWhileLevel)));
}

#[test]
fn an_hour_does_not_clear_a_process_that_had_run_for_days() {
    let after = |hours: f64| Facts {
        unrecorded_seconds: hours * HOUR,
        ..PlantedGrowth::default().recorded()
    };
    assert_eq!(doubt(&after(72.0)), (Kind::Unknown, Some(Doubt::ShortVisit)));
    assert_eq!(doubt(&after(2.0)), (Kind::Healthy, None));
}

#[test]
fn the_room_that_a_batch_needs_is_no_fragmentation_but_much_more_is() {
    let with_free =
        |free: f64| answer(&PlantedGrowth { free, ..PlantedGrowth::default() }.recorded());
    assert_eq!(with_free(20.0), (Kind::Healthy, Vec::new()));
    assert_eq!(with_free(200.0), (Kind::Fragmentation, vec![(CauseKind::Fragmentation, 188)]));
}

#[test]
fn a_c_leak_that_is_too_slow_to_judge_is_not_cleared() {
    let plants = PlantedGrowth { native: 4.0, ..PlantedGrowth::default() };
    for facts in [plants.recorded(), plants.logged()] {
        assert_eq!(doubt(&facts), (Kind::Unknown, Some(Doubt::MemoryRises)));
    }
}

#[test]
fn objects_that_grow_without_a_known_holder_are_not_hidden_by_fragments() {
    let mut facts =
        PlantedGrowth { leak: 200.0, free: 100.0, ..PlantedGrowth::default() }.recorded();
    facts.dumps = Some(DumpVerdict { can_show_growth: true, ..DumpVerdict::default() });
    assert_eq!(answer(&facts), (Kind::Growth, vec![(CauseKind::Fragmentation, 94)]));
}

#[test]
fn one_dump_does_not_charge_a_small_rise_to_c_memory_if_as_much_is_free() {
    let mut facts = PlantedGrowth { free: 20.0, ..PlantedGrowth::default() }.recorded();
    facts.ledgers.drain(..DUMPS.len() - 1);
    facts.ledgers[0].parts.0.push((Part::Native, 40_000_000));
    assert_eq!(doubt(&facts), (Kind::Unknown, Some(Doubt::MemoryRises)));
}

#[test]
fn one_dump_with_an_unknown_allocator_does_not_clear_growth() {
    let mut facts = PlantedGrowth { native: 200.0, ..PlantedGrowth::default() }.recorded();
    let parts = Parts(vec![(Part::RubyLive, 100_000_000), (Part::Other, 215_000_000)]);
    facts.ledgers = vec![Ledger { moment: HOUR, parts, knows_malloc: false }];
    assert_eq!(answer(&facts), (Kind::Growth, Vec::new()));
}

#[test]
fn what_one_long_job_has_left_free_is_bloat() {
    let run = Run { bytes: 150_000_000, moments: (HOUR, HOUR), work: Some("AuditJob".to_owned()) };
    let facts = Facts {
        heaviest_run: Some(run),
        ..PlantedGrowth { free: 200.0, ..PlantedGrowth::default() }.recorded()
    };
    assert_eq!(answer(&facts), (Kind::Bloat, vec![(CauseKind::Bloat, 150)]));
}

#[test]
fn an_expiring_window_that_the_dumps_cannot_judge_is_no_leak() {
    let mut facts = PlantedGrowth { leak: 7.0, ..PlantedGrowth::default() }.recorded();
    facts.dumps.as_mut().unwrap().verdict = Verdict::Unknown;
    assert_eq!(doubt(&facts), (Kind::Unknown, Some(Doubt::MayLeak)));
}

#[test]
fn a_boot_that_triples_the_process_is_no_leak_unless_it_loads_too_few_files_for_that() {
    let boot = |files: f64| {
        let mut facts = PlantedGrowth { leak: 200.0, ..PlantedGrowth::default() }.logged();
        facts.loaded_files = curve(|at| 100.0 + files * at);
        let curves = [&mut facts.memory, &mut facts.survivors, &mut facts.loaded_files];
        curves.into_iter().flatten().for_each(|it| it.0 /= 360.0);
        Facts { span: HOUR / 360.0, ..facts }
    };
    assert_eq!(doubt(&boot(3_000.0)), (Kind::Unknown, Some(Doubt::Booting)));
    assert_eq!(answer(&boot(100.0)).0, Kind::Leak);
}

#[test]
fn an_application_in_its_first_minutes_is_unknown_unless_it_grows_by_far_more_than_warm_up() {
    let young = |leak: f64| {
        let mut facts = PlantedGrowth { leak, ..PlantedGrowth::default() }.logged();
        facts.memory.iter_mut().chain(&mut facts.survivors).for_each(|it| it.0 /= 20.0);
        Facts { span: HOUR / 20.0, loaded_files: vec![(0.0, 2_000.0)], ..facts }
    };
    assert_eq!(doubt(&young(40.0)), (Kind::Unknown, Some(Doubt::WarmingUp)));
    assert_eq!(answer(&young(400.0)).0, Kind::Leak);
}

#[test]
fn a_leak_that_slows_its_own_process_is_still_a_leak() {
    let slowing = |at: f64| at.powf(0.4);
    let mut facts = PlantedGrowth::default().logged();
    facts.survivors = curve(|at| 500_000.0 + 900_000.0 * slowing(at));
    assert_eq!(answer(&facts).0, Kind::Unknown);
    facts.work = curve(|at| 1e8 * slowing(at));
    assert_eq!(answer(&facts).0, Kind::Leak);
}

#[test]
fn yjit_huge_pages_and_unshared_pages_are_named_as_growth() {
    let jit = PlantedGrowth { jit: 100.0, ..PlantedGrowth::default() }.recorded();
    assert_eq!(answer(&jit), (Kind::Growth, vec![(CauseKind::Jit, 100)]));
    let unshared =
        Facts { unshared: curve(|at| 80.0 * MB * at), ..PlantedGrowth::default().recorded() };
    assert_eq!(answer(&unshared), (Kind::Growth, vec![(CauseKind::Unshared, 80)]));
    let mut huge = PlantedGrowth::default().recorded();
    huge.ledgers.iter_mut().for_each(|it| it.parts.0.push((Part::HugePages, 60_000_000)));
    assert_eq!(answer(&huge), (Kind::Growth, vec![(CauseKind::HugePages, 60)]));
}

#[test]
fn dead_images_count_only_if_ruby_would_not_have_collected_them() {
    let with_collections = |follows_own: bool| {
        let forced = |at: f64| ForcedCollection {
            moment: at * HOUR,
            unreported_bytes: 50_000_000,
            follows_own,
        };
        answer(&Facts {
            forced_collections: DUMPS.map(forced).into(),
            ..PlantedGrowth::default().recorded()
        })
    };
    assert_eq!(with_collections(false), (Kind::Growth, vec![(CauseKind::Uncollected, 250)]));
    assert_eq!(with_collections(true), (Kind::Healthy, Vec::new()));
}

#[test]
fn leaked_threads_take_no_more_than_the_process_has_grown_by() {
    let mut facts = PlantedGrowth { leak: 20.0, ..PlantedGrowth::default() }.recorded();
    facts.dumps.as_mut().unwrap().suspects = vec![(2_000_000_000, None)];
    assert_eq!(answer(&facts), (Kind::Leak, vec![(CauseKind::Leak, 20)]));
}

fn megabytes() -> impl Strategy<Value = f64> {
    prop_oneof![Just(0.0), 1.0..20.0, 20.0..600.0]
}

fn plants() -> impl Strategy<Value = PlantedGrowth> {
    [megabytes(), megabytes(), megabytes(), megabytes(), megabytes()].prop_map(
        |[leak, native, free, jit, export]| PlantedGrowth { leak, native, free, jit, export },
    )
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1_000,
        rng_seed: RngSeed::Fixed(26),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cause_is_invented_and_none_of_a_fifth_of_the_growth_is_left_out(plants in plants()) {
        let PlantedGrowth { leak, native, free, jit, export } = plants;
        let (growth, (_, causes)) = (leak + native + free + jit + export, answer(&plants.recorded()));
        prop_assert!(causes.is_sorted_by(|a, b| a.1 >= b.1));
        let planted = [
            (CauseKind::Leak, leak),
            (CauseKind::Native, native),
            (CauseKind::Fragmentation, free),
            (CauseKind::Jit, jit),
            (CauseKind::Bloat, export),
        ];
        for (kind, megabytes) in planted {
            let is_listed = causes.iter().any(|it| it.0 == kind);
            prop_assert!(!is_listed || megabytes > 0.0, "{:?} in {:?}", kind, causes);
            let is_big = megabytes > (growth / 5.0).max(60.0);
            prop_assert!(is_listed || !is_big, "no {:?} in {:?}", kind, causes);
        }
    }

    /// Sizes and rates stay plausible whatever the curves are, even with noise and falls.
    #[test]
    fn every_finding_is_true_of_its_numbers(
        plants in plants(),
        noise in proptest::collection::vec(-1.0..1.0_f64, 101),
        loudness in 0.0..0.2_f64,
        kept_ledgers in 0..=DUMPS.len(),
    ) {
        let mut facts = if kept_ledgers == 0 { plants.logged() } else { plants.recorded() };
        facts.ledgers.drain(..facts.ledgers.len().saturating_sub(kept_ledgers));
        for curve in [&mut facts.memory, &mut facts.survivors] {
            curve.iter_mut().zip(&noise).for_each(|(point, noise)| point.1 *= 1.0 + loudness * noise);
        }
        let peak = facts.memory.iter().map(|it| it.1).fold(0.0, f64::max);
        for cause in Judgement::of(&facts).findings.causes {
            prop_assert!(cause.bytes > 0 && cause.bytes as f64 <= peak, "{:?}", cause);
            // The log lasts an hour, so an hour's growth is about what the cause has taken.
            prop_assert!(cause.bytes_per_hour.is_none_or(|it| it > 0 && it <= 3 * cause.bytes), "{:?}", cause);
            match cause.reason {
                Reason::Survivors(change) | Reason::InUse(change) | Reason::Free(change)
                | Reason::FreeSlots(change) | Reason::Jit(change) => prop_assert!(change.from < change.to),
                Reason::Steps(_) => prop_assert_eq!(cause.bytes_per_hour, None),
                _ => {}
            }
        }
    }
}
