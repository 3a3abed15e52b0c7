//! A recording on disk: the only code that knows the directory's layout, to write it or to read it.
//! `docs/capturing.md` describes the layout.

mod account;
pub mod archive;
mod description;
mod facts;
mod marker;
mod watches;
mod work;

pub use account::Account;
pub use description::{Description, Ending};
pub use facts::FactsFile;
pub use marker::{begin_run, has_lost_marker, note_unrecorded_run};
pub use watches::{HolderIdentity, StoreSample, Watch, WatchedHolder};
pub use work::{Surge, WorkLog, WorkTotals};

use std::cmp::Reverse;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::input::{Source, read_text};
use crate::memory_log::{LogOptions, MemoryLog, Sample};
use crate::util::atomic_file::{Access, write_file};
use crate::util::error::{Error, Result};

const VERSION: u64 = 1;
const MARKER: &str = "recording.json";
/// Has the work in progress of each recorder that writes to the recording.
pub const SPOOLS: &str = ".spool";
const PROCESS: &str = "process.json";
const LOG: &str = "gc.jsonl";
const ACCOUNT: &str = "account.json";
const WORK: &str = "work.json";
const WATCHES: &str = "watches.json";
/// Fewer allocations than this are no work. A sleeping process makes none, and an idle Sidekiq this
/// many in a few seconds.
pub const LEAST_WORK: u64 = 1_000;
/// A few allocations can be large ones. This allows for RSS that wavers in an idle process.
const LEAST_GROWTH_BYTES: u64 = 2_000_000;
const DUMP_ENDING: &str = ".json.zst";

#[derive(Clone, Debug, Default)]
pub struct RecordedProcess {
    pub path: PathBuf,
    pub description: Description,
    /// Oldest first.
    pub dumps: Vec<PathBuf>,
    /// Empty if the log cannot be read, since the dumps are of use without it.
    pub samples: Vec<Sample>,
    pub work: WorkLog,
    pub account: Option<Account>,
    /// Oldest first.
    pub watches: Vec<Watch>,
}

/// Whether `path` is a recording, or one process of one.
pub fn is_recording(path: &Path) -> bool {
    [MARKER, PROCESS].iter().any(|name| path.join(name).is_file())
}

/// The directory of the recorded process that `dump` lies in.
pub fn process_of(dump: &Path) -> Option<String> {
    let directory = dump.parent().filter(|it| is_recording(it))?.display().to_string();
    Some(if directory.is_empty() { ".".to_owned() } else { directory })
}

pub fn unix_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64)
}

/// Makes the directory of a process, which a later one with the same id does not get again.
pub fn add_process(recording: &Path, description: &Description) -> io::Result<PathBuf> {
    let (mut path, mut turn) = (recording.join(description.pid.to_string()), 1);
    while let Err(error) = DirBuilder::new().mode(0o700).create(&path) {
        if error.kind() != io::ErrorKind::AlreadyExists {
            return Err(error);
        }
        turn += 1;
        path = recording.join(format!("{}-{turn}", description.pid));
    }
    describe(&path, description).inspect_err(|_| _ = fs::remove_dir(&path))?;
    marker::ignore_in_git(&path);
    Ok(path)
}

pub fn describe(process: &Path, description: &Description) -> io::Result<()> {
    let description = Description { heapscope_recording: VERSION, ..description.clone() };
    write_file(&process.join(PROCESS), Access::Private, |out| {
        writeln!(out, "{:#}", serde_json::json!(description))
    })
}

pub fn save_work(process: &Path, work: &WorkLog) -> io::Result<()> {
    write_json(&process.join(WORK), work)
}

pub fn save_account(process: &Path, account: &Account) -> io::Result<()> {
    write_json(&process.join(ACCOUNT), account)
}

pub fn save_watches(process: &Path, watches: &[Watch]) -> io::Result<()> {
    write_json(&process.join(WATCHES), &watches)
}

pub fn watches_of(process: &Path) -> Result<Vec<Watch>> {
    read_json(&process.join(WATCHES))
}

fn write_json(path: &Path, value: &impl Serialize) -> io::Result<()> {
    write_file(path, Access::Private, |out| out.write_all(&serde_json::to_vec(value)?))
}

/// Of a file that only some recordings have.
fn read_json<T: DeserializeOwned + Default>(path: &Path) -> Result<T> {
    if !path.exists() {
        return Ok(T::default());
    }
    serde_json::from_str(&read_text(path)?).map_err(|error| {
        let problem = format!("it is damaged ({error}); without it, the rest can be read");
        Error::input(&path.to_string_lossy(), problem)
    })
}

/// Adds whole lines to the log of a process, or nothing.
pub fn append_to_log(process: &Path, lines: &str) -> io::Result<()> {
    let mut log =
        OpenOptions::new().append(true).create(true).mode(0o600).open(process.join(LOG))?;
    let length = log.metadata()?.len();
    log.write_all(lines.as_bytes()).inspect_err(|_| _ = log.set_len(length))
}

pub fn keep_newest_dumps(process: &Path, count: usize) {
    for old in dumps_in(process).iter().rev().skip(count) {
        _ = fs::remove_file(facts::path_of(old));
        _ = fs::remove_file(old);
    }
}

pub fn dump_path(process: &Path, number: u64) -> PathBuf {
    process.join(format!("{number:04}{DUMP_ENDING}"))
}

pub fn dump_number(dump: &Path) -> Option<u64> {
    dump.file_name()?.to_str()?.strip_suffix(DUMP_ENDING)?.parse().ok()
}

/// Oldest first.
pub fn dumps_in(process: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(process).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut dumps: Vec<PathBuf> = files.filter(|path| dump_number(path).is_some()).collect();
    dumps.sort_by_key(|path| dump_number(path));
    dumps
}

fn read_description(path: &Path) -> Result<Description> {
    let refuse = |problem: String| Error::input(&path.to_string_lossy(), problem);
    let description: Description = serde_json::from_str(&read_text(path)?).map_err(|error| {
        refuse(format!("it is damaged ({error}); name the dumps by their files"))
    })?;
    if description.heapscope_recording != VERSION {
        return Err(refuse(format!(
            "this heapscope reads version {VERSION} of recordings only; upgrade it"
        )));
    }
    Ok(description)
}

/// The processes of the latest run in a recording: those with dumps first, and then those that took
/// most memory. Never empty.
pub fn processes(path: &Path) -> Result<Vec<RecordedProcess>> {
    if path.join(PROCESS).is_file() {
        return Ok(vec![RecordedProcess::read(path.to_owned())?]);
    }
    let begun = marker::latest_run(path)?;
    let entries =
        fs::read_dir(path).map_err(|error| Error::read(&path.to_string_lossy(), error))?;
    let directories =
        entries.flatten().map(|entry| entry.path()).filter(|path| path.join(PROCESS).is_file());
    let mut processes: Vec<RecordedProcess> =
        directories.map(RecordedProcess::read).collect::<Result<_>>()?;
    let latest = processes.iter().map(|it| it.description.run_ms).max();
    if latest.is_some_and(|latest| latest < begun) {
        let problem = "the latest run recorded no Ruby process; to read one of an earlier run, name its directory in here";
        return Err(Error::input(&path.to_string_lossy(), problem));
    }
    processes.retain(|it| Some(it.description.run_ms) == latest);
    processes.sort_by_cached_key(|it| {
        let memory = it.samples.iter().map(|it| (it.rss_bytes, it.live_slots)).max();
        (it.dumps.is_empty(), Reverse(memory), it.path.clone())
    });
    if processes.is_empty() {
        return Err(Error::input(
            &path.to_string_lossy(),
            "no Ruby process has been recorded here; `record` needs Ruby 2.7 or later, and RUBYOPT to reach it",
        ));
    }
    Ok(processes)
}

/// The processes of all those `inputs` that are recordings.
pub fn processes_among(inputs: &[PathBuf]) -> Result<Vec<RecordedProcess>> {
    let recordings = inputs.iter().filter(|input| is_recording(input));
    Ok(recordings.map(|it| processes(it)).collect::<Result<Vec<_>>>()?.concat())
}

impl RecordedProcess {
    pub fn read(path: PathBuf) -> Result<Self> {
        let description = read_description(&path.join(PROCESS))?;
        let log = Source::open(&path.join(LOG), Arc::new(|_| {}))
            .and_then(|it| MemoryLog::read(it, &LogOptions::default()));
        let samples = log.map(|mut log| log.processes.swap_remove(0).samples).unwrap_or_default();
        let (work, watches) = (read_json(&path.join(WORK))?, watches_of(&path)?);
        let account = read_json(&path.join(ACCOUNT))?;
        Ok(Self { description, dumps: dumps_in(&path), samples, work, account, watches, path })
    }

    pub fn log_path(&self) -> PathBuf {
        self.path.join(LOG)
    }

    pub fn last_dump(&self) -> Result<&PathBuf> {
        let problem = match self.description.missed_dumps.last() {
            Some(missed) => format!("this recording has no dump: {}. `heapscope diagnose` needs none", missed.problem),
            None => "this recording has no dump yet; `heapscope snapshot PID` takes one, and `heapscope diagnose` needs none".to_owned(),
        };
        self.dumps.last().ok_or_else(|| Error::input(&self.path.to_string_lossy(), problem))
    }

    pub fn peak_rss(&self) -> Option<u64> {
        self.samples.iter().filter_map(|it| it.rss_bytes.max(it.peak_rss_bytes)).max()
    }

    /// The log's line for `dump`.
    pub fn sample_at(&self, dump: &Path) -> Option<&Sample> {
        self.samples.iter().find(|it| it.dump.is_some() && it.dump == dump_number(dump))
    }

    /// The dumps to compare: all but those at the end before which the process did next to nothing.
    pub fn series(&self) -> &[PathBuf] {
        let last = self.dumps.last().and_then(|dump| self.sample_at(dump));
        let is_last_word = |dump: &PathBuf| {
            self.sample_at(dump).zip(last).is_some_and(|(then, last)| was_idle(then, last))
        };
        &self.dumps
            [..self.dumps.iter().position(is_last_word).map_or(self.dumps.len(), |at| at + 1)]
    }
}

fn was_idle(from: &Sample, to: &Sample) -> bool {
    let gain = |value: fn(&Sample) -> Option<u64>| Some(value(to)?.saturating_sub(value(from)?));
    gain(|it| it.work).is_some_and(|work| work < LEAST_WORK)
        && gain(|it| it.rss_bytes).is_none_or(|bytes| bytes < LEAST_GROWTH_BYTES)
}
