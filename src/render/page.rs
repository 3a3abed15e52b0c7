//! A report before it has a format: a list of blocks, which each file in `write/` can write.

use std::fmt::{self, Display};

use super::table::Table;
use crate::heap::Tally;
use crate::util::units;

/// Stands between `file:line` and the source of that line in a field. HTML sets the source as code.
pub const BEFORE_SOURCE: &str = "   ";

#[derive(Default)]
pub struct Page {
    pub blocks: Vec<Block>,
    /// The input that the page is about. Only HTML shows it, above the blocks.
    pub subject: String,
    /// Links to sections and to other pages. Only HTML shows them, next to the subject.
    pub menu: Text,
    /// The text in the box that searches the whole heap, if there is a server to do so.
    pub search: Option<String>,
    /// The JSON that the searches of flame graphs read. With each are the ids of the sections whose
    /// graphs use it, with spaces between them.
    pub search_indexes: Vec<(String, String)>,
}

pub enum Block {
    /// Starts a part of the page that lasts until the next section. `class` is a CSS class.
    Section {
        id: String,
        class: &'static str,
        title: Text,
    },
    /// A heading inside a section.
    Subheading {
        id: String,
        title: &'static str,
    },
    Line(Tone, Text),
    /// Labels and their values, indented by a number of spaces.
    Fields(usize, Vec<(&'static str, Text)>),
    Blank,
    Table(Table),
    /// Lines that must be neither wrapped nor escaped.
    Picture(Vec<String>),
    /// Only HTML can draw a chart. The other formats leave it out.
    Chart(Chart),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Strong,
    Faint,
    /// A command to copy.
    Code,
    /// Links to the other pages of a long list.
    Pager,
}

/// Words, some of which may be links.
#[derive(Default)]
pub struct Text {
    pub spans: Vec<Span>,
}

pub struct Span {
    pub text: String,
    pub href: Option<String>,
    /// Whether it came from the input. In other text, HTML sets what is between backticks as code.
    pub is_verbatim: bool,
}

pub enum Chart {
    /// The bars, the labels of the two ends of the horizontal axis, and the scale.
    Bars(Vec<Bar>, [String; 2], Scale),
    /// The tiles of a flame graph, and a legend of colours and their labels.
    Flame(Vec<Tile>, Vec<(u32, String)>),
    /// SVG that heapscope drew, with its text escaped already.
    Svg(String),
}

/// The labels from which a reader can tell the values of bars.
pub struct Scale {
    /// The value of a bar of full height, such as `1,200 objects`.
    pub full: String,
    /// Labels to put under some of the bars, each with the index of its bar.
    pub ticks: Vec<(usize, String)>,
}

impl Scale {
    pub fn up_to(full: String) -> Self {
        Self { full, ticks: Vec::new() }
    }
}

pub struct Bar {
    pub label: Span,
    /// Of the full height. Above 1, the bar is shown as cut off.
    pub share: f64,
    pub is_boot: bool,
}

/// One frame of a flame graph. `left` and `width` are in percent of the graph's width.
pub struct Tile {
    pub row: usize,
    pub left: f64,
    pub width: f64,
    /// In the graph's own unit, such as samples.
    pub weight: u64,
    pub colour: u32,
    pub name: String,
    pub title: String,
}

impl Page {
    pub fn of_table(table: Table) -> Self {
        Self { blocks: vec![Block::Table(table)], ..Self::default() }
    }

    pub fn line(&mut self, tone: Tone, text: impl Into<Text>) {
        self.blocks.push(Block::Line(tone, text.into()));
    }

    pub fn plain(&mut self, text: impl Into<Text>) {
        self.line(Tone::Plain, text);
    }

    pub fn faint(&mut self, text: impl Into<Text>) {
        self.line(Tone::Faint, text);
    }

    /// Advice, and under it the command that follows it.
    pub fn next_step(&mut self, advice: &str, command: &str) {
        self.gap();
        self.plain(advice);
        self.plain(format!("  {command}"));
    }

    /// A value after a label, which starts `indent` spaces in.
    pub fn field(&mut self, indent: usize, label: &'static str, value: impl Into<Text>) {
        self.fields(indent, vec![(label, value)]);
    }

    pub fn fields(&mut self, indent: usize, fields: Vec<(&'static str, impl Into<Text>)>) {
        let fields = fields.into_iter().map(|(label, value)| (label, value.into()));
        self.blocks.push(Block::Fields(indent, fields.collect()));
    }

    pub fn heading(&mut self, text: impl Into<Text>) {
        self.gap();
        self.line(Tone::Strong, text);
    }

    pub fn section(&mut self, id: impl Into<String>, title: impl Into<Text>) {
        self.blocks.push(Block::Section { id: id.into(), class: "", title: title.into() });
    }

    /// Calls `write`, and gives the first section that it adds, if any, an entry in the menu.
    pub fn chapter(&mut self, label: &str, write: impl FnOnce(&mut Self)) {
        let start = self.blocks.len();
        write(self);
        if let Some(Block::Section { id, .. }) = self.blocks.get(start) {
            self.menu.spans.push(Span::new(label, format!("#{id}")));
        }
    }

    /// Adds a blank line, unless the page is empty or already ends in one.
    pub fn gap(&mut self) {
        if !matches!(self.blocks.last(), None | Some(Block::Blank)) {
            self.blocks.push(Block::Blank);
        }
    }

    pub fn table(&mut self, table: Table) {
        self.blocks.push(Block::Table(table));
    }

    pub fn chart(&mut self, chart: Chart) {
        self.blocks.push(Block::Chart(chart));
    }
}

impl Block {
    /// The words of a block as lines, for the formats that have no links. None for other blocks.
    pub fn lines(&self) -> Vec<(Tone, String)> {
        match self {
            Self::Section { title, .. } => vec![(Tone::Strong, title.to_string())],
            Self::Subheading { title, .. } => vec![(Tone::Strong, title.to_string())],
            Self::Line(tone, text) => vec![(*tone, text.to_string())],
            Self::Fields(indent, fields) => Vec::from_iter(fields.iter().map(|(label, value)| {
                (Tone::Plain, format!("{:indent$}{label:<10}  {value}", ""))
            })),
            Self::Blank | Self::Table(_) | Self::Picture(_) | Self::Chart(_) => Vec::new(),
        }
    }
}

impl Span {
    pub fn new(text: impl Into<String>, href: impl Into<Option<String>>) -> Self {
        Self { text: text.into(), href: href.into(), is_verbatim: false }
    }
}

impl Text {
    /// A link, or plain words if there is no `href`.
    pub fn link(text: impl Into<String>, href: impl Into<Option<String>>) -> Self {
        Self { spans: vec![Span::new(text, href)] }
    }

    /// Marks the words so far as names or contents from the input, whose backticks must stay.
    pub fn verbatim(mut self) -> Self {
        self.spans.iter_mut().for_each(|span| span.is_verbatim = true);
        self
    }

    pub fn then(mut self, more: impl Into<Self>) -> Self {
        self.spans.extend(more.into().spans);
        self
    }
}

impl<T: Into<String>> From<T> for Text {
    fn from(text: T) -> Self {
        Self::link(text, None)
    }
}

impl Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.spans.iter().try_for_each(|span| out.write_str(&span.text))
    }
}

/// `7,179 objects, 591 kB`
pub fn objects_and_bytes(tally: Tally) -> String {
    format!("{}, {}", units::counted(tally.objects, "object"), units::bytes(tally.bytes))
}

/// `1,204 (48.7%)`
pub fn count_and_share(part: u64, whole: u64) -> String {
    format!("{} ({})", units::count(part), units::percent(part, whole))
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
