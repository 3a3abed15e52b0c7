//! Parses a Ruby file into a flat list of nodes. `writes.rs` and `calls.rs` say what the nodes mean.
//!
//! tree-sitter finds a node's parent by searching down from the root, and most questions here are
//! about what surrounds a name. So its tree is copied once into rows that know their parent, their
//! method and their module. Kinds and fields keep the names that tree-sitter's Ruby grammar gives them.

use std::iter::successors;
use std::ops::{ControlFlow, Range, RangeInclusive};
use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashSet;
use tree_sitter::{Language, ParseOptions, ParseState, Parser, Tree, TreeCursor};

/// A longer file is generated data, and its tree would take a hundred megabytes or more.
const MOST_BYTES: usize = 2 << 20;

static RUBY: LazyLock<Language> = LazyLock::new(|| tree_sitter_ruby::LANGUAGE.into());

pub struct Syntax {
    text: Arc<str>,
    /// Each node comes before its children, and those are in the order of the text.
    rows: Vec<Row>,
    /// The names of the local variables, each with the row of its method.
    locals: FxHashSet<(Option<u32>, Box<str>)>,
    /// Whether the parser met something that is not Ruby, and so may have misread what is near it.
    pub has_errors: bool,
}

struct Row {
    kind: u16,
    /// Which part of its parent it is, such as the `receiver` of a call. 0 if that has no name.
    field: u16,
    bytes: Range<u32>,
    first_line: u32,
    last_line: u32,
    /// The first row that is not inside this node.
    end: u32,
    parent: Option<u32>,
    method: Option<u32>,
    module: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Node<'a> {
    syntax: &'a Syntax,
    index: u32,
}

impl Syntax {
    /// `None` if the text is more than the parser can safely take.
    pub fn parse(text: &Arc<str>) -> Option<Self> {
        let tree = parse_tree(text)?;
        let mut syntax = Self {
            text: Arc::clone(text),
            rows: rows_of(&tree),
            locals: FxHashSet::default(),
            has_errors: tree.root_node().has_error(),
        };
        let locals = syntax.nodes().filter(|it| it.declares_local());
        syntax.locals = locals.map(|it| (it.row().method, it.text().into())).collect();
        Some(syntax)
    }

    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        (0..self.rows.len() as u32).map(|index| Node { syntax: self, index })
    }

    /// The nodes that begin in this line, outermost first.
    pub fn nodes_in_line(&self, line: usize) -> impl Iterator<Item = Node<'_>> {
        self.nodes().filter(move |it| it.line() == line)
    }

    /// Whether the file opens a class or module with the same last name as `module`.
    pub fn opens(&self, module: &str) -> bool {
        self.nodes().any(|it| it.opened_name() == Some(last_name(module)))
    }
}

/// `Cart` for `Shop::Cart`.
pub fn last_name(constant: &str) -> &str {
    constant.rsplit("::").next().unwrap_or(constant)
}

fn parse_tree(text: &str) -> Option<Tree> {
    if text.len() > MOST_BYTES {
        return None;
    }
    let text = without_overlong_heredocs(text);
    let mut parser = Parser::new();
    parser.set_language(&RUBY).ok()?;
    // The parser reports after every hundred steps, and Ruby takes a few steps for each token. This
    // ends its search for a way to read text that is nothing like Ruby.
    let mut reports_left = 100 + text.len() / 4;
    let mut on_progress = |_: &ParseState| {
        reports_left = reports_left.saturating_sub(1);
        if reports_left == 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    parser.parse_with_options(
        &mut |offset, _| text.get(offset..).unwrap_or_default(),
        None,
        Some(ParseOptions::new().progress_callback(&mut on_progress)),
    )
}

/// The text with `< ` for each `<<` that could begin a heredoc whose name the grammar has no room for.
///
/// The grammar keeps a name's length in one byte and all open names in a small buffer, and aborts the
/// process beyond that. Nearly always such a `<<` ends a string, as in `'<<'`, where this does no harm.
fn without_overlong_heredocs(text: &str) -> Vec<u8> {
    const ROOM: usize = 255;
    const BYTES_BESIDE_NAME: usize = 4;
    let mut bytes = text.as_bytes().to_vec();
    for line in bytes.split_mut(|&it| it == b'\n') {
        let mut needed = 0;
        for at in 1..line.len() {
            if line[at - 1..=at] == *b"<<" {
                let length = heredoc_name_length(&line[at + 1..], ROOM);
                needed += if length == 0 { 0 } else { length + BYTES_BESIDE_NAME };
                if length > 0 && needed > ROOM {
                    line[at] = b' ';
                }
            }
        }
    }
    bytes
}

/// `rest` is what follows a `<<` in its line. A quoted name that does not end there counts as `most`.
fn heredoc_name_length(rest: &[u8], most: usize) -> usize {
    let name = rest.strip_prefix(b"~").or(rest.strip_prefix(b"-")).unwrap_or(rest);
    let is_letter = |it: &&u8| it.is_ascii_alphanumeric() || **it == b'_' || !it.is_ascii();
    match name {
        [quote @ (b'"' | b'\'' | b'`'), quoted @ ..] => {
            quoted.iter().take(most).position(|it| it == quote).unwrap_or(most)
        }
        _ => name.iter().take(most).take_while(is_letter).count(),
    }
}

/// Leaves out comments, keywords and punctuation, but keeps operators.
fn rows_of(tree: &Tree) -> Vec<Row> {
    let (mut rows, mut cursor) = (Vec::<Row>::new(), tree.walk());
    // The rows of the nodes that the cursor is inside.
    let mut open: Vec<u32> = Vec::new();
    loop {
        let node = cursor.node();
        if (node.is_named() && node.kind() != "comment") || cursor.field_name() == Some("operator")
        {
            rows.push(Row::at(&cursor, open.last().copied(), &rows));
            if cursor.goto_first_child() {
                open.push(rows.len() as u32 - 1);
                continue;
            }
        }
        while !cursor.goto_next_sibling() {
            let Some(parent) = open.pop() else { return rows };
            rows[parent as usize].end = rows.len() as u32;
            cursor.goto_parent();
        }
    }
}

impl Row {
    /// The row that follows `rows`, as long as it has no children.
    fn at(cursor: &TreeCursor<'_>, parent: Option<u32>, rows: &[Row]) -> Self {
        let (node, above) = (cursor.node(), parent.map(|it| &rows[it as usize]));
        let parent_kind = above.map_or("", Row::kind);
        let is_in_method = matches!(parent_kind, "method" | "singleton_method");
        let is_in_module = matches!(parent_kind, "class" | "module" | "singleton_class");
        Self {
            kind: node.kind_id(),
            field: cursor.field_id().map_or(0, u16::from),
            bytes: node.start_byte() as u32..node.end_byte() as u32,
            first_line: node.start_position().row as u32 + 1,
            last_line: node.end_position().row as u32 + 1,
            end: rows.len() as u32 + 1,
            parent,
            method: if is_in_method { parent } else { above.and_then(|it| it.method) },
            module: if is_in_module { parent } else { above.and_then(|it| it.module) },
        }
    }

    fn kind(&self) -> &'static str {
        static KINDS: LazyLock<Vec<&str>> = LazyLock::new(|| {
            let ids = 0..RUBY.node_kind_count() as u16;
            ids.map(|id| RUBY.node_kind_for_id(id).unwrap_or_default()).collect()
        });
        KINDS.get(usize::from(self.kind)).unwrap_or(&"ERROR")
    }
}

impl<'a> Node<'a> {
    fn row(self) -> &'a Row {
        &self.syntax.rows[self.index as usize]
    }

    fn at(self, index: u32) -> Self {
        Self { index, ..self }
    }

    pub fn kind(self) -> &'static str {
        self.row().kind()
    }

    /// Which part of its parent it is, or an empty string if that part has no name.
    pub fn field(self) -> &'static str {
        RUBY.field_name_for_id(self.row().field).unwrap_or_default()
    }

    pub fn text(self) -> &'a str {
        let bytes = &self.row().bytes;
        self.syntax.text.get(bytes.start as usize..bytes.end as usize).unwrap_or_default()
    }

    /// The line in which it begins, counted from 1.
    pub fn line(self) -> usize {
        self.row().first_line as usize
    }

    pub fn lines(self) -> RangeInclusive<usize> {
        self.line()..=self.row().last_line as usize
    }

    pub fn parent(self) -> Option<Self> {
        self.row().parent.map(|it| self.at(it))
    }

    pub fn next_sibling(self) -> Option<Self> {
        (self.row().end < self.parent()?.row().end).then(|| self.at(self.row().end))
    }

    pub fn children(self) -> impl Iterator<Item = Self> {
        successors(self.descendants().next(), |it| it.next_sibling())
    }

    pub fn child(self, field: &str) -> Option<Self> {
        self.children().find(|it| it.field() == field)
    }

    /// The text of the child in this field, or an empty string.
    pub fn text_of(self, field: &str) -> &'a str {
        self.child(field).map_or("", Self::text)
    }

    pub fn descendants(self) -> impl Iterator<Item = Self> {
        (self.index + 1..self.row().end).map(move |it| self.at(it))
    }

    pub fn and_descendants(self) -> impl Iterator<Item = Self> {
        [self].into_iter().chain(self.descendants())
    }

    /// Innermost first. Only the nearest are given, so that asking every node of a deeply nested
    /// file does not take quadratic time.
    pub fn ancestors(self) -> impl Iterator<Item = Self> {
        const MOST: usize = 64;
        successors(self.parent(), |it| it.parent()).take(MOST)
    }

    /// The arguments of a call.
    pub fn arguments(self) -> impl Iterator<Item = Self> {
        self.child("arguments").into_iter().flat_map(Self::children)
    }

    /// The `def` that it is written in.
    pub fn method(self) -> Option<Self> {
        self.row().method.map(|it| self.at(it))
    }

    pub fn method_name(self) -> Option<&'a str> {
        self.method().map(|it| it.text_of("name"))
    }

    /// The `class`, `module` or `class << self` that it is written in.
    pub fn module(self) -> Option<Self> {
        self.row().module.map(|it| self.at(it))
    }

    /// The full name of the class or module that it is written in, such as `Shop::Cart`.
    pub fn module_name(self) -> Option<String> {
        const MOST_NESTED: usize = 16;
        let modules = successors(self.module(), |it| it.module()).take(MOST_NESTED);
        let names = modules.filter_map(|it| it.child("name"));
        let mut names = Vec::from_iter(names.map(|it| it.text().trim_start_matches(':')));
        names.reverse();
        (!names.is_empty()).then(|| names.join("::"))
    }

    /// The last name of the class or module that this node opens.
    fn opened_name(self) -> Option<&'a str> {
        matches!(self.kind(), "class" | "module").then(|| last_name(self.text_of("name")))
    }

    /// Whether it is a local variable. Without that knowledge, `rows` can as well be a call.
    pub fn is_local(self) -> bool {
        self.kind() == "identifier"
            && self.field() != "method"
            && self.syntax.locals.contains(&(self.row().method, self.text().into()))
    }

    fn declares_local(self) -> bool {
        let Some(parent) = self.parent().filter(|_| self.kind() == "identifier") else {
            return false;
        };
        match parent.kind() {
            "assignment" | "operator_assignment" => self.field() == "left",
            "left_assignment_list" | "exception_variable" => true,
            kind => kind.contains("parameter") && self.field() != "value",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_is_found_whatever_its_indentation() {
        let code =
            "module A\nclass B::C\n    def one = X\ndef self.two\nY\n      end\n  Z\nend\nend";
        let syntax = Syntax::parse(&code.into()).unwrap();
        let node = |text| syntax.nodes().find(|it| it.text() == text).unwrap();
        assert_eq!(
            ["X", "Y", "Z"].map(|it| node(it).method_name()),
            [Some("one"), Some("two"), None]
        );
        assert_eq!(node("Y").module_name().as_deref(), Some("A::B::C"));
        assert!(syntax.opens("A::B::C") && !syntax.opens("A::B"));
    }

    #[test]
    fn a_string_that_ends_like_a_heredoc_is_still_a_string() {
        assert!(!Syntax::parse(&"operator = '<<'\nputs operator".into()).unwrap().has_errors);
    }

    #[test]
    fn no_text_makes_the_parser_crash() {
        let texts = [
            format!("{}{}", "[".repeat(100_000), "]".repeat(100_000)),
            "\"#{".repeat(2_000),
            format!("x = <<{0}\n{0}\n", "A".repeat(300)),
            format!("x = <<'{}'\n", "a\n".repeat(300)),
            format!("x({})\n", "<<A,".repeat(400)),
            "é = @list[é\0\u{FFFD}".to_owned(),
            String::new(),
        ];
        for text in texts {
            Syntax::parse(&text.into());
        }
    }
}
