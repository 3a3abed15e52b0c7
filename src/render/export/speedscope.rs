//! Writes a profile in speedscope's own file format.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::{json, to_string};

use crate::profile::{Profile, Weight};

#[derive(Serialize)]
struct Frame<'a> {
    name: &'a str,
    file: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<i64>,
}

/// Samples are in the order of time if the profile has a timeline. They are written one by one,
/// since their stacks can take far more memory than the profile.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frames =
        profile.frames.iter().map(|it| Frame { name: &it.name, file: &it.path, line: it.line });
    let summed: Vec<_> = profile.stacks.sampled().collect();
    let (framed, frameless) = (profile.timeline.as_ref().unwrap_or(&summed), profile.frameless());
    let records = || framed.iter().filter(|record| record.0 != 0).chain(&frameless);
    let weights: Vec<u64> = records().map(|record| record.1).collect();
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"heapscope","sampling":{},"shared":{{"frames":{}}},"profiles":[{{"type":"sampled","name":{},"unit":"{}","startValue":0,"endValue":{},"weights":{},"samples":["#,
        json!({"mode": profile.mode, "interval": profile.interval, "sample_nanos": profile.sample_nanos}),
        to_string(&Vec::from_iter(frames))?,
        to_string(&profile.mode_in_words())?,
        if profile.weight == Weight::Samples { "none" } else { profile.unit() },
        weights.iter().sum::<u64>(),
        to_string(&weights)?,
    )?;
    for (index, &(node, _)) in records().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        serde_json::to_writer(&mut *out, &profile.stacks.steps(node))?;
    }
    out.write_all(b"]}]}\n")
}
