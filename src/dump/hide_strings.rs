//! Takes the contents of strings out of a dump as Ruby writes it, before any of it reaches a disk.
//!
//! Each `value` becomes a keyed hash, so sizes and duplicates stay as they are. Unlike `redact`, this
//! needs no whole record at a time, since the recorder shares the application's memory limit and one
//! string can be as big as the heap.

use std::hash::Hasher;
use std::io::{self, Write};

use memchr::memmem::Finder;
use siphasher::sip::SipHasher13;

use super::redact::is_ruby_description;

/// How what stands for a string begins. Sixteen hex digits and a closing bracket follow.
pub const HIDDEN_PREFIX: &str = "(hidden ";
/// Ruby escapes the quotes in a value, so this is never part of one.
const VALUE_START: &[u8] = b"\"value\":\"";
/// More than the description of any Ruby takes.
const KEPT_HEAD_BYTES: usize = 200;

/// Whoever knows it can test guesses, so it is never stored.
#[derive(Clone, Copy)]
pub struct StringKey([u8; 16]);

impl StringKey {
    pub fn random() -> io::Result<Self> {
        let mut key = [0; 16];
        getrandom::fill(&mut key).map_err(io::Error::other)?;
        Ok(Self(key))
    }
}

pub struct StringHider<'a> {
    out: &'a mut dyn Write,
    key: StringKey,
    value_start: Finder<'static>,
    /// The end of the last write, if it may be half of [`VALUE_START`] or of an escape.
    held: Vec<u8>,
    /// The hash so far of the value that is being read.
    hasher: Option<SipHasher13>,
    head: Vec<u8>,
}

impl<'a> StringHider<'a> {
    pub fn new(out: &'a mut dyn Write, key: StringKey) -> Self {
        let (held, head) = (Vec::new(), Vec::new());
        Self { out, key, value_start: Finder::new(VALUE_START), held, hasher: None, head }
    }

    /// A dump that breaks off inside a value ends before it.
    pub fn finish(self) -> io::Result<()> {
        if self.hasher.is_some() { Ok(()) } else { self.out.write_all(&self.held) }
    }

    /// Adds the copy of `text` to `copy`, and gives the end that cannot be judged yet.
    fn convert<'t>(&mut self, mut text: &'t [u8], copy: &mut Vec<u8>) -> &'t [u8] {
        loop {
            let Some(hasher) = &mut self.hasher else {
                let Some(start) = self.value_start.find(text) else {
                    let (certain, rest) =
                        text.split_at(text.len().saturating_sub(VALUE_START.len()));
                    copy.extend_from_slice(certain);
                    return rest;
                };
                copy.extend_from_slice(
                    text.split_off(..start + VALUE_START.len()).unwrap_or_default(),
                );
                self.hasher = Some(SipHasher13::new_with_key(&self.key.0));
                self.head.clear();
                continue;
            };
            let contents = text.split_off(..contents_length(text)).unwrap_or_default();
            hasher.write(contents);
            let room = KEPT_HEAD_BYTES - self.head.len();
            self.head.extend_from_slice(&contents[..contents.len().min(room)]);
            if !text.starts_with(b"\"") {
                return text;
            }
            if self.head.is_empty() || is_ruby_description(&self.head) {
                copy.extend_from_slice(&self.head);
            } else {
                _ = write!(copy, "{HIDDEN_PREFIX}{:016x})", hasher.finish());
            }
            self.hasher = None;
        }
    }
}

/// How much of `text` is before the closing quote, or before an escape that is cut in two.
fn contents_length(text: &[u8]) -> usize {
    let mut length = 0;
    while let Some(found) = memchr::memchr2(b'"', b'\\', &text[length..]) {
        length += found;
        if text[length] == b'"' || length + 1 == text.len() {
            return length;
        }
        length += 2;
    }
    text.len()
}

impl Write for StringHider<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let (mut text, mut copy) = (std::mem::take(&mut self.held), Vec::with_capacity(data.len()));
        text.extend_from_slice(data);
        self.held = self.convert(&text, &mut copy).to_vec();
        self.out.write_all(&copy).map(|()| data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const DESCRIPTION: &str = "ruby 3.4.8 (2025-12-17 revision 995b59f666) +PRISM [x86_64-linux]";

    fn hidden(dump: &str, piece_bytes: usize) -> String {
        let mut out = Vec::new();
        let mut hider = StringHider::new(&mut out, StringKey([7; 16]));
        dump.as_bytes().chunks(piece_bytes).for_each(|piece| hider.write_all(piece).unwrap());
        hider.finish().unwrap();
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn only_values_change_and_equal_ones_stay_equal_however_the_dump_is_cut() {
        let long = "secret ".repeat(100);
        let texts =
            ["secret", "", "a\\", "\"value\":\"secret", "secret", &long, &format!("{long}!")];
        let look_alike = format!("{DESCRIPTION} secret");
        let texts = [&texts[..], &[DESCRIPTION, &look_alike]].concat();
        let records = Vec::from_iter(
            texts.iter().map(|it| json!({"type": "STRING", "value": it, "memsize": 40})),
        );
        let dump = String::from_iter(records.iter().map(|it| format!("{it}\n")));
        let whole = hidden(&dump, dump.len());
        assert!(!whole.contains("secret"), "{whole}");
        (1..40).for_each(|piece_bytes| assert_eq!(hidden(&dump, piece_bytes), whole));

        let copies =
            Vec::from_iter(whole.lines().map(|it| serde_json::from_str::<Value>(it).unwrap()));
        for (index, (record, copy)) in records.iter().zip(&copies).enumerate() {
            assert_eq!(copy["memsize"], 40);
            assert_eq!(copy == record, ["", DESCRIPTION].contains(&texts[index]));
            for (other, other_copy) in records.iter().zip(&copies) {
                assert_eq!(record == other, copy == other_copy);
            }
        }
    }

    #[test]
    fn a_dump_that_ends_inside_a_value_gives_none_of_it_away() {
        assert_eq!(hidden("{\"value\":\"secret\\", 4), "{\"value\":\"");
    }
}
