//! Serves `heapscope record -- COMMAND`: runs the command with the agent in it, and stands in for
//! it until it ends.
//!
//! `run` prepares the recording, `launch` builds the command, and `signals` passes signals on. The
//! main loop here waits for the command, and lets the `supervisor` do the recording.
//!
//! Trouble with the recording costs the recording, never the program. If anything cannot be set up,
//! the command runs without the agent.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use super::run::{RecordOptions, Run};
use super::supervisor::{QUICK_TICK, Supervisor};
use super::system::{self, ChildState};
use super::wakeup::Wakeup;
use super::{launch, signals};
use crate::util::error::{Error, Result};

/// If the command stops within this time after heapscope got a signal such as Ctrl-Z's, it has
/// stopped for that signal, and heapscope stops too.
const STOP_DELAY: Duration = Duration::from_secs(2);
/// How often the recorder checks whether a cleaner of caches or of /tmp has deleted its files.
const RESTORE_GAP: Duration = Duration::from_secs(1);

/// Runs and records the command `words`, which must not be empty. Returns its exit code, or 128
/// plus the signal that ended it.
pub fn record(options: &RecordOptions, words: &[OsString]) -> Result<u8> {
    let cannot_run = |error: io::Error| {
        let program = words[0].to_string_lossy();
        Error::usage(format!("cannot run {program}: {error}; check the command after `--`"))
    };
    let (run, wakeup) = match Run::prepare(options, None) {
        Ok(prepared) => prepared,
        Err(error) if options.is_strict => return Err(error),
        Err(error) => {
            (options.warn)(&format!("{error}\n  so the command runs without being recorded"));
            return Err(cannot_run(launch::plain(words).exec()));
        }
    };
    let mut command = launch::with_agent(words, &run.agent_directory, &run.spool.path);
    let child = command.spawn().map_err(cannot_run)?.id();
    Ok(supervise(&run, child, wakeup))
}

/// The main loop. Returns the exit code of the command, whose id is `child`.
fn supervise(run: &Run<'_>, child: u32, mut wakeup: Wakeup) -> u8 {
    // The handlers are installed only after the child has started, so that it inherits any
    // signal that was being ignored, as under nohup.
    let stops = signals::relay_to(child)
        .inspect_err(|error| (run.options.warn)(&format!("cannot pass signals on: {error}")));
    let (mut state, mut asked_to_stop) = (ChildState::Running, None::<Instant>);
    let (mut supervisor, mut last_restore) = (Some(Supervisor::new(run)), Instant::now());
    let code = loop {
        state = system::reap_all(child).unwrap_or(state);
        asked_to_stop = stops.iter().flat_map(|it| it.try_iter()).last().or(asked_to_stop);
        match state {
            ChildState::Ended(code) => break code,
            // After Ctrl-Z, a shell takes the terminal back only when its own child stops, and
            // that is heapscope.
            ChildState::Stopped
                if asked_to_stop.take().is_some_and(|it| it.elapsed() < STOP_DELAY) =>
            {
                system::send_signal(std::process::id(), signal_hook::consts::SIGSTOP);
            }
            _ => {}
        }
        if last_restore.elapsed() >= RESTORE_GAP {
            last_restore = Instant::now();
            run.restore_files();
        }
        let sleep_time =
            with_supervisor(run, &mut supervisor, Supervisor::tick).unwrap_or(RESTORE_GAP);
        wakeup.wait(if matches!(state, ChildState::Stopped) { QUICK_TICK } else { sleep_time });
    };
    while with_supervisor(run, &mut supervisor, Supervisor::receive) == Some(false) {
        wakeup.wait(QUICK_TICK);
    }
    with_supervisor(run, &mut supervisor, Supervisor::close);
    run.tell_of_other_namespace();
    code
}

/// Runs one step of the supervisor. If that panics, the recording is given up and the command
/// goes on. The recorder itself must survive, because as process 1 it would take the container
/// with it.
fn with_supervisor<'a, T>(
    run: &Run<'_>,
    supervisor: &mut Option<Supervisor<'a>>,
    step: impl FnOnce(&mut Supervisor<'a>) -> T,
) -> Option<T> {
    let working = supervisor.as_mut()?;
    let outcome = catch_unwind(AssertUnwindSafe(|| step(working))).ok();
    if outcome.is_none() {
        (run.options.warn)("the recorder has failed; the command goes on without being recorded");
        *supervisor = None;
        _ = std::fs::remove_dir_all(&run.spool.path);
    }
    outcome
}
