//! `heapscope trend`.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

use crate::analysis::trend::Trend;
use crate::cli::arguments::chosen_format;
use crate::cli::logs::{LogFlags, trend_of};
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::input::Reading;
use crate::recording;
use crate::render::Format;
use crate::render::export::trend_svg;
use crate::util::error::Result;

/// Does the process grow over time, and is that in Ruby's objects?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope trend recording
  heapscope trend gc_tracer.log -o trend.svg")]
pub struct Arguments {
    /// A recording, or a log of memory or of the collector; - is stdin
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

    #[command(flatten)]
    log: LogFlags,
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
        let flag = chosen_format(self.format, self.output.as_deref(), "text");
        let format = match flag {
            Some(FormatFlag::Json) => Format::Json,
            Some(FormatFlag::Markdown) => Format::Markdown,
            _ => Format::Text,
        };
        let output = Output::new(self.output, format, self.limit);
        let (trend, reading) = match recording::is_recording(&self.input) {
            true => of_recording(session, &self.input, &output)?,
            false => {
                let log = self.log.read(session.open(Some(&self.input), &output)?)?;
                (Trend::of_log(&log), log.reading)
            }
        };
        match flag {
            Some(FormatFlag::Svg) => output.write_noted(&trend_svg::svg(&trend), &trend.notes),
            _ => output.report(&trend, &[reading]),
        }
    }
}

/// The trend of the worst process: by the verdict on its dumps, and then by its log.
fn of_recording(session: Session, path: &Path, output: &Output) -> Result<(Trend, Reading)> {
    let (processes, mut trends) = (recording::processes(path)?, Vec::new());
    if processes[0].dumps.is_empty() {
        for process in processes.iter().filter(|it| !it.samples.is_empty()) {
            trends.push(trend_of(session, process, None, output)?);
        }
    } else {
        let verdicts =
            Dumps::new(session, &[path.to_owned()], output).judge(&VerdictFlags::default())?;
        for judged in verdicts.processes.iter().filter(|it| !it.is_supervisor) {
            let Some(process) = &judged.subject.process else { continue };
            trends.push(trend_of(session, process, Some(&judged.leaks), output)?);
        }
    }
    let worst = trends.into_iter().min_by_key(|(trend, _)| Reverse(trend.verdict.is_growth()));
    worst.map_or_else(|| trend_of(session, &processes[0], None, output), Ok)
}
