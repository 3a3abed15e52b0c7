//! Gives the scanner its byte-level steps: a cursor that takes expected text off either end of a slice.

use super::hex::{HIGH_BITS, ONES, twelve_digits};
use super::record::Address;

#[derive(Clone, Copy)]
pub struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn eat<const N: usize>(&mut self, literal: &[u8; N]) -> bool {
        match self.0.split_first_chunk::<N>() {
            Some((start, rest)) if start == literal => self.0 = rest,
            _ => return false,
        }
        true
    }

    #[inline(always)]
    pub fn eat_back<const N: usize>(&mut self, literal: &[u8; N]) -> bool {
        match self.0.split_last_chunk::<N>() {
            Some((rest, end)) if end == literal => self.0 = rest,
            _ => return false,
        }
        true
    }

    #[inline(always)]
    pub fn expect<const N: usize>(&mut self, literal: &[u8; N]) -> Option<()> {
        self.eat(literal).then_some(())
    }

    /// Takes `length` bytes and drops the quote after them.
    #[inline(always)]
    pub fn take_quoted(&mut self, length: usize) -> &'a [u8] {
        let taken = &self.0[..length];
        self.0 = &self.0[length + 1..];
        taken
    }

    /// Takes the text up to the next quote. That is usually near, so eight bytes are tested at a
    /// time in place of a call to memchr.
    #[inline(always)]
    pub fn word(&mut self) -> Option<&'a [u8]> {
        let mut offset = 0;
        while let Some(bytes) = self.0[offset..].first_chunk::<8>() {
            let others = u64::from_le_bytes(*bytes) ^ (u64::from(b'"') * ONES);
            let quotes = others.wrapping_sub(ONES) & !others & HIGH_BITS;
            if quotes != 0 {
                return Some(self.take_quoted(offset + quotes.trailing_zeros() as usize / 8));
            }
            offset += 8;
        }
        let length = offset + self.0[offset..].iter().position(|&byte| byte == b'"')?;
        Some(self.take_quoted(length))
    }

    /// Up to the next quote that is not escaped.
    #[inline]
    pub fn escaped_string(&mut self) -> Option<&'a [u8]> {
        let mut offset = 0;
        loop {
            offset += memchr::memchr2(b'"', b'\\', self.0.get(offset..)?)?;
            if self.0[offset] == b'"' {
                return Some(self.take_quoted(offset));
            }
            offset += 2;
        }
    }

    /// An address and its closing quote.
    #[inline(always)]
    pub fn address(&mut self) -> Option<Address> {
        // Twelve digits is what a 64-bit Linux process nearly always has.
        if let Some(text @ [b'0', b'x', .., b'"', _]) = self.0.first_chunk::<16>()
            && let Some(address) = twelve_digits(text)
        {
            self.take_quoted(14);
            return Some(Address(address));
        }
        Address::parse(self.word()?)
    }

    #[inline(always)]
    pub fn number(&mut self) -> Option<u64> {
        let (mut value, mut length) = (0u64, 0);
        while let Some(digit @ b'0'..=b'9') = self.0.get(length) {
            value = value.checked_mul(10)?.checked_add(u64::from(digit - b'0'))?;
            length += 1;
        }
        self.0 = &self.0[length..];
        (length > 0).then_some(value)
    }

    /// Takes `key` and a number off the right end, or leaves the cursor as it is.
    #[inline(always)]
    pub fn number_back<const N: usize>(&mut self, key: &[u8; N]) -> Option<u64> {
        let mut rest = *self;
        let (mut value, mut scale) = (0, 1);
        while let [before @ .., digit @ b'0'..=b'9'] = rest.0
            && scale < 10u64.pow(18)
        {
            value += u64::from(digit - b'0') * scale;
            scale *= 10;
            rest.0 = before;
        }
        (scale > 1 && rest.eat_back(key)).then(|| {
            *self = rest;
            value
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_in_any_place_of_an_address_reads_as_std_reads_it() {
        for place in 2..14 {
            for byte in (0..=255).filter(|byte| !b"\"+".contains(byte)) {
                let mut text = *b"0x7f09a5c3e1d8\",";
                text[place] = byte;
                let digits = std::str::from_utf8(&text[2..14]).ok();
                let expected = digits.and_then(|digits| u64::from_str_radix(digits, 16).ok());
                // Only with a byte after the quote is there room for the fast path.
                for text in [&text[..15], &text] {
                    assert_eq!(Cursor(text).address(), expected.map(Address), "{byte} at {place}");
                }
            }
        }
    }
}
