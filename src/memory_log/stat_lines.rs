//! Reads `GC.stat` as `p`, `pp`, `to_json` or a logger writes it: `:count=>5`, `count: 5`,
//! `"count":5` or `count=5`. One sample can span several lines.

use std::collections::BTreeSet;

use super::{Format, GcLog, LineReader, Sample, setter};

/// The counters can come after any amount of other output, so every log is worth a try.
pub const FORMAT: Format =
    Format { recognises: |_| true, new_reader: || Box::<StatLines>::default() };

/// The sample that is being read.
#[derive(Default)]
struct StatLines {
    sample: Sample,
    /// The keys that it has so far. Outside braces, a repeated key begins the next sample.
    seen: BTreeSet<String>,
    cause: Option<String>,
    major_cause: Option<String>,
    /// Whether it began with `{`, and so ends with `}`.
    has_brace: bool,
}

impl StatLines {
    fn pair(&mut self, key: &str, value: &str, log: &mut GcLog) {
        if key == "gc_by" {
            self.cause = Some(value.to_owned());
        } else if key == "major_by" {
            self.major_cause = Some(value.to_owned());
        } else if let Some((set, value)) = setter(key).zip(value.parse().ok()) {
            // Within one Hash, a repeat means that a logger put a `time` of its own before it.
            if !self.has_brace && self.seen.contains(key) {
                self.end_sample(log);
            }
            self.seen.insert(key.to_owned());
            set(&mut self.sample, value);
        }
    }

    fn end_sample(&mut self, log: &mut GcLog) {
        let Self { sample, cause, major_cause, .. } = std::mem::take(self);
        if sample.live_slots.is_some() {
            if log.samples.last().is_some_and(|last| last.collections < sample.collections) {
                log.note_cause(cause.as_deref(), major_cause.as_deref());
            }
            log.samples.push(sample);
        }
    }
}

impl LineReader for StatLines {
    fn line(&mut self, text: &str, is_whole: bool, log: &mut GcLog) -> bool {
        let opens_hash = text.contains('{');
        if opens_hash || !self.has_brace && text.contains("heap_live_") && text.contains("count") {
            self.end_sample(log);
            self.has_brace = opens_hash;
        }
        let mut rest = text;
        while let Some(start) = rest.find(is_word) {
            let (key, after) = split_word(&rest[start..]);
            let gap = after.trim_start_matches(['"', '\\', '\'', ' ']);
            if let Some(value) = gap.strip_prefix([':', '=']) {
                let is_padding = |it: char| it.is_whitespace() || ">:\"\\".contains(it);
                self.pair(key, split_word(value.trim_start_matches(is_padding)).0, log);
            }
            rest = after;
        }
        let is_cut = self.has_brace && !is_whole && !text.contains('}') && !self.seen.is_empty();
        if is_cut {
            *self = Self::default();
        } else if text.contains('}') {
            self.end_sample(log);
        }
        !is_cut
    }

    fn finish(&mut self, log: &mut GcLog) {
        self.end_sample(log);
    }
}

fn is_word(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

/// The word that `text` begins with, and the rest.
fn split_word(text: &str) -> (&str, &str) {
    text.split_at(text.find(|it| !is_word(it)).unwrap_or(text.len()))
}
