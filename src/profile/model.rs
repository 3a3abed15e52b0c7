//! Defines [`Profile`] and [`Frame`], which every profile format is read into.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::stacks::{Counts, FrameId, NodeId, Stacks};
use crate::input::Reading;
use crate::ruby::SourceFile;
use crate::util::error::Error;

pub const GC_LABEL: &str = "(garbage collection)";
/// The mode of a profile that is made of the samples of a process's memory.
pub const LIVE_MEMORY: &str = "live memory";
const GC_PHASES: [&str; 2] = ["(marking)", "(sweeping)"];
pub(super) const C_FILE: &str = "<cfunc>";
pub(super) const NO_NAME: &str = "(unknown)";

/// What is wrong with a file, without its name.
pub type Problem = String;

/// Stacks whose steps are a frame and the line that it was running, or 0.
pub type Lines = Stacks<(FrameId, i64)>;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    /// `wall`, `cpu`, `object` or `custom`; `retained` for vernier's bytes; `None` if not recorded.
    pub mode: Option<String>,
    /// Microseconds, or in object mode allocations.
    pub interval: Option<u64>,
    /// What `samples` and every other count here is a number of.
    pub weight: Weight,
    /// The time that a sample stands for, where that is known.
    pub sample_nanos: Option<f64>,
    pub samples: u64,
    pub gc_samples: u64,
    pub missed_samples: u64,
    /// Each name and file once.
    pub frames: Vec<Frame>,
    /// Empty without `raw`.
    pub stacks: Stacks,
    /// Whether `stacks` has every sample that `frames` has.
    pub has_all_stacks: bool,
    /// Whether a stack names a frame that the file does not describe.
    pub lacks_frames: bool,
    /// All that the input names, chosen or not.
    pub threads: Vec<ThreadSamples>,
    /// Only if asked for, and recorded for every sample.
    pub lines: Option<Lines>,
    /// Stacks in the order they were sampled, each with its number of samples in a row. Only if
    /// asked for and known.
    pub timeline: Option<Vec<(NodeId, u64)>>,
    /// The flags that narrowed `stacks` and `frames` to some of the samples, if any did.
    pub chosen_by: Option<String>,
    /// How many profiles were merged into this.
    pub runs: u64,
    /// The input that it, or the first of them, came from.
    pub origin: String,
    pub readings: Vec<Reading>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Weight {
    #[default]
    Samples,
    Bytes,
    Nanoseconds,
}

impl Weight {
    /// For a unit as pprof and speedscope name it: what it counts, and how many of that it is.
    pub(super) fn of_unit(unit: &str) -> Option<(Self, f64)> {
        Some(match unit {
            "none" | "count" => (Self::Samples, 1.0),
            "bytes" => (Self::Bytes, 1.0),
            "nanoseconds" => (Self::Nanoseconds, 1.0),
            "microseconds" => (Self::Nanoseconds, 1e3),
            "milliseconds" => (Self::Nanoseconds, 1e6),
            "seconds" => (Self::Nanoseconds, 1e9),
            _ => return None,
        })
    }
}

/// What a thread was doing when it was sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    /// Sleeping, or waiting for I/O, a lock or a queue.
    Idle,
    /// Ready to run, and waiting for the GVL.
    Stalled,
}

impl State {
    pub const ALL: [Self; 3] = [Self::Running, Self::Idle, Self::Stalled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::Idle => "idle",
            Self::Stalled => "stalled",
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct ThreadSamples {
    pub name: String,
    pub samples: u64,
    /// In the order of [`State::ALL`], if the format records it.
    pub by_state: Option<[u64; 3]>,
}

impl ThreadSamples {
    pub(super) fn add(&mut self, samples: u64, state: Option<State>) {
        self.samples = self.samples.saturating_add(samples);
        if let Some(state) = state {
            let sum = &mut self.by_state.get_or_insert_default()[state as usize];
            *sum = sum.saturating_add(samples);
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Frame {
    pub name: String,
    /// As in the input; empty if it has none.
    pub path: String,
    /// Set for Ruby code, once all paths are known.
    pub file: Option<Arc<SourceFile>>,
    /// Where the method starts.
    pub line: Option<i64>,
    pub counts: Counts,
    /// Samples by callee as the profiler counted them: a call that is in a stack twice counts twice.
    pub callees: BTreeMap<FrameId, u64>,
    pub lines: BTreeMap<i64, Counts>,
}

impl Frame {
    pub fn new(name: &str, path: &str) -> Self {
        Self { name: name.to_owned(), path: path.to_owned(), ..Self::default() }
    }

    pub fn is_gc(&self) -> bool {
        self.path.is_empty() && (self.name == GC_LABEL || GC_PHASES.contains(&self.name.as_str()))
    }

    pub(super) fn has_source(&self) -> bool {
        !self.path.is_empty() && self.path != C_FILE
    }

    /// Whose code it is: a gem without its version, `app`, `ruby`, or words in brackets.
    pub fn owner(&self) -> &str {
        match &self.file {
            Some(file) => file.package.name(),
            None if self.is_gc() => GC_LABEL,
            None if self.path == C_FILE => "(C functions)",
            None => "(no file)",
        }
    }

    /// Like [`Self::owner`], but a gem has its version.
    pub fn owner_with_version(&self) -> String {
        self.file.as_ref().map_or_else(|| self.owner().to_owned(), |file| file.package.label())
    }
}

impl Profile {
    pub fn frame(&self, id: FrameId) -> &Frame {
        &self.frames[id as usize]
    }

    pub fn has_stacks(&self) -> bool {
        self.stacks.nodes.len() > 1
    }

    /// Every line is 0 if the profile has none.
    pub fn stacks_with_lines(&self) -> Cow<'_, Lines> {
        self.lines.as_ref().map(Cow::Borrowed).unwrap_or_else(|| {
            let mut lines = Lines::default();
            lines.absorb(&self.stacks, |frame| Some((frame, 0)));
            Cow::Owned(lines)
        })
    }

    /// The empty stack with the samples that no other has, such as those of GC in old files. An
    /// export adds it, so that its total is the profile's. `None` once samples were left out.
    pub fn frameless(&self) -> Option<(NodeId, u64)> {
        let in_stacks = self.stacks.totals()[0] - self.stacks.nodes[0].samples;
        let rest = self.samples.saturating_sub(in_stacks);
        (rest > 0 && self.chosen_by.is_none()).then_some((<Stacks>::EMPTY, rest))
    }

    /// What a sample stands for.
    pub fn unit(&self) -> &'static str {
        match self.weight {
            Weight::Samples => "samples",
            Weight::Bytes => "bytes",
            Weight::Nanoseconds => "nanoseconds",
        }
    }

    /// `cpu mode, every 1,000 µs`
    pub fn mode_in_words(&self) -> String {
        let interval = self.interval.map(crate::util::units::count);
        match (self.mode.as_deref(), interval) {
            (None, _) => "unknown mode".to_owned(),
            (Some(mode @ ("wall" | "cpu")), Some(interval)) => {
                format!("{mode} mode, every {interval} µs")
            }
            (Some("object"), Some(interval)) if interval != "1" => {
                format!("object mode, every {interval} allocations")
            }
            (Some(mode), _) => format!("{mode} mode"),
        }
    }

    /// `Profile in cpu mode`, or `Live memory at the peak`.
    pub fn title(&self) -> String {
        match self.mode.as_deref().and_then(|it| it.strip_prefix(LIVE_MEMORY)) {
            Some(when) => format!("Live memory{when}"),
            None => format!("Profile in {}", self.mode_in_words()),
        }
    }

    /// Makes the frames' counts those of the stacks.
    pub fn recount(&mut self) {
        let counts = self.stacks.counts(self.frames.len(), |node| Some(node.step as usize));
        self.frames.iter_mut().zip(counts).for_each(|(frame, counts)| frame.counts = counts);
    }

    /// An error that says why a command cannot work with this profile.
    pub fn refusal(&self, problem: impl Into<String>) -> Error {
        Error::input(&self.origin, problem)
    }
}
