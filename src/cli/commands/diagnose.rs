//! `heapscope diagnose`.

use std::path::PathBuf;

use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::judged_recording::Depth;
use crate::cli::arguments::OutputFlags;
use crate::cli::logs::LogFlags;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::input::Content;
use crate::util::error::{Error, Result};

/// Why is this process big? A leak, bloat, fragmentation or C memory, and what to do next
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope diagnose recording
  heapscope diagnose metrics.csv
  heroku logs -n 1500 | heapscope diagnose -")]
pub struct Arguments {
    /// A recording, a log of memory, or heap dumps of one process (oldest first); - is stdin
    #[arg(value_name = "INPUT", required = true)]
    inputs: Vec<PathBuf>,

    #[command(flatten)]
    verdict: VerdictFlags,

    #[command(flatten)]
    log: LogFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::from(self.output).without_csv()?;
        let mut dumps = Dumps::new(session, &self.inputs, &output);
        if let Some(recording) = dumps.recording(&self.verdict, Depth::EveryLife)? {
            let readings = recording.readings();
            return output.report(&recording.into_diagnosis(), &readings);
        }
        let first = session.open(Some(&self.inputs[0]), &output)?;
        if first.source.content() == Content::Dump {
            dumps.first = Some(first);
            let (judged, _) = dumps.judge_dumps(&self.verdict)?;
            return output.report(&Diagnosis::of_dumps(&judged.leaks), &judged.readings);
        }
        if self.inputs.len() > 1 {
            return Err(Error::usage(
                "one log is read at a time; for its parts, try `cat FILE… | heapscope diagnose -`",
            ));
        }
        let log = self.log.read(first)?;
        output.report(&Diagnosis::of_log(&log), &[log.reading])
    }
}
