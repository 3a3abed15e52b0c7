//! Time. It is the application's work where a recording knows that. Generations alone are no clock,
//! since collections also run in an idle process, and come faster or slower as the heap changes.

use crate::analysis::leaks::facts::{Births, DumpFacts, Facts, History};
use crate::analysis::thresholds::{LEAST_CHANGE, LEAST_WORK, SHORT_INTERVAL};

/// Says when each generation began, in a unit of its own.
pub struct Clock {
    /// Generations and their beginnings, both ascending. Between two, time passes evenly.
    knots: Vec<(f64, f64)>,
    /// The last generation that counts.
    pub end: u32,
    /// Whether a unit is a generation.
    pub counts_generations: bool,
}

impl Clock {
    /// The best clock for the ages, and another that must not contradict it.
    pub fn for_ages(facts: &Facts, history: &History) -> (Self, Option<Self>) {
        match Self::by_work(facts) {
            Some(work) => (work, None),
            None => (Self::by_generations(history), Some(Self::by_busy_generations(history))),
        }
    }

    pub fn by_generations(history: &History) -> Self {
        let last = f64::from(history.end) + 1.0;
        Self { knots: vec![(0.0, 0.0), (last, last)], end: history.end, counts_generations: true }
    }

    /// Only those that left an object behind, which a collection without work does not.
    fn by_busy_generations(history: &History) -> Self {
        let mut knots = vec![(0.0, 0.0)];
        for (rank, &(generation, _)) in history.survivors.between(0, history.end).iter().enumerate()
        {
            let (generation, rank) = (f64::from(generation), rank as f64);
            knots.extend([(generation, rank), (generation + 1.0, rank + 1.0)]);
        }
        Self { knots, end: history.end, counts_generations: true }
    }

    fn by_work(facts: &Facts) -> Option<Self> {
        let (log, last) = (&facts.log.as_ref()?.work, facts.dumps.last()?);
        let (end, done) = (last.generation?, last.work?);
        let known = log
            .iter()
            .filter(|it| it.0 <= end && it.1 <= done)
            .map(|it| (it.0.into(), it.1 as f64));
        let knots = Vec::from_iter(
            [(0.0, 0.0)].into_iter().chain(known).chain([(f64::from(end) + 1.0, done as f64)]),
        );
        // A log of a few samples says too little about the generations between them.
        (knots.len() >= 6).then_some(Self { knots, end, counts_generations: false })
    }

    pub fn start_of(&self, generation: u32) -> f64 {
        self.at(generation.into())
    }

    pub fn end_of(&self, generation: u32) -> f64 {
        self.at(f64::from(generation) + 1.0)
    }

    pub fn now(&self) -> f64 {
        self.end_of(self.end)
    }

    fn at(&self, generation: f64) -> f64 {
        let next = self.knots.partition_point(|knot| knot.0 <= generation).max(1);
        let (from, since) = self.knots[next - 1];
        self.knots.get(next).map_or(since, |&(to, until)| {
            since + (until - since) * (generation - from) / (to - from)
        })
    }

    /// How many generations count from `first` on.
    pub fn generations_from(&self, first: u32) -> f64 {
        if self.counts_generations {
            self.now() - self.start_of(first)
        } else {
            f64::from(self.end - first) + 1.0
        }
    }

    /// The births in each of `parts` equal parts of the time from generation `first` on. A
    /// generation that straddles two parts is shared between them.
    pub fn spread(&self, births: &Births, first: u32, parts: usize) -> Vec<f64> {
        let (start, mut spread) = (self.start_of(first), vec![0.0; parts]);
        let part = ((self.now() - start) / parts as f64).max(f64::MIN_POSITIVE);
        for &(generation, count) in births.between(first, self.end) {
            let (from, to) = (
                (self.start_of(generation) - start) / part,
                (self.end_of(generation) - start) / part,
            );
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

/// The dumps that are apart in time, each as its index and its moment.
pub type Moments = Vec<(usize, f64)>;

/// The work of each interval, if a recording gave it.
pub fn work_between(facts: &Facts) -> Option<Vec<u64>> {
    facts.dumps.windows(2).map(|pair| pair[1].work?.checked_sub(pair[0].work?)).collect()
}

/// The best clock for a holder with these `sizes`, and others that must not contradict it. Without
/// a recording, the process is taken to have done as much in each interval in which it did anything.
pub fn for_sizes(facts: &Facts, sizes: &[u64]) -> (Moments, Vec<Moments>) {
    let work = work_between(facts);
    let has_worked = |interval: usize| {
        sizes[interval + 1] > sizes[interval]
            || work
                .as_ref()
                .map_or(facts.dumps[interval + 1].changed_objects >= LEAST_CHANGE, |work| {
                    work[interval] >= LEAST_WORK
                })
    };
    let by_dumps = moments((0..sizes.len() - 1).map(|it| f64::from(u8::from(has_worked(it)))), 1.0);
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

/// By the requests and jobs that have run, or where there are none by the seconds. Only a recording has either.
pub fn by_runs_or_time(facts: &Facts) -> Option<Moments> {
    let by = |clock: fn(&DumpFacts) -> Option<f64>| {
        let lengths = facts.dumps.windows(2).map(|pair| Some(clock(&pair[1])? - clock(&pair[0])?));
        let lengths: Vec<f64> = lengths.collect::<Option<_>>()?;
        let longest = lengths.iter().copied().fold(0.0, f64::max);
        (longest > 0.0).then(|| moments(lengths.into_iter(), longest / SHORT_INTERVAL))
    };
    by(|dump| dump.runs.map(|it| it as f64)).or_else(|| by(|dump| dump.seconds))
}

/// Of dumps that are less than `least` apart, the later stands for both.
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
