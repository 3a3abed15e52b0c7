//! Makes the spool for a process that is already running, and puts a copy of the agent into it.
//! `attach` creates one, and `run` uses it instead of a spool in the recording.
//!
//! The process may have a file system of its own, as in a container. So the directory is made
//! through `/proc/PID/root`. From then on it is reached through an open descriptor, which still
//! works after that process has ended.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags};
use tempfile::TempDir;

use super::spool::{self, View};
use super::{agent, system, users};

/// Where the spool may go, in order of preference. `/dev/shm` is writable even in a container with
/// a read-only root.
const PARENTS: [&str; 3] = ["/tmp", "/dev/shm", "/var/tmp"];
const PREFIX: &str = "heapscope-attached-";

/// The directory is removed when this is dropped.
pub struct AttachedSpool {
    /// The spool's path for the recorder, and for other heapscope commands of the same user.
    pub path: PathBuf,
    /// How the attached processes see the spool and their own ids.
    pub view: View,
    /// The path of the script that loads the agent, as the process sees it.
    pub script: PathBuf,
    /// Anyone can see this directory's name. The spool is inside it, under a secret name that only
    /// the process is told.
    _outer: TempDir,
    /// The open descriptor through which `path` leads.
    _parent: File,
}

impl AttachedSpool {
    /// Makes a spool that `process` can reach.
    pub fn for_process(process: u32) -> io::Result<Self> {
        let mut failure = io::Error::from(io::ErrorKind::NotFound);
        for parent in PARENTS {
            match Self::in_directory(process, parent) {
                Ok(spool) => return Ok(spool),
                Err(error) => failure = error,
            }
        }
        Err(io::Error::other(format!("it has no writable {}: {failure}", PARENTS.join(" or "))))
    }

    fn in_directory(process: u32, parent_path: &str) -> io::Result<Self> {
        // A symbolic link in the process's file system could lead out of it, so none is followed.
        let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        let parent = File::from(rustix::fs::open(
            format!("/proc/{process}/root{parent_path}"),
            flags,
            Mode::empty(),
        )?);
        let here = system::path_of(&parent);
        clear_dead(&here);
        let outer = tempfile::Builder::new().prefix(PREFIX).tempdir_in(&here)?;
        let path = users::secret_directory_in(outer.path())?.keep();
        users::set_mode(
            outer.path(),
            if system::user_id() == 0 { users::PASS_THROUGH_MODE } else { 0o700 },
        )?;
        let own_namespace = system::pid_namespace(std::process::id());
        let view = View {
            spool: Path::new(parent_path).join(path.strip_prefix(&here).map_err(io::Error::other)?),
            pid_namespace: system::pid_namespace(process)
                .filter(|it| Some(it) != own_namespace.as_ref()),
        };
        view.save(&path)?;
        let script = view.spool.join(agent::write_into(&path)?).join("attach.rb");
        Ok(Self { path, view, script, _outer: outer, _parent: parent })
    }
}

/// Removes the spools that this user's killed recorders have left. One without a `config` is still
/// being made, and stays.
fn clear_dead(parent: &Path) {
    let entries = |directory: &Path| fs::read_dir(directory).into_iter().flatten().flatten();
    let is_dead = |spool: PathBuf| spool.join("config").exists() && !spool::is_in_use(&spool);
    for outer in entries(parent).filter(|it| it.file_name().to_string_lossy().starts_with(PREFIX)) {
        let is_own = outer.metadata().is_ok_and(|it| it.is_dir() && it.uid() == system::user_id());
        if is_own && entries(&outer.path()).any(|spool| is_dead(spool.path())) {
            _ = fs::remove_dir_all(outer.path());
        }
    }
}
