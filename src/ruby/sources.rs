//! Searches a program's source files for the lines that may put something into a holder.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use rayon::prelude::*;

use super::writes::{self, Use};
use super::{Frame, Package, SourceFile, SourceRoots};

/// A variable is often given another name, and written to through that within this many lines.
const ALIAS_REACH: usize = 12;

/// The files of one process. Their texts are read when they are first searched.
pub struct Sources<'a> {
    roots: &'a SourceRoots,
    files: BTreeMap<String, Arc<SourceFile>>,
    texts: OnceLock<Vec<(Arc<SourceFile>, String)>>,
}

/// A name by which code reaches a holder.
#[derive(Clone, Debug, PartialEq)]
pub struct Clue {
    /// `@list`, `LIST`, `$list`, `:list` or `list`.
    pub name: String,
    /// The paths of the files in which the name surely means the holder. Without any, it does everywhere.
    pub homes: Vec<String>,
    /// How many variables lie between it and the holder.
    pub distance: usize,
    /// Whether it is a method of which each call stores, such as `at_exit`.
    pub is_call: bool,
}

pub struct Candidate {
    pub file: Arc<SourceFile>,
    pub line: usize,
    /// The last line of its statement, if that writes to the holder.
    pub last_line: Option<usize>,
    pub method: Option<String>,
    /// Whether the text leaves little doubt that it stores.
    pub is_plain: bool,
    /// Less is likelier.
    rank: (usize, bool),
}

impl Clue {
    pub fn new(name: &str, homes: Vec<String>, distance: usize) -> Self {
        Self { name: name.to_owned(), homes, distance, is_call: false }
    }

    fn is_at_home(&self, file: &SourceFile) -> bool {
        self.homes.is_empty() || self.homes.contains(&file.path)
    }

    fn alias(&self, name: &str, file: &SourceFile) -> Self {
        let homes = self.homes.iter().chain([&file.path]).cloned().collect();
        Self::new(name, homes, self.distance)
    }
}

impl<'a> Sources<'a> {
    pub fn new(mut paths: Vec<String>, roots: &'a SourceRoots, full_paths: bool) -> Self {
        paths.sort_unstable();
        paths.dedup();
        let files = SourceFile::describe_all(paths, full_paths).into_iter();
        let files = files.map(|file| (file.path.clone(), Arc::new(file))).collect();
        Self { roots, files, texts: OnceLock::new() }
    }

    pub fn file(&self, path: &str) -> Option<&Arc<SourceFile>> {
        self.files.get(path)
    }

    pub fn line(&self, file: &SourceFile, line: i64) -> Option<String> {
        self.roots.line(file, line)
    }

    fn texts(&self) -> &[(Arc<SourceFile>, String)] {
        self.texts.get_or_init(|| {
            let files = self.files.par_iter().filter(|(_, it)| it.package.name() != "heapscope");
            files.filter_map(|(_, file)| Some((Arc::clone(file), self.roots.text(file)?))).collect()
        })
    }

    /// The paths of the files that open the class or module `name`.
    pub fn homes_of(&self, name: &str) -> Vec<String> {
        let own = name.rsplit("::").next().unwrap_or(name);
        let opens = |line: &str| {
            ["class ", "module "].iter().any(|it| line.trim_start().starts_with(it))
                && writes::occurrences(line.split(" < ").next().unwrap_or(line), own)
                    .any(|(_, after)| !after.starts_with(':'))
        };
        let homes = self.texts().par_iter().filter(|(_, text)| {
            name.split("::").all(|part| text.contains(part)) && text.lines().any(opens)
        });
        homes.map(|(file, _)| file.path.clone()).collect()
    }

    /// The likeliest first.
    pub fn candidates(&self, clues: &[Clue]) -> Vec<Candidate> {
        let mut all = clues.to_vec();
        for alias in clues.iter().filter(|it| !it.is_call).flat_map(|it| self.aliases(it)) {
            if !all.iter().any(|known| known.name == alias.name) {
                all.push(alias);
            }
        }
        let in_file = |(file, text): &(Arc<SourceFile>, String)| {
            let present = all.iter().filter(|clue| text.contains(&clue.name));
            Vec::from_iter(present.flat_map(|clue| candidates_in(file, text, clue)))
        };
        let mut found: Vec<Candidate> = self.texts().par_iter().flat_map_iter(in_file).collect();
        found.sort_by_key(|it| (it.rank, !it.is_plain));
        let mut seen = rustc_hash::FxHashSet::default();
        found.retain(|it| seen.insert((Arc::clone(&it.file), it.line)));
        found
    }

    /// Its accessor, the methods that end by returning it, and the constants that hold it as a key.
    fn aliases(&self, clue: &Clue) -> Vec<Clue> {
        let accessor = clue.name.starts_with('@').then(|| clue.name.trim_start_matches('@'));
        let mut aliases =
            Vec::from_iter(accessor.map(|it| Clue::new(it, clue.homes.clone(), clue.distance)));
        let homes = self.texts().iter().filter(|it| clue.is_at_home(&it.0));
        for (file, text) in homes.filter(|it| it.1.contains(&clue.name)) {
            let lines = Vec::from_iter(text.lines());
            for at in (0..lines.len()).filter(|&at| lines[at].contains(&clue.name)) {
                let is_last = lines[at].ends_with("end")
                    || lines.get(at + 1).is_some_and(|next| next.trim() == "end");
                let constant = writes::assigned_name(lines[at])
                    .filter(|it| it.starts_with(char::is_uppercase) && clue.name.starts_with(':'));
                let getter =
                    enclosing_method(&lines, at).filter(|it| is_last && *it != "initialize");
                if writes::use_of(lines[at], &clue.name) == Some(Use::Mention) {
                    let words =
                        constant.or(getter).filter(|it| it.starts_with(char::is_alphabetic));
                    aliases.extend(words.map(|name| clue.alias(name, file)));
                }
            }
        }
        aliases
    }
}

fn candidates_in(file: &Arc<SourceFile>, text: &str, clue: &Clue) -> Vec<Candidate> {
    let (is_home, is_app) = (clue.is_at_home(file), file.package == Package::App);
    if !is_home && (clue.name.starts_with('@') || (clue.is_call && !is_app)) {
        return Vec::new();
    }
    let lines = Vec::from_iter(text.lines());
    let candidate = |at: usize| {
        let found = writes::use_of(lines[at], &clue.name)?;
        let found = if clue.is_call { Use::Write } else { found };
        let is_qualified =
            writes::occurrences(lines[at], &clue.name).any(|it| it.0.ends_with(['.', ':']));
        let is_sure = is_home || (is_qualified && clue.name.starts_with(char::is_uppercase));
        let is_likely = is_sure || is_app || is_qualified || clue.name.starts_with(':');
        let is_near_write = lines[at..].iter().take(ALIAS_REACH).any(|it| writes::has_write(it));
        let tier = match (found, is_sure) {
            (Use::Write, true) => 0,
            (Use::Assignment, true) => 1,
            (Use::Mention, true) if is_near_write => 1,
            (Use::Write, false) if is_likely => 2,
            (Use::Mention, true) => 3,
            (Use::Mention, false) if is_near_write && (is_app || is_qualified) => 4,
            _ => return None,
        };
        let method = enclosing_method(&lines, at);
        let may_write =
            found == Use::Write || (found == Use::Assignment && method != Some("initialize"));
        Some(Candidate {
            file: Arc::clone(file),
            line: at + 1,
            last_line: may_write.then(|| at + 1 + continuation(&lines[at..], clue)),
            method: method.map(str::to_owned),
            is_plain: found == Use::Write && (is_sure || (is_app && is_qualified)),
            rank: (tier + clue.distance, !is_app),
        })
    };
    (0..lines.len()).filter(|&at| lines[at].contains(&clue.name)).filter_map(candidate).collect()
}

/// How many lines after the first belong to its statement. Those of a call's block run at another time.
fn continuation(lines: &[&str], clue: &Clue) -> usize {
    let is_deeper = |line: &&&str| {
        line.trim().is_empty() || writes::indentation(line) > writes::indentation(lines[0])
    };
    if clue.is_call { 0 } else { lines[1..].iter().take(200).take_while(is_deeper).count() }
}

/// By indentation.
fn enclosing_method<'a>(lines: &[&'a str], at: usize) -> Option<&'a str> {
    let mut depth = usize::MAX;
    for line in lines[..=at].iter().rev().take(500).filter(|line| !line.trim().is_empty()) {
        if writes::indentation(line) < depth {
            depth = writes::indentation(line);
            if let Some(name) = writes::defined_name(line) {
                return Some(name);
            }
        }
    }
    None
}

impl From<&Candidate> for Frame {
    fn from(candidate: &Candidate) -> Self {
        let (file, line) = (candidate.file.path.clone(), candidate.line as i64);
        Self { file, line, method: candidate.method.clone() }
    }
}
