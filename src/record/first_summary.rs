//! Prints a summary of an attached process's first dump, so that the user has an answer while
//! `attach` goes on recording.
//!
//! Reading a dump takes memory, perhaps under the same limit as the application. So a separate
//! `heapscope summary` does it, which `memory_guard` can kill.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use signal_hook::consts::SIGKILL;

use super::headroom::{self, MemoryNeeds};
use super::memory_guard::guard_memory;
use super::{Announce, system};
use crate::recording::RecordedProcess;

/// `directory` is the process's directory in the recording. The summary goes to stderr, since a
/// script may be reading stdout.
pub fn show(directory: &Path, warn: Announce) {
    let Ok(process) = RecordedProcess::read(directory.to_owned()) else { return };
    let Some(last) = process.samples().last().filter(|_| !process.dumps.is_empty()) else { return };
    let needs = MemoryNeeds {
        own_bytes: last.own_bytes().unwrap_or(0),
        live_objects: last.live_slots.unwrap_or(0),
    };
    let has_headroom = headroom::bytes_for(std::process::id()) >= needs.planner();
    if !(has_headroom && run_summary(directory, needs).unwrap_or(false)) {
        warn(
            "its dump cannot be read here, as when memory is short; copy it elsewhere, and run `heapscope summary` on it",
        );
    }
}

/// Returns whether the summary succeeded.
fn run_summary(directory: &Path, needs: MemoryNeeds) -> io::Result<bool> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["summary", "--threads", "1", "--first-look", "--"]).arg(directory);
    let mut reader =
        command.stdin(Stdio::null()).stdout(io::stderr()).stderr(Stdio::null()).spawn()?;
    system::yield_to_application(reader.id());
    guard_memory(
        reader.id(),
        needs.reserve(),
        || false,
        || system::send_signal(reader.id(), SIGKILL),
    );
    Ok(reader.wait()?.success())
}
