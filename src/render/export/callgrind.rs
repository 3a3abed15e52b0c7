//! Writes a profile in the Callgrind format, for KCachegrind and `callgrind_annotate`.

use std::io::{self, Write};

use crate::profile::{FrameId, Profile, Weight};
use crate::render::escape::printable;

pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    let (calls, lines) = (profile.calls(), profile.line_counts().unwrap_or_default());
    let total: u64 = profile.frames.iter().map(|frame| frame.counts.own).sum();
    let event = match profile.weight {
        Weight::Samples => "Samples",
        Weight::Bytes => "Bytes",
        Weight::Nanoseconds => "Nanoseconds",
    };
    writeln!(
        out,
        "# callgrind format\nversion: 1\ncreator: heapscope\npositions: line\nevents: {event}\nsummary: {total}"
    )?;
    let first_line = |id: FrameId| profile.frame(id).line.unwrap_or(0).max(0);
    for (id, frame) in (0..).zip(&profile.frames).filter(|(_, frame)| frame.counts.total > 0) {
        let [file, function] = names(profile, id);
        writeln!(out, "\nfl={file}\nfn={function}")?;
        let mut left = frame.counts.own;
        for (&(_, line), counts) in lines.range((id, 1)..=(id, i64::MAX)) {
            if let own @ 1.. = counts.own.min(left) {
                writeln!(out, "{line} {own}")?;
                left -= own;
            }
        }
        writeln!(out, "{} {left}", first_line(id))?;
        for (&(_, callee), samples) in
            calls.range((id, 0)..=(id, FrameId::MAX)).filter(|(call, _)| call.1 != id)
        {
            let [file, function] = names(profile, callee);
            writeln!(out, "cfl={file}\ncfn={function}")?;
            writeln!(out, "calls={samples} {}\n{} {samples}", first_line(callee), first_line(id))?;
        }
    }
    writeln!(out, "\ntotals: {total}")
}

/// A frame's file and function. Each gets a number in brackets first, since a name that itself
/// begins with a bracket would otherwise be read as such a number.
fn names(profile: &Profile, id: FrameId) -> [String; 2] {
    let frame = profile.frame(id);
    [if frame.path.is_empty() { "???" } else { &frame.path }, &frame.name]
        .map(|name| format!("({}) {}", id + 1, printable(name)))
}
