//! Judges a whole recording once, for all the commands that read one.
//!
//! A recording has one or more *runs*, each a start of `heapscope record`, and a run has one or
//! more processes. For each process this module gets a verdict on its dumps from `leaks` and a
//! diagnosis from `diagnosis`. It then puts the processes in order, so that no command or page
//! chooses a worst process for itself.
//!
//! - `reading` decides how much of each process is read, and has its dumps judged.
//! - `roles` tells masters from workers.
//! - `history` compares each process with those that ran before it.
//! - `order` puts the worst process first.
//! - `answers` gives each command its view of the result.

mod answers;
mod history;
mod order;
mod reading;
mod roles;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use super::diagnosis::{Kind, ProcessDiagnosis};
use super::leaks::{Judged, Leaks, Options, Verdict};
use crate::graph::Graph;
use crate::recording::{self, Catalog, RecordedProcess};
use crate::ruby::SourceRoots;
use crate::util::error::Result;
use crate::util::order::Ordered;

/// The processes of one or more recordings, each with its verdict and its diagnosis.
pub struct JudgedRecording {
    /// The processes of all runs, the worst first. There is always at least one.
    pub processes: Vec<JudgedProcess>,
    /// Sentences on what shows only when the processes are compared, such as that memory grows back
    /// after every restart.
    pub findings: Vec<String>,
    /// The heap of the dump that was loaded last, kept so that a caller need not load it again.
    /// With [`Depth::LatestRun`] it is the newest dump of the biggest current process.
    pub graph: Option<Graph>,
    /// Whether a process of the latest run was deleted to keep the recording within its size.
    pub has_lost_process: bool,
    /// Warnings about what could not be read, or was left out.
    pub notes: Vec<String>,
    /// The catalog of each recording, in the order of the inputs. Their processes have been moved
    /// out into `processes`.
    catalogs: Vec<Catalog>,
}

/// One recorded process, with all that was concluded about it.
#[derive(Default)]
pub struct JudgedProcess {
    pub recorded: RecordedProcess,
    /// Whether it is *current*: it belongs to the latest run, or the user named its directory.
    /// `leaks` and `check` cover only current processes.
    pub is_current: bool,
    /// The verdict on its dumps. `None` if they were not read. A process without dumps has a
    /// verdict only if it may be the one that leaks.
    pub verdict: Option<Judged>,
    pub diagnosis: ProcessDiagnosis,
    /// Whether it was killed or grew, and no healthy process has since run for long enough to show
    /// that the problem is gone.
    pub is_open_trouble: bool,
    /// Whether reading its dumps failed, in which case it cannot be called healthy.
    has_unreadable_dumps: bool,
    /// The index of its recording in [`JudgedRecording::catalogs`].
    catalog: usize,
}

/// Which dumps are read. Reading dumps is the slow part, so each command asks only for what it
/// needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    /// No dump is read, and the processes are judged by their logs.
    Logs,
    /// The dumps of the current processes are read, and a few of earlier runs if they are small.
    LatestRun,
    /// The same, and also those of the worst process of any run, however large they are.
    EveryLife,
}

/// How a command wants a recording to be judged.
pub struct Settings<'a> {
    pub depth: Depth,
    /// The options of the leak rules.
    pub options: &'a Options,
    /// Where to look for the application's source files, to quote their lines.
    pub roots: &'a SourceRoots,
    /// Whether to show the paths of source files in full.
    pub full_paths: bool,
    /// Whether unreadable dumps of a current process are an error even under [`Depth::EveryLife`],
    /// which otherwise leaves them out with a note.
    pub is_strict: bool,
}

/// The caller's function for loading a dump. Its second argument says whether the same dump has
/// been asked for before.
pub type Load<'a> = dyn FnMut(&Path, bool) -> Result<Graph> + 'a;

impl JudgedRecording {
    /// Reads and judges `inputs`, of which at least one must be a recording. Any dump files among
    /// them are added to the dumps of the biggest current process.
    pub fn of(inputs: &[PathBuf], settings: &Settings<'_>, load: &mut Load<'_>) -> Result<Self> {
        let paths = inputs.iter().filter(|input| recording::is_recording(input));
        let mut recording = Self::read(paths.map(|it| Catalog::of(it)).collect::<Result<_>>()?)?;
        recording.assess(settings);
        if settings.depth != Depth::Logs {
            recording.judge_dumps(inputs, settings, load)?;
        }
        let worst = &recording.processes[0];
        if !worst.is_open_trouble || settings.depth != Depth::EveryLife {
            recording.require_current_process()?;
        }
        Ok(recording)
    }

    /// Diagnoses every process from its log and its verdict so far, then compares and sorts them.
    /// It runs again whenever more dumps have been judged.
    fn assess(&mut self, settings: &Settings<'_>) {
        for process in &mut self.processes {
            let leaks =
                process.verdict.as_ref().map(|it| &it.leaks).filter(|it| !it.dumps.is_empty());
            let sources = (settings.roots, settings.full_paths);
            process.diagnosis = ProcessDiagnosis::of_recorded(&process.recorded, leaks).explained(
                &process.recorded,
                leaks,
                sources,
            );
            if process.has_unreadable_dumps && process.diagnosis.kind == Kind::Healthy {
                process
                    .diagnosis
                    .withhold_health("its log is level, but its dumps cannot be read".to_owned());
            }
        }
        roles::mark_supervisors(&mut self.processes);
        self.findings = history::compare_lives(&mut self.processes);
        order::put_worst_first(&mut self.processes);
    }

    /// The current processes, the worst first.
    pub fn current(&self) -> impl Iterator<Item = &JudgedProcess> {
        self.processes.iter().filter(|it| it.is_current)
    }

    /// Whether the input was the directory of one process.
    pub fn is_of_one_named_process(&self) -> bool {
        matches!(&self.catalogs[..], [catalog] if catalog.is_one_process)
    }

    /// The current processes that have dumps, the one that took most memory first.
    pub fn dumped_by_size(&self) -> Vec<&RecordedProcess> {
        let recorded = self.current().map(|it| &it.recorded);
        let mut dumped = Vec::from_iter(recorded.filter(|it| !it.dumps.is_empty()));
        dumped.order_by_cached_key(|it| (std::cmp::Reverse(it.peak_rss()), it.path.clone()));
        dumped
    }
}

impl JudgedProcess {
    pub fn leaks(&self) -> Option<&Leaks> {
        self.verdict.as_ref().map(|it| &it.leaks)
    }

    fn leak_verdict(&self) -> Option<Verdict> {
        self.leaks().map(|it| it.verdict)
    }

    /// Whether it was killed or grew. The kill of a master that died together with the recorder
    /// does not count, since its workers already stand for that.
    fn is_trouble(&self) -> bool {
        let was_killed = self.recorded.was_killed();
        let is_bystander = self.diagnosis.is_supervisor && self.recorded.died_with_recorder;
        (was_killed && !is_bystander) || self.diagnosis.kind > Kind::Unknown
    }

    /// A key that is the same for all processes of one run, and differs between runs and
    /// recordings.
    fn run(&self) -> (usize, u64) {
        (self.catalog, self.recorded.description.run_ms)
    }
}
