//! `heapscope query`.

use std::path::PathBuf;

use crate::cli::arguments::OutputFlags;
use crate::cli::output::Output;
use crate::cli::session::Session;
use crate::cli::tables;
use crate::query::schema::{self, Schema};
use crate::util::error::{Error, Result};

/// Any other question, in SQL
#[derive(clap::Args)]
#[command(
    override_usage = "heapscope query [OPTIONS] [INPUT]... SQL\n       heapscope query [INPUT] --schema",
    after_help = "\
Examples:
  heapscope query dump.json --schema
  heapscope query dump.json \"select class, sum(bytes) as total from objects group by class order by total desc\""
)]
pub struct Arguments {
    /// A heap dump, profiles, or a directory that `export --format parquet` wrote; then the query
    #[arg(value_name = "INPUT AND SQL")]
    words: Vec<PathBuf>,

    /// List the tables and their columns
    #[arg(long)]
    schema: bool,

    #[command(flatten)]
    output: OutputFlags,
}

impl Arguments {
    pub fn run(mut self, session: Session) -> Result<()> {
        let output = Output::from(self.output);
        if self.schema && self.words.is_empty() {
            let tables = schema::HEAP.iter().chain(schema::PROFILE).collect();
            return output.report(&Schema { tables, has_dump_column: false }, &[]);
        } else if self.schema {
            return output.report(&tables::schema(session, &self.words, &output)?, &[]);
        }
        let sql = self.words.pop_if(|last| !last.exists() && last.as_os_str() != "-");
        let sql = sql.ok_or_else(|| Error::usage("give a query after the input, in quotes: \"select class, count(*) from objects group by class\""))?;
        let (answer, readings) =
            tables::query(session, &self.words, &sql.to_string_lossy(), &output)?;
        output.report(&answer, &readings)
    }
}
