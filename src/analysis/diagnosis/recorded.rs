//! Puts together the diagnosis of a recorded process: the judgement of its one life, and the
//! evidence that only a recording has, such as its dumps, its forks and how it ended.

use super::facts::{DumpVerdict, Facts};
use super::lives::Life;
use super::{CauseKind, Kill, Kind, ProcessDiagnosis, advice, measure, words};
use crate::analysis::leaks::{BoundedHolder, Leaks, Verdict};
use crate::analysis::thresholds::{NOTABLE, UNSHARED};
use crate::recording::{Ending, RecordedProcess};
use crate::ruby::{SourceRoots, Sources};
use crate::util::order::Ordered;
use crate::util::units::{bytes, counted};

impl ProcessDiagnosis {
    /// Judges a recorded process. `leaks` is the verdict on its dumps, if they were judged. The
    /// result has no advice and no lines for its rises yet; [`Self::explained`] adds those.
    pub fn of_recorded(process: &RecordedProcess, leaks: Option<&Leaks>) -> Self {
        let mut diagnosis = Self::with_sizes(&process.name(), process.samples());
        diagnosis.lifetime = Some(process.lifetime());
        diagnosis.peak_rss_bytes = process.peak_rss();
        if process.is_outline {
            let text = "its log was not read; name its directory to judge it";
            return Self { evidence: vec![text.to_owned()], ..diagnosis };
        }
        diagnosis.work.clone_from(&process.work.units);
        diagnosis.work.order_by(|a, b| {
            (b.grew_bytes, b.objects, &a.name).cmp(&(a.grew_bytes, a.objects, &b.name))
        });
        let account = process.account.as_ref();
        diagnosis.allocator = account.map(|it| it.allocator.clone());
        let facts = Facts::of_recorded(process, leaks.map(DumpVerdict::of));
        if let Some(last) = process.samples().iter().rfind(|it| it.rss_bytes.is_some()) {
            diagnosis.parts = measure::parts_at(process, last, account, facts.dumps.as_ref());
        }
        diagnosis.take_from_worst_life(vec![Life::of(&facts, process.samples())], leaks);
        diagnosis.note_sharing(&facts);
        leaks.into_iter().for_each(|leaks| diagnosis.note_dumps(leaks));
        diagnosis.evidence.extend(forks_in_words(process));
        diagnosis.evidence.extend(ending_in_words(process));
        diagnosis
    }

    /// Adds the request or job and the lines behind each rise and behind the kill, and the advice.
    pub fn explained(
        mut self,
        process: &RecordedProcess,
        leaks: Option<&Leaks>,
        (roots, full_paths): (&SourceRoots, bool),
    ) -> Self {
        self.name_culprits(process, roots, full_paths);
        advice::add_for_recorded(&mut self, process, leaks);
        self
    }

    /// Finds the request or job and the line behind each rise of memory, and behind the kill. The
    /// sampler's data is used where it ran, and the backtraces of the threads otherwise.
    fn name_culprits(&mut self, process: &RecordedProcess, roots: &SourceRoots, full_paths: bool) {
        if self.culprits().next().is_none() && !process.was_killed() && process.sampled.is_none() {
            return;
        }
        let paths = process.frames().map(|it| it.file.clone()).collect();
        let sources = Sources::new(paths, roots, full_paths)
            .of_process_last_seen(Some(process.last_seen_ms()));
        self.kill = process.was_killed().then(|| Kill::of(process, self.kind, &sources));
        if let Some(sampled) = &process.sampled {
            return self.name_by_samples(process, sampled, &sources);
        }
        let line_at_kill = self.kill.as_ref().and_then(|it| it.line.as_ref());
        let of_causes = self.causes.iter_mut().flat_map(|it| &mut it.culprits);
        for culprit in of_causes.chain(&mut self.spike) {
            culprit.name_by_surges(process, line_at_kill, &sources);
        }
    }

    /// Changes the diagnosis to `Unknown`, and adds `reason` to the evidence. This is for a process
    /// that looks healthy alone, when something else in the recording casts doubt on that.
    pub fn withhold_health(&mut self, reason: String) {
        self.evidence.push(reason);
        self.kind = Kind::Unknown;
    }

    /// Mentions memory that the process no longer shares with its parent, if that is much and is
    /// not already a cause. It costs memory even when it has stopped growing.
    fn note_sharing(&mut self, facts: &Facts) {
        let unshared = facts.unshared.last().map_or(0.0, |it| it.1);
        let is_much = unshared >= UNSHARED.of(self.last_rss_bytes.unwrap_or(0) as f64);
        if is_much && !self.has_cause(CauseKind::Unshared) {
            self.unshared_bytes = unshared as u64;
            let size = bytes(self.unshared_bytes);
            self.evidence.push(format!(
                "{size} of the pages that it shared with its parent are now private"
            ));
        }
    }

    /// Adds what the dumps say short of a leak: that they show none, or only a possible one. Under
    /// a diagnosis of `growth` it also names the biggest holder that has a bound, such as a full
    /// cache.
    fn note_dumps(&mut self, leaks: &Leaks) {
        self.has_suspect = !leaks.suspects().is_empty();
        if leaks.verdict == Verdict::None || (leaks.verdict == Verdict::Unknown && self.has_suspect)
        {
            self.evidence.push(words::verdict_in_words(leaks));
        }
        let biggest = leaks.bounded.iter().max_by_key(|it| it.retained.bytes);
        let is_notable = |it: &&BoundedHolder| it.retained.bytes as f64 >= NOTABLE.amount;
        if let Some(holder) = biggest.filter(|it| self.kind == Kind::Growth && is_notable(it)) {
            let (title, size) = (&holder.title, bytes(holder.retained.bytes));
            self.evidence.push(format!(
                "the holder that gained most is {title}, with {size} ({})",
                holder.bound.in_words()
            ));
        }
    }
}

fn forks_in_words(process: &RecordedProcess) -> Option<String> {
    let forks = &process.work.forks;
    let (count, peak) = (counted(forks.count, "fork"), bytes(forks.peak_rss_bytes.unwrap_or(0)));
    (forks.count > 0)
        .then(|| format!("it made {count} for one job each, and the biggest reached {peak}"))
}

/// A sentence on how the process ended. `None` for a process of the latest run, unless it was
/// killed or replaced itself by `exec`.
fn ending_in_words(process: &RecordedProcess) -> Option<String> {
    let end = process.lifetime().end_in_words();
    let how = if process.was_killed() {
        " without warning, as by the OOM killer or a crash in C"
    } else {
        ""
    };
    if process.is_latest_run {
        matches!(process.description.ending, Some(Ending::Killed | Ending::Exec))
            .then(|| format!("it {end}{how}"))
    } else {
        Some(format!("it is of an earlier run, and {end}{how}"))
    }
}
