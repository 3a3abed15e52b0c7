//! Makes a profile in bytes of the samples that the recorder took of a process's memory.

use super::builder::Builder;
use super::choice::{Choice, ReadOptions};
use super::model::{C_FILE, LIVE_MEMORY, Lines, Profile, Weight};
use crate::input::Reading;
use crate::util::error::{Error, Result};

/// One frame of a stack. Without a path it is no Ruby code, but a request, a library or the like.
pub struct MemoryStep<'a> {
    pub name: String,
    pub path: Option<&'a str>,
    pub line: i64,
}

/// Each stack has its outermost frame first.
pub fn of_memory<'a>(
    origin: &str,
    stacks: impl Iterator<Item = (Vec<MemoryStep<'a>>, u64)>,
    options: ReadOptions,
    choice: &Choice,
) -> Result<Profile> {
    if !choice.is_empty() {
        return Err(Error::usage(
            "sampled memory has no threads, states or other values to choose; --focus takes a request or job",
        ));
    }
    let mut builder = Builder::new(ReadOptions { timeline: false, ..options }, choice);
    for (steps, bytes) in stacks {
        let node = steps.iter().fold(Lines::EMPTY, |node, step| {
            let frame = builder.frame(&step.name, step.path.unwrap_or(C_FILE), None);
            builder.lines.child(node, (frame, step.line))
        });
        builder.add(node, bytes, None);
    }
    // It has lines even if no sample has one.
    let lines = options.lines.then(|| builder.lines.clone());
    Ok(Profile {
        lines,
        weight: Weight::Bytes,
        mode: Some(LIVE_MEMORY.to_owned()),
        origin: origin.to_owned(),
        readings: vec![Reading::new(origin)],
        ..builder.finish().map_err(|problem| Error::input(origin, problem))?
    })
}
