//! The `Report` trait that every printable result implements, and the user's choice of format.

use serde::Serialize;

use super::page::Page;

/// How many rows people see of a report that is one table.
pub const SCREENFUL: usize = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
    Csv,
    Markdown,
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub format: Format,
    /// The value of `--limit`, where 0 means all rows.
    pub limit: Option<usize>,
    /// The width of the terminal, if the output goes to one.
    pub width: Option<usize>,
    pub colour: bool,
}

impl View {
    pub fn is_for_people(&self) -> bool {
        matches!(self.format, Format::Text | Format::Markdown)
    }

    /// How many rows to show. Without `--limit`, people get `screenful` and programs get all.
    pub fn max_rows(&self, screenful: usize) -> usize {
        match self.limit {
            None if self.is_for_people() => screenful,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        }
    }

    /// Like `max_rows`, for lists that can be as long as the heap: `few` is the default in every format.
    pub fn max_of_many(&self, few: usize) -> usize {
        Self { format: Format::Text, ..*self }.max_rows(few)
    }

    /// The rows to show, and those left out.
    pub fn split<'a, T>(&self, rows: &'a [T], screenful: usize) -> (&'a [T], &'a [T]) {
        rows.split_at(self.max_rows(screenful).min(rows.len()))
    }

    /// The rows that a JSON document lists: all, unless `--limit` was given.
    pub fn listed<'a, T>(&self, rows: &'a [T]) -> std::slice::Iter<'a, T> {
        self.split(rows, usize::MAX).0.iter()
    }

    /// The rows that follow the `listed` ones.
    pub fn omitted<'a, T>(&self, rows: &'a [T]) -> &'a [T] {
        self.split(rows, usize::MAX).1
    }
}

pub trait Report {
    fn page(&self, view: &View) -> Page;

    /// The keys of the JSON document, apart from `schema`, `inputs` and `notes`.
    fn json(&self, view: &View) -> impl Serialize;

    /// Remarks that are not part of the result.
    fn notes(&self) -> &[String];
}
