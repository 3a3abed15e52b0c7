//! The files through which agents, the recorder and `snapshot` talk. Files need no signal and no
//! open descriptor in the application, and a writer never waits for a reader.
//!
//! `lock` is held while the recorder runs. Each process has a mailbox `PID-MICROSECONDS/`:
//!
//! | File | Written by | Meaning |
//! |---|---|---|
//! | `N.message` | agent | An event, as JSON |
//! | `N.json`, `N.names` | agent | Named pipes for a dump; see `transfer.rs` |
//! | `N.child` | agent | The process that writes to them, if it is a fork |
//! | `ending` | agent | How the process is about to end |
//! | `request` | recorder | Dump now |
//! | `wanted` | recorder | Dump at exit |
//! | `ask-ID` | snapshot | Answered in the spool's `answer-ID` with `ok PATH` or `no REASON` |

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::recording::Ending;

pub const NAME: &str = ".spool";

/// Is removed when dropped.
pub struct Spool {
    pub path: PathBuf,
    _lock: File,
}

impl Spool {
    /// Clears away what a recorder that was killed has left.
    pub fn claim(recording: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(recording.join(NAME))?;
        let path = recording.canonicalize()?.join(NAME);
        let lock = File::create(path.join("lock"))?;
        lock.try_lock()
            .map_err(|_| io::Error::other("another `heapscope record` is writing there"))?;
        mailboxes(&path).into_iter().for_each(|mailbox| mailbox.remove());
        Ok(Self { path, _lock: lock })
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}

#[derive(Clone, Debug)]
pub struct Mailbox {
    pub path: PathBuf,
    pub process: u32,
    pub opened: u64,
}

/// Oldest first.
pub fn mailboxes(spool: &Path) -> Vec<Mailbox> {
    let mailbox = |entry: fs::DirEntry| {
        let name = entry.file_name().into_string().ok()?;
        let (process, opened) = name.split_once('-')?;
        Some(Mailbox {
            path: entry.path(),
            process: process.parse().ok()?,
            opened: opened.parse().ok()?,
        })
    };
    let mut found: Vec<Mailbox> =
        fs::read_dir(spool).into_iter().flatten().flatten().filter_map(mailbox).collect();
    found.sort_by_key(|mailbox| mailbox.opened);
    found
}

impl Mailbox {
    /// Takes message `number`, if it has come.
    pub fn take(&self, number: u64) -> Option<Map<String, Value>> {
        let path = self.path.join(format!("{number}.message"));
        let bytes = fs::read(&path).ok()?;
        let _ = fs::remove_file(path);
        Some(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    pub fn set(&self, flag: &str) {
        let _ = File::create(self.path.join(flag));
    }

    pub fn ending(&self) -> Option<Ending> {
        serde_json::from_slice(&fs::read(self.path.join("ending")).ok()?).ok()
    }

    /// Takes the questions that `snapshot` has left, as the paths for their answers.
    pub fn take_asks(&self) -> Vec<PathBuf> {
        let ask = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.strip_prefix("ask-")?.to_owned();
            fs::remove_file(entry.path()).ok().map(|()| self.answer_path(&id))
        };
        fs::read_dir(&self.path).into_iter().flatten().flatten().filter_map(ask).collect()
    }

    pub fn answer_path(&self, id: &str) -> PathBuf {
        self.path.with_file_name(format!("answer-{id}"))
    }

    pub fn remove(&self) {
        let _ = fs::remove_dir_all(&self.path);
    }
}
