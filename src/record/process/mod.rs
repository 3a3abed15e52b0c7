//! The recorder's side of one Ruby process: what is known of it, and its directory in the
//! recording. The `supervisor` has one [`Process`] for each agent.
//!
//! This file measures the process and saves its files. `events` handles what the agent sends,
//! `orders` decides what to ask of it, and `forks` merges short forks into their parent.
//!
//! Programs start many short-lived Rubies that nobody wants recorded. So a process is *adopted*
//! only once it has lived for a while or is to be dumped. From then on it keeps its directory, and
//! gets a dump at its exit.

mod events;
mod fork_history;
mod forks;
mod orders;
mod stored;

use std::path::Path;
use std::time::{Duration, Instant};

use super::activity::Activity;
use super::dumps::Dumps;
use super::headroom::MemoryNeeds;
use super::log::Log;
use super::page_faults::PageFaults;
use super::protocol::Order;
use super::run::Run;
use super::sampling::Sampling;
use super::schedule::Schedule;
use super::spool::Mailbox;
use super::usage::Usage;
use super::{system, users};
use crate::recording::{self, Account, Description, Ending, ProcessDirectory, is_heavy_fork};
use fork_history::ForkHistory;
pub use stored::StoredProcess;

/// A forked process is adopted at this age. It is lower than for a started one, because forks are
/// usually workers and seldom helpers.
const FORKED_ADOPTION_AGE: Duration = Duration::from_secs(1);
/// A process that was started, and not forked, is adopted at this age. One that ends sooner is
/// taken for a helper, and leaves nothing.
pub const STARTED_ADOPTION_AGE: Duration = Duration::from_secs(3);
/// Up to this age a process is checked often, since it may change its user, or be a short program.
const CLOSELY_FOLLOWED: Duration = Duration::from_secs(10);

pub struct Process<'a> {
    run: &'a Run<'a>,
    pub mailbox: Mailbox,
    pub description: Description,
    /// When the recorder first saw the process. Its age counts from here.
    began: Instant,
    /// When it started, by [`system::start_ticks`]. That tells it from a later process with the
    /// same id.
    start_ticks: Option<u64>,
    /// `None` until the process is worth recording.
    directory: Option<ProcessDirectory>,
    /// Whether it is recorded in full.
    is_adopted: bool,
    /// Whether the order that says so has been sent, which a full disk can delay.
    is_told_of_adoption: bool,
    pub schedule: Schedule,
    pub fork_history: ForkHistory,
    pub log: Log,
    page_faults: PageFaults,
    activity: Activity,
    /// `None` if the process has no sampler.
    sampling: Option<Sampling>,
    dumps: Dumps,
    /// The latest division of its memory into parts, with the earlier ones inside it.
    account: Option<Account>,
    /// The RSS in bytes at which `--dump-at-rss` takes the next dump.
    dump_at_rss: Option<u64>,
    /// The ids of the `snapshot` commands that wait for the next dump, and whether each wants the
    /// contents of strings.
    askers: Vec<(u32, bool)>,
    /// When a collection was ordered, until the agent reports it.
    collection_ordered: Option<Instant>,
    /// Whether the agent has posted `Exiting`, and so waits for a last dump.
    is_exiting: bool,
    /// How the agent has said that the process is about to end.
    announced_ending: Option<Ending>,
    /// Whether it is to be dumped at its next turn, whatever the schedule says.
    pub wants_dump: bool,
    /// Whether any dump has been stored or given up.
    pub has_tried_dump: bool,
    /// Whether it has a new dump from which a watch is to be planned.
    pub wants_watch: bool,
    /// The last warning from `warn_of_trouble`, so that it is not repeated.
    last_problem: String,
}

impl<'a> Process<'a> {
    pub fn new(mailbox: Mailbox, run: &'a Run<'a>) -> Self {
        let pid = mailbox.process;
        Self {
            run,
            mailbox,
            description: Description {
                pid,
                run_ms: run.began_ms,
                began_ms: Some(recording::unix_ms()),
                is_under_budget: run.budget.is_some(),
                ..Description::default()
            },
            began: Instant::now(),
            start_ticks: system::start_ticks(pid),
            directory: None,
            is_adopted: false,
            is_told_of_adoption: false,
            schedule: Schedule::new(run.options.pace),
            fork_history: ForkHistory::default(),
            log: Log::new(pid),
            page_faults: PageFaults::default(),
            activity: Activity::default(),
            sampling: None,
            dumps: Dumps::default(),
            account: None,
            dump_at_rss: run.options.dump_at_rss,
            askers: Vec::new(),
            collection_ordered: None,
            is_exiting: false,
            announced_ending: None,
            wants_dump: false,
            has_tried_dump: false,
            wants_watch: false,
            last_problem: String::new(),
        }
    }

    /// Its directory in the recording, or `None` until it is worth recording.
    pub fn path(&self) -> Option<&Path> {
        self.directory.as_ref().map(|it| it.path.as_path())
    }

    pub fn stored(&self) -> Option<StoredProcess> {
        let began_ms = self.description.began_ms;
        self.path().map(|path| StoredProcess { directory: path.to_owned(), began_ms })
    }

    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    /// This is also false if the id has gone to another process or thread, which must not be
    /// measured in its place.
    pub fn is_running(&self) -> bool {
        let starts = self.start_ticks.zip(system::start_ticks(self.mailbox.process));
        system::is_running(self.mailbox.process) && starts.is_none_or(|(then, now)| then == now)
    }

    /// Whether the program is over, though its last dump may still be under way.
    pub fn is_ending(&self) -> bool {
        self.announced_ending.is_some()
    }

    pub fn cancel_dumps(&self, reason: &str) {
        self.dumps.cancel_all(reason);
    }

    /// When it was last dumped, or when it began if it never was.
    pub fn last_dump(&self) -> Instant {
        self.began + self.schedule.last_dump_age()
    }

    pub fn dumping_since(&self) -> Option<Instant> {
        self.dumps.under_way_since()
    }

    /// Whether the recorder should poll often, because something may happen that would not wake it.
    pub fn needs_attention(&self) -> bool {
        self.age() < CLOSELY_FOLLOWED
            || self.dumping_since().is_some()
            || self.wants_dump
            || self.log.is_rising()
            || self.dump_at_rss.is_some()
    }

    pub fn needs(&self) -> MemoryNeeds {
        let own_bytes = self.log.latest_usage().own_bytes();
        MemoryNeeds { own_bytes, live_objects: self.schedule.now().live_objects }
    }

    /// Measures the process, handles its events, and saves what is due. Returns true if no dump is
    /// under way.
    pub fn update(&mut self, has_ended: bool) -> bool {
        // The order of these three steps matters. A dump that counts as received has all the events
        // of its fork among those taken next. And each event has a reading of RSS from after it.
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
        self.log.add_if_risen();
        self.follow_jobs();
        self.follow_samples();
        self.write_log();
        self.save_activity_and_samples(false);
        for finished in self.dumps.take_finished(received, !is_agent_gone) {
            self.finish_dump(finished);
        }
        self.dumping_since().is_none()
    }

    fn write_log(&mut self) {
        if let Err(error) = self.log.write(self.directory.as_ref().map(|it| it.path.as_path())) {
            self.warn_of_trouble(format!("cannot write its log: {error}"));
        }
    }

    fn measure(&mut self) {
        let status = system::read_proc(self.mailbox.process, "status");
        users::hand_over(&self.mailbox.path, &status);
        if let Some(usage) = Usage::from_status(&status) {
            self.log.note_usage(usage);
            self.page_faults.measure(self.mailbox.process, usage.rss_bytes);
        }
    }

    /// Reads what is new in the sampler's table.
    fn follow_samples(&mut self) {
        let usage = self.log.latest_usage();
        let Some(sampling) = &mut self.sampling else { return };
        sampling.look(usage.peak_rss_bytes.unwrap_or(usage.rss_bytes));
        if sampling.has_given_up() {
            self.remark(
                "its sampler could not get its own lock, and has turned itself off".to_owned(),
            );
        }
    }

    /// Notes the jobs during which RSS has risen, for as long as they run. If the recorder is
    /// killed along with the process, the recording then still names them.
    fn follow_jobs(&mut self) {
        let (known, is_rising) = (&self.activity.work().running_jobs, self.log.is_rising());
        if is_rising || !known.is_empty() {
            let mut jobs = self.mailbox.running_jobs();
            jobs.retain(|job| is_rising || known.contains(job));
            self.activity.note_running_jobs(jobs);
        }
    }

    /// Saves the process's last state and how it ended. `unannounced` is the ending to use if the
    /// agent has not reported one. A process that is not worth keeping loses its directory.
    pub fn end(&mut self, unannounced: Ending) {
        let ending = self.announced_ending.take().unwrap_or(unannounced);
        // A forked worker that crashes at once is worth recording, however short its life.
        let has_crashed = self.description.is_forked && matches!(ending, Ending::Exception(_));
        let was_killed = ending == Ending::Killed;
        if was_killed {
            self.activity.note_running_jobs(self.mailbox.running_jobs());
            self.log.add_latest_reading();
            self.sampling.iter_mut().for_each(Sampling::note_kill);
        }
        if has_crashed || (was_killed && self.is_kill_notable()) {
            self.make_directory();
        }
        self.write_log();
        self.save_activity_and_samples(true);
        let description = &mut self.description;
        (description.ending, description.ended_ms) = (Some(ending), Some(recording::unix_ms()));
        description.last_sample_ms = self.log.last_line_ms;
        description.peak_rss_bytes =
            self.log.peak_rss_bytes.max(self.activity.work().forks.peak_rss_bytes);
        self.describe();
        if !self.is_adopted && !has_crashed && !was_killed {
            self.directory.take().into_iter().for_each(ProcessDirectory::remove);
        }
    }

    /// Whether a killed process is worth a directory even if it was not adopted yet.
    ///
    /// A program may kill its own helpers, which is of no interest. But the command itself, a job
    /// or a large process can also be killed within seconds, and again after each restart.
    fn is_kill_notable(&self) -> bool {
        self.description.parent == std::process::id()
            || self.is_job_fork()
            || !self.activity.work().running_jobs.is_empty()
            || self.has_grown_large()
    }

    /// Whether it has grown so much that it gets a directory before it is adopted, in case the
    /// whole container is killed. It loses the directory again if it ends by itself first.
    fn has_grown_large(&self) -> bool {
        // Until the `Started` event has come, it is unknown how much a fork has inherited.
        let has_started = !self.description.ruby.is_empty();
        let inherited_bytes = self.fork_history.inherited_bytes;
        let grew_bytes = self.log.latest_usage().own_bytes().saturating_sub(inherited_bytes);
        has_started && is_heavy_fork(inherited_bytes, grew_bytes)
    }

    /// Records the process in full from now on, and tells its agent to wait for a dump at exit.
    fn adopt(&mut self) {
        self.make_directory();
        if let Some(path) = self.path().filter(|_| !self.is_told_of_adoption) {
            let directory =
                path.canonicalize().ok().and_then(|it| it.into_os_string().into_string().ok());
            self.is_adopted = true;
            self.is_told_of_adoption = self.send(&Order::Adopt { directory });
        }
    }

    fn make_directory(&mut self) {
        if self.directory.is_some() {
            return;
        }
        match ProcessDirectory::create(&self.run.options.directory, &self.description) {
            Ok(directory) => self.directory = Some(directory),
            Err(error) => {
                self.log.drop_unwritten();
                self.warn_of_trouble(format!("cannot make its directory: {error}"));
            }
        }
    }

    /// Saves `process.json`, if the process has a directory.
    fn describe(&mut self) {
        let written = self.directory.as_mut().map(|it| it.describe(&self.description));
        if let Some(Err(error)) = written {
            self.warn_of_trouble(format!("cannot write its description: {error}"));
        }
    }

    fn save_activity_and_samples(&mut self, is_last: bool) {
        let age = self.age();
        let saved = self.directory.as_ref().map(|it| self.activity.save(&it.path, age, is_last));
        if let Some(Err(error)) = saved {
            self.warn_of_trouble(format!("cannot write its work and watches: {error}"));
        }
        let sampling = self.sampling.as_mut().zip(self.directory.as_ref());
        if let Some(Err(error)) = sampling.map(|(it, to)| it.save(&to.path, age, is_last)) {
            self.warn_of_trouble(format!("cannot write its samples of memory: {error}"));
        }
    }

    /// Warns the user, and keeps the text in the recording. A text that was given before is
    /// ignored.
    pub fn remark(&mut self, text: String) {
        if !self.description.remarks.contains(&text) {
            (self.run.options.warn)(&format!("process {}: {text}", self.mailbox.process));
            self.description.remarks.push(text);
            self.describe();
        }
    }

    /// Warns the user of trouble with the recording. The same warning is not given twice in a row,
    /// since a full disk stays full.
    fn warn_of_trouble(&mut self, problem: String) {
        if problem != self.last_problem {
            (self.run.options.warn)(&format!("process {}: {problem}", self.mailbox.process));
            self.last_problem = problem;
        }
    }
}
