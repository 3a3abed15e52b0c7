//! Lets `snapshot`, `watch` and `profile` find the recorder of a process. Each running recorder
//! keeps a link to its spool in a directory that is private to its user, `/tmp/heapscope-UID`.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::spool::{Mailbox, is_in_use, mailboxes};
use super::system;

/// How the name of a link begins; the recorder's id follows. It includes the PID namespace, because
/// containers can share /tmp, and an id means nothing in another namespace.
fn link_prefix() -> String {
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino());
    format!("recorder-{namespace}-")
}

/// Where the directory may be. `TMPDIR` and `HOME` are not used, since they differ between a
/// service and the shell that looks for it. `/dev/shm` is for a container with a read-only root.
const PARENTS: [&str; 2] = ["/tmp", "/dev/shm"];

/// This user's private directory, which is made if it is missing.
pub fn directory() -> io::Result<PathBuf> {
    directory_in(PARENTS[0]).or_else(|error| directory_in(PARENTS[1]).map_err(|_| error))
}

fn directory_in(parent: &str) -> io::Result<PathBuf> {
    let path = PathBuf::from(format!("{parent}/heapscope-{}", system::user_id()));
    let _ = DirBuilder::new().mode(0o700).create(&path);
    let metadata = path.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != system::user_id() || metadata.mode() & 0o077 != 0 {
        return Err(io::Error::other(format!(
            "{} is not private to this user; remove it",
            path.display()
        )));
    }
    rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?;
    Ok(path)
}

/// The link for one running recorder. It is removed when this is dropped.
pub struct Registration(PathBuf);

impl Registration {
    pub fn new(spool: &Path) -> io::Result<Self> {
        let link = directory()?.join(format!("{}{}", link_prefix(), std::process::id()));
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(spool, &link).map(|()| Self(link))
    }

    /// Makes the link again if a cleaner of /tmp has deleted it.
    pub fn restore(&self, spool: &Path) {
        if self.0.symlink_metadata().is_err() {
            _ = directory().and_then(|_| std::os::unix::fs::symlink(spool, &self.0));
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The id of the recorder of `process`, and the process's mailbox, or `None` if it is not being
/// recorded. An error is a message for the user.
pub fn find(process: u32) -> Result<Option<(u32, Mailbox)>, String> {
    if !system::is_running(process) {
        return Err("there is no such process; `pgrep -fl ruby` lists some".to_owned());
    }
    for (recorder, spool) in recorders() {
        let mailboxes = mailboxes(&spool);
        if let Some(mailbox) = mailboxes.iter().rfind(|mailbox| mailbox.process == process) {
            return Ok(Some((recorder, mailbox.clone())));
        } else if recorder == process {
            let ids = Vec::from_iter(mailboxes.iter().map(|it| it.process.to_string())).join(", ");
            return Err(format!("that is the recorder; name one of its Ruby processes: {ids}"));
        }
    }
    Ok(None)
}

/// The process id and the spool of each running recorder.
fn recorders() -> Vec<(u32, PathBuf)> {
    let listings = PARENTS.iter().flat_map(|parent| directory_in(parent).and_then(fs::read_dir));
    listings.flatten().flatten().filter_map(|link| running_recorder(&link)).collect()
}

/// `None` if the link is of another PID namespace, or its recorder has gone.
fn running_recorder(link: &fs::DirEntry) -> Option<(u32, PathBuf)> {
    let process = link.file_name().to_str()?.strip_prefix(&link_prefix())?.parse().ok()?;
    Some((process, fs::read_link(link.path()).ok()?)).filter(|(_, spool)| is_in_use(spool))
}
