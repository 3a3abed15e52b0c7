//! Reads rbspy's raw file: a line with its version, then JSON lines. From version 2 the first of
//! those gives the rate; each other is one sample.

use std::borrow::Cow;
use std::io::Read;

use serde::Deserialize;

use super::builder::Builder;
use super::model::{Lines, Problem, Profile};
use crate::input::{Reading, for_each_line};

#[derive(Deserialize)]
struct Header {
    sample_rate: Option<u32>,
}

#[derive(Deserialize)]
struct Sample<'a> {
    /// Innermost first.
    #[serde(borrow)]
    trace: Vec<Frame<'a>>,
    pid: Option<u64>,
    thread_id: Option<u64>,
}

#[derive(Deserialize)]
struct Frame<'a> {
    #[serde(borrow)]
    name: Cow<'a, str>,
    #[serde(borrow)]
    relative_path: Cow<'a, str>,
    absolute_path: Option<String>,
    lineno: Option<i64>,
}

pub fn read(
    stream: &mut dyn Read,
    mut builder: Builder,
    reading: &mut Reading,
) -> Result<Profile, Problem> {
    let (mut version, mut header) = (Vec::new(), None);
    for_each_line(stream, |line| {
        if version.is_empty() {
            version = line.text.trim_ascii().to_owned();
        } else if let Ok(sample) = serde_json::from_slice::<Sample>(line.text) {
            sample.add_to(&mut builder);
        } else if let (None, Ok(first)) = (&header, serde_json::from_slice::<Header>(line.text)) {
            header = Some(first);
        } else {
            reading.reject(&line);
        }
    })
    .map_err(|error| error.to_string())?;
    if !matches!(&version[..], b"rbspy01" | b"rbspy02") {
        return Err("only versions 1 and 2 of rbspy's raw file are read; try `rbspy report --format speedscope`".into());
    }
    let rate = header.and_then(|it| it.sample_rate).filter(|&rate| rate > 0).map(f64::from);
    Ok(Profile {
        mode: Some("wall".to_owned()),
        interval: rate.map(|rate| (1e6 / rate).round() as u64),
        sample_nanos: rate.map(|rate| 1e9 / rate),
        ..builder.finish()?
    })
}

impl Sample<'_> {
    fn add_to(&self, builder: &mut Builder) {
        let node = self.trace.iter().rev().fold(Lines::EMPTY, |node, frame| {
            let absolute = frame.absolute_path.as_deref().filter(|&path| path != "unknown");
            let id = builder.frame(&frame.name, absolute.unwrap_or(&frame.relative_path), None);
            builder.lines.child(node, (id, frame.lineno.unwrap_or(0)))
        });
        let (pid, thread) = (self.pid.unwrap_or(0), self.thread_id.unwrap_or(0));
        builder.enter_thread(&format!("pid {pid} thread {thread}"));
        builder.add(node, 1, None);
    }
}
