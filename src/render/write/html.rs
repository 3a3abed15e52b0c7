//! Writes a page as one self-contained HTML file, through `templates/page.html`.
//!
//! The template escapes all text. The methods here work out what it cannot.

use askama::Template;

use crate::render::escape::clipped;
use crate::render::page::{Bar, Block, Chart, Page, Span, Text, Tile, Tone};
use crate::render::table::{Cell, Table};

/// Longer text is cut off, so that a page stays small whatever the input holds.
const MAX_TEXT_CHARS: usize = 400;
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
}

impl Html<'_> {
    const STYLE: &'static str = concat!(
        include_str!("../../../templates/style.css"),
        include_str!("../../../templates/timeline.css"),
    );
    const SCRIPT: &'static str = concat!(
        include_str!("../../../templates/flame_search.js"),
        include_str!("../../../templates/script.js"),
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

    fn flame_rows(tiles: &[Tile]) -> usize {
        tiles.iter().map(|tile| tile.row + 1).max().unwrap_or(0)
    }
}

impl Text {
    fn clipped(&self) -> String {
        clipped(&self.to_string(), MAX_TEXT_CHARS)
    }
}

impl Span {
    fn clipped(&self) -> String {
        clipped(&self.text, MAX_TEXT_CHARS)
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

    fn heading_class(&self, column: usize) -> &'static str {
        let mut cells = self.rows.iter().filter_map(|row| row.get(column));
        if cells.any(Cell::is_number) { "number" } else { "" }
    }

    /// One `<td>` for each heading. The footer's rows are numbered after the others.
    fn tds(&self, row: usize, cells: &[Cell]) -> Vec<Td> {
        let tds = self.headings.iter().enumerate().map(|(column, heading)| {
            let links = self.links.iter().find(|(linked, _)| linked == heading);
            let href = links.and_then(|(_, hrefs)| hrefs.get(row)?.clone());
            td(cells.get(column).unwrap_or(&Cell::Empty), href)
        });
        tds.collect()
    }
}

fn td(cell: &Cell, href: Option<String>) -> Td {
    let (class, value) = match *cell {
        Cell::Count(value) | Cell::Bytes(value) | Cell::Share(value, _) => ("number", Some(value)),
        Cell::Nanoseconds(value) => ("number", Some(value)),
        _ if cell.is_number() => ("number", None),
        Cell::Key(_) => ("key", None),
        Cell::Path(_) => ("path", None),
        _ => ("", None),
    };
    let (text, indent) = match cell {
        Cell::Nested(depth, text) => (text.clone(), 1 + 2 * MAX_DEPTH.min(*depth)),
        _ => (cell.text(), 0),
    };
    Td { span: Span::new(text, href), class, value, indent }
}
