//! `heapscope inspect`.

use std::path::PathBuf;

use crate::analysis::inspect::Inspection;
use crate::analysis::profile::focus::Focus;
use crate::analysis::profile::method::Methods;
use crate::cli::arguments::{
    FOR_PROFILES, OutputFlags, PROFILE_FILTER, ProfileFlags, SourceFlags, refuse_flags,
};
use crate::cli::output::Output;
use crate::cli::profiles::Opened;
use crate::cli::session::Session;
use crate::cli::target::{find_object, parse_address};
use crate::heap::LoadOptions;
use crate::profile::ReadOptions;
use crate::util::error::{Error, Result};

const FEW_NEIGHBOURS: usize = 10;

/// Show me this one: an object's references, referrers and what it retains; a method's callers, callees and source
#[derive(clap::Args)]
#[command(
    override_usage = "heapscope inspect [OPTIONS] [DUMP] ADDRESS\n       heapscope inspect [OPTIONS] [PROFILE]... METHOD",
    after_help = "\
Examples:
  heapscope inspect dump.json 0x7f1643ac24b0
  heapscope inspect profile.dump 'Shop::Pricing#tax'"
)]
pub struct Arguments {
    /// The input, then an object's address, or a method's name or a pattern for it
    #[arg(value_name = "INPUT AND TARGET")]
    words: Vec<PathBuf>,

    #[command(flatten)]
    source: SourceFlags,

    #[command(flatten)]
    focus: ProfileFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(mut self, session: Session) -> Result<()> {
        let (output, focus) = (Output::from(self.output).without_csv()?, Focus::from(self.focus));
        let is_lone = self.words.len() == 1;
        let target =
            self.words.pop_if(|last| !(is_lone && (last.exists() || last.as_os_str() == "-")));
        let target = target.map(|target| target.to_string_lossy().into_owned()).ok_or_else(|| {
            Error::usage("name an object's address or a profile's method; `heapscope top DUMP --by object` lists addresses, and `heapscope top PROFILE` methods")
        })?;
        let input = match session.open_one_or_profiles(&self.words, &output)? {
            Opened::Dump(input) => input,
            Opened::Profiles(profiles) => {
                let pattern = target.parse().map_err(Error::usage)?;
                let profile = profiles
                    .merged(ReadOptions { lines: true, ..ReadOptions::default() }, &focus)?;
                return output.report(
                    &Methods::of(&profile, &pattern, &(&self.source).into())?,
                    &profile.readings,
                );
            }
        };
        refuse_flags(FOR_PROFILES, &[(!focus.is_empty(), PROFILE_FILTER)])?;
        let address = parse_address(&target)?;
        let options =
            LoadOptions { strings: true, keep_record: Some(address), ..LoadOptions::default() };
        let graph = input.graph(options)?;
        let object = find_object(&graph.heap, address)?;
        let inspection = Inspection::of(&graph, object, output.view.max_of_many(FEW_NEIGHBOURS));
        output.report(&inspection, std::slice::from_ref(&graph.heap.reading))
    }
}
