use std::path::PathBuf;

use super::arguments::{FilterFlags, MeasureFlag, format_by_extension};
use super::heap_diff::HeapDiff;
use super::output::Output;
use super::session::Session;
use super::top::KeyFlag;
use crate::error::Result;
use crate::render::Format;

/// What changed? New objects between heap dumps
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope diff first.json second.json
  heapscope diff first.json second.json third.json --by class")]
pub struct Arguments {
    /// Two heap dumps, oldest first; with a third, only what is still alive in it counts as new
    #[arg(num_args = 2..=3, required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,

    /// What to group by
    #[arg(long, value_enum, value_name = "KEY", default_value = "site")]
    by: KeyFlag,

    /// What to rank by [default: bytes]
    #[arg(long, value_enum)]
    sort: Option<MeasureFlag>,

    /// [default: by the extension of -o, else text]
    #[arg(long, value_enum, help_heading = "Output")]
    format: Option<FormatFlag>,

    /// Write to a file instead of stdout
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    output: Option<PathBuf>,

    /// Rows to show; 0 is all [default: a screenful of text, all of JSON and CSV]
    #[arg(long, value_name = "N", help_heading = "Output")]
    limit: Option<usize>,

    #[command(flatten)]
    filter: FilterFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum FormatFlag {
    Text,
    Json,
    Csv,
    #[value(alias = "md")]
    Markdown,
    /// The records of the new objects, as they stand in the second dump
    Dump,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let flag = self.format.or_else(|| format_by_extension(self.output.as_deref()));
        let format = match flag {
            None | Some(FormatFlag::Text | FormatFlag::Dump) => Format::Text,
            Some(FormatFlag::Json) => Format::Json,
            Some(FormatFlag::Csv) => Format::Csv,
            Some(FormatFlag::Markdown) => Format::Markdown,
        };
        let output = Output::new(self.output, format, self.limit);
        session.check_all(&self.inputs, &output)?;
        let first = session.open(Some(&self.inputs[0]), &output)?;
        let diff = HeapDiff {
            paths: self.inputs,
            filter: self.filter.into(),
            key: self.by.into(),
            sort: self.sort.map(Into::into),
            as_records: flag == Some(FormatFlag::Dump),
        };
        diff.run(session, first, &output)
    }
}
