//! Judges every process that the inputs stand for. All commands get their verdict from here.

use std::path::{Path, PathBuf};

use super::{Doubt, Leaks, Options, ProcessVerdict, Series, Verdict};
use crate::graph::Graph;
use crate::input::Reading;
use crate::recording::{self, RecordedProcess};
use crate::util::error::Result;
use crate::util::units::counted;

/// The dumps of one process.
pub struct Subject {
    /// `None` for dumps that were named as files.
    pub process: Option<RecordedProcess>,
    pub dumps: Vec<PathBuf>,
}

pub struct Judged {
    pub subject: Subject,
    pub leaks: Leaks,
    pub readings: Vec<Reading>,
    /// Whether its verdict does not count, since it is a master that did too little for one.
    pub is_supervisor: bool,
}

pub struct Verdicts {
    /// Never empty. The worst comes first, and of equals the biggest.
    pub processes: Vec<Judged>,
    /// The newest dump of the main process.
    pub main: Graph,
}

impl Subject {
    /// One for each process that has a dump, the biggest first. Dumps that are named as files count
    /// as that one's.
    pub fn all(inputs: &[PathBuf]) -> Result<Vec<Self>> {
        let mut subjects = vec![Self { process: None, dumps: Vec::new() }];
        for input in inputs {
            if !recording::is_recording(input) {
                subjects[0].dumps.push(input.clone());
                continue;
            }
            let processes = recording::processes(input)?;
            processes[0].last_dump()?;
            for process in processes.into_iter().filter(|it| !it.dumps.is_empty()) {
                let dumps = process.series().to_vec();
                if subjects[0].process.is_some() {
                    subjects.push(Self { process: Some(process), dumps });
                } else {
                    subjects[0].dumps.extend(dumps);
                    subjects[0].process = Some(process);
                }
            }
        }
        Ok(subjects)
    }

    /// The earlier dumps, the newest, and how reading each went. `load` is told whether it has been
    /// asked for the dump before.
    pub fn read(
        &self,
        load: &mut impl FnMut(&Path, bool) -> Result<Graph>,
    ) -> Result<(Series, Graph, Vec<Reading>)> {
        let mut readings = vec![None; self.dumps.len()];
        let (series, graph) = Series::read(&self.dumps, |index| {
            let graph = load(&self.dumps[index], readings[index].is_some())?;
            readings[index] = Some(graph.heap.reading.clone());
            Ok(graph)
        })?;
        let or_clean = |(reading, dump): (Option<Reading>, &PathBuf)| {
            reading.unwrap_or_else(|| Reading::new(&dump.to_string_lossy()))
        };
        Ok((series, graph, readings.into_iter().zip(&self.dumps).map(or_clean).collect()))
    }
}

impl Verdicts {
    /// Only one heap is in memory at a time, so the main process, whose heap is kept, comes last.
    pub fn of(
        mut subjects: Vec<Subject>,
        options: &Options,
        mut load: impl FnMut(&Path, bool) -> Result<Graph>,
    ) -> Result<Self> {
        let mut processes = Vec::new();
        for subject in subjects.split_off(1) {
            processes.push(Judged::of(subject, options, &mut load)?.0);
        }
        let (first, main) = Judged::of(subjects.remove(0), options, &mut load)?;
        processes.insert(0, first);
        put_worst_first(&mut processes);
        let summary: Vec<ProcessVerdict> = processes.iter().filter_map(Judged::in_short).collect();
        processes.iter_mut().for_each(|it| it.leaks.processes.clone_from(&summary));
        Ok(Self { processes, main })
    }
}

impl Verdicts {
    /// A process whose dumps were all skipped, as the biggest one's are near a memory limit, may be
    /// the one that leaks. So the others do not clear the recording.
    pub fn doubt_undumped(&mut self, recorded: &[RecordedProcess]) {
        let is_undumped =
            |it: &&RecordedProcess| it.dumps.is_empty() && !it.description.missed_dumps.is_empty();
        let worst = &mut self.processes[0].leaks;
        if let Some(undumped) = recorded.iter().find(is_undumped)
            && worst.verdict == Verdict::None
        {
            let doubt = Doubt::Undumped { pid: undumped.description.pid };
            (worst.verdict, worst.doubt) = (Verdict::Unknown, Some(doubt));
            worst.reasons[0] = doubt.into();
        }
    }
}

/// The fifth law. A master that only supervises comes last, whatever its verdict.
pub(super) fn put_worst_first(processes: &mut [Judged]) {
    let described = processes.iter().filter_map(|it| it.subject.process.as_ref());
    let parents: Vec<u32> = described.map(|it| it.description.parent).collect();
    processes.iter_mut().for_each(|it| it.is_supervisor = it.only_supervises(&parents));
    processes.sort_by_key(|it| (it.is_supervisor, std::cmp::Reverse(it.leaks.verdict)));
    processes[0].is_supervisor = false;
}

impl Judged {
    fn of(
        subject: Subject,
        options: &Options,
        load: &mut impl FnMut(&Path, bool) -> Result<Graph>,
    ) -> Result<(Self, Graph)> {
        let (mut series, graph, readings) = subject.read(load)?;
        let log = subject.process.as_ref().map_or(&[][..], |process| &process.samples);
        let mut leaks = Leaks::of(&graph, &series, log, options);
        if let Some((path, were_many)) = series.step_back_from_shutdown(&graph) {
            let before = Leaks::of(&load(Path::new(&path), true)?, &series, log, options);
            // Of equal verdicts, the earlier has the threads' holders too, if it has dumps enough.
            let is_fuller = (before.verdict, before.dumps.len() > 2) > (leaks.verdict, false);
            if is_fuller && (were_many || before.verdict == Verdict::Leak) {
                leaks = before;
            }
        }
        leaks.recording = recording::process_of(Path::new(&graph.heap.reading.path));
        if let Some(idle @ 1..) =
            subject.process.as_ref().map(|it| it.dumps.len() - it.series().len())
        {
            let dumps = counted(idle as u64, "dump");
            leaks
                .notes
                .push(format!("left out the last {dumps}, before which the process hardly worked"));
        }
        Ok((Self { subject, leaks, readings, is_supervisor: false }, graph))
    }

    fn in_short(&self) -> Option<ProcessVerdict> {
        let process = &self.subject.process.as_ref()?.description;
        Some(ProcessVerdict {
            pid: process.pid,
            title: process.title.clone(),
            verdict: self.leaks.verdict,
        })
    }

    /// A server's master does too little for a verdict of its own, which is no doubt about its workers.
    fn only_supervises(&self, parents: &[u32]) -> bool {
        let is_parent =
            self.subject.process.as_ref().is_some_and(|it| parents.contains(&it.description.pid));
        let did_little = matches!(
            self.leaks.doubt,
            Some(Doubt::NoWork | Doubt::FewGenerations(_) | Doubt::StillLoading | Doubt::Untraced)
        );
        is_parent
            && did_little
            && self.leaks.verdict != Verdict::Leak
            && self.leaks.undecided.is_empty()
    }
}
