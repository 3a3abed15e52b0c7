//! What a recording's directory stands for where a dump is expected.

use std::path::{Path, PathBuf};

use super::messages;
use crate::recording::{self, RecordedProcess};
use crate::util::error::{Error, Result};
use crate::util::units::counted;

/// The process with the biggest last dump. The others are named on stderr.
pub fn main_process(path: &Path) -> Result<RecordedProcess> {
    let mut processes = recording::processes(path)?;
    if processes.len() > 1 {
        let name = |it: &RecordedProcess| {
            format!(
                "{}  {}, {}",
                it.path.display(),
                it.description.title,
                counted(it.dumps.len() as u64, "dump")
            )
        };
        let names: Vec<String> = processes.iter().take(10).map(name).collect();
        messages::note(&format!(
            "of {} processes, reading the first, which is the biggest; name another's directory to read that\n  {}",
            processes.len(),
            names.join("\n  ")
        ));
    }
    Ok(processes.swap_remove(0))
}

fn require_dump(process: &RecordedProcess) -> Result<&PathBuf> {
    let problem = "this recording has no dump yet; `heapscope snapshot PID` takes one, and `heapscope trend` needs none";
    process.dumps.last().ok_or_else(|| Error::input(&process.path.to_string_lossy(), problem))
}

pub fn last_dump(path: &Path) -> Result<PathBuf> {
    require_dump(&main_process(path)?).cloned()
}

pub fn series(process: &RecordedProcess) -> Result<Vec<PathBuf>> {
    require_dump(process)?;
    let series = process.series();
    if let idle @ 1.. = process.dumps.len() - series.len() {
        messages::note(&format!(
            "left out the last {}, before which the process hardly worked",
            counted(idle as u64, "dump")
        ));
    }
    Ok(series.to_vec())
}

/// `paths` with each recording replaced by its series of dumps.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let dumps = |path: &PathBuf| {
        if recording::is_recording(path) {
            series(&main_process(path)?)
        } else {
            Ok(vec![path.clone()])
        }
    };
    Ok(paths.iter().map(dumps).collect::<Result<Vec<_>>>()?.concat())
}

/// The directories of the processes beside the main ones, each announced when its turn comes. One
/// worker can leak alone, since each gets other requests.
pub fn other_processes(paths: &[PathBuf]) -> Result<impl Iterator<Item = PathBuf> + use<>> {
    let recordings = paths.iter().filter(|path| recording::is_recording(path));
    let all = recordings.map(|path| recording::processes(path)).collect::<Result<Vec<_>>>()?;
    let others = all.into_iter().flat_map(|processes| processes.into_iter().skip(1));
    let announce = |path: &PathBuf| {
        messages::note(&format!("no leak so far; reading {} too", path.display()));
    };
    Ok(others.filter(|it| !it.dumps.is_empty()).map(|it| it.path).inspect(announce))
}
