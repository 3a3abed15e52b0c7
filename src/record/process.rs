//! The recorder's side of one Ruby process: its messages, its log and its dumps.

use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io};

use serde_json::{Map, Value};
use tokio::task::JoinHandle;

use super::recorder::RecordOptions;
use super::spool::Mailbox;
use super::system;
use crate::recording::{self, Description, archive};
use crate::util::atomic_file::{Access, write_file};

/// A process that ends sooner is a helper, and leaves nothing. Workers are forked; helpers seldom are.
const FORKED_TRIAL: Duration = Duration::from_secs(1);
pub const STARTED_TRIAL: Duration = Duration::from_secs(3);
/// About what an object takes in a dump with its allocation site.
const DUMP_BYTES_PER_OBJECT: u64 = 500;
const DISK_RESERVE_BYTES: u64 = 64 << 20;

pub struct Process {
    pub mailbox: Mailbox,
    description: Description,
    pub is_forked: bool,
    pub began: Instant,
    /// Made once the process is worth recording.
    pub directory: Option<PathBuf>,
    unlogged: String,
    messages: u64,
    last_dump: Instant,
    /// When a dump was asked for that is not packed yet.
    pub requested: Option<Instant>,
    packing: Option<JoinHandle<io::Result<PathBuf>>>,
    /// Where `snapshot` waits for the next dump.
    asks: Vec<PathBuf>,
    has_room: bool,
    last_problem: String,
}

impl Process {
    pub fn new(mailbox: Mailbox, run_ms: u64) -> Self {
        Self {
            description: Description { pid: mailbox.process, run_ms, ..Description::default() },
            mailbox,
            is_forked: false,
            began: Instant::now(),
            directory: None,
            unlogged: String::new(),
            messages: 0,
            last_dump: Instant::now(),
            requested: None,
            packing: None,
            asks: Vec::new(),
            has_room: true,
            last_problem: String::new(),
        }
    }

    /// Handles what has come, up to a dump, which must be packed before the next is. Says whether
    /// nothing is left to do.
    pub async fn catch_up(&mut self, options: &RecordOptions) -> bool {
        if let Some(packing) = self.packing.take_if(|packing| packing.is_finished()) {
            let packed = packing.await.map_err(io::Error::other).and_then(|packed| packed);
            self.finish_dump(packed.map_err(|error| error.to_string()), options);
        }
        while self.packing.is_none()
            && let Some(message) = self.mailbox.take(self.messages + 1)
        {
            self.messages += 1;
            self.handle(message, options);
        }
        if let Err(error) = self.write_log() {
            self.complain(format!("cannot write its log: {error}"), options);
        }
        self.packing.is_none()
    }

    /// Asks for a dump if `snapshot` wants one, or if one is due and `is_turn`.
    pub fn prompt(&mut self, options: &RecordOptions, is_turn: bool) {
        self.asks.extend(self.mailbox.take_asks());
        let trial = if self.is_forked { FORKED_TRIAL } else { STARTED_TRIAL };
        let is_due = options.every.is_some_and(|every| {
            self.last_dump.elapsed()
                >= every.max(FORKED_TRIAL.saturating_sub(self.last_dump - self.began))
        });
        let is_asked = !self.asks.is_empty();
        if is_asked || is_due || self.began.elapsed() >= trial {
            self.adopt(options);
        }
        if self.directory.is_some() && self.requested.is_none() && (is_asked || (is_due && is_turn))
        {
            self.mailbox.set("request", true);
            self.requested = Some(Instant::now());
        }
    }

    fn adopt(&mut self, options: &RecordOptions) {
        if self.directory.is_none() {
            match recording::add_process(&options.directory, &self.description) {
                Ok(directory) => {
                    self.directory = Some(directory);
                    self.mailbox.set("wanted", true);
                }
                Err(error) => self.finish_dump(Err(error.to_string()), options),
            }
        }
    }

    fn handle(&mut self, mut message: Map<String, Value>, options: &RecordOptions) {
        let mut text =
            |key: &str| message.shift_remove(key).and_then(|it| it.as_str().map(str::to_owned));
        let (event, title) = (text("event").unwrap_or_default(), text("title"));
        if let Some(title) = title.filter(|title| *title != self.description.title) {
            self.description.title = title;
            self.directory
                .iter()
                .for_each(|directory| _ = recording::describe(directory, &self.description));
        }
        match event.as_str() {
            "start" => {
                self.description.ruby = text("ruby").unwrap_or_default();
                self.description.parent =
                    message.get("parent").and_then(Value::as_u64).unwrap_or(0) as u32;
                self.is_forked = message.get("forked") == Some(&Value::Bool(true));
            }
            "failure" => self.finish_dump(Err(text("problem").unwrap_or_default()), options),
            "sample" => self.log(message, options),
            "dump" => {
                let number = message.get("dump").and_then(Value::as_u64).unwrap_or(0);
                let raw = self.mailbox.path.join(format!("{number}.json"));
                self.adopt(options);
                self.log(message, options);
                let target = self
                    .directory
                    .as_ref()
                    .map(|directory| recording::dump_path(directory, number));
                self.packing = Some(tokio::task::spawn_blocking(move || {
                    let packed = target
                        .ok_or_else(|| io::Error::other("it has no directory"))
                        .and_then(|target| archive::pack(&raw, &target).map(|()| target));
                    [raw.with_extension("names"), raw]
                        .iter()
                        .for_each(|path| _ = fs::remove_file(path));
                    packed
                }));
            }
            _ => {}
        }
    }

    fn log(&mut self, mut sample: Map<String, Value>, options: &RecordOptions) {
        if sample.get("rss_bytes").is_none_or(Value::is_null) {
            sample.insert(
                "rss_bytes".to_owned(),
                system::resident_bytes(self.mailbox.process).into(),
            );
        }
        let needed = sample.get("heap_live_slots").and_then(Value::as_u64).unwrap_or(0)
            * DUMP_BYTES_PER_OBJECT;
        let has_room = system::free_bytes(&options.directory)
            .is_none_or(|free| free > needed + DISK_RESERVE_BYTES);
        if std::mem::replace(&mut self.has_room, has_room) != has_room {
            self.mailbox.set("no-room", !has_room);
        }
        self.unlogged += &format!("{}\n", Value::Object(sample));
    }

    fn write_log(&mut self) -> io::Result<()> {
        let Some(directory) = self.directory.as_ref().filter(|_| !self.unlogged.is_empty()) else {
            return Ok(());
        };
        recording::append_to_log(directory, &std::mem::take(&mut self.unlogged))
    }

    fn finish_dump(&mut self, outcome: Result<PathBuf, String>, options: &RecordOptions) {
        (self.requested, self.last_dump) = (None, Instant::now());
        let answer =
            match outcome.and_then(|path| path.canonicalize().map_err(|error| error.to_string())) {
                Ok(path) => {
                    if let Some((process, keep)) = path.parent().zip(options.keep) {
                        recording::keep_newest_dumps(process, keep.get());
                    }
                    format!("ok {}", path.display())
                }
                Err(problem) => {
                    self.complain(format!("cannot save a dump: {problem}"), options);
                    format!("no {problem}")
                }
            };
        for path in self.asks.drain(..) {
            let _ = write_file(&path, Access::Private, |out| out.write_all(answer.as_bytes()));
        }
    }

    /// Not twice running, since a full disk stays full.
    fn complain(&mut self, problem: String, options: &RecordOptions) {
        if problem != self.last_problem {
            (options.warn)(&format!("process {}: {problem}", self.mailbox.process));
            self.last_problem = problem;
        }
    }
}
