//! Finds a table in a log's first lines: what separates its cells, its header, and how it writes numbers.

use std::io::{self, Read};

use crate::input::for_each_line;
use crate::memory_log::clock::Clock;
use crate::memory_log::fields::{Quantity, unit_bytes};

/// A title and remarks can stand above the header.
const MOST_LINES: usize = 200;
const SPACES: u8 = b' ';

pub struct Layout {
    pub separator: u8,
    /// Empty if it has none.
    pub header: Vec<String>,
    /// The first few.
    pub rows: Vec<Vec<String>>,
    has_decimal_comma: bool,
}

/// Gives the trimmed cells of each row, and its line's number.
pub fn for_each_row(
    stream: &mut dyn Read,
    separator: u8,
    mut visit: impl FnMut(&[&str], u64),
) -> io::Result<()> {
    let mut parser = csv_core::ReaderBuilder::new().delimiter(separator).build();
    let (mut text, mut ends) = (Vec::new(), Vec::new());
    // By the line, so that a stray quote spoils only one row.
    for_each_line(stream, |line| {
        if separator == SPACES {
            return visit(&between_spaces(&String::from_utf8_lossy(line.text)), line.number);
        }
        text.resize(line.text.len() + 1, 0);
        ends.resize(line.text.len() + 2, 0);
        parser.reset();
        let (_, _, length, ended) = parser.read_record(line.text, &mut text, &mut ends);
        let (.., last) = parser.read_record(&[], &mut text[length..], &mut ends[ended..]);
        let starts = [0].into_iter().chain(ends.iter().copied());
        let cells = starts.zip(&ends[..ended + last]).map(|(start, &end)| &text[start..end]);
        let cells = Vec::from_iter(cells.map(String::from_utf8_lossy));
        visit(&Vec::from_iter(cells.iter().map(|it| it.trim())), line.number);
    })
}

/// The words of a time stay together, and so do a number and its unit.
fn between_spaces(line: &str) -> Vec<&str> {
    let line = line.trim_start_matches(['#', ' ']).trim_end();
    let mut cells: Vec<std::ops::Range<usize>> = Vec::new();
    let mut start = 0;
    for word in line.split(' ') {
        let is_in_time = cells.len() == 1
            && line[cells[0].clone()].contains(['-', '/', ':', '.'])
            && line.starts_with(|it: char| it.is_ascii_digit())
            && (word.contains(':') || word.starts_with('+') || ["AM", "PM", "UTC"].contains(&word));
        match cells.last_mut() {
            _ if word.is_empty() => {}
            Some(cell) if is_in_time || unit_bytes(word.trim_matches(['(', ')'])).is_some() => {
                cell.end = start + word.len()
            }
            _ => cells.push(start..start + word.len()),
        }
        start += word.len() + 1;
    }
    cells.into_iter().map(|it| &line[it]).collect()
}

impl Layout {
    pub fn of(head: &str) -> Option<Self> {
        let head = &head[..head.match_indices('\n').nth(MOST_LINES).map_or(head.len(), |it| it.0)];
        [b'\t', b';', b',', b'|', SPACES]
            .into_iter()
            .find_map(|separator| Self::with(head, separator))
    }

    /// It is a table if most lines have a value in a cell of its own, and no `key=value` or JSON.
    fn with(head: &str, separator: u8) -> Option<Self> {
        let mut rows: Vec<Vec<String>> = Vec::new();
        let keep = |cells: &[&str], _| rows.push(cells.iter().map(|&it| it.to_owned()).collect());
        for_each_row(&mut head.as_bytes(), separator, keep).ok()?;
        let has_decimal_comma = has_decimal_comma(&rows, separator);
        let mut layout =
            Self { separator, header: Vec::new(), rows: Vec::new(), has_decimal_comma };
        let is_data = |row: &Vec<String>| {
            let is_pair = |cell: &String| {
                cell.starts_with(['{', '['])
                    || cell.ends_with(':')
                    || cell.contains("=>")
                    || cell.contains("\":")
            };
            let values = row.iter().filter(|it| layout.quantity(it).is_some()).count();
            let is_wide = if separator == SPACES {
                values + 2 >= row.len()
                    && !row.iter().any(|it| it.contains('=') || it.eq_ignore_ascii_case("rss"))
            } else {
                row.len() > 1
            };
            is_wide && values > 0 && !row.iter().any(is_pair)
        };
        let width = rows.iter().filter(|it| is_data(it)).map(Vec::len).max()?;
        let is_names = |row: &Vec<String>| {
            let names =
                row.iter().filter(|it| it.contains(char::is_alphabetic) && !layout.is_time(it));
            !is_data(row)
                && 2 * names.count() > width.min(3) - 1
                && row.len() + 1 >= width
                && row.iter().all(|it| !layout.is_time(it))
        };
        let first = rows.iter().position(|it| is_data(it) && it.len() + 1 >= width)?;
        let header = rows[..first].iter().rposition(is_names).map(|at| rows[at].clone());
        let data = Vec::from_iter(rows.iter().filter(|it| is_data(it)).cloned());
        let is_table = 2 * data.len() >= rows.len() - first && first < 30;
        (layout.header, layout.rows) = (header.unwrap_or_default(), data);
        is_table.then_some(layout)
    }

    pub fn is_header(&self, cells: &[&str]) -> bool {
        self.header == cells
    }

    pub fn is_time(&self, cell: &str) -> bool {
        cell.contains(|it: char| it.is_ascii_digit())
            && self.quantity(cell).is_none()
            && Clock::default().of_text(cell).is_some()
    }

    /// Of a cell that is a number, with or without a unit, and nothing else.
    pub fn quantity(&self, cell: &str) -> Option<Quantity> {
        let whole =
            |text: &str| Quantity::at_start(text).filter(|it| it.1.is_empty()).map(|it| it.0);
        if cell.bytes().all(|it| it.is_ascii_digit() || (it == b'.' && !self.has_decimal_comma))
            && let Some(number) = cell.parse().ok().filter(|it: &f64| it.is_finite())
        {
            return Some(Quantity { number, unit_bytes: None });
        } else if cell.contains(':') {
            return None;
        }
        let (point, group) = if self.has_decimal_comma { (',', '.') } else { ('.', ',') };
        let groups = cell.split([group, ' ', '\'', '\u{a0}', '\u{202f}']);
        let digits = |part: &str| part.bytes().take_while(u8::is_ascii_digit).count();
        let is_grouped = groups.clone().skip(1).all(|it| matches!(digits(it), 0 | 3));
        whole(&String::from_iter(groups).replace(point, ".")).filter(|_| is_grouped)
    }
}

/// `400,45` and `1.400.000` say so. Where nothing does, semicolons mean that the comma was taken.
fn has_decimal_comma(rows: &[Vec<String>], separator: u8) -> bool {
    let says = |cell: &String| {
        let number = cell.trim_end_matches(char::is_alphabetic).trim();
        let last = number.rfind(['.', ','])?;
        let is_number =
            number.chars().all(|it| it.is_ascii_digit() || ".,'- \u{a0}\u{202f}".contains(it));
        let (is_comma, marks) =
            (number[last..].starts_with(','), number.matches(['.', ',']).count());
        let is_repeated = number.matches(&number[last..=last]).count() > 1;
        match (is_repeated, number.len() - last - 1) {
            _ if !is_number => None,
            (true, 3) => Some(!is_comma),
            (false, decimals) if decimals != 3 || marks > 1 => Some(is_comma),
            _ => None,
        }
    };
    rows.iter().flatten().find_map(says).unwrap_or(separator == b';')
}
