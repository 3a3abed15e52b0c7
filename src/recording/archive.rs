//! Stores a dump with its names as one file that appears whole, and that leaves room on the disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use crate::dump::Layout;
use crate::input::{compressed_as_named, write_attachment, write_frames};
use crate::util::atomic_file::{Access, directory_of, write_file};
use crate::util::units::bytes;

/// The application's own writes keep a twentieth of the disk, within these bounds.
const RESERVE_BYTES: [u64; 2] = [64_000_000, 1_000_000_000];

/// `write` writes the dump and returns its names, which travel in a frame that other zstd readers
/// pass over. `target` ends in `.zst`.
pub fn pack(
    target: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let directory = directory_of(target);
    // The names come last and stand first, so the dump waits in a file without a name.
    let (mut body, mut names) = (tempfile::tempfile_in(directory)?, Vec::new());
    write_frames(&mut Sparing { out: &mut body, directory }, &Layout::Lines, |out| {
        write(out).map(|written| names = written)
    })?;
    body.rewind()?;
    write_file(target, Access::Private, |out| {
        let mut out = Sparing { out, directory };
        if !names.is_empty() {
            write_attachment(&mut out, &names)?;
        }
        io::copy(&mut body, &mut out).map(drop)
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

/// Refuses a write that would eat into the reserve.
pub(super) struct Sparing<'a> {
    pub out: &'a mut (dyn Write + Send),
    pub directory: &'a Path,
}

impl Write for Sparing<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        // Some file systems give no size.
        if let Some(disk) = rustix::fs::statvfs(self.directory).ok().filter(|it| it.f_blocks > 0) {
            let [size, free] =
                [disk.f_blocks, disk.f_bavail].map(|it| it.saturating_mul(disk.f_frsize));
            let reserve = (size / 20).clamp(RESERVE_BYTES[0], RESERVE_BYTES[1]);
            if free < reserve + data.len() as u64 {
                let problem =
                    format!("it would leave less than {} free on the disk", bytes(reserve));
                return Err(io::Error::other(problem));
            }
        }
        self.out.write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
