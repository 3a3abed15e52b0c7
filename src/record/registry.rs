//! Where `snapshot` finds this user's running recorders: one link to its spool for each.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use super::spool::{Mailbox, is_in_use, mailboxes};
use super::system;

/// Containers can share /tmp, and a process's id means nothing in another PID namespace.
fn link_prefix() -> String {
    let namespace = fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino());
    format!("recorder-{namespace}-")
}

/// Not `TMPDIR` or `HOME`, which differ between a service and the shell that looks for it. The second
/// is for a container with a read-only root.
const PARENTS: [&str; 2] = ["/tmp", "/dev/shm"];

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

/// Removes the link when dropped.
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

/// The recorder of `process` and its mailbox there, if it has one.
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

/// Each running recorder's process and spool.
fn recorders() -> Vec<(u32, PathBuf)> {
    let listings = PARENTS.iter().flat_map(|parent| directory_in(parent).and_then(fs::read_dir));
    let entries = listings.flatten().flatten();
    let recorder = |entry: fs::DirEntry| {
        let process = entry.file_name().to_str()?.strip_prefix(&link_prefix())?.parse().ok()?;
        Some((process, fs::read_link(entry.path()).ok()?)).filter(|(_, spool)| is_in_use(spool))
    };
    entries.filter_map(recorder).collect()
}
