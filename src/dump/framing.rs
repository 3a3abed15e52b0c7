//! Where records start. The answer depends only on nearby bytes, so threads can enter a file anywhere.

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
    pub fn detect(head: &[u8]) -> Self {
        let starts = |layout: Self| {
            std::iter::successors(layout.next_start(head, 0), move |start| {
                layout.next_start(head, start + 1)
            })
        };
        let is_record = |&start: &usize| {
            let object =
                &head[start..Self::Loose.next_start(head, start + 1).unwrap_or(head.len())];
            [&b"\"address\""[..], b"\"ROOT\""]
                .iter()
                .any(|key| memchr::memmem::find(object, key).is_some())
        };
        let by_ruby = starts(Self::Lines).filter(|&start| is_ruby_spelling(&head[start..])).count();
        if 2 * by_ruby >= starts(Self::Loose).filter(is_record).count() {
            Self::Lines
        } else {
            Self::Loose
        }
    }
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
