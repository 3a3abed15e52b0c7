//! `heapscope watch`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::analysis::judged_recording::Depth;
use crate::cli::arguments::OutputFlags;
use crate::cli::messages;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::heap::LoadOptions;
use crate::record::Watcher;
use crate::recording;

use crate::util::error::{Error, Result};
use crate::util::units::{self, parse_duration};

/// Between the first two dumps of a process that had none.
const LONGEST_GAP: Duration = Duration::from_secs(10);

/// See which lines store into what grows, in a process that is being recorded
#[derive(clap::Args)]
#[command(after_help = "\
It takes dumps, watches the holders that grew, and then reports as `leaks` does.

Example:
  heapscope watch 4711 --for 2m")]
pub struct Arguments {
    pid: u32,

    /// The longest time to watch; it ends sooner once it has seen enough
    #[arg(long = "for", value_name = "TIME", default_value = "1m", value_parser = parse_duration)]
    duration: Duration,

    /// For `record --watch`: only start a watch, from the dumps that there are
    #[arg(long, hide = true, value_name = "DIR")]
    unattended: Option<PathBuf>,

    #[command(flatten)]
    verdict: VerdictFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::from(self.output).without_csv()?;
        output.check_writable()?;
        let mut load = |path: &Path, _| {
            session.open(Some(path), &output)?.unnamed().graph(LoadOptions::default())
        };
        if let Some(directory) = &self.unattended {
            let watcher = Watcher::unattended(directory);
            let watcher =
                watcher.ok_or_else(|| Error::usage("--unattended is for the recorder"))?;
            return watcher.start(self.duration, true, &mut load).map(drop);
        }
        let watcher = Watcher::of(self.pid)?;
        if recording::dumps_in(&watcher.directory).len() < 2 {
            let gap = (self.duration / 2).min(LONGEST_GAP);
            messages::note(&format!(
                "took a first dump; the next is in {}",
                units::duration(gap.as_secs_f64())
            ));
            std::thread::sleep(gap);
            watcher.take_dump()?;
        }
        match watcher.start(self.duration, false, &mut load)? {
            Some((id, titles)) => {
                messages::note(&format!("watching {}", titles.join(", ")));
                watcher.wait_for_end(id, self.duration)?;
                if watcher.is_running() {
                    watcher.take_dump()?;
                }
            }
            None => messages::note("nothing that can be watched grew between the last dumps"),
        }
        let inputs = [watcher.directory];
        let mut dumps = Dumps::new(session, &inputs, &output);
        let mut recording = dumps.recording(&self.verdict, Depth::LatestRun)?;
        let judged = dumps.verdicts(recording.as_mut(), &self.verdict)?.0.swap_remove(0);
        output.report(&judged.leaks, &judged.readings)
    }
}
