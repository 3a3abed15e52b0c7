//! How the commands that give a verdict read their inputs for [`Verdicts::of`].

use std::path::{Path, PathBuf};

use super::arguments::SourceFlags;
use super::output::Output;
use super::session::{Input, Session};
use super::{default_dump, logs, messages};
use crate::analysis::diagnosis::Diagnosis;
use crate::analysis::leaks::{DEFAULT_MIN_BYTES, Judged, Options, Subject, Verdicts};
use crate::analysis::overview::Overview;
use crate::analysis::trend::Trend;
use crate::graph::Graph;
use crate::heap::LoadOptions;
use crate::input::Reading;
use crate::recording::{self, RecordedProcess};
use crate::ruby::SourceRoots;
use crate::util::error::{Error, Result};
use crate::util::units;

#[derive(clap::Args, Default)]
pub struct VerdictFlags {
    /// The smallest suspect to report [default: 20kB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    pub min_bytes: Option<u64>,

    #[command(flatten)]
    source: SourceFlags,
}

impl VerdictFlags {
    pub fn roots(&self) -> SourceRoots {
        SourceRoots::from(&self.source)
    }
}

/// What `report` and `serve` both take.
#[derive(clap::Args)]
pub struct PageFlags {
    /// Show the contents of strings, which can be secrets
    #[arg(long)]
    show_strings: bool,

    #[command(flatten)]
    verdict: VerdictFlags,
}

/// What only a recording can tell.
type OverTime = (Diagnosis, Trend);

/// Dumps and recordings that the user named.
pub struct Dumps<'a> {
    session: Session,
    inputs: &'a [PathBuf],
    output: &'a Output,
    /// The first of `inputs`, if it had to be opened to see what it is.
    pub first: Option<Input>,
    /// See [`Options::explain`].
    pub explain: Option<String>,
    /// Whether the caller lists the processes itself.
    pub is_quiet: bool,
    options: LoadOptions,
}

impl<'a> Dumps<'a> {
    pub fn new(session: Session, inputs: &'a [PathBuf], output: &'a Output) -> Self {
        Self {
            session,
            inputs,
            output,
            first: None,
            explain: None,
            is_quiet: false,
            options: LoadOptions::default(),
        }
    }

    fn load(&mut self, path: &Path, is_again: bool) -> Result<Graph> {
        if is_again && !path.is_file() {
            let problem = "this is the newest dump, and a pipe cannot be read again; name it last";
            return Err(Error::input(&path.to_string_lossy(), problem));
        }
        let opened = self.first.take_if(|_| path == self.inputs[0]);
        let input = opened.map_or_else(|| self.session.open(Some(path), self.output), Ok)?;
        input.unnamed().graph(self.options)
    }

    /// The newest dump of the main process, for a command that needs no verdict.
    pub fn newest(&mut self) -> Result<(Graph, Vec<Reading>)> {
        let subject = Subject::all(self.inputs)?.swap_remove(0);
        self.session.check_all(&subject.dumps, self.output)?;
        let (_, graph, readings) = subject.read(&mut |path, again| self.load(path, again))?;
        self.inputs.last().into_iter().for_each(|input| default_dump::remember(input));
        Ok((graph, readings))
    }

    /// Visits the newest dump of each process. `main` is what a verdict has read already.
    pub fn each_newest(
        &mut self,
        mut main: Option<Graph>,
        mut visit: impl FnMut(&Graph) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        for subject in Subject::all(self.inputs)? {
            let recorded = subject.process.as_ref().filter(|it| it.series() == subject.dumps);
            let last = recorded.and_then(|process| process.dumps.last());
            let read = main
                .take()
                .filter(|it| last.is_none_or(|last| *last == Path::new(&it.heap.reading.path)));
            let (graph, own) = match (read, last) {
                (Some(graph), _) => (graph, Vec::new()),
                (None, Some(last)) => (self.load(last, true)?, Vec::new()),
                (None, None) => self.newest()?,
            };
            readings.extend(if own.is_empty() { vec![graph.heap.reading.clone()] } else { own });
            visit(&graph)?;
        }
        Ok(readings)
    }

    pub fn judge(&mut self, flags: &VerdictFlags) -> Result<Verdicts> {
        let subjects = Subject::all(self.inputs)?;
        subjects.iter().try_for_each(|it| self.session.check_all(&it.dumps, self.output))?;
        let min_bytes = flags.min_bytes.unwrap_or(DEFAULT_MIN_BYTES);
        let options = Options { min_bytes, explain: self.explain.take() };
        let mut verdicts = Verdicts::of(subjects, &options, |path, again| self.load(path, again))?;
        verdicts.doubt_undumped(&recording::processes_among(self.inputs)?);
        self.inputs.last().into_iter().for_each(|input| default_dump::remember(input));
        let roots = flags.roots();
        for Judged { subject, leaks, .. } in &mut verdicts.processes {
            // Dumps that were named one by one can lie in a recording too.
            let around = leaks.recording.as_ref().filter(|_| subject.process.is_none());
            let around = around.and_then(|path| RecordedProcess::read(path.into()).ok());
            let process = subject.process.as_ref().or(around.as_ref());
            leaks.trace_to_source(process, &roots, self.session.full_paths);
        }
        if let processes @ [_, _, ..] = &verdicts.processes[..]
            && !self.is_quiet
        {
            let lines: Vec<String> = processes.iter().take(10).filter_map(in_a_line).collect();
            let (count, lines) = (processes.len(), lines.join("\n  "));
            messages::note(&format!(
                "of {count} processes, the verdict is on the first, which is the worst; name another's directory to read that\n  {lines}"
            ));
        }
        Ok(verdicts)
    }

    /// All that a page shows of the worst process: its heap, its verdict, and for a recording its diagnosis and trend.
    pub fn overview(mut self, flags: &PageFlags) -> Result<(Graph, Overview, Option<OverTime>)> {
        self.options.strings = flags.show_strings;
        let Verdicts { mut processes, main: mut graph } = self.judge(&flags.verdict)?;
        let mut trend = None;
        if let Some(process) = &processes[0].subject.process {
            let all = recording::processes_among(self.inputs)?;
            let diagnosis = Diagnosis::of_recording(
                &all,
                &processes,
                &flags.verdict.roots(),
                self.session.full_paths,
            );
            trend = Some((
                diagnosis,
                logs::trend_of(self.session, process, Some(&processes[0].leaks), self.output)?.0,
            ));
        }
        let worst = processes.swap_remove(0);
        if let Some(newest) = worst.leaks.dumps.last().filter(|&it| *it != graph.heap.reading.path)
        {
            drop(graph);
            graph = self.load(Path::new(newest), true)?;
        }
        let overview = Overview::of(&graph, worst.leaks, flags.show_strings);
        Ok((graph, overview, trend))
    }
}

fn in_a_line(judged: &Judged) -> Option<String> {
    let (process, verdict) = (judged.subject.process.as_ref()?, judged.leaks.verdict.name());
    let verdict = if judged.is_supervisor { "only supervises" } else { verdict };
    Some(format!("{}  {}: {verdict}", process.path.display(), process.description.title))
}
