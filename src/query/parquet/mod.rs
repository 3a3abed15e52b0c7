//! Writes and queries a directory of exported dumps, laid out as `DIR/TABLE/dump=NAME/part-N.parquet`.

mod read;
mod write;

use std::fs;
use std::path::{Path, PathBuf};

use polars::prelude::*;
use rayon::prelude::*;

use super::Answer;
use super::columns::Tables;
use super::schema::{self, DUMP_COLUMN, TableSchema};
use super::sql::without_panics;
use super::words::Query;
use crate::input::read_text;
use crate::util::atomic_file::{Access, DraftDirectory, write_file};
use crate::util::error::{Error, Result};

const VERSION: u64 = 1;
/// Spark and DuckDB pass over names that begin with `_` or `.`.
const MARKER: &str = "_heapscope.json";
/// A thread writes one file at a time, so this bounds its memory.
const UNITS_PER_FILE: usize = 1 << 19;

pub struct Store<'a>(pub &'a Path);

impl Store<'_> {
    /// The tables that some dump here has.
    pub fn tables(&self) -> Vec<&'static TableSchema> {
        let all = schema::HEAP.iter().chain(schema::PROFILE);
        all.filter(|table| !self.names(table).is_empty()).collect()
    }

    fn partition(&self, table: &TableSchema, name: &str) -> PathBuf {
        self.0.join(table.name).join(format!("{}={name}", DUMP_COLUMN.0))
    }

    /// The sorted names of the whole dumps that have `table`. An export moves a dump's first table
    /// into place last, so a dump is whole if that table is there.
    fn names(&self, table: &TableSchema) -> Vec<String> {
        let is_of_heap = schema::HEAP.iter().any(|it| it.name == table.name);
        let first = if is_of_heap { &schema::HEAP[0] } else { &schema::PROFILE[0] };
        let name =
            |path: PathBuf| Some(path.file_name()?.to_str()?.strip_prefix("dump=")?.to_owned());
        let names = files_in(&self.0.join(table.name)).into_iter().filter_map(name);
        names.filter(|name| self.partition(first, name).is_dir()).collect()
    }

    fn check_version(&self) -> Result<()> {
        let marker = self.0.join(MARKER);
        let text = if marker.exists() { read_text(&marker)? } else { return Ok(()) };
        let document: serde_json::Value = serde_json::from_str(&text).unwrap_or_default();
        if document["heapscope_export"] == VERSION {
            return Ok(());
        }
        let problem = format!("this heapscope knows version {VERSION} of exports only; upgrade it");
        Err(Error::input(&marker.to_string_lossy(), problem))
    }

    /// Refuses a name that is taken. Call it before time is spent on reading the dump.
    pub fn check_free(&self, name: &str, schema: &[TableSchema]) -> Result<()> {
        self.check_version()?;
        let taken = self.partition(&schema[0], name);
        if taken.exists() {
            let problem = "a dump of this name is there already, and was left as it is; give this one another with --name";
            return Err(Error::input(&taken.to_string_lossy(), problem));
        }
        Ok(())
    }

    pub fn add(&self, name: &str, tables: &impl Tables) -> Result<()> {
        self.check_free(name, tables.schema())?;
        without_panics(|| self.write(name, tables)).map_err(|error| Error::Write {
            path: self.0.display().to_string(),
            source: std::io::Error::other(error.to_string()),
        })
    }

    /// Writes every table into a draft directory, then moves them into place, the first one last.
    fn write(&self, name: &str, tables: &impl Tables) -> PolarsResult<()> {
        fs::create_dir_all(self.0)?;
        write_file(&self.0.join(MARKER), Access::Usual, |out| {
            writeln!(out, "{{\"heapscope_export\": {VERSION}}}")
        })?;
        let draft = DraftDirectory::new_in(self.0)?;
        let write_table = |table: &TableSchema| write_table(tables, table, draft.path());
        tables.schema().iter().for_each(|it| tables.prepare(&Vec::from_iter(it.column_names())));
        tables.schema().par_iter().try_for_each(write_table)?;
        let first = self.partition(&tables.schema()[0], name);
        for table in tables.schema().iter().rev() {
            let partition = self.partition(table, name);
            fs::create_dir_all(self.0.join(table.name))?;
            // A table without the dump's first one was left by an export that was killed.
            if partition != first && partition.exists() && !first.exists() {
                fs::remove_dir_all(&partition)?;
            }
            fs::rename(draft.path().join(table.name), partition)?;
        }
        Ok(())
    }

    pub fn query(&self, query: &Query, max_rows: usize) -> Result<Answer> {
        self.check_version()?;
        // polars would take for granted that a file gives only the columns that it then asks for. In a join
        // of a table with itself, a column that the left side gave unasked would pass for the right side's.
        let optimisations = OptFlags::default() - OptFlags::PROJECTION_PUSHDOWN;
        let scan = |table: &TableSchema| self.scan(table, &query.columns_of(table));
        query.run_on(&self.tables(), scan, optimisations, max_rows)
    }

    /// The rows of `table` in all dumps, each with the name of its dump.
    fn scan(&self, table: &TableSchema, columns: &[&str]) -> PolarsResult<LazyFrame> {
        let mut parts = Vec::new();
        for name in self.names(table) {
            let files = files_in(&self.partition(table, &name)).into_iter();
            for file in files.filter(|it| it.extension().is_some_and(|it| it == "parquet")) {
                let part = read::scan(file, table, columns)?;
                parts.push(part.with_column(lit(name.as_str()).alias(DUMP_COLUMN.0)));
            }
        }
        concat(parts, UnionArgs::default())
    }
}

fn write_table(tables: &impl Tables, table: &TableSchema, parent: &Path) -> std::io::Result<()> {
    let (directory, units) = (parent.join(table.name), tables.units(table.name));
    fs::create_dir(&directory)?;
    (0..units.div_ceil(UNITS_PER_FILE).max(1)).into_par_iter().with_max_len(1).try_for_each(
        |part| {
            let units = part * UNITS_PER_FILE..units.min((part + 1) * UNITS_PER_FILE);
            let path = directory.join(format!("part-{part:04}.parquet"));
            Ok(write::file(&path, table, |name| tables.column(table.name, name, units.clone()))?)
        },
    )
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}
