//! Turns the files that an agent wrote into one dump that appears whole.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use crate::input::{compressed_as_named, write_attachment};
use crate::util::atomic_file::{Access, write_file};

/// `target` ends in `.zst`. The names beside `raw`, if there are any, travel in a frame that other zstd readers pass over.
pub fn pack(raw: &Path, target: &Path) -> io::Result<()> {
    let names = fs::read(raw.with_extension("names")).ok();
    write_file(target, Access::Private, |out| {
        if let Some(names) = names {
            write_attachment(out, &names)?;
        }
        compressed_as_named(Some(target), out, |out| io::copy(&mut File::open(raw)?, out).map(drop))
    })
}

/// Copies a packed dump in the form that the name of `target` calls for.
pub fn copy(packed: &Path, target: &Path) -> io::Result<()> {
    let mut packed = File::open(packed)?;
    write_file(target, Access::Private, |out| match target.extension() {
        Some(ending) if ending == "zst" => io::copy(&mut packed, out).map(drop),
        _ => compressed_as_named(Some(target), out, |out| zstd::stream::copy_decode(packed, out)),
    })
}
