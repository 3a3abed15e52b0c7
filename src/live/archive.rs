//! Turns the files that an agent wrote into one dump that appears whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::atomic_file::{Access, write_file};
use crate::input::write_attachment;

/// zstd's default: a dump shrinks about fifteen-fold, at some hundred MB a second.
const LEVEL: i32 = 3;

/// The names beside `raw`, if there are any, travel in a frame that other zstd readers pass over.
pub fn pack(raw: &Path, target: &Path) -> io::Result<()> {
    let names = fs::read(raw.with_extension("names")).ok();
    write_file(target, Access::Private, |out| {
        if let Some(names) = names {
            write_attachment(out, &names)?;
        }
        let mut packed = zstd::Encoder::new(out, LEVEL)?;
        packed.include_checksum(true)?;
        io::copy(&mut File::open(raw)?, &mut packed)?;
        packed.finish().map(drop)
    })
}

/// Copies a packed dump in the form that the name of `target` calls for.
pub fn copy(packed: &Path, target: &Path) -> io::Result<()> {
    let mut packed = File::open(packed)?;
    write_file(target, Access::Private, |out| match target.extension().and_then(|it| it.to_str()) {
        Some("zst") => io::copy(&mut packed, out).map(drop),
        Some("gz") => {
            let mut gzip = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
            zstd::stream::copy_decode(packed, &mut gzip)?;
            gzip.finish()?.flush()
        }
        _ => zstd::stream::copy_decode(packed, out),
    })
}
