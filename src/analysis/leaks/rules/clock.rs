//! Measures time for the other rules, which need it to tell steady growth from growth that slows.
//!
//! The best clock is the application's work, which only a recording knows. Generations are a poor
//! clock, since collections also run in an idle process, and come faster or slower as the heap
//! changes. The mere order of the dumps is a poor one too. So the rules often get a second clock,
//! and do not clear a holder that grows by that one.
//!
//! [`Clock`] dates generations for `ages`, and [`Moments`] date dumps for `sizes` and
//! `heap_growth`.

use crate::analysis::leaks::facts::{Births, DumpFacts, Facts, History};
use crate::analysis::thresholds::{LEAST_CHANGE, LEAST_WORK, SHORT_INTERVAL};

/// Converts generations to time. The unit is allocations or generations, depending on the clock.
pub struct Clock {
    /// Pairs of a generation and the time at which it began, both ascending. Between two pairs,
    /// time is taken to pass evenly.
    known_starts: Vec<(f64, f64)>,
    /// The last generation that is judged.
    pub end: u32,
    /// Whether the unit of time is a generation, as opposed to an allocation.
    pub counts_generations: bool,
}

impl Clock {
    /// The best clock for the members' ages, and a second one to check it with if work was not
    /// recorded.
    pub fn for_ages(facts: &Facts, history: &History) -> (Self, Option<Self>) {
        match Self::by_work(facts) {
            Some(work) => (work, None),
            None => (Self::by_generations(history), Some(Self::by_busy_generations(history))),
        }
    }

    /// A clock on which every generation takes one unit.
    pub fn by_generations(history: &History) -> Self {
        let last = f64::from(history.end) + 1.0;
        Self {
            known_starts: vec![(0.0, 0.0), (last, last)],
            end: history.end,
            counts_generations: true,
        }
    }

    /// A clock on which only generations with a survivor take time. A collection in an idle process
    /// leaves none.
    fn by_busy_generations(history: &History) -> Self {
        let mut known_starts = vec![(0.0, 0.0)];
        for (rank, &(generation, _)) in history.survivors.between(0, history.end).iter().enumerate()
        {
            let (generation, rank) = (f64::from(generation), rank as f64);
            known_starts.extend([(generation, rank), (generation + 1.0, rank + 1.0)]);
        }
        Self { known_starts, end: history.end, counts_generations: true }
    }

    /// A clock that counts the application's allocations. `None` without a recording's log.
    fn by_work(facts: &Facts) -> Option<Self> {
        let (log, last) = (&facts.log.as_ref()?.work, facts.dumps.last()?);
        let (end, done) = (last.generation?, last.work?);
        let known = log
            .iter()
            .filter(|it| it.0 <= end && it.1 <= done)
            .map(|it| (it.0.into(), it.1 as f64));
        let known_starts = Vec::from_iter(
            [(0.0, 0.0)].into_iter().chain(known).chain([(f64::from(end) + 1.0, done as f64)]),
        );
        // A log of a few samples says too little about the generations between them.
        (known_starts.len() >= 6).then_some(Self { known_starts, end, counts_generations: false })
    }

    pub fn start_of(&self, generation: u32) -> f64 {
        self.at(generation.into())
    }

    pub fn end_of(&self, generation: u32) -> f64 {
        self.at(f64::from(generation) + 1.0)
    }

    /// The end of the last generation that is judged.
    pub fn now(&self) -> f64 {
        self.end_of(self.end)
    }

    /// The time at which `generation` began, interpolated between the known starts.
    fn at(&self, generation: f64) -> f64 {
        let next = self.known_starts.partition_point(|knot| knot.0 <= generation).max(1);
        let (from, since) = self.known_starts[next - 1];
        self.known_starts.get(next).map_or(since, |&(to, until)| {
            since + (until - since) * (generation - from) / (to - from)
        })
    }

    /// How many generations there are from `first` until now. The clock of busy generations counts
    /// only those.
    pub fn generations_from(&self, first: u32) -> f64 {
        if self.counts_generations {
            self.now() - self.start_of(first)
        } else {
            f64::from(self.end - first) + 1.0
        }
    }

    /// Cuts the time from generation `first` until now into equal `parts`, and counts the births in
    /// each. A generation that straddles two parts is shared between them.
    pub fn spread(&self, births: &Births, first: u32, parts: usize) -> Vec<f64> {
        let (start, mut spread) = (self.start_of(first), vec![0.0; parts]);
        let part = ((self.now() - start) / parts as f64).max(f64::MIN_POSITIVE);
        for &(generation, count) in births.between(first, self.end) {
            let (from, to) = (
                (self.start_of(generation) - start) / part,
                (self.end_of(generation) - start) / part,
            );
            // A generation that took no time belongs wholly to the part in which it lies.
            if to <= from {
                spread[(from as usize).min(parts - 1)] += count as f64;
                continue;
            }
            for (index, sum) in spread.iter_mut().enumerate() {
                let overlap = to.min(index as f64 + 1.0) - from.max(index as f64);
                *sum += count as f64 * overlap.max(0.0) / (to - from);
            }
        }
        spread
    }
}

/// Pairs of a dump's index and its time, oldest first. Of dumps that are too close together to give
/// a rate, only the last is listed.
pub type Moments = Vec<(usize, f64)>;

/// The allocations in each interval between dumps. `None` unless a recording counted them.
pub fn work_between(facts: &Facts) -> Option<Vec<u64>> {
    facts.dumps.windows(2).map(|pair| pair[1].work?.checked_sub(pair[0].work?)).collect()
}

/// The best moments for the dumps of a holder with these `sizes`, and others to check them with.
/// `sizes` has one value for each dump, and must not be empty.
///
/// The best are by work, checked against evenly spaced dumps. Without a recording, the best are
/// evenly spaced, and are checked against generations if the dumps have those.
pub fn for_sizes(facts: &Facts, sizes: &[u64]) -> (Moments, Vec<Moments>) {
    let work = work_between(facts);
    let by_dumps = evenly_spaced(facts, work.as_deref(), sizes);
    if let Some(work) = &work {
        let least = work.iter().max().map_or(0.0, |&most| most as f64 / SHORT_INTERVAL);
        return (
            moments(work.iter().map(|&it| it as f64), least.max(LEAST_WORK as f64)),
            vec![by_dumps],
        );
    }
    let generations =
        facts.dumps.windows(2).map(|pair| pair[1].generation?.checked_sub(pair[0].generation?));
    let generations: Option<Vec<u32>> = generations.collect();
    (by_dumps, Vec::from_iter(generations.map(|it| moments(it.into_iter().map(f64::from), 1.0))))
}

/// Moments at which an interval takes one unit if the holder grew or the process did anything, and
/// else no time.
fn evenly_spaced(facts: &Facts, work: Option<&[u64]>, sizes: &[u64]) -> Moments {
    let lengths = (0..sizes.len() - 1).map(|interval| {
        let has_worked = sizes[interval + 1] > sizes[interval]
            || match work {
                Some(work) => work[interval] >= LEAST_WORK,
                None => facts.dumps[interval + 1].changed_objects >= LEAST_CHANGE,
            };
        f64::from(u8::from(has_worked))
    });
    moments(lengths, 1.0)
}

/// The dumps' moments by how many requests and jobs had run, or where none ran, by seconds. Only a
/// recording has either.
pub fn by_runs_or_time(facts: &Facts) -> Option<Moments> {
    by_counter(facts, |dump| dump.runs.map(|it| it as f64))
        .or_else(|| by_counter(facts, |dump| dump.seconds))
}

/// The dumps' moments by a `counter`. `None` if a dump lacks it, or it never advances.
fn by_counter(facts: &Facts, counter: fn(&DumpFacts) -> Option<f64>) -> Option<Moments> {
    let lengths = facts.dumps.windows(2).map(|pair| Some(counter(&pair[1])? - counter(&pair[0])?));
    let lengths: Vec<f64> = lengths.collect::<Option<_>>()?;
    let longest = lengths.iter().copied().fold(0.0, f64::max);
    (longest > 0.0).then(|| moments(lengths.into_iter(), longest / SHORT_INTERVAL))
}

/// Adds up the lengths of `intervals` to the time of each dump. Of dumps that are less than `least`
/// apart, the later stands for both.
fn moments(intervals: impl Iterator<Item = f64>, least: f64) -> Moments {
    let (mut moments, mut now, mut anchor) = (vec![(0, 0.0)], 0.0, 0.0);
    for (index, length) in (1..).zip(intervals) {
        now += length;
        if now - anchor < least {
            moments.pop();
        } else {
            anchor = now;
        }
        moments.push((index, now));
    }
    moments
}
