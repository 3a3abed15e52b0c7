//! Reads logs of memory and of the garbage collector's counters into one [`MemoryLog`].
//!
//! To add a format, write a file here with a `FORMAT`, and list that in [`FORMATS`]. To accept another
//! name for a column or a key, see `fields`.

mod clock;
mod collector;
mod fields;
mod pairs;
mod pidstat;
mod profiler;
mod prometheus;
mod table;
mod tracer;

use std::collections::BTreeMap;
use std::io::{self, Read};

use crate::input::{Content, Line, ProfileFormat, Reading, Source, for_each_line};
use crate::util::error::{Error, Result};
use collector::Collector;

/// Every log format. The first that recognises an input reads it, so the loosest come last.
const FORMATS: &[Format] = &[
    tracer::FORMAT,
    profiler::FORMAT,
    prometheus::FORMAT,
    pidstat::FORMAT,
    table::FORMAT,
    pairs::FORMAT,
];

struct Format {
    /// Whether a log is in this format, judged by its first lines.
    recognises: fn(head: &str) -> bool,
    read: fn(head: &str, stream: &mut dyn Read, log: &mut Collector) -> io::Result<()>,
}

/// What the user says of a log that is ambiguous.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// The columns or keys that have the memory.
    pub columns: Vec<String>,
    /// The bytes in one unit of those.
    pub unit_bytes: Option<u64>,
}

#[derive(Debug)]
pub struct MemoryLog {
    /// Never empty, and in the order in which they first appear.
    pub processes: Vec<ProcessLog>,
    /// What had to be assumed.
    pub notes: Vec<String>,
    pub reading: Reading,
}

#[derive(Clone, Debug, Default)]
pub struct ProcessLog {
    /// Empty if the log names none.
    pub name: String,
    /// Oldest first.
    pub samples: Vec<Sample>,
    /// How many of the logged collections had each cause, and the same for major collections.
    pub causes: BTreeMap<String, u64>,
    pub major_causes: BTreeMap<String, u64>,
    /// In milliseconds.
    pub pauses: Vec<f64>,
    /// Whether `rss_bytes` is the highest so far, and so cannot fall.
    pub is_rss_peak: bool,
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
    /// In all collections so far.
    pub gc_ms: Option<f64>,
    pub swap_bytes: u64,
    /// The most so far. Only a recording knows this and what follows.
    pub peak_rss_bytes: Option<u64>,
    /// The collections that the recorder caused.
    pub forced_collections: Option<u64>,
    /// The number of the dump that was taken then.
    pub dump: Option<u64>,
    /// Objects that the application has allocated: a clock that stops when it is idle.
    pub work: Option<u64>,
    /// The part of RSS that is mapped files.
    pub mapped_bytes: u64,
    /// RSS with each shared page divided among its users, and RSS without those. 0 if not measured.
    pub pss_bytes: u64,
    pub private_bytes: u64,
    /// The part of RSS that is in transparent huge pages. It is measured along with `pss_bytes`.
    pub huge_page_bytes: u64,
    /// YJIT's code, and what it knows of that code.
    pub jit_bytes: u64,
    /// What Ruby knows to have been taken from malloc since the last full collection.
    pub malloc_increase_bytes: u64,
    pub loaded_files: u64,
}

impl Sample {
    /// The memory that is judged: what was swapped out counts, and files, which the system can drop, do not.
    pub fn own_bytes(&self) -> Option<u64> {
        Some(self.rss_bytes?.saturating_add(self.swap_bytes).saturating_sub(self.mapped_bytes))
    }
}

/// Reads one log format, a line at a time.
trait LineReader: Default {
    /// Adds what the line says to `log`. `is_whole` is false for a last line with no line end.
    /// Returns false for a damaged line; other output of the program is passed over with true.
    fn line(&mut self, text: &str, is_whole: bool, log: &mut Collector) -> bool;

    /// Called after the last line.
    fn finish(&mut self, _log: &mut Collector) {}

    fn read(_head: &str, stream: &mut dyn Read, log: &mut Collector) -> io::Result<()> {
        let mut reader = Self::default();
        for_each_line(stream, |line: Line<'_>| {
            if !reader.line(&String::from_utf8_lossy(line.text), line.is_whole, log) {
                log.reading.reject(&line);
            }
        })?;
        reader.finish(log);
        Ok(())
    }
}

impl MemoryLog {
    pub fn read(source: Source, options: &LogOptions) -> Result<Self> {
        let path = source.name.clone();
        let head = String::from_utf8_lossy(source.head()).replace("\r\n", "\n").replace('\r', "\n");
        refuse_other_content(&source)?;
        let format = FORMATS.iter().find(|it| (it.recognises)(&head)).unwrap_or(&pairs::FORMAT);
        let mut log = Collector::new(&path, options);
        let (mut stream, cut) = source.into_stream()?;
        (format.read)(&head, &mut stream, &mut log).map_err(|error| Error::read(&path, error))?;
        log.reading.cut |= cut.is_raised();
        log.finish().map_err(|problem| Error::input(&path, problem))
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
