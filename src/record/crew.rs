//! Looks after all the Ruby processes of one run: finds them, and has them dump in turn.

use std::path::PathBuf;
use std::time::Duration;

use super::process::{Process, STARTED_TRIAL};
use super::recorder::RecordOptions;
use super::spool::{self, Spool};
use super::{system, watcher};
use crate::recording::{self, Ending};

/// One dump at a time, since each takes memory and a core. One that does not come holds up the
/// others this long.
const TURN: Duration = Duration::from_secs(30);

pub struct Crew<'a> {
    spool: &'a Spool,
    options: &'a RecordOptions,
    run_ms: u64,
    running: Vec<Process<'a>>,
    /// The directories of those that were not forked, with how long each ran.
    ended: Vec<(PathBuf, Duration)>,
    /// The process that is planning a watch.
    planner: Option<u32>,
}

impl<'a> Crew<'a> {
    pub fn new(spool: &'a Spool, options: &'a RecordOptions, run_ms: u64) -> Self {
        Self { spool, options, run_ms, running: Vec::new(), ended: Vec::new(), planner: None }
    }

    /// Takes in what the agents have sent. Says whether no dump is under way.
    pub fn collect(&mut self) -> bool {
        let mailboxes = spool::mailboxes(&self.spool.path);
        for mailbox in &mailboxes {
            if !self.running.iter().any(|it| it.mailbox.path == mailbox.path) {
                self.running.push(Process::new(mailbox.clone(), self.options, self.run_ms));
            }
        }
        let mut is_done = true;
        for mut process in std::mem::take(&mut self.running) {
            let own = &process.mailbox;
            // After `exec` the same process has a newer mailbox.
            let is_replaced =
                mailboxes.iter().any(|it| it.process == own.process && it.opened > own.opened);
            let has_ended = is_replaced || !system::is_running(own.process);
            let is_idle = process.catch_up();
            is_done &= is_idle;
            if has_ended && is_idle {
                process.end(if is_replaced { Ending::Exec } else { Ending::Killed });
                process.mailbox.remove();
                let directory = process.directory.filter(|_| !process.description.is_forked);
                self.ended.extend(directory.map(|it| (it, process.began.elapsed())));
            } else {
                self.running.push(process);
            }
        }
        is_done
    }

    /// Whoever has waited longest for a dump is asked first.
    pub fn prompt(&mut self) {
        self.running.sort_by_key(|process| process.schedule.last_dump);
        for index in 0..self.running.len() {
            let mut requests = self.running.iter().filter_map(|it| it.requested);
            let is_turn = requests.all(|since| since.elapsed() >= TURN);
            self.running[index].prompt(is_turn);
        }
        self.plan_watch();
    }

    /// One at a time, and in a process of its own: if that runs out of memory, the recorder lives on.
    fn plan_watch(&mut self) {
        self.planner = self.planner.filter(|&it| system::is_running(it));
        let next = self.running.iter_mut().find(|it| it.wants_watch && self.planner.is_none());
        let Some(process) = next else { return };
        process.wants_watch = false;
        let Some(directory) = &process.directory else { return };
        match watcher::start_planner(&process.mailbox, directory) {
            Ok(planner) => self.planner = Some(planner),
            Err(error) => (self.options.warn)(&format!("cannot plan a watch: {error}")),
        }
    }

    /// A script's one-liners cannot be told from its main program until they have all run.
    pub fn close(mut self) {
        if let Some(planner) = self.planner.filter(|&it| system::is_running(it)) {
            system::send_signal(planner, signal_hook::consts::SIGKILL);
        }
        let longest = self.ended.iter().map(|it| it.1).max().unwrap_or_default();
        for (directory, life) in &self.ended {
            if *life < STARTED_TRIAL
                && 3 * *life < longest
                && recording::dumps_in(directory).len() <= 1
            {
                let _ = std::fs::remove_dir_all(directory);
            }
        }
        for process in self.running.iter_mut().filter(|process| process.directory.is_some()) {
            process.end(Ending::Outlived);
            (self.options.warn)(&format!(
                "process {} outlives the command, and is no longer recorded; keep servers in the foreground",
                process.mailbox.process
            ));
        }
    }
}
