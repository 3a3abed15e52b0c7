//! Writes a page as aligned text that fits the terminal.

use anstyle::{AnsiColor, Style};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::render::escape::printable;
use crate::render::page::{Block, Page, Tone};
use crate::render::report::View;
use crate::render::table::{BAR_WIDTH, Cell, Table, bar};

const GUTTER: &str = "  ";
const MIN_TEXT_WIDTH: usize = 12;
const MIN_BAR_WIDTH: usize = 6;

pub fn write(page: &Page, view: &View) -> String {
    let mut out = String::new();
    for block in &page.blocks {
        match block {
            Block::Picture(lines) => out += &(lines.join("\n") + "\n"),
            Block::Blank => out.push('\n'),
            Block::Table(table) => write_table(table, view, &mut out),
            _ => {
                for (tone, text) in block.lines() {
                    for line in wrap(&printable(&text), view.width) {
                        out += &(paint(&line, style(tone), view) + "\n");
                    }
                }
            }
        }
    }
    out
}

fn style(tone: Tone) -> Style {
    match tone {
        Tone::Plain | Tone::Code | Tone::Pager => Style::new(),
        Tone::Strong => Style::new().bold(),
        Tone::Faint => Style::new().dimmed(),
    }
}

fn paint(text: &str, style: Style, view: &View) -> String {
    if view.colour && !text.is_empty() {
        format!("{style}{text}{style:#}")
    } else {
        text.to_owned()
    }
}

/// Breaks at spaces. Further lines hang under the text that follows the line's label, if it has one.
fn wrap(text: &str, width: Option<usize>) -> Vec<String> {
    let Some(width) = width.filter(|&width| text.width() > width) else {
        return vec![text.to_owned()];
    };
    let indent = text.len() - text.trim_start_matches(' ').len();
    let after_label = text[indent..]
        .find(GUTTER)
        .map(|gap| text.len() - text[indent + gap..].trim_start_matches(' ').len());
    let start = after_label.filter(|&start| start < width / 3).unwrap_or(indent);
    let mut lines = vec![text[..start].to_owned()];
    let hang = lines[0].width();
    for word in text[start..].split_inclusive(' ') {
        let used = lines.last().map_or(0, |line| line.width());
        if used > hang && used + word.trim_end().width() > width {
            lines.push(" ".repeat(hang));
        }
        if let Some(line) = lines.last_mut() {
            line.push_str(word);
        }
    }
    lines.iter().map(|line| line.trim_end().to_owned()).collect()
}

fn write_table(table: &Table, view: &View, out: &mut String) {
    let widths = column_widths(table, view.width);
    let numeric: Vec<bool> = (0..widths.len()).map(|column| table.is_numeric(column)).collect();
    let headings: Vec<Cell> =
        table.headings.iter().map(|heading| Cell::Key(heading.clone())).collect();
    let footer_tone =
        |index: usize| if index + 1 == table.footer.len() { Tone::Strong } else { Tone::Faint };
    let rows = std::iter::once((&headings, Tone::Strong))
        .chain(table.rows.iter().map(|row| (row, Tone::Plain)))
        .chain(table.footer.iter().enumerate().map(|(index, row)| (row, footer_tone(index))));
    for (row, tone) in rows {
        let mut line = String::new();
        for ((cell, &width), &is_numeric) in row.iter().zip(&widths).zip(&numeric) {
            let text = fitted(cell, width);
            let padding = " ".repeat(width.saturating_sub(text.width()));
            let cell_style = if matches!(cell, Cell::Bar(_)) {
                AnsiColor::Cyan.on_default()
            } else {
                style(tone)
            };
            let text = paint(&text, cell_style, view);
            line += &if is_numeric {
                format!("{padding}{text}{GUTTER}")
            } else {
                format!("{text}{padding}{GUTTER}")
            };
        }
        out.push_str(line.trim_end_matches(' '));
        out.push('\n');
    }
}

pub fn natural_width(table: &Table) -> usize {
    let widths = column_widths(table, None);
    widths.iter().sum::<usize>() + GUTTER.len() * widths.len().saturating_sub(1)
}

/// Narrows the widest column that can still be narrowed, until the table fits or none is left.
fn column_widths(table: &Table, available: Option<usize>) -> Vec<usize> {
    let mut widths: Vec<usize> = table.headings.iter().map(|heading| heading.width()).collect();
    let mut least = widths.clone();
    for (column, cell) in table.all_rows().flat_map(|row| row.iter().enumerate()) {
        let text = cell.text();
        let natural = printable(&text).width();
        let (natural, needed) = match cell {
            Cell::Text(_) | Cell::Nested(..) | Cell::Trail(_) => (natural, MIN_TEXT_WIDTH),
            Cell::Path(path) => {
                (natural, printable(path.rsplit('/').next().unwrap_or(path)).width() + "…/".width())
            }
            Cell::Bar(_) => (BAR_WIDTH, MIN_BAR_WIDTH),
            _ => (natural, natural),
        };
        widths[column] = widths[column].max(natural);
        least[column] = least[column].max(needed.min(natural));
    }
    let needed = widths.iter().sum::<usize>() + GUTTER.len() * widths.len().saturating_sub(1);
    for _ in available.unwrap_or(needed)..needed {
        match (0..widths.len())
            .filter(|&column| widths[column] > least[column])
            .max_by_key(|&column| widths[column])
        {
            Some(column) => widths[column] -= 1,
            None => break,
        }
    }
    widths
}

fn fitted(cell: &Cell, width: usize) -> String {
    let text = printable(&cell.text()).into_owned();
    match cell {
        Cell::Bar(share) => bar(*share, width),
        _ if text.width() <= width => text,
        Cell::Path(_) => without_middle_directories(&text, width),
        Cell::Trail(_) => {
            without_end(&text.chars().rev().collect::<String>(), width).chars().rev().collect()
        }
        _ => without_end(&text, width),
    }
}

/// Cuts `text` down to `width` columns, the last of which is then `…`.
pub fn without_end(text: &str, width: usize) -> String {
    if text.width() <= width {
        return text.to_owned();
    }
    let mut used = 0;
    let fits = |character: &char| {
        used += character.width().unwrap_or(0);
        used < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// Drops directories until the path fits. It keeps the file, then the first directory, which names
/// the gem, and then as many of the last directories as there is room for.
fn without_middle_directories(path: &str, width: usize) -> String {
    let slashes: Vec<usize> = path.match_indices('/').map(|(slash, _)| slash).collect();
    let Some(&first) = slashes.first() else { return path.to_owned() };
    let with_start =
        slashes[1..].iter().map(|&slash| format!("{}…{}", &path[..=first], &path[slash..]));
    let without_start = slashes.iter().map(|&slash| format!("…{}", &path[slash..]));
    with_start
        .chain(without_start)
        .find(|short| short.width() <= width)
        .unwrap_or_else(|| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::report::Format;

    fn site_table(width: usize) -> String {
        let mut table = Table::new(&["bytes", "site", "class"]);
        let site = "activerecord-7.1.3/lib/active_record/relation/query_methods.rb:1204";
        table.rows.push(vec![
            Cell::Bytes(5_000),
            Cell::Path(site.into()),
            Cell::Text("商品".repeat(12)),
        ]);
        let page = Page::of_table(table);
        write(&page, &View { format: Format::Text, limit: None, width: Some(width), colour: false })
    }

    #[test]
    fn a_table_fits_every_width_that_has_room_for_file_and_line() {
        for width in 45..130 {
            let text = site_table(width);
            assert!(text.lines().all(|line| line.width() <= width), "{width}:\n{text}");
            assert!(text.contains("/query_methods.rb:1204"), "{text}");
        }
        assert!(site_table(100).contains("activerecord-7.1.3/…/query_methods.rb:1204"));
    }

    #[test]
    fn file_and_line_outlast_a_terminal_that_is_too_narrow() {
        assert!(site_table(10).contains("…/query_methods.rb:1204"));
    }

    #[test]
    fn a_long_line_hangs_under_its_label() {
        let lines = wrap("  held  one two three four five six seven", Some(30));
        assert_eq!(lines, ["  held  one two three four", "        five six seven"]);
    }
}
