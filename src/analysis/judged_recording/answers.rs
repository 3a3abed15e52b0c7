//! The views of a judged recording that the commands need: a diagnosis for `diagnose`, a trend for
//! `trend`, and the verdicts for `leaks` and `check`. Each starts from the recording's one order of
//! processes, so that the commands agree on which is worst.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::{JudgedProcess, JudgedRecording};
use crate::analysis::diagnosis::{CauseKind, Diagnosis, History, Server};
use crate::analysis::leaks::{EarlierRun, Judged, ProcessVerdict};
use crate::analysis::trend::Trend;
use crate::input::Reading;
use crate::recording::Ending;
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

/// An error message lists at most this many processes of earlier runs.
const MOST_RUNS_IN_ERROR: usize = 3;

impl JudgedRecording {
    /// The records of how each file was read, from which the caller warns of damage. They cover the
    /// dumps that were judged, and the damaged logs of current processes.
    pub fn readings(&self) -> Vec<Reading> {
        let of_dumps = self.processes.iter().flat_map(|it| &it.verdict).flat_map(|it| &it.readings);
        of_dumps.chain(self.damaged_logs()).cloned().collect()
    }

    /// The records of reading for those logs of current processes that were damaged.
    pub fn damaged_logs(&self) -> impl Iterator<Item = &Reading> {
        self.current().map(|it| &it.recorded.log.reading).filter(|it| it.is_damaged())
    }

    /// The kills in all runs, and what the processes show when they are compared.
    fn history(&self) -> History {
        // When a whole container is killed, all its processes die with the recorder. That is listed
        // as one kill, of the biggest process.
        let mut lost_runs = FxHashSet::default();
        let killed = self.processes.iter().filter(|it| it.is_trouble() && it.recorded.was_killed());
        let mut killed = Vec::from_iter(killed);
        killed.order_by_key(|it| Reverse(it.recorded.last_rss()));
        killed.retain(|it| !it.recorded.died_with_recorder || lost_runs.insert(it.run()));
        let mut kills = Vec::from_iter(killed.iter().filter_map(|it| it.diagnosis.kill.clone()));
        kills.order_by_key(|it| Reverse((it.time_ms, it.rss_bytes)));
        History { kills, findings: self.findings.clone() }
    }

    /// The result of `diagnose`. The total of the server is that of the worst process's run.
    pub fn into_diagnosis(self) -> Diagnosis {
        let (history, run) = (self.history(), self.processes[0].run());
        let of_run = self.processes.iter().filter(|it| it.run() == run).map(|it| &it.recorded);
        let server = Server::of(&Vec::from_iter(of_run));
        let processes = self.processes.into_iter().map(|it| it.diagnosis).collect();
        Diagnosis { processes, server, history, interpretation: None, notes: self.notes }
    }

    /// The result of `trend`, which shows the worst process.
    pub fn trend(&self) -> Trend {
        let worst = &self.processes[0];
        let trend = Trend::of_recorded(&worst.recorded, &worst.diagnosis);
        let mut notes = self.notes.clone();
        if let count @ 2.. = self.processes.len() {
            let (path, title) = (worst.recorded.path.display(), &worst.recorded.description.title);
            notes.push(format!(
                "of {count} processes, this is the worst, {path} ({title}); `heapscope diagnose` lists all"
            ));
        }
        Trend { history: self.history(), notes, ..trend }
    }

    /// The processes of earlier runs that were killed or leaked, the newest first.
    pub fn earlier_runs(&self) -> Vec<EarlierRun> {
        let has_leaked = |it: &JudgedProcess| it.diagnosis.has_cause(CauseKind::Leak);
        let troubled = self.processes.iter().filter(|it| {
            !it.is_current && (has_leaked(it) || (it.is_trouble() && it.recorded.was_killed()))
        });
        let mut runs = Vec::from_iter(troubled.map(|it| EarlierRun {
            lifetime: it.recorded.lifetime(),
            peak_rss_bytes: it.recorded.peak_rss(),
            has_leaked: has_leaked(it),
        }));
        runs.order_by_key(|it| Reverse(it.lifetime.last_seen_ms));
        runs
    }

    /// Adds the killed and leaking processes of earlier runs to `error`. A latest run that has
    /// nothing to judge yet must not hide what went wrong before it.
    pub fn naming_earlier_runs(&self, error: Error) -> Error {
        let runs = self.earlier_runs();
        let lines = runs
            .iter()
            .take(MOST_RUNS_IN_ERROR)
            .map(|it| format!("\n  in an earlier run, {}: {}", it.in_words(), it.command()));
        if runs.is_empty() {
            error
        } else {
            Error::usage(format!("{error}{}", String::from_iter(lines)))
        }
    }

    /// Moves out the verdicts on the current processes, for `leaks` and `check`. A master's verdict
    /// is left out if a worker has one.
    ///
    /// The verdicts keep the recording's order, except that the worst is moved to the front, so
    /// that a healthy process never hides a leak in another. That first verdict also gets the list
    /// of all processes and of the earlier runs. It is an error if no current process has a dump.
    pub fn take_verdicts(&mut self) -> Result<Vec<Judged>> {
        self.require_current_process()?;
        if self.dumped_by_size().is_empty() {
            let first = self.current().find_map(|it| it.recorded.last_dump().err());
            return Err(self.naming_earlier_runs(first.unwrap_or_else(|| Error::usage("no dump"))));
        }
        let verdict_row = Vec::from_iter(self.current().filter_map(JudgedProcess::verdict_row));
        let has_worker = verdict_row.iter().any(|it| !it.is_supervisor);
        let (earlier_runs, last_begin_ms) =
            (self.earlier_runs(), self.current().map(|it| it.recorded.began_ms()).max());
        let counting = self
            .processes
            .iter_mut()
            .filter(|it| it.is_current && !(it.diagnosis.is_supervisor && has_worker));
        let mut verdicts = Vec::from_iter(counting.filter_map(|process| {
            let (mut judged, recorded) = (process.verdict.take()?, &process.recorded);
            // The report says how a process ended if it was killed, or if another has replaced it.
            // An `exec` is checked apart, because on a busy machine the last sample can be dated
            // after the next program has begun.
            let ending = &recorded.description.ending;
            let was_followed = *ending == Some(Ending::Exec)
                || (ending.is_some() && last_begin_ms >= recorded.last_sample_ms());
            judged.leaks.ended =
                (was_followed || recorded.was_killed()).then(|| recorded.lifetime());
            Some(judged)
        }));
        // Of two equal verdicts, prefer the one that has dumps, since it has more to show.
        let severity = |it: &Judged| Reverse((it.leaks.verdict, !it.leaks.dumps.is_empty()));
        let worst = (0..verdicts.len()).min_by_key(|&at| severity(&verdicts[at])).unwrap_or(0);
        verdicts[..=worst].rotate_right(1);
        let leaks = &mut verdicts[0].leaks;
        (leaks.processes, leaks.earlier_runs) = (verdict_row, earlier_runs);
        Ok(verdicts)
    }

    /// Moves the first process whose dumps were judged to the front, for a page that shows a heap.
    /// If there is none, it is an error unless the worst process has a dump.
    pub fn lead_with_dumps(&mut self) -> Result<()> {
        let has_dumps = |it: &JudgedProcess| it.leaks().is_some_and(|it| !it.dumps.is_empty());
        match self.processes.iter().position(has_dumps) {
            Some(0) => {}
            Some(at) => {
                let worst = self.processes[0].recorded.path.display();
                self.notes.push(format!(
                    "the worst process, {worst}, has no dump; this is the next that has"
                ));
                self.processes[..=at].rotate_right(1);
            }
            None => _ = self.processes[0].recorded.last_dump()?,
        }
        Ok(())
    }
}

impl JudgedProcess {
    /// Its row in the list of all processes. `None` if it has no verdict.
    fn verdict_row(&self) -> Option<ProcessVerdict> {
        Some(ProcessVerdict {
            pid: self.recorded.description.pid,
            title: self.recorded.description.title.clone(),
            path: self.recorded.path.display().to_string(),
            verdict: self.leak_verdict()?,
            is_supervisor: self.diagnosis.is_supervisor,
        })
    }
}
