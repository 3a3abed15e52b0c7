//! Whether a curve grows, levels off or steps. Every rule that asks that asks here, whether its curve
//! is RSS in a log, the entries of a holder in several dumps, or the births of its members.
//!
//! The measure is the **pace**: late growth over early growth. A leak keeps a pace of about 1, and a
//! cache that fills has less and less. `course` takes it of a log, whose points are many and noisy,
//! and `steps` finds the sudden rises in one.

mod course;
pub mod steps;

pub use course::{Course, Noise, survivors, swelling};

use super::thresholds::{
    APPLICATION_FILES, EVEN, LEVELLED, STEADY, WARM_UP_GROWTH, WARM_UP_SECONDS,
};

/// A moment, and a value then.
pub type Point = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Level,
    Unclear,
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

/// The gain for each unit of time.
pub fn rate(from: Point, to: Point) -> f64 {
    (to.1 - from.1) / (to.0 - from.0)
}

/// The rate after the point that is nearest to the middle, over the rate before it. `None` for two points.
pub fn pace(points: &[Point]) -> Option<f64> {
    let [first, between @ .., last] = points else { return None };
    let off_centre = |it: &Point| (2.0 * it.0 - first.0 - last.0).abs();
    let middle = *between.iter().min_by(|a, b| off_centre(a).total_cmp(&off_centre(b)))?;
    Some(rate(middle, *last) / rate(*first, middle).max(f64::MIN_POSITIVE))
}

/// Whether that pace is of a nearly straight line.
pub fn is_even(pace: f64) -> bool {
    (EVEN..=1.0 / EVEN).contains(&pace)
}

/// Whether a process of this age, which has loaded so many files, is an application in its first minutes.
pub fn is_young_application(seconds: f64, loaded_files: u64) -> bool {
    seconds < WARM_UP_SECONDS && loaded_files >= APPLICATION_FILES
}

/// Whether such a one can have grown from this size by so much just by warming up.
pub fn is_within_warm_up(size: f64, rise: f64) -> bool {
    rise < WARM_UP_GROWTH * size
}

/// Without the first quarter. The first of many dumps are often of a process that is still warming up.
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
