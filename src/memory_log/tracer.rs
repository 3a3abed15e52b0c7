//! Reads the log of the gc_tracer gem: a header, then a row for each event of the collector.

use super::collector::Collector;
use super::fields::setter;
use super::{Format, LineReader, Sample};

pub const FORMAT: Format =
    Format { recognises: |head| head.lines().any(is_header), read: Tracer::read };

/// `tick` is Unix microseconds unless the log was set to nanoseconds or cycles, and the file does not
/// say which. These are the years 2014, when the gem appeared, to 2049.
const CLOCK: std::ops::Range<u64> = 1_390_000_000_000_000..2_500_000_000_000_000;
/// No marking is this slow. It seems so where ticks are nanoseconds or cycles.
const SECONDS_A_SLOT: f64 = 1e-6;
const PAGE_BYTES: u64 = 4_096;

#[derive(Default)]
struct Tracer {
    columns: Vec<String>,
    /// When the collector last stopped the program.
    entered: Option<f64>,
    /// When the last collection began, and the least time for each live slot that a marking took.
    started: Option<f64>,
    quickest_marking: Option<f64>,
}

/// Tabs as written, or commas and semicolons after a spreadsheet.
fn cells(line: &str) -> Vec<&str> {
    let separator = ['\t', ';', ','].into_iter().find(|&it| line.contains(it)).unwrap_or('\t');
    line.split(separator).map(|cell| cell.trim().trim_matches('"')).collect()
}

/// A spreadsheet or a data frame may have saved it as `12.0` or `1.2E+01`. `12.000` could also be
/// twelve thousand.
fn count(cell: &str) -> Option<u64> {
    let is_count = |value: &f64| *value >= 0.0 && value.fract() == 0.0 && !cell.ends_with(".000");
    cell.parse().ok().or_else(|| cell.parse().ok().filter(is_count).map(|value| value as u64))
}

fn is_header(line: &str) -> bool {
    let cells = cells(line);
    ["type", "tick"].iter().all(|name| cells.iter().any(|cell| cell.eq_ignore_ascii_case(name)))
}

impl LineReader for Tracer {
    fn line(&mut self, text: &str, is_whole: bool, log: &mut Collector) -> bool {
        let log = log.process("");
        let row = cells(text);
        if is_header(text) {
            self.columns = row.iter().map(|name| name.to_lowercase()).collect();
            log.is_rss_peak = self.columns.iter().any(|name| name == "ru_maxrss");
            return true;
        }
        if self.columns.is_empty() || row.iter().all(|cell| cell.is_empty()) {
            return true;
        }
        // Every cell ends in a tab, so a row that is cut has fewer than the header.
        let needed =
            self.columns.iter().rposition(|name| !name.is_empty() || !is_whole).unwrap_or(0);
        if row.len() <= needed {
            return false;
        }
        let named = || self.columns.iter().zip(row.iter().copied());
        let cell = |name: &str| named().find(|(column, _)| *column == name).map(|(_, cell)| cell);
        let tick = cell("tick").and_then(count).filter(|tick| CLOCK.contains(tick));
        let mut sample =
            Sample { seconds: tick.map(|tick| tick as f64 / 1e6), ..Sample::default() };
        for (name, value) in named() {
            let set = match name.as_str() {
                "time" => |sample: &mut Sample, ms| sample.gc_ms = Some(ms as f64),
                "ru_maxrss" => |sample: &mut Sample, most| sample.rss_bytes = Some(most),
                _ => match setter(name) {
                    Some(set) => set,
                    None => continue,
                },
            };
            let Some(value) = count(value) else { return false };
            set(&mut sample, value);
        }
        match cell("type").unwrap_or_default() {
            "enter" => self.entered = sample.seconds,
            "exit" => log.pauses.extend(
                self.entered.take().zip(sample.seconds).map(|(from, to)| 1e3 * (to - from)),
            ),
            "end_mark" => {
                log.note_cause(cell("gc_by"), cell("major_by"));
                let marking = self.started.take().zip(sample.seconds).zip(sample.live_slots);
                let each = marking.map(|((from, to), slots)| (to - from) / slots as f64);
                self.quickest_marking =
                    each.into_iter().chain(self.quickest_marking).reduce(f64::min);
            }
            "start" => self.started = sample.seconds,
            "newobj" | "freeobj" => {}
            _ => log.samples.push(sample),
        }
        true
    }

    fn finish(&mut self, collector: &mut Collector) {
        let chosen_unit = collector.options.unit_bytes;
        let log = collector.process("");
        // `ru_maxrss` is in KiB on Linux, and in bytes on macOS, where it is whole pages.
        let is_bytes = log
            .samples
            .iter()
            .filter_map(|it| it.rss_bytes)
            .all(|it| it % PAGE_BYTES == 0 && it > 1 << 21);
        let unit = chosen_unit.unwrap_or(if is_bytes { 1 } else { 1 << 10 });
        let is_clock = self.quickest_marking.is_none_or(|it| it < SECONDS_A_SLOT);
        for sample in &mut log.samples {
            sample.rss_bytes = sample.rss_bytes.map(|it| it.saturating_mul(unit));
            sample.seconds = sample.seconds.filter(|_| is_clock);
        }
        log.pauses.retain(|_| is_clock);
    }
}
