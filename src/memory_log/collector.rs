//! Gathers the samples of any format by process, and then settles their unit and their order.

use rustc_hash::FxHashMap;

use super::fields::{Measure, Quantity};
use super::{LogOptions, MemoryLog, ProcessLog, Sample};
use crate::input::Reading;
use crate::util::units;

const MOST_PROCESSES: usize = 10_000;
/// No Ruby process is smaller, and few are 1,024 times as big. So only one unit fits.
const SMALLEST_PROCESS: f64 = 12e6;
/// Until the unit is known, `rss_bytes` counts this many for each 1 in the log, which keeps fractions.
const UNSETTLED: f64 = 1024.0;
const NOTHING: &str = "found neither memory nor GC counters. Logs with RSS as CSV, JSON lines or key=value are read, \
    and Heroku's, Prometheus's, pidstat's, gc_tracer's, GC::Profiler's and lines of GC.stat; \
    if the memory has an unusual name, give it with --column";

pub struct Collector {
    pub options: LogOptions,
    pub reading: Reading,
    pub notes: Vec<String>,
    /// Why the log cannot be judged, which counts only if `is_refused` or nothing else was found.
    problem: Option<String>,
    is_refused: bool,
    series: Vec<Series>,
    places: FxHashMap<String, usize>,
    latest: usize,
}

#[derive(Default)]
struct Series {
    log: ProcessLog,
    /// The best that it has had. Values of any other are left out.
    measure: Option<Measure>,
    /// The samples whose memory came without a unit.
    unsettled: Vec<usize>,
    zeros: usize,
}

impl Collector {
    pub fn new(path: &str, options: &LogOptions) -> Self {
        Self {
            options: options.clone(),
            reading: Reading::new(path),
            notes: Vec::new(),
            problem: None,
            is_refused: false,
            series: Vec::new(),
            places: FxHashMap::default(),
            latest: 0,
        }
    }

    pub fn refuse(&mut self, problem: String) {
        if !std::mem::replace(&mut self.is_refused, true) {
            self.problem = Some(problem);
        }
    }

    /// For a name that says so. Another may still have the sizes.
    pub fn note_changes(&mut self, name: &str) {
        self.problem.get_or_insert_with(|| of_changes(&format!("`{name}` is")));
    }

    pub fn refuse_negative(&mut self) {
        self.refuse(of_changes("it has negative values, so it is"));
    }

    fn series(&mut self, name: &str) -> &mut Series {
        if self.series.get(self.latest).is_none_or(|it| it.log.name != name) {
            self.latest = self.places.get(name).copied().unwrap_or(self.series.len());
        }
        if self.latest == MOST_PROCESSES {
            self.refuse("it names over 10,000 processes; keep the lines of fewer".to_owned());
            self.latest = 0;
        } else if self.latest == self.series.len() {
            self.places.insert(name.to_owned(), self.latest);
            let log = ProcessLog { name: name.to_owned(), ..ProcessLog::default() };
            self.series.push(Series { log, ..Series::default() });
        }
        &mut self.series[self.latest]
    }

    pub fn process(&mut self, name: &str) -> &mut ProcessLog {
        &mut self.series(name).log
    }

    pub fn add(&mut self, name: &str, mut sample: Sample, memory: Option<(Measure, Quantity)>) {
        if memory.is_some_and(|it| it.1.number < 0.0) {
            return self.refuse_negative();
        }
        let chosen_unit = self.options.unit_bytes;
        let series = self.series(name);
        if let Some((measure, quantity)) = memory.filter(|it| series.admits(it.0)) {
            let unit = chosen_unit.or(quantity.unit_bytes);
            series.log.is_rss_peak = measure == Measure::Peak;
            if quantity.number == 0.0 {
                series.zeros += 1;
            } else {
                let scale = unit.map_or(UNSETTLED, |it| it as f64);
                sample.rss_bytes = Some((quantity.number * scale).round() as u64);
                series.unsettled.extend(unit.is_none().then_some(series.log.samples.len()));
            }
        }
        if sample.rss_bytes.is_some() || sample.live_slots.is_some() {
            series.log.samples.push(sample);
        }
    }

    pub fn finish(mut self) -> Result<MemoryLog, String> {
        let count = |of: fn(&Series) -> usize| self.series.iter().map(of).sum::<usize>();
        if 2 * count(|it| it.zeros) > count(|it| it.log.samples.len()) {
            self.refuse(of_changes("its memory is often 0, so it seems to be"));
        }
        self.series.iter_mut().for_each(|it| it.log.samples.shrink_to_fit());
        self.series.retain(|it| !it.log.samples.is_empty());
        if self.is_refused || self.series.is_empty() {
            return Err(self.problem.unwrap_or_else(|| NOTHING.to_owned()));
        }
        self.settle_unit();
        let mut processes = Vec::from_iter(self.series.into_iter().map(|it| it.log));
        processes.iter_mut().for_each(|it| put_in_order(&mut it.samples));
        Ok(MemoryLog { processes, notes: self.notes, reading: self.reading })
    }

    /// Bytes, kilobytes, megabytes or gigabytes, which the size tells apart. A process is also never
    /// much smaller than its slots.
    fn settle_unit(&mut self) {
        let samples =
            self.series.iter().flat_map(|it| it.unsettled.iter().map(|&at| &it.log.samples[at]));
        let Some(biggest) = samples.max_by_key(|it| it.rss_bytes) else { return };
        let number = biggest.rss_bytes.unwrap_or(0) as f64 / UNSETTLED;
        let least = biggest.live_slots.map_or(SMALLEST_PROCESS, |live| 20.0 * live as f64);
        let power = (0..3).find(|&power| number * 1024f64.powi(power) >= least).unwrap_or(3);
        let unit = 1024f64.powi(power);
        if biggest.live_slots.is_none() && number < 20.0 * SMALLEST_PROCESS {
            self.notes.push(format!(
                "the log gives no unit, so {number} is taken as {}, which is {}; --unit sets another",
                ["bytes", "KiB", "MiB", "GiB"][power as usize],
                units::bytes((number * unit) as u64)
            ));
        }
        for Series { log, unsettled, .. } in &mut self.series {
            for &at in &*unsettled {
                let rss = &mut log.samples[at].rss_bytes;
                *rss = rss.map(|it| (it as f64 / UNSETTLED * unit) as u64);
            }
        }
    }
}

impl Series {
    fn admits(&mut self, measure: Measure) -> bool {
        if self.measure.is_none_or(|known| measure < known) {
            self.measure = Some(measure);
            self.unsettled.clear();
            self.log.samples.retain(|it| it.live_slots.is_some());
            self.log.samples.iter_mut().for_each(|it| it.rss_bytes = None);
        }
        self.measure == Some(measure)
    }
}

fn of_changes(subject: &str) -> String {
    format!(
        "{subject} a series of changes, not of sizes; log RSS itself, or name its column with --column"
    )
}

/// Exports can have the newest first. A recording is in order even if its clock was set back.
fn put_in_order(samples: &mut [Sample]) {
    let can_sort = samples.iter().all(|it| it.seconds.is_some() && it.work.is_none());
    if can_sort && !samples.is_sorted_by(|a, b| a.seconds <= b.seconds) {
        samples.sort_by(|a, b| a.seconds.unwrap_or(0.0).total_cmp(&b.seconds.unwrap_or(0.0)));
    }
}

impl ProcessLog {
    pub fn note_cause(&mut self, cause: Option<&str>, major_cause: Option<&str>) {
        const NO_CAUSE: [&str; 5] = ["", "0", "0.0", "nil", "null"];
        for (counts, cause) in [(&mut self.causes, cause), (&mut self.major_causes, major_cause)] {
            if let Some(cause) = cause.filter(|cause| !NO_CAUSE.contains(cause)) {
                *counts.entry(cause.to_owned()).or_default() += 1;
            }
        }
    }
}
