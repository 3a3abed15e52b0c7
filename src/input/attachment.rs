//! Writes and reads the attachment of a recorded dump: the names that the recorder saved with it.
//! It stands first in the file, compressed, in a skippable frame that other zstd tools pass over.

use std::io::{self, Read, Write};

const MAGIC: [u8; 4] = [0x5E, 0x2A, 0x4D, 0x18];
const TAG: &[u8] = b"heapscope";
pub(super) const HEADER_BYTES: usize = MAGIC.len() + 4 + TAG.len();
/// The names of a very large application take a hundredth of this.
const MAX_BYTES: u64 = 1 << 30;

pub fn write_attachment(out: &mut dyn Write, content: &[u8]) -> io::Result<()> {
    let packed = zstd::encode_all(content, 0)?;
    let length = u32::try_from(TAG.len() + packed.len()).map_err(io::Error::other)?;
    out.write_all(&[&MAGIC[..], &length.to_le_bytes(), TAG, &packed].concat())
}

/// Takes the attachment off the front of `stream`, if its first bytes, `head`, show that it has one.
pub(super) fn take(head: &[u8], stream: &mut dyn Read) -> io::Result<Option<Vec<u8>>> {
    let Some((length, TAG)) = head.strip_prefix(&MAGIC).and_then(|rest| rest.split_first_chunk())
    else {
        return Ok(None);
    };
    stream.read_exact(&mut [0; HEADER_BYTES])?;
    let mut frame =
        stream.take(u64::from(u32::from_le_bytes(*length)).saturating_sub(TAG.len() as u64));
    let mut content = Vec::new();
    let read = zstd::Decoder::new(&mut frame)?.take(MAX_BYTES).read_to_end(&mut content);
    read.map_err(|error| io::Error::other(format!("the names at its start are damaged ({error}); copy the file again from where it was made")))?;
    if content.len() as u64 == MAX_BYTES {
        return Err(io::Error::other(
            "the names at its start are over 1 GiB; `zstd -d` gives the dump without them",
        ));
    }
    io::copy(&mut frame, &mut io::sink()).map(|_| Some(content))
}
