//! What a recording's directory stands for where a dump is expected.

use std::path::{Path, PathBuf};

use super::messages;
use crate::recording::{Catalog, RecordedProcess};
use crate::util::error::Result;
use crate::util::units::counted;

/// The process that took most memory. The others are named on stderr.
fn main_process(path: &Path) -> Result<RecordedProcess> {
    let mut processes = Catalog::of(path).and_then(|catalog| {
        catalog.notes.iter().for_each(|text| messages::note(text));
        catalog.current_by_size()
    })?;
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

/// Of the processes that have samples of their memory, in any run, the one that had most.
pub fn sampled_process(path: &Path) -> Result<RecordedProcess> {
    let catalog = Catalog::of(path)?;
    let mut process = catalog.biggest_sampled()?;
    if let count @ 2.. = catalog.processes.len() {
        messages::note(&format!(
            "of {count} processes, reading the biggest; name another's directory to read that"
        ));
    }
    process.read_whole().map(|()| process)
}

pub fn last_dump(path: &Path) -> Result<PathBuf> {
    main_process(path)?.last_dump().cloned()
}

/// `paths` with each recording replaced by the series of its main process.
#[cfg(feature = "sql")]
pub fn expand(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut dumps = Vec::new();
    for path in paths {
        if !crate::recording::is_recording(path) {
            dumps.push(path.clone());
            continue;
        }
        let mut process = main_process(path)?;
        process.last_dump()?;
        process.read_whole()?;
        dumps.extend_from_slice(process.series());
    }
    Ok(dumps)
}
