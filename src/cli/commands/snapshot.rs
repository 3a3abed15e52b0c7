//! `heapscope snapshot`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::cli::output::Output;
use crate::cli::{interrupt, messages};
use crate::record::{self, SnapshotOptions, Taken, Way};
use crate::render::Format;
use crate::util::error::{Error, Result};
use crate::util::units::parse_duration;

/// Take a dump now, of any running Ruby process
#[derive(clap::Args)]
#[command(after_help = "\
It prints the dump's path once the file is whole.

Example:
  heapscope snapshot 4711 -o dump.json.zst")]
pub struct Arguments {
    pid: u32,

    /// Compressed if it ends in .zst or .gz; only .zst keeps variables' names [default: in the recording, else here]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,

    /// Keep the contents of strings in this dump, with whatever secrets they have
    #[arg(long)]
    strings: bool,

    /// If it cannot attach, ask through rbtrace, which stops the process for the whole dump
    #[arg(long)]
    rbtrace: bool,

    /// How long to wait for the dump
    #[arg(long, value_name = "TIME", default_value = "10m", value_parser = parse_duration)]
    timeout: Duration,
}

impl Arguments {
    pub fn run(self) -> Result<()> {
        if self.output.as_deref() == Some(Path::new("-")) {
            return Err(Error::usage("stdout is for the dump's path; name a file with -o"));
        }
        Output::new(self.output.clone(), Format::Text, None).check_writable()?;
        let options = SnapshotOptions {
            target: self.output.as_deref(),
            patience: self.timeout,
            keeps_strings: self.strings,
            may_use_rbtrace: self.rbtrace,
            is_stopped: &interrupt::flag_on_signals(),
        };
        let Taken { path, way } = record::snapshot(self.pid, &options, messages::note)?;
        if way == Way::Rbtrace {
            messages::note(
                "taken through rbtrace; it has allocation sites only if the process turned tracing on",
            );
        }
        Output::new(None, Format::Text, None).write(format!("{}\n", path.display()).as_bytes())
    }
}
