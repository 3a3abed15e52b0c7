//! `heapscope trend`.

use std::path::PathBuf;

use crate::analysis::judged_recording::Depth;
use crate::analysis::trend::Trend;
use crate::cli::arguments::chosen_format;
use crate::cli::logs::LogFlags;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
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
        let mut dumps = Dumps::new(session, std::slice::from_ref(&self.input), &output);
        let (trend, reading) = match dumps.recording(&VerdictFlags::default(), Depth::EveryLife)? {
            Some(recording) => {
                (recording.trend(), recording.processes[0].recorded.log.reading.clone())
            }
            None => {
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
