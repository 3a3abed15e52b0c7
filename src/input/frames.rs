//! Writes and reads zstd in frames of whole records, so that every thread can decompress its own.
//!
//! Before each frame stands a skippable one, which other zstd tools pass over. It has the frame's
//! size, that of its content, and the frame's CRC-32, each in four bytes, least significant first.

use std::io::{self, Read, Write};

use zstd::bulk::{Compressor, Decompressor};
use zstd::zstd_safe::{CParameter, DParameter};

use super::decode::{CutFlag, corrupt};
use super::framing::{BOUNDARY_CONTEXT, Framing, MAX_RECORD_BYTES};

/// The skippable frame's magic number and length.
const PREFIX: [u8; 8] = [0x5D, 0x2A, 0x4D, 0x18, 12, 0, 0, 0];
const HEADER_BYTES: usize = PREFIX.len() + 12;
/// Smaller frames compress worse, and larger ones leave the cache before they are parsed.
const FRAME_BYTES: usize = 1 << 20;
const LEVEL: i32 = 3;
/// Fewer and longer matches are quicker to copy.
const SHORTEST_MATCH: u32 = 7;

pub(super) fn begins_with_frame(head: &[u8]) -> bool {
    head.starts_with(&PREFIX)
}

fn crc(bytes: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(bytes);
    crc.sum()
}

/// Gives `write` a stream whose records go to `out` in frames.
pub fn write_frames(
    out: &mut dyn Write,
    framing: &dyn Framing,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut compressor = Compressor::new(LEVEL)?;
    compressor.include_checksum(true)?;
    compressor.set_parameter(CParameter::MinMatch(SHORTEST_MATCH))?;
    let mut writer = FrameWriter { out, framing, compressor, held: Vec::new(), searched: 0 };
    write(&mut writer)?;
    writer.put_frame(writer.held.len())
}

struct FrameWriter<'a> {
    out: &'a mut dyn Write,
    framing: &'a dyn Framing,
    compressor: Compressor<'static>,
    held: Vec<u8>,
    /// No frame can end before this.
    searched: usize,
}

impl FrameWriter<'_> {
    fn put_frame(&mut self, length: usize) -> io::Result<()> {
        let packed = self.compressor.compress(&self.held[..length])?;
        let numbers = [packed.len() as u32, length as u32, crc(&packed)].map(u32::to_le_bytes);
        self.out.write_all(&[&PREFIX, numbers.as_flattened(), &packed].concat())?;
        self.held.drain(..length);
        self.searched = 0;
        Ok(())
    }
}

impl Write for FrameWriter<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let data = &data[..data.len().min(FRAME_BYTES)];
        self.held.extend_from_slice(data);
        match self.framing.next_start(&self.held, self.searched.max(FRAME_BYTES)) {
            Some(start) => self.put_frame(start)?,
            None if self.held.len() > MAX_RECORD_BYTES => self.put_frame(self.held.len())?,
            None => self.searched = self.held.len().saturating_sub(BOUNDARY_CONTEXT),
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// One thread's frame, as it was read and then decompressed.
pub(super) struct Frame {
    decompressor: Decompressor<'static>,
    packed: Vec<u8>,
    content: Vec<u8>,
    /// The size of the content and the CRC; `None` if the frame is cut short.
    promised: Option<(usize, u32)>,
}

impl Frame {
    pub fn new() -> io::Result<Self> {
        let mut decompressor = Decompressor::new()?;
        // The CRC of the frame is enough, and has a twentieth of the bytes to go through.
        decompressor.set_parameter(DParameter::ForceIgnoreChecksum(true))?;
        Ok(Self { decompressor, packed: Vec::new(), content: Vec::new(), promised: None })
    }

    /// False at the end of `stream`.
    pub fn read_next(&mut self, stream: &mut dyn Read, cut: &CutFlag) -> io::Result<bool> {
        self.read_packed(stream, HEADER_BYTES)?;
        let Some((prefix, numbers)) = self.packed.split_first_chunk().filter(|it| it.1.len() == 12)
        else {
            cut.raise_if(!self.packed.is_empty());
            return Ok(false);
        };
        let number = |at: usize| u32::from_le_bytes(numbers.as_chunks().0[at]);
        let (length, promised) = (number(0) as usize, (number(1) as usize, number(2)));
        if *prefix != PREFIX || length.max(promised.0) > 2 * MAX_RECORD_BYTES {
            let problem = "it is corrupt, or another file was appended to it; if `zstd -d` reads it, use what that gives";
            return Err(io::Error::other(problem));
        }
        self.read_packed(stream, length)?;
        self.promised = (self.packed.len() == length).then_some(promised);
        cut.raise_if(self.promised.is_none());
        Ok(true)
    }

    fn read_packed(&mut self, stream: &mut dyn Read, length: usize) -> io::Result<usize> {
        self.packed.clear();
        stream.take(length as u64).read_to_end(&mut self.packed)
    }

    pub fn decompress(&mut self) -> io::Result<&[u8]> {
        self.content.clear();
        let Some((length, promised_crc)) = self.promised else {
            // As far as it goes.
            let decoder = zstd::Decoder::with_buffer(&self.packed[..])?;
            _ = decoder.take(MAX_RECORD_BYTES as u64).read_to_end(&mut self.content);
            return Ok(&self.content);
        };
        if crc(&self.packed) != promised_crc {
            return Err(corrupt("zstd", "a frame's checksum is wrong"));
        }
        self.content.shrink_to(length.max(2 * FRAME_BYTES));
        self.content.try_reserve_exact(length).map_err(io::Error::other)?;
        let unpacked = self.decompressor.decompress_to_buffer(&self.packed, &mut self.content);
        unpacked.map(|_| &self.content[..]).map_err(|error| corrupt("zstd", error))
    }
}
