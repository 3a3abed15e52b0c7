//! Asks a running process for a dump: through its recorder, or else through rbtrace.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io};

use super::spool::Mailbox;
use super::transfer::Transfer;
use super::{Announce, agent, registry, system};
use crate::recording::archive;
use crate::util::error::{Error, Result};

const POLL: Duration = Duration::from_millis(50);
const TOO_LATE: &str =
    "no dump came in time; the process may be stopped or stuck in C code. --timeout waits longer";

pub struct Taken {
    pub path: PathBuf,
    pub is_recorded: bool,
}

/// Returns when the dump is whole.
pub fn snapshot(
    process: u32,
    target: Option<&Path>,
    patience: Duration,
    warn: Announce,
) -> Result<Taken> {
    let refuse = |problem: String| Error::input(&format!("process {process}"), problem);
    let wait = Wait { process, until: Instant::now() + patience };
    if let Some((recorder, mailbox)) = registry::find(process).map_err(refuse)? {
        let packed = from_recorder(&mailbox, recorder, &wait).map_err(refuse)?;
        return Ok(Taken {
            path: target.map_or(Ok(packed.clone()), |target| deliver(&packed, target))?,
            is_recorded: true,
        });
    }
    match system::has_library(process, "rbtrace.") {
        Some(true) => {}
        None => {
            return Err(refuse(
                "it cannot be looked at; run this as the user who owns it".to_owned(),
            ));
        }
        Some(false) => {
            let advice = "it is not under `heapscope record` and has not loaded rbtrace, so it was left alone. Start it again with\n  \
                heapscope record -- COMMAND\n  or with `gem \"rbtrace\"` in its Gemfile and `require \"rbtrace\"` at boot";
            return Err(refuse(advice.to_owned()));
        }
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
    let (stem, packed) = (scratch.path().join("dump"), scratch.path().join("dump.json.zst"));
    warn(
        "asking through rbtrace: the process stands still for the whole dump, and rbtrace's signal ends a `sleep` of its main thread early",
    );
    from_rbtrace(stem, &packed, &wait).map_err(refuse)?;
    Ok(Taken { path: deliver(&packed, &target)?, is_recorded: false })
}

fn deliver(packed: &Path, target: &Path) -> Result<PathBuf> {
    let copied = archive::copy(packed, target).map(|()| target.to_owned());
    copied.map_err(|source| Error::Write { path: target.display().to_string(), source })
}

struct Wait {
    process: u32,
    until: Instant,
}

impl Wait {
    /// For a file that says `ok TEXT` or `no REASON`, from the process `writer`.
    fn for_answer(&self, path: &Path, writer: u32) -> std::result::Result<String, String> {
        loop {
            let has_ended = !system::is_running(writer);
            if let Ok(answer) = fs::read_to_string(path) {
                let _ = fs::remove_file(path);
                let reason = || format!("the dump failed: {}", answer.trim_start_matches("no "));
                return answer
                    .strip_prefix("ok")
                    .map(|text| text.trim_start().to_owned())
                    .ok_or_else(reason);
            } else if has_ended || !system::is_running(self.process) {
                return Err("it ended before the dump was whole".to_owned());
            } else if Instant::now() > self.until {
                return Err(TOO_LATE.to_owned());
            }
            std::thread::sleep(POLL);
        }
    }
}

fn from_recorder(
    mailbox: &Mailbox,
    recorder: u32,
    wait: &Wait,
) -> std::result::Result<PathBuf, String> {
    let id = std::process::id().to_string();
    mailbox.set(&format!("ask-{id}"));
    wait.for_answer(&mailbox.answer_path(&id), recorder).map(PathBuf::from)
}

fn from_rbtrace(stem: PathBuf, packed: &Path, wait: &Wait) -> std::result::Result<(), String> {
    let agent = agent::install().map_err(|error| error.to_string())?;
    // rbtrace takes only short code, and runs it where locks are not allowed: so a thread loads a file.
    let script = tempfile::Builder::new()
        .suffix(".rb")
        .tempfile_in(registry::directory().map_err(|error| error.to_string())?);
    let script = script.map_err(|error| error.to_string())?;
    let literal = |path: &Path| {
        format!("'{}'", path.to_string_lossy().replace('\\', "\\\\").replace('\'', "\\'"))
    };
    let code = format!(
        "%w[core memory names stacks dump].each {{ |name| require File.join({}, name) }}\nHeapscopeAgent::Dump.answer({})\n",
        literal(&agent),
        literal(&stem)
    );
    fs::write(script.path(), code).map_err(|error| error.to_string())?;
    let code = format!("Thread.new{{load({}) rescue 0}};0", literal(script.path()));
    let mut command = Command::new("rbtrace");
    command.args(["-p", &wait.process.to_string(), "--timeout", "60", "-e", &code]);
    command.env("RUBYOPT", agent::ruby_options(&agent.join("rbtrace.rb"))).stdin(Stdio::null());
    let transfer = Transfer { stem, process: wait.process, cancelled: Default::default() };
    // The process may begin to write before rbtrace has its answer.
    std::thread::scope(|scope| {
        let received = scope.spawn(|| transfer.receive(packed));
        if let Err(problem) = run_rbtrace(command) {
            let _ = transfer.cancelled.set(problem);
        }
        while !received.is_finished() {
            if Instant::now() > wait.until {
                let _ = transfer.cancelled.set(TOO_LATE.to_owned());
            }
            std::thread::sleep(POLL);
        }
        let outcome = received.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
        outcome.map_err(|error| error.to_string())
    })
}

fn run_rbtrace(mut command: Command) -> std::result::Result<(), String> {
    let run = command.output().map_err(|error| format!("it has loaded rbtrace, but the `rbtrace` command cannot be run ({error}); `gem install rbtrace`, or use `bundle exec`"))?;
    let said = String::from_utf8_lossy(&[run.stdout, run.stderr].concat()).into_owned();
    if !run.status.success() || !said.contains("=> 0") {
        return Err(format!("rbtrace did not reach it: {}", said.trim().replace('\n', "; ")));
    }
    Ok(())
}
