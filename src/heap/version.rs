//! Which Ruby wrote a dump: from `RUBY_DESCRIPTION` if it is there, else from the keys in use.

use memchr::memmem;

use crate::dump::{Address, Record, RecordType, Text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RubyVersion {
    /// The oldest major and minor version that writes what was seen.
    by_keys: (u8, u8),
    /// The application may hold look-alikes, so boot-time strings win, then the lowest address.
    description: Option<((bool, Address), String)>,
}

impl RubyVersion {
    #[inline(always)]
    pub(super) fn observe(&mut self, record: &Record<'_>) {
        match (record.record_type, record.value) {
            (RecordType::String, Some(Text::AsWritten(text) | Text::Decoded(text)))
                if text.starts_with(b"ruby ") =>
            {
                self.consider_description(record, text);
            }
            (RecordType::Imemo | RecordType::Data | RecordType::Class, _) => {
                self.consider_keys(record)
            }
            _ if record.slot_size.is_some() => self.by_keys = self.by_keys.max((3, 2)),
            _ => {}
        }
    }

    #[cold]
    fn consider_description(&mut self, record: &Record<'_>, text: &[u8]) {
        let text = String::from_utf8_lossy(text);
        if number_in(&text).and_then(major_minor).is_some()
            && text.contains(" (")
            && text.ends_with(']')
        {
            let description =
                Some(((record.generation.is_some(), record.address), text.into_owned()));
            self.absorb(Self { description, ..Self::default() });
        }
    }

    #[cold]
    fn consider_keys(&mut self, record: &Record<'_>) {
        // These keys come near the ends, and a record's references can run to megabytes.
        let near_ends = [
            &record.text[..record.text.len().min(200)],
            &record.text[record.text.len().saturating_sub(120)..],
        ];
        let has_key = |key: &[u8]| near_ends.iter().any(|text| memmem::find(text, key).is_some());
        let seen = match (record.record_type, record.subtype) {
            (RecordType::Class | RecordType::Data, _) | (_, b"callcache")
                if has_key(b"\"age\":") =>
            {
                (4, 0)
            }
            (_, b"VM/pin_array_list") => (3, 4),
            (_, b"callcache") if self.by_keys < (3, 3) && has_key(b"\"called_id\":") => (3, 3),
            _ if record.slot_size.is_some() => (3, 2),
            _ if record.superclass != Address::NONE => (3, 1),
            (RecordType::Imemo, [_, ..]) => (2, 5),
            _ => (2, 1),
        };
        self.by_keys = self.by_keys.max(seen);
    }

    pub(super) fn absorb(&mut self, other: Self) {
        self.by_keys = self.by_keys.max(other.by_keys);
        self.description = self.description.take().into_iter().chain(other.description).min();
    }

    /// Such as `ruby 3.4.8 (2025-12-17 revision 995b59f666) +PRISM [x86_64-linux]`.
    pub fn description(&self) -> Option<&str> {
        self.description.as_ref().map(|(_, text)| text.as_str())
    }

    /// Such as `3.4.8`.
    pub fn number(&self) -> Option<&str> {
        number_in(self.description()?)
    }

    /// The major and minor version; without a description, the oldest that is possible.
    pub fn at_least(&self) -> (u8, u8) {
        self.number().and_then(major_minor).unwrap_or(self.by_keys.max((2, 1)))
    }
}

fn number_in(description: &str) -> Option<&str> {
    description
        .strip_prefix("ruby ")?
        .split(|next: char| !next.is_ascii_digit() && next != '.')
        .next()
}

fn major_minor(number: &str) -> Option<(u8, u8)> {
    let mut parts = number.split('.').map(str::parse);
    Some((parts.next()?.ok()?, parts.next()?.ok()?))
}
