//! Reads vernier's output, which is the Firefox Profiler's processed format.

use std::io::{BufReader, Read};

use serde::Deserialize;

use super::model::{Frame, FrameId, Lines, Profile};
use super::read::ReadOptions;
use crate::util::units;

/// The file is held in memory whole.
const MAX_BYTES: u64 = 1 << 30;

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
    samples: Samples,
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

/// The error says what is wrong with the file, without naming it.
pub fn read(stream: &mut dyn Read, options: ReadOptions) -> Result<Profile, String> {
    let mut stream = stream.take(MAX_BYTES);
    let document = serde_json::from_reader(BufReader::new(&mut stream));
    let Document { meta, threads } = document.map_err(|error| match stream.limit() {
        0 => "vernier's JSON is read up to 1 GiB; profile with a longer `interval`".to_owned(),
        _ => format!("it looks like vernier's JSON, but {error}"),
    })?;
    let (mut frames, mut lines, mut records, mut waiting) =
        (Vec::new(), Lines::default(), Vec::new(), 0u64);
    for (number, thread) in threads.iter().enumerate() {
        let broken =
            || format!("the tables of thread {} refer to rows that are not there", number + 1);
        let nodes = thread.add_stacks(&mut frames, &mut lines).ok_or_else(broken)?;
        for (index, stack) in thread.samples.stack.iter().enumerate() {
            let weight =
                thread.samples.weight.as_ref().map_or(Some(&1.0), |weights| weights.get(index));
            let samples = (*weight.ok_or_else(broken)? as u64).min(1 << 48);
            let node =
                stack.map_or(Some(&Lines::EMPTY), |stack| nodes.get(stack)).ok_or_else(broken)?;
            lines.add(*node, samples);
            records.push((*node, samples));
            let category = stack
                .and_then(|stack| meta.categories.get((*thread.stack_table.category.get(stack)?)?));
            if category.is_some_and(|it| matches!(&*it.name, "Idle" | "Stalled")) {
                waiting = waiting.saturating_add(samples);
            }
        }
    }
    let is_bytes =
        threads.iter().any(|thread| thread.samples.weight_type.as_deref() == Some("bytes"));
    let timeline = (options.timeline && !is_bytes).then_some(records);
    let mut profile = Profile::of_lines(frames, &lines, timeline);
    profile.mode = Some(if is_bytes { "retained" } else { "wall" }.to_owned());
    profile.lines = options.lines.then_some(lines);
    if waiting > 0 {
        let share = units::percent(waiting, profile.samples);
        profile.notes.push(format!(
            "{share} of the samples are of threads that were idle or waiting for the GVL"
        ));
    }
    Ok(profile)
}

impl Thread {
    /// Adds the thread's frames and stacks, and returns the node for each row of its stack table.
    /// `None` if a table refers to a row that is not there.
    fn add_stacks(&self, frames: &mut Vec<Frame>, lines: &mut Lines) -> Option<Vec<u32>> {
        let (first, functions) = (frames.len(), &self.func_table);
        for (index, &name) in functions.name.iter().enumerate() {
            let file = functions.file_name.get(index)?;
            let path = file.map_or(Some(""), |file| Some(self.string_array.get(file)?))?;
            frames.push(Frame {
                name: self.string_array.get(name)?.clone(),
                path: whole_path(path),
                line: functions.line_number.get(index).copied().flatten().filter(|&line| line != 0),
                ..Frame::default()
            });
        }
        let mut nodes = Vec::new();
        for (index, &frame) in self.stack_table.frame.iter().enumerate() {
            let prefix = self.stack_table.prefix.get(index)?;
            let parent = prefix.map_or(Some(&Lines::EMPTY), |prefix| nodes.get(prefix))?;
            let function =
                self.frame_table.func.get(frame).filter(|&&it| it < functions.name.len())?;
            let line = self.frame_table.line.get(frame).copied().flatten().unwrap_or(0);
            nodes.push(lines.child(*parent, ((first + function) as FrameId, line)));
        }
        Some(nodes)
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
