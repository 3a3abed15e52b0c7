//! The *spool*: the directory of files through which agents, the recorder and other heapscope
//! commands talk. `protocol` says what is in the files, and `agent/messages/mailbox.rb` is the
//! agent's side.
//!
//! Files are used because they need no signal and no open descriptor in the application, and
//! because a writer never waits for a reader.
//!
//! Each run has its own spool in the recording's `.spool`, so that a restart can overlap the
//! previous run. If the recorder is root, the spool is instead where other users can reach it (see
//! `users`), and `.spool` has a link to it.
//!
//! | In the spool | Meaning |
//! |---|---|
//! | `lock` | Locked for as long as the recorder runs |
//! | `config` | The [`Config`] |
//! | `bell` | The named pipe that wakes the recorder; see `wakeup` |
//! | `other-namespace` | An agent has stayed off, because its process is in another PID namespace |
//! | `view` | The [`View`], if the processes were attached to |
//! | `loading-PID` | An attached process has begun to load the agent |
//! | `refused-PID` | Why the agent could not start in that process |
//! | `answer-PID` | The `Answer` for the `snapshot` command with that id |
//! | `PID-MICROSECONDS/` | The [`Mailbox`] of one Ruby process |
//!
//! | In a mailbox | Meaning |
//! |---|---|
//! | `alive` | The agent deletes it when the process ends by itself, which works even on a full disk |
//! | `id` | The recorder's id for the process, if that is in another PID namespace |
//! | `FIBER.job` | A link for a running job. Its text is the peak of RSS when the job began, a space, and its name. |
//! | `N-PID.event` | An [`Event`], from the process with that id |
//! | `TIME-PID.order` | An [`Order`]. The file `has-orders` then tells the agent to look. |
//! | `N.json`, `N.names` | The named pipes for a dump; see `transfer` |
//! | `clues`, `watching` | The agent's answers to the planner of a watch |
//! | `watch-ID` | The planner's note to the recorder of which holders a watch is for |
//! | `watcher.lock`, `profiler.lock` | Locked by whoever is planning a watch, or profiling |

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempDir};

use super::protocol::{Config, Event, Order};
use super::{system, users, wakeup};
use crate::recording::{self, RunningJob, SPOOLS};
use crate::util::atomic_file::directory_of;
use crate::util::order::Ordered;

const RUN_PREFIX: &str = "run-";
/// How many times the removal of a spool is tried while an agent still writes to it.
const MOST_REMOVALS: usize = 1_000;

/// The recorder's hold on its spool. The directory is removed when this is dropped.
pub struct Spool {
    pub path: PathBuf,
    /// Whether another recorder is still writing to the same recording.
    pub overlaps: bool,
    /// The entry in the recording's `.spool`: the spool itself, or the link to it.
    in_recording: PathBuf,
    _directory: Option<TempDir>,
    _lock: File,
}

impl Spool {
    /// Makes the recording's directory and a locked spool with `config` in it. It also removes the
    /// spools that killed recorders have left.
    ///
    /// `existing` is a directory to use as the spool, which has been made for an attached process.
    pub fn claim(recording: &Path, config: &Config, existing: Option<&Path>) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(recording)?;
        let spools = recording.canonicalize()?.join(SPOOLS);
        // Two recorders that start at once must not take each other's new spool for a dead one.
        let turn = File::open(recording)?;
        _ = turn.lock();
        DirBuilder::new().recursive(true).mode(0o700).create(&spools)?;
        let overlaps = clear_dead_spools(&spools)?;

        let directory = match existing {
            Some(_) => None,
            None => Some(users::secret_directory().map_or_else(
                || tempfile::Builder::new().prefix(RUN_PREFIX).tempdir_in(&spools),
                Ok,
            )?),
        };
        let path = directory.as_ref().map(TempDir::path).or(existing);
        let path = path.ok_or(io::ErrorKind::NotFound)?.to_owned();
        let in_recording = if path.starts_with(&spools) {
            path.clone()
        } else {
            let link = spools.join(format!("{RUN_PREFIX}{}", recording::unix_ms()));
            _ = std::os::unix::fs::symlink(&path, &link);
            link
        };
        let lock = hold_lock(&path)?;
        let spool = Self { path, overlaps, in_recording, _directory: directory, _lock: lock };
        put_json(&spool.path.join("config"), config)?;
        users::set_mode(&spool.path.join("config"), 0o644).map(|()| spool)
    }
}

/// How attached processes see things. In a container they have their own file system and their own
/// process ids, which the recorder must translate.
#[derive(Deserialize, Serialize)]
pub struct View {
    /// The spool's path in their file system.
    pub spool: PathBuf,
    /// Their PID namespace, or `None` if it is the recorder's.
    pub pid_namespace: Option<PathBuf>,
}

impl View {
    /// Stands for a process that ended before its id could be translated. Linux gives out no id
    /// this high.
    const GONE: u32 = i32::MAX as u32;

    pub fn of(spool: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(spool.join("view")).ok()?).ok()
    }

    pub fn save(&self, spool: &Path) -> io::Result<()> {
        put_json(&spool.join("view"), self)
    }

    /// Translates a process's id in its own namespace to the id that the recorder sees.
    pub fn process(&self, own_id: u32) -> u32 {
        self.pid_namespace
            .as_ref()
            .map_or(own_id, |it| system::process_in(it, own_id).unwrap_or(Self::GONE))
    }

    /// The same for a thread of `process`.
    pub fn thread(&self, process: u32, own_id: u32) -> Option<u32> {
        self.pid_namespace.as_ref().map_or(Some(own_id), |_| system::thread_in(process, own_id))
    }
}

/// Makes and locks the file `lock` in `directory`. While the result is kept, agents of any user can
/// see that this process still runs.
pub fn hold_lock(directory: &Path) -> io::Result<File> {
    let path = directory.join("lock");
    let lock = File::create_new(&path)?;
    lock.lock()?;
    users::set_mode(&path, 0o644).map(|()| lock)
}

/// Whether the recorder of this spool still runs.
pub fn is_in_use(spool: &Path) -> bool {
    File::open(spool.join("lock")).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// Removes the spools whose recorders have gone. Returns whether any other is left.
fn clear_dead_spools(spools: &Path) -> io::Result<bool> {
    let mut has_living = false;
    for entry in fs::read_dir(spools)?.flatten() {
        if !entry.file_name().to_string_lossy().starts_with(RUN_PREFIX) {
            continue;
        }
        if is_in_use(&entry.path()) {
            has_living = true;
            continue;
        }
        let target = fs::read_link(entry.path()).ok();
        if let Some(secret_directory) = target.filter(|it| users::is_secret_directory(it)) {
            _ = fs::remove_dir_all(secret_directory);
        }
        _ = fs::remove_dir_all(entry.path());
    }
    Ok(has_living)
}

impl Drop for Spool {
    fn drop(&mut self) {
        remove_while_written_to(&self.path);
        _ = fs::remove_file(&self.in_recording);
        _ = fs::remove_dir(directory_of(&self.in_recording));
    }
}

/// Removes the spool, and tries again if it was not empty. A process that outlives the recording
/// can add a file between the emptying of a directory and its removal.
///
/// The agent makes no directory but its mailbox, so another try soon succeeds, and after that it
/// can write nothing.
fn remove_while_written_to(spool: &Path) {
    for _ in 0..MOST_REMOVALS {
        if !fs::remove_dir_all(spool).is_err_and(|it| it.kind() == io::ErrorKind::DirectoryNotEmpty)
        {
            return;
        }
    }
}

/// Writes JSON by renaming a finished file into place. So a reader never sees half of it, and a
/// link at `path` is replaced and not followed.
pub fn put_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    let mut draft = NamedTempFile::new_in(directory_of(path))?;
    draft.write_all(&serde_json::to_vec(value)?)?;
    draft.persist(path).map(drop).map_err(Into::into)
}

/// Reads and removes a file of JSON. Returns `None` if there is no such plain file yet.
pub fn take_json<T: DeserializeOwned>(path: &Path) -> Option<io::Result<T>> {
    let bytes = path.symlink_metadata().ok().filter(|it| it.is_file()).map(|_| fs::read(path))?;
    _ = fs::remove_file(path);
    Some(bytes.and_then(|bytes| Ok(serde_json::from_slice(&bytes)?)))
}

pub fn answer_path(spool: &Path, asker: u32) -> PathBuf {
    spool.join(format!("answer-{asker}"))
}

/// The directory in the spool through which one Ruby process gets orders and posts events.
#[derive(Clone, Debug)]
pub struct Mailbox {
    pub path: PathBuf,
    /// The process's id, as the recorder sees it.
    pub process: u32,
    /// When the agent made the mailbox, in Unix microseconds.
    pub opened: u64,
}

/// The mailboxes in a spool, oldest first.
pub fn mailboxes(spool: &Path) -> Vec<Mailbox> {
    let entries = fs::read_dir(spool).into_iter().flatten().flatten();
    let mut found = Vec::from_iter(entries.filter_map(|entry| Mailbox::at(entry.path())));
    found.order_by_key(|mailbox| mailbox.opened);
    found
}

impl Mailbox {
    /// `None` if the last part of `path` is not the name of a mailbox.
    pub fn at(path: PathBuf) -> Option<Self> {
        let (process, opened) = path.file_name()?.to_str()?.split_once('-')?;
        let mut mailbox =
            Self { process: process.parse().ok()?, opened: opened.parse().ok()?, path };
        if let Some(view) = mailbox.view().filter(|it| it.pid_namespace.is_some()) {
            mailbox.process = mailbox.outer_id(&view);
        }
        Some(mailbox)
    }

    /// The recorder's id for a process in another PID namespace. It is saved in the mailbox,
    /// because looking it up is slow, and impossible once the process has ended.
    fn outer_id(&self, view: &View) -> u32 {
        let known =
            fs::read(self.path.join("id")).ok().and_then(|it| serde_json::from_slice(&it).ok());
        known.unwrap_or_else(|| {
            let id = view.process(self.process);
            _ = self.put("id", &id);
            id
        })
    }

    pub fn view(&self) -> Option<View> {
        View::of(self.spool())
    }

    /// Whether the agent has yet to report an end. If this is true of a process that is gone, it
    /// was killed.
    pub fn is_marked_alive(&self) -> bool {
        self.path.join("alive").exists()
    }

    /// The jobs that the process is running, from the links of `agent/work/job_marks.rb`, sorted by
    /// name.
    pub fn running_jobs(&self) -> Vec<RunningJob> {
        let paths = fs::read_dir(&self.path).into_iter().flatten().flatten().map(|it| it.path());
        let links = paths.filter(|path| path.extension().is_some_and(|it| it == "job"));
        let mut jobs = Vec::from_iter(links.flat_map(fs::read_link).filter_map(|text| {
            let text = text.to_string_lossy();
            let (rss_bytes, name) = text.split_once(' ')?;
            Some(RunningJob { name: name.to_owned(), rss_bytes: rss_bytes.parse().ok()? })
        }));
        jobs.sort();
        jobs
    }

    pub fn spool(&self) -> &Path {
        directory_of(&self.path)
    }

    pub fn take<T: DeserializeOwned>(&self, name: &str) -> Option<io::Result<T>> {
        take_json(&self.path.join(name))
    }

    pub fn put(&self, name: &str, value: &(impl Serialize + Sync)) -> io::Result<()> {
        users::as_owner_of(&self.path, |directory| put_json(&directory.join(name), value))
    }

    pub fn create(&self, name: &str) -> io::Result<File> {
        users::as_owner_of(&self.path, |directory| File::create(directory.join(name)))
    }

    /// Leaves an order for the agent. The file's name begins with the time, because the agent obeys
    /// orders in the order of their names.
    pub fn send(&self, order: &Order) -> io::Result<()> {
        static LAST_STAMP: AtomicU64 = AtomicU64::new(0);
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_micros() as u64);
        // The stamps must keep rising even if the clock is set back.
        let stamp = now.max(LAST_STAMP.load(Ordering::Relaxed) + 1);
        LAST_STAMP.store(stamp, Ordering::Relaxed);
        self.put(&format!("{stamp:020}-{}.order", std::process::id()), order)?;
        self.put("has-orders", &())
    }

    /// Posts an event to the recorder on behalf of another heapscope command, and wakes it.
    pub fn post(&self, event: &Event) -> io::Result<()> {
        self.put(&format!("0-{}.event", std::process::id()), event)?;
        wakeup::wake_recorder(self.spool());
        Ok(())
    }

    /// Removes and returns the events that have come, oldest first.
    pub fn take_events(&self) -> Vec<io::Result<Event>> {
        let entries = fs::read_dir(&self.path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let mut numbered = Vec::from_iter(names.filter_map(|name| {
            let number: u64 = name.strip_suffix(".event")?.split_once('-')?.0.parse().ok()?;
            Some((number, name))
        }));
        numbered.sort();
        numbered.iter().filter_map(|(_, name)| self.take(name)).collect()
    }

    pub fn remove(&self) {
        _ = fs::remove_dir_all(&self.path);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spool_is_removed_although_an_agent_still_writes_to_it() {
        let spool = tempfile::tempdir().unwrap().keep();
        let (has_begun, beginning) = std::sync::mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for number in 1..MOST_REMOVALS {
                    _ = fs::write(spool.join(number.to_string()), "");
                    _ = has_begun.send(());
                }
            });
            beginning.iter().take(100).for_each(drop);
            remove_while_written_to(&spool);
        });
        assert!(!spool.exists());
    }
}
