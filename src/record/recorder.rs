//! Runs a command with the agent in it, and looks after each Ruby process until the command ends.

use std::ffi::OsString;
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use signal_hook::consts::{
    SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2, SIGWINCH, SIGXFSZ,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use tokio::process::Command;
use tokio::sync::mpsc;

use super::process::{Process, STARTED_TRIAL};
use super::registry::Registration;
use super::spool::{self, Spool};
use super::{Announce, agent, system};
use crate::recording;
use crate::util::error::{Error, Result};

const TICK: Duration = Duration::from_millis(50);
/// Workers dump in turn, so that some are serving. One that does not answer holds up the others this long.
const TURN: Duration = Duration::from_secs(30);
/// What Puma, Unicorn and Sidekiq are steered with.
const FORWARDED: [i32; 9] =
    [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH, SIGTTIN, SIGTTOU];

pub struct RecordOptions {
    pub directory: PathBuf,
    /// Not empty.
    pub command: Vec<OsString>,
    pub every: Option<Duration>,
    pub keep: Option<NonZeroUsize>,
    pub trace: bool,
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
    let run_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_millis() as u64);
    recording::begin_run(&options.directory, run_ms)?;
    let spool = Spool::claim(&options.directory).map_err(unwritable)?;
    let _registration = Registration::new(&spool.path)
        .inspect_err(|error| (options.warn)(&format!("`snapshot` will not work: {error}")));

    let mut ruby_options = OsString::from(format!("-r{} ", agent.join("boot.rb").display()));
    ruby_options.push(std::env::var_os("RUBYOPT").unwrap_or_default());
    let mut command = Command::new(&options.command[0]);
    command
        .args(&options.command[1..])
        .env("RUBYOPT", ruby_options)
        .env_remove("HEAPSCOPE_OUTERMOST");
    command
        .env("HEAPSCOPE_SPOOL", &spool.path)
        .env("HEAPSCOPE_TRACE", if options.trace { "1" } else { "0" });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let outcome =
        runtime.and_then(|runtime| runtime.block_on(supervise(command, &spool, options, run_ms)));
    outcome.map_err(|error| {
        Error::usage(format!(
            "cannot run {}: {error}; check the command after `--`",
            options.command[0].to_string_lossy()
        ))
    })
}

async fn supervise(
    mut command: Command,
    spool: &Spool,
    options: &RecordOptions,
    run_ms: u64,
) -> io::Result<u8> {
    // Started first, so that it inherits any signal that was being ignored, as under nohup.
    let mut child = command.spawn()?;
    let mut signals = listen_for_signals()?;
    let mut crew = Crew { spool, options, run_ms, running: Vec::new(), ended: Vec::new() };
    let mut ticks = tokio::time::interval(TICK);
    let status = loop {
        tokio::select! {
            status = child.wait() => break status?,
            Some(signal) = signals.recv() => child.id().into_iter().for_each(|id| system::send_signal(id, signal)),
            _ = ticks.tick() => { crew.attend(true).await; }
        }
    };
    while !crew.attend(false).await {
        ticks.tick().await;
    }
    crew.close();
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
}

/// Only signals that a process sent: the terminal sends its own, such as Ctrl-C, to the child too.
fn listen_for_signals() -> io::Result<mpsc::UnboundedReceiver<i32>> {
    // Caught, SIGXFSZ makes a write past `ulimit -f` fail instead of ending the recorder.
    let mut signals = SignalsInfo::<WithOrigin>::new(FORWARDED.iter().chain(&[SIGXFSZ]))?;
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || {
        // A hang-up goes to the leader of the session alone, which may be this process.
        let is_for_child =
            |signal: i32, is_sent: bool| signal == SIGHUP || (signal != SIGXFSZ && is_sent);
        signals
            .forever()
            .filter(|it| is_for_child(it.signal, it.process.is_some()))
            .try_for_each(|it| sender.send(it.signal))
    });
    Ok(receiver)
}

struct Crew<'a> {
    spool: &'a Spool,
    options: &'a RecordOptions,
    run_ms: u64,
    running: Vec<Process>,
    /// The directories of those that were not forked, with how long each ran.
    ended: Vec<(PathBuf, Duration)>,
}

impl Crew<'_> {
    /// Says whether every message has been dealt with.
    async fn attend(&mut self, may_prompt: bool) -> bool {
        let mailboxes = spool::mailboxes(&self.spool.path);
        for mailbox in &mailboxes {
            if !self.running.iter().any(|it| it.mailbox.path == mailbox.path) {
                self.running.push(Process::new(mailbox.clone(), self.run_ms));
            }
        }
        let mut is_done = true;
        for mut process in std::mem::take(&mut self.running) {
            let own = &process.mailbox;
            // After `exec` the same process has a newer mailbox.
            let has_ended = !system::is_running(own.process)
                || mailboxes.iter().any(|it| it.process == own.process && it.opened > own.opened);
            let is_idle = process.catch_up(self.options).await;
            is_done &= is_idle;
            if has_ended && is_idle {
                process.mailbox.remove();
                self.ended.extend(
                    process
                        .directory
                        .filter(|_| !process.is_forked)
                        .map(|it| (it, process.began.elapsed())),
                );
            } else {
                self.running.push(process);
            }
        }
        for index in (0..self.running.len()).filter(|_| may_prompt) {
            let is_turn = !self
                .running
                .iter()
                .any(|it| it.requested.is_some_and(|since| since.elapsed() < TURN));
            self.running[index].prompt(self.options, is_turn);
        }
        is_done
    }

    /// A script's one-liners cannot be told from its main program until they have all run.
    fn close(self) {
        let longest = self.ended.iter().map(|it| it.1).max().unwrap_or_default();
        for (directory, life) in &self.ended {
            if *life < STARTED_TRIAL
                && 3 * *life < longest
                && recording::dumps_in(directory).len() <= 1
            {
                let _ = std::fs::remove_dir_all(directory);
            }
        }
        for process in self.running.iter().filter(|process| process.directory.is_some()) {
            (self.options.warn)(&format!(
                "process {} outlives the command, and is no longer recorded; keep servers in the foreground",
                process.mailbox.process
            ));
        }
    }
}
