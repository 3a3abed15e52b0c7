//! Writes a page's first table as CSV, with exact numbers and without decoration or totals.

use crate::render::escape::printable;
use crate::render::page::{Block, Page};
use crate::render::table::Cell;

pub fn write(page: &Page) -> String {
    let Some(Block::Table(table)) =
        page.blocks.iter().find(|block| matches!(block, Block::Table(_)))
    else {
        return String::new();
    };
    let is_data =
        |&column: &usize| table.is_verbatim || !matches!(&*table.headings[column], "" | "share");
    let columns: Vec<usize> = (0..table.headings.len()).filter(is_data).collect();
    let line = |field: &dyn Fn(usize) -> String| {
        columns.iter().map(|&column| field(column)).collect::<Vec<_>>().join(",") + "\n"
    };
    let mut out = line(&|column| match &table.headings[column] {
        heading if table.is_verbatim => text_field(heading),
        heading => heading.replace(' ', "_"),
    });
    for row in &table.rows {
        out += &line(&|column| row.get(column).map(field).unwrap_or_default());
    }
    out
}

fn field(cell: &Cell) -> String {
    match cell {
        Cell::CountChange(change) | Cell::BytesChange(change) => change.to_string(),
        Cell::Count(number) | Cell::Bytes(number) | Cell::Nanoseconds(number) => number.to_string(),
        Cell::Figure(text) => text.clone(),
        _ => text_field(&cell.text()),
    }
}

fn text_field(text: &str) -> String {
    // A spreadsheet would run text that starts like a formula.
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    let text = format!("{guard}{}", printable(text));
    if text.contains([',', ';', '"']) { format!("\"{}\"", text.replace('"', "\"\"")) } else { text }
}
