//! Undoes compression and UTF-16, each recognised by its first bytes.

use std::io::{self, BufReader, Cursor, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;

pub const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// Compressing twice happens by accident; more layers than this would be an archive that holds itself.
const MAX_LAYERS: usize = 4;
const MAGIC_BYTES: usize = 8;
const COMPRESSED_READ_BYTES: usize = 128 * 1024;
/// What `zstd --long=31` needs. The window is allocated only when a file asks for it.
const ZSTD_WINDOW_LOG: u32 = 31;

pub(super) type Stream = Box<dyn Read + Send>;

/// Raised when compressed data stops before its end.
#[derive(Clone, Default)]
pub struct CutFlag(Arc<AtomicBool>);

impl CutFlag {
    pub fn is_raised(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub(super) fn raise_if(&self, is_cut: bool) {
        self.0.fetch_or(is_cut, Ordering::Relaxed);
    }
}

enum Layer {
    Gzip,
    Zstd,
    Utf16(&'static Encoding),
}

fn outer_layer(head: &[u8]) -> Option<Layer> {
    match head {
        [0x1F, 0x8B, ..] => Some(Layer::Gzip),
        // The second form is a skippable frame, with which pzstd begins.
        [0x28, 0xB5, 0x2F, 0xFD, ..] | [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => Some(Layer::Zstd),
        [0xFF, 0xFE, 0, 0, ..] => None,
        [0xFF, 0xFE, ..] | [9..=126, 0, 9..=126, 0, 9..=126, 0, ..] => {
            Some(Layer::Utf16(encoding_rs::UTF_16LE))
        }
        [0xFE, 0xFF, ..] | [0, 9..=126, 0, 9..=126, 0, 9..=126, ..] => {
            Some(Layer::Utf16(encoding_rs::UTF_16BE))
        }
        _ => None,
    }
}

pub fn is_plain(head: &[u8]) -> bool {
    outer_layer(head).is_none()
}

/// The content of `stream` without its layers and without a byte order mark.
pub fn unwrap(mut stream: Stream, cut: &CutFlag) -> io::Result<Stream> {
    for _ in 0..=MAX_LAYERS {
        let (head, mut whole) = peek(stream, MAGIC_BYTES)?;
        let buffered = |inner| BufReader::with_capacity(COMPRESSED_READ_BYTES, inner);
        stream = match outer_layer(&head) {
            Some(Layer::Gzip) => {
                let decoder = flate2::bufread::MultiGzDecoder::new(buffered(whole));
                Box::new(Decompressed { decoder, format: "gzip", cut: cut.clone() })
            }
            Some(Layer::Zstd) => {
                let mut decoder = zstd::Decoder::with_buffer(buffered(whole))?;
                decoder.window_log_max(ZSTD_WINDOW_LOG)?;
                Box::new(Decompressed { decoder, format: "zstd", cut: cut.clone() })
            }
            Some(Layer::Utf16(encoding)) => {
                Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(whole))
            }
            None => {
                if head.starts_with(UTF8_BOM) {
                    whole.read_exact(&mut [0; UTF8_BOM.len()])?;
                }
                return Ok(whole);
            }
        };
    }
    Err(io::Error::other("it is compressed many times over; decompress it first"))
}

/// Up to `count` first bytes, and a stream that still begins with them.
pub fn peek(mut stream: Stream, count: usize) -> io::Result<(Vec<u8>, Stream)> {
    let mut head = Vec::new();
    stream.by_ref().take(count as u64).read_to_end(&mut head)?;
    Ok((head.clone(), Box::new(Cursor::new(head).chain(stream))))
}

/// Tells a decoder's two failures apart. Data that ends early is right as far as it goes, so it
/// only raises `cut`. Corrupt data may be wrong anywhere, so it is an error.
struct Decompressed<D> {
    decoder: D,
    format: &'static str,
    cut: CutFlag,
}

impl<D: Read> Read for Decompressed<D> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.decoder.read(buffer) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                self.cut.raise_if(true);
                Ok(0)
            }
            Err(error) if error.raw_os_error().is_none() => Err(corrupt(self.format, error)),
            other => other,
        }
    }
}

pub(super) fn corrupt(format: &str, problem: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!(
        "the {format} data is corrupt ({problem}); copy the file again from where it was made"
    ))
}
