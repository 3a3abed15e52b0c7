//! `heapscope diagnose`.

use std::path::PathBuf;

use crate::analysis::diagnosis::Diagnosis;
use crate::cli::arguments::OutputFlags;
use crate::cli::logs::LogFlags;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::input::{Content, Reading};
use crate::recording;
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
        dumps.is_quiet = true;
        if self.inputs.iter().all(|it| recording::is_recording(it)) {
            let processes = recording::processes_among(&self.inputs)?;
            let has_dumps = !processes[0].dumps.is_empty();
            let judged = if has_dumps { dumps.judge(&self.verdict)?.processes } else { Vec::new() };
            let readings: Vec<Reading> = judged.iter().flat_map(|it| it.readings.clone()).collect();
            let diagnosis = Diagnosis::of_recording(
                &processes,
                &judged,
                &self.verdict.roots(),
                session.full_paths,
            );
            return output.report(&diagnosis, &readings);
        }
        let first = session.open(Some(&self.inputs[0]), &output)?;
        if first.source.content() == Content::Dump {
            dumps.first = Some(first).filter(|_| !recording::is_recording(&self.inputs[0]));
            let worst = dumps.judge(&self.verdict)?.processes.swap_remove(0);
            return output.report(&Diagnosis::of_dumps(&worst.leaks), &worst.readings);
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
