//! `heapscope record`.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use crate::cli::messages;
use crate::record::{self, Pace, RecordOptions, USUAL_GAP};
use crate::recording;
use crate::util::error::Result;
use crate::util::shell;
use crate::util::units::{counted, parse_bytes, parse_duration};

/// Run a Ruby program, and take its dumps and its memory over time
#[derive(clap::Args)]
#[command(after_help = "\
A command that cannot be recorded still runs, with a warning. With --strict it is refused.

Examples:
  heapscope record -o recording -- bundle exec rspec
  heapscope record -o recording --no-trace --watch -- bundle exec puma")]
pub struct Arguments {
    /// The recording's directory; a later run is added to it
    #[arg(short, long, value_name = "DIR", default_value = "heapscope-recording")]
    output: PathBuf,

    /// Between dumps, such as 30s, 10m or 2h; 0 for only on request and at exit [default: as needed, from 10m on, and with --watch from boot]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    every: Option<Duration>,

    /// The newest dumps to keep of each process; 0 is all
    #[arg(long, value_name = "N", default_value = "10")]
    keep: usize,

    /// Leave allocation tracing off, which costs time and memory; three dumps still find a leak
    #[arg(long)]
    no_trace: bool,

    /// See which lines store into the holders that grow between dumps
    #[arg(long)]
    watch: bool,

    /// Also dump as soon as RSS reaches this, such as 1.5GB, and again at each 50% more
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    dump_at_rss: Option<u64>,

    /// Dump in the process itself, which then stands still for the whole dump
    #[arg(long)]
    no_fork: bool,

    /// Keep the contents of strings in dumps, with whatever secrets they have
    #[arg(long)]
    strings: bool,

    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

impl Arguments {
    pub fn run(self, is_strict: bool) -> Result<ExitCode> {
        let options = RecordOptions {
            directory: self.output,
            command: self.command,
            pace: match self.every {
                Some(Duration::ZERO) => Pace::OnRequest,
                Some(gap) => Pace::Every(gap),
                None if self.watch => Pace::AsNeeded(Duration::ZERO),
                None => Pace::AsNeeded(USUAL_GAP),
            },
            watch: self.watch,
            dump_at_rss: self.dump_at_rss,
            keep: NonZeroUsize::new(self.keep),
            trace: !self.no_trace,
            fork: !self.no_fork,
            keeps_strings: self.strings,
            is_strict,
            profile: None,
            warn: messages::warning,
        };
        let code = record::record(&options)?;
        let processes = recording::processes(&options.directory).unwrap_or_default();
        let directory = shell::word(&options.directory.to_string_lossy());
        match processes.iter().map(|process| process.dumps.len() as u64).sum() {
            0 if processes.is_empty() && code != 0 => messages::warning(&format!(
                "the command ended with status {code} before any Ruby process was recorded"
            )),
            0 if processes.is_empty() => messages::warning(
                "no Ruby process was recorded; that takes Ruby 2.7 or later, RUBYOPT reaching it, a program that stays in the foreground, and an exit other than `exit!` or a kill",
            ),
            0 => messages::note(&format!(
                "no dump was taken; `heapscope diagnose {directory}` judges its memory over time"
            )),
            dumps => messages::note(&format!(
                "recorded {} of {}; next: `heapscope diagnose {directory}` and `heapscope leaks {directory}`",
                counted(dumps, "dump"),
                counted(processes.len() as u64, "process")
            )),
        }
        Ok(ExitCode::from(code))
    }
}
