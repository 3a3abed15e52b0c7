//! Serves `heapscope snapshot`: gets one dump of a running process.
//!
//! If the process is being recorded, its recorder is asked. Otherwise `attach` records it until
//! there is a dump. If attaching fails and the process has loaded rbtrace, the dump is requested
//! through that.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use super::attach::{Attachment, Failure, Stay, record_running};
use super::headroom::{self, MemoryNeeds};
use super::protocol::{Answer, Event};
use super::run::RecordOptions;
use super::spool::{self, Mailbox};
use super::transfer::Transfer;
use super::usage::Usage;
use super::{Announce, agent, launch, registry, system};
use crate::dump::StringKey;
use crate::recording::{RecordedProcess, archive};
use crate::util::error::{Error, Result};

const POLL: Duration = Duration::from_millis(50);
const RBTRACE_HARM: &str = "the process stands still for the whole dump, and rbtrace's signal ends a `sleep` of its main thread early";
const ENDED: &str = "it ended before the dump was whole";
const INTERRUPTED: &str = "heapscope was interrupted before the dump was whole";
const TOO_LATE: &str =
    "no dump came in time; the process may be stopped or stuck in C code. --timeout waits longer";

/// A dump that is whole and stored.
pub struct Taken {
    pub path: PathBuf,
    pub way: Way,
}

/// How the dump was obtained.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Recorder,
    Attached,
    Rbtrace,
}

pub struct SnapshotOptions<'a> {
    /// Where to put the dump. Without it, the dump stays in the recording, or if there is none,
    /// goes to the current directory.
    pub target: Option<&'a Path>,
    /// How long to wait for the dump.
    pub patience: Duration,
    pub keeps_strings: bool,
    /// Whether the user has agreed to a dump through rbtrace, which stops the process meanwhile.
    pub may_use_rbtrace: bool,
    /// Becomes true when the user interrupts heapscope.
    pub is_stopped: &'a AtomicBool,
}

/// Gets a dump of `process`, and returns when it is whole.
pub fn snapshot(process: u32, options: &SnapshotOptions<'_>, warn: Announce) -> Result<Taken> {
    let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
    let target = options.target;
    if let Some((recorder, mailbox)) = registry::find(process).map_err(refuse)? {
        let packed = from_recorder(&mailbox, recorder, options).map_err(refuse)?;
        return Ok(Taken {
            path: target.map_or(Ok(packed.clone()), |target| deliver(&packed, target))?,
            way: Way::Recorder,
        });
    }
    let seconds = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_secs());
    let target =
        target.map_or_else(|| format!("heap-{process}-{seconds}.json.zst").into(), Path::to_owned);
    let unwritable = |source| Error::Write { path: target.display().to_string(), source };
    let beside = std::path::absolute(&target).map_err(unwritable)?;
    let beside = beside
        .parent()
        .filter(|_| !target.starts_with("/dev"))
        .map_or_else(std::env::temp_dir, Path::to_owned);
    let scratch =
        tempfile::Builder::new().prefix(".heapscope-").tempdir_in(beside).map_err(unwritable)?;
    let has_rbtrace = system::has_library(process, "rbtrace.") == Some(true);
    match by_attaching(process, scratch.path(), options, warn) {
        Ok(packed) => return Ok(Taken { path: deliver(&packed, &target)?, way: Way::Attached }),
        Err(Failure::AgentNotLoaded(obstacle))
            if has_rbtrace && !options.is_stopped.load(Ordering::Relaxed) =>
        {
            if !options.may_use_rbtrace {
                return Err(Error::usage(format!(
                    "{obstacle}\nIt has loaded rbtrace, so `--rbtrace` can take a dump all the same, but {RBTRACE_HARM}"
                )));
            }
        }
        Err(failure) => return Err(failure.into()),
    }
    let (stem, packed) = (scratch.path().join("dump"), scratch.path().join("dump.json.zst"));
    warn(&format!("it cannot be attached to, so asking through rbtrace: {RBTRACE_HARM}"));
    from_rbtrace(process, stem, &packed, options).map_err(refuse)?;
    Ok(Taken { path: deliver(&packed, &target)?, way: Way::Rbtrace })
}

/// Records the process into `scratch` until it has a dump, and returns that dump's path.
fn by_attaching(
    process: u32,
    scratch: &Path,
    options: &SnapshotOptions<'_>,
    warn: Announce,
) -> std::result::Result<PathBuf, Failure> {
    let (directory, until) = (scratch.join("recording"), Instant::now() + options.patience);
    let record_options = RecordOptions {
        keeps_strings: options.keeps_strings,
        ..RecordOptions::temporary(directory.clone(), warn)
    };
    let attachment = Attachment {
        process,
        with_workers: false,
        stay: Stay::OneDump(options.patience),
        is_stopped: options.is_stopped,
    };
    record_running(&record_options, &attachment)?;
    let recorded = RecordedProcess::read(directory.join(process.to_string())).unwrap_or_default();
    let problem = match recorded.description.missed_dumps.last() {
        _ if options.is_stopped.load(Ordering::Relaxed) => INTERRUPTED.to_owned(),
        _ if !system::is_running(process) => ENDED.to_owned(),
        Some(missed) if Instant::now() < until => format!("there is no dump: {}", missed.problem),
        _ => TOO_LATE.to_owned(),
    };
    Ok(recorded
        .dumps
        .first()
        .cloned()
        .ok_or_else(|| Error::input(&format!("process {process}"), problem))?)
}

/// Copies the stored dump `packed` to where the user wants it.
fn deliver(packed: &Path, target: &Path) -> Result<PathBuf> {
    let copied = archive::copy(packed, target).map(|()| target.to_owned());
    copied.map_err(|source| Error::Write { path: target.display().to_string(), source })
}

/// Asks the process's recorder for a dump, and waits for the answer with its path.
fn from_recorder(
    mailbox: &Mailbox,
    recorder: u32,
    options: &SnapshotOptions<'_>,
) -> std::result::Result<PathBuf, String> {
    let (asker, until) = (std::process::id(), Instant::now() + options.patience);
    let answer_path = spool::answer_path(mailbox.spool(), asker);
    _ = fs::remove_file(&answer_path);
    let question = Event::DumpAsked { asker, keeps_strings: options.keeps_strings };
    mailbox.post(&question).map_err(|error| format!("cannot reach it: {error}"))?;
    loop {
        let has_ended = !system::is_running(recorder) || !system::is_running(mailbox.process);
        if let Some(answer) = spool::take_json::<Answer>(&answer_path) {
            let answer = answer.unwrap_or_else(|error| Err(error.to_string()));
            return answer.map(PathBuf::from).map_err(|why| format!("there is no dump: {why}"));
        } else if has_ended {
            return Err(ENDED.to_owned());
        } else if options.is_stopped.load(Ordering::Relaxed) {
            return Err(INTERRUPTED.to_owned());
        } else if Instant::now() > until {
            return Err(TOO_LATE.to_owned());
        }
        std::thread::sleep(POLL);
    }
}

/// Has the process write a dump itself, through the pipes at `stem`, and stores it as `packed`.
fn from_rbtrace(
    process: u32,
    stem: PathBuf,
    packed: &Path,
    options: &SnapshotOptions<'_>,
) -> std::result::Result<(), String> {
    let until = Instant::now() + options.patience;
    let usage = Usage::from_status(&system::read_proc(process, "status")).unwrap_or_default();
    let needs = MemoryNeeds { own_bytes: usage.own_bytes(), ..MemoryNeeds::default() };
    let headroom = headroom::bytes_for(process);
    if headroom < needs.dump_in_process() {
        return Err("memory is too near its limit for a dump, so it was left alone".to_owned());
    }
    let string_key = StringKey::random().map_err(|error| error.to_string())?;
    let agent = agent::install().map_err(|error| error.to_string())?;
    // rbtrace accepts only short code, and runs it where locks are not allowed. So that code starts
    // a thread, which loads this script.
    let script = tempfile::Builder::new()
        .suffix(".rb")
        .tempfile_in(registry::directory().map_err(|error| error.to_string())?);
    let script = script.map_err(|error| error.to_string())?;
    let code = format!(
        "%w[{}].each {{ |name| require File.join({}, name) }}\nHeapscopeAgent::Dump.answer({}, GC.stat(:heap_live_slots) < {})\n",
        agent::DUMP_ONLY_PARTS,
        ruby_literal(&agent),
        ruby_literal(&stem),
        needs.most_buffered_objects(headroom)
    );
    fs::write(script.path(), code).map_err(|error| error.to_string())?;
    let code = format!("Thread.new{{load({}) rescue 0}};0", ruby_literal(script.path()));
    let mut command = Command::new("rbtrace");
    command.args(["-p", &process.to_string(), "--timeout", "60", "-e", &code]);
    let patch = format!("-r{}", agent.join("rbtrace.rb").display());
    launch::add_ruby_options(&mut command, &patch);
    command.stdin(Stdio::null());
    let string_key = Some(string_key).filter(|_| !options.keeps_strings);
    let transfer = Transfer::new(stem, process, string_key, needs.reserve());
    // The process may begin to write before rbtrace has its answer.
    std::thread::scope(|scope| {
        let received = scope.spawn(|| transfer.receive(packed, None).outcome);
        if let Err(problem) = run_rbtrace(command) {
            transfer.cancel(problem);
        }
        while !received.is_finished() {
            if options.is_stopped.load(Ordering::Relaxed) {
                transfer.cancel(INTERRUPTED.to_owned());
            } else if Instant::now() > until {
                transfer.cancel(TOO_LATE.to_owned());
            }
            std::thread::sleep(POLL);
        }
        let outcome = received.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        outcome.map_err(|error| error.to_string())
    })
}

/// The path as a String literal of Ruby.
fn ruby_literal(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\\', "\\\\").replace('\'', "\\'"))
}

fn run_rbtrace(mut command: Command) -> std::result::Result<(), String> {
    let run = command.output().map_err(|error| format!("it has loaded rbtrace, but the `rbtrace` command cannot be run ({error}); `gem install rbtrace`, or use `bundle exec`"))?;
    let said = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    if !run.status.success() || !said.contains("=> 0") {
        return Err(format!("rbtrace did not reach it: {}", said.trim().replace('\n', "; ")));
    }
    Ok(())
}
