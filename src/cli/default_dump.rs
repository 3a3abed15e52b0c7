//! Finds the dump when a command names none, and remembers the last one named in each directory.

use std::env;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, Seek};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use super::messages;
use crate::util::atomic_file::{Access, write_file};
use crate::util::error::{Error, Result};

/// CI runners and `ssh` leave stdin open and silent, so with another dump at hand the wait must end.
const PIPE_PATIENCE: Duration = Duration::from_secs(5);
const PIPE_QUIET_TIME: Duration = Duration::from_secs(1);

/// `named`, or if that is empty the default.
pub fn unless_named(named: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
    Ok(if named.is_empty() { vec![find()?] } else { named })
}

pub fn find() -> Result<PathBuf> {
    let remembered = recall();
    let on_disk = match &remembered {
        Some(path) if path.exists() => {
            Some((path.clone(), "the dump last named in this directory"))
        }
        _ => {
            Path::new("dump.json").is_file().then(|| ("./dump.json".into(), "as no dump was named"))
        }
    };
    if stdin_has_data(on_disk.is_some()) {
        messages::note("reading the dump from stdin");
        return Ok("-".into());
    }
    let Some((path, reason)) = on_disk else {
        let gone =
            remembered.map(|path| format!(" ({}, named here last, is gone)", path.display()));
        return Err(Error::usage(format!(
            "no dump to read{}; name one after the command, as in `heapscope generations dump.json`, or pipe it in",
            gone.unwrap_or_default()
        )));
    };
    messages::note(&format!("reading {}, {reason}", path.display()));
    Ok(path)
}

fn stdin_has_data(has_alternative: bool) -> bool {
    let Ok(mut stdin) = io::stdin().as_fd().try_clone_to_owned().map(File::from) else {
        return false;
    };
    let Ok(metadata) = stdin.metadata() else { return false };
    if metadata.is_file() {
        return stdin.stream_position().is_ok_and(|position| position < metadata.len());
    }
    if !metadata.file_type().is_fifo() && !metadata.file_type().is_socket() {
        return false;
    }
    let (send, answer) = mpsc::channel();
    std::thread::spawn(move || {
        send.send(io::stdin().lock().fill_buf().is_ok_and(|data| !data.is_empty()))
    });
    answer.recv_timeout(PIPE_QUIET_TIME).unwrap_or_else(|_| {
        if !has_alternative {
            messages::note("no dump was named, so waiting for one on stdin");
            return answer.recv().unwrap_or(false);
        }
        answer.recv_timeout(PIPE_PATIENCE - PIPE_QUIET_TIME).unwrap_or_else(|_| {
            messages::warning(
                "stdin is a pipe, but nothing came; name - as the dump to wait for it",
            );
            false
        })
    })
}

/// Failing to remember must not fail the command. After a pipe nothing is remembered, because an
/// older file would pass for the data just seen.
pub fn remember(path: &Path) {
    let Some(memory) = memory_file() else { return };
    if path.as_os_str() == "-"
        || path.starts_with("/dev/fd")
        || path.starts_with("/dev/stdin")
        || !(path.is_file() || path.is_dir())
    {
        let _ = fs::remove_file(memory);
    } else if recall().as_deref() != Some(path) {
        let _ = memory.parent().map(fs::create_dir_all);
        let _ =
            write_file(&memory, Access::Usual, |out| out.write_all(path.as_os_str().as_bytes()));
    }
}

fn recall() -> Option<PathBuf> {
    Some(OsStr::from_bytes(&fs::read(memory_file()?).ok()?).into())
}

/// One file per working directory, so that parallel runs do not undo each other.
fn memory_file() -> Option<PathBuf> {
    let absolute =
        |variable: &str| env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute());
    let state =
        absolute("XDG_STATE_HOME").or_else(|| Some(absolute("HOME")?.join(".local/state")))?;
    let name = crate::util::stable_hash::hex(env::current_dir().ok()?.as_os_str().as_bytes());
    Some(state.join("heapscope/last-dump").join(name))
}
