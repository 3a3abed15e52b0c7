//! Judges a holder by its measured size in several dumps, and by whether its members stayed.

use super::clock::{self, Moments};
use super::finding::{Bound, Finding, Gap, Growth};
use crate::analysis::curve::{self, Shape};
use crate::analysis::leaks::facts::{Facts, HolderFacts, SeriesFacts, Structure};
use crate::analysis::thresholds::*;

/// `None` for one dump, and if the process did nothing between them.
pub fn judge(facts: &Facts, holder: &HolderFacts) -> Option<Finding> {
    let series = holder.series.as_ref()?;
    // Many Strings that come and go are another holder's entries, whatever their lengths.
    if holder.structure == Structure::Text
        && holder.collections as f64 >= ENOUGH_ENTRIES
        && !series.is_same
    {
        return None;
    }
    let (best, others) = clock::for_sizes(facts, &series.sizes);
    let by = |moments: &Moments| Course::new(facts, holder, series, moments).map(|it| it.judge());
    let finding = by(&best)?;
    let has_slowed = matches!(finding, Finding::Bounded(Bound::LevellingOff));
    // One export can pass for much work, and a leak can make each request allocate more. So growth
    // that has slowed only by the allocations is steady if it is by the requests, or else by the hour.
    let steady = clock::by_runs_or_time(facts)
        .filter(|_| has_slowed || matches!(finding, Finding::CannotTell(Gap::Slowing { .. })))
        .and_then(|moments| by(&moments))
        .filter(|it| matches!(it, Finding::Grows(Growth::Steady { .. })));
    let is_disputed =
        has_slowed && others.iter().any(|it| matches!(by(it), Some(Finding::Grows(_))));
    steady.or(Some(if is_disputed { Finding::CannotTell(Gap::ClocksDisagree) } else { finding }))
}

#[derive(Clone, Copy)]
struct Point {
    moment: f64,
    size: f64,
    /// The share of its members that the last dump has.
    kept: f64,
}

/// A holder at two or more moments.
struct Course {
    points: Vec<Point>,
    is_new: bool,
    is_same: bool,
    /// Whether dumps that were of one moment have been merged.
    had_pause: bool,
    /// Whether all its growth came in the last interval.
    began_late: bool,
    is_taken_from_front: bool,
    /// Compaction moves members, so that they may only seem to have gone.
    may_have_moved: bool,
}

impl Course {
    fn new(
        facts: &Facts,
        holder: &HolderFacts,
        series: &SeriesFacts,
        moments: &Moments,
    ) -> Option<Self> {
        let point = |&(dump, moment): &(usize, f64)| {
            let kept = series.kept.get(dump).copied().flatten().unwrap_or(1.0);
            Point { moment, size: series.sizes[dump] as f64, kept }
        };
        (moments.len() > 1).then(|| Self {
            points: moments.iter().map(point).collect(),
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

    fn judge(&self) -> Finding {
        let (first, last) = (self.points[0], self.last());
        // From `reached` on, it has not gained.
        let reached = self.points.iter().position(|it| it.size >= last.size).unwrap_or(0);
        let still = &self.points[reached..];
        if still.len() == 1 {
            return self.by_rise(&self.points);
        }
        let (length, is_level) =
            (last.moment - still[0].moment, still.iter().all(|it| it.size == last.size));
        let has_ended = length >= ENDED * (last.moment - first.moment);
        let loses_members =
            still[0].kept < MOSTLY_KEPT || still.iter().any(|it| last.size < MOSTLY_KEPT * it.size);
        if loses_members && (has_ended || is_level) {
            Finding::Bounded(Bound::Churning)
        } else if !loses_members
            && waves(&self.points[..=reached]).is_some_and(|pause| length <= 2.0 * pause)
        {
            Finding::Grows(Growth::Waves)
        } else if has_ended {
            Finding::Bounded(Bound::NotGrowing)
        } else {
            match self.by_rise(&self.points[..=reached]) {
                Finding::Bounded(bound) => Finding::Bounded(bound),
                Finding::CannotTell(Gap::Slowing { .. }) if !loses_members => {
                    Finding::Bounded(Bound::LevellingOff)
                }
                _ => Finding::CannotTell(Gap::Paused),
            }
        }
    }

    /// For `points` of which the last is the highest.
    fn by_rise(&self, points: &[Point]) -> Finding {
        let later = curve::after_warm_up(points);
        let (first, last) = (later[0], later[later.len() - 1]);
        let gain = last.size - first.size;
        let has_lost_many = |it: &Point| {
            let is_more_than_gained = (1.0 - it.kept) * it.size > gain / (later.len() - 1) as f64;
            let is_most_of_a_fair_part = it.kept < MOSTLY_GONE && it.size >= SLIGHT * last.size;
            (is_more_than_gained && it.kept < MOSTLY_KEPT) || is_most_of_a_fair_part
        };
        if later.iter().any(has_lost_many) {
            return self.by_turnover(later);
        }
        let Some(pace) = pace(later) else {
            return match (self.is_new, self.had_pause) {
                (true, _) => Finding::CannotTell(Gap::OneStep),
                (_, true) if self.began_late => Finding::CannotTell(Gap::OneStep),
                (_, true) => Finding::CannotTell(Gap::Paused),
                _ if gain >= CLEAR_GAIN * last.size => Finding::Grows(Growth::BetweenTwoDumps),
                _ => Finding::CannotTell(Gap::TwoDumps),
            };
        };
        // One that began late is judged from then on.
        let began = later.iter().rposition(|it| it.size <= first.size).unwrap_or(0);
        let second_half = &points[points.len() / 2..];
        if began > 0 && later.len() - began > 3 {
            steadiness(&later[began..])
        } else if waves(points).is_some() && Shape::of_pace(pace) != Shape::Growing {
            Finding::Grows(Growth::Waves)
        } else if Shape::of_pace(pace) != Shape::Level {
            steadiness(later)
        } else if second_half.len() > 2
            && matches!(steadiness(second_half), Finding::Grows(_))
            && last.size - second_half[0].size >= ENOUGH_ENTRIES
        {
            Finding::CannotTell(Gap::SteadyTail)
        } else {
            Finding::Bounded(Bound::LevellingOff)
        }
    }

    /// Many members left, so its size may only be wavering.
    fn by_turnover(&self, points: &[Point]) -> Finding {
        let (first, last) = (points[0], points[points.len() - 1]);
        let (gain, is_rising) =
            (last.size - first.size, points.is_sorted_by(|a, b| a.size < b.size));
        let even_pace = pace(points).filter(|pace| {
            is_rising && curve::is_even(*pace) && (gain >= ENOUGH_ENTRIES || self.may_have_moved)
        });
        // Tables that take over from one another also keep some, but are no queue.
        let some_stay = self.is_same && points[points.len() - 2].kept > 0.0;
        let is_slight = gain < SLIGHT * last.size;
        match even_pace {
            Some(pace) if !is_slight && self.may_have_moved => {
                Finding::Grows(Growth::Steady { pace })
            }
            None if is_rising && self.may_have_moved && gain >= ENOUGH_ENTRIES => {
                Finding::CannotTell(Gap::Replaced)
            }
            Some(pace) if !is_slight && (self.is_taken_from_front || some_stay) => {
                Finding::Grows(Growth::Backlog { pace })
            }
            None if is_slight
                || !is_rising
                    && pace(points)
                        .is_none_or(|pace| !(LEVELLED..=1.0 / LEVELLED).contains(&pace)) =>
            {
                Finding::Bounded(Bound::Churning)
            }
            _ => Finding::CannotTell(Gap::Replaced),
        }
    }
}

fn rate(from: Point, to: Point) -> f64 {
    curve::rate((from.moment, from.size), (to.moment, to.size))
}

fn pace(points: &[Point]) -> Option<f64> {
    curve::pace(&Vec::from_iter(points.iter().map(|it| (it.moment, it.size))))
}

/// For three or more `points` of which the last is the highest.
fn steadiness(points: &[Point]) -> Finding {
    let (pace, gain) =
        (pace(points).unwrap_or(0.0), points[points.len() - 1].size - points[0].size);
    let rates: Vec<f64> = points.windows(2).map(|pair| rate(pair[0], pair[1])).collect();
    let span = points[points.len() - 1].moment - points[0].moment;
    let is_step = |pair: &[Point]| {
        pair[1].size - pair[0].size >= ONE_STEP * gain
            && pair[1].moment - pair[0].moment < STEADY * span
    };
    if points.windows(2).any(is_step) || pace > SHORT_INTERVAL {
        Finding::CannotTell(Gap::OneStep)
    } else if Shape::of_pace(pace) != Shape::Growing {
        Finding::CannotTell(Gap::Slowing { pace: pace.max(0.0) })
    } else if rates.is_sorted_by(|a, b| a > b) && rates[rates.len() - 1] < STEADY * rates[0] {
        Finding::CannotTell(Gap::Slowing { pace: rates[rates.len() - 1] / rates[0] })
    } else {
        Finding::Grows(Growth::Steady { pace })
    }
}

/// If growth died down and then came back about as strong, which a cache that fills never does: the
/// length of the longest lull, with the intervals at its two ends, in which it may have lain too.
fn waves(points: &[Point]) -> Option<f64> {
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
