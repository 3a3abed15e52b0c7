//! Copies a record without the contents of its string or symbol.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;
use rustc_hash::FxHashMap;
use serde_json::Value;
use siphasher::sip128::SipHasher;

use super::record::{Record, RecordType};
use super::scanner::is_ruby_spelling;
use super::text::Text;

/// Matches Ruby's `RUBY_DESCRIPTION`, tightly enough that no secret fits in it.
const RUBY_DESCRIPTION: &str = r"^ruby \d\.\d{1,2}\.\d{1,2}[a-z\d]{0,10} \(\d{4}-\d\d-\d\d[\dT:Z]{0,10} [a-z_\d]{1,12} [\da-f]{1,12}\)( \+[A-Za-z\[\]]{2,12}){0,4} \[[\w.-]{1,32}\]$";

/// The `value` of these is a name or a number, and not the contents of a string.
const KEPT_VALUES: [RecordType; 5] = [
    RecordType::Class,
    RecordType::Module,
    RecordType::Iclass,
    RecordType::Shape,
    RecordType::Float,
];

pub struct Redactor {
    hasher: SipHasher,
    /// What to write for each path, if paths are to be hidden.
    paths: Option<FxHashMap<String, String>>,
}

impl Redactor {
    /// Whoever knows `key` can test guesses, so it must be random and then forgotten.
    pub fn new(key: &[u8; 16], paths: Option<FxHashMap<String, String>>) -> Self {
        Self { hasher: SipHasher::new_with_key(key), paths }
    }

    /// Appends nothing for a record that is not understood throughout.
    pub fn copy(&self, record: &Record<'_>, out: &mut Vec<u8>) {
        let is_secret = !KEPT_VALUES.contains(&record.record_type);
        let value =
            record.value.filter(|_| is_secret).and_then(|value| self.stand_in(&value.bytes()));
        let file = self.paths.as_ref().zip(record.file).map(|(paths, file)| {
            paths.get(&*String::from_utf8_lossy(file)).map_or("", String::as_str)
        });
        if record.is_garbled || has_swallowed_another(record) || has_foreign_flags(record) {
            return;
        }
        // Ruby's own spelling is edited in place. Anything else is parsed and written again.
        let file_place = record.file.and_then(|it| place(record, it));
        let can_edit_file = || is_ruby_spelling(record.text) && file_place.is_some();
        let value_place = match record.value {
            _ if file.is_some() && !can_edit_file() => return copy_json(record, value, file, out),
            Some(Text::Decoded(_)) => return copy_json(record, value, file, out),
            Some(Text::AsWritten(text)) => place(record, text),
            None => None,
        };
        let changes = [value_place.zip(value), file_place.zip(file.map(str::to_owned))];
        let mut changes = Vec::from_iter(changes.into_iter().flatten());
        let is_over_lines =
            memchr::memchr(b'\n', record.text).is_some() && is_ruby_spelling(record.text);
        if is_over_lines {
            changes.extend(self.names_over_lines(record));
            changes.sort_by_key(|(range, _)| range.start);
            changes.dedup_by_key(|(range, _)| range.start);
        }
        let (start, mut copied) = (out.len(), 0);
        for (range, text) in changes {
            out.extend_from_slice(&record.text[copied.min(range.start)..range.start]);
            out.extend_from_slice(text.as_bytes());
            copied = range.end;
        }
        out.extend_from_slice(&record.text[copied..]);
        if is_over_lines && out[start..].contains(&b'\n') {
            return out.truncate(start);
        }
        out.push(b'\n');
    }

    /// A line of the program's log that lands in a path or a name looks like part of it. So any that
    /// has a line end is hidden like a string's contents.
    fn names_over_lines(&self, record: &Record<'_>) -> Vec<(Range<usize>, String)> {
        let texts = [record.value, record.method].map(|text| match text {
            Some(Text::AsWritten(text)) => Some(text),
            _ => None,
        });
        let names = texts.into_iter().chain([record.file, record.real_class_name]).flatten();
        let broken = names.filter(|name| name.contains(&b'\n'));
        broken.filter_map(|name| place(record, name).zip(self.stand_in(name))).collect()
    }

    /// The hash that replaces `value`, or `None` if it is kept: it is empty, or names Ruby's version.
    fn stand_in(&self, value: &[u8]) -> Option<String> {
        let is_kept = value.is_empty() || is_ruby_description(value);
        (!is_kept).then(|| format!("{:032x}", self.hasher.hash(value).as_u128()))
    }
}

/// That string is kept, since readers tell the version of Ruby by it.
pub(super) fn is_ruby_description(value: &[u8]) -> bool {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(RUBY_DESCRIPTION).ok());
    value.starts_with(b"ruby ")
        && PATTERN.as_ref().is_some_and(|it| it.is_match(&String::from_utf8_lossy(value)))
}

/// A record that breaks off inside raw text, such as its path, runs on into the next one written.
fn has_swallowed_another(record: &Record<'_>) -> bool {
    let next = memchr::memmem::find(&record.text[1..], b"{\"address\":\"");
    next.is_some_and(|start| {
        memchr::memmem::find(&record.text[start..], b", \"value\":\"").is_some()
    })
}

/// No reader looks at the flags, so anything could stand there.
fn has_foreign_flags(record: &Record<'_>) -> bool {
    let is_usual =
        |byte: &u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_\":, }".contains(byte);
    let flags = memchr::memrchr(b'{', record.text).map_or(&[][..], |at| &record.text[at + 1..]);
    record.text.ends_with(b"}}") && is_ruby_spelling(record.text) && !flags.iter().all(is_usual)
}

/// Where `part` lies in the record's text, if it was borrowed from that.
fn place(record: &Record<'_>, part: &[u8]) -> Option<Range<usize>> {
    let start = part.as_ptr().addr().checked_sub(record.text.as_ptr().addr())?;
    Some(start..start + part.len()).filter(|range| range.end <= record.text.len())
}

fn copy_json(record: &Record<'_>, value: Option<String>, file: Option<&str>, out: &mut Vec<u8>) {
    let Ok(Value::Object(mut keys)) = serde_json::from_str(&String::from_utf8_lossy(record.text))
    else {
        return;
    };
    for (key, text) in [("value", value.as_deref()), ("file", file)] {
        text.into_iter().for_each(|text| _ = keys.insert(key.to_owned(), text.into()));
    }
    out.extend_from_slice(format!("{}\n", Value::Object(keys)).as_bytes());
}
