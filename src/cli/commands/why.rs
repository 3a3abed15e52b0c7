//! `heapscope why`.

use std::path::PathBuf;

use crate::analysis::why::{Why, WhyOptions};
use crate::cli::arguments::{DUMP_HELP, FilterFlags, OutputFlags};
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::target::{dump_and_target, find_object, parse_address};
use crate::heap::LoadOptions;
use crate::select::filter::Filter;
use crate::select::population::Chosen;
use crate::util::error::{Error, Result};

const FEW_PATHS: usize = 5;

/// Why is this alive? Paths from a root to an object, or to all that filters choose
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope why dump.json --class Order
  heapscope why dump.json 0x7f1643ac24b0")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// The object's address, such as 0x7f1643ac24b0
    address: Option<String>,

    /// Show the VM's own objects in paths
    #[arg(long)]
    internals: bool,

    /// Show the contents of strings in paths
    #[arg(long)]
    show_strings: bool,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let (filter, output) =
            (Filter::from(self.filter), Output::from(self.output).without_csv()?);
        let (dump, address) = dump_and_target(self.dump, self.address);
        let address = address.as_deref().map(parse_address).transpose()?;
        if address.is_some() != filter.is_empty() {
            return Err(Error::usage(
                "say which objects, by either an address or filters such as --class, --site or --gen",
            ));
        }
        let graph = session
            .open(dump.as_deref(), &output)?
            .graph(LoadOptions { strings: self.show_strings, ..LoadOptions::default() })?;
        let (chosen, subject) = match address {
            Some(address) => (
                Chosen { objects: vec![find_object(&graph.heap, address)?], notes: Vec::new() },
                address.to_string(),
            ),
            None => (Chosen::by(&graph.heap, &filter), filter.to_string()),
        };
        graph.require_roots("why an object is alive")?;
        let options = WhyOptions {
            max_paths: output.view.max_of_many(FEW_PATHS),
            show_internals: self.internals,
        };
        output.report(
            &Why::of(&graph, &chosen, subject, &options),
            std::slice::from_ref(&graph.heap.reading),
        )
    }
}
