//! Writes a page as one self-contained HTML file, through `templates/page.html`.
//!
//! The template escapes all text, except what the methods named `html` return, which they have
//! escaped themselves.

use askama::Template;

use super::code_spans::{self, Piece};
use crate::render::escape::{clipped, markup};
use crate::render::page::{Bar, Block, Chart, Page, Span, Text, Tile, Tone};
use crate::render::table::{Cell, Table};

/// Longer text is cut off, so that a page stays small whatever the input holds.
const MAX_TEXT_CHARS: usize = 600;
/// Deeper rows of a tree are indented no further.
const MAX_DEPTH: usize = 20;

pub fn write(page: &Page) -> String {
    Html { page }.to_string()
}

#[derive(Template)]
#[template(path = "page.html")]
struct Html<'a> {
    page: &'a Page,
}

/// A `<td>`. `value` is what the script sorts by, and `indent` is in `em`.
struct Td {
    span: Span,
    class: &'static str,
    value: Option<u64>,
    indent: usize,
    /// The length of the bar that it shows instead of text, in percent.
    bar: Option<f64>,
}

impl Html<'_> {
    const STYLE: &'static str = concat!(
        include_str!("../../../templates/style.css"),
        include_str!("../../../templates/timeline.css"),
    );
    const SCRIPT: &'static str = concat!(
        include_str!("../../../templates/flame_search.js"),
        include_str!("../../../templates/layout.js"),
        include_str!("../../../templates/url_state.js"),
        include_str!("../../../templates/tables.js"),
        include_str!("../../../templates/flame.js"),
    );

    fn title(&self) -> String {
        match self.page.blocks.first() {
            Some(Block::Section { title, .. }) => title.clipped(),
            _ => self.subject(),
        }
    }

    fn subject(&self) -> String {
        clipped(&self.page.subject, MAX_TEXT_CHARS)
    }

    /// The blocks, cut before each `Block::Section`.
    fn sections(&self) -> impl Iterator<Item = &[Block]> {
        self.page.blocks.chunk_by(|_, next| !matches!(next, Block::Section { .. }))
    }

    fn sentence_html(text: &str) -> String {
        Span::new(text, None).html()
    }

    /// How far along the axis the middle of a bar is, in percent.
    fn tick_position(bar: &usize, bars: &[Bar]) -> f64 {
        100.0 * (*bar as f64 + 0.5) / bars.len() as f64
    }

    fn flame_rows(tiles: &[Tile]) -> usize {
        tiles.iter().map(|tile| tile.row + 1).max().unwrap_or(0)
    }
}

impl Text {
    fn clipped(&self) -> String {
        clipped(&self.to_string(), MAX_TEXT_CHARS)
    }

    fn html(&self) -> String {
        self.spans.iter().map(Span::html).collect()
    }

    /// A field without a label that is a whole heapscope command is set as one.
    fn field_html(&self, label: &str) -> String {
        if label.is_empty() && self.to_string().starts_with("heapscope ") {
            return piece_html(Piece::Code(&self.clipped()));
        }
        self.spans.iter().map(|span| span.html_with(code_spans::of_field)).collect()
    }
}

fn piece_html(piece: Piece<'_>) -> String {
    match piece {
        Piece::Words(text) => markup(text),
        Piece::Code(text) => format!("<code>{}</code>", markup(text)),
        Piece::Source(text) => format!(" <code class=\"source\">{}</code>", markup(text)),
    }
}

impl Span {
    fn clipped(&self) -> String {
        clipped(&self.text, MAX_TEXT_CHARS)
    }

    fn html(&self) -> String {
        self.html_with(code_spans::of_sentence)
    }

    /// `split` finds the code in the text.
    fn html_with(&self, split: fn(&str) -> Vec<Piece<'_>>) -> String {
        let text = self.clipped();
        let pieces = if self.is_verbatim { vec![Piece::Words(&text)] } else { split(&text) };
        let inner = String::from_iter(pieces.into_iter().map(piece_html));
        match &self.href {
            Some(href) => format!("<a href=\"{}\">{inner}</a>", markup(href)),
            None => inner,
        }
    }
}

impl Tone {
    fn class(self) -> &'static str {
        match self {
            Self::Plain | Self::Strong => "",
            Self::Faint => "faint",
            Self::Code => "code",
            Self::Pager => "pager",
        }
    }
}

impl Bar {
    fn class(&self) -> &'static str {
        match (self.is_boot, self.share > 1.0) {
            (true, true) => "boot over",
            (true, false) => "boot",
            (false, true) => "over",
            (false, false) => "",
        }
    }
}

impl Table {
    fn anchor(&self, row: usize) -> Option<&str> {
        self.anchors.get(row)?.as_deref()
    }

    /// The columns that have anything in them, such as `made at` only if allocations were traced.
    fn shown_columns(&self) -> Vec<usize> {
        let is_filled = |cell: &Cell| !matches!(cell, Cell::Empty) && !cell.text().is_empty();
        let is_shown = |&column: &usize| {
            self.rows.is_empty()
                || self.all_rows().any(|row| row.get(column).is_some_and(is_filled))
        };
        (0..self.headings.len()).filter(is_shown).collect()
    }

    fn heading_class(&self, column: usize) -> &'static str {
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        if cells.any(Cell::is_number) { "number" } else { "" }
    }

    /// One `<td>` for each of `columns`. The footer's rows are numbered after the others.
    fn tds(&self, row: usize, cells: &[Cell], columns: &[usize]) -> Vec<Td> {
        let tds = columns.iter().map(|&column| {
            let links = self.links.iter().find(|(linked, _)| *linked == self.headings[column]);
            let href = links.and_then(|(_, hrefs)| hrefs.get(row)?.clone());
            td(cells.get(column).unwrap_or(&Cell::Empty), href, self.has_names)
        });
        tds.collect()
    }
}

fn td(cell: &Cell, href: Option<String>, has_names: bool) -> Td {
    let (class, value) = match *cell {
        Cell::Count(value) | Cell::Bytes(value) | Cell::Share(value, _) => ("number", Some(value)),
        Cell::Nanoseconds(value) => ("number", Some(value)),
        _ if cell.is_number() => ("number", None),
        Cell::Key(_) => ("key", None),
        Cell::Path(_) => ("path", None),
        Cell::Bar(_) => ("bar", None),
        _ => ("", None),
    };
    let (text, indent) = match cell {
        Cell::Nested(depth, text) => (text.clone(), 1 + 2 * MAX_DEPTH.min(*depth)),
        _ => (cell.text(), 0),
    };
    let is_verbatim = has_names || !matches!(cell, Cell::Text(_));
    let bar = if let Cell::Bar(share) = cell { Some(100.0 * share.min(1.0)) } else { None };
    Td { span: Span { text, href, is_verbatim }, class, value, indent, bar }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backticks_mark_code_in_every_block_but_not_in_names() {
        const SENTENCE: &str = "try `a <b>`";
        let table = || Table::of(&[SENTENCE], [vec![Cell::Text(SENTENCE.to_owned())]]);
        let mut page = Page::default();
        page.section("first", "Title");
        page.section("second", SENTENCE);
        page.blocks.push(Block::Subheading { id: "third".to_owned(), title: SENTENCE });
        page.heading(SENTENCE);
        page.faint(SENTENCE);
        page.field(0, "label", SENTENCE);
        page.table(table());
        page.table(table().of_names());
        page.plain(Text::from(SENTENCE).verbatim());
        let html = write(&page);
        assert_eq!(html.matches("try <code>a &lt;b&gt;</code>").count(), 8);
        assert_eq!(html.matches("try `a &lt;b&gt;`").count(), 2);
    }
}
