//! Records a Ruby process that is already running. `docs/reference/attaching.md` explains the method.
//!
//! `target` finds Ruby in the process, and `lodging` makes a spool that it can reach. `injection` has it
//! load the agent, for which `borrow` takes its main thread for a moment, by `trace` and `cpu`. From
//! then on it is recorded like any other, until the spool goes and the agent with it.

mod borrow;
mod cpu;
mod injection;
mod lodging;
mod obstacle;
mod target;
mod trace;

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Scope;
use std::time::{Duration, Instant};

use super::bell::Bell;
use super::crew::{Crew, QUICK_TICK};
use super::recorder::{RecordOptions, Run};
use super::{first_look, registry, spool, system};
use crate::recording::{self, Description, Ending, ProcessDirectory};
use crate::util::error::Error;
pub use lodging::Lodging;
use obstacle::Obstacle;
use target::Target;

/// For a main thread to take the job, and for the agent to be loaded beside busy threads.
const PATIENCE: Duration = Duration::from_secs(10);
const LOADING_PATIENCE: Duration = Duration::from_secs(120);
/// A daemon announces itself a moment after its parent has ended.
const LAST_CALL: Duration = Duration::from_secs(2);
/// So soon is the end of the time noticed, and Ctrl-C.
const LONGEST_NAP: Duration = Duration::from_millis(500);

pub struct Attachment<'a> {
    pub process: u32,
    /// Whether to record the Ruby processes below it too.
    pub with_workers: bool,
    pub stay: Stay,
    /// Is set when the user wants it to end.
    pub is_stopped: &'a AtomicBool,
}

#[derive(Clone, Copy)]
pub enum Stay {
    /// Until it has a dump, or this time is up.
    OneDump(Duration),
    /// Then each process is dumped once more.
    For(Duration),
    UntilStopped,
}

/// Why nothing was recorded.
pub enum Failure {
    /// The agent did not get into the process, so another way in is worth a try.
    NotEntered(Error),
    Other(Error),
}

impl From<Failure> for Error {
    fn from((Failure::NotEntered(error) | Failure::Other(error)): Failure) -> Self {
        error
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

pub fn record_running(options: &RecordOptions, attachment: &Attachment<'_>) -> Result<(), Failure> {
    let process = attachment.process;
    let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
    let fail = |obstacle: Obstacle| Failure::NotEntered(refuse(obstacle.in_words(process)));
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
    let lodging = Lodging::beside(process).map_err(|error| fail(Obstacle::Failed(error)))?;
    let (run, mut bell) = Run::prepare(options, Some(&lodging))?;
    let visit =
        Visit { run: &run, attachment, script: &lodging.script, is_over: AtomicBool::new(false) };
    visit.enter(&target).map_err(fail)?;
    std::thread::scope(|scope| {
        let workers = attachment.with_workers.then(|| scope.spawn(|| visit.enter_workers()));
        visit.stay(&mut bell, scope, || workers.as_ref().is_none_or(|it| it.is_finished()));
        visit.is_over.store(true, Ordering::Relaxed);
    });
    Ok(())
}

struct Visit<'a> {
    run: &'a Run<'a>,
    attachment: &'a Attachment<'a>,
    /// The path of `attach.rb`, as the processes see it.
    script: &'a Path,
    /// Is set when the recording has ended, so that no more workers are entered.
    is_over: AtomicBool,
}

impl Visit<'_> {
    fn is_stopped(&self) -> bool {
        [self.attachment.is_stopped, &self.is_over].iter().any(|it| it.load(Ordering::Relaxed))
    }

    fn has_mailbox(&self, process: u32) -> bool {
        spool::mailboxes(&self.run.spool.path).iter().any(|it| it.process == process)
    }

    /// Returns once the agent runs in the process.
    fn enter(&self, target: &Target) -> Result<(), Obstacle> {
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

    /// A fork that has been made since its parent was entered has the agent already.
    fn enter_workers(&self) {
        let mut parents = vec![self.attachment.process];
        while let Some(parent) = parents.pop().filter(|_| !self.is_stopped()) {
            for child in system::children_of(parent) {
                let has_agent = self.has_mailbox(child) || system::is_dump_writer(child);
                let entered = if has_agent {
                    Ok(())
                } else {
                    Target::open(child).and_then(|it| self.enter(&it))
                };
                match entered {
                    Ok(()) | Err(Obstacle::NotRuby | Obstacle::Ended) => {}
                    Err(obstacle) => self.note_missed(child, &obstacle),
                }
                parents.push(child);
            }
        }
    }

    /// It gets a directory without a dump, so that no verdict on the others clears the whole recording.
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

    fn stay<'scope>(
        &self,
        bell: &mut Bell,
        scope: &'scope Scope<'scope, '_>,
        has_entered_all: impl Fn() -> bool,
    ) {
        let (mut crew, began) = (Crew::new(self.run), Instant::now());
        let (mut has_answered, mut last_seen, warn) = (false, began, self.run.options.warn);
        loop {
            let is_complete = has_entered_all();
            let nap = crew.attend();
            let first_dump = crew.biggest_once_dumped().filter(|_| is_complete);
            let is_over = match self.attachment.stay {
                Stay::OneDump(patience) => first_dump.is_some() || began.elapsed() > patience,
                Stay::For(time) => began.elapsed() > time,
                Stay::UntilStopped => false,
            };
            if let Some(directory) = first_dump.filter(|_| !has_answered) {
                has_answered = true;
                scope.spawn(move || first_look::show(&directory, warn));
            }
            if !is_complete || crew.has_any_agent() {
                last_seen = Instant::now();
            }
            if is_over || self.is_stopped() {
                break;
            } else if last_seen.elapsed() > LAST_CALL {
                warn(
                    "every process has ended or runs another program, as after a hot restart, so the recording ends",
                );
                break;
            }
            bell.wait(nap.min(LONGEST_NAP));
        }
        self.wind_up(&mut crew, bell);
    }

    fn wind_up(&self, crew: &mut Crew<'_>, bell: &mut Bell) {
        if matches!(self.attachment.stay, Stay::For(_)) {
            crew.wish_last_dumps();
            while !self.is_stopped() && crew.attend_last_dumps() {
                bell.wait(QUICK_TICK);
            }
        }
        crew.cancel_dumps();
        let cancelled = Instant::now();
        while !crew.collect() && cancelled.elapsed() < PATIENCE {
            bell.wait(QUICK_TICK);
        }
        crew.leave();
    }
}
