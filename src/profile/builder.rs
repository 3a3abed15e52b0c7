//! Builds a [`Profile`] for the formats that have only stacks, and no counts for each frame.

use std::io::{BufReader, Read};

use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;

use super::choice::{Choice, ReadOptions};
use super::model::{C_FILE, Frame, Lines, NO_NAME, Problem, Profile, State, ThreadSamples};
use super::stacks::{FrameId, NodeId, renumbered};

/// A JSON document is held in memory whole.
const MAX_JSON_BYTES: u64 = 1 << 30;
/// 36 years in nanoseconds, and small enough that a few profiles add up without overflow.
const MAX_TOTAL: u64 = 1 << 60;

pub struct Builder<'a> {
    pub lines: Lines,
    options: ReadOptions,
    choice: &'a Choice,
    frames: Vec<Frame>,
    ids: FxHashMap<(String, String), FrameId>,
    records: Vec<(NodeId, u64)>,
    threads: Vec<ThreadSamples>,
    thread_numbers: FxHashMap<String, usize>,
    /// The thread that samples are added to, and whether it is among those chosen.
    thread: Option<(usize, bool)>,
    total: u64,
    lacks_frames: bool,
}

impl<'a> Builder<'a> {
    pub fn new(options: ReadOptions, choice: &'a Choice) -> Self {
        Self {
            lines: Lines::default(),
            options,
            choice,
            frames: Vec::new(),
            ids: FxHashMap::default(),
            records: Vec::new(),
            threads: Vec::new(),
            thread_numbers: FxHashMap::default(),
            thread: None,
            total: 0,
            lacks_frames: false,
        }
    }

    /// `start` is the method's first line. rbspy marks C functions in the name, in every format.
    pub fn frame(&mut self, name: &str, path: &str, start: Option<i64>) -> FrameId {
        let (name, path) = match name.strip_suffix(" [c function]") {
            Some(name) => (name, C_FILE),
            None if path == NO_NAME => (name, ""),
            None => (name, path),
        };
        *self.ids.entry((name.to_owned(), path.to_owned())).or_insert_with(|| {
            self.frames.push(Frame { line: start.filter(|&it| it != 0), ..Frame::new(name, path) });
            self.frames.len() as FrameId - 1
        })
    }

    /// Stands for a frame that a stack names and the file does not describe.
    pub fn lacking_step(&mut self) -> (FrameId, i64) {
        self.lacks_frames = true;
        (self.frame(NO_NAME, "", None), 0)
    }

    /// The samples that follow are of this thread.
    pub fn enter_thread(&mut self, name: &str) {
        if self.thread.is_some_and(|(number, _)| self.threads[number].name == name) {
            return;
        }
        let number = *self.thread_numbers.entry(name.to_owned()).or_insert_with(|| {
            self.threads.push(ThreadSamples { name: name.to_owned(), ..ThreadSamples::default() });
            self.threads.len() - 1
        });
        self.thread = Some((number, self.choice.admits_thread(name)));
    }

    pub fn add(&mut self, node: NodeId, weight: u64, state: Option<State>) {
        self.total = self.total.saturating_add(weight);
        if let Some((number, _)) = self.thread {
            self.threads[number].add(weight, state);
        }
        let is_chosen = self.thread.map_or(self.choice.threads.is_empty(), |thread| thread.1);
        if is_chosen && self.choice.admits_state(state) {
            self.lines.add(node, weight);
            self.records.extend(self.options.timeline.then_some((node, weight)));
        }
    }

    /// The profile has lines if any step has one.
    pub fn finish(self) -> Result<Profile, Problem> {
        if self.total > MAX_TOTAL {
            return Err("its weights add up to more than any profile has; is it damaged?".into());
        }
        let Self { frames, lines, threads, lacks_frames, .. } = self;
        let mut profile = Profile {
            frames,
            threads,
            lacks_frames,
            has_all_stacks: true,
            runs: 1,
            ..Profile::default()
        };
        let nodes = profile.stacks.absorb(&lines, |(frame, _)| Some(frame));
        profile.timeline = self.options.timeline.then(|| renumbered(self.records, &nodes));
        profile.samples = profile.stacks.totals()[0];
        profile.gc_samples =
            profile.counts_by(1, |id| profile.frame(id).is_gc().then_some(0))[0].total;
        profile.recount();
        let has_lines = lines.nodes.iter().any(|node| node.step.1 != 0);
        profile.lines = (self.options.lines && has_lines).then_some(lines);
        Ok(profile)
    }
}

/// `format` completes "it looks like".
pub fn read_json<T: DeserializeOwned>(stream: &mut dyn Read, format: &str) -> Result<T, Problem> {
    let mut stream = stream.take(MAX_JSON_BYTES);
    serde_json::from_reader(BufReader::new(&mut stream)).map_err(|error| match stream.limit() {
        0 => format!("{format} is read up to 1 GiB; profile with a longer interval"),
        _ => format!("it looks like {format}, but {error}; is the file whole?"),
    })
}

/// A weight that a file gives as a fraction.
pub fn whole(weight: f64) -> Result<u64, Problem> {
    if weight < 0.0 {
        return Err("it has a negative weight, as a difference of two profiles does; name the two to `heapscope diff`".into());
    }
    Ok(weight.round() as u64)
}
