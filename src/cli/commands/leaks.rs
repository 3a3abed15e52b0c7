//! `heapscope leaks`.

use std::path::{Path, PathBuf};

use crate::analysis::generations::sites::GenerationSites;
use crate::analysis::leaks::{DEFAULT_MIN_BYTES, Leaks, Series, Verdict};
use crate::cli::arguments::{FilterFlags, OutputFlags, SourceFlags};
use crate::cli::output::Output;
use crate::cli::session::{Input, Session};
use crate::cli::{default_dump, recordings};
use crate::graph::{Reach, Retention};
use crate::heap::{Heap, LoadOptions};
use crate::input::Reading;
use crate::recording;
use crate::render::SCREENFUL;
use crate::ruby::SourceRoots;
use crate::select::filter::Filter;
use crate::util::error::{Error, Result};
use crate::util::units;

/// Does it leak, where, and what holds it? With --gen or another filter: where are those objects from?
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  heapscope leaks dump.json
  heapscope leaks first.json second.json third.json
  heapscope leaks --gen 18")]
pub struct Arguments {
    /// One heap dump, several of one process (oldest first), or a recording [default: piped data, the dump last named here, ./dump.json]
    dumps: Vec<PathBuf>,

    #[command(flatten)]
    verdict: VerdictFlags,

    #[command(flatten)]
    filter: FilterFlags,

    #[command(flatten)]
    output: OutputFlags,
}

/// What every command that gives a verdict takes.
#[derive(clap::Args)]
pub struct VerdictFlags {
    /// The smallest suspect to report [default: 20kB]
    #[arg(long, value_name = "SIZE", value_parser = units::parse_bytes)]
    pub min_bytes: Option<u64>,

    #[command(flatten)]
    pub source: SourceFlags,
}

impl Arguments {
    pub fn run(self, session: Session) -> Result<()> {
        let (filter, output) = (Filter::from(self.filter), Output::from(self.output));
        if filter.is_empty() {
            let output = output.without_csv()?;
            let inputs = default_dump::unless_named(self.dumps)?;
            let (leaks, readings) = self.verdict.judge_until_leak(session, &inputs, &output)?;
            return output.report(&leaks, &readings);
        }
        if self.dumps.len() > 1 {
            return Err(Error::usage(
                "filters list the sites of one dump; name one, or leave the filters out for a verdict on all",
            ));
        }
        let dump = self.dumps.first().map(PathBuf::as_path);
        let heap = session.open(dump, &output)?.heap(LoadOptions::default())?;
        let sites = GenerationSites::of(&heap, &filter, output.view.max_rows(SCREENFUL));
        output.report(&sites, std::slice::from_ref(&heap.reading))
    }
}

impl VerdictFlags {
    /// The verdict on `inputs`, unless only another process of their recording leaks.
    fn judge_until_leak(
        &self,
        session: Session,
        inputs: &[PathBuf],
        output: &Output,
    ) -> Result<(Leaks, Vec<Reading>)> {
        let (series, heap, readings) =
            read_series(session, None, inputs, output, LoadOptions::default())?;
        let leaks = self.judge(&heap, series);
        drop(heap);
        if leaks.verdict != Verdict::Leak {
            for process in recordings::other_processes(inputs)? {
                let (other, readings) = self.judge_other(session, process, output)?;
                if other.verdict == Verdict::Leak {
                    return Ok((other, readings));
                }
            }
        }
        Ok((leaks, readings))
    }

    /// For a process that the user did not name.
    pub fn judge_other(
        &self,
        session: Session,
        process: PathBuf,
        output: &Output,
    ) -> Result<(Leaks, Vec<Reading>)> {
        let (series, heap, readings) =
            read_unnamed(session, None, &[process], output, LoadOptions::default())?;
        Ok((self.judge(&heap, series), readings))
    }

    pub fn judge(&self, heap: &Heap, series: Series) -> Leaks {
        self.judge_with_graph(heap, series).0
    }

    pub fn judge_with_graph<'a>(
        &self,
        heap: &'a Heap,
        series: Series,
    ) -> (Leaks, Option<(Reach<'a>, Retention)>) {
        let (mut leaks, graph) =
            Leaks::of(heap, series, self.min_bytes.unwrap_or(DEFAULT_MIN_BYTES));
        let directory =
            Path::new(&heap.reading.path).parent().filter(|it| recording::is_recording(it));
        leaks.recording = directory.map(|it| {
            if it.as_os_str().is_empty() { ".".to_owned() } else { it.display().to_string() }
        });
        let roots = SourceRoots::from(&self.source);
        for suspect in leaks.leaks.iter_mut().chain(&mut leaks.undecided) {
            suspect.source_line =
                suspect.sites.first().and_then(|it| roots.line(&it.site.file, it.site.line));
        }
        (leaks, graph)
    }
}

/// The earlier dumps, the newest, and how reading each went. A recording stands for its series.
/// `first` is the first input, if that is open already.
pub fn read_series(
    session: Session,
    first: Option<Input>,
    inputs: &[PathBuf],
    output: &Output,
    options: LoadOptions,
) -> Result<(Series, Heap, Vec<Reading>)> {
    let read = read_unnamed(session, first, inputs, output, options)?;
    inputs.last().into_iter().for_each(|input| default_dump::remember(input));
    Ok(read)
}

/// As [`read_series`], without making an input the default.
fn read_unnamed(
    session: Session,
    mut first: Option<Input>,
    inputs: &[PathBuf],
    output: &Output,
    options: LoadOptions,
) -> Result<(Series, Heap, Vec<Reading>)> {
    let dumps = recordings::expand(inputs)?;
    session.check_all(&dumps, output)?;
    let mut readings = Vec::new();
    let (series, heap) = Series::read(dumps.len(), |index| {
        let path = &dumps[index];
        if index < readings.len() && !path.is_file() {
            return Err(Error::input(
                &path.to_string_lossy(),
                "this is the newest dump, and a pipe cannot be read again; name it last",
            ));
        }
        let heap = first
            .take()
            .map_or_else(|| session.open(Some(path), output), Ok)?
            .unnamed()
            .heap(options)?;
        if index == readings.len() {
            readings.push(heap.reading.clone());
        }
        Ok(heap)
    })?;
    Ok((series, heap, readings))
}
