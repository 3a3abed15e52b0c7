//! Reads the table that `GC::Profiler.report` prints, with a row for each collection.

use super::collector::Collector;
use super::{Format, LineReader, Sample};

pub const FORMAT: Format = Format { recognises: has_heading, read: Profiler::read };

/// The report counts every slot as this, even where slots vary in size.
const SLOT_BYTES: f64 = 40.0;

#[derive(Default)]
struct Profiler {
    is_in_table: bool,
    /// The CPU time and index of the last row. Reports repeat their rows unless the profiler is cleared.
    latest: Option<(f64, f64)>,
}

fn has_heading(text: &str) -> bool {
    text.contains("Invoke Time(sec)")
}

impl LineReader for Profiler {
    fn line(&mut self, text: &str, is_whole: bool, log: &mut Collector) -> bool {
        let log = log.process("");
        let numbers: Option<Vec<f64>> = text
            .split_whitespace()
            .map(|word| word.parse().ok().filter(|it: &f64| it.is_finite()))
            .collect();
        match numbers.as_deref() {
            Some(&[index, cpu_seconds, used, _, slots, ms]) if self.is_in_table => {
                let is_repeat = self.latest.is_some_and(|latest| (cpu_seconds, index) <= latest);
                if !is_repeat {
                    self.latest = Some((cpu_seconds, index));
                    let live = (used / SLOT_BYTES) as u64;
                    let gc_ms = log.samples.last().and_then(|last| last.gc_ms).unwrap_or(0.0) + ms;
                    log.samples.push(Sample {
                        live_slots: Some(live),
                        free_slots: Some((slots as u64).saturating_sub(live)),
                        collections: Some(log.samples.len() as u64 + 1),
                        gc_ms: Some(gc_ms),
                        ..Sample::default()
                    });
                    log.pauses.push(ms);
                }
                true
            }
            Some(_) => !self.is_in_table,
            None => {
                self.is_in_table |= has_heading(text);
                // A build with more detail goes on to another table.
                self.is_in_table &= !text.contains("More detail");
                is_whole || !text.starts_with(' ')
            }
        }
    }
}
