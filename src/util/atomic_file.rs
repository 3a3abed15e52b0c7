//! Writes a file so that it appears whole or not at all.

use std::fs::{self, OpenOptions, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Begins the name of a file that is not whole yet.
pub const DRAFT_PREFIX: &str = ".heapscope-";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// As the file has it, or as the umask allows.
    Usual,
    /// The user's alone.
    Private,
}

/// The files being written, for [`abandon_all`].
static UNFINISHED: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

fn unfinished() -> MutexGuard<'static, Vec<PathBuf>> {
    UNFINISHED.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn directory_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn write_file(
    path: &Path,
    access: Access,
    write: impl FnOnce(&mut (dyn Write + Send)) -> io::Result<()>,
) -> io::Result<()> {
    let existing = path.metadata().ok();
    // A device, a pipe or a descriptor such as /dev/stdout is written to, never replaced.
    if existing.as_ref().is_some_and(|metadata| !metadata.is_file()) || is_descriptor(path) {
        return write(&mut OpenOptions::new().append(true).open(path)?);
    }
    let target = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let permissions = match (access, existing) {
        (Access::Private, _) => Permissions::from_mode(0o600),
        (Access::Usual, existing) => {
            existing.map_or(Permissions::from_mode(0o666), |it| it.permissions())
        }
    };
    let mut listed = unfinished();
    let mut file = tempfile::Builder::new()
        .prefix(DRAFT_PREFIX)
        .permissions(permissions)
        .tempfile_in(directory_of(&target))?;
    let draft = file.path().to_owned();
    listed.push(draft.clone());
    drop(listed);
    let written = write(file.as_file_mut()).and_then(|()| file.as_file().sync_all());
    let outcome =
        written.and_then(|()| file.persist(target).map(drop).map_err(|failure| failure.error));
    unfinished().retain(|other| *other != draft);
    outcome
}

/// Where files wait until all of them are whole. It is removed when dropped or abandoned.
#[cfg(feature = "sql")]
pub struct DraftDirectory(tempfile::TempDir);

#[cfg(feature = "sql")]
impl DraftDirectory {
    pub fn new_in(parent: &Path) -> io::Result<Self> {
        let mut unfinished = unfinished();
        let directory = tempfile::Builder::new().prefix(DRAFT_PREFIX).tempdir_in(parent)?;
        unfinished.push(directory.path().to_owned());
        Ok(Self(directory))
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

/// Removes what is half written, and calls `end` while no other thread can begin a file.
pub fn abandon_all(end: impl FnOnce()) {
    let drafts = unfinished();
    for draft in drafts.iter() {
        _ = fs::remove_file(draft).or_else(|_| fs::remove_dir_all(draft));
    }
    end();
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|descriptor| path.starts_with(descriptor))
}
