//! Whether a counter in a log keeps growing after the warm-up. `diagnose` and `leaks` both ask.

use crate::memory_log::Sample;

/// This share of the log is warm-up, and is not judged.
const WARM_UP: f64 = 0.2;
/// Bounds on late growth over early growth.
const LEVELLED: f64 = 0.4;
const STEADY: f64 = 0.6;
/// Less growth than this share of the level, or than this amount, is noise. RSS creeps for long
/// after the objects have levelled off, as malloc and the tracer's table settle.
pub const SLOT_NOISE: (f64, f64) = (0.02, 500.0);
pub const RSS_NOISE: (f64, f64) = (0.04, 6e6);

/// RSS wavers by less than this share, or in a small process by less than these bytes.
const SWELLING: (f64, u64) = (0.25, 10_000_000);

/// A moment, and a value then.
pub type Point = (f64, f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Level,
    Unclear,
    Growing,
}

/// A series in the three parts of its time after the warm-up.
pub struct Course {
    pub shape: Shape,
    pub levels: [f64; 3],
}

/// RSS at the dump with this number and the most after it, if that is much more.
pub fn swelling(log: &[Sample], dump: u64) -> Option<(u64, u64)> {
    let since = &log[log.iter().position(|it| it.dump == Some(dump))?..];
    let (then, most) = (since[0].rss_bytes?, since.iter().filter_map(|it| it.rss_bytes).max()?);
    (most - then > SWELLING.1.max((SWELLING.0 * then as f64) as u64)).then_some((then, most))
}

/// The best measure of live objects that the log has, and whether it is free of old garbage or
/// nothing better can be known.
pub fn survivors(samples: &[(f64, &Sample)]) -> (Vec<Point>, bool) {
    let has_marks = samples.iter().any(|(_, it)| it.marked_slots.is_some());
    let point = |(at, sample): &(f64, &Sample)| {
        let slots =
            if has_marks { sample.marked_slots.min(sample.live_slots) } else { sample.live_slots };
        Some((*at, slots? as f64))
    };
    let after_major =
        samples.windows(2).filter(|pair| pair[0].1.major_collections < pair[1].1.major_collections);
    let certain = without_dips(after_major.filter_map(|pair| point(&pair[1])).collect());
    let span = samples.last().map_or(0.0, |it| it.0);
    if Course::of(&certain, span, SLOT_NOISE).is_some() {
        return (certain, true);
    }
    let is_unknowable = samples.iter().all(|(_, it)| it.major_collections.is_none());
    // A growing heap is collected in full only each time that it has doubled.
    let late = certain.iter().rev().take(2).collect::<Vec<_>>();
    let is_confirmed =
        matches!(late[..], [last, before] if last.0 >= 0.4 * span && last.1 > 1.2 * before.1);
    let all: Vec<Point> = samples.iter().filter_map(point).collect();
    (if has_marks { without_dips(all) } else { all }, is_unknowable || is_confirmed)
}

/// A sample taken while the collector is marking has only part of the count.
fn without_dips(points: Vec<Point>) -> Vec<Point> {
    let is_dip = |index: usize| {
        let neighbours = [index.checked_sub(1), Some(index + 1)]
            .into_iter()
            .flatten()
            .filter_map(|it| points.get(it));
        index > 0
            && neighbours
                .map(|it| it.1)
                .reduce(f64::min)
                .is_some_and(|lowest| points[index].1 < 0.95 * lowest)
    };
    (0..points.len()).filter(|&index| !is_dip(index)).map(|index| points[index]).collect()
}

impl Course {
    /// Each part's level is its lowest point, since garbage only ever adds to it.
    pub fn of(points: &[Point], span: f64, (share, amount): (f64, f64)) -> Option<Self> {
        let part = |index: usize| {
            let edge = |index: usize| span * (WARM_UP + (1.0 - WARM_UP) * index as f64 / 3.0);
            let within = points
                .iter()
                .filter(|(at, _)| *at >= edge(index) && (*at < edge(index + 1) || index == 2));
            within.copied().reduce(|lowest, point| if point.1 < lowest.1 { point } else { lowest })
        };
        let [first, second, third] = [part(0)?, part(1)?, part(2)?];
        let rate = |from: Point, to: Point| (to.1 - from.1) / (to.0 - from.0);
        let (noise, pace) = (
            amount.max(share * first.1),
            rate(second, third) / rate(first, second).max(f64::MIN_POSITIVE),
        );
        // A cache that filled during the last part has a level end, which the lowest point misses.
        let end: Vec<Point> = points.iter().copied().filter(|(at, _)| *at >= 0.8 * span).collect();
        let is_flat = |&(_, value): &Point| {
            (value - end[0].1).abs() < 0.1 * rate(first, third) * (span - end[0].0)
        };
        let has_level_end = end.len() >= 2 && end[0].0 < 0.9 * span && end.iter().all(is_flat);
        let shape = match third.1 - second.1 {
            rise if rise < noise / 2.0 || pace <= LEVELLED => Shape::Level,
            _ if has_level_end => Shape::Unclear,
            _ if pace >= STEADY && second.1 - first.1 >= noise / 4.0 => Shape::Growing,
            _ => Shape::Unclear,
        };
        Some(Self { shape, levels: [first.1, second.1, third.1] })
    }

    /// The first level and the last, if it keeps growing.
    pub fn rise(&self) -> Option<(u64, u64)> {
        (self.shape == Shape::Growing).then_some((self.levels[0] as u64, self.levels[2] as u64))
    }

    pub fn in_words(&self, what: &str, spell: fn(u64) -> String) -> String {
        format!(
            "{what} after the warm-up: {}",
            self.levels.map(|level| spell(level as u64)).join(" → ")
        )
    }
}
