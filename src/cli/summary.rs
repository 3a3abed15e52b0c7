use std::path::PathBuf;

use super::arguments::{DUMP_HELP, OutputFlags};
use super::output::Output;
use super::session::Session;
use crate::analysis::summary::Summary;
use crate::error::Result;
use crate::heap::{LoadOptions, Reach, Retention};
use crate::render::SUMMARY_ROWS;
use crate::units::parse_bytes;

/// What is in here? Totals, garbage, biggest classes and holders, fragmentation
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  heapscope summary dump.json --rss 3GB")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// The process's resident size at the time, to see how much of it the dump explains
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    rss: Option<u64>,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::from(self.output).without_csv()?;
        let heap = session.open(self.dump.as_deref(), &output)?.heap(LoadOptions::default())?;
        let reach = Reach::new(&heap);
        let retention = reach.as_ref().map(Retention::new);
        let summary = Summary::of(
            &heap,
            reach.as_ref().zip(retention.as_ref()),
            self.rss,
            output.view.max_of_many(SUMMARY_ROWS),
        );
        output.report(&summary, std::slice::from_ref(&heap.reading))
    }
}
