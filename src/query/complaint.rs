//! Turns polars' errors into one that points at the word in the query.

use polars::prelude::PolarsError;

use super::schema::TableSchema;
use super::sql::Query;
use crate::select::filter::nearest;
use crate::util::error::Error;

pub fn about(query: &Query, schema: &[&TableSchema], error: &PolarsError) -> Error {
    let whole = error.to_string();
    let said = whole.lines().next().unwrap_or_default().trim_start_matches("sql parser error: ");
    let named = said.split(['"', '\'']).nth(1).map(str::to_lowercase);
    let word = named.and_then(|name| query.words.iter().find(|(_, word)| *word == name));
    let columns =
        || schema.iter().flat_map(|table| table.columns).map(|column| column.0.to_owned());
    let tables: Vec<&str> = schema.iter().map(|table| table.name).collect();
    let problem = match word {
        Some((_, word)) if said.contains("relation") || said.contains("no table") => {
            format!("there is no table `{word}`; this input has {}", tables.join(", "))
        }
        Some((_, word)) if said.contains("column") && !columns().any(|name| name == *word) => {
            let near = nearest(word, columns());
            let near = if near.is_empty() {
                String::new()
            } else {
                format!("near: {}; ", near.join(", "))
            };
            format!(
                "there is no column `{word}`; {near}--schema lists them all, and text goes in 'single quotes'"
            )
        }
        _ => format!(
            "{}; --schema lists the tables and columns",
            said.split("; valid columns").next().unwrap_or_default()
        ),
    };
    let place = place_in(said, &query.text).or(word.map(|(place, _)| *place));
    Error::usage(format!(
        "in the query: {problem}{}",
        place.map(|place| pointer(&query.text, place)).unwrap_or_default()
    ))
}

/// From a parser's `at Line: 1, Column: 8`.
fn place_in(said: &str, text: &str) -> Option<usize> {
    let (line, column) = said.split_once("Line: ")?.1.split_once(", Column: ")?;
    let (line, column): (usize, usize) = (
        line.parse().ok()?,
        column.trim_end_matches(|it: char| !it.is_ascii_digit()).parse().ok()?,
    );
    let start: usize = text.split_inclusive('\n').take(line.checked_sub(1)?).map(str::len).sum();
    text[start..].char_indices().nth(column.checked_sub(1)?).map(|(offset, _)| start + offset)
}

fn pointer(text: &str, place: usize) -> String {
    let start = text[..place].rfind('\n').map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default().replace('\t', " ");
    let length =
        text[place..].chars().take_while(|it| it.is_alphanumeric() || *it == '_').count().max(1);
    format!(
        "\n  {line}\n  {}{}",
        " ".repeat(text[start..place].chars().count()),
        "^".repeat(length)
    )
}
