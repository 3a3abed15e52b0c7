//! Decodes the strings in a dump, which Ruby escapes or not depending on the key and its version.

use std::borrow::Cow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Text<'a> {
    /// Between the quotes of Ruby's own spelling.
    AsWritten(&'a [u8]),
    Decoded(&'a [u8]),
}

impl<'a> Text<'a> {
    /// The string itself. Text that is no valid escaped string was written raw.
    #[inline]
    pub fn bytes(self) -> Cow<'a, [u8]> {
        match self {
            Self::AsWritten(bytes) if bytes.contains(&b'\\') => {
                unescape(bytes).map_or(Cow::Borrowed(bytes), Cow::Owned)
            }
            Self::AsWritten(bytes) | Self::Decoded(bytes) => Cow::Borrowed(bytes),
        }
    }

    pub fn to_lossy_string(self) -> String {
        String::from_utf8_lossy(&self.bytes()).into_owned()
    }
}

fn unescape(mut rest: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::with_capacity(rest.len());
    while let Some(stop) = memchr::memchr2(b'\\', b'"', rest) {
        plain.extend_from_slice(&rest[..stop]);
        let [b'\\', letter, after @ ..] = &rest[stop..] else { return None };
        rest = after;
        let character = match letter {
            b'"' | b'\\' | b'/' => char::from(*letter),
            b'n' => '\n',
            b't' => '\t',
            b'r' => '\r',
            b'b' => '\x08',
            b'f' => '\x0C',
            b'u' => unicode_escape(&mut rest)?,
            _ => return None,
        };
        plain.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    plain.extend_from_slice(rest);
    Some(plain)
}

fn unicode_escape(rest: &mut &[u8]) -> Option<char> {
    let (digits, after) = rest.split_at_checked(4)?;
    *rest = after;
    let digits = std::str::from_utf8(digits).ok()?;
    let code = u32::from_str_radix(digits, 16).ok()?;
    if code == 0xFF && rest.first() == Some(&0) {
        // For each byte that is not ASCII, Ruby 3.1.2 writes this, a NUL and five stale bytes.
        *rest = rest.get(6..).unwrap_or_default();
        return Some(char::REPLACEMENT_CHARACTER);
    }
    // Only control bytes are escaped, so these are the decimal numbers that Ruby up to 2.7 wrote.
    let code = if (0x20..=0x31).contains(&code) { digits.parse().unwrap_or(code) } else { code };
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}
