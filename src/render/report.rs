//! What every printable result offers, and the choice of format.

use serde::Serialize;

use super::json;
use super::page::Page;
use super::write::{csv, markdown, terminal};
use crate::input::Reading;

/// Rows of a report that is one table.
pub const SCREENFUL: usize = 25;

/// The rows to show, and those left out.
pub type Split<'a, T> = (&'a [T], &'a [T]);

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
    /// As the user gave it: 0 is all.
    pub limit: Option<usize>,
    /// Columns to fit, on a terminal.
    pub width: Option<usize>,
    pub colour: bool,
}

impl View {
    pub fn is_for_people(&self) -> bool {
        matches!(self.format, Format::Text | Format::Markdown)
    }

    /// How many rows to show. Unless told, people get `screenful` and programs get all.
    pub fn max_rows(&self, screenful: usize) -> usize {
        match self.limit {
            None if self.is_for_people() => screenful,
            None | Some(0) => usize::MAX,
            Some(limit) => limit,
        }
    }

    /// Like `max_rows`, for lists that can be as long as the heap: programs too get `few` unless told.
    pub fn max_of_many(&self, few: usize) -> usize {
        Self { format: Format::Text, ..*self }.max_rows(few)
    }

    pub fn split<'a, T>(&self, rows: &'a [T], screenful: usize) -> Split<'a, T> {
        rows.split_at(self.max_rows(screenful).min(rows.len()))
    }
}

pub trait Report {
    fn page(&self, view: &View) -> Page;

    /// An object, to which `schema` and `inputs` are added.
    fn json(&self, view: &View) -> impl Serialize;

    /// Remarks that are not part of the result.
    fn notes(&self) -> &[String];

    fn render(&self, view: &View, inputs: &[Reading]) -> String {
        match view.format {
            Format::Text => terminal::write(&self.page(view), view),
            Format::Json => json::write(self.json(view), inputs, self.notes()),
            Format::Csv => csv::write(&self.page(view)),
            Format::Markdown => markdown::write(&self.page(view)),
        }
    }
}
