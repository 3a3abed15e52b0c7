//! What a page is made of.

use askama::Template;

use super::flame::FlameDrawing;
use crate::dump::Address;
use crate::render::escape::printable;
use crate::render::page::{Cell, Table};

/// No name is longer; the bound keeps a page small whatever the input holds.
const MAX_TEXT_CHARS: usize = 400;

#[derive(Template)]
#[template(path = "page.html")]
pub struct Document {
    pub title: String,
    /// The input that it is about.
    pub subject: String,
    pub navigation: Vec<Span>,
    pub sections: Vec<Section>,
}

pub struct Section {
    pub id: String,
    pub class: &'static str,
    pub title: String,
    pub parts: Vec<Part>,
}

pub enum Part {
    /// With its anchor.
    Heading(String, String),
    /// With its class.
    Text(&'static str, Vec<Span>),
    Fields(Vec<(&'static str, Vec<Span>)>),
    Table(Grid),
    /// With what the first and the last stand for.
    Bars(Vec<Bar>, [String; 2]),
    Flame(FlameDrawing),
    /// SVG of our own, with its text escaped already.
    Drawing(String),
}

pub struct Span {
    pub text: String,
    pub href: Option<String>,
}

pub struct Bar {
    pub label: Span,
    /// Above 1, it is shown as cut off.
    pub share: f64,
}

#[derive(Default)]
pub struct Grid {
    pub headings: Vec<(String, &'static str)>,
    pub rows: Vec<Vec<GridCell>>,
    pub footer: Vec<Vec<GridCell>>,
    pub is_sortable: bool,
}

pub struct GridCell {
    pub span: Span,
    pub class: &'static str,
    /// To sort by.
    pub value: Option<u64>,
    pub indent: usize,
}

/// Whether there is a server to link to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Links {
    None,
    ToServer,
}

impl Links {
    pub(super) fn object(self, address: Address) -> Option<String> {
        (self == Self::ToServer).then(|| format!("object?at={address}"))
    }

    /// To the objects that one filter chooses.
    pub(super) fn objects(self, filter: &str, value: &str) -> Option<String> {
        (self == Self::ToServer).then(|| format!("objects?{filter}={}", url_encoded(value)))
    }
}

pub(super) fn url_encoded(text: &str) -> String {
    percent_encoding::utf8_percent_encode(text, percent_encoding::NON_ALPHANUMERIC).to_string()
}

pub(super) fn clipped(text: &str, max_chars: usize) -> String {
    let text = printable(text);
    text.char_indices()
        .nth(max_chars)
        .map_or_else(|| text.to_string(), |(end, _)| format!("{}…", &text[..end]))
}

impl Document {
    const STYLE: &str = include_str!("../../../../templates/style.css");
    const SCRIPT: &str = include_str!("../../../../templates/script.js");

    pub fn new(subject: &str, navigation: Vec<Span>, sections: Vec<Section>) -> Self {
        let title = sections.first().map(|section| section.title.clone()).unwrap_or_default();
        Self { title, subject: clipped(subject, MAX_TEXT_CHARS), navigation, sections }
    }
}

impl Section {
    pub fn new(id: impl Into<String>, title: &str, parts: Vec<Part>) -> Self {
        Self { id: id.into(), class: "", title: clipped(title, MAX_TEXT_CHARS), parts }
    }
}

impl Span {
    pub fn new(text: &str, href: Option<String>) -> Self {
        Self { text: clipped(text, MAX_TEXT_CHARS), href }
    }

    pub fn plain(text: &str) -> Self {
        Self::new(text, None)
    }
}

impl Part {
    pub fn remark(text: &str) -> Self {
        Self::Text("faint", vec![Span::plain(text)])
    }

    pub fn facts(facts: Vec<(&'static str, String)>) -> Self {
        Self::Fields(
            facts.into_iter().map(|(label, text)| (label, vec![Span::plain(&text)])).collect(),
        )
    }
}

impl From<&Cell> for GridCell {
    fn from(cell: &Cell) -> Self {
        let (class, value) = match *cell {
            Cell::Count(value) | Cell::Bytes(value) | Cell::Share(value, _) => {
                ("number", Some(value))
            }
            Cell::CountChange(_) | Cell::BytesChange(_) | Cell::Figure(_) => ("number", None),
            Cell::Key(_) => ("key", None),
            Cell::Path(_) => ("path", None),
            _ => ("", None),
        };
        Self { span: Span::plain(&cell.text()), class, value, indent: 0 }
    }
}

impl Grid {
    /// A table of the text reports. `link` is asked where each cell of a row, by its heading, leads.
    pub fn of(table: &Table, link: impl Fn(usize, &str) -> Option<String>) -> Self {
        let cells = |row: &Vec<Cell>| {
            let missing =
                std::iter::repeat_n(&Cell::Empty, table.headings.len().saturating_sub(row.len()));
            Vec::from_iter(row.iter().chain(missing).map(GridCell::from))
        };
        let mut rows: Vec<Vec<GridCell>> = table.rows.iter().map(cells).collect();
        for (index, row) in rows.iter_mut().enumerate() {
            row.iter_mut()
                .zip(&table.headings)
                .for_each(|(cell, heading)| cell.span.href = link(index, heading));
        }
        let class = |column: usize| {
            if rows.iter().any(|row| row[column].class == "number") { "number" } else { "" }
        };
        let headings = table
            .headings
            .iter()
            .enumerate()
            .map(|(column, heading)| (heading.clone(), class(column)))
            .collect();
        Self { headings, rows, footer: table.footer.iter().map(cells).collect(), is_sortable: true }
    }

    /// For rows whose order means something, or that are one page of many.
    pub fn in_order(self) -> Part {
        Part::Table(Self { is_sortable: false, ..self })
    }
}
