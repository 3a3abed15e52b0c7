use std::path::PathBuf;

use super::arguments::{FOR_DUMPS, OutputFlags, refuse_flags};
use super::output::Output;
use super::profiles::{INPUTS_HELP, Opened};
use super::session::Session;
use crate::analysis::profile::focus::Focus;
use crate::analysis::profile::summary::ProfileSummary;
use crate::analysis::summary::Summary;
use crate::error::Result;
use crate::heap::{LoadOptions, Reach, Retention};
use crate::profile::ReadOptions;
use crate::render::SUMMARY_ROWS;
use crate::units::parse_bytes;

/// What is in here? Totals, garbage, biggest classes and holders, fragmentation; a profile's mode, GC share and busiest code
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope summary dump.json --rss 3GB
  heapscope summary profile.dump")]
pub struct Arguments {
    #[arg(help = INPUTS_HELP, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// The process's resident size at the time, to see how much of it the dump explains
    #[arg(long, value_name = "SIZE", value_parser = parse_bytes)]
    rss: Option<u64>,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::from(self.output).without_csv()?;
        let heap = match session.open_one_or_profiles(&self.inputs, &output)? {
            Opened::Dump(input) => input.heap(LoadOptions::default())?,
            Opened::Profiles(profiles) => {
                refuse_flags(FOR_DUMPS, &[(self.rss.is_some(), "--rss")])?;
                let profile = profiles.merged(ReadOptions::default(), &Focus::default())?;
                return output.report(&ProfileSummary::of(&profile)?, &profile.readings);
            }
        };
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
