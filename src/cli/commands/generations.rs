//! `heapscope generations`.

use std::path::PathBuf;

use crate::analysis::generations::GenerationCounts;
use crate::cli::arguments::{DUMP_HELP, FilterFlags, OutputFlags};
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::select::filter::Filter;
use crate::select::population::Population;
use crate::util::error::Result;

/// When were the survivors born? Objects and bytes per GC generation
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope generations dump.json
  heapscope generations dump.json.gz --class Post --gen 100..")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let (filter, output) = (Filter::from(self.filter), Output::from(self.output));
        let input = session.open(self.dump.as_deref(), &output)?;
        let (counts, reading) = if filter.needs_names() {
            let census = input.census(&filter, false, true)?;
            (
                GenerationCounts::of(&Population::of_census(&census, &filter), &filter),
                census.reading,
            )
        } else {
            input.read_dump(
                |source| GenerationCounts::stream(source, &filter),
                |(_, reading)| reading,
            )?
        };
        output.report(&counts, &[reading])
    }
}
