//! Reads the log of the gc_tracer gem: a header, then a row for each event of the collector.

use super::{Format, GcLog, LineReader, Sample, setter};

pub const FORMAT: Format = Format {
    recognises: |head| head.lines().any(is_header),
    new_reader: || Box::<Tracer>::default(),
};

/// `tick` is Unix microseconds unless the log was set otherwise. These are the years 2001 to 2286.
const CLOCK: std::ops::Range<u64> = 1_000_000_000_000_000..10_000_000_000_000_000;

#[derive(Default)]
struct Tracer {
    columns: Vec<String>,
    /// When the collector last stopped the program.
    entered: Option<f64>,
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
    fn line(&mut self, text: &str, is_whole: bool, log: &mut GcLog) -> bool {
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
            let Some(set) = setter(name) else { continue };
            let Some(value) = count(value) else { return false };
            set(&mut sample, value);
        }
        match cell("type").unwrap_or_default() {
            "enter" => self.entered = sample.seconds,
            "exit" => log.pauses.extend(
                self.entered.take().zip(sample.seconds).map(|(from, to)| 1e3 * (to - from)),
            ),
            "end_mark" => log.note_cause(cell("gc_by"), cell("major_by")),
            "start" | "newobj" | "freeobj" => {}
            _ => log.samples.push(sample),
        }
        true
    }
}
