//! Stores a dump with its names as one file that appears whole, and that leaves room on the disk.

use std::fs::File;
use std::io::{self, Seek, Write};
use std::path::Path;

use crate::dump::Layout;
use crate::input::{compressed_as_named, write_attachment, write_extent, write_frames};
use crate::util::atomic_file::{Access, directory_of, write_file};
use crate::util::units::bytes;

/// The application's own writes keep a twentieth of the disk, within these bounds.
const RESERVE_BYTES: [u64; 2] = [64_000_000, 1_000_000_000];

/// Deletes older files of a recording, to make room for a dump.
pub trait Keeper: Sync {
    /// The disk lacks this many bytes.
    fn free_disk(&self, wanted: u64);

    /// A whole dump of this size is about to be stored, unless this refuses it.
    fn admit(&self, dump_bytes: u64) -> io::Result<()>;
}

/// `write` writes the dump and returns its names, which travel in a frame that other zstd readers
/// pass over. `target` ends in `.zst`.
pub fn pack(
    target: &Path,
    keeper: Option<&dyn Keeper>,
    write: impl FnOnce(&mut dyn Write) -> io::Result<Vec<u8>>,
) -> io::Result<()> {
    let directory = directory_of(target);
    // The names come last and stand first, so the dump waits in a file without a name.
    let (mut body, mut names) = (tempfile::tempfile_in(directory)?, Vec::new());
    write_frames(&mut Sparing { out: &mut body, directory, keeper }, &Layout::Lines, |out| {
        write(out).map(|written| names = written)
    })?;
    let length = body.stream_position()?;
    body.rewind()?;
    let mut head = Vec::new();
    if !names.is_empty() {
        write_attachment(&mut head, &names)?;
    }
    write_extent(&mut head, length)?;
    keeper.map_or(Ok(()), |it| it.admit(head.len() as u64 + length))?;
    write_file(target, Access::Private, |out| {
        let mut out = Sparing { out, directory, keeper };
        out.write_all(&head)?;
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
    pub keeper: Option<&'a dyn Keeper>,
}

impl Sparing<'_> {
    /// The reserve and what the disk lacks for it, if it is to take `length` bytes more.
    fn shortage(&self, length: usize) -> Option<(u64, u64)> {
        // Some file systems give no size.
        let disk = rustix::fs::statvfs(self.directory).ok().filter(|it| it.f_blocks > 0)?;
        let [size, free] =
            [disk.f_blocks, disk.f_bavail].map(|it| it.saturating_mul(disk.f_frsize));
        let reserve = (size / 20).clamp(RESERVE_BYTES[0], RESERVE_BYTES[1]);
        Some((reserve, (reserve + length as u64).checked_sub(free).filter(|&it| it > 0)?))
    }
}

impl Write for Sparing<'_> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if let Some((reserve, lacking)) = self.shortage(data.len()) {
            self.keeper.into_iter().for_each(|keeper| keeper.free_disk(lacking));
            if self.shortage(data.len()).is_some() {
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
