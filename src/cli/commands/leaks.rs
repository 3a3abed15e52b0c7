//! `heapscope leaks`.

use std::path::{Path, PathBuf};

use crate::analysis::generations::sites::GenerationSites;
use crate::analysis::judged_recording::Depth;
use crate::cli::arguments::{FilterFlags, OutputFlags};
use crate::cli::default_dump;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::verdicts::{Dumps, VerdictFlags};
use crate::heap::LoadOptions;
use crate::render::SCREENFUL;
use crate::select::filter::Filter;
use crate::util::error::{Error, Result};

/// Does it leak, where, and what holds it? With --gen or another filter: where are those objects from?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope leaks dump.json
  heapscope leaks first.json second.json third.json
  heapscope leaks recording --explain
  heapscope leaks --gen 18")]
pub struct Arguments {
    /// One heap dump, several of one process (oldest first), or a recording [default: piped data, the dump last named here, ./dump.json]
    dumps: Vec<PathBuf>,

    /// Show the facts and each rule's finding; for one holder, give part of its name or site, or a fingerprint
    #[arg(long, value_name = "HOLDER", num_args = 0..=1, default_missing_value = "")]
    explain: Option<String>,

    #[command(flatten)]
    verdict: VerdictFlags,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(mut self, session: Session) -> Result<()> {
        // In `--explain dump.json`, the word is an input.
        if let Some(input) = self.explain.as_mut().filter(|it| *it == "-" || Path::new(it).exists())
        {
            self.dumps.insert(0, std::mem::take(input).into());
        }
        let (filter, output) = (Filter::from(self.filter), Output::from(self.output));
        if filter.is_empty() {
            let output = output.without_csv()?;
            let inputs = default_dump::unless_named(self.dumps)?;
            let mut dumps = Dumps::new(session, &inputs, &output);
            dumps.explain = self.explain;
            let mut recording = dumps.recording(&self.verdict, Depth::LatestRun)?;
            let mut worst = dumps.verdicts(recording.as_mut(), &self.verdict)?.0.swap_remove(0);
            if let Some(recording) = recording {
                worst.readings.extend(recording.damaged_logs().cloned());
                worst.leaks.notes.extend(recording.notes);
            }
            return output.report(&worst.leaks, &worst.readings);
        }
        if self.explain.is_some() {
            return Err(Error::usage(
                "--explain is about the verdict, and filters list sites; leave one out",
            ));
        }
        if self.dumps.len() > 1 {
            return Err(Error::usage(
                "filters list the sites of one dump; name one, or leave the filters out for a verdict on all",
            ));
        }
        let dump = self.dumps.first().map(PathBuf::as_path);
        let graph = session.open(dump, &output)?.graph(LoadOptions::default())?;
        let sites = GenerationSites::of(&graph, &filter, output.view.max_rows(SCREENFUL));
        output.report(&sites, std::slice::from_ref(&graph.heap.reading))
    }
}
