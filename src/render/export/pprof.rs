//! Writes a profile as pprof's gzipped protocol buffer.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;

use crate::heap::Interner;
use crate::profile::pprof_messages::{
    Document, Function, Line, Location, Mapping, Sample, ValueType,
};
use crate::profile::{FrameId, Profile, Weight};

/// A line of a frame. pprof's ids start at 1.
fn location((id, (frame, line)): (u64, (FrameId, i64))) -> Location {
    let lines = vec![Line { function: u64::from(frame) + 1, line }];
    Location { id, mapping: 1, address: 0, lines }
}

fn value_type(strings: &mut Interner<String>, kind: &str, unit: &str) -> ValueType {
    ValueType { kind: strings.intern(kind), unit: strings.intern(unit) }
}

/// What is counted, and its unit.
fn sample_type(profile: &Profile) -> (&str, &'static str) {
    match profile.weight {
        Weight::Samples => ("samples", "count"),
        Weight::Bytes => ("space", "bytes"),
        Weight::Nanoseconds => (profile.mode.as_deref().unwrap_or("time"), "nanoseconds"),
    }
}

/// What one sample stands for: of what, how much, and in which unit.
fn period(profile: &Profile) -> Option<(&str, u64, &'static str)> {
    match profile.mode.as_deref().filter(|_| profile.weight == Weight::Samples)? {
        "object" => Some(("objects", profile.interval.unwrap_or(0), "count")),
        mode => Some((mode, profile.sample_nanos.unwrap_or(0.0) as u64, "nanoseconds")),
    }
}

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let mut strings: Interner<String> = Interner::default();
    strings.intern("");
    let ((kind, unit), period) = (sample_type(profile), period(profile));
    let sample_types = vec![value_type(&mut strings, kind, unit)];
    let period_type = period.map(|(kind, _, unit)| value_type(&mut strings, kind, unit));
    let functions = (1..).zip(&profile.frames).map(|(id, frame)| Function {
        id,
        name: strings.intern(&frame.name),
        file: strings.intern(&frame.path),
        start_line: frame.line.unwrap_or(0),
    });
    let functions = functions.collect();
    let lines = profile.stacks_with_lines();
    let mut places: Interner<(FrameId, i64)> = Interner::default();
    let samples = lines.sampled().chain(profile.frameless()).map(|(node, samples)| Sample {
        locations: lines.upwards(node).map(|step| u64::from(places.intern(&step)) + 1).collect(),
        values: vec![samples as i64],
        labels: Vec::new(),
    });
    let samples = samples.collect();
    let document = Document {
        sample_types,
        samples,
        mappings: vec![Mapping { id: 1, has_functions: true }],
        locations: (1..).zip(places.into_values()).map(location).collect(),
        functions,
        strings: strings.into_values().into_iter().map(String::into_bytes).collect(),
        period_type,
        period: period.map_or(0, |(_, amount, _)| amount),
        default_sample_type: 0,
    };
    let mut packed = GzEncoder::new(out, Compression::default());
    packed.write_all(&document.encode_to_vec())?;
    packed.finish().map(|_| ())
}
