//! Finds the shape of a counter in a log, such as RSS or the number of live objects.
//!
//! A log has many points, and garbage makes them rise and fall. So the warm-up is dropped, the rest
//! is cut into three equal parts, and the lowest point of each part stands for it: garbage only
//! ever adds to a value. The shape is that of those three points.

use super::{Point, Shape, is_even, pace, rate};
use crate::analysis::thresholds::*;

/// A log's curve, reduced to three levels.
pub struct Course {
    pub shape: Shape,
    /// The lowest value in each third of the time after the warm-up.
    pub levels: [f64; 3],
    pace: f64,
}

impl Course {
    /// Judges `points`, whose moments run from 0 to `span`. `noise` says how much the counter moves
    /// without meaning anything. `None` if one of the three parts has no point.
    pub fn of(points: &[Point], span: f64, noise: Noise) -> Option<Self> {
        let [first, second, third] = [0, 1, 2].map(|part| lowest_in_part(points, span, part));
        let (first, second, third) = (first?, second?, third?);
        let (noise, pace) = (noise.of(first.1), pace(&[first, second, third])?);
        let rose_only_late = second.1 - first.1 < noise / 4.0;
        let shape = match Shape::of_pace(pace) {
            _ if third.1 - second.1 < noise / 2.0 => Shape::Level,
            Shape::Growing if rose_only_late || has_flat_end(points, span, rate(first, third)) => {
                Shape::Unclear
            }
            shape => shape,
        };
        Some(Self { shape, pace, levels: [first.1, second.1, third.1] })
    }

    /// The first level and the last, if the curve keeps growing.
    pub fn rise(&self) -> Option<(u64, u64)> {
        (self.shape == Shape::Growing).then_some((self.levels[0] as u64, self.levels[2] as u64))
    }

    /// The shape of `points`, with a closer look at their end.
    ///
    /// [`Course::of`] takes each part at its lowest, and so misses a rise that began within the
    /// last part. This also compares the very end with nearly the highest of the earlier values,
    /// which an ordinary busy hour does not exceed.
    pub fn shape_to_the_end(points: &[Point], span: f64, noise: Noise) -> Option<Shape> {
        let Self { shape, levels, pace } = Self::of(points, span, noise)?;
        let is_rss = noise == RSS_NOISE;
        let is_creeping = is_rss && is_even(pace) && levels[2] - levels[1] >= CREEP.of(levels[0]);
        let late_from = points.partition_point(|it| it.0 < (1.0 - LATE_SHARE) * span);
        let (earlier, late) = points.split_at(late_from);
        let high = nearly_highest_value(earlier)?;
        // The very end is the last fifth of the late points, and at least two of them.
        let end = lowest_value(&late[late.len().saturating_sub((late.len() / 5).max(2))..])?;
        let (rise, middle) = (end - high, lowest_value(&late[late.len() / 3..])?);
        // Objects come and go with requests, so only for RSS can a late rise be called growth.
        let is_still_rising = is_rss && end - middle > SLIGHT_SHARE * rise;
        let least = if is_still_rising { noise.of(high) / 2.0 } else { noise.of(high) };
        Some(match shape {
            _ if is_still_rising && rise > 2.0 * noise.of(high) => Shape::Growing,
            Shape::Level if is_creeping || rise > least => Shape::Unclear,
            _ => shape,
        })
    }
}

/// The lowest point in one third of the time after the warm-up. `part` is 0, 1 or 2.
fn lowest_in_part(points: &[Point], span: f64, part: usize) -> Option<Point> {
    let [from, to] =
        [part, part + 1].map(|edge| span * (WARM_UP + (1.0 - WARM_UP) * edge as f64 / 3.0));
    let within = points.iter().filter(|(at, _)| *at >= from && (*at < to || part == 2));
    within.copied().reduce(|lowest, point| if point.1 < lowest.1 { point } else { lowest })
}

/// Whether the last fifth of the curve hardly moves, compared with its `earlier_rate`. A cache that
/// became full during the last part ends like that, which the part's lowest point does not show.
fn has_flat_end(points: &[Point], span: f64, earlier_rate: f64) -> bool {
    let end = Vec::from_iter(points.iter().copied().filter(|it| it.0 >= (1.0 - WARM_UP) * span));
    let [first, _, ..] = end[..] else { return false };
    let tolerance = FLAT_END_SHARE * earlier_rate * (span - first.0);
    first.0 < (1.0 - WARM_UP / 2.0) * span
        && end.iter().all(|it| (it.1 - first.1).abs() < tolerance)
}

fn lowest_value(points: &[Point]) -> Option<f64> {
    points.iter().map(|it| it.1).reduce(f64::min)
}

/// The 95th percentile of the values, which a few spikes do not move.
fn nearly_highest_value(points: &[Point]) -> Option<f64> {
    let mut values = Vec::from_iter(points.iter().map(|it| it.1));
    let rank = values.len().checked_sub(1)? * 19 / 20;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}
