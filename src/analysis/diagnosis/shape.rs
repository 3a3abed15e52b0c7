//! Judges one life of a process by its log alone. `docs/diagnose.md` has the rules.

use super::Kind;
use super::steps::{self, Step};
use crate::analysis::course::{self, Course, Point, RSS_NOISE, SLOT_NOISE, Shape};
use crate::memory_log::Sample;
use crate::util::units;

pub const FEWEST_SAMPLES: usize = 8;
/// Steps are bloat if together they add this share to the level before them.
const BLOAT_SHARE: f64 = 0.2;
/// This many steps at a steady pace are growth.
const MANY_STEPS: usize = 3;
/// A step in which a file was loaded for each of these bytes is the loading of code.
const BYTES_A_FILE: f64 = 1e6;
/// A peak this many times the last level is a spike.
const SPIKE: f64 = 1.4;
/// The smallest slot.
pub const SLOT_BYTES: u64 = 40;

#[derive(Debug)]
pub struct Life {
    pub kind: Kind,
    pub reason: &'static str,
    /// The levels that the reason rests on, in words.
    pub levels: Vec<String>,
    /// Whether moments are seconds since the first sample, as opposed to samples.
    pub has_clock: bool,
    pub span: f64,
    /// What the log's clock read at the first sample.
    pub origin: Option<f64>,
    /// Oldest first.
    pub steps: Vec<Step>,
    /// The highest point, if memory came back from it.
    pub spike: Option<Point>,
    /// By how much memory rose for good after the warm-up, and whether that is more than noise.
    pub rise: u64,
    pub has_risen: bool,
    /// Whether live objects are level, if the log has them.
    pub are_objects_level: Option<bool>,
}

/// Each sample with its moment, and whether that is in seconds.
pub fn moments(samples: &[Sample]) -> (Vec<(f64, &Sample)>, bool) {
    let has_clock = samples.iter().all(|it| it.seconds.is_some())
        && samples.is_sorted_by(|a, b| a.seconds <= b.seconds)
        && samples.first().map(|it| it.seconds) < samples.last().map(|it| it.seconds);
    let since_first =
        |sample: &Sample| Some(sample.seconds? - samples[0].seconds?).filter(|_| has_clock);
    let timed =
        samples.iter().enumerate().map(|(at, it)| (since_first(it).unwrap_or(at as f64), it));
    (timed.collect(), has_clock)
}

pub fn series(samples: &[(f64, &Sample)], value: impl Fn(&Sample) -> Option<u64>) -> Vec<Point> {
    samples.iter().filter_map(|(at, it)| Some((*at, value(it)? as f64))).collect()
}

fn noise((share, amount): (f64, f64), level: f64) -> f64 {
    amount.max(share * level)
}

/// A course takes each part at its lowest, and so misses a rise in the last. This holds the very end
/// against nearly the highest of all before, which a busy hour does not pass.
fn shape_to_the_end(points: &[Point], span: f64, limits: (f64, f64)) -> Option<Shape> {
    let shape = Course::of(points, span, limits)?.shape;
    let (earlier, late) = points.split_at(points.partition_point(|it| it.0 < 0.7 * span));
    let mut values = Vec::from_iter(earlier.iter().map(|it| it.1));
    let nearly_all = values.len().checked_sub(1)? * 19 / 20;
    let high = *values.select_nth_unstable_by(nearly_all, f64::total_cmp).1;
    let end = late[late.len().saturating_sub((late.len() / 5).max(2))..]
        .iter()
        .map(|it| it.1)
        .reduce(f64::min)?;
    let middle = late[late.len() / 3..].iter().map(|it| it.1).reduce(f64::min)?;
    let (rise, noise) = (end - high, noise(limits, high));
    Some(match shape {
        Shape::Growing => shape,
        _ if rise > 2.0 * noise && end - middle > 0.25 * rise && limits == RSS_NOISE => {
            Shape::Growing
        }
        _ if rise > noise => Shape::Unclear,
        _ => shape,
    })
}

fn lasting_steps(samples: &[(f64, &Sample)], floor: &[Point], has_clock: bool) -> Vec<Step> {
    let files_at =
        |moment: f64| samples[samples.partition_point(|it| it.0 < moment)].1.loaded_files;
    let mut steps = steps::steps(floor, has_clock);
    steps.retain(|it| {
        files_at(it.to.0).saturating_sub(files_at(it.from.0)) as f64 * BYTES_A_FILE < it.bytes()
    });
    let is_bloat = steps.first().is_some_and(|first| {
        steps.iter().map(Step::bytes).sum::<f64>() >= BLOAT_SHARE * first.from.1
    });
    if is_bloat { steps } else { Vec::new() }
}

impl Life {
    pub fn of(samples: &[Sample]) -> Self {
        let (timed, has_clock) = moments(samples);
        let span = timed[timed.len() - 1].0;
        let (memory, (survivors, are_certain)) =
            (series(&timed, Sample::own_bytes), course::survivors(&timed));
        let floor = steps::floor(&memory);
        let steps = lasting_steps(&timed, &floor, has_clock);
        let whole = Course::of(&memory, span, RSS_NOISE);
        let is_staircase = steps.len() >= MANY_STEPS
            && whole.as_ref().is_some_and(|it| it.shape == Shape::Growing);
        let rest = if is_staircase {
            Some(Shape::Growing)
        } else {
            shape_to_the_end(&steps::without(&memory, &steps), span, RSS_NOISE)
        };
        // What one job leaves behind is no steady growth.
        let left_behind = if is_staircase { Vec::new() } else { steps::across(&survivors, &steps) };
        let objects = shape_to_the_end(&steps::without(&survivors, &left_behind), span, SLOT_NOISE);
        let (last, warm) =
            (floor.last().map_or(0.0, |it| it.1), whole.as_ref().map_or(0.0, |it| it.levels[0]));
        let rise = (last - steps.first().map_or(warm, |it| it.from.1.min(warm))).max(0.0);
        let stepped: f64 = steps.iter().map(Step::bytes).sum();
        let signs = Signs {
            samples: samples.len(),
            objects,
            are_certain,
            memory: rest,
            is_stepped: !is_staircase
                && !steps.is_empty()
                && (rest != Some(Shape::Growing) || stepped >= 0.7 * rise),
            has_stayed: steps
                .first()
                .is_some_and(|step| memory.iter().filter(|it| it.0 > step.to.0).count() >= 2),
            is_in_free_slots: Course::of(&series(&timed, |it| it.free_slots), span, SLOT_NOISE)
                .and_then(|it| it.rise())
                .is_some_and(|(from, to)| 2.0 * (to - from) as f64 * SLOT_BYTES as f64 >= rise),
        };
        let (kind, reason) = signs.judge();
        let of_objects = Course::of(&survivors, span, SLOT_NOISE)
            .map(|it| it.in_words("live objects", units::count));
        let label =
            if samples.iter().any(|it| it.mapped_bytes > 0) { "RSS without files" } else { "RSS" };
        let peak = memory.iter().copied().max_by(|a, b| a.1.total_cmp(&b.1));
        Self {
            kind,
            reason,
            levels: of_objects
                .into_iter()
                .chain(whole.as_ref().map(|it| it.in_words(label, units::bytes)))
                .collect(),
            has_clock,
            span,
            origin: samples[0].seconds.filter(|_| has_clock),
            spike: peak.filter(|peak| peak.1 > SPIKE * last && peak.1 - last > 4.0 * RSS_NOISE.1),
            steps,
            rise: rise as u64,
            has_risen: whole.is_some() && rise > 2.0 * noise(RSS_NOISE, warm),
            are_objects_level: objects.map(|it| it == Shape::Level),
        }
    }
}

struct Signs {
    samples: usize,
    /// `None` where the log does not have them throughout.
    objects: Option<Shape>,
    /// Whether full collections confirm `objects`.
    are_certain: bool,
    /// Apart from its steps.
    memory: Option<Shape>,
    is_stepped: bool,
    /// Whether the log goes on after the first step.
    has_stayed: bool,
    is_in_free_slots: bool,
}

impl Signs {
    fn judge(&self) -> (Kind, &'static str) {
        use Shape::{Growing, Level, Unclear};
        match (self.objects, self.memory) {
            _ if self.samples < FEWEST_SAMPLES => {
                (Kind::Unknown, "there are too few samples; a trend needs eight")
            }
            (Some(Growing), _) if self.are_certain => {
                (Kind::Leak, "objects that survive full collections keep increasing")
            }
            _ if self.is_stepped && self.has_stayed => {
                (Kind::Bloat, "memory stepped up, and stayed there")
            }
            _ if self.is_stepped => {
                (Kind::Unknown, "memory jumped at the very end, and may come back")
            }
            (Some(Growing), memory) => (
                if memory == Some(Growing) { Kind::Growth } else { Kind::Unknown },
                "no full collection ran late enough to tell live objects from old garbage",
            ),
            (Some(Unclear), Some(Growing)) => {
                (Kind::Growth, "RSS keeps rising, and live objects rise too, but not evenly")
            }
            (Some(Unclear), _) => (
                Kind::Unknown,
                "live objects are increasing, but not evenly; a longer log will tell",
            ),
            (Some(Level), Some(Growing)) if self.is_in_free_slots => {
                (Kind::Fragmentation, "live objects are level, and what grows is Ruby's free slots")
            }
            (Some(Level), Some(Growing)) => (
                Kind::Native,
                "memory grows outside Ruby's slots: in a C extension, in malloc's fragments, or in large strings and arrays",
            ),
            (None, Some(Growing)) => {
                (Kind::Growth, "RSS keeps rising, and the log has no count of live objects")
            }
            (_, Some(Unclear)) => {
                (Kind::Unknown, "RSS is rising, but not evenly; a longer log will tell")
            }
            (_, Some(Level)) => (Kind::Healthy, "nothing is still growing at a steady pace"),
            (Some(Level), None) => {
                (Kind::Unknown, "the log has no RSS, so growth outside Ruby's slots would not show")
            }
            (None, None) => (Kind::Unknown, "the log has gaps that are too long"),
        }
    }
}
