//! Runs a command with the agent in it, and stands in for it until it ends.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant, SystemTime};

use super::crew::Crew;
use super::registry::Registration;
use super::schedule::Pace;
use super::spool::Spool;
use super::system::{self, ChildState};
use super::{Announce, agent, signals};
use crate::recording;
use crate::util::error::{Error, Result};

const TICK: Duration = Duration::from_millis(50);
/// A program that stops this soon after heapscope was asked to has stopped for that reason.
const STOP_DELAY: Duration = Duration::from_secs(2);
/// systemd sets these to the process that its sockets and its watchdog are meant for.
const OWN_PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct RecordOptions {
    pub directory: PathBuf,
    /// Not empty.
    pub command: Vec<OsString>,
    pub pace: Pace,
    pub keep: Option<NonZeroUsize>,
    pub trace: bool,
    pub fork: bool,
    pub watch: bool,
    pub dump_at_rss: Option<u64>,
    /// For `heapscope profile`, the file that tells each process how to profile itself.
    pub profile_order: Option<PathBuf>,
    pub warn: Announce,
}

/// Returns the command's exit code, or 128 plus the signal that ended it.
pub fn record(options: &RecordOptions) -> Result<u8> {
    let unwritable =
        |source| Error::Write { path: options.directory.display().to_string(), source };
    let agent = agent::install().map_err(|error| {
        Error::usage(format!(
            "cannot put the agent anywhere: {error}; set XDG_CACHE_HOME to a writable directory"
        ))
    })?;
    // First, so that a recorder that is refused changes nothing.
    let spool = Spool::claim(&options.directory).map_err(unwritable)?;
    let run_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
    recording::begin_run(&options.directory, run_ms)?;
    let _registration = Registration::new(&spool.path)
        .inspect_err(|error| (options.warn)(&format!("`snapshot` will not work: {error}")));

    let mut command = in_place_of_this_process(&options.command);
    command
        .env("RUBYOPT", agent::ruby_options(&agent.join("boot.rb")))
        .env_remove("HEAPSCOPE_OUTERMOST")
        .env_remove("HEAPSCOPE_DUMP_AT_RSS")
        .envs(options.dump_at_rss.map(|it| ("HEAPSCOPE_DUMP_AT_RSS", it.to_string())))
        .env_remove("HEAPSCOPE_PROFILE")
        .envs(options.profile_order.as_ref().map(|it| ("HEAPSCOPE_PROFILE", it)))
        .env("HEAPSCOPE_SPOOL", &spool.path)
        .env("HEAPSCOPE_TRACE", if options.trace { "1" } else { "0" })
        .env("HEAPSCOPE_WATCH", if options.watch { "1" } else { "0" })
        .env("HEAPSCOPE_FORK", if options.fork { "1" } else { "0" });
    supervise(command, Crew::new(&spool, options, run_ms)).map_err(|error| {
        Error::usage(format!(
            "cannot run {}: {error}; check the command after `--`",
            options.command[0].to_string_lossy()
        ))
    })
}

/// A child's id is known only once it runs, so a shell puts that into the variables that need it.
fn in_place_of_this_process(words: &[OsString]) -> Command {
    let own = std::process::id().to_string();
    let meant =
        OWN_PID_VARIABLES.iter().filter(|&name| std::env::var(name).is_ok_and(|it| it == own));
    let settings = Vec::from_iter(meant.map(|name| format!("{name}=$$; ")));
    let shell = ["/bin/sh", "-c", &format!("{}exec \"$@\"", settings.concat()), "sh"];
    let shell = shell.map(OsString::from);
    let words = if settings.is_empty() { words } else { &[&shell, words].concat() };
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

fn supervise(mut command: Command, mut crew: Crew<'_>) -> io::Result<u8> {
    // Started first, so that it inherits any signal that was being ignored, as under nohup.
    let child = command.spawn()?.id();
    let stops = signals::relay_to(child)?;
    let (mut state, mut asked_to_stop) = (ChildState::Running, None::<Instant>);
    let code = loop {
        state = system::reap_all(child).unwrap_or(state);
        asked_to_stop = stops.try_iter().last().or(asked_to_stop);
        match state {
            ChildState::Ended(code) => break code,
            // A shell takes the terminal back only when its own child stops.
            ChildState::Stopped
                if asked_to_stop.take().is_some_and(|it| it.elapsed() < STOP_DELAY) =>
            {
                system::send_signal(std::process::id(), signal_hook::consts::SIGSTOP);
            }
            _ => {}
        }
        crew.collect();
        crew.prompt();
        std::thread::sleep(TICK);
    };
    while !crew.collect() {
        std::thread::sleep(TICK);
    }
    crew.close();
    Ok(code)
}
