//! `GC.stat` as `p`, `pp`, `to_json` or a logger writes it: `:count=>5`, `count: 5`, `"count":5`, `count=5`.

use super::{GcLog, LineReader, Sample, setter};

#[derive(Default)]
pub struct StatLines {
    sample: Sample,
    seen: Vec<String>,
    causes: [Option<String>; 2],
    has_brace: bool,
}

impl StatLines {
    fn end_sample(&mut self, log: &mut GcLog) {
        let Self { sample, causes: [cause, major_cause], .. } = std::mem::take(self);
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
        let is_word = |character: char| character.is_ascii_alphanumeric() || character == '_';
        let opens_hash = text.contains('{');
        if opens_hash || !self.has_brace && text.contains("heap_live_") && text.contains("count") {
            self.end_sample(log);
            self.has_brace = opens_hash;
        }
        let mut rest = text;
        while let Some(start) = rest.find(is_word) {
            let (key, after) = rest[start..]
                .split_at(rest[start..].find(|it| !is_word(it)).unwrap_or(rest.len() - start));
            rest = after;
            let Some(value) =
                after.trim_start_matches(['"', '\\', '\'', ' ']).strip_prefix([':', '='])
            else {
                continue;
            };
            let value =
                value.trim_start_matches(|it: char| it.is_whitespace() || ">:\"\\".contains(it));
            let value = &value[..value.find(|it| !is_word(it)).unwrap_or(value.len())];
            if let Some(index) = ["gc_by", "major_by"].iter().position(|&name| name == key) {
                self.causes[index] = Some(value.to_owned());
            } else if let Some((set, value)) = setter(key).zip(value.parse().ok()) {
                // Within one Hash, a repeat means that a logger put a `time` of its own before it.
                if !self.has_brace && self.seen.iter().any(|seen| seen == key) {
                    self.end_sample(log);
                }
                if !self.seen.iter().any(|seen| seen == key) {
                    self.seen.push(key.to_owned());
                }
                set(&mut self.sample, value);
            }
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
