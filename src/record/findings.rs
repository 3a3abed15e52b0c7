//! Keeps what an agent reports of its work and its watches, and saves that in the recording.

use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;

use super::spool::Mailbox;
use crate::recording::{self, Watch, WorkLog, WorkTotals};

const MOST_WATCHES: usize = 40;
const SAVING_GAP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Findings {
    work: WorkLog,
    watches: Vec<Watch>,
    has_new_work: bool,
    has_new_watch: bool,
    /// `None` if the work is to be saved at once.
    work_saved: Option<Instant>,
}

impl Findings {
    pub fn add_work(&mut self, units: Value) {
        let units: Vec<WorkTotals> = serde_json::from_value(units).unwrap_or_default();
        units.into_iter().for_each(|unit| self.work.add(unit));
        self.has_new_work = true;
    }

    pub fn add_surges(&mut self, surges: Value) {
        self.work.add_surges(serde_json::from_value(surges).unwrap_or_default());
        self.has_new_work = true;
    }

    pub fn note_dump(&mut self, number: u64, kept: usize) {
        if !self.work.units.is_empty() {
            self.work.note_dump(number, kept);
            (self.has_new_work, self.work_saved) = (true, None);
        }
    }

    /// Each report of a watch has all that it has seen so far, but only the planner knows of what.
    pub fn add_watch(&mut self, report: Value, mailbox: &Mailbox) {
        let Ok(mut watch) = serde_json::from_value::<Watch>(report) else { return };
        let earlier = self.watches.pop_if(|it| it.id == watch.id);
        let Some(planned) = earlier.or_else(|| mailbox.take_json(&format!("watch-{}", watch.id)))
        else {
            return;
        };
        for (holder, planned) in watch.holders.iter_mut().zip(planned.holders) {
            (holder.identity, holder.writes) = (planned.identity, planned.writes);
        }
        self.watches.push(watch);
        self.watches.drain(..self.watches.len().saturating_sub(MOST_WATCHES));
        self.has_new_watch = true;
    }

    pub fn save(&mut self, process: &Path, is_last: bool) -> io::Result<()> {
        if std::mem::take(&mut self.has_new_watch) {
            recording::save_watches(process, &self.watches)?;
        }
        let is_due = is_last || self.work_saved.is_none_or(|it| it.elapsed() >= SAVING_GAP);
        if is_due && std::mem::take(&mut self.has_new_work) {
            self.work_saved = Some(Instant::now());
            recording::save_work(process, &self.work)?;
        }
        Ok(())
    }
}
