//! Recognises pprof's protocol buffer, which has no magic number.

/// Whether `head` is a run of `profile.proto`'s fields, of which the last may be cut off.
pub fn is_pprof(mut head: &[u8]) -> bool {
    let mut has_message = false;
    while let Some((&key, rest)) = head.split_first() {
        head = rest;
        let Some(value) = varint(&mut head) else { break };
        match (key >> 3, key & 7) {
            (7..=10 | 12..=15, 0) => {}
            (field @ (1..=6 | 11 | 13), 2) => {
                // A sample type, a sample, a location or a function starts with its own field 1.
                has_message |= field <= 5 && matches!(head.first(), Some(0x08));
                has_message |= field == 2 && matches!(head.first(), Some(0x0A));
                head = usize::try_from(value).ok().and_then(|it| head.get(it..)).unwrap_or(&[]);
            }
            _ => return false,
        }
    }
    has_message
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = 1 + bytes.iter().take(10).position(|byte| byte & 0x80 == 0)?;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |value, byte| value << 7 | u64::from(byte & 0x7F)))
}
