//! Decides whether a measurement keeps growing, levels off, or rises in steps.
//!
//! `leaks`, `diagnose` and `trend` all ask here, so that they agree. A curve can be RSS in a log,
//! the entries of a collection in several dumps, or the births of its members.
//!
//! The measure is the **pace**: the rate of growth late in the curve divided by the rate early in
//! it. A list that has 100, 200 and 300 entries in three dumps has a pace of 1, as a leak does. One
//! that has 100, 190 and 199 has a pace of 0.1, as a cache that is nearly full does.
//!
//! `course` finds the shape of a log, whose points are many and noisy, `counters` reads what is
//! needed from a log's samples, and `steps` finds sudden rises. Their numbers are in
//! `analysis/thresholds.rs`.

mod counters;
mod course;
pub mod steps;

pub use super::thresholds::Noise;
pub use counters::{survivors, swelling};
pub use course::Course;

use super::thresholds::{
    APPLICATION_FILES, EVEN, LEVELLED, STEADY, WARM_UP_GROWTH, WARM_UP_SECONDS,
};

/// A moment and the value at that moment. The caller chooses the unit of time: seconds, samples or
/// allocations.
pub type Point = (f64, f64);

/// What a curve does in the long run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// It is flat, or is levelling off.
    Level,
    /// It rises, but not steadily enough to tell a leak from a cache that is filling.
    Unclear,
    /// It rises late about as fast as it did early, or faster.
    Growing,
}

impl Shape {
    pub fn of_pace(pace: f64) -> Self {
        if pace >= STEADY {
            Self::Growing
        } else if pace > LEVELLED {
            Self::Unclear
        } else {
            Self::Level
        }
    }
}

/// The gain between two points for each unit of time.
pub fn rate(from: Point, to: Point) -> f64 {
    (to.1 - from.1) / (to.0 - from.0)
}

/// The rate in the second half of `points` divided by the rate in the first. The halves meet at the
/// point that is nearest to the middle in time, so fewer than three points give `None`.
///
/// A curve that did not rise in its first half and does in its second has a huge pace.
pub fn pace(points: &[Point]) -> Option<f64> {
    let [first, between @ .., last] = points else { return None };
    let off_centre = |it: &Point| (2.0 * it.0 - first.0 - last.0).abs();
    let middle = *between.iter().min_by(|a, b| off_centre(a).total_cmp(&off_centre(b)))?;
    Some(rate(middle, *last) / rate(*first, middle).max(f64::MIN_POSITIVE))
}

/// Whether a curve with this pace is nearly a straight line.
pub fn is_even(pace: f64) -> bool {
    (EVEN..=1.0 / EVEN).contains(&pace)
}

/// Whether a process is big enough to have a framework, such as Rails, and young enough to be
/// warming up.
pub fn is_young_application(seconds: f64, loaded_files: u64) -> bool {
    seconds < WARM_UP_SECONDS && loaded_files >= APPLICATION_FILES
}

/// Whether warming up can explain that a young application of `size` bytes grew by `rise` bytes.
pub fn is_within_warm_up(size: f64, rise: f64) -> bool {
    rise < WARM_UP_GROWTH * size
}

/// Drops the dumps of the first quarter of a series, in which the process is often still warming
/// up. A series of four dumps or fewer stays whole.
pub fn after_warm_up<T>(dumps: &[T]) -> &[T] {
    &dumps[dumps.len().saturating_sub(1) / 4..]
}

#[test]
fn a_line_grows_and_a_cache_that_fills_levels_off() {
    let shape = |value: fn(f64) -> f64| {
        Shape::of_pace(pace(&[1.0, 2.0, 4.0, 8.0].map(|at| (at, value(at)))).unwrap())
    };
    assert_eq!(shape(|at| 5.0 * at), Shape::Growing);
    assert_eq!(shape(f64::sqrt), Shape::Unclear);
    assert_eq!(shape(|at| 1.0 - (-at).exp()), Shape::Level);
}
