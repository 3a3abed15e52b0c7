//! Lets a recorder that runs as root record a server that changes to another user. `agent`, `spool`
//! and `process` use it for the files that such a server must reach.
//!
//! That user must be able to load the agent and to make a mailbox, but must not gain root by it, as
//! by planting a link for root to write through. So a mailbox belongs to its process's user, and
//! root writes into one only as that user.

use std::fs::{self, DirBuilder, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::system;

/// Where the shared directory may be, in order of preference. Nothing cleans `/var/cache` while a
/// server runs, and `/dev/shm` is writable in a read-only container.
const PARENTS: [&str; 3] = ["/var/cache", "/tmp", "/dev/shm"];
/// The mode of a directory that anyone may pass through, and only its owner may list.
pub const PASS_THROUGH_MODE: u32 = 0o711;
/// The mode of a directory in which anyone may also add entries, and remove only their own.
const ADD_ONLY_MODE: u32 = 0o1733;
/// The length of a secret directory's random name.
const SECRET_LETTERS: usize = 24;

/// Root's directory for files that every user must be able to reach. It is `None` unless heapscope
/// runs as root on Linux.
pub fn shared_directory() -> Option<PathBuf> {
    let is_possible = cfg!(target_os = "linux") && system::user_id() == 0;
    PARENTS.iter().filter(|_| is_possible).find_map(|parent| {
        let path = Path::new(parent).join("heapscope-shared");
        let _ = DirBuilder::new().mode(0o700).create(&path);
        let metadata = path.symlink_metadata().ok()?;
        let is_roots = metadata.is_dir() && metadata.uid() == 0 && metadata.mode() & 0o022 == 0;
        // This also fails where the directory is read-only.
        (is_roots && set_mode(&path, PASS_THROUGH_MODE).is_ok()).then_some(path)
    })
}

/// Makes a secret directory in the [`shared_directory`], if there is one.
pub fn secret_directory() -> Option<TempDir> {
    secret_directory_in(&shared_directory()?).ok()
}

/// Makes a directory with a random name that anyone may add to. If `parent` cannot be listed, only
/// those who are told the name can find it.
pub fn secret_directory_in(parent: &Path) -> io::Result<TempDir> {
    let directory = tempfile::Builder::new().rand_bytes(SECRET_LETTERS).tempdir_in(parent)?;
    set_mode(directory.path(), ADD_ONLY_MODE).map(|()| directory)
}

/// Whether the path lies directly in the [`shared_directory`], as one from [`secret_directory`]
/// does.
pub fn is_secret_directory(path: &Path) -> bool {
    path.file_name().is_some() && shared_directory().as_deref() == path.parent()
}

/// Sets the permissions exactly, whatever the umask is.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// If a process has changed from root to another user, gives its `mailbox` to that user. `status`
/// is the text of its `/proc/PID/status`. Returns `None` if nothing was handed over.
pub fn hand_over(mailbox: &Path, status: &str) -> Option<()> {
    // Of the ids on a line, the last is the one that counts for access to files.
    let id = |key: &str| -> Option<u32> {
        status.lines().find_map(|it| it.strip_prefix(key))?.rsplit('\t').next()?.parse().ok()
    };
    let (user, group) = (id("Uid:").filter(|&user| user != 0)?, id("Gid:"));
    mailbox.symlink_metadata().ok().filter(|it| it.is_dir() && it.uid() == 0)?;
    // The directory itself is handed over last, so that the user cannot change what is in it
    // meanwhile.
    for entry in fs::read_dir(mailbox).ok()?.flatten() {
        _ = lchown(entry.path(), Some(user), group);
    }
    lchown(mailbox, Some(user), group).ok()
}

/// Runs `work` with the rights of the owner of `directory`. `work` gets a path to the directory
/// which that user may follow.
pub fn as_owner_of<T: Send>(
    directory: &Path,
    work: impl FnOnce(&Path) -> io::Result<T> + Send,
) -> io::Result<T> {
    let metadata = directory.symlink_metadata()?;
    if !metadata.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    } else if system::user_id() != 0 || metadata.uid() == 0 {
        return work(directory);
    }
    // The spool of an attached process is reached through one of the recorder's descriptors, which
    // other users may not follow. So the directory is opened first, and `work` gets a path through
    // this process's own descriptor.
    let opened = fs::File::open(directory)?;
    let path = system::path_of(&opened);
    std::thread::scope(|scope| {
        let as_owner =
            || become_in_this_thread(metadata.uid(), metadata.gid()).and_then(|()| work(&path));
        let thread = std::thread::Builder::new().spawn_scoped(scope, as_owner)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Changes this thread's user and group. Only the effective ids change, so that user still may not
/// signal the recorder.
#[cfg(target_os = "linux")]
fn become_in_this_thread(user: u32, group: u32) -> io::Result<()> {
    use rustix::thread::{Gid, Uid, set_thread_groups, set_thread_res_gid, set_thread_res_uid};
    // A user namespace may forbid this, and then root has no further groups that matter.
    _ = set_thread_groups(&[]);
    set_thread_res_gid(None, Gid::from_raw(group), None)?;
    Ok(set_thread_res_uid(None, Uid::from_raw(user), None)?)
}

#[cfg(not(target_os = "linux"))]
fn become_in_this_thread(_: u32, _: u32) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
