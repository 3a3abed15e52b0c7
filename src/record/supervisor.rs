//! Looks after all the Ruby processes of one run.
//!
//! The main loops in `recorder` and `attach` call [`Supervisor::tick`]. It finds new processes by
//! their mailboxes, has each [`Process`] handle its events, and notices when one has ended. It also
//! decides what concerns several processes: whose turn it is to dump, which watch is planned next,
//! and when the disk is checked.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use super::headroom;
use super::planner::Planner;
use super::process::{Process, STARTED_ADOPTION_AGE, StoredProcess};
use super::pruner::Pruner;
use super::run::Run;
use super::spool::{self, Mailbox};
use crate::recording::Ending;
use crate::util::order::Ordered;

/// Processes dump one at a time, since each dump takes memory and a core. A dump that does not
/// finish holds up the others for at most this long.
const TURN: Duration = Duration::from_secs(30);
/// How long the recorder sleeps, unless it is woken, while something may be about to happen.
pub const QUICK_TICK: Duration = Duration::from_millis(50);
/// How long it sleeps otherwise.
const SLOW_TICK: Duration = Duration::from_secs(2);
const NO_HEADROOM_TO_PLAN: &str = "memory is too short to compare its dumps, so nothing is watched";

pub struct Supervisor<'a> {
    run: &'a Run<'a>,
    running: Vec<Process<'a>>,
    /// Processes that were started and not forked, got a directory, and soon ended by themselves,
    /// with how long each ran. `close` may delete them.
    brief: Vec<(StoredProcess, Duration)>,
    /// The longest life of any ended process that was started and got a directory.
    longest_life: Duration,
    /// `None` if the recording's size is not limited.
    pruner: Option<Pruner>,
    planner: Option<Planner>,
}

impl<'a> Supervisor<'a> {
    pub fn new(run: &'a Run<'a>) -> Self {
        Self {
            run,
            running: Vec::new(),
            brief: Vec::new(),
            longest_life: Duration::ZERO,
            pruner: run.budget.clone().map(Pruner::new),
            planner: None,
        }
    }

    /// Does everything that is due, and returns how long the recorder may sleep.
    pub fn tick(&mut self) -> Duration {
        self.receive();
        self.order_due_steps();
        self.plan_watch();
        self.limit_disk_use();
        if self.running.iter().any(Process::needs_attention) { QUICK_TICK } else { SLOW_TICK }
    }

    /// Handles what the agents have sent, and finishes the processes that have ended. Returns true
    /// if no dump is under way.
    pub fn receive(&mut self) -> bool {
        let mailboxes = spool::mailboxes(&self.run.spool.path);
        for mailbox in &mailboxes {
            if !self.running.iter().any(|it| it.mailbox.path == mailbox.path) {
                self.running.push(Process::new(mailbox.clone(), self.run));
            }
        }
        let (mut is_done, mut ended) = (true, Vec::new());
        for mut process in std::mem::take(&mut self.running) {
            let ending = observed_ending(&process, &mailboxes);
            let is_idle = process.update(ending.is_some());
            is_done &= is_idle;
            match ending.filter(|_| is_idle) {
                Some(ending) => ended.push((process, ending)),
                None => self.running.push(process),
            }
        }
        // The youngest are finished first, so that a fork's parent is still there to take over its
        // job.
        ended.order_by_key(|(process, _)| process.mailbox.opened);
        while let Some((mut process, ending)) = ended.pop() {
            self.finish_process(&mut process, ending);
            let description = &process.description;
            let mut others = self.running.iter_mut().chain(ended.iter_mut().map(|it| &mut it.0));
            if let Some(parent) =
                others.find(|it| description.is_forked && it.mailbox.process == description.parent)
            {
                parent.take_over(&mut process);
            }
        }
        is_done
    }

    /// Saves how a process has ended, and removes its mailbox.
    fn finish_process(&mut self, process: &mut Process<'a>, ending: Ending) {
        if ending == Ending::Outlived {
            process.remark("its spool was deleted, so it is no longer recorded".to_owned());
        }
        process.end(ending);
        process.mailbox.remove();
        let (life, description) = (process.age(), &process.description);
        let Some(stored) = process.stored().filter(|_| !description.is_forked) else { return };
        self.longest_life = self.longest_life.max(life);
        if life < STARTED_ADOPTION_AGE && description.ending != Some(Ending::Killed) {
            self.brief.push((stored, life));
        }
    }

    /// Gives each running process its share of `--max-disk` for its log, and prunes the recording
    /// when that is due.
    fn limit_disk_use(&mut self) {
        let Some(budget) = &self.run.budget else { return };
        let max_bytes = budget.log_bytes(self.running.len());
        self.running.iter_mut().for_each(|it| it.log.max_bytes = max_bytes);
        self.pruner.iter_mut().for_each(Pruner::tick);
    }

    /// Tells each process whether it has forks, and each fork what its parent and siblings suggest
    /// about it.
    fn note_families(&mut self) {
        let mut fork_counts = FxHashMap::<u32, usize>::default();
        for fork in self.running.iter().filter(|it| it.description.is_forked && !it.is_ending()) {
            *fork_counts.entry(fork.description.parent).or_default() += 1;
        }
        let job_forkers = self.running.iter().filter(|it| it.fork_history.forks_for_each_job());
        let job_forkers = FxHashSet::from_iter(job_forkers.map(|it| it.mailbox.process));
        for process in &mut self.running {
            if fork_counts.contains_key(&process.mailbox.process) {
                process.schedule.note_forked_child();
            }
            if process.description.is_forked && !process.is_ending() {
                let parent = process.description.parent;
                process
                    .fork_history
                    .note_family(job_forkers.contains(&parent), fork_counts[&parent] > 1);
            }
        }
    }

    /// Has each process order what is due. The one that has waited longest for a dump goes first.
    fn order_due_steps(&mut self) {
        self.note_families();
        self.running.order_by_key(Process::last_dump);
        for index in 0..self.running.len() {
            let mut under_way = self.running.iter().filter_map(Process::dumping_since);
            let is_turn = under_way.all(|since| since.elapsed() >= TURN);
            self.running[index].order_due_steps(is_turn);
        }
    }

    /// Starts a [`Planner`] for a process that wants a watch, unless one is still running.
    fn plan_watch(&mut self) {
        if let Some(planner) = self.planner.take_if(|it| it.has_ended())
            && let Some(process) =
                self.running.iter_mut().find(|it| it.mailbox.path == planner.mailbox)
        {
            let outcome = planner.outcome();
            process.schedule.note_watch_cost(outcome.cpu);
            if outcome.was_killed {
                process.remark(NO_HEADROOM_TO_PLAN.to_owned());
            }
        }
        let next = self.running.iter_mut().find(|it| it.wants_watch && self.planner.is_none());
        let Some(process) = next else { return };
        process.wants_watch = false;
        if headroom::bytes_for(process.mailbox.process) < process.needs().planner() {
            return process.remark(NO_HEADROOM_TO_PLAN.to_owned());
        }
        match start_planner(process) {
            Ok(planner) => self.planner = Some(planner),
            Err(error) => process.remark(format!("cannot plan a watch: {error}")),
        }
    }

    /// Whether any agent is still at work. A process that has called `exec` still runs, but has no
    /// agent.
    pub fn has_any_agent(&self) -> bool {
        self.running.iter().any(|it| !it.is_ending() || it.dumping_since().is_some())
    }

    /// The directory of the biggest process, once a dump of it has been stored or given up.
    pub fn biggest_once_dumped(&self) -> Option<PathBuf> {
        let biggest = self.running.iter().max_by_key(|it| it.needs().own_bytes)?;
        biggest.path().filter(|_| biggest.has_tried_dump).map(Path::to_owned)
    }

    /// Asks for one more dump of each process that has changed since its last.
    pub fn request_last_dumps(&mut self) {
        for process in self.running.iter_mut().filter(|it| it.dumping_since().is_none()) {
            process.wants_dump |= process.schedule.has_reason_to_dump();
        }
    }

    /// Orders those dumps one at a time. Returns true while any is still to come.
    pub fn take_last_dumps(&mut self) -> bool {
        let is_done = self.receive();
        let next = self.running.iter_mut().find(|it| it.wants_dump).filter(|_| is_done);
        let has_more = !is_done || next.is_some();
        next.into_iter().for_each(|it| it.order_due_steps(true));
        has_more
    }

    /// Ends the recording, after the command has ended.
    ///
    /// It deletes the processes that ran for less than a third of the longest life and have at most
    /// one dump. They are helpers, such as a shell script's `ruby -e` lines, which cannot be told
    /// from its main program until all have run.
    pub fn close(&mut self) {
        for (helper, _) in self.brief.iter().filter(|(_, life)| 3 * *life < self.longest_life) {
            helper.remove_if_dumps_at_most(1);
        }
        for process in self.running.iter().filter(|process| process.path().is_some()) {
            (self.run.options.warn)(&format!(
                "process {} outlives the command, and is no longer recorded; keep servers in the foreground",
                process.mailbox.process
            ));
        }
        self.leave();
    }

    /// Ends the recording of the processes that still run.
    pub fn leave(&mut self) {
        if let Some(planner) = self.planner.take().filter(|it| !it.has_ended()) {
            planner.kill();
        }
        for process in self.running.iter_mut().filter(|process| process.path().is_some()) {
            process.end(Ending::Outlived);
        }
        self.running.clear();
        self.pruner.iter_mut().for_each(Pruner::finish);
    }

    /// Gives up the dumps that are under way, so that none leaves half a file.
    pub fn cancel_dumps(&mut self) {
        self.running.iter().for_each(|it| it.cancel_dumps("the recording was ended"));
    }
}

/// How a process has ended, as far as can be seen from outside, or `None` if it is still being
/// recorded. `mailboxes` are all those in the spool.
fn observed_ending(process: &Process<'_>, mailboxes: &[Mailbox]) -> Option<Ending> {
    let own = &process.mailbox;
    // If a process calls `exec` on another Ruby, the new agent opens a newer mailbox under the same
    // id.
    let is_replaced =
        mailboxes.iter().any(|it| it.process == own.process && it.opened > own.opened);
    if is_replaced {
        Some(Ending::Exec)
    } else if !process.is_running() {
        Some(if own.is_marked_alive() { Ending::Killed } else { Ending::Unknown })
    } else {
        // Someone has deleted the spool, and the agent has given up.
        (!own.path.exists()).then_some(Ending::Outlived)
    }
}

fn start_planner(watched: &Process<'_>) -> io::Result<Planner> {
    let directory = watched.path().ok_or(io::ErrorKind::NotFound)?;
    Planner::start(&watched.mailbox, directory, watched.needs().reserve())
}
