//! Reads folded stacks, `root;caller;leaf 12`, as rbspy and `stackprof --stackcollapse` write them.

use std::io::{self, Read};

use rustc_hash::FxHashMap;

use super::model::{C_FILE, Frame, FrameId, Lines, Profile};
use super::read::ReadOptions;
use crate::input::{Reading, for_each_line, split_folded};

pub fn read(
    stream: &mut dyn Read,
    options: ReadOptions,
    reading: &mut Reading,
) -> io::Result<Profile> {
    let (mut frames, mut lines, mut records) = (Frames::default(), Lines::default(), Vec::new());
    let mut is_summed = true;
    for_each_line(stream, |line| match split_folded(line.text) {
        _ if line.text.starts_with(b"# ") => {}
        Some((stack, samples)) => {
            let steps = stack.split(|&byte| byte == b';');
            let node = steps.fold(Lines::EMPTY, |node, step| lines.child(node, frames.step(step)));
            is_summed &= lines.node(node).samples == 0;
            lines.add(node, samples);
            records.extend(options.timeline.then_some((node, samples)));
        }
        None => reading.reject(&line),
    })?;
    // If no stack repeats, the tool has summed equal ones, and their order in time is lost.
    let timeline = (options.timeline && !is_summed).then_some(records);
    let mut profile = Profile::of_lines(frames.all, &lines, timeline);
    profile.lines =
        (options.lines && lines.nodes.iter().any(|node| node.step.1 != 0)).then_some(lines);
    Ok(profile)
}

#[derive(Default)]
struct Frames {
    all: Vec<Frame>,
    by_text: FxHashMap<Vec<u8>, (FrameId, i64)>,
    by_name: FxHashMap<(String, String), FrameId>,
}

impl Frames {
    fn step(&mut self, text: &[u8]) -> (FrameId, i64) {
        if let Some(&known) = self.by_text.get(text) {
            return known;
        }
        let whole = String::from_utf8_lossy(text);
        let (name, path, line) = split_frame(&whole);
        let id = *self.by_name.entry((name.to_owned(), path.to_owned())).or_insert_with(|| {
            self.all.push(Frame::new(name, path));
            self.all.len() as FrameId - 1
        });
        self.by_text.insert(text.to_owned(), (id, line));
        (id, line)
    }
}

/// rbspy writes `name - /path/file.rb:12` and `name [c function] - (unknown)`.
fn split_frame(text: &str) -> (&str, &str, i64) {
    let Some((name, place)) = text.split_once(" - ") else { return (text, "", 0) };
    if let Some(name) = name.strip_suffix(" [c function]") {
        return (name, C_FILE, 0);
    }
    let with_line =
        place.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line) = with_line.unwrap_or((place, 0));
    (name, if path == "(unknown)" { "" } else { path }, line)
}
