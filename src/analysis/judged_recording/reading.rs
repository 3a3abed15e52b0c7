//! Decides how much of each process is read, so that a recording of months is judged in seconds.
//!
//! Of every process the *outline* is read: its description and the two ends of its log, which tell
//! when it ran, how it ended and how big it was. Whole logs and dumps are read for the processes
//! that matter most, and for the others only until a limit on bytes is reached.

use std::cmp::Reverse;
use std::path::PathBuf;

use rayon::prelude::*;

use super::{Depth, JudgedProcess, JudgedRecording, Load, Settings};
use crate::analysis::diagnosis::CauseKind;
use crate::analysis::leaks::{Judged, Leaks};
use crate::recording::{self, Catalog, RecordedProcess};
use crate::util::error::Result;
use crate::util::order::Ordered;
use crate::util::units::counted;

/// After this many bytes of logs, only the essential ones are still read. Reading this much takes
/// about half a second, and 40 MB of memory.
const MOST_LOG_BYTES: u64 = 120_000_000;
/// The logs of this many of the newest kills, and of as many of the biggest processes, are read
/// before those of other processes.
const NOTABLE_PROCESSES: usize = 20;
/// The dumps of at most this many processes of earlier runs are judged without being needed.
const MOST_EARLIER_PROCESSES: usize = 5;
/// Those dumps may have at most this many bytes on disk together.
const MOST_EARLIER_DUMP_BYTES: u64 = 20_000_000;

impl JudgedRecording {
    /// Reads the outline of every process and the logs that matter most. Nothing is judged yet.
    pub(super) fn read(mut catalogs: Vec<Catalog>) -> Result<Self> {
        let (mut processes, mut notes, mut has_lost_process) = (Vec::new(), Vec::new(), false);
        for (place, catalog) in catalogs.iter_mut().enumerate() {
            if catalog.processes.is_empty() {
                return Err(catalog.no_process());
            }
            for recorded in std::mem::take(&mut catalog.processes) {
                let is_current = catalog.is_current(&recorded);
                let process = JudgedProcess::default();
                processes.push(JudgedProcess { recorded, is_current, catalog: place, ..process });
            }
            notes.append(&mut catalog.notes);
            if let pruned @ 1.. = catalog.pruned.processes {
                has_lost_process |= catalog.pruned.run_ms == catalog.latest_run_ms;
                let (pruned, kills) =
                    (counted(pruned, "older process"), counted(catalog.pruned.kills, "kill"));
                notes.push(format!("--max-disk has deleted {pruned}, with {kills} among them"));
            }
        }
        processes.par_iter_mut().for_each(|it| it.recorded.read_outline());
        notes.extend(read_logs(&mut processes)?);
        Ok(Self { processes, findings: Vec::new(), graph: None, has_lost_process, notes, catalogs })
    }

    /// Fails if any of the recordings has no current process.
    pub(super) fn require_current_process(&self) -> Result<()> {
        let lacks_one =
            |&(place, _): &(usize, &Catalog)| self.current().all(|it| it.catalog != place);
        match self.catalogs.iter().enumerate().find(lacks_one) {
            Some((_, catalog)) => Err(self.naming_earlier_runs(catalog.no_current_process())),
            None => Ok(()),
        }
    }

    /// Gets a verdict on the dumps of each process that `settings.depth` asks for.
    ///
    /// Only one heap is in memory at a time. The current processes are judged from the smallest to
    /// the biggest, so that the heap which is left in `graph` is the biggest one's.
    pub(super) fn judge_dumps(
        &mut self,
        inputs: &[PathBuf],
        settings: &Settings<'_>,
        load: &mut Load<'_>,
    ) -> Result<()> {
        for at in self.earlier_processes_with_small_dumps() {
            self.judge_earlier(at, settings, load);
        }
        let by_size = Vec::from_iter(self.dumped_by_size().into_iter().map(|it| it.path.clone()));
        for (rank, path) in by_size.iter().enumerate().rev() {
            let Some(at) = self
                .processes
                .iter()
                .position(|it| it.recorded.path == *path && it.verdict.is_none())
            else {
                continue;
            };
            let series = self.processes[at].recorded.series();
            let dumps = if rank == 0 { with_named_dumps(series, inputs) } else { series.to_vec() };
            match self.judge(at, &dumps, settings, load) {
                // The kills and the logs are worth showing even without these dumps. But a dump
                // that the user named outside a recording must be readable.
                Err(error)
                    if settings.depth == Depth::EveryLife
                        && !settings.is_strict
                        && dumps.iter().all(|it| recording::process_of(it).is_some()) =>
                {
                    self.notes.push(format!("left out the dumps of one process: {error}"));
                    self.processes[at].recorded.dumps.clear();
                    self.processes[at].has_unreadable_dumps = true;
                }
                outcome => outcome?,
            }
        }
        for process in
            self.processes.iter_mut().filter(|it| it.is_current && may_leak_without_dump(it))
        {
            let leaks = Leaks::without_dumps(&process.recorded);
            process.verdict = Some(Judged { leaks, readings: Vec::new() });
        }
        self.assess(settings);
        // A verdict can change the order, so go on until the worst process has been judged.
        while settings.depth == Depth::EveryLife && is_unjudged(&self.processes[0]) {
            self.judge_earlier(0, settings, load);
            self.assess(settings);
        }
        Ok(())
    }

    /// The indices of the processes of earlier runs whose dumps are few and small enough to judge
    /// anyway. Those with open trouble are preferred, then the newer run, then the bigger process.
    fn earlier_processes_with_small_dumps(&self) -> Vec<usize> {
        let earlier = self
            .processes
            .iter()
            .enumerate()
            .filter(|(_, it)| !it.is_current && !it.diagnosis.is_supervisor && is_unjudged(it));
        let mut earlier = Vec::from_iter(earlier);
        earlier.order_by_key(|(_, it)| {
            Reverse((it.is_open_trouble, it.recorded.description.run_ms, it.recorded.peak_rss()))
        });
        let mut bytes = 0;
        let is_quick = |(_, process): &(usize, &JudgedProcess)| {
            let files = process.recorded.dumps.iter().flat_map(|dump| dump.metadata());
            bytes += files.map(|it| it.len()).sum::<u64>();
            bytes <= MOST_EARLIER_DUMP_BYTES
        };
        earlier
            .into_iter()
            .take(MOST_EARLIER_PROCESSES)
            .take_while(is_quick)
            .map(|it| it.0)
            .collect()
    }

    /// Judges the dumps of a process of an earlier run. A failure becomes a note, since it must not
    /// keep the other processes from being judged.
    fn judge_earlier(&mut self, at: usize, settings: &Settings<'_>, load: &mut Load<'_>) {
        let dumps = self.processes[at].recorded.series().to_vec();
        if let Err(error) = self.judge(at, &dumps, settings, load) {
            self.notes.push(format!("left out the dumps of an earlier run: {error}"));
            self.processes[at].recorded.dumps.clear();
        }
    }

    /// Judges `dumps` as those of the process at index `at`, and keeps the newest heap in `graph`.
    fn judge(
        &mut self,
        at: usize,
        dumps: &[PathBuf],
        settings: &Settings<'_>,
        load: &mut Load<'_>,
    ) -> Result<()> {
        // Free the previous heap before the next is loaded.
        self.graph = None;
        let process = &mut self.processes[at];
        let recorded = Some(&process.recorded);
        let (mut judged, graph) = Judged::of(dumps, recorded, settings.options, load)?;
        judged.leaks.trace_to_source(recorded, settings.roots, settings.full_paths);
        (process.verdict, self.graph) = (Some(judged), Some(graph));
        Ok(())
    }
}

/// Whether the process has dumps that could be judged, and no verdict yet.
fn is_unjudged(process: &JudgedProcess) -> bool {
    process.verdict.is_none() && !process.recorded.dumps.is_empty() && !process.recorded.is_outline
}

/// Whether the process has no dump, and yet may be the one that leaks: its dumps were skipped, as
/// happens near a memory limit, or it was killed before the first, or its log looks like a leak. It
/// then gets a verdict all the same, so that the others cannot clear the recording.
fn may_leak_without_dump(process: &JudgedProcess) -> bool {
    let recorded = &process.recorded;
    recorded.dumps.is_empty()
        && (!recorded.description.missed_dumps.is_empty()
            || (recorded.was_killed() && !process.diagnosis.is_supervisor)
            || process.diagnosis.has_cause(CauseKind::Leak))
}

/// The dumps to judge for the biggest process: `inputs` in their order, with the process's own
/// `series` in place of the first recording, and without the other recordings.
fn with_named_dumps(mut series: &[PathBuf], inputs: &[PathBuf]) -> Vec<PathBuf> {
    let mut dumps = Vec::new();
    for input in inputs {
        if recording::is_recording(input) {
            dumps.extend_from_slice(std::mem::take(&mut series));
        } else {
            dumps.push(input.clone());
        }
    }
    dumps
}

/// For each process, whether it is among the newest kills or among the biggest processes.
fn notable_processes(processes: &[JudgedProcess]) -> Vec<bool> {
    let mut is_notable = vec![false; processes.len()];
    let time_of_kill = |it: &RecordedProcess| it.was_killed().then(|| it.last_seen_ms());
    for measure in [time_of_kill, RecordedProcess::peak_rss] {
        let measured =
            processes.iter().enumerate().filter_map(|(at, it)| Some((measure(&it.recorded)?, at)));
        let mut measured = Vec::from_iter(measured);
        measured.order_by_key(|&it| Reverse(it));
        measured.iter().take(NOTABLE_PROCESSES).for_each(|&(_, at)| is_notable[at] = true);
    }
    is_notable
}

/// Reads whole logs in the order of their importance, until [`MOST_LOG_BYTES`] is reached. Returns
/// notes on those that were damaged or not read. A failure to read a current process is an error.
fn read_logs(processes: &mut [JudgedProcess]) -> Result<Vec<String>> {
    let is_notable = notable_processes(processes);
    let mut waiting = Vec::from_iter(processes.iter_mut().zip(is_notable));
    waiting.order_by_key(|(it, is_notable)| {
        Reverse((is_essential(it), *is_notable, it.is_current, it.recorded.last_seen_ms()))
    });
    let mut bytes = 0;
    let is_past_allowance = |(process, _): &(&mut JudgedProcess, bool)| {
        let is_past = bytes > MOST_LOG_BYTES && !is_essential(process);
        bytes += process.recorded.bytes_to_read();
        is_past
    };
    let chosen = waiting.iter().position(is_past_allowance).unwrap_or(waiting.len());
    let outcomes: Vec<Result<()>> =
        waiting[..chosen].par_iter_mut().map(|(it, _)| it.recorded.read_whole()).collect();

    let mut notes = Vec::new();
    for ((process, _), outcome) in waiting.iter().zip(outcomes) {
        match outcome {
            Err(error) if process.is_current => return Err(error),
            Err(error) => notes.push(format!("in an earlier run, {error}")),
            Ok(()) => {}
        }
    }
    let earlier =
        waiting.iter().filter(|(it, _)| !it.is_current).map(|(it, _)| &it.recorded.log.reading);
    if let damaged @ [first, ..] = &Vec::from_iter(earlier.filter(|it| it.is_damaged()))[..] {
        let logs = counted(damaged.len() as u64, "damaged log");
        notes.push(format!(
            "earlier runs have {logs}, such as {}; what is left of each was read",
            first.path
        ));
    }
    if let unread @ 1.. = waiting.len() - chosen {
        let unread = counted(unread as u64, "older process");
        notes.push(format!(
            "of {unread} only the size and the ending were read; name one's directory to judge it"
        ));
    }
    Ok(notes)
}

/// Whether its log is read however long that takes: it is current, and has dumps or has not ended.
fn is_essential(process: &JudgedProcess) -> bool {
    let recorded = &process.recorded;
    process.is_current && (recorded.description.ending.is_none() || !recorded.dumps.is_empty())
}
