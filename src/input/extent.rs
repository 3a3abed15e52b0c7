//! Writes and reads the length of a recorded dump's frames, without which a file that is cut
//! between two of them would pass for whole.
//!
//! It stands before them, in a skippable frame that other zstd tools pass over: eight bytes, least
//! significant first. Dumps of version 1 have none.

use std::io::{self, Read, Write};

use super::decode::{CutFlag, Stream, peek};

/// The skippable frame's magic number and length.
const PREFIX: [u8; 8] = [0x5C, 0x2A, 0x4D, 0x18, 8, 0, 0, 0];
const EXTENT_BYTES: usize = PREFIX.len() + size_of::<u64>();

pub fn write_extent(out: &mut dyn Write, length: u64) -> io::Result<()> {
    out.write_all([PREFIX, length.to_le_bytes()].as_flattened())
}

/// Takes the length off the front of `stream`, if it has one. The stream that is returned raises
/// `cut` if it ends sooner.
pub(super) fn take(stream: Stream, cut: &CutFlag) -> io::Result<Stream> {
    let (head, mut stream) = peek(stream, EXTENT_BYTES)?;
    let Some(length) = head.strip_prefix(&PREFIX).and_then(|rest| rest.first_chunk()) else {
        return Ok(stream);
    };
    stream.read_exact(&mut [0; EXTENT_BYTES])?;
    Ok(Box::new(Measured { stream, left: u64::from_le_bytes(*length), cut: cut.clone() }))
}

struct Measured {
    stream: Stream,
    left: u64,
    cut: CutFlag,
}

impl Read for Measured {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.stream.read(buffer)?;
        self.left = self.left.saturating_sub(count as u64);
        self.cut.raise_if(count == 0 && !buffer.is_empty() && self.left > 0);
        Ok(count)
    }
}
