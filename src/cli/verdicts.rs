//! How the commands that give a verdict open their inputs, and tell of what they have read.

use std::path::{Path, PathBuf};

use super::arguments::SourceFlags;
use super::output::Output;
use super::session::{Input, Session};
use super::{default_dump, messages};
use crate::analysis::judged_recording::{Depth, JudgedRecording, Settings};
use crate::analysis::leaks::{
    DEFAULT_MIN_BYTES, Judged, Leaks, Options, ProcessVerdict, read_series,
};
use crate::analysis::overview::Overview;
use crate::analysis::recording_overview::RecordingOverview;
use crate::graph::Graph;
use crate::heap::LoadOptions;
use crate::input::Reading;
use crate::recording::{self, RecordedProcess};
use crate::render::reports::browser::{Links, memory_report};
use crate::ruby::SourceRoots;
use crate::util::error::{Error, Result};
use crate::util::units;

const LISTED_PROCESSES: usize = 10;

#[derive(clap::Args, Default)]
pub struct VerdictFlags {
    /// The smallest suspect to report [default: 20kB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    pub min_bytes: Option<u64>,

    #[command(flatten)]
    source: SourceFlags,
}

/// What `report` and `serve` both take.
#[derive(clap::Args)]
pub struct PageFlags {
    /// Show the contents of strings, which can be secrets
    #[arg(long)]
    pub show_strings: bool,

    #[command(flatten)]
    verdict: VerdictFlags,
}

/// The page that `report` writes and `serve` opens with.
pub struct OverviewPage {
    pub html: String,
    /// The heap that it shows. A process that was killed before its first dump has none.
    pub graph: Option<Graph>,
    /// The verdict on that heap.
    pub leaks: Option<Leaks>,
    pub notes: Vec<String>,
}

/// Dumps and recordings that the user named.
pub struct Dumps<'a> {
    session: Session,
    inputs: &'a [PathBuf],
    output: &'a Output,
    /// The first of `inputs`, if it had to be opened to see what it is.
    pub first: Option<Input>,
    /// See [`Options::explain`].
    pub explain: Option<String>,
    options: LoadOptions,
}

impl<'a> Dumps<'a> {
    pub fn new(session: Session, inputs: &'a [PathBuf], output: &'a Output) -> Self {
        let options = LoadOptions::default();
        Self { session, inputs, output, first: None, explain: None, options }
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

    fn verdict_options(&mut self, flags: &VerdictFlags) -> Options {
        let min_bytes = flags.min_bytes.unwrap_or(DEFAULT_MIN_BYTES);
        Options { min_bytes, explain: self.explain.take() }
    }

    fn remember(&self) {
        self.inputs.last().into_iter().for_each(|input| default_dump::remember(input));
    }

    /// `None` if the inputs are all dumps.
    pub fn recording(
        &mut self,
        flags: &VerdictFlags,
        depth: Depth,
    ) -> Result<Option<JudgedRecording>> {
        let inputs = self.inputs;
        self.session.check_all(inputs, self.output)?;
        if !inputs.iter().any(|input| recording::is_recording(input)) {
            return Ok(None);
        }
        let (options, roots) = (self.verdict_options(flags), SourceRoots::from(&flags.source));
        let full_paths = self.session.full_paths;
        let settings = Settings {
            depth,
            options: &options,
            roots: &roots,
            full_paths,
            is_strict: self.session.is_strict(),
        };
        let recording =
            JudgedRecording::of(inputs, &settings, &mut |path, again| self.load(path, again))?;
        for process in &recording.processes {
            self.output.check_against(process.recorded.log.reading.path.as_ref())?;
            process.recorded.dumps.iter().try_for_each(|dump| self.output.check_against(dump))?;
        }
        recording.damaged_logs().try_for_each(|reading| self.session.judge(reading))?;
        self.remember();
        Ok(Some(recording))
    }

    /// The verdict on inputs that are all dumps, and the newest of them.
    pub fn judge_dumps(&mut self, flags: &VerdictFlags) -> Result<(Judged, Graph)> {
        let (inputs, options) = (self.inputs, self.verdict_options(flags));
        let (mut judged, graph) =
            Judged::of(inputs, None, &options, &mut |path, again| self.load(path, again))?;
        self.remember();
        // Dumps that were named one by one can lie in a recording too.
        let around = judged
            .leaks
            .recording
            .as_ref()
            .and_then(|path| RecordedProcess::read(path.into()).ok());
        judged.leaks.trace_to_source(
            around.as_ref(),
            &SourceRoots::from(&flags.source),
            self.session.full_paths,
        );
        Ok((judged, graph))
    }

    /// The verdict on each process that counts, the worst first, and the newest dump of the biggest.
    pub fn verdicts(
        &mut self,
        recording: Option<&mut JudgedRecording>,
        flags: &VerdictFlags,
    ) -> Result<(Vec<Judged>, Option<Graph>)> {
        let Some(recording) = recording else {
            return self.judge_dumps(flags).map(|(judged, graph)| (vec![judged], Some(graph)));
        };
        let verdicts = recording.take_verdicts()?;
        list_processes(&verdicts[0].leaks);
        Ok((verdicts, recording.graph.take()))
    }

    /// Visits the newest dump of each process. `seen` is what a verdict has read already.
    pub fn each_newest(
        &mut self,
        recording: Option<&JudgedRecording>,
        mut seen: Option<Graph>,
        mut visit: impl FnMut(&Graph) -> Result<()>,
    ) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        let named =
            Vec::from_iter(self.inputs.iter().filter(|it| !recording::is_recording(it)).cloned());
        if !named.is_empty() {
            let graph = match seen.take().filter(|_| recording.is_none()) {
                Some(graph) => graph,
                None => {
                    let (_, graph, own) =
                        read_series(&named, &mut |path, again| self.load(path, again))?;
                    readings = own;
                    graph
                }
            };
            self.remember();
            visit(&graph)?;
        }
        let processes = recording.map(JudgedRecording::dumped_by_size).unwrap_or_default();
        for last in processes.iter().filter_map(|process| process.dumps.last()) {
            let read = seen.take().filter(|it| *last == Path::new(&it.heap.reading.path));
            let graph = read.map_or_else(|| self.load(last, true), Ok)?;
            readings.push(graph.heap.reading.clone());
            visit(&graph)?;
        }
        Ok(readings)
    }

    /// All that a page shows of the worst process: its heap, its verdict, and for a recording its
    /// diagnosis and trend. A page with links to a server needs a heap.
    pub fn overview(mut self, flags: &PageFlags, links: Links) -> Result<OverviewPage> {
        self.options.strings = flags.show_strings;
        let (leaks, graph, over_time) = match self.recording(&flags.verdict, Depth::EveryLife)? {
            Some(mut recording) => {
                if links == Links::ToServer {
                    recording.lead_with_dumps()?;
                }
                let graph = recording.graph.take();
                let leaks = recording.processes[0].verdict.take().map(|it| it.leaks);
                (leaks, graph, Some(RecordingOverview::of(recording, self.session.full_paths)))
            }
            None => {
                let (judged, graph) = self.judge_dumps(&flags.verdict)?;
                (Some(judged.leaks), Some(graph), None)
            }
        };
        let newest = leaks.as_ref().and_then(|it| it.dumps.last());
        let graph = match (newest, graph.filter(|it| newest == Some(&it.heap.reading.path))) {
            (Some(newest), None) => Some(self.load(Path::new(newest), true)?),
            (_, graph) => graph,
        };
        let overview = graph
            .as_ref()
            .zip(leaks)
            .map(|(graph, leaks)| Overview::of(graph, leaks, flags.show_strings));
        let of_recording = over_time.iter().flat_map(|it| &it.diagnosis.notes);
        let notes =
            overview.iter().flat_map(|it| &it.leaks.notes).chain(of_recording).cloned().collect();
        Ok(OverviewPage {
            html: memory_report(overview.as_ref(), over_time.as_ref(), links),
            graph,
            leaks: overview.map(|it| it.leaks),
            notes,
        })
    }
}

fn list_processes(worst: &Leaks) {
    let (processes @ [_, _, ..], Some(path)) = (&worst.processes[..], &worst.recording) else {
        return;
    };
    let in_a_line = |it: &ProcessVerdict| {
        let verdict = if it.is_supervisor { "only supervises" } else { it.verdict.name() };
        format!("\n  {}  {}: {verdict}", it.path, it.title)
    };
    let lines = String::from_iter(processes.iter().take(LISTED_PROCESSES).map(in_a_line));
    messages::note(&format!(
        "of {} processes, this is about {path}, as none has a worse verdict; name another's directory to read that{lines}",
        processes.len()
    ));
}
