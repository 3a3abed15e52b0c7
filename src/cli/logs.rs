//! How `diagnose` and `trend` read a log that is not a recording's.

use super::session::Input;
use crate::memory_log::{LogOptions, MemoryLog};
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
