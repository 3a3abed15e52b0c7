//! Compresses what heapscope writes for itself to read again.

use std::io::{self, Write};
use std::path::Path;

/// Gives `write` a stream into `out` that is compressed if `name` ends in `.zst` or `.gz`.
pub fn compressed_as_named(
    name: Option<&Path>,
    out: &mut (dyn Write + Send),
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> io::Result<()> {
    match name.and_then(|name| name.extension()?.to_str()) {
        Some("zst") => {
            let mut packed = zstd::Encoder::new(out, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            packed.include_checksum(true)?;
            write(&mut packed).and_then(|()| packed.finish().map(drop))
        }
        Some("gz") => {
            let mut packed = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
            write(&mut packed).and_then(|()| packed.finish().map(drop))
        }
        _ => write(out),
    }
}
