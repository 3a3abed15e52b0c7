//! The files through which agents, the recorder and `snapshot` talk. Files need no signal and no
//! open descriptor in the application, and a writer never waits for a reader.
//!
//! The spool is in the recording. Root's is where other users can reach it (see `users.rs`), and the
//! recording has a link to it. `lock` is held while the recorder runs. Each process has a mailbox `PID-MICROSECONDS/`:
//!
//! | File | Written by | Meaning |
//! |---|---|---|
//! | `N.message` | agent | An event, as JSON |
//! | `N.json`, `N.names` | agent | Named pipes for a dump; see `transfer.rs` |
//! | `N.child` | agent | The process that writes to them, if it is a fork |
//! | `N.stacks` | agent | The threads' stacks, which join the names |
//! | `N.account` | agent | Where the memory is; see `recording/account.rs` |
//! | `ending` | agent | How the process is about to end |
//! | `request` | recorder | Dump now |
//! | `wanted` | recorder | Dump at exit |
//! | `ask-ID` | snapshot | Answered in the spool's `answer-ID` with `ok PATH` or `no REASON` |
//! | `survey`, `plan` | watcher | Orders for a watch; see `orders.rs` |
//! | `clues` | agent | The answer to a survey |
//! | `watch-ID` | watcher | Which holders the plan is for |
//! | `profile` | profiler | The path of an order; see `profiling.rs` |
//! | `profiler.lock` | profiler | Held until that is done |
//! | `watcher.lock` | watcher | Held from the survey to the plan |

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use tempfile::{NamedTempFile, TempDir};

use super::users;
use crate::recording::Ending;
use crate::util::atomic_file::directory_of;

pub const NAME: &str = ".spool";

const LINK: &str = "shared";

/// Is removed when dropped.
pub struct Spool {
    pub path: PathBuf,
    in_recording: PathBuf,
    _letterbox: Option<TempDir>,
    _locks: Vec<File>,
}

impl Spool {
    /// Clears away what a recorder that was killed has left.
    pub fn claim(recording: &Path) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(recording.join(NAME))?;
        let in_recording = recording.canonicalize()?.join(NAME);
        let mut locks = vec![lock(&in_recording)?];
        mailboxes(&in_recording).into_iter().for_each(|mailbox| mailbox.remove());
        let (link, letterbox) = (in_recording.join(LINK), users::letterbox());
        let mut path = in_recording.clone();
        if let Some(letterbox) = &letterbox {
            path = letterbox.path().to_owned();
            locks.push(lock(&path)?);
            users::set_mode(&path.join("lock"), 0o644)?;
            let is_left = |old: &PathBuf| old.parent() == path.parent() && lock(old).is_ok();
            _ = fs::read_link(&link).ok().filter(is_left).map(fs::remove_dir_all);
            _ = fs::remove_file(&link);
            _ = std::os::unix::fs::symlink(&path, link);
        }
        Ok(Self { path, in_recording, _letterbox: letterbox, _locks: locks })
    }
}

fn lock(spool: &Path) -> io::Result<File> {
    let lock = File::create(spool.join("lock"))?;
    lock.try_lock().map_err(|_| io::Error::other("another `heapscope record` is writing there"))?;
    Ok(lock)
}

impl Drop for Spool {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.in_recording);
    }
}

/// The file appears whole, and takes the place of a link that may be there.
pub fn put_file(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(directory_of(path))?;
    draft.write_all(bytes)?;
    draft.persist(path).map(drop).map_err(Into::into)
}

#[derive(Clone, Debug)]
pub struct Mailbox {
    pub path: PathBuf,
    pub process: u32,
    pub opened: u64,
}

/// Oldest first.
pub fn mailboxes(spool: &Path) -> Vec<Mailbox> {
    let entries = fs::read_dir(spool).into_iter().flatten().flatten();
    let mut found = Vec::from_iter(entries.filter_map(|entry| Mailbox::at(entry.path())));
    found.sort_by_key(|mailbox| mailbox.opened);
    found
}

impl Mailbox {
    pub fn at(path: PathBuf) -> Option<Self> {
        let (process, opened) = path.file_name()?.to_str()?.split_once('-')?;
        Some(Self { process: process.parse().ok()?, opened: opened.parse().ok()?, path })
    }

    /// Takes the file `name`, if it has come.
    pub fn take_json<T: DeserializeOwned + Default>(&self, name: &str) -> Option<T> {
        let path = self.path.join(name);
        let bytes = fs::read(&path).ok()?;
        let _ = fs::remove_file(path);
        Some(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    pub fn put(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        users::as_owner_of(&self.path, || put_file(&self.path.join(name), bytes))
    }

    pub fn create(&self, name: &str) -> io::Result<File> {
        users::as_owner_of(&self.path, || File::create(self.path.join(name)))
    }

    /// Takes message `number`, if it has come.
    pub fn take(&self, number: u64) -> Option<Map<String, Value>> {
        self.take_json(&format!("{number}.message"))
    }

    pub fn set(&self, flag: &str) {
        let _ = self.put(flag, b"");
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
