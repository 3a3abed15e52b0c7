//! Reads `pidstat -r`, and `ps` run again and again: columns between spaces, with RSS in KiB.

use super::clock::{Clock, EPOCH_LEAST};
use super::collector::Collector;
use super::fields::{Measure, Quantity};
use super::{Format, LineReader, Sample};

pub const FORMAT: Format = Format {
    recognises: |head| head.lines().any(|it| Columns::of(it).is_some()),
    read: Pidstat::read,
};

#[derive(Default)]
struct Pidstat {
    columns: Option<Columns>,
    clock: Clock,
    /// Of the last line that was only a time, as `date` writes one before `ps`.
    seconds: Option<f64>,
}

/// Counted from the first after the time.
#[derive(Clone, Copy)]
struct Columns {
    pid: Option<usize>,
    rss: usize,
    is_timed: bool,
}

impl Columns {
    fn of(line: &str) -> Option<Self> {
        let (time, names) = split_time(line.trim_start_matches(['#', ' ']));
        let place = |name: &str| names.split_whitespace().position(|it| it == name);
        let is_of_ps = place("PID").or(place("VSZ")).is_some() && !line.contains([',', ';', '\t']);
        Some(Self {
            pid: place("PID"),
            rss: place("RSS").filter(|_| is_of_ps)?,
            is_timed: !time.is_empty(),
        })
    }
}

/// A line's leading time, which can have several words, and the rest.
fn split_time(line: &str) -> (&str, &str) {
    let is_of_time = |word: &str| {
        ["Time", "AM", "PM"].contains(&word)
            || (word.starts_with(|it: char| it.is_ascii_digit()) && word.contains([':', '-']))
            || word.parse::<f64>().is_ok_and(|it| it >= EPOCH_LEAST)
    };
    let line = line.trim_start();
    let words =
        line.split_inclusive(' ').take_while(|it| it.trim().is_empty() || is_of_time(it.trim()));
    line.split_at(words.map(str::len).sum())
}

impl LineReader for Pidstat {
    fn line(&mut self, text: &str, is_whole: bool, log: &mut Collector) -> bool {
        if text.contains("PID") || text.contains("RSS") {
            // With several reports, the rows under another header are of CPU or of the disk.
            self.columns = Columns::of(text);
            return true;
        }
        let (time, rest) = split_time(text);
        let cell = |at: usize| rest.split_whitespace().nth(at);
        let row = self.columns.filter(|it| it.is_timed != time.is_empty()).and_then(|columns| {
            let pid =
                columns.pid.map_or(Some(""), |at| cell(at).filter(|it| it.parse::<u32>().is_ok()));
            Some((pid?, Quantity::at_start(&cell(columns.rss)?.replace(',', "."))?.0))
        });
        let Some((pid, rss)) = row else {
            if self.columns.is_none_or(|it| !it.is_timed) {
                self.seconds = self.time(text.trim()).or(self.seconds);
            }
            return time.is_empty() || self.columns.is_none_or(|it| !it.is_timed);
        };
        if is_whole || self.columns.and_then(|it| cell(it.rss + 1)).is_some() {
            let seconds = if time.is_empty() { self.seconds } else { self.time(time.trim()) };
            log.add(
                pid,
                Sample { seconds, ..Sample::default() },
                Some((Measure::Resident, rss.or_in(Some(1 << 10)))),
            );
            return true;
        }
        false
    }
}

impl Pidstat {
    fn time(&mut self, text: &str) -> Option<f64> {
        text.parse()
            .ok()
            .filter(|&it: &f64| it >= EPOCH_LEAST && it.is_finite())
            .or_else(|| self.clock.of_text(text))
    }
}
