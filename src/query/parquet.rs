//! Writes and queries a directory of exported dumps, laid out as `DIR/TABLE/dump=NAME/part-N.parquet`.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use polars::prelude::*;

use super::Answer;
use super::columns::Tables;
use super::schema::{self, DUMP_COLUMN, TableSchema};
use super::sql::{Query, without_panics};
use crate::input::read_text;
use crate::util::atomic_file::{Access, DraftDirectory, write_file};
use crate::util::error::{Error, Result};

const VERSION: u64 = 1;
/// Spark and DuckDB pass over names that begin with `_` or `.`.
const MARKER: &str = "_heapscope.json";
/// Bounds the memory that a big dump takes to export.
const UNITS_PER_FILE: usize = 1 << 20;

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
        for table in tables.schema() {
            write_table(tables, table, &draft.path().join(table.name))?;
        }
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
        query.run_on(&self.tables(), |table| self.scan(table), max_rows)
    }

    /// The rows of `table` in all dumps, each with the name of its dump.
    fn scan(&self, table: &TableSchema) -> PolarsResult<LazyFrame> {
        let mut options = ScanArgsParquet { glob: false, ..ScanArgsParquet::default() };
        options.hive_options.enabled = Some(false);
        let mut parts = Vec::new();
        for name in self.names(table) {
            let files = files_in(&self.partition(table, &name));
            for file in files.iter().filter(|it| it.extension().is_some_and(|it| it == "parquet")) {
                let path = PlRefPath::try_from_path(&std::path::absolute(file)?)?;
                let part = LazyFrame::scan_parquet(path, options.clone())?;
                parts.push(part.with_column(lit(name.as_str()).alias(DUMP_COLUMN.0)));
            }
        }
        concat(parts, UnionArgs::default())
    }
}

fn write_table(tables: &impl Tables, table: &TableSchema, directory: &Path) -> PolarsResult<()> {
    let (columns, units) = (Vec::from_iter(table.column_names()), tables.units(table.name));
    fs::create_dir(directory)?;
    for (part, start) in (0..units.max(1)).step_by(UNITS_PER_FILE).enumerate() {
        let end = units.min(start + UNITS_PER_FILE);
        let mut file = File::create(directory.join(format!("part-{part:04}.parquet")))?;
        ParquetWriter::new(&mut file).finish(&mut tables.frame(
            table.name,
            &columns,
            start..end,
        )?)?;
        file.sync_all()?;
    }
    Ok(())
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}
