use std::path::PathBuf;

use super::arguments::{DUMP_HELP, FilterFlags, OutputFlags};
use super::output::Output;
use super::session::Session;
use crate::analysis::filter::Filter;
use crate::analysis::generation_sites::GenerationSites;
use crate::error::{Error, Result};
use crate::heap::LoadOptions;
use crate::render::SCREENFUL;

/// What did one generation leave behind?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope leaks --gen 18
  heapscope leaks dump.json --gen 18..25")]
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
        if filter.generations.is_empty() {
            return Err(Error::usage(
                "name a generation with --gen; `heapscope generations` lists them",
            ));
        }
        let heap = session.open(self.dump.as_deref(), &output)?.heap(LoadOptions::default())?;
        let sites = GenerationSites::of(&heap, &filter, output.view.max_rows(SCREENFUL));
        output.report(&sites, std::slice::from_ref(&heap.reading))
    }
}
