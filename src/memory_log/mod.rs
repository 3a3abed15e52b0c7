//! Reads logs of the collector's counters: a recording's, gc_tracer's, `GC::Profiler`'s, and lines
//! of `GC.stat` in any spelling.

mod profiler;
mod stat_lines;
mod tracer;

use std::collections::BTreeMap;

use crate::input::{Content, Line, ProfileFormat, Reading, Source, for_each_line};
use crate::util::error::{Error, Result};

#[derive(Debug, Default)]
pub struct GcLog {
    pub samples: Vec<Sample>,
    /// Collections by their cause, and major ones by theirs, as far as the log saw them.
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

/// For a key of `GC.stat` in any Ruby, or one that is often logged beside them.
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
        "rss_kb" | "ru_maxrss" => {
            |sample, value| sample.rss_bytes = Some(value.saturating_mul(1 << 10))
        }
        "rss_mb" => |sample, value| sample.rss_bytes = Some(value.saturating_mul(1 << 20)),
        _ => return None,
    })
}

/// Is given each line in turn, with whether a line end followed it.
trait LineReader {
    /// Says whether the line was understood, or is no concern of this format.
    fn line(&mut self, text: &str, is_whole: bool, log: &mut GcLog) -> bool;

    fn finish(&mut self, _log: &mut GcLog) {}
}

impl GcLog {
    pub fn read(source: Source) -> Result<Self> {
        let path = source.name.clone();
        let refusal = match source.content() {
            Content::Dump => Some("this is a heap dump, not a log; `heapscope leaks` judges one"),
            Content::Profile(format) if format != ProfileFormat::Folded => {
                Some("this is a profile, not a log; `heapscope top` reads one")
            }
            Content::Empty => Some("it is empty; has the program written to it yet?"),
            Content::Unreadable(advice) => Some(advice),
            _ => None,
        };
        refusal.map_or(Ok(()), |problem| Err(Error::input(&path, problem)))?;
        let head = String::from_utf8_lossy(source.head()).replace('\r', "\n");
        let mut reader: Box<dyn LineReader> = if head.lines().any(tracer::is_header) {
            Box::new(tracer::Tracer::default())
        } else if head.contains("Invoke Time(sec)") {
            Box::new(profiler::Profiler::default())
        } else {
            Box::new(stat_lines::StatLines::default())
        };
        let mut log = Self {
            reading: Reading { path: path.clone(), ..Reading::default() },
            ..Self::default()
        };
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
            let problem = "found no GC counters; `trend` reads a recording, a gc_tracer log, GC::Profiler.report, or lines written by\n  puts GC.stat.to_json";
            return Err(Error::input(&path, problem));
        }
        log.samples.iter_mut().for_each(Sample::settle_rss_unit);
        Ok(log)
    }

    fn note_cause(&mut self, cause: Option<&str>, major_cause: Option<&str>) {
        for (counts, cause) in [(&mut self.causes, cause), (&mut self.major_causes, major_cause)] {
            if let Some(cause) =
                cause.filter(|&cause| !matches!(cause, "" | "0" | "0.0" | "nil" | "null"))
            {
                *counts.entry(cause.to_owned()).or_default() += 1;
            }
        }
    }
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
