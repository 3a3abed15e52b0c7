//! The recorder's side of one Ruby process: its messages, its log and its dumps.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Map, Value};

use super::findings::Findings;
use super::recorder::RecordOptions;
use super::schedule::Schedule;
use super::sharing::Sharing;
use super::spool::{self, Mailbox};
use super::transfer::Transfer;
use super::{system, users};
use crate::recording::{self, Description, Ending, MissedDumps};

/// A process that ends sooner is a helper, and leaves nothing. Workers are forked; helpers seldom are.
const FORKED_TRIAL: Duration = Duration::from_secs(1);
pub const STARTED_TRIAL: Duration = Duration::from_secs(3);

pub struct Process<'a> {
    options: &'a RecordOptions,
    pub mailbox: Mailbox,
    pub description: Description,
    pub began: Instant,
    /// Made once the process is worth recording.
    pub directory: Option<PathBuf>,
    unlogged: String,
    messages: u64,
    pub schedule: Schedule,
    findings: Findings,
    sharing: Sharing,
    /// Whether memory would allow its dumps to be compared.
    has_room: bool,
    /// Whether it has a new dump that no watch was planned from.
    pub wants_watch: bool,
    /// When a dump was asked for that is not stored yet.
    pub requested: Option<Instant>,
    /// Oldest first.
    incoming: Vec<Incoming>,
    /// The number of the newest dump that the agent has announced.
    announced: u64,
    /// Where `snapshot` waits for the next dump.
    asks: Vec<PathBuf>,
    last_problem: String,
}

struct Incoming {
    number: u64,
    cancelled: Arc<OnceLock<String>>,
    stored: JoinHandle<io::Result<PathBuf>>,
}

impl<'a> Process<'a> {
    pub fn new(mailbox: Mailbox, options: &'a RecordOptions, run_ms: u64) -> Self {
        Self {
            options,
            description: Description { pid: mailbox.process, run_ms, ..Description::default() },
            mailbox,
            began: Instant::now(),
            directory: None,
            unlogged: String::new(),
            messages: 0,
            schedule: Schedule::new(options.pace),
            findings: Findings::default(),
            sharing: Sharing::default(),
            has_room: true,
            wants_watch: false,
            requested: None,
            incoming: Vec::new(),
            announced: 0,
            asks: Vec::new(),
            last_problem: String::new(),
        }
    }

    /// Handles what has come. Says whether no dump is under way.
    pub fn catch_up(&mut self) -> bool {
        users::hand_over(&self.mailbox.path, self.mailbox.process);
        while let Some(message) = self.mailbox.take(self.messages + 1) {
            self.messages += 1;
            self.handle(message);
        }
        if let Err(error) = self.write_log() {
            self.complain(format!("cannot write its log: {error}"));
        }
        self.save_findings(false);
        while self.incoming.first().is_some_and(|it| it.stored.is_finished()) {
            let Incoming { number, stored, .. } = self.incoming.remove(0);
            let stored = stored.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into()));
            self.finish_dump(number, stored.map_err(|error| error.to_string()));
        }
        self.incoming.is_empty()
    }

    /// Asks for a dump if `snapshot` wants one, or if one is due and `is_turn`.
    pub fn prompt(&mut self, is_turn: bool) {
        self.asks.extend(self.mailbox.take_asks());
        // After `exec` another program has the process, and no agent answers.
        if self.mailbox.ending() == Some(Ending::Exec) {
            self.requested = None;
            return;
        }
        let trial = if self.description.is_forked { FORKED_TRIAL } else { STARTED_TRIAL };
        let is_due = self.began.elapsed() >= FORKED_TRIAL && self.schedule.is_due();
        let is_asked = !self.asks.is_empty();
        if is_asked || is_due || self.began.elapsed() >= trial {
            self.adopt();
        }
        let is_free = self.directory.is_some() && self.requested.is_none();
        if is_free && (is_asked || (is_due && is_turn)) {
            self.mailbox.set("request");
            self.requested = Some(Instant::now());
        }
    }

    /// Notes how it ended, which is `unannounced` unless the agent has said.
    pub fn end(&mut self, unannounced: Ending) {
        let ending = self.mailbox.ending().unwrap_or(unannounced);
        // A worker that crashes at once is no helper.
        if self.description.is_forked && matches!(ending, Ending::Exception(_)) {
            self.adopt();
        }
        self.description.ending = Some(ending);
        self.describe();
        self.save_findings(true);
    }

    fn save_findings(&mut self, is_last: bool) {
        let saved = self.directory.as_ref().map(|it| self.findings.save(it, is_last));
        if let Some(Err(error)) = saved {
            self.complain(format!("cannot write its work and watches: {error}"));
        }
    }

    fn adopt(&mut self) {
        if self.directory.is_none() {
            match recording::add_process(&self.options.directory, &self.description) {
                Ok(directory) => {
                    self.directory = Some(directory);
                    self.mailbox.set("wanted");
                }
                Err(error) => self.finish_dump(0, Err(error.to_string())),
            }
        }
    }

    fn describe(&mut self) {
        let written = self.directory.as_ref().map(|it| recording::describe(it, &self.description));
        if let Some(Err(error)) = written {
            self.complain(format!("cannot write its description: {error}"));
        }
    }

    fn handle(&mut self, mut message: Map<String, Value>) {
        let number = message.get("dump").and_then(Value::as_u64).unwrap_or(0);
        let mut text =
            |key: &str| message.shift_remove(key).and_then(|it| it.as_str().map(str::to_owned));
        let (event, title) = (text("event").unwrap_or_default(), text("title"));
        if let Some(title) = title.filter(|title| *title != self.description.title) {
            self.description.title = title;
            self.describe();
        }
        match event.as_str() {
            "start" => {
                self.description.ruby = text("ruby").unwrap_or_default();
                self.description.parent =
                    message.get("parent").and_then(Value::as_u64).unwrap_or(0) as u32;
                self.description.is_forked = message.get("forked") == Some(&Value::Bool(true));
            }
            "sample" => self.log(message),
            "work" => self.findings.add_work(message.remove("units").unwrap_or_default()),
            "surge" => self.findings.add_surges(message.remove("surges").unwrap_or_default()),
            "watch" => {
                self.findings.add_watch(message.remove("watch").unwrap_or_default(), &self.mailbox)
            }
            "remark" => self.remark(text("text").unwrap_or_default()),
            "dumping" => self.receive(number),
            "failure" => self.give_up(number, text("problem").unwrap_or_default()),
            _ => {}
        }
    }

    fn remark(&mut self, text: String) {
        if !self.description.remarks.contains(&text) {
            (self.options.warn)(&format!("process {}: {text}", self.mailbox.process));
            self.description.remarks.push(text);
            self.describe();
        }
    }

    fn receive(&mut self, number: u64) {
        self.announced = number;
        self.findings.note_dump(number, self.options.keep.map_or(usize::MAX, usize::from));
        self.adopt();
        let cancelled = Arc::new(OnceLock::new());
        let (stem, process) = (self.mailbox.path.join(number.to_string()), self.mailbox.process);
        let transfer = Transfer { stem, process, cancelled: Arc::clone(&cancelled) };
        let target = self.directory.as_ref().map(|it| recording::dump_path(it, number));
        let stored = std::thread::Builder::new().spawn(move || {
            let target = target.ok_or_else(|| io::Error::other("it has no directory"))?;
            transfer.receive(&target).and_then(|()| target.canonicalize())
        });
        match stored {
            Ok(stored) => self.incoming.push(Incoming { number, cancelled, stored }),
            Err(error) => self.finish_dump(number, Err(error.to_string())),
        }
    }

    /// Of a dump that was announced, the transfer reports the end.
    fn give_up(&mut self, number: u64, problem: String) {
        if let Some(incoming) = self.incoming.iter().find(|it| it.number == number) {
            let _ = incoming.cancelled.set(problem);
        } else if number > self.announced {
            self.adopt();
            self.finish_dump(number, Err(problem));
        }
    }

    fn log(&mut self, mut sample: Map<String, Value>) {
        if let Some(files) = sample.get("loaded_files").and_then(Value::as_u64) {
            self.schedule.note_files(files);
        }
        if let Some(has_room) = sample.shift_remove("has_room") {
            self.has_room = has_room == true;
        }
        if sample.get("rss_bytes").is_none_or(Value::is_null) {
            let resident = system::resident_bytes(self.mailbox.process);
            sample.insert("rss_bytes".to_owned(), resident.into());
        }
        // The fork that dumps shares every page for as long as it lives.
        if self.requested.is_none() && self.incoming.is_empty() {
            sample.extend(self.sharing.measure(self.mailbox.process));
        }
        self.unlogged += &format!("{}\n", Value::Object(sample));
    }

    fn write_log(&mut self) -> io::Result<()> {
        let Some(directory) = self.directory.as_ref().filter(|_| !self.unlogged.is_empty()) else {
            return Ok(());
        };
        recording::append_to_log(directory, &std::mem::take(&mut self.unlogged))
    }

    fn finish_dump(&mut self, number: u64, outcome: Result<PathBuf, String>) {
        self.schedule.note_dump(self.requested.take().map_or(Duration::ZERO, |it| it.elapsed()));
        // Whoever asked for the dump may be about to watch.
        let is_unwatched = self.options.watch && outcome.is_ok() && self.asks.is_empty();
        self.wants_watch = is_unwatched && self.has_room;
        if is_unwatched && !self.has_room {
            self.remark(
                "memory is too short to compare its dumps, so nothing is watched".to_owned(),
            );
        }
        let answer = match outcome {
            Ok(path) => {
                if let Some((process, keep)) = path.parent().zip(self.options.keep) {
                    recording::keep_newest_dumps(process, keep.get());
                }
                format!("ok {}", path.display())
            }
            Err(problem) => {
                self.complain(format!("cannot save a dump: {problem}"));
                self.note_missed(number, &problem);
                format!("no {problem}")
            }
        };
        for path in self.asks.drain(..) {
            let _ = spool::put_file(&path, answer.as_bytes());
        }
    }

    fn note_missed(&mut self, number: u64, problem: &str) {
        let missed = &mut self.description.missed_dumps;
        let time_ms = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_millis() as u64);
        let same = missed.pop_if(|it| it.problem == problem && it.last + 1 >= number);
        let first = same.map_or(number, |it| it.first);
        missed.push(MissedDumps { first, last: number, time_ms, problem: problem.to_owned() });
        self.describe();
    }

    /// Not twice running, since a full disk stays full.
    fn complain(&mut self, problem: String) {
        if problem != self.last_problem {
            (self.options.warn)(&format!("process {}: {problem}", self.mailbox.process));
            self.last_problem = problem;
        }
    }
}
