//! Finds where a dump's records start. That depends only on nearby bytes, so a thread can begin
//! anywhere in a file.

use memchr::memmem;

use super::scanner::is_ruby_spelling;
use crate::input::{BOUNDARY_CONTEXT, Framing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// As Ruby writes it: a record starts a line. Raw text in it may hold anything else.
    Lines,
    /// Saved again by another tool: a record is any JSON object that is not the value of a key.
    Loose,
}

impl Layout {
    /// `Lines` if at least half of the records in `head` are spelled as Ruby spells them.
    pub fn detect(head: &[u8]) -> Self {
        let by_ruby = Self::Lines.starts(head).filter(|&at| is_ruby_spelling(&head[at..])).count();
        let all = Self::Loose.starts(head).filter(|&at| is_record(head, at)).count();
        if 2 * by_ruby >= all { Self::Lines } else { Self::Loose }
    }

    fn starts(self, bytes: &[u8]) -> impl Iterator<Item = usize> {
        std::iter::successors(self.next_start(bytes, 0), move |at| self.next_start(bytes, at + 1))
    }
}

/// Whether the JSON object at `start` is a record, and not some line of a structured log.
fn is_record(bytes: &[u8], start: usize) -> bool {
    let object = &bytes[start..Layout::Loose.next_start(bytes, start + 1).unwrap_or(bytes.len())];
    ["\"address\"", "\"ROOT\""].iter().any(|key| memmem::find(object, key.as_bytes()).is_some())
}

impl Framing for Layout {
    fn next_start(&self, bytes: &[u8], from: usize) -> Option<usize> {
        let mut braces = memchr::memchr_iter(b'{', bytes.get(from..)?).map(|offset| from + offset);
        match self {
            Self::Lines => braces.find(|&brace| starts_ruby_line(bytes, brace)),
            Self::Loose => braces.find(|&brace| starts_json_object(bytes, brace)),
        }
    }
}

fn starts_ruby_line(bytes: &[u8], brace: usize) -> bool {
    let rest = &bytes[brace..];
    (brace == 0 || bytes[brace - 1] == b'\n')
        && (rest.starts_with(b"{\"address\":\"") || rest.starts_with(b"{\"type\":\"ROOT\""))
}

/// Inside a JSON string a bare quote cannot be followed by a letter, so this never matches there.
fn starts_json_object(bytes: &[u8], brace: usize) -> bool {
    let after = &bytes[brace + 1..bytes.len().min(brace + BOUNDARY_CONTEXT)];
    let before = bytes[brace.saturating_sub(BOUNDARY_CONTEXT)..brace].trim_ascii_end();
    let is_value =
        before.strip_suffix(b":").is_some_and(|key| key.trim_ascii_end().ends_with(b"\""));
    !is_value
        && matches!(after.trim_ascii_start(), [b'"', b'a'..=b'z' | b'A'..=b'Z' | b'_' | b'@', ..])
}
