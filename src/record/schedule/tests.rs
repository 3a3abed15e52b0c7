//! Runs the schedule through hours of a made-up process, a second at a time.

use super::*;

const DUMP_COST: Duration = Duration::from_secs(2);
const COLLECTION_COST: Duration = Duration::from_millis(200);

/// A process that loads files for its first five seconds.
#[derive(Clone, Copy)]
struct Program {
    cores: f64,
    objects_a_second: u64,
    leaked_bytes_a_second: u64,
    has_workers: bool,
}

const WORKER: Program =
    Program { cores: 0.2, objects_a_second: 100_000, leaked_bytes_a_second: 0, has_workers: false };
const MASTER: Program = Program { cores: 0.0, objects_a_second: 50, has_workers: true, ..WORKER };

impl Program {
    fn at(self, second: u64) -> Moment {
        let age = Duration::from_secs(second);
        Moment {
            age,
            cpu: age.mul_f64(self.cores),
            own_bytes: 200_000_000 + self.leaked_bytes_a_second * second,
            work: 1_000_000 * second.min(5) + self.objects_a_second * second,
            loaded_files: second.min(5),
            live_objects: 500_000,
            ..Moment::default()
        }
    }

    /// The seconds at which it is dumped, and those at which it collects.
    fn run(self, pace: Pace, seconds: u64) -> (Vec<u64>, Vec<u64>) {
        let (mut schedule, mut dumps, mut collections) = (Schedule::new(pace), vec![], vec![]);
        for second in 1..=seconds {
            let moment = self.at(second);
            schedule.note(moment);
            if self.has_workers && second == 5 {
                schedule.note_forked_child();
            }
            if schedule.is_dump_due(moment.age) {
                schedule.note_dump(moment, Some(DUMP_COST));
                dumps.push(second);
            } else if schedule.is_collection_due() {
                schedule.note_collection(COLLECTION_COST);
                collections.push(second);
            }
        }
        (dumps, collections)
    }
}

const WATCHED: Pace = Pace::AsNeeded(Duration::ZERO);

fn count_in(seconds: &[u64], range: std::ops::Range<u64>) -> u32 {
    seconds.iter().filter(|it| range.contains(it)).count() as u32
}

#[test]
fn a_worker_is_dumped_after_boot_and_three_times_in_its_first_minutes() {
    let (dumps, _) = WORKER.run(WATCHED, 300);
    assert!(dumps[0] >= 10 && dumps.len() >= 3, "{dumps:?}");
}

#[test]
fn a_healthy_worker_pays_a_tenth_at_first_and_a_fiftieth_later() {
    let (dumps, collections) = WORKER.run(WATCHED, 86_400);
    for (range, most_share) in [(0..600, 0.1), (600..4_200, 0.02), (4_200..86_400, 0.02)] {
        let own_seconds = WORKER.cores * (range.end - range.start) as f64;
        let cost = DUMP_COST * count_in(&dumps, range.clone())
            + COLLECTION_COST * count_in(&collections, range.clone());
        assert!(
            !cost.is_zero() && cost.as_secs_f64() < most_share * own_seconds,
            "{range:?}: {cost:?}"
        );
    }
}

#[test]
fn a_worker_that_grows_is_dumped_every_ten_minutes_and_a_level_one_every_hour() {
    let leaking = Program { leaked_bytes_a_second: 100_000, ..WORKER };
    let counts = [leaking, WORKER].map(|it| count_in(&it.run(WATCHED, 10_800).0, 7_200..10_800));
    assert_eq!(counts, [6, 1]);
}

#[test]
fn an_idle_process_and_a_master_are_left_alone_unless_they_grow() {
    for program in [Program { objects_a_second: 0, cores: 0.0, ..WORKER }, MASTER] {
        let (dumps, collections) = program.run(WATCHED, 7_200);
        assert_eq!((dumps.len(), count_in(&collections, 1_000..7_200)), (0, 0));
        let growing = Program { leaked_bytes_a_second: 100_000, ..program };
        assert!(growing.run(WATCHED, 7_200).0.len() >= 2);
    }
}

#[test]
fn a_parent_that_works_is_no_master() {
    assert!(!Program { has_workers: true, ..WORKER }.run(WATCHED, 300).0.is_empty());
}

#[test]
fn the_gap_that_the_user_asks_for_holds_whatever_it_costs() {
    assert_eq!(MASTER.run(Pace::Every(Duration::from_secs(3)), 10).0, [3, 6, 9]);
    assert_eq!(WORKER.run(Pace::AsNeeded(USUAL_GAP), 1_000).0, [600]);
}

#[test]
fn a_settled_worker_is_watched_only_if_its_objects_grow() {
    for (object_bytes, is_due) in [(90_100_000, false), (93_000_000, true)] {
        let mut schedule = Schedule::new(WATCHED);
        for (second, bytes) in [(600, 90_000_000), (2_400, object_bytes)] {
            schedule.note(WORKER.at(second));
            schedule.note_object_bytes(bytes);
            schedule.note_dump(WORKER.at(second), Some(DUMP_COST));
        }
        assert_eq!(schedule.is_watch_due(), is_due);
    }
}

#[test]
fn a_forked_worker_is_not_dumped_before_its_first_request() {
    let waiting = Program { objects_a_second: 500, ..WORKER };
    let mut schedule = Schedule::new(WATCHED);
    schedule.note_inherited(waiting.at(5).work, waiting.at(5).own_bytes);
    (5..60).for_each(|second| schedule.note(waiting.at(second)));
    assert!(!schedule.is_dump_due(waiting.at(60).age));
    schedule.note_served();
    assert!(schedule.is_dump_due(waiting.at(60).age));
}
