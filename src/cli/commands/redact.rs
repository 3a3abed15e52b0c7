//! `heapscope redact`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::cli::arguments::DUMP_HELP;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::{default_dump, messages};
use crate::dump::{self, Detail, Redactor};
use crate::input::compressed_as_named;
use crate::render::Format;
use crate::select::filter::Filter;
use crate::util::error::{Error, Result};

/// Copy a dump without the contents of its strings and symbols, to hand to someone else
#[derive(clap::Args)]
#[command(after_help = "\
Names of classes, methods and files stay, and so does each string's length.

Example:
  heapscope redact dump.json --paths -o shareable.json.zst")]
pub struct Arguments {
    #[arg(help = DUMP_HELP)]
    dump: Option<PathBuf>,

    /// Write to a file instead of stdout; compressed if it ends in .zst or .gz
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Also hide the directories above the application and its gems
    #[arg(long)]
    paths: bool,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let output = Output::new(self.output, Format::Text, None);
        if output.path.is_none() && io::stdout().is_terminal() {
            return Err(Error::usage(
                "the copy is as long as the dump; add `-o redacted.json.zst`",
            ));
        }
        let path = self.dump.map_or_else(default_dump::find, Ok)?;
        let paths = match self.paths {
            true if path.as_os_str() == "-"
                || path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) =>
            {
                return Err(Error::usage("--paths reads the dump twice, so that must be a file"));
            }
            true => {
                let files = session
                    .open(Some(&path), &output)?
                    .census(&Filter::default(), false, false)?
                    .catalog
                    .files;
                Some(
                    files.values().map(|file| (file.path.clone(), file.anonymous_path())).collect(),
                )
            }
            false => None,
        };
        let mut key = [0; 16];
        getrandom::fill(&mut key)
            .map_err(|error| Error::usage(format!("the system gave no random key: {error}")))?;
        let (redactor, input) = (Redactor::new(&key, paths), session.open(Some(&path), &output)?);
        output.write_with(|out| {
            compressed_as_named(output.path.as_deref(), out, |out| {
                let copy = |source| dump::rewrite(source, Detail::Everything, out, |record, copy| redactor.copy(record, copy));
                let (reading, written) = input.read_dump(copy, |(reading, _)| reading).map_err(io::Error::other)?;
                if reading.is_damaged() {
                    messages::note("what is damaged was left out, so the copy does not show that it is incomplete");
                }
                written
            })
        })
    }
}
