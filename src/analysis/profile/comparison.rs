//! Finds the methods that got slower or faster between two sets of profiles. Each profile is a
//! *run*, and the sets are the *sides*: before and after. `docs/method/comparisons.md` explains the
//! test.
//!
//! A busy host adds samples to every method. So a method is measured against a *yardstick*: the
//! summed samples of the methods that did not change. The yardstick's own change is called the
//! *drift*.

use std::collections::BTreeMap;

use super::top::{ProfileRow, grouped};
use super::welch::{Floor, Welch, mean};
use crate::profile::{Counts, Frame, Profile};
use crate::ruby::without_addresses;
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

/// The accepted chance that a comparison calls any unchanged method slower or faster.
const ALPHA: f64 = 0.05;
/// A method is tested only if it has this many samples in a mean run of either side. Each test
/// makes the others stricter, so it does not pay to test tiny methods.
const FEWEST_TESTED: f64 = 5.0;
/// A change by less than this share, of a method or of the whole profile, counts as none.
const NEGLIGIBLE: f64 = 0.02;
/// A method is the same if its confidence interval lies within this share of no change.
const SAME_WITHIN: f64 = 0.15;
/// The yardstick is used only if it has at least this share of all samples.
const SMALLEST_YARDSTICK: f64 = 0.1;

/// The verdict on one method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    Slower,
    Faster,
    /// The runs vary too much to tell.
    Unsure,
    Same,
}

impl Trend {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Unsure => "unsure",
            Self::Same => "same",
        }
    }
}

/// One run's samples by method.
#[derive(Clone, Debug, Default)]
pub struct Run {
    pub mode: Option<String>,
    pub interval: Option<u64>,
    /// The input that it was read from.
    pub origin: String,
    /// All its samples, or with a filter those that the filter kept.
    pub samples: u64,
    /// The methods, by [`stable_name`].
    pub methods: BTreeMap<(String, String), ProfileRow>,
}

/// The result of `diff` on profiles.
#[derive(Debug)]
pub struct ProfileComparison {
    /// The number of runs before and after.
    pub runs: [usize; 2],
    /// The slower methods, then the faster ones, then the rest; within each, the biggest change
    /// first.
    pub rows: Vec<MethodChange>,
    /// The change of the total number of samples, which is not corrected for drift.
    pub whole: Change,
    /// How many samples the unchanged methods have after, for each one before. It is 1 if it was
    /// not measured.
    pub drift: f64,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct MethodChange {
    pub row: ProfileRow,
    /// Its samples including its callees' in a mean run, before and after.
    pub totals: [f64; 2],
    /// The change of its own samples, which is what is tested.
    pub own: Change,
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// Mean samples, before and after.
    pub means: [f64; 2],
    pub trend: Trend,
    /// The change as a fraction of before, corrected for drift: 0.29 is 29% slower. `None` if there
    /// were no samples before.
    pub size: Option<f64>,
    /// The confidence interval of `size`. `None` if it was not tested, or there is no `size`.
    pub interval: Option<[f64; 2]>,
    /// The test's p-value, multiplied by the number of methods tested (Bonferroni's correction).
    pub p_value: Option<f64>,
}

/// A method's name without addresses, and its file without directories. These are the same in
/// another process, checkout or version of a gem.
fn stable_name(frame: &Frame) -> (String, String) {
    let file =
        frame.file.as_ref().map(|file| file.path.rsplit(['/', '\\']).next().unwrap_or_default());
    (without_addresses(&frame.name), file.unwrap_or_default().to_owned())
}

impl Run {
    /// Whether its samples count events, such as allocations, and not time. A busy host does not
    /// add to those, so they need no correction for drift.
    pub fn is_counted(&self) -> bool {
        matches!(self.mode.as_deref(), Some("object" | "custom" | "retained"))
    }

    fn counts(&self, method: &(String, String)) -> Counts {
        self.methods.get(method).map(|row| row.counts).unwrap_or_default()
    }

    /// Its mode and interval, as in `cpu(1000)`.
    fn setting(&self) -> String {
        let interval = self.interval.map(|it| it.to_string()).unwrap_or_default();
        format!("{}({interval})", self.mode.as_deref().unwrap_or_default())
    }

    pub fn of(profile: &Profile) -> Self {
        let mut methods = grouped(profile, |frame| {
            let key = stable_name(frame);
            (key.clone(), ProfileRow { name: key.0, ..ProfileRow::of(frame) })
        });
        methods.retain(|_, row| row.counts != Counts::default());
        let chosen = methods.values().map(|row| row.counts.own).sum();
        let samples = if profile.chosen_by.is_some() { chosen } else { profile.samples };
        Self {
            mode: profile.mode.clone(),
            interval: profile.interval,
            origin: profile.origin.clone(),
            samples,
            methods,
        }
    }
}

/// Samples in each run, before and after.
type Series = [Vec<f64>; 2];

fn series(sides: [&[Run]; 2], value: impl Fn(&Run) -> u64) -> Series {
    sides.map(|side| side.iter().map(|run| value(run) as f64).collect())
}

fn means(series: &Series) -> [f64; 2] {
    [mean(&series[0]), mean(&series[1])]
}

impl ProfileComparison {
    /// The names of the methods whose own samples have this trend.
    pub fn with_trend(&self, trend: Trend) -> Vec<String> {
        self.names(|it| it.own.trend == trend)
    }

    /// The names of the methods that are in no sample after.
    pub fn vanished(&self) -> Vec<String> {
        self.names(|it| it.totals[1] == 0.0)
    }

    /// The names of the methods that were in no sample before.
    pub fn appeared(&self) -> Vec<String> {
        self.names(|it| it.totals[0] == 0.0)
    }

    fn names(&self, is_wanted: impl Fn(&MethodChange) -> bool) -> Vec<String> {
        self.rows.iter().filter(|it| is_wanted(it)).map(|it| it.row.name.clone()).collect()
    }

    /// Compares the runs before with those after. It fails if they differ in mode or interval.
    pub fn of(sides: [&[Run]; 2]) -> Result<Self> {
        check_alike(sides)?;
        let all_runs = || sides[1].iter().chain(sides[0]);
        let mut methods: BTreeMap<&(String, String), &ProfileRow> = BTreeMap::new();
        for (key, row) in all_runs().flat_map(|run| &run.methods) {
            methods.entry(key).or_insert(row);
        }
        let own: Vec<Series> =
            methods.keys().map(|key| series(sides, |run| run.counts(key).own)).collect();
        let whole = series(sides, |run| run.samples);
        let is_counted = all_runs().any(Run::is_counted);
        let tester = Tester {
            tests: own.iter().filter(|own| is_tested(own)).count().max(1) as f64,
            whole: mean(&whole[0]).max(mean(&whole[1])),
            is_exact: is_counted
                && all_runs().all(|run| run.interval.is_none_or(|interval| interval == 1)),
        };
        let has_several_runs = sides.iter().all(|side| side.len() > 1);
        let (changes, drift) = if is_counted || !has_several_runs {
            (own.iter().map(|own| tester.judge(own, None)).collect(), 1.0)
        } else {
            tester.judge_against_yardstick(&own)
        };
        let mut rows = Vec::new();
        for ((key, row), own) in methods.into_iter().zip(changes) {
            let totals = means(&series(sides, |run| run.counts(key).total));
            rows.push(MethodChange { row: row.clone(), totals, own });
        }
        let shift = |means: [f64; 2]| (means[1] - drift * means[0]).abs();
        rows.order_by(|a, b| {
            let rank = |it: &MethodChange| it.own.trend.min(Trend::Unsure);
            (rank(a).cmp(&rank(b)))
                .then(shift(b.own.means).total_cmp(&shift(a.own.means)))
                .then(shift(b.totals).total_cmp(&shift(a.totals)))
        });
        let whole = Tester { tests: 1.0, ..tester }.judge(&whole, None);
        let mut notes = Vec::new();
        if !has_several_runs && !tester.is_exact {
            notes.push("one run a side cannot tell a change from noise; take five of each, in turn, and name them with --before and --after".to_owned());
        } else if whole.trend <= Trend::Faster
            && rows.iter().all(|row| row.own.trend != whole.trend)
        {
            notes.push(format!("the runs are {} as a whole, but no method stands out: another host or workload, or a change spread over all", whole.trend.name()));
        }
        Ok(Self { runs: sides.map(<[Run]>::len), rows, whole, drift, notes })
    }
}

/// Refuses runs that differ in mode or interval.
pub fn check_alike(sides: [&[Run]; 2]) -> Result<()> {
    let mut known = sides.into_iter().flatten().filter(|run| run.mode.is_some());
    let Some(first) = known.next() else { return Ok(()) };
    known.find(|run| (&run.mode, run.interval) != (&first.mode, first.interval)).map_or(Ok(()), |other| {
        let problem = format!("its mode and interval are {}, but those of {} are {}; such samples cannot be compared, so profile both alike", other.setting(), first.origin, first.setting());
        Err(Error::input(&other.origin, problem))
    })
}

fn is_tested(own: &Series) -> bool {
    own.iter().any(|side| mean(side) >= FEWEST_TESTED)
}

/// The settings that the tests of all methods in one comparison share.
#[derive(Clone, Copy)]
struct Tester {
    /// How many methods are tested. The chance of a false alarm is divided among them.
    tests: f64,
    /// The samples of a mean run, on the side that has more.
    whole: f64,
    /// Whether every event was counted, so that a run has no sampling error.
    is_exact: bool,
}

impl Tester {
    /// Judges each method against the yardstick, from which the method's own samples are first
    /// taken out. Also returns the drift.
    fn judge_against_yardstick(&self, own: &[Series]) -> (Vec<Change>, f64) {
        let Some(first) = own.first() else { return (Vec::new(), 1.0) };
        let typical = typical_ratio(own);
        let mut yardstick = first.clone().map(|side| vec![0.0; side.len()]);
        for own in own.iter().filter(|own| !stands_out(own, typical)) {
            yardstick = plus(yardstick, 1.0, own);
        }
        let changes = own.iter().map(|own| {
            let others =
                plus(yardstick.clone(), if stands_out(own, typical) { 0.0 } else { -1.0 }, own);
            self.judge(own, Some(&others).filter(|others| self.is_usable(others)))
        });
        let [before, after] = means(&yardstick);
        (changes.collect(), if self.is_usable(&yardstick) { after / before } else { 1.0 })
    }

    /// Whether the yardstick has samples in every run, and enough of them to measure by.
    fn is_usable(&self, yardstick: &Series) -> bool {
        yardstick.iter().flatten().all(|&it| it >= 1.0)
            && yardstick.iter().all(|side| mean(side) >= SMALLEST_YARDSTICK * self.whole)
    }

    /// Tests whether one method changed: whether the logarithm of `own` divided by `yardstick`
    /// differs between the sides. Without a yardstick, the samples are compared as they are.
    fn judge(&self, own: &Series, yardstick: Option<&Series>) -> Change {
        let means = means(own);
        let drift = yardstick.map_or(1.0, |it| mean(&it[1]) / mean(&it[0]));
        let size = (means[0] > 0.0).then(|| means[1] / (drift * means[0]) - 1.0);
        let logs = [0, 1].map(|side| {
            let unit = |run: usize| yardstick.map_or(1.0, |it| it[side][run]);
            Vec::from_iter(
                own[side].iter().enumerate().map(|(run, own)| ((own + 0.5) / unit(run)).ln()),
            )
        });
        // A count of n random samples has a logarithm whose variance is about 1/n, even on a quiet
        // host.
        let floors = [0, 1].map(|side| match self.is_exact {
            true => Floor { variance: 1e-9, dominates: false },
            false => Floor {
                variance: 1.0 / (means[side] + 1.0)
                    + yardstick.map_or(0.0, |it| 1.0 / mean(&it[side])),
                dominates: means[side] < FEWEST_TESTED,
            },
        });
        let test = Welch::test([&logs[0], &logs[1]], floors).filter(|_| is_tested(own));
        let interval = test.map(|test| test.interval(ALPHA / self.tests).map(f64::exp_m1));
        let gain = means[1] - drift * means[0];
        let is_certain =
            interval.map_or(self.is_exact && is_tested(own), |[low, high]| low > 0.0 || high < 0.0);
        let widest = interval.map(|[low, high]| low.abs().max(high.abs()));
        let has_changed = is_certain && size.is_none_or(|size| size.abs() >= NEGLIGIBLE);
        let trend = match has_changed {
            true if gain > 0.0 => Trend::Slower,
            true => Trend::Faster,
            _ if is_certain || own[0] == own[1] || widest.is_some_and(|it| it <= SAME_WITHIN) => {
                Trend::Same
            }
            // Whatever happened to it, it is too small to matter.
            _ if means[0].max(means[1]) * widest.unwrap_or(1.0) <= NEGLIGIBLE * self.whole => {
                Trend::Same
            }
            _ => Trend::Unsure,
        };
        let p_value = test.map(|test| (test.p_value() * self.tests).min(1.0));
        Change { means, trend, size, interval: interval.filter(|_| size.is_some()), p_value }
    }
}

/// `sum + factor * more`, run by run.
fn plus(mut sum: Series, factor: f64, more: &Series) -> Series {
    for (sum, more) in sum.iter_mut().flatten().zip(more.iter().flatten()) {
        *sum += factor * more;
    }
    sum
}

/// Whether a method is kept out of the yardstick: its change differs from the `typical` ratio by
/// more than 5%, and by more than three standard deviations.
fn stands_out(own: &Series, typical: f64) -> bool {
    let (expected, after) = (typical * mean(&own[0]), mean(&own[1]));
    let variance = (expected + 1.0) / own[0].len() as f64 + (after + 1.0) / own[1].len() as f64;
    (after - expected).abs() > (3.0 * variance.sqrt()).max(0.05 * expected)
}

/// The weighted median, over the methods, of samples after divided by samples before. Each method
/// weighs the square root of its samples, so that one big method cannot outvote the rest.
fn typical_ratio(own: &[Series]) -> f64 {
    let means = own.iter().map(means).filter(|[before, after]| before.min(*after) > 0.0);
    let mut ratios: Vec<(f64, f64)> =
        means.map(|[before, after]| (after / before, before.min(after).sqrt())).collect();
    // The ratio 1, for no change, gets a vote too, as big as the biggest method's.
    ratios.push((1.0, ratios.iter().map(|it| it.1).fold(0.0, f64::max)));
    ratios.order_by(|a, b| a.0.total_cmp(&b.0));
    let mut left = ratios.iter().map(|it| it.1).sum::<f64>() / 2.0;
    for (ratio, weight) in ratios {
        left -= weight;
        if left <= 0.0 {
            return ratio;
        }
    }
    1.0
}
