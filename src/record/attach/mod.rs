//! Records a Ruby process that is already running. `docs/method/attaching.md` explains the method.
//!
//! 1. `target` finds Ruby's functions in the process's memory.
//! 2. `attached_spool` makes a spool that the process can reach.
//! 3. `injection` makes the process load the agent. For that, `borrow` takes over its main thread
//!    for a moment, with the help of `ptrace` and `cpu`.
//!
//! From then on the `Supervisor` records it like any other process. When the recording ends the
//! spool is removed, and the agent stops by itself. `obstacle` explains failures to the user.

mod borrow;
mod cpu;
mod injection;
mod obstacle;
mod ptrace;
mod target;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::attached_spool::AttachedSpool;
use super::run::{RecordOptions, Run};
use super::supervisor::{QUICK_TICK, Supervisor};
use super::wakeup::Wakeup;
use super::{first_summary, registry, spool, system};
use crate::recording::{self, Description, Ending, ProcessDirectory};
use crate::util::error::Error;
use obstacle::Obstacle;
use target::Target;

/// How long to wait for a main thread to run the injected job, and for cancelled dumps to end.
const PATIENCE: Duration = Duration::from_secs(10);
/// How long to wait for the agent to load, which is slow beside busy threads.
const LOADING_PATIENCE: Duration = Duration::from_secs(120);
/// The recording goes on this long after its last process has ended, because a daemon announces
/// itself a moment after its parent is gone.
const WAIT_FOR_DAEMON: Duration = Duration::from_secs(2);
/// The loop wakes at least this often, to notice Ctrl-C and the end of `--for`.
const LONGEST_SLEEP: Duration = Duration::from_millis(500);

/// Which process to attach to, and for how long.
pub struct Attachment<'a> {
    pub process: u32,
    /// Whether to record the Ruby processes below it too.
    pub with_workers: bool,
    pub stay: Stay,
    /// Becomes true when the user interrupts heapscope.
    pub is_stopped: &'a AtomicBool,
}

/// How long the recording of an attached process lasts.
#[derive(Clone, Copy)]
pub enum Stay {
    /// Until there is a dump, or this time is up.
    OneDump(Duration),
    /// For this time, after which each process that has changed is dumped once more.
    For(Duration),
    UntilStopped,
}

/// Why nothing was recorded.
pub enum Failure {
    /// The agent could not be loaded into the process, so `snapshot` may still try rbtrace.
    AgentNotLoaded(Error),
    Other(Error),
}

impl From<Failure> for Error {
    fn from((Failure::AgentNotLoaded(error) | Failure::Other(error)): Failure) -> Self {
        error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// Attaches to a process and records it. Returns when the recording has ended.
pub fn record_running(options: &RecordOptions, attachment: &Attachment<'_>) -> Result<(), Failure> {
    let process = attachment.process;
    let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
    let fail = |obstacle: Obstacle| Failure::AgentNotLoaded(refuse(obstacle.in_words(process)));
    if registry::find(process).map_err(refuse)?.is_some() {
        return Err(refuse(
            "it is being recorded already; `snapshot`, `watch` and `profile` work on it".to_owned(),
        )
        .into());
    }
    if !cfg!(target_os = "linux") {
        return Err(fail(Obstacle::Unsupported("attaching needs Linux")));
    }
    let target = Target::open(process).map_err(fail)?;
    let spool_for_process =
        AttachedSpool::for_process(process).map_err(|error| fail(Obstacle::Failed(error)))?;
    let (run, mut wakeup) = Run::prepare(options, Some(&spool_for_process))?;
    let attached_run = AttachedRun {
        run: &run,
        attachment,
        script: &spool_for_process.script,
        is_over: AtomicBool::new(false),
    };
    attached_run.load_agent(&target).map_err(fail)?;
    std::thread::scope(|scope| {
        let workers =
            attachment.with_workers.then(|| scope.spawn(|| attached_run.load_agent_into_workers()));
        attached_run
            .supervise(&mut wakeup, scope, || workers.as_ref().is_none_or(|it| it.is_finished()));
        attached_run.is_over.store(true, Ordering::Relaxed);
    });
    Ok(())
}

/// One run of the recorder on processes that it did not start.
struct AttachedRun<'a> {
    run: &'a Run<'a>,
    attachment: &'a Attachment<'a>,
    /// The path of `attach.rb`, as the processes see it.
    script: &'a Path,
    /// Becomes true when the recording has ended, so that no more workers are attached to.
    is_over: AtomicBool,
}

impl AttachedRun<'_> {
    fn is_stopped(&self) -> bool {
        [self.attachment.is_stopped, &self.is_over].iter().any(|it| it.load(Ordering::Relaxed))
    }

    fn has_mailbox(&self, process: u32) -> bool {
        spool::mailboxes(&self.run.spool.path).iter().any(|it| it.process == process)
    }

    /// Loads the agent into one process, and returns once it runs there.
    fn load_agent(&self, target: &Target) -> Result<(), Obstacle> {
        let own_id = system::id_in_own_namespace(target.process).ok_or(Obstacle::Ended)?;
        let note = |name: &str| self.run.spool.path.join(format!("{name}-{own_id}"));
        let is_loading = || note("loading").exists() || self.has_mailbox(target.process);
        injection::load(target, self.script, PATIENCE, &|| self.is_stopped(), is_loading)?;
        let began = Instant::now();
        while !self.has_mailbox(target.process) {
            if let Some(reason) = spool::take_json::<String>(&note("refused")) {
                return Err(Obstacle::Refused(format!("the agent cannot run in it: {}", reason?)));
            } else if !system::is_running(target.process) {
                return Err(Obstacle::Ended);
            } else if self.is_stopped() {
                return Err(Obstacle::Interrupted);
            } else if began.elapsed() > LOADING_PATIENCE {
                return Err(Obstacle::Refused("it did not finish loading the agent".to_owned()));
            }
            std::thread::sleep(QUICK_TICK);
        }
        Ok(())
    }

    /// Attaches to every Ruby process below the first. A fork that was made after its parent got
    /// the agent has the agent already.
    fn load_agent_into_workers(&self) {
        let mut parents = vec![self.attachment.process];
        while let Some(parent) = parents.pop().filter(|_| !self.is_stopped()) {
            for child in system::children_of(parent) {
                let has_agent = self.has_mailbox(child) || system::is_dump_writer(child);
                let loaded = if has_agent {
                    Ok(())
                } else {
                    Target::open(child).and_then(|it| self.load_agent(&it))
                };
                match loaded {
                    Ok(()) | Err(Obstacle::NotRuby | Obstacle::Ended) => {}
                    Err(obstacle) => self.note_missed(child, &obstacle),
                }
                parents.push(child);
            }
        }
    }

    /// Notes a worker that could not be attached to. It gets a directory without a dump, so that
    /// healthy verdicts on the other processes cannot clear the whole recording.
    fn note_missed(&self, process: u32, obstacle: &Obstacle) {
        let (options, problem) = (self.run.options, obstacle.in_words(process));
        (options.warn)(&format!("process {process} is not recorded: {problem}"));
        let mut description = Description {
            pid: process,
            parent: system::parent_of(process).unwrap_or(0),
            title: "(not reached)".to_owned(),
            run_ms: self.run.began_ms,
            began_ms: Some(recording::unix_ms()),
            ending: Some(Ending::Outlived),
            ..Description::default()
        };
        description.note_missed_dump(1, &format!("it could not be attached to: {problem}"));
        if let Err(error) = ProcessDirectory::create(&options.directory, &description) {
            (options.warn)(&format!("process {process}: cannot make its directory: {error}"));
        }
    }

    /// The main loop. It also shows a summary of the first dump, once `has_tried_all_workers` says that
    /// all workers have been tried.
    fn supervise<'scope>(
        &self,
        wakeup: &mut Wakeup,
        scope: &'scope Scope<'scope, '_>,
        has_tried_all_workers: impl Fn() -> bool,
    ) {
        let (mut supervisor, began) = (Supervisor::new(self.run), Instant::now());
        let (mut has_answered, mut last_seen, warn) = (false, began, self.run.options.warn);
        loop {
            let is_complete = has_tried_all_workers();
            let sleep_time = supervisor.tick();
            let first_dump = supervisor.biggest_once_dumped().filter(|_| is_complete);
            let is_over = match self.attachment.stay {
                Stay::OneDump(patience) => first_dump.is_some() || began.elapsed() > patience,
                Stay::For(time) => began.elapsed() > time,
                Stay::UntilStopped => false,
            };
            if let Some(directory) = first_dump.filter(|_| !has_answered) {
                has_answered = true;
                scope.spawn(move || first_summary::show(&directory, warn));
            }
            if !is_complete || supervisor.has_any_agent() {
                last_seen = Instant::now();
            }
            if is_over || self.is_stopped() {
                break;
            } else if last_seen.elapsed() > WAIT_FOR_DAEMON {
                warn(
                    "every process has ended or runs another program, as after a hot restart, so the recording ends",
                );
                break;
            }
            wakeup.wait(sleep_time.min(LONGEST_SLEEP));
        }
        self.finish(&mut supervisor, wakeup);
    }

    /// Takes the last dumps if `--for` was given, cancels any others, and ends the recording of
    /// each process.
    fn finish(&self, supervisor: &mut Supervisor<'_>, wakeup: &mut Wakeup) {
        if matches!(self.attachment.stay, Stay::For(_)) {
            supervisor.request_last_dumps();
            while !self.is_stopped() && supervisor.take_last_dumps() {
                wakeup.wait(QUICK_TICK);
            }
        }
        supervisor.cancel_dumps();
        let cancelled = Instant::now();
        while !supervisor.receive() && cancelled.elapsed() < PATIENCE {
            wakeup.wait(QUICK_TICK);
        }
        supervisor.leave();
    }
}
