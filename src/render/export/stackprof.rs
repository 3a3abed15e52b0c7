//! Writes a profile as stackprof's JSON, which stackprof and speedscope also read.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::{Serialize, Serializer};

use crate::profile::{FrameId, Lines, Profile};

#[derive(Serialize)]
struct Document<'a> {
    version: f64,
    mode: Option<&'a str>,
    interval: Option<u64>,
    heapscope_sample_nanos: Option<u64>,
    samples: u64,
    gc_samples: u64,
    missed_samples: u64,
    frames: BTreeMap<FrameId, Frame<'a>>,
    raw: Records<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    raw_lines: Option<Records<'a>>,
}

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<i64>,
    total_samples: u64,
    samples: u64,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    edges: BTreeMap<FrameId, u64>,
    /// Total, then self.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    lines: BTreeMap<i64, [u64; 2]>,
}

/// `depth, step … step, samples` for each stack, where `cell` picks a step's frame or its line.
struct Records<'a> {
    stacks: &'a Lines,
    cell: fn((FrameId, i64)) -> i64,
}

impl Serialize for Records<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.stacks.sampled().flat_map(|(node, samples)| {
            let steps = self.stacks.steps(node);
            let depth = [steps.len() as i64];
            depth.into_iter().chain(steps.into_iter().map(self.cell)).chain([samples as i64])
        }))
    }
}

/// Equal stacks are summed, which makes the file many times smaller and loses the order of time.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut frames = Vec::from_iter(profile.frames.iter().map(|frame| Frame {
        name: &frame.name,
        file: &frame.path,
        line: frame.line,
        total_samples: frame.counts.total,
        samples: frame.counts.own,
        edges: BTreeMap::new(),
        lines: frame.lines.iter().map(|(&line, it)| (line, [it.total, it.own])).collect(),
    }));
    for ((caller, callee), samples) in profile.calls() {
        frames[caller as usize].edges.insert(callee, samples);
    }
    let exact_lines = profile.lines.as_ref().and_then(|_| profile.line_counts());
    for ((frame, line), counts) in exact_lines.into_iter().flatten().filter(|it| it.0.1 > 0) {
        frames[frame as usize].lines.insert(line, [counts.total, counts.own]);
    }
    let stacks = profile.stacks_with_lines();
    let document = Document {
        version: 1.2,
        mode: profile.mode.as_deref(),
        interval: profile.interval,
        heapscope_sample_nanos: profile.sample_nanos.map(|nanos| nanos as u64),
        samples: profile.samples,
        gc_samples: profile.gc_samples,
        missed_samples: profile.missed_samples,
        frames: (0..).zip(frames).filter(|(_, frame)| frame.total_samples > 0).collect(),
        raw: Records { stacks: &stacks, cell: |(frame, _)| frame.into() },
        raw_lines: profile.lines.as_ref().map(|stacks| Records { stacks, cell: |(_, line)| line }),
    };
    serde_json::to_writer(&mut *out, &document)?;
    out.write_all(b"\n")
}
