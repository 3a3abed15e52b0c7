//! Writes a page as GitHub-flavoured Markdown.

use crate::render::escape::printable;
use crate::render::page::{Block, Page, Tone};
use crate::render::table::{Cell, Table};

pub fn write(page: &Page) -> String {
    let blocks = page.blocks.iter().flat_map(|block| match block {
        Block::Table(table) => vec![write_table(table)],
        Block::Picture(lines) => vec![format!("```\n{}\n```\n", lines.join("\n"))],
        _ => block.lines().into_iter().map(paragraph).collect(),
    });
    blocks.collect::<Vec<_>>().join("\n")
}

fn paragraph((tone, text): (Tone, String)) -> String {
    let text = escape(text.trim());
    if tone == Tone::Strong { format!("**{text}**\n") } else { text + "\n" }
}

fn write_table(table: &Table) -> String {
    let line = |field: &dyn Fn(usize) -> String| {
        format!("| {} |\n", (0..table.headings.len()).map(field).collect::<Vec<_>>().join(" | "))
    };
    let mut out = line(&|column| escape(&table.headings[column]));
    out += &line(&|column| if table.is_numeric(column) { "--:" } else { ":--" }.to_owned());
    for row in table.all_rows() {
        out += &line(&|column| escape(&row.get(column).map(Cell::text).unwrap_or_default()));
    }
    out
}

/// Also defuses what GitHub would turn into a link or a mention.
fn escape(text: &str) -> String {
    let mut safe = String::new();
    for character in printable(text).chars() {
        match character {
            '<' => safe.push_str("&lt;"),
            '>' => safe.push_str("&gt;"),
            '&' => safe.push_str("&amp;"),
            '@' => safe.push_str("@<!-- -->"),
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' => {
                safe.extend(['\\', character])
            }
            _ => safe.push(character),
        }
    }
    safe.replace("://", ":<!-- -->//").replace("www.", "www<!-- -->.")
}
