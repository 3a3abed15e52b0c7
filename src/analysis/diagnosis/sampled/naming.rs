//! Finds the lines and the request or job behind each cause, in a process where the sampler ran.
//! The sampler knows who allocated the memory, so the guesses of `culprit` are not used for it.

use std::cmp::Reverse;

use super::{LEEWAY_SECONDS, judged_period, snapshot_with};
use crate::analysis::diagnosis::culprit::{Culprit, Outcome, Spot};
use crate::analysis::diagnosis::{CauseKind, Kind, ProcessDiagnosis};
use crate::analysis::sampled::{self, Line};
use crate::analysis::thresholds::MAIN_SHARE;
use crate::memory_log::Sample;
use crate::recording::{Moment, Origin, RecordedProcess, Sampled, WorkTotals};
use crate::ruby::Sources;
use crate::util::order::Ordered;
use crate::util::units;

/// A rise is taken to begin at the last sample that had no more than this share of it.
const RISE_START_SHARE: f64 = 0.1;
/// A line is listed for the peak only if it has at least the peak's bytes divided by this.
const PEAK_LINE_DIVISOR: u64 = 100;
const MOST_PEAK_LINES: usize = 20;
const MOST_CAUSE_LINES: usize = 3;
/// Stands in place of a library's name for C memory that Ruby itself leaks.
pub const RUBY_ITSELF: &str = "ruby";

/// What was live when the sampler found the most memory.
#[derive(Debug)]
pub struct Peak {
    /// The total that the samples account for, including lines too small to be listed.
    pub bytes: u64,
    /// When that was, in Unix milliseconds.
    pub time_ms: u64,
    /// The highest RSS of the process itself, without the forks that it made for jobs.
    pub rss_bytes: Option<u64>,
    /// The lines that had allocated that memory, the biggest first.
    pub lines: Vec<Line>,
}

/// Answers questions about the sampler's data on one process.
struct SampledProcess<'a> {
    process: &'a RecordedProcess,
    sampled: &'a Sampled,
    sources: &'a Sources<'a>,
}

impl ProcessDiagnosis {
    /// Adds the sampler's lines to the causes, the spike and the kill, and fills in `peak`. It also
    /// replaces each request's or job's growth with what it held at the peak.
    pub(in crate::analysis::diagnosis) fn name_by_samples(
        &mut self,
        process: &RecordedProcess,
        sampled: &Sampled,
        sources: &Sources<'_>,
    ) {
        let sampler = SampledProcess { process, sampled, sources };
        let leaked = self
            .causes
            .iter()
            .filter(|it| it.kind() == CauseKind::Leak)
            .map(|it| it.finding.bytes)
            .sum();
        for cause in &mut self.causes {
            cause.culprits.iter_mut().for_each(|it| sampler.name(it));
            cause.lines = match cause.kind() {
                CauseKind::Native => sampler.leaking_in_c(cause.finding.bytes, leaked),
                CauseKind::Fragmentation => sampler.freed_since_peak(cause.finding.bytes),
                _ => Vec::new(),
            };
        }
        self.spike.iter_mut().for_each(|it| sampler.name(it));
        let mut culprits = self.causes.iter().flat_map(|it| &it.culprits);
        if let Some((kill, culprit)) =
            self.kill.as_mut().zip(culprits.find(|it| sampler.ends_in_kill(it)))
        {
            kill.line.clone_from(&culprit.line);
            kill.work = culprit.work.clone().map(|it| it.0).or(kill.work.take());
        }
        self.name_unexplained(&sampler);
        let by_work = sampled::bytes_by_work(&sampled.peak);
        // A run is counted when it ends, so one that the kill cut off may have no totals yet.
        for &name in by_work.keys().filter(|_| process.work.forks.count == 0) {
            if self.work.iter().all(|it| it.name != name) {
                self.work.push(WorkTotals { name: name.to_owned(), ..WorkTotals::default() });
            }
        }
        for unit in self.work.iter_mut().filter(|_| process.work.forks.count == 0) {
            unit.grew_bytes = by_work.get(unit.name.as_str()).copied().unwrap_or(0);
        }
        self.work.order_by_key(|it| Reverse(it.grew_bytes));
        let mut peak = sampler.peak();
        // The samples alone cannot tell a leak in Ruby itself from the contents of objects. Where a
        // cause has made that distinction for a line, show it at the peak too.
        for leaking in self.causes.iter().flat_map(|it| &it.lines) {
            let same = peak
                .lines
                .iter_mut()
                .filter(|it| it.place == leaking.place && it.library.is_none());
            same.for_each(|it| it.library.clone_from(&leaking.library));
        }
        self.peak = Some(peak);
    }

    /// Where no rule can say why memory grows, adds the line that allocated most of what is live to
    /// the evidence, and to the kill. That line must have at least half of the unexplained bytes.
    fn name_unexplained(&mut self, sampler: &SampledProcess<'_>) -> Option<()> {
        let unexplained = self.lives.first()?.judgement.findings.unexplained?;
        let lines = sampled::lines(&sampler.sampled.end, sampler.sources, |it, _| !it.is_garbage);
        let line = lines
            .into_iter()
            .next()
            .filter(|it| 2 * it.bytes >= unexplained.bytes && self.kind == Kind::Growth)?;
        let place = line.place?;
        self.evidence.push(format!(
            "{} of what is live was allocated at {}",
            units::bytes(line.bytes),
            place.site
        ));
        self.kill.as_mut()?.line.get_or_insert(Spot { place, is_near: false });
        Some(())
    }
}

impl SampledProcess<'_> {
    fn peak(&self) -> Peak {
        let Moment { time_ms, .. } = self.sampled.peak;
        let (bytes, lines) = (
            self.sampled.peak.bytes(),
            sampled::lines(&self.sampled.peak, self.sources, |_, _| true),
        );
        let lines = lines
            .into_iter()
            .filter(|it| it.bytes >= bytes / PEAK_LINE_DIVISOR)
            .take(MOST_PEAK_LINES);
        let rss_bytes = self.process.samples().iter().filter_map(Sample::highest_rss).max();
        Peak { bytes, time_ms, rss_bytes, lines: lines.map(|it| self.quoted(it)).collect() }
    }

    /// Adds the source text to a line and its callers.
    fn quoted(&self, line: Line) -> Line {
        Line {
            place: line.place.as_ref().map(|it| it.quoted(self.sources)),
            callers: line.callers.iter().map(|it| it.quoted(self.sources)).collect(),
            ..line
        }
    }

    /// Whether the process was killed during this rise, or just after it.
    fn ends_in_kill(&self, culprit: &Culprit) -> bool {
        let killed = self.process.last_seen_ms() as f64 / 1e3;
        let is_late = culprit.time.is_some_and(|it| killed - it <= 2.0 * LEEWAY_SECONDS);
        culprit.outcome == Outcome::Fatal || culprit.outcome == Outcome::Stayed && is_late
    }

    /// Blames a rise on the lines that allocated most during it, and on the request or job of the
    /// first. If no line has a large enough share of the rise, none is named.
    fn name(&self, culprit: &mut Culprit) {
        let mut lines = match culprit.outcome {
            Outcome::EndedWithFork => self.lines_in_fork(culprit),
            _ => self.lines_during(culprit),
        };
        lines.retain(|it| it.place.is_some() || it.library.is_some());
        let rise = self.rise_of(culprit);
        // Some garbage is always present, so it is blamed only if the kept memory is too little to
        // explain the rise.
        let is_kept = lines.iter().map(Line::kept_bytes).sum::<u64>() as f64 >= MAIN_SHARE * rise;
        let weigh = if is_kept { Line::kept_bytes } else { |it: &Line| it.bytes };
        lines.order_by_key(|it| Reverse(weigh(it)));
        let main = lines
            .into_iter()
            .take_while(|it| weigh(it) as f64 >= MAIN_SHARE * rise)
            .take(MOST_CAUSE_LINES);
        culprit.lines = main.map(|it| self.quoted(it)).collect();
        let first = culprit.lines.first();
        culprit.line =
            first.and_then(|it| it.place.clone()).map(|place| Spot { place, is_near: false });
        if first.is_some() || !matches!(culprit.outcome, Outcome::EndedWithFork | Outcome::Fatal) {
            let of_fork = culprit.work.take().filter(|_| culprit.outcome == Outcome::EndedWithFork);
            culprit.work = first.and_then(|it| Some((it.work.clone()?, None))).or(of_fork);
        }
    }

    /// The bytes by which memory rose. A spike's own `bytes` are the whole size of the process.
    fn rise_of(&self, culprit: &Culprit) -> f64 {
        let level =
            if culprit.outcome == Outcome::GivenBack { self.level_after(culprit) } else { 0.0 };
        culprit.bytes as f64 - level
    }

    /// The smallest size that the process had after the rise, in bytes.
    fn level_after(&self, culprit: &Culprit) -> f64 {
        let later = self.process.samples().iter().filter(|it| it.seconds > culprit.time);
        later.filter_map(Sample::own_bytes).min().unwrap_or(0) as f64
    }

    /// The lines that held memory at the peak of the fork in which the culprit's job ran.
    fn lines_in_fork(&self, culprit: &Culprit) -> Vec<Line> {
        let work = culprit.work.as_ref().map(|it| &it.0);
        let fork = self.process.work.forks.heaviest.iter().find(|it| it.work.as_ref() == work);
        fork.and_then(|it| it.peak.as_ref())
            .map(|it| sampled::lines(it, self.sources, |_, _| true))
            .unwrap_or_default()
    }

    /// The lines that allocated during the rise, from the snapshot in which most of that is still
    /// live.
    fn lines_during(&self, culprit: &Culprit) -> Vec<Line> {
        let Some(end) = culprit.time else { return Vec::new() };
        let span = self.start_of(culprit, end) - LEEWAY_SECONDS..=end + LEEWAY_SECONDS;
        let is_then = |time: u64| span.contains(&(time as f64));
        let bytes_then =
            |moment: &&Moment| moment.sites.iter().map(|it| it.bytes_born(is_then)).sum::<u64>();
        // A snapshot from before the rise cannot show it. For a fatal run, only the one at the kill
        // counts.
        let can_show_rise = |it: &&Moment| match culprit.outcome {
            Outcome::Fatal => std::ptr::eq(*it, &self.sampled.end),
            _ => it.time_ms as f64 / 1e3 >= span.start() + LEEWAY_SECONDS,
        };
        let fullest = self.sampled.moments().filter(can_show_rise).max_by_key(bytes_then);
        fullest
            .map(|it| sampled::lines(it, self.sources, |_, time| is_then(time)))
            .unwrap_or_default()
    }

    /// When the rise that ended at `end` began, in Unix seconds. A step knows its beginning. For
    /// the other rises it is the last time that memory was near the level from which they rose.
    fn start_of(&self, culprit: &Culprit, end: f64) -> f64 {
        let samples = self.process.samples();
        let before = &samples[..samples.partition_point(|it| it.seconds <= Some(end))];
        let base = match culprit.outcome {
            Outcome::Stayed => return end - (culprit.moments.1 - culprit.moments.0),
            Outcome::GivenBack | Outcome::Peak => self.level_after(culprit),
            _ => {
                before.last().and_then(Sample::own_bytes).unwrap_or(0).saturating_sub(culprit.bytes)
                    as f64
            }
        };
        let is_low = |bytes: u64| bytes as f64 <= base + RISE_START_SHARE * self.rise_of(culprit);
        before
            .iter()
            .rfind(|it| it.own_bytes().is_some_and(is_low))
            .and_then(|it| it.seconds)
            .unwrap_or(0.0)
    }

    /// The lines to blame for `bytes` of growing C memory. Those of libraries are preferred, and
    /// Ruby's own allocations are blamed only if there are none. `leaked_objects` is the size in
    /// bytes of the leaks that the dumps show.
    fn leaking_in_c(&self, bytes: u64, leaked_objects: u64) -> Vec<Line> {
        let by_libraries = self.steady_lines(bytes, |it| it.library.is_some());
        // What Ruby takes from malloc includes the contents of its objects. If objects are leaking,
        // that is what the samples would show, and not a leak in Ruby itself.
        if !by_libraries.is_empty() || leaked_objects as f64 >= MAIN_SHARE * bytes as f64 {
            return by_libraries;
        }
        let in_ruby = self.steady_lines(bytes, |it| it.library.is_none() && !it.is_pages);
        in_ruby.into_iter().map(|it| Line { library: Some(RUBY_ITSELF.to_owned()), ..it }).collect()
    }

    /// The lines to blame for `bytes` of fragmentation: each has freed at least half that much
    /// since the peak, so the free memory was probably theirs.
    fn freed_since_peak(&self, bytes: u64) -> Vec<Line> {
        let [at_peak, at_end] = [&self.sampled.peak, &self.sampled.end]
            .map(|it| sampled::lines(it, self.sources, |_, _| true));
        let left =
            |line: &Line| at_end.iter().find(|it| it.place == line.place).map_or(0, |it| it.bytes);
        let is_main =
            |it: &Line| it.place.is_some() && 2 * it.kept_bytes().saturating_sub(left(it)) >= bytes;
        at_peak
            .into_iter()
            .filter(is_main)
            .take(MOST_CAUSE_LINES)
            .map(|it| self.quoted(it))
            .collect()
    }

    /// The lines that leak steadily: each holds a large share of `bytes`, and allocated part of
    /// what it holds in both halves of the judged period.
    fn steady_lines(&self, bytes: u64, is_wanted: fn(&Origin) -> bool) -> Vec<Line> {
        let Some((warm, collected)) = judged_period(self.process) else { return Vec::new() };
        let moment = snapshot_with(self.sampled, is_wanted);
        let born = |from: f64, to: f64| {
            sampled::lines(moment, self.sources, |origin, time| {
                is_wanted(origin) && !origin.is_garbage && (from..=to).contains(&(time as f64))
            })
        };
        let middle = f64::midpoint(warm, collected);
        let halves = [born(warm, middle), born(middle, collected)];
        let is_steady = |line: &Line| {
            halves.iter().all(|half| {
                half.iter().any(|it| it.place == line.place && 8 * it.bytes >= line.bytes)
            })
        };
        let steady =
            Vec::from_iter(born(warm, collected).into_iter().filter(is_steady).map(|it| it.place));
        let whole = born(0.0, f64::INFINITY).into_iter().filter(|it| steady.contains(&it.place));
        let main = whole.take_while(|it| it.bytes as f64 >= MAIN_SHARE * bytes as f64);
        main.take(MOST_CAUSE_LINES).map(|it| self.quoted(it)).collect()
    }
}
