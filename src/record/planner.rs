//! Runs the *planner* of a watch for the `supervisor`: a `heapscope watch --unattended`, whose own
//! code is in `watcher`.
//!
//! Planning loads the last dumps, which takes memory, perhaps under the same limit as the
//! application. So it is done by a separate process, which `memory_guard` can kill.

use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

use signal_hook::consts::SIGKILL;

use super::memory_guard::{GuardOutcome, guard_memory};
use super::spool::Mailbox;
use super::system;

/// The environment variable that tells a planner which mailbox to use. The path is secret, and an
/// argument would be visible to every user.
pub const MAILBOX_VARIABLE: &str = "HEAPSCOPE_MAILBOX";

/// A process that is planning a watch.
pub struct Planner {
    process: u32,
    /// The mailbox of the process that is to be watched.
    pub mailbox: PathBuf,
    /// The thread that guards the planner's memory. It ends when the planner does.
    guard: JoinHandle<GuardOutcome>,
}

impl Planner {
    /// Starts a planner for the process with this mailbox, and this `directory` in the recording.
    /// It is killed if less than `reserve` bytes of headroom are left.
    pub fn start(mailbox: &Mailbox, directory: &Path, reserve: u64) -> io::Result<Self> {
        let mut child = command(mailbox, directory)?.spawn()?;
        let process = child.id();
        system::yield_to_application(process);
        let kill = move || system::send_signal(process, SIGKILL);
        let guard = std::thread::Builder::new()
            .spawn(move || {
                let outcome = guard_memory(process, reserve, || false, kill);
                // This fails harmlessly where the recorder's main loop has reaped it first.
                _ = child.wait();
                outcome
            })
            .inspect_err(|_| kill())?;
        Ok(Self { process, mailbox: mailbox.path.clone(), guard })
    }

    pub fn has_ended(&self) -> bool {
        self.guard.is_finished()
    }

    /// Waits for the planner to end.
    pub fn outcome(self) -> GuardOutcome {
        self.guard.join().unwrap_or_default()
    }

    pub fn kill(self) {
        system::send_signal(self.process, SIGKILL);
    }
}

fn command(mailbox: &Mailbox, directory: &Path) -> io::Result<Command> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["watch", "--threads", "1", &mailbox.process.to_string()]);
    command.arg("--unattended").arg(directory.canonicalize()?).env(MAILBOX_VARIABLE, &mailbox.path);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
    Ok(command)
}
