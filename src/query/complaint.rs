//! Rewords an error of polars, and points at the word in the query that caused it.

use polars::prelude::PolarsError;
use sqlparser::tokenizer::Location;

use super::schema::TableSchema;
use super::words::{Query, offset_of};
use crate::select::filter::nearest;
use crate::util::error::Error;

pub fn about(query: &Query, schema: &[&TableSchema], error: &PolarsError) -> Error {
    let whole = error.to_string();
    let said = whole.lines().next().unwrap_or_default().trim_start_matches("sql parser error: ");
    let named = said.split(['"', '\'']).nth(1).map(str::to_lowercase);
    let word = named.and_then(|name| query.words.iter().find(|word| word.text == name));
    let columns = || schema.iter().flat_map(|table| table.column_names()).map(str::to_owned);
    let problem = match word.map(|word| &word.text) {
        Some(word) if said.contains("relation") || said.contains("no table") => {
            let tables: Vec<&str> = schema.iter().map(|table| table.name).collect();
            format!("there is no table `{word}`; this input has {}", tables.join(", "))
        }
        Some(word) if said.contains("column") && !columns().any(|name| name == *word) => {
            let near = nearest(word, columns()).join(", ");
            let near = if near.is_empty() { near } else { format!("near: {near}; ") };
            let advice = "--schema lists them all, and text goes in 'single quotes'";
            format!("there is no column `{word}`; {near}{advice}")
        }
        _ => {
            let said = said.split("; valid columns").next().unwrap_or_default();
            format!("{said}; --schema lists the tables and columns")
        }
    };
    let place = place_in(said, &query.text).or(word.map(|word| word.offset));
    let pointer = place.map(|place| pointer(&query.text, place)).unwrap_or_default();
    Error::usage(format!("in the query: {problem}{pointer}"))
}

/// The offset in `text` that a message names with `at Line: 1, Column: 8`.
fn place_in(said: &str, text: &str) -> Option<usize> {
    let (line, column) = said.split_once("Line: ")?.1.split_once(", Column: ")?;
    let column = column.trim_end_matches(|it: char| !it.is_ascii_digit());
    offset_of(Location::new(line.parse().ok()?, column.parse().ok()?), text)
}

/// The line of `text` that has the offset `place`, with carets under the word there.
fn pointer(text: &str, place: usize) -> String {
    let start = text[..place].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().replace('\t', " ");
    let length =
        text[place..].chars().take_while(|it| it.is_alphanumeric() || *it == '_').count().max(1);
    let indent = " ".repeat(text[start..place].chars().count());
    format!("\n  {line}\n  {indent}{}", "^".repeat(length))
}
