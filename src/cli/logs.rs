//! How `diagnose`, `trend` and the pages read a log, or a recording with its logs.

use std::path::Path;

use super::output::Output;
use super::session::{Input, Session};
use crate::analysis::leaks::Leaks;
use crate::analysis::trend::Trend;
use crate::input::Reading;
use crate::memory_log::{LogOptions, MemoryLog};
use crate::recording::RecordedProcess;
use crate::util::error::Result;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Logs")]
pub struct LogFlags {
    /// The column or key that has the memory; repeat it for several processes [default: by its name]
    #[arg(long = "column", value_name = "NAME")]
    columns: Vec<String>,

    /// The unit of that memory [default: as the log says, else by its size]
    #[arg(long, value_enum, ignore_case = true)]
    unit: Option<Unit>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Unit {
    #[value(alias = "b")]
    Bytes,
    #[value(alias = "kb")]
    Kib,
    #[value(alias = "mb")]
    Mib,
    #[value(alias = "gb")]
    Gib,
}

impl LogFlags {
    pub fn read(self, input: Input) -> Result<MemoryLog> {
        let options = LogOptions {
            columns: self.columns,
            unit_bytes: self.unit.map(|it| 1 << (10 * it as u32)),
        };
        input.unnamed().read_dump(|source| MemoryLog::read(source, &options), |log| &log.reading)
    }
}

pub fn trend_of(
    session: Session,
    process: &RecordedProcess,
    leaks: Option<&Leaks>,
    output: &Output,
) -> Result<(Trend, Reading)> {
    let path: &Path = &process.log_path();
    let log = LogFlags::default().read(session.open(Some(path), output)?)?;
    Ok((Trend::of_recorded(&log.processes[0], process, leaks), log.reading))
}
