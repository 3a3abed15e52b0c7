//! Writes a profile in speedscope's own file format.

use std::io::{self, Write};

use serde_json::{Value, json};

use crate::profile::{Frame, Profile};

/// Samples are in the order of time if the profile has a timeline. They are written one by one,
/// since their stacks can take far more memory than the profile.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let frame = |frame: &Frame| {
        let mut keys = json!({"name": frame.name, "file": frame.path});
        frame.line.into_iter().for_each(|line| keys["line"] = line.into());
        keys
    };
    let summed: Vec<_> = profile.stacks.sampled().collect();
    let records =
        || profile.timeline.as_ref().unwrap_or(&summed).iter().filter(|record| record.0 != 0);
    let weights: Vec<u64> = records().map(|record| record.1).collect();
    write!(
        out,
        r#"{{"$schema":"https://www.speedscope.app/file-format-schema.json","exporter":"heapscope","shared":{{"frames":{}}},"profiles":[{{"type":"sampled","name":{},"unit":"{}","startValue":0,"endValue":{},"weights":{},"samples":["#,
        profile.frames.iter().map(frame).collect::<Value>(),
        json!(profile.mode_in_words()),
        if profile.unit() == "bytes" { "bytes" } else { "none" },
        weights.iter().sum::<u64>(),
        json!(weights),
    )?;
    for (index, &(node, _)) in records().enumerate() {
        out.write_all(if index == 0 { b"" } else { b"," })?;
        serde_json::to_writer(&mut *out, &profile.stacks.steps(node))?;
    }
    out.write_all(b"]}]}\n")
}
