//! The answer for one process, as the reports and the gate receive it.
//!
//! This file has only the data. `describe` fills it in from a judgement, `stores` adds the lines to
//! edit, and `judged_recording` adds what is known of a recording's other processes.

use super::explanation::Explanation;
use super::rules::finding::{Bound, Doubt};
use super::rules::heap_growth::HeapGrowth;
use super::stores::Period;
use super::suspects::Suspect;
use super::suspects::extent::Extent;
use super::verdict::Verdict;
use crate::analysis::summary::accumulation::AccumulationPoint;
use crate::heap::Tally;
use crate::recording::{Lifetime, RecordedProcess};
use crate::select::holder::Holder;
use crate::util::{shell, units};

/// Whether one process leaks, why heapscope thinks so, and where.
#[derive(Debug, Default)]
pub struct Leaks {
    pub verdict: Verdict,
    /// Why the verdict is what it is. Never empty, and the first is the main reason.
    pub reasons: Vec<Reason>,
    /// The paths of the dumps that were judged, oldest first.
    pub dumps: Vec<String>,
    /// The size of the live heap in each of those dumps.
    pub live_bytes: Vec<u64>,
    /// How much the live heap grew, and how much of that is explained. `None` for one dump.
    pub heap_growth: Option<HeapGrowth>,
    /// RSS in bytes after the warm-up and at the end, if it keeps rising and Ruby's objects do not
    /// explain that.
    pub native_growth: Option<(u64, u64)>,
    /// The directory of the recorded process that the dumps belong to.
    pub recording: Option<String>,
    /// The verdicts of all the processes that were judged along with this one, in the recording's
    /// order. Empty for dumps that were named as files.
    pub processes: Vec<ProcessVerdict>,
    /// Set if the process was killed, or has ended and another has taken its place.
    pub ended: Option<Lifetime>,
    /// The processes of the recording's earlier runs that were killed or leaked, newest first.
    pub earlier_runs: Vec<EarlierRun>,
    /// The holders that leak, biggest first.
    pub leaks: Vec<Suspect>,
    /// Holders that may or may not leak, biggest first.
    pub undecided: Vec<Suspect>,
    /// The size of [`Self::suspects`] together, with what they share counted once.
    pub suspect_bytes: u64,
    /// The main holders that took in members but do not leak, such as full caches.
    pub bounded: Vec<BoundedHolder>,
    /// Why the process as a whole cannot be cleared, whatever its holders do.
    pub doubt: Option<Doubt>,
    /// The places where memory piles up. They are given only for untraced dumps that show no leak
    /// and cannot clear the process either.
    pub accumulation: Vec<AccumulationPoint>,
    /// The last generation of boot, and the last that was judged. `None` without tracing.
    pub generations: Option<(u32, u32)>,
    /// The time and the work from the first dump to the last. Known only for a recording with
    /// several dumps.
    pub period: Option<Period>,
    /// Whether the recorder watched the running process to see which lines store into its holders.
    pub was_watched: bool,
    /// The paths of the program's source files. [`Self::trace_to_source`] takes them for its
    /// search.
    pub source_files: Vec<String>,
    pub left_out: LeftOut,
    /// Set if `--explain` asked for it.
    pub explanation: Option<Explanation>,
    /// Sentences for the user about the input, such as why a dump was left out.
    pub notes: Vec<String>,
}

/// One reason for a verdict.
#[derive(Clone, Debug)]
pub struct Reason {
    /// A fixed name for scripts, such as `few_generations`.
    pub code: &'static str,
    /// A sentence for people.
    pub text: String,
}

impl From<Doubt> for Reason {
    fn from(doubt: Doubt) -> Self {
        Self { code: doubt.code(), text: doubt.in_words() }
    }
}

/// One row in the list of a recording's processes.
#[derive(Clone, Debug)]
pub struct ProcessVerdict {
    pub pid: u32,
    pub title: String,
    /// The process's directory in the recording.
    pub path: String,
    pub verdict: Verdict,
    /// Whether it is a master process that did too little work to be judged, so that its verdict
    /// does not count.
    pub is_supervisor: bool,
}

/// A process that was killed or leaked under an earlier start of `record`. The verdict does not
/// cover it.
#[derive(Clone, Debug)]
pub struct EarlierRun {
    pub lifetime: Lifetime,
    pub peak_rss_bytes: Option<u64>,
    pub has_leaked: bool,
}

impl EarlierRun {
    /// A sentence such as `process 7 (puma) leaked, reached 1.9 GB and was killed at 2026-03-01
    /// 03:12:09 UTC`.
    pub fn in_words(&self) -> String {
        let Lifetime { pid, title, .. } = &self.lifetime;
        let peak = self.peak_rss_bytes.map(|it| format!("reached {}", units::bytes(it)));
        let before =
            Vec::from_iter(self.has_leaked.then(|| "leaked".to_owned()).into_iter().chain(peak));
        let and = if before.is_empty() { "" } else { " and " };
        format!(
            "process {pid} ({title}) {}{and}{}",
            before.join(", "),
            self.lifetime.end_in_words()
        )
    }

    /// The command that shows more about that process.
    pub fn command(&self) -> String {
        format!("heapscope diagnose {}", shell::word(&self.lifetime.path))
    }
}

/// A holder that took in members and was found not to leak.
#[derive(Debug)]
pub struct BoundedHolder {
    pub title: String,
    pub holder: Holder,
    /// The size of the members that the finding is about, which can be less than all that the
    /// holder retains.
    pub retained: Tally,
    /// What `retained` covers.
    pub extent: Extent,
    /// Why it is no leak.
    pub bound: Bound,
}

/// The bytes of the heap that were not judged, by reason.
#[derive(Debug, Default)]
pub struct LeftOut {
    /// What is left from boot. It is 0 without tracing.
    pub boot: u64,
    /// What holders gained because code was loaded late.
    pub code_loading: u64,
    /// The allocation tracer's own table.
    pub tracer: u64,
    /// The objects in the dump that no root reaches.
    pub garbage: u64,
}

impl Leaks {
    /// The answer for a recorded process that may leak, but has no dump to judge.
    pub fn without_dumps(process: &RecordedProcess) -> Self {
        let doubt = Doubt::Undumped { pid: process.description.pid };
        Self {
            verdict: Verdict::Unknown,
            reasons: vec![doubt.into()],
            doubt: Some(doubt),
            recording: Some(process.path.display().to_string()),
            ..Self::default()
        }
    }

    /// The answer for a dump without roots, which cannot show what holds an object.
    pub(super) fn without_roots() -> Self {
        Self {
            reasons: vec![Doubt::NoRoots.into()],
            doubt: Some(Doubt::NoRoots),
            ..Self::default()
        }
    }

    /// The leaks, or if there are none, the holders that may be leaks.
    pub fn suspects(&self) -> &[Suspect] {
        if self.leaks.is_empty() { &self.undecided } else { &self.leaks }
    }
}
