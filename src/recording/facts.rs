//! Keeps what was measured of a recorded dump beside it, so that a series need not read it again.
//!
//! The file is only a cache. It has one line that names the build and the dump, and then zstd. Any
//! change to the code may measure differently, so no other build's file is used.

use std::fs::{self, File};
use std::hash::BuildHasher;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::archive::Sparing;
use crate::util::atomic_file::{Access, directory_of, write_file};

const VERSION: u32 = 1;
/// A smaller dump is read in a few hundredths of a second.
const SMALLEST_DUMP_BYTES: u64 = 2_000_000;
/// Of each end of the dump. Its time would change when a recording is copied.
const HASHED_BYTES: usize = 1 << 16;
const MAX_BYTES: u64 = 1 << 32;

pub struct FactsFile {
    path: PathBuf,
    first_line: String,
}

pub(super) fn path_of(dump: &Path) -> PathBuf {
    dump.with_extension("").with_extension("facts")
}

pub(super) fn is_facts_file(path: &Path) -> bool {
    let number = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".facts"));
    number.is_some_and(|it| it.parse::<u64>().is_ok())
}

impl FactsFile {
    /// `None` unless `dump` is in a recording, and big enough to need one.
    pub fn of(dump: &Path) -> Option<Self> {
        super::process_of(dump).and(super::dump_number(dump))?;
        let size = dump.metadata().ok()?.len();
        let last = size.checked_sub(HASHED_BYTES as u64).filter(|_| size >= SMALLEST_DUMP_BYTES)?;
        let (file, mut ends) = (File::open(dump).ok()?, vec![0; 2 * HASHED_BYTES]);
        file.read_exact_at(&mut ends[..HASHED_BYTES], 0).ok()?;
        file.read_exact_at(&mut ends[HASHED_BYTES..], last).ok()?;
        let (build, hash) = (env!("HEAPSCOPE_SOURCE_HASH"), FxBuildHasher.hash_one(ends));
        let first_line = format!("heapscope_facts {VERSION} {build} {size} {hash:016x}\n");
        Some(Self { path: path_of(dump), first_line })
    }

    /// `None` if the file is missing, stale or damaged.
    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        let file = self.path.is_file().then(|| fs::read(&self.path).ok())??;
        let decoder = zstd::Decoder::with_buffer(file.strip_prefix(self.first_line.as_bytes())?);
        let mut content = Vec::new();
        decoder.ok()?.take(MAX_BYTES).read_to_end(&mut content).ok()?;
        postcard::from_bytes(&content).ok()
    }

    pub fn save(&self, facts: &impl Serialize) -> io::Result<()> {
        // Whoever made the recording may have left a link here, to a file of the user's.
        if self.path.symlink_metadata().is_ok_and(|it| !it.is_file()) {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        let content = postcard::to_stdvec(facts).map_err(io::Error::other)?;
        write_file(&self.path, Access::Private, |out| {
            out.write_all(self.first_line.as_bytes())?;
            let out = Sparing { out, directory: directory_of(&self.path), keeper: None };
            let mut packed = zstd::Encoder::new(out, 1)?;
            packed.include_checksum(true)?;
            io::Write::write_all(&mut packed, &content).and_then(|()| packed.finish().map(drop))
        })
    }
}
