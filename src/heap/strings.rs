//! The contents of strings and symbols, loaded only when a command is asked to show them.

use std::hash::{DefaultHasher, Hasher};

use super::ids::{Id, ObjectId};
use crate::dump::{Record, RecordType};

/// More than any report shows. Longer strings are told apart by a hash of the whole.
const KEPT_BYTES: usize = 1024;

const WHOLE: u8 = 0;
const SHORTENED: u8 = 1;

/// Object `i` has `bytes[ends[i - 1]..ends[i]]`: nothing, or a tag, a hash if shortened, and text.
#[derive(Default)]
pub struct Strings {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

/// Equal exactly when the strings are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StringValue<'a>(&'a [u8]);

impl StringValue<'_> {
    pub fn text(self) -> String {
        match self.0 {
            [SHORTENED, rest @ ..] => {
                format!("{}…", String::from_utf8_lossy(&rest[size_of::<u64>()..]))
            }
            whole => String::from_utf8_lossy(&whole[1..]).into_owned(),
        }
    }
}

impl Strings {
    /// To be called for every object, in order.
    pub(super) fn push(&mut self, record: &Record<'_>) {
        let has_text = matches!(
            record.record_type,
            RecordType::String | RecordType::Symbol | RecordType::Float
        );
        match record.value.filter(|_| has_text).map(|value| value.bytes()) {
            Some(text) if text.len() > KEPT_BYTES => {
                let mut hasher = DefaultHasher::new();
                hasher.write(&text);
                self.bytes.push(SHORTENED);
                self.bytes.extend(hasher.finish().to_le_bytes());
                self.bytes.extend(&text[..KEPT_BYTES]);
            }
            Some(text) => {
                self.bytes.push(WHOLE);
                self.bytes.extend_from_slice(&text);
            }
            // From 3.2 Ruby leaves out an empty value.
            None if has_text && record.length == Some(0) => self.bytes.push(WHOLE),
            None => {}
        }
        self.ends.push(self.bytes.len());
    }

    pub(super) fn append(&mut self, other: &mut Self) {
        let offset = self.bytes.len();
        self.ends.extend(other.ends.drain(..).map(|end| offset + end));
        self.bytes.append(&mut other.bytes);
    }

    pub(super) fn get(&self, object: ObjectId) -> Option<StringValue<'_>> {
        let end = *self.ends.get(object.index())?;
        let start = object.index().checked_sub(1).map_or(0, |previous| self.ends[previous]);
        (start < end).then(|| StringValue(&self.bytes[start..end]))
    }
}
