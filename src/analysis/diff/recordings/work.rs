//! Compares how many objects one run of each request or job allocates in two recordings.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::analysis::curve::Noise;
use crate::analysis::thresholds::{ONE_RUN_NOISE, RUN_NOISE};
use crate::recording::{OTHER_WORK, RecordedProcess};
use crate::util::order::Ordered;

pub struct WorkDiff {
    /// Each request or job, with the biggest change first, up or down. Those that ran on only one
    /// side come last.
    pub rows: Vec<WorkChange>,
    /// The mean over all that ran on both sides. Each is weighted by its runs on the side where it
    /// ran less often, so that a different mix of the same requests does not move the mean.
    pub mean: Option<WorkChange>,
}

/// One request, job or test, on both sides.
pub struct WorkChange {
    pub name: String,
    /// `request`, `job` or `test`.
    pub kind: String,
    /// Before and after.
    pub sides: [Runs; 2],
    /// How many objects a run may have been charged with by mistake. Threads that run together
    /// share one count of allocations, so a part of the biggest change can show in every other row.
    misattributed_objects: f64,
}

/// The runs of one request or job on one side.
#[derive(Clone, Copy, Default)]
pub struct Runs {
    pub count: u64,
    /// The objects that all those runs allocated together.
    pub objects: u64,
}

impl Runs {
    /// The mean for one run, rounded. `None` if it never ran.
    pub fn objects_per_run(self) -> Option<u64> {
        self.objects.saturating_add(self.count / 2).checked_div(self.count)
    }

    fn add(&mut self, count: u64, objects: u64) {
        self.count = self.count.saturating_add(count);
        self.objects = self.objects.saturating_add(objects);
    }
}

impl WorkChange {
    /// Before and after, if it ran on both sides.
    pub fn objects_per_run(&self) -> Option<[u64; 2]> {
        Some([self.sides[0].objects_per_run()?, self.sides[1].objects_per_run()?])
    }

    /// Whether the change is more than chance. A mean of few runs is rough, because a first run
    /// fills caches, and because threads that run together share their count of allocations.
    pub fn is_notable(&self) -> bool {
        self.objects_per_run().is_some_and(|[before, after]| {
            let share = RUN_NOISE.share + ONE_RUN_NOISE / (self.fewer_runs() as f64).sqrt();
            Noise { share, amount: RUN_NOISE.amount.max(self.misattributed_objects) }
                .is_exceeded(before as f64, after as f64)
        })
    }

    fn fewer_runs(&self) -> u64 {
        self.sides[0].count.min(self.sides[1].count)
    }
}

impl WorkDiff {
    /// Splits `rows` into those that ran on both sides, and those that ran on only one.
    pub fn compared_and_one_sided(&self) -> (&[WorkChange], &[WorkChange]) {
        self.rows.split_at(self.rows.partition_point(|it| it.objects_per_run().is_some()))
    }

    /// Compares two sets of processes. The runs of each side's processes are added up.
    pub fn of(sides: [&[&RecordedProcess]; 2]) -> Self {
        let mut by_name = BTreeMap::<&str, WorkChange>::new();
        for (side, processes) in sides.into_iter().enumerate() {
            let units = processes.iter().flat_map(|it| &it.work.units);
            // The row for "other" adds up different names on each side, so it cannot be compared.
            for unit in units.filter(|it| it.runs > 0 && it.name != OTHER_WORK) {
                let row = by_name.entry(&unit.name).or_insert_with(|| WorkChange {
                    name: unit.name.clone(),
                    kind: unit.kind.clone(),
                    sides: Default::default(),
                    misattributed_objects: 0.0,
                });
                row.sides[side].add(unit.runs, unit.objects);
            }
        }
        let mut rows = Vec::from_iter(by_name.into_values());
        rows.order_by_key(|it| {
            let change = it.objects_per_run().map(|[before, after]| before.abs_diff(after));
            Reverse((change, it.sides.map(Runs::objects_per_run).into_iter().max()))
        });
        let biggest = rows.first().and_then(WorkChange::objects_per_run);
        let misattributed_objects =
            biggest.map_or(0.0, |[from, to]| RUN_NOISE.share * from.abs_diff(to) as f64);
        rows.iter_mut().for_each(|it| it.misattributed_objects = misattributed_objects);
        Self { mean: mean(&rows), rows }
    }
}

fn mean(rows: &[WorkChange]) -> Option<WorkChange> {
    let mut sides = [Runs::default(); 2];
    for row in rows {
        for (sum, objects) in sides.iter_mut().zip(row.objects_per_run().into_iter().flatten()) {
            sum.add(row.fewer_runs(), objects.saturating_mul(row.fewer_runs()));
        }
    }
    (sides[0].count > 0).then(|| WorkChange {
        name: "mean".to_owned(),
        kind: String::new(),
        sides,
        misattributed_objects: 0.0,
    })
}
