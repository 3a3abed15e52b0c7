//! Checks and converts the twelve lower-case digits after the `0x` of an address, all at once.

#[cfg(not(target_arch = "x86_64"))]
pub use portable::twelve_digits;
#[cfg(target_arch = "x86_64")]
pub use vector::twelve_digits;

/// A word with 1 in each of its bytes. Multiplying by it repeats a byte eight times.
pub const ONES: u64 = u64::from_ne_bytes([1; 8]);
pub const HIGH_BITS: u64 = 0x80 * ONES;

#[cfg(target_arch = "x86_64")]
mod vector {
    use std::arch::x86_64::*;

    #[inline(always)]
    #[expect(unsafe_code, reason = "`top` takes 4% less time than with the portable code")]
    pub fn twelve_digits(text: &[u8; 16]) -> Option<u64> {
        // SAFETY: every x86-64 processor has SSE2.
        unsafe { with_sse2(u128::from_le_bytes(*text)) }
    }

    #[inline]
    #[target_feature(enable = "sse2")]
    fn with_sse2(text: u128) -> Option<u64> {
        const DIGIT_LANES: i32 = 0xFFF << 2;
        let text = _mm_set_epi64x((text >> 64) as i64, text as i64);
        let between = |first: u8, last: u8| {
            let offsets = _mm_sub_epi8(text, _mm_set1_epi8(first as i8));
            _mm_cmpeq_epi8(_mm_min_epu8(offsets, _mm_set1_epi8((last - first) as i8)), offsets)
        };
        let letters = between(b'a', b'f');
        let valid = _mm_movemask_epi8(_mm_or_si128(between(b'0', b'9'), letters));
        if valid & DIGIT_LANES != DIGIT_LANES {
            return None;
        }
        let low_bits = _mm_and_si128(text, _mm_set1_epi8(0x0F));
        let nibbles = _mm_add_epi8(low_bits, _mm_and_si128(letters, _mm_set1_epi8(9)));
        let pairs = _mm_or_si128(_mm_slli_epi16::<4>(nibbles), _mm_srli_epi16::<8>(nibbles));
        let pairs = _mm_and_si128(pairs, _mm_set1_epi16(0xFF));
        let bytes = _mm_cvtsi128_si64(_mm_packus_epi16(pairs, pairs)) as u64;
        Some(bytes.swap_bytes() << 8 >> 16)
    }
}

#[cfg(any(test, not(target_arch = "x86_64")))]
mod portable {
    use super::{HIGH_BITS, ONES};

    #[inline(always)]
    pub fn twelve_digits(text: &[u8; 16]) -> Option<u64> {
        Some(eight_digits(&text[2..])? << 16 | eight_digits(&text[6..])?)
    }

    #[inline(always)]
    fn eight_digits(text: &[u8]) -> Option<u64> {
        let word = u64::from_be_bytes(*text.first_chunk()?);
        let at_least = |byte: u8| word.wrapping_add(u64::from(0x80 - byte) * ONES);
        let digits = at_least(b'0') & !at_least(b'9' + 1);
        let letters = at_least(b'a') & !at_least(b'f' + 1);
        if (digits | letters) & !word & HIGH_BITS != HIGH_BITS {
            return None;
        }
        let nibbles = (word & (0x0F * ONES)) + (word >> 6 & ONES) * 9;
        let bytes = (nibbles | nibbles >> 4) & 0x00FF_00FF_00FF_00FF;
        let pairs = (bytes | bytes >> 8) & 0x0000_FFFF_0000_FFFF;
        Some((pairs | pairs >> 16) & 0xFFFF_FFFF)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_byte_in_any_place_reads_as_std_reads_it() {
        for (place, byte) in (2..16).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut text = *b"0x7f09a5c3e1d8\",";
            text[place] = byte;
            let expected = std::str::from_utf8(&text[2..14])
                .ok()
                .filter(|digits| !digits.contains(|it: char| it == '+' || it.is_uppercase()))
                .and_then(|digits| u64::from_str_radix(digits, 16).ok());
            assert_eq!(twelve_digits(&text), expected, "{byte} at {place}");
            assert_eq!(portable::twelve_digits(&text), expected, "{byte} at {place}");
        }
    }
}
