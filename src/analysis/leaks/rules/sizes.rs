//! Judges a holder by its size in several dumps, and by whether its members stayed. It needs no
//! tracing.
//!
//! | Entries in each dump | Earlier members | Finding |
//! |---|---|---|
//! | 1000, 2000, 3000 | stay | steady growth: a leak |
//! | 600, 900, 980, 996 | stay | levelling off: a memo that is nearly full |
//! | 100, 100, 900 | stay | undecided: one step |
//! | 1000, 1000, 1000 | leave | churning: a full LRU cache |
//! | 1000, 2000, 3000 | leave from the front | a backlog: a leak |
//!
//! `clock` says how far apart the dumps are.

use super::clock::{self, Moments};
use super::finding::{Bound, Finding, Growth, Uncertainty};
use crate::analysis::curve::{self, Shape};
use crate::analysis::leaks::facts::{Facts, HolderFacts, SeriesFacts, Structure};
use crate::analysis::thresholds::*;

/// `None` for one dump, and if the process did nothing between the dumps.
pub fn judge(facts: &Facts, holder: &HolderFacts) -> Option<Finding> {
    let series = holder.series.as_ref()?;
    // Many Strings that come and go are another holder's entries, however long they are together.
    if holder.structure == Structure::Text
        && holder.collections as f64 >= ENOUGH_ENTRIES
        && !series.is_same
    {
        return None;
    }
    let (best, others) = clock::for_sizes(facts, &series.sizes);
    let finding = judge_at(facts, holder, &best)?;
    let has_slowed = matches!(finding, Finding::Bounded(Bound::LevellingOff));
    // One export can allocate as much as many requests, and a leak can make each request allocate
    // more. So growth that slows when it is measured against allocations is still steady if it is
    // so against the requests, or without those against the time.
    let steady = clock::by_runs_or_time(facts)
        .filter(|_| {
            has_slowed || matches!(finding, Finding::CannotTell(Uncertainty::Slowing { .. }))
        })
        .and_then(|moments| judge_at(facts, holder, &moments))
        .filter(|it| matches!(it, Finding::Grows(Growth::Steady { .. })));
    let is_disputed = has_slowed
        && others.iter().any(|it| matches!(judge_at(facts, holder, it), Some(Finding::Grows(_))));
    steady.or(Some(if is_disputed {
        Finding::CannotTell(Uncertainty::ClocksDisagree)
    } else {
        finding
    }))
}

/// Judges the holder with its dumps placed at `moments`. `None` if there are fewer than two of
/// those.
fn judge_at(facts: &Facts, holder: &HolderFacts, moments: &Moments) -> Option<Finding> {
    Some(SizeCurve::new(facts, holder, holder.series.as_ref()?, moments)?.judge())
}

/// The holder in one dump.
#[derive(Clone, Copy)]
struct Point {
    moment: f64,
    /// Its entries, or for a String its bytes.
    size: f64,
    /// The share of this dump's members that the holder still has in the last dump. It is 1 if
    /// unknown.
    kept: f64,
}

/// A holder's size over time.
struct SizeCurve {
    /// Oldest first. There are at least two.
    points: Vec<Point>,
    /// See [`SeriesFacts::is_new`].
    is_new: bool,
    /// See [`SeriesFacts::is_same`].
    is_same: bool,
    /// Whether some dumps have no point, because the process did too little between them and the
    /// next.
    had_pause: bool,
    /// Whether all its growth came between the last two dumps.
    began_late: bool,
    /// Whether its layout shows that entries are removed: a shifted Array, or a half-empty Hash
    /// table.
    is_taken_from_front: bool,
    /// Whether the heap may have been compacted. Members are recognised by address, so they may
    /// then only seem to have left.
    may_have_moved: bool,
}

impl SizeCurve {
    fn new(
        facts: &Facts,
        holder: &HolderFacts,
        series: &SeriesFacts,
        moments: &Moments,
    ) -> Option<Self> {
        let points = moments.iter().map(|&(dump, moment)| {
            let kept = series.kept.get(dump).copied().flatten().unwrap_or(1.0);
            Point { moment, size: series.sizes[dump] as f64, kept }
        });
        (moments.len() > 1).then(|| Self {
            points: points.collect(),
            is_new: series.is_new,
            is_same: series.is_same,
            may_have_moved: facts.lost_tracing,
            had_pause: moments.len() < series.sizes.len(),
            began_late: series.sizes[series.sizes.len() - 2] <= series.sizes[0],
            is_taken_from_front: holder.marks.is_shifted
                || holder.marks.rows.is_some_and(|(rows, spare)| 2 * spare >= rows),
        })
    }

    fn last(&self) -> Point {
        self.points[self.points.len() - 1]
    }

    /// A holder that is bigger in the last dump than ever before is judged by its rise. For any
    /// other, the question is whether it has stopped growing or only paused.
    fn judge(&self) -> Finding {
        let (first, last) = (self.points[0], self.last());
        // `still` is the stretch at the end over which the holder has gained nothing.
        let reached = self.points.iter().position(|it| it.size >= last.size).unwrap_or(0);
        let still = &self.points[reached..];
        if still.len() == 1 {
            return self.by_rise(&self.points);
        }
        let (length, is_level) =
            (last.moment - still[0].moment, still.iter().all(|it| it.size == last.size));
        let has_ended = length >= ENDED_SHARE * (last.moment - first.moment);
        let loses_members =
            still[0].kept < MOSTLY_KEPT || still.iter().any(|it| last.size < MOSTLY_KEPT * it.size);
        if loses_members && (has_ended || is_level) {
            Finding::Bounded(Bound::Churning)
        } else if !loses_members
            && longest_lull(&self.points[..=reached]).is_some_and(|pause| length <= 2.0 * pause)
        {
            Finding::Grows(Growth::Waves)
        } else if has_ended {
            Finding::Bounded(Bound::NotGrowing)
        } else {
            match self.by_rise(&self.points[..=reached]) {
                Finding::Bounded(bound) => Finding::Bounded(bound),
                Finding::CannotTell(Uncertainty::Slowing { .. }) if !loses_members => {
                    Finding::Bounded(Bound::LevellingOff)
                }
                _ => Finding::CannotTell(Uncertainty::Paused),
            }
        }
    }

    /// Judges `points` of which the last is the highest.
    fn by_rise(&self, points: &[Point]) -> Finding {
        let later = curve::after_warm_up(points);
        let (first, last) = (later[0], later[later.len() - 1]);
        let gain = last.size - first.size;
        if has_lost_many_members(later) {
            return self.by_turnover(later);
        }
        // Two points have no pace, and show a leak only by a large gain.
        let Some(pace) = pace(later) else {
            return match (self.is_new, self.had_pause) {
                (true, _) => Finding::CannotTell(Uncertainty::OneStep),
                (_, true) if self.began_late => Finding::CannotTell(Uncertainty::OneStep),
                (_, true) => Finding::CannotTell(Uncertainty::Paused),
                _ if gain >= TWO_DUMPS_GAIN * last.size => Finding::Grows(Growth::BetweenTwoDumps),
                _ => Finding::CannotTell(Uncertainty::TwoDumps),
            };
        };
        // A holder that stood still at first is judged from when it began to grow, if three
        // intervals follow.
        let began = later.iter().rposition(|it| it.size <= first.size).unwrap_or(0);
        let second_half = &points[points.len() / 2..];
        if began > 0 && later.len() - began > 3 {
            steadiness(&later[began..])
        } else if longest_lull(points).is_some() && Shape::of_pace(pace) != Shape::Growing {
            Finding::Grows(Growth::Waves)
        } else if Shape::of_pace(pace) != Shape::Level {
            steadiness(later)
        } else if second_half.len() > 2
            && matches!(steadiness(second_half), Finding::Grows(_))
            && last.size - second_half[0].size >= ENOUGH_ENTRIES
        {
            Finding::CannotTell(Uncertainty::SteadyTail)
        } else {
            Finding::Bounded(Bound::LevellingOff)
        }
    }

    /// Judges a holder that is bigger at the end but has lost many members. It may be a backlog, or
    /// a cache or a batch whose size merely wavers.
    fn by_turnover(&self, points: &[Point]) -> Finding {
        let (first, last) = (points[0], points[points.len() - 1]);
        let (gain, is_rising) =
            (last.size - first.size, points.is_sorted_by(|a, b| a.size < b.size));
        let even_pace = pace(points).filter(|pace| {
            is_rising && curve::is_even(*pace) && (gain >= ENOUGH_ENTRIES || self.may_have_moved)
        });
        // A queue is the same object in each dump, and still has some members from the dump before.
        // Tables that replace one another also share members, but are different objects.
        let some_stay = self.is_same && points[points.len() - 2].kept > 0.0;
        let is_slight = gain < SLIGHT_SHARE * last.size;
        match even_pace {
            // After compaction the members may never have left, so even growth is an ordinary leak.
            Some(pace) if !is_slight && self.may_have_moved => {
                Finding::Grows(Growth::Steady { pace })
            }
            None if is_rising && self.may_have_moved && gain >= ENOUGH_ENTRIES => {
                Finding::CannotTell(Uncertainty::Replaced)
            }
            Some(pace) if !is_slight && (self.is_taken_from_front || some_stay) => {
                Finding::Grows(Growth::Backlog { pace })
            }
            // The size hardly moves, or goes up and down without a trend.
            None if is_slight
                || !is_rising
                    && pace(points)
                        .is_none_or(|pace| !(LEVELLED..=1.0 / LEVELLED).contains(&pace)) =>
            {
                Finding::Bounded(Bound::Churning)
            }
            _ => Finding::CannotTell(Uncertainty::Replaced),
        }
    }
}

/// Whether at some point the holder had many members that are gone by the last dump: more than an
/// average interval adds, or most of what it then had, unless it was still small.
fn has_lost_many_members(points: &[Point]) -> bool {
    let (first, last) = (points[0], points[points.len() - 1]);
    let usual_gain = (last.size - first.size) / (points.len() - 1) as f64;
    points.iter().any(|it| {
        let lost_more_than_gained = (1.0 - it.kept) * it.size > usual_gain && it.kept < MOSTLY_KEPT;
        let lost_most = it.kept < MOSTLY_GONE && it.size >= SLIGHT_SHARE * last.size;
        lost_more_than_gained || lost_most
    })
}

fn rate(from: Point, to: Point) -> f64 {
    curve::rate((from.moment, from.size), (to.moment, to.size))
}

fn pace(points: &[Point]) -> Option<f64> {
    curve::pace(&Vec::from_iter(points.iter().map(|it| (it.moment, it.size))))
}

/// Decides between steady growth, slowing growth and one step, for three or more `points` of which
/// the last is the highest.
fn steadiness(points: &[Point]) -> Finding {
    let (pace, gain) =
        (pace(points).unwrap_or(0.0), points[points.len() - 1].size - points[0].size);
    let rates: Vec<f64> = points.windows(2).map(|pair| rate(pair[0], pair[1])).collect();
    let span = points[points.len() - 1].moment - points[0].moment;
    // An interval that takes most of the time may have most of the gain without being a step.
    let has_step = points.windows(2).any(|pair| {
        pair[1].size - pair[0].size >= ONE_STEP_SHARE * gain
            && pair[1].moment - pair[0].moment < STEADY * span
    });
    if has_step || pace > SHORT_INTERVAL {
        Finding::CannotTell(Uncertainty::OneStep)
    } else if Shape::of_pace(pace) != Shape::Growing {
        Finding::CannotTell(Uncertainty::Slowing { pace: pace.max(0.0) })
    } else if rates.is_sorted_by(|a, b| a > b) && rates[rates.len() - 1] < STEADY * rates[0] {
        // The two halves are alike, but every interval gained more slowly than the one before.
        Finding::CannotTell(Uncertainty::Slowing { pace: rates[rates.len() - 1] / rates[0] })
    } else {
        Finding::Grows(Growth::Steady { pace })
    }
}

/// The length of the longest lull, if the holder grows in waves: growth died down and then came
/// back about as strong, which a cache that is filling never does.
///
/// The dumps do not show exactly when a lull began or ended, so the interval after it is counted
/// too.
fn longest_lull(points: &[Point]) -> Option<f64> {
    let rates: Vec<f64> = points.windows(2).map(|pair| rate(pair[0], pair[1])).collect();
    let (most, gain) =
        (rates.iter().copied().fold(0.0, f64::max), points.last()?.size - points[0].size);
    let strong = Vec::from_iter((0..rates.len()).filter(|&it| rates[it] >= LEVELLED * most));
    let lulls = strong.windows(2).filter(|pair| pair[1] > pair[0] + 1);
    let longest =
        lulls.map(|pair| points[pair[1] + 1].moment - points[pair[0] + 1].moment).reduce(f64::max);
    let comes_late =
        2.0 * points[*strong.last()? + 1].moment > points[0].moment + points.last()?.moment;
    let never_falls = points.is_sorted_by(|a, b| MOSTLY_KEPT * a.size <= b.size);
    longest.filter(|_| comes_late && never_falls && gain >= 2.0 * ENOUGH_ENTRIES)
}
