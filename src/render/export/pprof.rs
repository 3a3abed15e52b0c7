//! Writes a profile as pprof's gzipped protocol buffer. The messages declare only the fields in use.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::heap::Interner;
use crate::profile::{FrameId, Lines, Profile};

#[derive(Message)]
struct Document {
    #[prost(message, repeated, tag = "1")]
    sample_types: Vec<ValueType>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<Sample>,
    #[prost(message, repeated, tag = "3")]
    mappings: Vec<Mapping>,
    #[prost(message, repeated, tag = "4")]
    locations: Vec<Location>,
    #[prost(message, repeated, tag = "5")]
    functions: Vec<Function>,
    #[prost(string, repeated, tag = "6")]
    strings: Vec<String>,
}

#[derive(Message)]
struct ValueType {
    #[prost(uint32, tag = "1")]
    kind: u32,
    #[prost(uint32, tag = "2")]
    unit: u32,
}

#[derive(Message)]
struct Sample {
    /// Innermost first.
    #[prost(uint32, repeated, tag = "1")]
    locations: Vec<u32>,
    #[prost(uint64, repeated, tag = "2")]
    values: Vec<u64>,
}

/// Says that names are already there, so that pprof does not look for a binary.
#[derive(Message)]
struct Mapping {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(bool, tag = "7")]
    has_functions: bool,
}

#[derive(Message)]
struct Location {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    mapping: u32,
    #[prost(message, repeated, tag = "4")]
    lines: Vec<Line>,
}

#[derive(Message)]
struct Line {
    #[prost(uint32, tag = "1")]
    function: u32,
    #[prost(int64, tag = "2")]
    line: i64,
}

/// Without a system name, which pprof would demangle as C++ and so lose `<main>`.
#[derive(Message)]
struct Function {
    #[prost(uint32, tag = "1")]
    id: u32,
    #[prost(uint32, tag = "2")]
    name: u32,
    #[prost(uint32, tag = "4")]
    file: u32,
    #[prost(int64, tag = "5")]
    start_line: i64,
}

/// A line of a frame. pprof's ids start at 1.
fn location((id, (frame, line)): (u32, (FrameId, i64))) -> Location {
    Location { id, mapping: 1, lines: vec![Line { function: frame + 1, line }] }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut strings: Interner<String> = Interner::default();
    strings.intern("");
    let (kind, unit) =
        if profile.unit() == "bytes" { ("space", "bytes") } else { ("samples", "count") };
    let sample_types = vec![ValueType { kind: strings.intern(kind), unit: strings.intern(unit) }];
    let functions = (1..).zip(&profile.frames).map(|(id, frame)| Function {
        id,
        name: strings.intern(&frame.name),
        file: strings.intern(&frame.path),
        start_line: frame.line.unwrap_or(0),
    });
    let functions = functions.collect();
    let mut first_lines = Lines::default();
    let lines = profile.lines.as_ref().unwrap_or_else(|| {
        first_lines.absorb(&profile.stacks, |id| Some((id, profile.frame(id).line.unwrap_or(0))));
        &first_lines
    });
    let mut places: Interner<(FrameId, i64)> = Interner::default();
    let samples = lines.sampled().map(|(node, samples)| Sample {
        locations: lines.upwards(node).map(|step| places.intern(&step) + 1).collect(),
        values: vec![samples],
    });
    let samples = samples.collect();
    let document = Document {
        sample_types,
        samples,
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: (1..).zip(places.into_values()).map(location).collect(),
        functions,
        strings: strings.into_values(),
    };
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&document.encode_to_vec())?;
    packed.finish().map(|_| ())
}
