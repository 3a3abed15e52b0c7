//! Finds the methods that got slower or faster between two sets of runs, called sides: before and
//! after. `docs/reference/profiles.md` explains the test.
//!
//! A busy host adds samples to every method. So a method is measured against a yardstick: the summed
//! samples of the methods that did not change. The yardstick's own change is called the drift.

use std::collections::BTreeMap;

use super::top::{ProfileRow, grouped};
use super::welch::{Floor, Welch, mean};
use crate::profile::{Counts, Frame, Profile};
use crate::ruby::without_addresses;
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

/// The chance that any unchanged method of a comparison is called slower or faster.
const ALPHA: f64 = 0.05;
/// Methods with fewer samples a run are not tested, which leaves more power for the others.
const FEWEST_TESTED: f64 = 5.0;
/// Smaller changes than this, of a method or of the whole, are no change.
const NEGLIGIBLE: f64 = 0.02;
/// A method whose interval lies within this is the same.
const SAME_WITHIN: f64 = 0.15;
/// The other methods are a yardstick only if they have this share of the samples.
const SMALLEST_YARDSTICK: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trend {
    Slower,
    Faster,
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
    pub origin: String,
    pub samples: u64,
    /// By `lasting_name`.
    pub methods: BTreeMap<(String, String), ProfileRow>,
}

#[derive(Debug)]
pub struct ProfileComparison {
    pub runs: [usize; 2],
    /// Slower ones first, then by the size of the change.
    pub rows: Vec<MethodChange>,
    /// Of all samples, as counted.
    pub whole: Change,
    /// How many samples the unchanged methods have after, for each one before.
    pub drift: f64,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct MethodChange {
    pub row: ProfileRow,
    /// Mean total samples, before and after.
    pub totals: [f64; 2],
    pub own: Change,
}

#[derive(Clone, Copy, Debug)]
pub struct Change {
    /// Mean samples, before and after.
    pub means: [f64; 2],
    pub trend: Trend,
    /// As a fraction of before, without the drift. `None` if there was nothing before.
    pub size: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Corrected for the number of methods.
    pub p_value: Option<f64>,
}

/// A method's name and file as they also read in another process, directory and gem version.
fn lasting_name(frame: &Frame) -> (String, String) {
    let file =
        frame.file.as_ref().map(|file| file.path.rsplit(['/', '\\']).next().unwrap_or_default());
    (without_addresses(&frame.name), file.unwrap_or_default().to_owned())
}

impl Run {
    /// Whether its samples are of events, which a busy host does not multiply.
    pub fn is_counted(&self) -> bool {
        matches!(self.mode.as_deref(), Some("object" | "custom" | "retained"))
    }

    fn counts(&self, method: &(String, String)) -> Counts {
        self.methods.get(method).map(|row| row.counts).unwrap_or_default()
    }

    /// `cpu(1000)`
    fn setting(&self) -> String {
        let interval = self.interval.map(|it| it.to_string()).unwrap_or_default();
        format!("{}({interval})", self.mode.as_deref().unwrap_or_default())
    }

    pub fn of(profile: &Profile) -> Self {
        let mut methods = grouped(profile, |frame| {
            let key = lasting_name(frame);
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
        let has_runs = sides.iter().all(|side| side.len() > 1);
        let (changes, drift) = if is_counted || !has_runs {
            (own.iter().map(|own| tester.judge(own, None)).collect(), 1.0)
        } else {
            tester.against_one_another(&own)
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
        if !has_runs && !tester.is_exact {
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

#[derive(Clone, Copy)]
struct Tester {
    /// How many methods are tested. The chance of a false alarm is divided among them.
    tests: f64,
    /// The samples of a run.
    whole: f64,
    /// Whether every event was counted, so that a run has no sampling error.
    is_exact: bool,
}

impl Tester {
    /// Judges each method against the yardstick, less its own part in that. Also returns the drift.
    fn against_one_another(&self, own: &[Series]) -> (Vec<Change>, f64) {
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

    fn is_usable(&self, yardstick: &Series) -> bool {
        yardstick.iter().flatten().all(|&it| it >= 1.0)
            && yardstick.iter().all(|side| mean(side) >= SMALLEST_YARDSTICK * self.whole)
    }

    /// Tests whether the logarithm of `own` over `yardstick` differs between the sides.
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
        // Counting samples alone gives a logarithm this much variance.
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

/// Whether a method is further from the `typical` change than 5%, and than chance would put it.
fn stands_out(own: &Series, typical: f64) -> bool {
    let (expected, after) = (typical * mean(&own[0]), mean(&own[1]));
    let variance = (expected + 1.0) / own[0].len() as f64 + (after + 1.0) / own[1].len() as f64;
    (after - expected).abs() > (3.0 * variance.sqrt()).max(0.05 * expected)
}

/// The median of after over before. A big method weighs more, but not enough to outvote the rest.
fn typical_ratio(own: &[Series]) -> f64 {
    let means = own.iter().map(means).filter(|[before, after]| before.min(*after) > 0.0);
    let mut ratios: Vec<(f64, f64)> =
        means.map(|[before, after]| (after / before, before.min(after).sqrt())).collect();
    // No change at all gets a vote too, as big as the biggest method's.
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
