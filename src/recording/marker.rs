//! `recording.json`, which makes a directory a recording and says when its latest run began.
//!
//! It must tell of every run, even one that cannot be recorded: otherwise `check` would pass on the
//! run before.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{MARKER, PROCESS, SPOOLS, VERSION, read_description};
use crate::util::atomic_file::{Access, write_file};
use crate::util::error::{Error, Result};
use crate::util::stable_hash;

pub(super) const IGNORE_FILE: &str = ".gitignore";
const BEGINNING: &str = "{\"heapscope_recording\": ";

fn text(run_ms: u64) -> String {
    format!("{BEGINNING}{VERSION}, \"run_ms\": {run_ms}}}\n")
}

/// Whether the marker is what a full disk or a power cut leaves of one, and so nobody's data.
pub fn has_lost_marker(directory: &Path) -> bool {
    fs::read(directory.join(MARKER)).is_ok_and(|bytes| {
        let text = String::from_utf8_lossy(&bytes);
        let text = text.trim_matches(|letter: char| letter == '\0' || letter.is_whitespace());
        BEGINNING.starts_with(text) || (text.starts_with(BEGINNING) && !text.ends_with('}'))
    })
}

/// Refuses a marker that is of a later version, or some other program's file.
fn check_replaceable(directory: &Path) -> Result<()> {
    let marker = directory.join(MARKER);
    if marker.exists() && !has_lost_marker(directory) {
        read_description(&marker)?;
    }
    Ok(())
}

pub fn begin_run(directory: &Path, run_ms: u64) -> Result<()> {
    check_replaceable(directory)?;
    let written = write_file(&directory.join(MARKER), Access::Private, |out| {
        out.write_all(text(run_ms).as_bytes())
    });
    written.map_err(|source| Error::Write { path: directory.display().to_string(), source })?;
    // With `-o .` the directory is the user's own, and then only what is heapscope's is ignored.
    let is_all_ours = fs::read_dir(directory).into_iter().flatten().flatten().all(|entry| {
        [MARKER, SPOOLS].iter().any(|name| entry.file_name() == *name)
            || entry.path().join(PROCESS).exists()
    });
    if is_all_ours {
        ignore_in_git(directory);
    }
    Ok(())
}

/// Dumps must not be committed by accident. A `.gitignore` that is there already stays as it is.
pub(super) fn ignore_in_git(directory: &Path) {
    let path = directory.join(IGNORE_FILE);
    if !path.exists() {
        _ = write_file(&path, Access::Usual, |out| out.write_all(b"*\n"));
    }
}

/// Tells of a run where no new file can be written. A full disk still lets the marker be written over
/// or emptied. For a directory that is read-only, a note is left in the system's temporary one.
pub fn note_unrecorded_run(directory: &Path, run_ms: u64) {
    if !directory.join(MARKER).exists() || check_replaceable(directory).is_err() {
        return;
    }
    let text = text(run_ms);
    let changed =
        OpenOptions::new().write(true).open(directory.join(MARKER)).and_then(|mut file| {
            let length = file.write_all(text.as_bytes()).map_or(0, |()| text.len());
            file.set_len(length as u64)
        });
    if changed.is_err() {
        _ = leave_note(directory, run_ms);
    }
}

fn note_path(directory: &Path) -> io::Result<PathBuf> {
    let name = stable_hash::hex(directory.canonicalize()?.as_os_str().as_encoded_bytes());
    Ok(std::env::temp_dir().join(format!("heapscope-unrecorded-{name}")))
}

fn leave_note(directory: &Path, run_ms: u64) -> io::Result<()> {
    let mut note = tempfile::NamedTempFile::new()?;
    write!(note, "{run_ms}")?;
    note.persist(note_path(directory)?).map(drop).map_err(Into::into)
}

fn read_note(directory: &Path) -> Option<u64> {
    let path = note_path(directory).ok()?;
    let user = rustix::process::geteuid().as_raw();
    path.symlink_metadata().ok().filter(|it| it.is_file() && it.uid() == user)?;
    fs::read_to_string(path).ok()?.parse().ok()
}

/// When the latest run began, in Unix milliseconds.
pub(super) fn latest_run(directory: &Path) -> Result<u64> {
    if has_lost_marker(directory) {
        let problem = "its recording.json is empty or cut short, so the latest run is unknown; to read one process, name its directory in here";
        return Err(Error::input(&directory.to_string_lossy(), problem));
    }
    let noted = read_note(directory).unwrap_or(0);
    Ok(read_description(&directory.join(MARKER))?.run_ms.max(noted))
}
