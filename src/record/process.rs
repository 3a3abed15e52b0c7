//! The recorder's side of one Ruby process: it takes the agent's events, and gives it its orders.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::dumps::{Dumps, Finished, Wish};
use super::findings::Findings;
use super::log::{DumpNote, Log};
use super::protocol::{Answer, Counters, Event, Inherited, Occasion, Order};
use super::recorder::Run;
use super::room::{self, Needs};
use super::schedule::{Moment, Schedule, USUAL_GAP};
use super::spool::{self, Mailbox};
use super::usage::Usage;
use super::{system, users};
use crate::recording::{self, Description, Ending};

/// A process that ends sooner is a helper, and leaves nothing. Workers are forked; helpers seldom are.
const FORKED_TRIAL: Duration = Duration::from_secs(1);
pub const STARTED_TRIAL: Duration = Duration::from_secs(3);
/// So long a process is looked at often. It may change its user, or be a short program.
const CLOSELY_FOLLOWED: Duration = Duration::from_secs(10);
/// After a dump for its size, the next is when a process is this many times as large.
const NEXT_DUMP_AT_RSS: f64 = 1.5;

pub struct Process<'a> {
    run: &'a Run<'a>,
    pub mailbox: Mailbox,
    pub description: Description,
    began: Instant,
    /// Made once the process is worth recording.
    pub directory: Option<PathBuf>,
    pub schedule: Schedule,
    log: Log,
    findings: Findings,
    dumps: Dumps,
    dump_at_rss: Option<u64>,
    /// The `snapshot` commands that wait for the next dump, and whether each wants the strings.
    askers: Vec<(u32, bool)>,
    /// When a collection was ordered that the agent has not reported yet.
    collection_ordered: Option<Instant>,
    is_exiting: bool,
    /// How the agent has said that the process is about to end.
    announced_ending: Option<Ending>,
    /// Whether it has a new dump from which a watch is to be planned.
    pub wants_watch: bool,
    last_problem: String,
}

impl<'a> Process<'a> {
    pub fn new(mailbox: Mailbox, run: &'a Run<'a>) -> Self {
        let pid = mailbox.process;
        Self {
            run,
            mailbox,
            description: Description { pid, run_ms: run.began_ms, ..Description::default() },
            began: Instant::now(),
            directory: None,
            schedule: Schedule::new(run.options.pace),
            log: Log::new(pid),
            findings: Findings::default(),
            dumps: Dumps::default(),
            dump_at_rss: run.options.dump_at_rss,
            askers: Vec::new(),
            collection_ordered: None,
            is_exiting: false,
            announced_ending: None,
            wants_watch: false,
            last_problem: String::new(),
        }
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    pub fn last_dump(&self) -> Instant {
        self.began + self.schedule.last_dump_age()
    }

    pub fn dumping_since(&self) -> Option<Instant> {
        self.dumps.under_way_since()
    }

    /// Whether something may happen that rings no bell.
    pub fn needs_attention(&self) -> bool {
        self.age() < CLOSELY_FOLLOWED
            || self.dumping_since().is_some()
            || self.dump_at_rss.is_some()
    }

    pub fn needs(&self) -> Needs {
        let own_bytes = self.log.latest_usage().own_bytes();
        Needs { own_bytes, live_objects: self.schedule.now().live_objects }
    }

    /// Handles what has come. Says whether no dump is under way.
    pub fn catch_up(&mut self, has_ended: bool) -> bool {
        // In this order, a received dump has all its fork's events, and each event a later reading.
        let received = self.dumps.count_received();
        let events = self.mailbox.take_events();
        if !has_ended {
            self.measure();
        }
        for event in events {
            match event {
                Ok(event) => self.handle(event),
                Err(_) => self.remark(
                    "its agent sent something unreadable, so the recording may lack something"
                        .to_owned(),
                ),
            }
        }
        let is_agent_gone = has_ended || self.announced_ending == Some(Ending::Exec);
        if is_agent_gone {
            self.dumps.note_agent_gone();
        }
        if let Err(error) = self.log.write(self.directory.as_deref()) {
            self.complain(format!("cannot write its log: {error}"));
        }
        self.save_findings(false);
        for finished in self.dumps.take_finished(received, !is_agent_gone) {
            self.finish_dump(finished);
        }
        self.dumping_since().is_none()
    }

    fn measure(&mut self) {
        let status = system::read_proc(self.mailbox.process, "status");
        users::hand_over(&self.mailbox.path, &status);
        Usage::from_status(&status).into_iter().for_each(|usage| self.log.note_usage(usage));
    }

    /// Orders what is due. A dump that nobody has asked for waits until `is_turn`.
    pub fn prompt(&mut self, is_turn: bool) {
        // After `exec` another program has the process, and no agent answers.
        if self.announced_ending.is_some() {
            let askers = self.askers.drain(..).map(|it| it.0).collect();
            return self
                .answer(askers, &Err("the process has ended or runs another program".into()));
        }
        let age = self.age();
        let trial = if self.description.is_forked { FORKED_TRIAL } else { STARTED_TRIAL };
        if age >= trial {
            self.adopt();
        }
        if self.dumping_since().is_some() {
            return;
        }
        let rss = self.log.latest_usage().rss_bytes;
        if self.dump_at_rss.is_some_and(|size| rss >= size) {
            self.dump_at_rss = Some((rss as f64 * NEXT_DUMP_AT_RSS) as u64);
            self.order_dump(Occasion::Rss);
        } else if !self.askers.is_empty()
            || (is_turn && age >= FORKED_TRIAL && self.schedule.is_dump_due(age))
        {
            self.order_dump(Occasion::Request);
        } else if self.schedule.is_collection_due() {
            self.order_collection();
        }
    }

    /// Notes how it ended, which is `unannounced` unless the agent has said.
    pub fn end(&mut self, unannounced: Ending) {
        let ending = self.announced_ending.take().unwrap_or(unannounced);
        // A worker that crashes at once is no helper.
        if self.description.is_forked && matches!(ending, Ending::Exception(_)) {
            self.adopt();
        }
        self.description.ending = Some(ending);
        self.describe();
        self.save_findings(true);
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Started { ruby, parent, inherited, title } => {
                let description = &mut self.description;
                (description.ruby, description.parent) = (ruby, parent);
                (description.is_forked, description.title) = (inherited.is_some(), title);
                if let Some(Inherited { work, own_bytes }) = inherited {
                    self.schedule.note_inherited(work, own_bytes);
                }
            }
            Event::Sample { counters } => self.note_counters(&counters, None),
            Event::Collected { pause_ms, counters } => {
                self.collection_ordered = None;
                self.note_counters(&counters, None);
                self.schedule.note_collection(Duration::from_millis(pause_ms));
            }
            Event::Dumped { dump, pause_ms, is_buffered, counters } => {
                self.log.knows_peak &= !is_buffered;
                self.note_dumped(dump, pause_ms, &counters);
            }
            Event::DumpFailed { dump, problem } => {
                if self.dumps.note_failed(dump, problem) == Some(Occasion::Exit) {
                    self.send(&Order::Leave);
                }
            }
            Event::Account { account } => {
                self.schedule.note_object_bytes(account.object_bytes);
                // The dump is of use without it.
                _ = self.directory.as_ref().map(|it| recording::save_account(it, &account));
            }
            Event::DumpAsked { asker, keeps_strings } => self.askers.push((asker, keeps_strings)),
            Event::Work { units } => {
                self.schedule.note_served();
                self.findings.add_work(units);
            }
            Event::Surges { surges } => self.findings.add_surges(surges),
            Event::Searched { milliseconds } => {
                self.schedule.note_watch_cost(Duration::from_millis(milliseconds));
            }
            Event::Watched { watch } => self.findings.add_watch(watch, &self.mailbox),
            Event::Remark { text } => self.remark(text),
            Event::Fault { problem, place } => {
                let place = place.map(|it| format!(" at {it}")).unwrap_or_default();
                self.remark(format!(
                    "its agent met an error{place}, so the recording may lack something: {problem}"
                ));
            }
            Event::Ending { ending } => self.announced_ending = ending,
            Event::Exiting { counters } => {
                self.is_exiting = true;
                self.note_counters(&counters, None);
                if self.schedule.is_unused_fork() {
                    self.description.is_idle = true;
                    self.describe();
                    self.send(&Order::Leave);
                } else {
                    self.order_dump(Occasion::Exit);
                }
            }
        }
    }

    fn moment(&self, counters: &Counters) -> Moment {
        Moment {
            age: self.age(),
            cpu: system::own_cpu_time(self.mailbox.process),
            own_bytes: self.log.latest_usage().own_bytes(),
            work: counters.work,
            loaded_files: counters.loaded_files,
            live_objects: counters.stat("heap_live_slots").unwrap_or(0),
            major_collections: counters.stat("major_gc_count").unwrap_or(0),
            marked_objects: counters.stat("heap_marked_slots"),
        }
    }

    fn note_counters(&mut self, counters: &Counters, dump: Option<DumpNote>) {
        self.log.add(counters, dump, self.dumping_since().is_some());
        self.schedule.note(self.moment(counters));
        let only_supervises = self.schedule.only_supervises();
        let description = &mut self.description;
        if (&description.title, description.is_idle) != (&counters.title, only_supervises) {
            description.title.clone_from(&counters.title);
            description.is_idle = only_supervises;
            self.describe();
        }
    }

    fn note_dumped(&mut self, dump: u64, pause_ms: u64, counters: &Counters) {
        let pause = Duration::from_millis(pause_ms);
        let Some(occasion) = self.dumps.note_dumped(dump, self.moment(counters), pause) else {
            return;
        };
        self.note_counters(counters, Some(DumpNote { occasion, dump, pause_ms }));
        self.findings.note_dump(dump, self.run.options.keep.map_or(usize::MAX, usize::from));
        if occasion == Occasion::Exit {
            self.send(&Order::Leave);
        }
    }

    fn send(&mut self, order: &Order) -> bool {
        let sent = self.mailbox.send(order);
        sent.map_err(|error| self.complain(format!("cannot reach its agent: {error}"))).is_ok()
    }

    fn order_collection(&mut self) {
        // On a full disk the agent's report is lost.
        if self.collection_ordered.is_some_and(|it| it.elapsed() < USUAL_GAP) {
            return;
        }
        let has_room = room::around(self.mailbox.process) >= self.needs().collection();
        if has_room && self.send(&Order::Collect) {
            self.collection_ordered = Some(Instant::now());
        } else {
            self.schedule.note_collection(Duration::ZERO);
        }
    }

    fn order_dump(&mut self, occasion: Occasion) {
        self.adopt();
        let (options, askers) = (self.run.options, std::mem::take(&mut self.askers));
        let keeps_strings = options.keeps_strings || askers.iter().any(|it| it.1);
        let wish = Wish {
            occasion,
            forks: options.fork,
            string_key: Some(self.run.string_key).filter(|_| !keeps_strings),
            askers: askers.into_iter().map(|it| it.0).collect(),
        };
        let needs = self.needs();
        if let Some(skipped) =
            self.dumps.order(wish, &self.mailbox, self.directory.as_deref(), needs)
        {
            self.finish_dump(skipped);
            if occasion == Occasion::Exit {
                self.send(&Order::Leave);
            }
        }
    }

    fn finish_dump(&mut self, finished: Finished) {
        let Finished { number, askers, outcome, was_expected, taken } = finished;
        let moment = Moment { age: self.age(), ..taken.map_or(self.schedule.now(), |it| it.0) };
        self.schedule.note_dump(moment, taken.map(|it| it.1));
        match (&outcome, &self.directory) {
            (Ok(_), Some(directory)) => {
                let options = self.run.options;
                options
                    .keep
                    .iter()
                    .for_each(|it| recording::keep_newest_dumps(directory, it.get()));
                // Whoever asked for the dump may be about to watch.
                self.wants_watch = options.watch
                    && askers.is_empty()
                    && !self.is_exiting
                    && (options.trace || number > 1)
                    && self.schedule.is_watch_due();
            }
            (Err(problem), _) if was_expected => {
                self.complain(format!("cannot save a dump: {problem}"));
                self.description.note_missed_dump(number, problem);
                self.describe();
            }
            _ => {}
        }
        self.answer(askers, &outcome.map(PathBuf::into_os_string));
    }

    fn answer(&self, askers: Vec<u32>, answer: &Answer) {
        for asker in askers {
            _ = spool::put_json(&spool::answer_path(self.mailbox.spool(), asker), answer);
        }
    }

    fn adopt(&mut self) {
        if self.directory.is_some() {
            return;
        }
        match recording::add_process(&self.run.options.directory, &self.description) {
            Ok(directory) => {
                self.directory = Some(directory);
                self.send(&Order::Adopt);
            }
            Err(error) => {
                self.log.drop_unwritten();
                self.complain(format!("cannot make its directory: {error}"));
            }
        }
    }

    fn describe(&mut self) {
        let written = self.directory.as_ref().map(|it| recording::describe(it, &self.description));
        if let Some(Err(error)) = written {
            self.complain(format!("cannot write its description: {error}"));
        }
    }

    fn save_findings(&mut self, is_last: bool) {
        let age = self.age();
        let saved = self.directory.as_ref().map(|it| self.findings.save(it, age, is_last));
        if let Some(Err(error)) = saved {
            self.complain(format!("cannot write its work and watches: {error}"));
        }
    }

    /// Tells the user once, and keeps it in the recording.
    pub fn remark(&mut self, text: String) {
        if !self.description.remarks.contains(&text) {
            (self.run.options.warn)(&format!("process {}: {text}", self.mailbox.process));
            self.description.remarks.push(text);
            self.describe();
        }
    }

    /// Not twice running, since a full disk stays full.
    fn complain(&mut self, problem: String) {
        if problem != self.last_problem {
            (self.run.options.warn)(&format!("process {}: {problem}", self.mailbox.process));
            self.last_problem = problem;
        }
    }
}
