//! Finds **steps** in a log: memory was level, jumped, and then stayed up.
//!
//! One big export leaves a step, and a leak leaves a slope. `diagnosis` reports the steps as bloat,
//! and judges the rest of the curve without them.

use super::Point;
use crate::analysis::thresholds::{LEAST_STEP, MOST_RISE_BEFORE_STEP, STEEPNESS, SUDDEN};

/// One sudden rise of memory.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// The point at which the rise began.
    pub from: Point,
    /// The point at which it ended.
    pub to: Point,
}

impl Step {
    pub fn bytes(&self) -> f64 {
        self.to.1 - self.from.1
    }
}

/// Whether a rise of `bytes` from `level_before` is big enough to be a step.
pub fn is_big_step(level_before: f64, bytes: f64) -> bool {
    bytes >= LEAST_STEP.of(level_before)
}

/// Replaces each value with the lowest from there on, which is the memory that was never given
/// back. The result never falls, and has no spikes.
pub fn floor(points: &[Point]) -> Vec<Point> {
    let mut floor = points.to_vec();
    for at in (1..floor.len()).rev() {
        floor[at - 1].1 = floor[at - 1].1.min(floor[at].1);
    }
    floor
}

/// The steps in a curve that [`floor`] made, oldest first. `has_clock` says whether its moments are
/// seconds.
pub fn steps(floor: &[Point], has_clock: bool) -> Vec<Step> {
    let &[first, .., last] = floor else { return Vec::new() };
    let finder = StepFinder { floor, span: last.0 - first.0, rise: last.1 - first.1, has_clock };
    let (mut steps, mut start_of_last) = (Vec::<Step>::new(), 0);
    for (start, end) in finder.steep_stretches() {
        // Loading data pauses while the collector runs. So a rise that resumes after a pause no
        // longer than the step so far belongs to that step.
        let resumed = steps.last().filter(|it| floor[start].0 - it.to.0 <= it.to.0 - it.from.0);
        let longer = resumed.and_then(|_| finder.step_between(start_of_last, end));
        if let Some(longer) = longer.filter(|it| finder.is_steep(it.from, it.to)) {
            steps.pop();
            steps.push(longer);
        } else if let Some(new) = finder.step_between(start, end) {
            start_of_last = start;
            steps.push(new);
        }
    }
    steps
}

/// A curve of at least two points that never falls, with the totals that its parts are compared
/// with.
struct StepFinder<'a> {
    floor: &'a [Point],
    /// The time from the first point to the last.
    span: f64,
    /// The bytes gained in that time.
    rise: f64,
    has_clock: bool,
}

impl StepFinder<'_> {
    /// Whether memory rose much faster between two points than over the whole curve.
    fn is_steep(&self, from: Point, to: Point) -> bool {
        (to.1 - from.1) * self.span > STEEPNESS * self.rise * (to.0 - from.0)
    }

    /// The first and last index of each stretch of steep rises. One calm interval does not end a
    /// stretch.
    fn steep_stretches(&self) -> Vec<(usize, usize)> {
        let floor = self.floor;
        let mut stretches: Vec<(usize, usize)> = Vec::new();
        for at in (0..floor.len() - 1).filter(|&at| self.is_steep(floor[at], floor[at + 1])) {
            match stretches.last_mut() {
                Some(stretch) if at <= stretch.1 + 1 => stretch.1 = at + 1,
                _ => stretches.push((at, at + 1)),
            }
        }
        stretches
    }

    /// The rise between two indexes, if it is sudden, big, and starts from level ground.
    fn step_between(&self, start: usize, end: usize) -> Option<Step> {
        let (floor, (most_share, most_samples, most_seconds)) = (self.floor, SUDDEN);
        let step = Step { from: floor[start], to: floor[end] };
        let took = step.to.0 - step.from.0;
        let is_sudden = took <= most_share * self.span
            || end - start <= most_samples
            || (self.has_clock && took <= most_seconds);
        // A rise is the boot unless the log had already run for as long as the rise took.
        floor.partition_point(|it| it.0 <= step.from.0 - took).checked_sub(1)?;
        let calm_start =
            floor.partition_point(|it| it.0 <= step.from.0 - 2.0 * took).saturating_sub(1);
        let before = floor[calm_start.min(start.checked_sub(most_samples)?)].1;
        let was_level = step.from.1 - before < MOST_RISE_BEFORE_STEP * step.bytes();
        (is_sudden && is_big_step(step.from.1, step.bytes()) && was_level).then_some(step)
    }
}

/// The curve as it would be if the steps had not happened: level during each step, and lower by its
/// size afterwards.
pub fn without(points: &[Point], steps: &[Step]) -> Vec<Point> {
    let (mut ahead, mut passed_bytes) = (steps, 0.0);
    let mut lowered = Vec::with_capacity(points.len());
    for &(at, value) in points {
        while let [step, rest @ ..] = ahead
            && step.to.0 <= at
        {
            (ahead, passed_bytes) = (rest, passed_bytes + step.bytes());
        }
        let within = ahead.first().filter(|step| step.from.0 < at);
        lowered.push((at, within.map_or(value, |step| step.from.1) - passed_bytes));
    }
    lowered
}

/// How another curve, such as that of live objects, changed while `steps` happened in RSS. Its
/// `points` can be much further apart, so where two results would overlap only the first is kept.
pub fn across(points: &[Point], steps: &[Step]) -> Vec<Step> {
    let mut across = Vec::from_iter(steps.iter().filter_map(|step| points_around(points, step)));
    across.dedup_by(|later, earlier| later.from.0 < earlier.to.0);
    across
}

/// The change from the last of `points` before `step` to the first after it.
fn points_around(points: &[Point], step: &Step) -> Option<Step> {
    let before = points.partition_point(|it| it.0 <= step.from.0).checked_sub(1)?;
    let after = points.get(points.partition_point(|it| it.0 < step.to.0))?;
    Some(Step { from: points[before], to: *after })
}
