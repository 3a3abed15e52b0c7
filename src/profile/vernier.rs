//! Reads vernier's output, which is the Firefox Profiler's processed format.

use std::io::Read;

use serde::Deserialize;

use super::builder::{Builder, read_json, whole};
use super::model::{Lines, Problem, Profile, State, Weight};
use super::stacks::{FrameId, NodeId};
use crate::util::units::counted;

#[derive(Deserialize)]
struct Document {
    meta: Meta,
    threads: Vec<Thread>,
}

#[derive(Deserialize)]
struct Meta {
    #[serde(default)]
    categories: Vec<Category>,
}

#[derive(Deserialize)]
struct Category {
    name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Thread {
    #[serde(default)]
    name: String,
    samples: Samples,
    js_allocations: Option<Samples>,
    stack_table: StackTable,
    frame_table: FrameTable,
    func_table: FuncTable,
    string_array: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    stack: Vec<Option<usize>>,
    weight: Option<Vec<f64>>,
    weight_type: Option<String>,
    /// Milliseconds. A row stands for a run of samples, and has the time of the first.
    #[serde(default)]
    time: Vec<Option<f64>>,
}

#[derive(Deserialize)]
struct StackTable {
    frame: Vec<usize>,
    prefix: Vec<Option<usize>>,
    #[serde(default)]
    category: Vec<Option<usize>>,
}

#[derive(Deserialize)]
struct FrameTable {
    func: Vec<usize>,
    #[serde(default)]
    line: Vec<Option<i64>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FuncTable {
    name: Vec<usize>,
    file_name: Vec<Option<usize>>,
    #[serde(default)]
    line_number: Vec<Option<i64>>,
}

/// With `allocations`, counts the sampled allocations in place of the time.
pub fn read(
    stream: &mut dyn Read,
    mut builder: Builder,
    allocations: bool,
) -> Result<Profile, Problem> {
    let Document { meta, threads } = read_json(stream, "vernier's JSON")?;
    let sampled_allocations: usize =
        threads.iter().filter_map(|it| Some(it.js_allocations.as_ref()?.stack.len())).sum();
    if allocations && sampled_allocations == 0 {
        return Err("it has no allocations; profile with `allocation_interval: 1000`".into());
    }
    for (number, thread) in (1..).zip(&threads) {
        let samples =
            if allocations { thread.js_allocations.as_ref() } else { Some(&thread.samples) };
        let Some(samples) = samples else { continue };
        thread.add(samples, &meta, &mut builder).ok_or_else(|| {
            format!(
                "the tables of thread {number} refer to rows that are not there; is the file whole?"
            )
        })?;
    }
    let mut profile = builder.finish()?;
    let is_bytes = threads.iter().any(|it| it.samples.weight_type.as_deref() == Some("bytes"));
    let mode = if allocations {
        "object"
    } else if is_bytes {
        (profile.weight, profile.timeline) = (Weight::Bytes, None);
        "retained"
    } else {
        let longest = threads.iter().max_by_key(|thread| thread.samples.stack.len());
        profile.sample_nanos = longest.and_then(|thread| thread.samples.nanos_each());
        "wall"
    };
    profile.mode = Some(mode.to_owned());
    if !allocations && sampled_allocations > 0 {
        let sampled = counted(sampled_allocations as u64, "sampled allocation");
        profile.notes.push(format!("it also has {sampled}, which --allocations shows"));
    }
    Ok(profile)
}

impl Samples {
    fn weight(&self, row: usize) -> Option<f64> {
        self.weight.as_ref().map_or(Some(1.0), |weights| weights.get(row).copied())
    }

    /// Measured, since the `interval` in the file is 1 whatever was asked for.
    fn nanos_each(&self) -> Option<f64> {
        let last = self.time.len().checked_sub(1)?;
        let samples: f64 = (0..last).filter_map(|row| self.weight(row)).sum();
        Some(1e6 * (self.time[last]? - self.time[0]?) / samples)
            .filter(|it| it.is_normal() && *it > 0.0)
    }
}

impl Thread {
    /// `None` if a table refers to a row that is not there.
    fn add(&self, samples: &Samples, meta: &Meta, builder: &mut Builder) -> Option<()> {
        let nodes = self.add_stacks(builder)?;
        builder.enter_thread(&self.name);
        for (row, &stack) in samples.stack.iter().enumerate() {
            let node = stack.map_or(Some(&Lines::EMPTY), |stack| nodes.get(stack))?;
            let category =
                stack.and_then(|it| meta.categories.get((*self.stack_table.category.get(it)?)?));
            let state = match category.map(|it| it.name.as_str()) {
                Some("Idle") => State::Idle,
                Some("Stalled") => State::Stalled,
                _ => State::Running,
            };
            builder.add(*node, whole(samples.weight(row)?).ok()?, Some(state));
        }
        Some(())
    }

    /// The node for each row of its stack table.
    fn add_stacks(&self, builder: &mut Builder) -> Option<Vec<NodeId>> {
        let frames = self.add_frames(builder)?;
        let mut nodes = Vec::new();
        for (row, &frame) in self.stack_table.frame.iter().enumerate() {
            let prefix = self.stack_table.prefix.get(row)?;
            let parent = prefix.map_or(Some(&Lines::EMPTY), |prefix| nodes.get(prefix))?;
            let line = self.frame_table.line.get(frame).copied().flatten().unwrap_or(0);
            let function = self.frame_table.func.get(frame).and_then(|&it| frames.get(it));
            let step = function.map_or_else(|| builder.lacking_step(), |&id| (id, line));
            nodes.push(builder.lines.child(*parent, step));
        }
        Some(nodes)
    }

    /// The frame for each row of its table of functions.
    fn add_frames(&self, builder: &mut Builder) -> Option<Vec<FrameId>> {
        let functions = &self.func_table;
        let frames = functions.name.iter().enumerate().map(|(row, &name)| {
            let file = functions.file_name.get(row)?;
            let path = file.map_or(Some(""), |file| Some(self.string_array.get(file)?))?;
            let start = functions.line_number.get(row).copied().flatten();
            Some(builder.frame(self.string_array.get(name)?, &whole_path(path), start))
        });
        frames.collect()
    }
}

/// vernier shortens libraries' paths to `gem:rack-3.0.10:lib/rack.rb` and `rubylib:3.3.0:set.rb`.
fn whole_path(path: &str) -> String {
    match path.splitn(3, ':').collect::<Vec<_>>()[..] {
        ["gem", gem, rest] => format!("/gems/{gem}/{rest}"),
        ["rubylib", version, rest] => format!("/lib/ruby/{version}/{rest}"),
        _ => path.to_owned(),
    }
}
