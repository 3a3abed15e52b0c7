//! Orders a [`Process`]'s collections and dumps when its `schedule` or the user calls for them, and
//! deals with each dump when it is over.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::{FORKED_ADOPTION_AGE, Process, STARTED_ADOPTION_AGE};
use crate::record::dumps::{DumpRequest, Finished};
use crate::record::protocol::{Answer, Occasion, Order};
use crate::record::schedule::{Moment, USUAL_GAP};
use crate::record::{disk, headroom, spool};
use crate::recording;

/// After a dump for `--dump-at-rss`, the next comes when RSS is this many times as large.
const NEXT_DUMP_AT_RSS: f64 = 1.5;

impl Process<'_> {
    /// Adopts the process once it is old enough, and orders a dump or a collection if one is due.
    ///
    /// A scheduled dump waits until `is_turn`, which says that no other process is dumping. One for
    /// `snapshot` or `--dump-at-rss` does not wait.
    pub fn order_due_steps(&mut self, is_turn: bool) {
        // No agent will answer once the process is ending, or has become another program by `exec`.
        if self.announced_ending.is_some() {
            self.wants_dump = false;
            let askers = self.askers.drain(..).map(|it| it.0).collect();
            return self
                .answer(askers, &Err("the process has ended or runs another program".into()));
        }
        let age = self.age();
        let adoption_age =
            if self.description.is_forked { FORKED_ADOPTION_AGE } else { STARTED_ADOPTION_AGE };
        let is_job_fork = self.is_job_fork();
        if age >= adoption_age && !is_job_fork {
            self.adopt();
        } else if self.has_grown_large() {
            self.make_directory();
        }
        if self.dumping_since().is_some() {
            return;
        }
        let rss = self.log.latest_usage().rss_bytes;
        if self.dump_at_rss.is_some_and(|size| rss >= size) {
            self.dump_at_rss = Some((rss as f64 * NEXT_DUMP_AT_RSS) as u64);
            self.order_dump(Occasion::Rss);
        } else if !self.askers.is_empty()
            || (is_turn && self.wants_dump && self.schedule.now().live_objects > 0)
            || (is_turn
                && !is_job_fork
                && age >= FORKED_ADOPTION_AGE
                && self.schedule.is_dump_due(age))
        {
            self.order_dump(Occasion::Request);
        } else if !is_job_fork && self.schedule.is_collection_due() {
            self.order_collection();
        }
    }

    /// Sends an order, and says whether that worked. A failure is shown to the user.
    pub(super) fn send(&mut self, order: &Order) -> bool {
        let sent = self.mailbox.send(order);
        sent.map_err(|error| self.warn_of_trouble(format!("cannot reach its agent: {error}")))
            .is_ok()
    }

    fn order_collection(&mut self) {
        // Only one collection is ordered at a time. The wait for its report is limited, since that
        // is lost on a full disk.
        if self.collection_ordered.is_some_and(|it| it.elapsed() < USUAL_GAP) {
            return;
        }
        let has_headroom = headroom::bytes_for(self.mailbox.process) >= self.needs().collection();
        if has_headroom && self.send(&Order::Collect) {
            self.collection_ordered = Some(Instant::now());
        } else {
            self.schedule.note_collection(Duration::ZERO);
        }
    }

    pub(super) fn order_dump(&mut self, occasion: Occasion) {
        self.adopt();
        self.wants_dump = false;
        let (options, askers) = (self.run.options, std::mem::take(&mut self.askers));
        let keeps_strings = options.keeps_strings || askers.iter().any(|it| it.1);
        let request = DumpRequest {
            occasion,
            forks: options.fork,
            string_key: Some(self.run.string_key).filter(|_| !keeps_strings),
            askers: askers.into_iter().map(|it| it.0).collect(),
            budget: self.run.budget.clone(),
        };
        let (needs, directory) =
            (self.needs(), self.directory.as_ref().map(|it| it.path.as_path()));
        if let Some(skipped) = self.dumps.order(request, &self.mailbox, directory, needs) {
            self.finish_dump(skipped);
            if occasion == Occasion::Exit {
                self.send(&Order::Leave);
            }
        }
    }

    /// Updates the schedule for a dump that was stored or given up, applies `--keep`, and answers
    /// those who asked for it.
    pub(super) fn finish_dump(&mut self, finished: Finished) {
        let Finished { number, askers, outcome, was_expected, taken } = finished;
        let moment = Moment { age: self.age(), ..taken.map_or(self.schedule.now(), |it| it.0) };
        self.has_tried_dump = true;
        self.schedule.note_dump(moment, taken.map(|it| it.1));
        match (&outcome, &self.directory) {
            (Ok(_), Some(directory)) => {
                let options = self.run.options;
                options.keep.iter().for_each(|it| disk::keep_dumps(&directory.path, it.get()));
                let stored = recording::dumps_in(&directory.path);
                let stored = stored.iter().filter_map(|it| recording::dump_number(it));
                self.activity.forget_deleted_dumps(&Vec::from_iter(stored));
                // No watch is planned from a dump that was asked for, since `heapscope watch` may
                // have asked and be about to start its own.
                self.wants_watch = options.watch
                    && askers.is_empty()
                    && !self.is_exiting
                    && (options.trace || number > 1)
                    && self.schedule.is_watch_due();
            }
            (Err(problem), _) if was_expected => {
                self.warn_of_trouble(format!("cannot save a dump: {problem}"));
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
}
