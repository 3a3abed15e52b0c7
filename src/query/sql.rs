//! Runs a query, building only the tables and columns whose names are in it.

use std::panic::{self, AssertUnwindSafe};

use polars::prelude::*;
use polars::sql::SQLContext;
use serde_json::{Value, json};

use super::columns::Tables;
use super::schema::TableSchema;
use super::{Answer, complaint};
use crate::util::error::Result;

pub struct Query {
    pub(super) text: String,
    /// Its words and stars outside literals and comments, in lower case, each with its place.
    pub(super) words: Vec<(usize, String)>,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let is_word = |character: char| character.is_alphanumeric() || character == '_';
        let (mut words, mut place, mut previous) = (Vec::new(), 0, String::new());
        while let Some(first) = text[place..].chars().next() {
            let rest = &text[place..];
            let through = |skip: usize, end: &str| {
                rest[skip..].find(end).map_or(rest.len(), |at| skip + at + end.len())
            };
            let length = match first {
                '\'' => through(1, "'"),
                '"' => through(1, "\""),
                '-' if rest.starts_with("--") => through(2, "\n"),
                '/' if rest.starts_with("/*") => through(2, "*/"),
                _ if is_word(first) => rest.find(|it| !is_word(it)).unwrap_or(rest.len()),
                _ => first.len_utf8(),
            };
            let token = rest[..length].to_lowercase();
            match first {
                '"' => words.push((place + 1, token.trim_matches('"').to_owned())),
                // Neither `count(*)` nor a product asks for every column.
                '*' if matches!(&*previous, "," | "." | "select" | "distinct" | "all") => {
                    words.push((place, token.clone()))
                }
                _ if is_word(first) => words.push((place, token.clone())),
                _ => {}
            }
            if !first.is_whitespace() && !token.starts_with("--") && !token.starts_with("/*") {
                previous = token;
            }
            place += length;
        }
        Self { text: text.to_owned(), words }
    }

    fn mentions(&self, word: &str) -> bool {
        self.words.iter().any(|(_, it)| it == word)
    }

    pub fn needs(&self, column: &str) -> bool {
        [column, "*", "columns", "natural", "table"].iter().any(|word| self.mentions(word))
    }

    pub fn needs_whole_records(&self) -> bool {
        ["refs", "length", "value", "reachable", "retained_bytes", "dominator"]
            .iter()
            .any(|name| self.needs(name))
    }

    pub fn run(&self, tables: &impl Tables, max_rows: usize) -> Result<Answer> {
        let frame = |table: &TableSchema| {
            let mut columns: Vec<&str> =
                table.columns.iter().map(|it| it.0).filter(|name| self.needs(name)).collect();
            // Rows can be counted only by a column, and the last costs little except in `objects`.
            columns.extend(columns.is_empty().then(|| {
                if table.name == "objects" {
                    "bytes"
                } else {
                    table.columns[table.columns.len() - 1].0
                }
            }));
            Ok(tables.frame(table.name, &columns, 0..tables.units(table.name))?.lazy())
        };
        self.run_on(&Vec::from_iter(tables.schema()), frame, max_rows)
    }

    pub(super) fn run_on(
        &self,
        schema: &[&TableSchema],
        frame: impl Fn(&TableSchema) -> PolarsResult<LazyFrame>,
        max_rows: usize,
    ) -> Result<Answer> {
        let run = || {
            let context = SQLContext::new();
            for table in schema.iter().filter(|table| self.mentions(table.name)) {
                context.register(table.name, frame(table)?);
            }
            self.answer(context, max_rows)
        };
        without_panics(run).map_err(|error| complaint::about(self, schema, &error))
    }

    fn answer(&self, mut context: SQLContext, max_rows: usize) -> PolarsResult<Answer> {
        let mut result = context.execute(&self.with_known_names_in_lower_case())?.collect()?;
        // polars returns groups in an order that differs from run to run.
        if !self.mentions("order")
            && ["group", "distinct", "join", "union"].iter().any(|word| self.mentions(word))
        {
            result = result
                .sort(result.get_column_names_owned(), SortMultipleOptions::default())
                .unwrap_or(result);
        }
        let shown = result.head(Some(max_rows.min(result.height())));
        let mut rows = vec![Vec::with_capacity(shown.width()); shown.height()];
        for column in shown.columns() {
            let values = column.as_materialized_series().rechunk();
            rows.iter_mut().zip(values.iter()).for_each(|(row, value)| row.push(to_json(value)));
        }
        let columns = shown.get_column_names().into_iter().map(ToString::to_string).collect();
        Ok(Answer { columns, rows, omitted: result.height() - shown.height(), notes: Vec::new() })
    }

    /// SQL's names are alike in any case, and polars' are not.
    fn with_known_names_in_lower_case(&self) -> String {
        let tables = super::schema::HEAP.iter().chain(super::schema::PROFILE);
        let names: Vec<&str> = tables
            .flat_map(|table| table.columns.iter().map(|it| it.0).chain([table.name]))
            .collect();
        let mut text = self.text.clone();
        for (place, word) in self.words.iter().filter(|(_, word)| names.contains(&word.as_str())) {
            let is_quoted = text[..*place].ends_with('"');
            text.get_mut(*place..place + word.len())
                .filter(|_| !is_quoted)
                .into_iter()
                .for_each(str::make_ascii_lowercase);
        }
        text
    }
}

/// polars panics on some SQL that it does not support.
pub(super) fn without_panics<T>(work: impl FnOnce() -> PolarsResult<T>) -> PolarsResult<T> {
    let usual_hook = panic::take_hook();
    panic::set_hook(Box::new(|_| {}));
    let outcome = panic::catch_unwind(AssertUnwindSafe(work));
    panic::set_hook(usual_hook);
    outcome.unwrap_or_else(|cause| {
        let text = cause
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(cause.downcast_ref::<&str>().copied());
        Err(PolarsError::ComputeError(
            format!("polars gave up ({})", text.unwrap_or_default()).into(),
        ))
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
