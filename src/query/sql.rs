//! Runs a query with polars, building only the tables and columns whose names are in it.

use std::panic::{self, AssertUnwindSafe};

use polars::prelude::*;
use polars::sql::SQLContext;
use serde_json::{Value, json};

use super::columns::Tables;
use super::schema::{self, TableSchema};
use super::words::Query;
use super::{Answer, complaint, frames, lookups, order};
use crate::util::error::Result;

impl Query {
    pub fn run(&self, tables: &impl Tables, max_rows: usize) -> Result<Answer> {
        let build = |table: &TableSchema| {
            Ok(frames::frame(tables, table.name, &self.columns_of(table))?.lazy())
        };
        self.run_on(&Vec::from_iter(tables.schema()), build, OptFlags::default(), max_rows)
    }

    /// The columns of `table` that the query needs.
    pub(super) fn columns_of(&self, table: &TableSchema) -> Vec<&'static str> {
        let mut columns: Vec<&str> = table.column_names().filter(|name| self.needs(name)).collect();
        if columns.is_empty() {
            // `count(*)` needs one column to count. The last is cheap, except in `objects`.
            let last = table.column_names().last();
            columns.extend(if table.name == "objects" { Some("bytes") } else { last });
        }
        columns
    }

    pub(super) fn run_on(
        &self,
        schema: &[&TableSchema],
        frame: impl Fn(&TableSchema) -> PolarsResult<LazyFrame>,
        optimisations: OptFlags,
        max_rows: usize,
    ) -> Result<Answer> {
        let run = || {
            let (context, mut objects) = (SQLContext::new(), None);
            for table in schema.iter().filter(|table| self.mentions(table.name)) {
                let frame = frame(table)?;
                if table.name == "objects" {
                    objects = Some(frame.clone());
                }
                context.register(table.name, frame);
            }
            let execute = |sql: &str| {
                let query = lookups::with_lookups(context.clone().execute(sql)?, objects.as_ref())?;
                query.with_optimizations(optimisations).collect()
            };
            self.answer(&execute, max_rows)
        };
        without_panics(run).map_err(|error| complaint::about(self, schema, &error))
    }

    fn answer(
        &self,
        execute: &dyn Fn(&str) -> PolarsResult<DataFrame>,
        max_rows: usize,
    ) -> PolarsResult<Answer> {
        let (sql, mut notes) = (self.with_known_names_in_lower_case(), Vec::new());
        let execute = |sql: &str| without_panics(|| execute(sql));
        // If the rewritten query fails, the user's own runs, so that an error points into that.
        let result = match order::made_repeatable(&sql).map(|sorted| (execute(&sorted), sorted)) {
            Some((result, sorted)) if result.is_ok() || sorted == sql => result?,
            _ => {
                notes.push("these rows could not be sorted, so they come in no fixed order".into());
                execute(&sql)?
            }
        };
        let shown = result.head(Some(max_rows.min(result.height())));
        let mut rows = vec![Vec::with_capacity(shown.width()); shown.height()];
        for column in shown.columns() {
            let values = column.as_materialized_series().rechunk();
            rows.iter_mut().zip(values.iter()).for_each(|(row, value)| row.push(to_json(value)));
        }
        let columns = shown.get_column_names().into_iter().map(ToString::to_string).collect();
        Ok(Answer { columns, rows, omitted: result.height() - shown.height(), notes })
    }

    /// SQL ignores the case of unquoted names, but polars does not.
    fn with_known_names_in_lower_case(&self) -> String {
        let mut text = self.text.clone();
        for word in self.words.iter().filter(|it| !it.is_quoted && is_known_name(&it.text)) {
            if let Some(written) = text.get_mut(word.offset..word.offset + word.text.len()) {
                written.make_ascii_lowercase();
            }
        }
        text
    }
}

fn is_known_name(word: &str) -> bool {
    let mut tables = schema::HEAP.iter().chain(schema::PROFILE);
    tables.any(|table| table.name == word || table.column_names().any(|name| name == word))
}

/// Turns a panic into an error, since polars panics on some SQL that it does not support.
pub(super) fn without_panics<T>(work: impl FnOnce() -> PolarsResult<T>) -> PolarsResult<T> {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(usual_hook);
    outcome.unwrap_or_else(|cause| {
        let text = cause.downcast_ref::<String>().map(String::as_str);
        let text = text.or(cause.downcast_ref::<&str>().copied()).unwrap_or_default();
        Err(PolarsError::ComputeError(format!("polars gave up ({text})").into()))
    })
}

fn to_json(value: AnyValue<'_>) -> Value {
    match &value {
        AnyValue::Null => Value::Null,
        AnyValue::Boolean(switch) => json!(switch),
        AnyValue::List(items) => items.rechunk().iter().map(to_json).collect(),
        _ if value.dtype().is_integer() => {
            value.extract::<i64>().map_or_else(|| json!(value.to_string()), Value::from)
        }
        _ if value.dtype().is_float() => json!(value.extract::<f64>()),
        _ => json!(value.str_value()),
    }
}
