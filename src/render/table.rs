//! A table of a `Page`. Its cells keep their kind, so each writer can align, shorten or sort them.

use crate::heap::Site;
use crate::select::grouping::Group;
use crate::util::units;

pub const BAR_WIDTH: usize = 20;

#[derive(Default)]
pub struct Table {
    pub headings: Vec<String>,
    /// Whether the user chose the headings, in which case CSV neither drops nor renames a column.
    pub is_verbatim: bool,
    pub rows: Vec<Vec<Cell>>,
    /// What was left out, and the total. CSV has no footer.
    pub footer: Vec<Vec<Cell>>,
    /// The heading of each column that has links, and where the cell in each row leads.
    pub links: Vec<(&'static str, Vec<Option<String>>)>,
    /// For each row, a name by which a link can lead to it.
    pub anchors: Vec<Option<String>>,
    /// Whether a browser must not offer to sort the rows.
    pub is_in_order: bool,
    /// Whether the text in its rows came from the input, so that a backtick there marks no code.
    pub has_names: bool,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        Self::of(headings, [])
    }

    pub fn of(headings: &[&str], rows: impl IntoIterator<Item = Vec<Cell>>) -> Self {
        let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
        Self { headings, rows: rows.into_iter().collect(), ..Self::default() }
    }

    /// Makes links of the cells under `heading`, with one of `hrefs` for each row.
    pub fn link(&mut self, heading: &'static str, hrefs: impl Iterator<Item = Option<String>>) {
        self.links.push((heading, hrefs.collect()));
    }

    /// For rows whose order means something, or that are one page of many.
    pub fn in_order(self) -> Self {
        Self { is_in_order: true, ..self }
    }

    pub fn of_names(self) -> Self {
        Self { has_names: true, ..self }
    }

    pub fn all_rows(&self) -> impl Iterator<Item = &Vec<Cell>> {
        self.rows.iter().chain(&self.footer)
    }

    /// Whether text and Markdown align the column to the right.
    pub fn is_numeric(&self, column: usize) -> bool {
        let mut cells = self.all_rows().filter_map(|row| row.get(column));
        cells.any(|cell| cell.is_number() || matches!(cell, Cell::Key(_)))
    }
}

#[derive(Clone)]
pub enum Cell {
    Empty,
    /// Shortened at its end when the terminal is too narrow.
    Text(String),
    /// Like `Text`, indented to its depth in a tree.
    Nested(usize, String),
    /// Shortened by dropping directories. Its `file:line` always stays.
    Path(String),
    /// Shortened at its beginning.
    Trail(String),
    /// A short label that lines up like a number.
    Key(String),
    /// A number that is already spelled, such as `+12%`.
    Figure(String),
    Count(u64),
    Bytes(u64),
    Nanoseconds(u64),
    CountChange(i64),
    BytesChange(i64),
    /// A part and its whole.
    Share(u64, u64),
    /// A share of the full length. Above 1, the bar is marked as cut off.
    Bar(f64),
}

impl Cell {
    pub fn site(site: Option<&Site>) -> Self {
        site.map_or(Self::Empty, |site| Self::Path(site.to_string()))
    }

    pub fn group(group: &Group) -> Self {
        let name = group.name.clone();
        if group.site.is_some() { Self::Path(name) } else { Self::Text(name) }
    }

    /// A number of `bytes`, of `nanoseconds`, or of anything else.
    pub fn amount(unit: &str, value: u64) -> Self {
        match unit {
            "bytes" => Self::Bytes(value),
            "nanoseconds" => Self::Nanoseconds(value),
            _ => Self::Count(value),
        }
    }

    /// `(12 more sites)`
    pub fn more(rows: usize, noun: &str) -> Self {
        Self::Text(format!("({})", units::counted(rows as u64, &format!("more {noun}"))))
    }

    pub fn total() -> Self {
        Self::Text("total".to_owned())
    }

    pub fn is_number(&self) -> bool {
        use Cell::{Bytes, BytesChange, Count, CountChange, Figure, Nanoseconds, Share};
        matches!(
            self,
            Count(_)
                | Bytes(_)
                | Nanoseconds(_)
                | CountChange(_)
                | BytesChange(_)
                | Share(..)
                | Figure(_)
        )
    }

    /// The cell as a person reads it, not yet escaped for any format.
    pub fn text(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Text(text) | Self::Path(text) | Self::Trail(text) => text.clone(),
            Self::Key(text) | Self::Figure(text) => text.clone(),
            Self::Nested(depth, text) => "  ".repeat(*depth) + text,
            Self::Count(count) => units::count(*count),
            Self::Bytes(bytes) => units::bytes(*bytes),
            Self::Nanoseconds(nanos) => units::milliseconds(*nanos),
            Self::CountChange(change) => units::signed(*change, units::count),
            Self::BytesChange(change) => units::signed(*change, units::bytes),
            Self::Share(part, whole) => units::percent(*part, *whole),
            Self::Bar(share) => bar(*share, BAR_WIDTH),
        }
    }
}

/// A bar of block characters that fills `share` of `width` columns.
pub fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    if share > 1.0 {
        return "█".repeat(width - 1) + "▶";
    }
    let eighths = (share * 8.0 * width as f64).ceil() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}
