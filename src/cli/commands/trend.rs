//! `heapscope trend`.

use std::path::{Path, PathBuf};

use crate::analysis::trend::{Trend, TrendVerdict};
use crate::cli::arguments::format_by_extension;
use crate::cli::output::Output;
use crate::cli::recordings;
use crate::cli::session::Session;
use crate::input::Reading;
use crate::memory_log::GcLog;
use crate::recording::{self, RecordedProcess};
use crate::render::{Format, trend_svg};
use crate::select::filter::Filter;
use crate::util::error::Result;
use crate::util::shell;

/// Does the process grow over time, and is that in Ruby's objects?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope trend recording
  heapscope trend gc_tracer.log -o trend.svg")]
pub struct Arguments {
    /// A recording, a gc_tracer log, GC::Profiler's report, or lines of GC.stat; - is stdin
    #[arg(value_name = "LOG|DIR")]
    input: PathBuf,

    /// [default: by the extension of -o, else text]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<FormatFlag>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Samples to list in JSON, evenly chosen [default: all]
    #[arg(long, value_name = "N", help_heading = "Output")]
    limit: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatFlag {
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Svg,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let flag = self.format.or_else(|| format_by_extension(self.output.as_deref()));
        let format = match flag {
            Some(FormatFlag::Json) => Format::Json,
            Some(FormatFlag::Markdown) => Format::Markdown,
            _ => Format::Text,
        };
        let output = Output::new(self.output, format, self.limit);
        let (trend, reading) = match recording::is_recording(&self.input) {
            true => of_process(session, &recordings::main_process(&self.input)?, &output)?,
            false => of_log(session, &self.input, &output)?,
        };
        match flag {
            Some(FormatFlag::Svg) => output.write_noted(&trend_svg::svg(&trend), &trend.notes),
            _ => output.report(&trend, &[reading]),
        }
    }
}

fn of_log(session: Session, path: &Path, output: &Output) -> Result<(Trend, Reading)> {
    let log =
        session.open(Some(path), output)?.unnamed().read_dump(GcLog::read, |log| &log.reading)?;
    Ok((Trend::of(&log), log.reading))
}

pub fn of_process(
    session: Session,
    process: &RecordedProcess,
    output: &Output,
) -> Result<(Trend, Reading)> {
    let (mut trend, reading) = of_log(session, &process.path.join(recording::LOG), output)?;
    if let (TrendVerdict::Native, [first, .., last]) = (trend.verdict, &process.dumps[..]) {
        let size = |dump: &PathBuf| -> Result<(u64, u64)> {
            let census = session.open(Some(dump), output)?.unnamed().census(
                &Filter::default(),
                false,
                false,
            )?;
            let own = census
                .entries
                .iter()
                .filter(|it| !census.catalog.kinds[it.kind].is_allocation_tracer());
            Ok((recording::dump_number(dump).unwrap_or(0), own.map(|it| it.tally.bytes).sum()))
        };
        trend.check_against_dumps(size(first)?, size(last)?);
    }
    if trend.verdict != TrendVerdict::Plateau && !process.dumps.is_empty() {
        trend.next_command =
            Some(format!("heapscope leaks {}", shell::word(&process.path.to_string_lossy())));
    }
    Ok((trend, reading))
}
