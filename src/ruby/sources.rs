//! Searches a program's source files for the lines that may put something into a holder.
//!
//! An application has thousands of files. Their text is searched first, and only a file that has the
//! name in it is parsed, once, for `candidates.rs` to look at.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, UNIX_EPOCH};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::candidates::{Candidate, Search};
use super::clue::{Clue, ClueKind};
use super::frame::Frame;
use super::syntax::{Syntax, last_name};
use super::{Package, SourceFile, SourceRoots, writes};
use crate::util::order::Ordered;

/// These have Ruby inside another language, which the parser would misread.
const TEMPLATE_EXTENSIONS: [&str; 3] = [".erb", ".haml", ".slim"];
/// How many methods that each return the next one's result are followed back to the holder.
const MOST_ALIAS_STEPS: usize = 3;
/// Each name costs a search of all files.
const MOST_NAMES: usize = 64;

/// The files of one process. Their texts are read when they are first searched.
pub struct Sources<'a> {
    roots: &'a SourceRoots,
    files: BTreeMap<String, Source>,
    /// When the process was last seen, in Unix milliseconds, if that is known.
    last_seen_ms: Option<u64>,
}

struct Source {
    file: Arc<SourceFile>,
    text: OnceLock<Option<Arc<str>>>,
    syntax: OnceLock<Option<Syntax>>,
}

impl<'a> Sources<'a> {
    pub fn new(mut paths: Vec<String>, roots: &'a SourceRoots, full_paths: bool) -> Self {
        paths.sort_unstable();
        paths.dedup();
        let files = SourceFile::describe_all(paths, full_paths).into_iter();
        let files = files.map(|file| (file.path.clone(), Source::new(file))).collect();
        Self { roots, files, last_seen_ms: None }
    }

    /// For a process that was last seen at this time. See [`Self::line`].
    pub fn of_process_last_seen(self, last_seen_ms: Option<u64>) -> Self {
        Self { last_seen_ms, ..self }
    }

    pub fn file(&self, path: &str) -> Option<&Arc<SourceFile>> {
        self.files.get(path).map(|it| &it.file)
    }

    /// The text of a line, to quote. A file that was written after the process ended may have other
    /// code at that number, so it is quoted only if the user has named a source root.
    pub fn line(&self, file: &SourceFile, line: i64) -> Option<String> {
        let last_seen =
            self.last_seen_ms.and_then(|it| UNIX_EPOCH.checked_add(Duration::from_millis(it)));
        // A relative path may be another file from here than it was for the process.
        let own_path = Some(Path::new(&file.path)).filter(|it| it.is_absolute());
        let written = own_path.and_then(|it| it.metadata().ok()?.modified().ok());
        let is_newer = written.zip(last_seen).is_some_and(|(written, seen)| written > seen);
        self.roots.line(file, line).filter(|_| !is_newer || !self.roots.0.is_empty())
    }

    /// Whether the line puts something into anything.
    pub fn has_write(&self, path: &str, line: i64) -> bool {
        self.at(path, line).is_some_and(|(it, line)| it.nodes_in_line(line).any(writes::is_write))
    }

    /// Whether the line is like `flags[:busy] = true`, which cannot make anything grow for long.
    pub fn only_sets_fixed_key(&self, path: &str, line: i64) -> bool {
        self.at(path, line).is_some_and(|(it, line)| writes::only_sets_fixed_key(it, line))
    }

    /// The variable, constant or `:key` that the line first assigns to.
    pub fn assigned_name(&self, path: &str, line: i64) -> Option<&str> {
        self.at(path, line).and_then(|(it, line)| writes::assigned_name(it, line))
    }

    /// Whether the frame's file does not define its method, because a macro such as `delegate` or Fiddle's `extern` made that.
    pub fn is_generated(&self, frame: &Frame) -> bool {
        let method = frame
            .method
            .as_deref()
            .filter(|it| frame.file.ends_with(".rb") && !it.contains([' ', '<']));
        let text = || self.files.get(&frame.file)?.text(self.roots);
        method.is_some_and(|name| {
            text().is_some_and(|text| !defined_names(text).any(|it| it == name))
        })
    }

    /// Whether any file opens this class or module.
    pub fn has_module(&self, name: &str) -> bool {
        self.files.par_iter().any(|(_, source)| self.opens(source, name))
    }

    /// The likeliest first.
    pub fn candidates(&self, clues: &[Clue]) -> Vec<Candidate> {
        let clues = self.with_aliases(clues);
        let mut found = self.search(&clues, |it| it.candidates());
        found.order_by_key(|it| (it.rank, !it.is_plain));
        let mut seen = FxHashSet::default();
        found.retain(|it| seen.insert((Arc::clone(&it.file), it.line)));
        found
    }

    /// Adds the other names of the holder: accessors, methods that return it, methods that return
    /// what those return, and constants.
    fn with_aliases(&self, clues: &[Clue]) -> Vec<Clue> {
        let mut all = clues.to_vec();
        add_new(&mut all, clues.iter().filter_map(Clue::accessor).collect());
        let mut followed = 0;
        for _ in 0..MOST_ALIAS_STEPS {
            let mut newest = all[followed..].to_vec();
            newest.retain(|it| !it.is_doubtful && !matches!(it.kind, ClueKind::Call(_)));
            followed = all.len();
            add_new(&mut all, self.search(&newest, |it| it.aliases()));
        }
        all
    }

    /// What `find` finds for each clue in each file, in the order of the paths.
    fn search<T: Send>(&self, clues: &[Clue], find: fn(Search<'_>) -> Vec<T>) -> Vec<T> {
        let searches = self.files.par_iter().flat_map_iter(|(_, source)| {
            clues.iter().filter_map(move |clue| self.search_of(source, clue))
        });
        searches.flat_map_iter(find).collect()
    }

    /// `None` if the text shows that the file is not worth parsing for this clue.
    fn search_of<'s>(&self, source: &'s Source, clue: &'s Clue) -> Option<Search<'s>> {
        let text = source.text(self.roots).filter(|it| has_word(it, &clue.name, |_| true))?;
        let is_home = clue.is_at_home_everywhere()
            || clue.homes.contains(&source.file.path)
            || clue.owner.as_ref().is_some_and(|it| self.opens(source, it));
        let is_app = source.file.package == Package::App;
        let can_mean_holder = match clue.kind {
            _ if is_home => true,
            _ if clue.name.starts_with('@') => false,
            ClueKind::Call(_) => is_app,
            _ if is_app || clue.name.starts_with(':') => true,
            // Another library must say whose name it means, as in `Shop::LIST` or `cart.items`.
            _ if clue.is_doubtful => false,
            _ => {
                has_word(text, &clue.name, |before| before.ends_with('.') || before.ends_with("::"))
            }
        };
        let syntax = can_mean_holder.then(|| source.syntax(self.roots))??;
        Some(Search { file: &source.file, syntax, clue, is_home })
    }

    fn opens(&self, source: &Source, module: &str) -> bool {
        let follows_keyword = |before: &str| {
            let outer = before.trim_end_matches(|it| is_word(it) || it == ':').trim_end();
            outer.ends_with("class") || outer.ends_with("module")
        };
        let may_open = source.text(self.roots).is_some_and(|text| {
            module.split("::").all(|part| text.contains(part))
                && has_word(text, last_name(module), follows_keyword)
        });
        may_open && source.syntax(self.roots).is_some_and(|it| it.opens(module))
    }

    fn at(&self, path: &str, line: i64) -> Option<(&Syntax, usize)> {
        self.files.get(path)?.syntax(self.roots).zip(usize::try_from(line).ok())
    }
}

/// The word after each `def`, without a receiver such as `self.`.
fn defined_names(text: &str) -> impl Iterator<Item = &str> {
    let words = text
        .split("def ")
        .skip(1)
        .filter_map(|it| it.trim_start().split([' ', '(', ';', '\n', '\r']).next());
    words.filter_map(|it| it.rsplit('.').next())
}

impl Source {
    fn new(file: SourceFile) -> Self {
        Self { file: Arc::new(file), text: OnceLock::new(), syntax: OnceLock::new() }
    }

    /// `None` for a template, for the recorder's own agent, and for a file that is not at hand.
    fn text(&self, roots: &SourceRoots) -> Option<&Arc<str>> {
        let text = self.text.get_or_init(|| {
            let is_template = TEMPLATE_EXTENSIONS.iter().any(|it| self.file.path.ends_with(it));
            let is_searched = !is_template && self.file.package.name() != "heapscope";
            is_searched.then(|| roots.text(&self.file))?.map(Arc::from)
        });
        text.as_ref()
    }

    fn syntax(&self, roots: &SourceRoots) -> Option<&Syntax> {
        self.syntax.get_or_init(|| Syntax::parse(self.text(roots)?)).as_ref()
    }
}

/// Adds the aliases that say something new, the certain ones first.
fn add_new(known: &mut Vec<Clue>, mut aliases: Vec<Clue>) {
    aliases.order_by_key(|it| it.is_doubtful);
    for alias in aliases {
        let covers = |it: &Clue| {
            it.name == alias.name && alias.homes.iter().all(|home| it.homes.contains(home))
        };
        if known.len() < MOST_NAMES && !known.iter().any(covers) {
            known.push(alias);
        }
    }
}

fn is_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// Whether `word` is in the text, not as part of a longer word, and after text that `fits`.
fn has_word(text: &str, word: &str, fits: impl Fn(&str) -> bool) -> bool {
    memchr::memmem::find_iter(text.as_bytes(), word).any(|at| {
        let around = text.get(..at).zip(text.get(at + word.len()..));
        around.is_some_and(|(before, after)| {
            let is_joined = before.ends_with(is_word) && word.starts_with(is_word);
            !is_joined && !after.starts_with(is_word) && fits(before)
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The places that would be named without a watch, and the files that were parsed to find them.
    fn search(files: &[(&str, &str)], clue: Clue) -> (Vec<String>, Vec<String>) {
        let (directory, roots) = (tempfile::tempdir().unwrap(), SourceRoots::default());
        let mut paths = Vec::new();
        for (name, code) in files {
            std::fs::write(directory.path().join(name), code).unwrap();
            paths.push(directory.path().join(name).display().to_string());
        }
        let sources = Sources::new(paths, &roots, false);
        let name = |file: &SourceFile| file.path.rsplit('/').next().unwrap().to_owned();
        let plain = sources.candidates(&[clue]).into_iter().filter(|it| it.is_plain);
        let plain = plain.map(|it| format!("{}:{}", name(&it.file), it.line)).collect();
        let parsed = sources.files.values().filter(|it| it.syntax.get().is_some());
        (plain, parsed.map(|it| name(&it.file)).collect())
    }

    #[test]
    fn a_holder_is_followed_through_the_methods_that_return_it() {
        let files = [
            ("a.rb", "module Support\n def self.data\n  Thread.current[:data] ||= {}\n end\nend"),
            (
                "b.rb",
                "module Guard\n def self.flags = Support.data\n def self.rows = Csv.data\nend",
            ),
            ("c.rb", "Guard.flags[key] = 1\nGuard.rows << 1\nOther.flags[key] = 1"),
        ];
        assert_eq!(search(&files, Clue::new(":data", Vec::new(), 0)).0, ["c.rb:1"]);
    }

    #[test]
    fn a_file_that_was_written_after_the_process_ended_is_quoted_only_from_a_named_root() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("list.rb").display().to_string();
        std::fs::write(&path, "LIST << x").unwrap();
        let written = UNIX_EPOCH + Duration::from_millis(5_000);
        std::fs::File::open(&path).unwrap().set_modified(written).unwrap();
        let quote = |roots: &SourceRoots, last_seen_ms: u64| {
            let sources = Sources::new(vec![path.clone()], roots, false)
                .of_process_last_seen(Some(last_seen_ms));
            sources.line(sources.file(&path).unwrap(), 1).is_some()
        };
        let (none, named) = (SourceRoots::default(), SourceRoots(vec!["/=/".parse().unwrap()]));
        assert_eq!(
            [quote(&none, 6_000), quote(&none, 4_000), quote(&named, 4_000)],
            [true, false, true]
        );
    }

    #[test]
    fn a_local_variable_is_not_the_accessor_of_its_name() {
        let code = "class Cart\n def a(x) = items << x\n def b(items) = items << 1\nend";
        let clue = Clue { owner: Some("Cart".into()), ..Clue::new("@items", Vec::new(), 0) };
        assert_eq!(search(&[("cart.rb", code)], clue).0, ["cart.rb:2"]);
    }

    #[test]
    fn a_finalizer_is_named_where_a_method_defines_it() {
        let code =
            "ObjectSpace.define_finalizer(ONE, a)\ndef b = ObjectSpace.define_finalizer(self, c)";
        let kind = ClueKind::Call(crate::ruby::Receiver::Any);
        let clue = Clue { kind, ..Clue::new("define_finalizer", Vec::new(), 0) };
        assert_eq!(search(&[("image.rb", code)], clue).0, ["image.rb:2"]);
    }

    #[test]
    fn only_ruby_is_named_and_only_files_with_the_name_are_parsed() {
        let files = [
            ("broken.rb", "puts(\"\nLIST << x\n"),
            ("good.rb", "LIST << x"),
            ("other.rb", "BLOCKLIST << x"),
            ("page.haml", "LIST << x"),
            ("page.html.erb", "<pre>\nLIST << x\n</pre>"),
        ];
        let (named, parsed) = search(&files, Clue::new("LIST", Vec::new(), 0));
        assert_eq!(named, ["good.rb:1"]);
        assert_eq!(parsed, ["broken.rb", "good.rb"]);
    }
}
