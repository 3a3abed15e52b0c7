//! Reads folded stacks, `root;caller;leaf 12`, as rbspy and `stackprof --stackcollapse` write them.

use std::io::Read;

use rustc_hash::FxHashMap;

use super::builder::Builder;
use super::model::{Lines, Problem, Profile};
use super::stacks::FrameId;
use crate::input::{Reading, for_each_line, split_folded};

pub fn read(
    stream: &mut dyn Read,
    mut builder: Builder,
    reading: &mut Reading,
) -> Result<Profile, Problem> {
    let (mut steps, mut is_summed) = (Steps::default(), true);
    for_each_line(stream, |line| match split_folded(line.text) {
        _ if line.text.starts_with(b"# ") => {}
        Some((stack, samples)) => {
            let node = stack.split(|&byte| byte == b';').fold(Lines::EMPTY, |node, text| {
                let step = steps.of(text, &mut builder);
                builder.lines.child(node, step)
            });
            is_summed &= builder.lines.node(node).samples == 0;
            builder.add(node, samples, None);
        }
        None => reading.reject(&line),
    })
    .map_err(|error| error.to_string())?;
    let mut profile = builder.finish()?;
    // If no stack repeats, the tool has summed equal ones, and their order in time is lost.
    profile.timeline = profile.timeline.filter(|_| !is_summed);
    Ok(profile)
}

/// The frame and line that each text stands for.
#[derive(Default)]
struct Steps(FxHashMap<Vec<u8>, (FrameId, i64)>);

impl Steps {
    fn of(&mut self, text: &[u8], builder: &mut Builder) -> (FrameId, i64) {
        if let Some(&known) = self.0.get(text) {
            return known;
        }
        let whole = String::from_utf8_lossy(text);
        let (name, path, line) = split_frame(&whole);
        let step = (builder.frame(name, path, None), line);
        self.0.insert(text.to_owned(), step);
        step
    }
}

/// rbspy writes `name - /path/file.rb:12`. The name can be `block in -`, and the path can have
/// dashes too.
fn split_frame(text: &str) -> (&str, &str, i64) {
    let Some(dash) = text.find(" - ") else { return (text, "", 0) };
    let dash = if text[dash..].starts_with(" - - ") { dash + 2 } else { dash };
    let (name, place) = (&text[..dash], &text[dash + 3..]);
    let with_line =
        place.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse().ok()?)));
    let (path, line) = with_line.unwrap_or((place, 0));
    (name, path, line)
}
