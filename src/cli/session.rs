//! What every command does around a read: choose the input, show progress, report damage.

use std::path::{Path, PathBuf};

use super::output::Output;
use super::progress::ReadingBar;
use super::{default_dump, messages, recordings};
use crate::graph::Graph;
use crate::heap::{Census, CensusOptions, Heap, LoadOptions};
use crate::input::{Reading, Source};
use crate::recording;
use crate::select::filter::Filter;
use crate::util::error::{Error, Result};
use crate::util::units;

#[derive(Clone, Copy)]
pub struct Session {
    /// Set if damage is an error, with what to say after it.
    strictness: Option<&'static str>,
    pub full_paths: bool,
}

/// An opened input that has not been read yet.
pub struct Input {
    pub source: Source,
    session: Session,
    /// Set if the user named it.
    pub named: Option<PathBuf>,
    bar: ReadingBar,
}

impl Session {
    pub fn new(strict: bool, full_paths: bool) -> Self {
        let strictness = strict.then_some("without --strict, the rest is reported on");
        Self { strictness, full_paths }
    }

    pub fn always_strict(self) -> Self {
        Self { strictness: Some("a check needs whole input, so take it again"), ..self }
    }

    pub fn is_strict(self) -> bool {
        self.strictness.is_some()
    }

    pub fn open(self, named: Option<&Path>, output: &Output) -> Result<Input> {
        let path = named.map_or_else(default_dump::find, |path| Ok(path.to_owned()))?;
        let path =
            if recording::is_recording(&path) { recordings::last_dump(&path)? } else { path };
        output.check_against(&path)?;
        let bar = ReadingBar::new(&path);
        let source = Source::open(&path, bar.listener())?;
        Ok(Input { source, session: self, named: named.map(Path::to_owned), bar })
    }

    /// Refuses what is wrong with any of several inputs before time is spent on the first.
    pub fn check_all(self, paths: &[PathBuf], output: &Output) -> Result<()> {
        let is_stdin = |path: &&PathBuf| path.as_os_str() == "-";
        if paths.iter().filter(is_stdin).count() > 1 {
            return Err(Error::usage(
                "stdin can be read only once; name the other inputs as files",
            ));
        }
        for path in paths {
            output.check_against(path)?;
            if !is_stdin(&path) {
                path.metadata().map_err(|error| Error::read(&path.to_string_lossy(), error))?;
            }
        }
        Ok(())
    }

    /// Reports damage, which is an error when strict.
    pub fn judge(self, reading: &Reading) -> Result<()> {
        for warning in &reading.warnings {
            messages::warning(&format!("{}: {warning}", reading.path));
        }
        if !reading.is_damaged() {
            return Ok(());
        }
        let damage = describe_damage(reading);
        if let Some(advice) = self.strictness {
            return Err(Error::input(&reading.path, format!("{damage}; {advice}")));
        }
        messages::warning(&format!("{}: {damage}", reading.path));
        Ok(())
    }
}

impl Input {
    /// Will not be remembered as the default input.
    pub fn unnamed(self) -> Self {
        Self { named: None, ..self }
    }

    /// Reads a heap dump with `read`; `reading` says where in its result the account of that is.
    pub fn read_dump<T>(
        self,
        read: impl FnOnce(Source) -> Result<T>,
        reading: impl Fn(&T) -> &Reading,
    ) -> Result<T> {
        let session = self.session;
        let result = self.read_with(read)?;
        session.judge(reading(&result)).map(|()| result)
    }

    /// Leaves damage for the caller to judge.
    pub fn read_with<T>(self, read: impl FnOnce(Source) -> Result<T>) -> Result<T> {
        let result = read(self.source);
        drop(self.bar);
        if let Some(path) = self.named.as_ref().filter(|_| result.is_ok()) {
            default_dump::remember(path);
        }
        result
    }

    pub fn census(self, filter: &Filter, classes: bool, by_generation: bool) -> Result<Census> {
        let options = CensusOptions {
            classes: classes || !filter.classes.is_empty(),
            full_paths: self.session.full_paths,
            by_generation,
            admits_generation: &|generation| filter.admits_generation(generation),
        };
        self.read_dump(|source| Census::take(source, &options), |census| &census.reading)
    }

    pub fn graph(self, options: LoadOptions) -> Result<Graph> {
        self.heap(options).map(Graph::new)
    }

    pub fn heap(self, options: LoadOptions) -> Result<Heap> {
        let options = LoadOptions { full_paths: self.session.full_paths, ..options };
        self.read_dump(|source| Heap::load(source, options), |heap| &heap.reading)
    }
}

fn describe_damage(reading: &Reading) -> String {
    let mut parts = Vec::new();
    if reading.skipped_lines > 0 {
        let numbers: Vec<String> = reading.first_skipped.iter().map(u64::to_string).collect();
        let more = if reading.skipped_lines > numbers.len() as u64 { ", …" } else { "" };
        let lines = units::counted(reading.skipped_lines, "unreadable line");
        parts.push(format!("skipped {lines} (line {}{more})", numbers.join(", ")));
    }
    if reading.cut {
        parts.push("the data is cut short, so totals are too low; was the process killed, the disk full, or the file not closed?".to_owned());
    }
    parts.join("; ")
}
