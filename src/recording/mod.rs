//! A recording on disk: the only code that knows the directory's layout, to write it or to read it.
//! `docs/reference/capturing.md` describes the layout.

mod account;
pub mod archive;
mod catalog;
mod description;
mod directory;
mod facts;
mod lifetime;
mod log;
mod marker;
mod process;
pub mod pruning;
mod sampled;
mod watches;
mod work;

pub use account::Account;
pub use catalog::{Catalog, readable_processes};
pub use description::{Description, Ending};
pub use directory::ProcessDirectory;
pub use facts::FactsFile;
pub use lifetime::Lifetime;
pub use log::{RecordedLog, append_to_log, thin_log};
pub use marker::{begin_run, has_lost_marker, note_unrecorded_run};
pub use process::{LEAST_WORK, RecordedProcess, is_supervising_pace, was_idle};
pub use pruning::Pruned;
pub use sampled::{Held, Moment, MomentBuilder, OUTSIDE_ANY_RUN, Origin, Owner, Sampled, Site};
pub use watches::{HolderIdentity, StoreSample, Watch, WatchedHolder};
pub use work::{JobFork, OTHER_WORK, RunningJob, Surge, WorkLog, WorkTotals, is_heavy_fork};

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::input::read_text;
use crate::util::atomic_file::{Access, write_file};
use crate::util::error::{Error, Result};
use crate::util::order::Ordered;

const VERSION: u64 = 1;
const MARKER: &str = "recording.json";
/// Has the work in progress of each recorder that writes to the recording.
pub const SPOOLS: &str = ".spool";
const PROCESS: &str = "process.json";
const LOG: &str = "gc.jsonl";
const ACCOUNT: &str = "account.json";
const WORK: &str = "work.json";
const SAMPLED: &str = "memory.json";
const WATCHES: &str = "watches.json";
/// An empty file that says that the process was not killed, where its ending could not be written.
const ENDED: &str = "ended";
/// The same for one that was killed while its recorder lived.
const KILLED: &str = "killed";
const DUMP_ENDING: &str = ".json.zst";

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

pub fn save_work(process: &Path, work: &WorkLog) -> io::Result<()> {
    write_json(&process.join(WORK), work)
}

pub fn save_account(process: &Path, account: &Account) -> io::Result<()> {
    write_json(&process.join(ACCOUNT), account)
}

pub fn save_sampled(process: &Path, sampled: &Sampled) -> io::Result<()> {
    write_json(&process.join(SAMPLED), sampled)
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
    dumps.order_by_key(|path| dump_number(path));
    dumps
}

fn read_description(path: &Path) -> Result<Description> {
    let refuse = |problem: String| Error::input(&path.to_string_lossy(), problem);
    let damaged = |error| refuse(format!("it is damaged ({error}); name the dumps by their files"));
    let keys: Value = serde_json::from_str(&read_text(path)?).map_err(damaged)?;
    let tells_ending = keys.get("ending").is_some();
    let description =
        Description { tells_ending, ..serde_json::from_value(keys).map_err(damaged)? };
    if description.heapscope_recording != VERSION {
        return Err(refuse(format!(
            "this heapscope reads version {VERSION} of recordings only; upgrade it"
        )));
    }
    Ok(description)
}
