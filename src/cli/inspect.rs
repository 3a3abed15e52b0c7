use std::path::PathBuf;

use super::arguments::{DUMP_HELP, OutputFlags};
use super::output::Output;
use super::session::Session;
use super::target::{dump_and_target, find_object, parse_address};
use crate::analysis::inspect::Inspection;
use crate::analysis::naming::Namer;
use crate::error::{Error, Result};
use crate::heap::{LoadOptions, Reach, Retention, Roles};

const FEW_NEIGHBOURS: usize = 10;

/// Show me this one: an object's record, references, referrers and what it retains
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  heapscope inspect dump.json 0x7f1643ac24b0")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// The object's address, such as 0x7f1643ac24b0
    address: Option<String>,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::from(self.output).without_csv()?;
        let (dump, address) = dump_and_target(self.dump, self.address);
        let address = address.ok_or_else(|| {
            Error::usage("name an object's address; `heapscope top --by object` lists some")
        })?;
        let address = parse_address(&address)?;
        let options =
            LoadOptions { strings: true, keep_record: Some(address), ..LoadOptions::default() };
        let heap = session.open(dump.as_deref(), &output)?.heap(options)?;
        let object = find_object(&heap, address)?;
        let (reach, roles) = (Reach::new(&heap), Roles::new(&heap));
        let retention = reach.as_ref().map(Retention::new);
        let graph = reach.as_ref().zip(retention.as_ref());
        let inspection = Inspection::of(
            &Namer::new(&heap, &roles),
            graph,
            object,
            output.view.max_of_many(FEW_NEIGHBOURS),
        );
        output.report(&inspection, std::slice::from_ref(&heap.reading))
    }
}
