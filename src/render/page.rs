//! A report as lines and tables, before it has a format.

use std::fmt::Display;

use crate::heap::Tally;
use crate::util::units;

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
}

pub enum Block {
    Line(Tone, String),
    Blank,
    Table(Table),
    /// Lines that must stay as they are.
    Picture(Vec<String>),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
}

impl Page {
    pub fn line(&mut self, tone: Tone, text: impl Into<String>) {
        self.blocks.push(Block::Line(tone, text.into()));
    }

    pub fn plain(&mut self, text: impl Into<String>) {
        self.line(Tone::Plain, text);
    }

    pub fn faint(&mut self, text: impl Into<String>) {
        self.line(Tone::Faint, text);
    }

    /// Advice, and under it the command that follows it.
    pub fn next_step(&mut self, advice: &str, command: &str) {
        self.gap();
        self.plain(advice);
        self.plain(format!("  {command}"));
    }

    /// A value under a label, in a column that starts `indent` spaces in.
    pub fn field(&mut self, indent: usize, label: &str, value: impl AsRef<str>) {
        self.line(Tone::Plain, format!("{:indent$}{label:<10}  {}", "", value.as_ref()));
    }

    pub fn heading(&mut self, text: impl Into<String>) {
        self.gap();
        self.line(Tone::Strong, text);
    }

    /// Parts what came before from what comes next, if there is both.
    pub fn gap(&mut self) {
        if !matches!(self.blocks.last(), None | Some(Block::Blank)) {
            self.blocks.push(Block::Blank);
        }
    }

    pub fn picture(&mut self, lines: Vec<String>) {
        self.blocks.push(Block::Picture(lines));
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }
}

pub struct Table {
    pub headings: Vec<String>,
    /// Whether the headings are the user's own, and so mean nothing to a format.
    pub is_verbatim: bool,
    pub rows: Vec<Vec<Cell>>,
    /// What was left out, and the total. For people only.
    pub footer: Vec<Vec<Cell>>,
}

impl Table {
    pub fn new(headings: &[&str]) -> Self {
        let headings = headings.iter().map(|&heading| heading.to_owned()).collect();
        Self { headings, is_verbatim: false, rows: Vec::new(), footer: Vec::new() }
    }

    pub fn all_rows(&self) -> impl Iterator<Item = &Vec<Cell>> {
        self.rows.iter().chain(&self.footer)
    }

    pub fn is_numeric(&self, column: usize) -> bool {
        let is_number = |cell: &Cell| {
            matches!(
                cell,
                Cell::Count(_)
                    | Cell::Bytes(_)
                    | Cell::CountChange(_)
                    | Cell::BytesChange(_)
                    | Cell::Share(..)
                    | Cell::Key(_)
                    | Cell::Figure(_)
            )
        };
        self.all_rows().any(|row| row.get(column).is_some_and(is_number))
    }
}

#[derive(Clone)]
pub enum Cell {
    Empty,
    /// Loses its end if it must.
    Text(String),
    /// Loses directories if it must, but never its `file:line`.
    Path(String),
    /// Loses its beginning if it must.
    Trail(String),
    /// A short label that lines up like a number.
    Key(String),
    /// A number in words of our own, such as `+12%`.
    Figure(String),
    Count(u64),
    Bytes(u64),
    CountChange(i64),
    BytesChange(i64),
    /// A part and its whole.
    Share(u64, u64),
    /// A share of the full length. Above 1, the bar is marked as cut off.
    Bar(f64),
}

pub const BAR_WIDTH: usize = 20;

impl Cell {
    /// As a person reads it; not yet safe for any format.
    pub fn text(&self) -> String {
        match self {
            Self::Empty => String::new(),
            Self::Text(text)
            | Self::Path(text)
            | Self::Trail(text)
            | Self::Key(text)
            | Self::Figure(text) => text.clone(),
            Self::Count(count) => units::count(*count),
            Self::Bytes(bytes) => units::bytes(*bytes),
            Self::CountChange(change) => units::signed(*change, units::count),
            Self::BytesChange(change) => units::signed(*change, units::bytes),
            Self::Share(part, whole) => units::percent(*part, *whole),
            Self::Bar(share) => bar(*share, BAR_WIDTH),
        }
    }
}

pub fn bar(share: f64, width: usize) -> String {
    const EIGHTHS: [&str; 8] = ["", "▏", "▎", "▍", "▌", "▋", "▊", "▉"];
    if share > 1.0 {
        return "█".repeat(width - 1) + "▶";
    }
    let eighths = (share * 8.0 * width as f64).ceil() as usize;
    "█".repeat(eighths / 8) + EIGHTHS[eighths % 8]
}

/// `7,179 objects, 591 kB`
pub fn objects_and_bytes(tally: Tally) -> String {
    format!("{}, {}", units::counted(tally.objects, "object"), units::bytes(tally.bytes))
}

/// `prefix` and then `value`, or nothing if there is no value.
pub fn prefixed(prefix: &str, value: Option<impl Display>) -> String {
    value.map(|value| format!("{prefix}{value}")).unwrap_or_default()
}

/// The first `shown` names, and how many more there are: `String, Array +3`.
pub fn first_few(names: impl ExactSizeIterator<Item = String>, shown: usize) -> String {
    let more = names.len().saturating_sub(shown);
    let listed = names.take(shown).collect::<Vec<_>>().join(", ");
    if more == 0 { listed } else { format!("{listed} +{more}") }
}
