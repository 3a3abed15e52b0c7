//! A directory of exported dumps: `DIR/TABLE/dump=NAME/part-N.parquet`.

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
    /// Those that have a directory here.
    pub fn tables(&self) -> Vec<&'static TableSchema> {
        schema::HEAP
            .iter()
            .chain(schema::PROFILE)
            .filter(|table| !self.names(table).is_empty())
            .collect()
    }

    fn partition(&self, table: &TableSchema, name: &str) -> PathBuf {
        self.0.join(table.name).join(format!("{}={name}", DUMP_COLUMN.0))
    }

    /// Sorted. A dump's first table appears last, so that decides whether the dump is there.
    fn names(&self, table: &TableSchema) -> Vec<String> {
        let first = [schema::HEAP, schema::PROFILE]
            .into_iter()
            .find(|all| all.iter().any(|it| it.name == table.name))
            .map_or(table, |all| &all[0]);
        let name =
            |path: PathBuf| Some(path.file_name()?.to_str()?.strip_prefix("dump=")?.to_owned());
        files_in(&self.0.join(table.name))
            .into_iter()
            .filter_map(name)
            .filter(|name| self.partition(first, name).is_dir())
            .collect()
    }

    fn check_version(&self) -> Result<()> {
        let marker = self.0.join(MARKER);
        let text = if marker.exists() { read_text(&marker)? } else { return Ok(()) };
        match serde_json::from_str::<serde_json::Value>(&text)
            .ok()
            .and_then(|it| it["heapscope_export"].as_u64())
        {
            Some(VERSION) => Ok(()),
            _ => Err(Error::input(
                &marker.to_string_lossy(),
                format!("this heapscope knows version {VERSION} of exports only; upgrade it"),
            )),
        }
    }

    /// To be asked before time is spent on reading the dump.
    pub fn check_free(&self, name: &str, schema: &[TableSchema]) -> Result<()> {
        self.check_version()?;
        let taken = self.partition(&schema[0], name);
        if taken.exists() {
            return Err(Error::input(
                &taken.to_string_lossy(),
                "a dump of this name is there already, and was left as it is; give this one another with --name",
            ));
        }
        Ok(())
    }

    pub fn add(&self, name: &str, tables: &impl Tables) -> Result<()> {
        self.check_free(name, tables.schema())?;
        let add = || -> PolarsResult<()> {
            fs::create_dir_all(self.0)?;
            write_file(&self.0.join(MARKER), Access::Usual, |out| {
                writeln!(out, "{{\"heapscope_export\": {VERSION}}}")
            })?;
            let draft = DraftDirectory::new_in(self.0)?;
            for table in tables.schema() {
                let (columns, units) =
                    (Vec::from_iter(table.columns.iter().map(|it| it.0)), tables.units(table.name));
                fs::create_dir(draft.path().join(table.name))?;
                for (part, start) in (0..units.max(1)).step_by(UNITS_PER_FILE).enumerate() {
                    let mut frame = tables.frame(
                        table.name,
                        &columns,
                        start..units.min(start + UNITS_PER_FILE),
                    )?;
                    let mut file = File::create(
                        draft.path().join(table.name).join(format!("part-{part:04}.parquet")),
                    )?;
                    ParquetWriter::new(&mut file).finish(&mut frame)?;
                    file.sync_all()?;
                }
            }
            for (index, table) in tables.schema().iter().enumerate().rev() {
                let partition = self.partition(table, name);
                fs::create_dir_all(self.0.join(table.name))?;
                // Without the first table, this is what an export that was killed has left.
                if index > 0
                    && partition.exists()
                    && !self.partition(&tables.schema()[0], name).exists()
                {
                    fs::remove_dir_all(&partition)?;
                }
                fs::rename(draft.path().join(table.name), partition)?;
            }
            Ok(())
        };
        without_panics(add).map_err(|error| Error::Write {
            path: self.0.display().to_string(),
            source: std::io::Error::other(error.to_string()),
        })
    }

    pub fn query(&self, query: &Query, max_rows: usize) -> Result<Answer> {
        self.check_version()?;
        let frame = |table: &TableSchema| {
            let mut parts = Vec::new();
            for name in self.names(table) {
                for file in files_in(&self.partition(table, &name))
                    .iter()
                    .filter(|it| it.extension().is_some_and(|it| it == "parquet"))
                {
                    let mut options = ScanArgsParquet { glob: false, ..ScanArgsParquet::default() };
                    options.hive_options.enabled = Some(false);
                    let part = LazyFrame::scan_parquet(
                        PlRefPath::try_from_path(&std::path::absolute(file)?)?,
                        options,
                    )?;
                    parts.push(part.with_column(lit(name.as_str()).alias(DUMP_COLUMN.0)));
                }
            }
            concat(parts, UnionArgs::default())
        };
        query.run_on(&self.tables(), frame, max_rows)
    }
}

fn files_in(directory: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    files.sort();
    files
}
