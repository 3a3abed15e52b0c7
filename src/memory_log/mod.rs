//! Reads logs of the garbage collector's counters into one [`GcLog`]: a recording's, gc_tracer's,
//! `GC::Profiler`'s, and lines of `GC.stat` in any spelling.
//!
//! To add a log format, write a file here with a [`LineReader`] and a `FORMAT`, and list that in
//! [`FORMATS`]. To accept another name for a counter in the existing formats, add it to [`setter`].

mod profiler;
mod stat_lines;
mod tracer;

use std::collections::BTreeMap;

use crate::input::{Content, Line, ProfileFormat, Reading, Source, for_each_line};
use crate::util::error::{Error, Result};

/// Every log format. The first that recognises an input reads it, so the loosest comes last.
const FORMATS: &[Format] = &[tracer::FORMAT, profiler::FORMAT, stat_lines::FORMAT];

const NO_COUNTERS: &str = "found no GC counters; `trend` reads a recording, a gc_tracer log, GC::Profiler.report, or lines written by\n  puts GC.stat.to_json";

struct Format {
    /// Whether a log is in this format, judged by its first lines.
    recognises: fn(head: &str) -> bool,
    new_reader: fn() -> Box<dyn LineReader>,
}

#[derive(Debug, Default)]
pub struct GcLog {
    pub samples: Vec<Sample>,
    /// How many of the logged collections had each cause, and the same for major collections.
    pub causes: BTreeMap<String, u64>,
    pub major_causes: BTreeMap<String, u64>,
    /// In milliseconds.
    pub pauses: Vec<f64>,
    /// Whether `rss_bytes` is the highest so far, and so cannot fall.
    pub is_rss_peak: bool,
    pub reading: Reading,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    /// From any origin.
    pub seconds: Option<f64>,
    pub rss_bytes: Option<u64>,
    /// The most so far, which a recording knows.
    pub peak_rss_bytes: Option<u64>,
    pub live_slots: Option<u64>,
    /// What the latest collection found alive.
    pub marked_slots: Option<u64>,
    pub free_slots: Option<u64>,
    pub collections: Option<u64>,
    pub major_collections: Option<u64>,
    /// Those that the recorder caused.
    pub forced_collections: Option<u64>,
    /// In all collections so far.
    pub gc_ms: Option<f64>,
    /// The number of the recording's dump that was taken then.
    pub dump: Option<u64>,
    /// Objects that the application has allocated: a clock that stops when it is idle.
    pub work: Option<u64>,
}

type Setter = fn(&mut Sample, u64);

/// How to store the counter named `key`: a key of `GC.stat` in any version of Ruby, or one that is
/// often logged beside those.
fn setter(key: &str) -> Option<Setter> {
    Some(match key {
        "count" => |sample, value| sample.collections = Some(value),
        "major_gc_count" => |sample, value| sample.major_collections = Some(value),
        "forced_gc_count" => |sample, value| sample.forced_collections = Some(value),
        "heap_live_slots" | "heap_live_slot" | "heap_live_num" => {
            |sample, value| sample.live_slots = Some(value)
        }
        "heap_free_slots" | "heap_free_slot" | "heap_free_num" => {
            |sample, value| sample.free_slots = Some(value)
        }
        "heap_marked_slots" => {
            |sample, value| sample.marked_slots = Some(value).filter(|&marked| marked > 0)
        }
        "time" => |sample, value| sample.gc_ms = Some(value as f64),
        "time_ms" => |sample, value| sample.seconds = Some(value as f64 / 1e3),
        "timestamp" => |sample, value| sample.seconds = Some(value as f64),
        "dump" => |sample, value| sample.dump = Some(value),
        "work" => |sample, value| sample.work = Some(value),
        "rss" | "rss_bytes" => |sample, value| sample.rss_bytes = Some(value),
        "peak_rss_bytes" => |sample, value| sample.peak_rss_bytes = Some(value),
        "rss_kb" | "ru_maxrss" => {
            |sample, value| sample.rss_bytes = Some(value.saturating_mul(1 << 10))
        }
        "rss_mb" => |sample, value| sample.rss_bytes = Some(value.saturating_mul(1 << 20)),
        _ => return None,
    })
}

/// Reads one log format, a line at a time.
trait LineReader {
    /// Adds what the line says to `log`. `is_whole` is false for a last line with no line end.
    /// Returns false for a damaged line; other output of the program is passed over with true.
    fn line(&mut self, text: &str, is_whole: bool, log: &mut GcLog) -> bool;

    /// Called after the last line.
    fn finish(&mut self, _log: &mut GcLog) {}
}

impl GcLog {
    pub fn read(source: Source) -> Result<Self> {
        let path = source.name.clone();
        refuse_other_content(&source)?;
        let no_counters = || Error::input(&path, NO_COUNTERS);
        let head = String::from_utf8_lossy(source.head()).replace('\r', "\n");
        let format = FORMATS.iter().find(|format| (format.recognises)(&head));
        let mut reader = (format.ok_or_else(no_counters)?.new_reader)();
        let mut log = Self { reading: Reading::new(&path), ..Self::default() };
        let (stream, cut) = source.into_stream();
        let visit = |line: Line<'_>| {
            if !reader.line(&String::from_utf8_lossy(line.text), line.is_whole, &mut log) {
                log.reading.reject(&line);
            }
        };
        for_each_line(stream, visit).map_err(|error| Error::read(&path, error))?;
        reader.finish(&mut log);
        log.reading.cut |= cut.is_raised();
        if log.samples.is_empty() {
            return Err(no_counters());
        }
        log.samples.iter_mut().for_each(Sample::settle_rss_unit);
        Ok(log)
    }

    fn note_cause(&mut self, cause: Option<&str>, major_cause: Option<&str>) {
        const NO_CAUSE: [&str; 5] = ["", "0", "0.0", "nil", "null"];
        for (counts, cause) in [(&mut self.causes, cause), (&mut self.major_causes, major_cause)] {
            if let Some(cause) = cause.filter(|cause| !NO_CAUSE.contains(cause)) {
                *counts.entry(cause.to_owned()).or_default() += 1;
            }
        }
    }
}

fn refuse_other_content(source: &Source) -> Result<()> {
    let problem = match source.content() {
        Content::Other | Content::Profile(ProfileFormat::Folded) => return Ok(()),
        Content::Dump => "this is a heap dump, not a log; `heapscope leaks` judges one",
        Content::Profile(_) => "this is a profile, not a log; `heapscope top` reads one",
        Content::Empty => "it is empty; has the program written to it yet?",
        Content::Unreadable(advice) => advice,
    };
    Err(Error::input(&source.name, problem))
}

impl Sample {
    /// `rss` is logged in bytes, kilobytes or megabytes, which its size tells apart: a process is
    /// never much smaller than its slots.
    fn settle_rss_unit(&mut self) {
        let (Some(rss), Some(live)) = (&mut self.rss_bytes, self.live_slots) else { return };
        while *rss > 0 && *rss < live.saturating_mul(8).min(1 << 40) {
            *rss <<= 10;
        }
    }
}
