//! Reads logs of memory and of the garbage collector's counters into one [`MemoryLog`].
//!
//! It has two stages. A reader in `formats` turns the text into a `Sheet` of named columns, and has no
//! opinion on what they mean. `roles` then works out from the values which column is the time, which
//! are memory and which tell processes apart. `docs/reference/logs.md` states its laws.

mod clock;
mod formats;
mod names;
mod quantity;
mod roles;
mod sample;
mod sheet;

pub use quantity::Unit;
pub use sample::{ProcessLog, Sample};

use crate::input::{Content, ProfileFormat, Reading, Source};
use crate::util::error::{Error, Result};
use formats::Parsed;

/// What the user says of a log that is ambiguous.
#[derive(Clone, Debug, Default)]
pub struct LogOptions {
    /// The columns or keys that have the memory.
    pub columns: Vec<String>,
    pub unit: Option<Unit>,
    /// The column that has the time, or `none`.
    pub time: Option<String>,
    /// The columns that tell processes apart, or `none`.
    pub processes: Vec<String>,
}

/// Names the worst trouble in these processes, if they have any. The reader calls it only to learn
/// whether it matters which of two readings is right.
pub type Judge = fn(&[ProcessLog]) -> Option<&'static str>;

#[derive(Debug)]
pub struct MemoryLog {
    /// Never empty.
    pub processes: Vec<ProcessLog>,
    pub interpretation: Interpretation,
    /// What had to be assumed.
    pub notes: Vec<String>,
    pub reading: Reading,
}

/// How a log was understood, so that the user can see a mistake.
#[derive(Clone, Debug, Default)]
pub struct Interpretation {
    /// The columns that were judged as memory. Empty if it has only the collector's counters.
    pub memory: Vec<String>,
    /// That of their numbers. `None` if each has its own.
    pub unit: Option<Unit>,
    pub time: Option<Time>,
    /// The columns that tell its processes apart.
    pub labels: Vec<String>,
    pub processes: usize,
    pub seconds: Option<f64>,
    /// The columns that hold sizes, and were not judged.
    pub left_out: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Time {
    /// `None` for a time that begins each line, or stands on a line above.
    pub column: Option<String>,
    /// What its numbers count, where that is not plain from them.
    pub unit: Option<&'static str>,
}

impl MemoryLog {
    pub fn read(source: Source, options: &LogOptions, judge: Judge) -> Result<Self> {
        let path = source.name.clone();
        let head = String::from_utf8_lossy(source.head()).into_owned();
        refuse_other_content(source.content(), &head).map_err(|it| Error::input(&path, it))?;
        let (mut stream, cut) = source.into_stream()?;
        let mut reading = Reading::new(&path);
        let parsed = formats::read(&head, &mut stream, options, &mut reading)
            .map_err(|error| Error::read(&path, error))?;
        reading.cut |= cut.is_raised();
        let mut log = match parsed {
            Parsed::Sheet(sheet) => roles::interpret(sheet, options, judge, reading),
            Parsed::Process(process, _) if process.samples.is_empty() => Err(roles::NOTHING.into()),
            Parsed::Process(process, interpretation) => {
                Ok(Self { processes: vec![process], interpretation, notes: Vec::new(), reading })
            }
        }
        .map_err(|problem| Error::input(&path, problem))?;
        log.interpretation.processes = log.processes.len();
        log.interpretation.seconds = log.processes.iter().filter_map(span).reduce(f64::max);
        Ok(log)
    }
}

fn span(process: &ProcessLog) -> Option<f64> {
    Some(process.samples.last()?.seconds? - process.samples.first()?.seconds?)
        .filter(|&it| it > 0.0)
}

fn refuse_other_content(content: Content, head: &str) -> std::result::Result<(), &'static str> {
    Err(match content {
        Content::Other if head.contains("\nKernelPageSize:") => {
            "this is /proc/PID/smaps, a list of mappings and not a log; save /proc/PID/smaps_rollup every minute instead"
        }
        Content::Other | Content::Profile(ProfileFormat::Folded) => return Ok(()),
        Content::Dump => "this is a heap dump, not a log; `heapscope leaks` judges one",
        Content::Profile(_) => "this is a profile, not a log; `heapscope top` reads one",
        Content::Empty => "it is empty; has the program written to it yet?",
        Content::Unreadable(advice) => advice,
    })
}
