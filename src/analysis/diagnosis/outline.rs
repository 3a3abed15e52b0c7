//! The *outline* of a life: the overall shape of its curves of memory and of objects.
//!
//! It splits the growth of memory into *steps*, which are sudden rises that stayed, and the
//! *gradual rise*, which is what remains without them. Steps point to bloat, and a gradual rise to
//! a leak or to fragmentation. `curve` does the arithmetic. Every rule reads the same outline, so
//! that no two of them disagree on whether memory grows.

use super::facts::Facts;
use crate::analysis::curve::steps::{self, Step};
use crate::analysis::curve::{self, Course, Noise, Point, Shape};
use crate::analysis::thresholds::*;

#[derive(Debug, Default)]
pub struct Outline {
    /// The steps, oldest first. This is empty if there are many at a steady pace, since those count
    /// as gradual growth.
    pub steps: Vec<Step>,
    /// The highest point of memory, if it is far above the level at the end.
    pub spike: Option<Point>,
    /// Whether memory grows once the steps are taken out. `None` if the log does not have the
    /// figure throughout.
    pub memory: Option<Shape>,
    /// The same for the number of live objects.
    pub objects: Option<Shape>,
    /// The lowest size in bytes in each third of the time after the warm-up, steps included.
    pub memory_levels: Option<[f64; 3]>,
    /// The same for the number of live objects.
    pub object_levels: Option<[f64; 3]>,
    /// The size of the process at the end, in bytes.
    pub size: f64,
    /// The bytes that memory gained from the end of the warm-up to the last sample, without the
    /// steps. It is never negative.
    pub gradual_rise: f64,
    /// That gain for each second, or for each sample if the log has no clock.
    pub gradual_rate: f64,
    /// Whether the process has loaded as many files as a framework does, and is in its first
    /// minutes.
    pub is_young_application: bool,
    /// Whether it is in its first minutes, and the source files that it went on loading explain
    /// all of its gradual rise.
    pub is_booting: bool,
    /// Whether it is booting, or is a young application that has grown no more than warming up
    /// explains.
    pub may_be_warming_up: bool,
}

impl Outline {
    pub fn of(facts: &Facts) -> Self {
        let floor = steps::floor(&facts.memory);
        let whole = Course::of(&facts.memory, facts.span, RSS_NOISE);
        let mut steps = lasting_steps(facts, &floor);
        let is_staircase = steps.len() >= MANY_STEPS
            && whole.as_ref().is_some_and(|it| it.shape == Shape::Growing);
        if is_staircase {
            steps.clear();
        }
        let gradual = steps::without(&facts.memory, &steps);
        // Objects that one job left behind during a step are no steady growth, so take them out
        // too.
        let survivors = steps::without(&facts.survivors, &steps::across(&facts.survivors, &steps));
        let size = floor.last().map_or(0.0, |it| it.1);
        let warm = Course::of(&gradual, facts.span, RSS_NOISE).map(|it| it.levels[0]);
        let gradual_rise = warm.zip(gradual.last()).map_or(0.0, |(warm, last)| last.1 - warm);
        let loaded_files = value_at(&facts.loaded_files, facts.span) as u64;
        let is_young_application = facts.has_clock
            && curve::is_young_application(facts.unrecorded_seconds + facts.span, loaded_files);
        let is_booting = is_booting(facts, gradual_rise);
        let is_within_warm_up =
            warm.is_none_or(|warm| curve::is_within_warm_up(warm, gradual_rise));
        let peak = facts.memory.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
        Self {
            spike: peak.filter(|it| it.1 > SPIKE * size && it.1 - size > 2.0 * NOTABLE.amount),
            memory: shape(facts, &gradual, RSS_NOISE),
            objects: shape(facts, &survivors, SLOT_NOISE),
            memory_levels: whole.map(|it| it.levels),
            object_levels: Course::of(&facts.survivors, facts.span, SLOT_NOISE).map(|it| it.levels),
            size,
            gradual_rise: gradual_rise.max(0.0),
            gradual_rate: gradual_rise.max(0.0) / ((1.0 - WARM_UP) * facts.span),
            is_young_application,
            is_booting,
            may_be_warming_up: is_booting || (is_young_application && is_within_warm_up),
            steps,
        }
    }

    pub fn stepped_bytes(&self) -> f64 {
        self.steps.iter().map(Step::bytes).sum()
    }

    /// The *working room*: how many bytes a process of this size can have free, or newly in use,
    /// just because of its ordinary work. A batch that needs 20 MB leaves 20 MB free for the next
    /// one, and that is no fragmentation.
    pub fn working_room(&self) -> f64 {
        WORKING_ROOM.of(self.size - self.stepped_bytes() - self.gradual_rise)
    }

    /// Whether memory keeps growing, apart from the steps.
    pub fn is_growing(&self) -> bool {
        self.memory == Some(Shape::Growing)
    }
}

/// A Rails boot triples the process in a straight line, which is just how a leak looks. What tells
/// the two apart is that a boot keeps loading files.
fn is_booting(facts: &Facts, gradual_rise: f64) -> bool {
    let new_files = value_at(&facts.loaded_files, facts.span)
        - value_at(&facts.loaded_files, WARM_UP * facts.span);
    facts.unrecorded_seconds + facts.span < WARM_UP_SECONDS
        && gradual_rise > 0.0
        && gradual_rise <= new_files * CODE_BYTES_A_FILE as f64
}

/// The value of a curve at `moment`: that of its last point until then, or 0 if there is none.
pub fn value_at(points: &[Point], moment: f64) -> f64 {
    points[..points.partition_point(|it| it.0 <= moment)].last().map_or(0.0, |it| it.1)
}

/// Whether a curve grows, is level or is unclear. `None` if it does not cover the whole life.
///
/// A leak can slow its own process down, and then seems to be levelling off when measured against
/// time. So an unclear curve is judged again against the number of objects allocated, and counts as
/// growing if it grows by that measure.
pub fn shape(facts: &Facts, points: &[Point], noise: Noise) -> Option<Shape> {
    let by_time = Course::shape_to_the_end(points, facts.span, noise)?;
    if by_time != Shape::Unclear {
        return Some(by_time);
    }
    let start = value_at(&facts.work, WARM_UP * facts.span);
    let later = points.iter().filter(|it| it.0 >= WARM_UP * facts.span);
    let by_work = Vec::from_iter(later.map(|&(at, it)| (value_at(&facts.work, at) - start, it)));
    let course = Course::of(&by_work, value_at(&facts.work, facts.span) - start, noise);
    Some(course.map(|it| it.shape).filter(|&it| it == Shape::Growing).unwrap_or(by_time))
}

/// The steps that count as bloat. A step in which many files were loaded is left out, and the rest
/// are returned only if together they add enough to the process.
///
/// `floor` is the curve of the memory that was never given back.
fn lasting_steps(facts: &Facts, floor: &[Point]) -> Vec<Step> {
    let mut steps = steps::steps(floor, facts.has_clock);
    // A jump can pause for a garbage collection. If the process was killed within twice the
    // duration of its last jump, that jump is taken to have lasted until the kill.
    if let Some((step, &end)) = steps.last_mut().zip(floor.last()).filter(|_| facts.was_killed)
        && end.0 - step.to.0 <= 2.0 * (step.to.0 - step.from.0)
    {
        step.to = end;
    }
    steps.retain(|it| {
        let files =
            value_at(&facts.loaded_files, it.to.0) - value_at(&facts.loaded_files, it.from.0);
        files * BYTES_A_FILE < it.bytes()
    });
    let bytes: f64 = steps.iter().map(Step::bytes).sum();
    let is_bloat = steps.first().is_some_and(|first| bytes >= BLOAT_SHARE * first.from.1);
    if is_bloat { steps } else { Vec::new() }
}
