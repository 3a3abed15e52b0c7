//! Builds polars columns from Rust values.

use std::ops::Range;

use polars::prelude::*;

use super::schema::TableSchema;

/// Where the rows of some tables come from.
pub trait Tables {
    fn schema(&self) -> &'static [TableSchema];

    /// How many units `table` has. Columns are built for a range of units: a unit is one row, or in
    /// `refs` all the rows of one object.
    fn units(&self, table: &str) -> usize;

    fn column(&self, table: &str, column: &str, units: Range<usize>) -> PolarsResult<Series>;

    fn frame(&self, table: &str, columns: &[&str], units: Range<usize>) -> PolarsResult<DataFrame> {
        let named = |&name: &&str| {
            Ok(self.column(table, name, units.clone())?.with_name(name.into()).into_column())
        };
        DataFrame::new_infer_height(columns.iter().map(named).collect::<PolarsResult<_>>()?)
    }
}

pub fn integers(values: impl Iterator<Item = Option<i64>>) -> Series {
    let (values, is_present): (Vec<i64>, Vec<bool>) =
        values.map(|value| (value.unwrap_or(0), value.is_some())).unzip();
    let validity = is_present.contains(&false).then(|| is_present.into_iter().collect());
    Int64Chunked::from_vec_validity(PlSmallStr::EMPTY, values, validity).into_series()
}

pub fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> Series {
    StringChunked::from_iter_options(PlSmallStr::EMPTY, values).into_series()
}

/// For text that many rows share: they all point into one copy of `words`.
pub fn shared_texts(
    words: impl Iterator<Item = Option<String>>,
    rows: impl Iterator<Item = usize>,
) -> PolarsResult<Series> {
    texts(words)
        .take(&IdxCa::from_vec(PlSmallStr::EMPTY, rows.map(|word| word as IdxSize).collect()))
}

pub fn no_such_column(column: &str) -> PolarsError {
    PolarsError::ColumnNotFound(format!("\"{column}\"").into())
}
