//! Checks the recording against its `disk` budget now and then, for the `supervisor`. Each check
//! runs on a thread of its own, since pruning can take seconds.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::disk::Budget;

/// The gap until the next check is this many times as long as the last check took, within the
/// bounds `GAPS`. So a big recording is checked less often.
const GAP_IN_CHECK_TIMES: u32 = 500;
const GAPS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

pub struct Pruner {
    budget: Arc<Budget>,
    /// The check that is running. Its thread returns how long it took.
    check: Option<JoinHandle<Duration>>,
    next: Instant,
}

impl Pruner {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, check: None, next: Instant::now() }
    }

    /// Starts a check if one is due. It never waits.
    pub fn tick(&mut self) {
        if let Some(check) = self.check.take_if(|it| it.is_finished()) {
            let took = check.join().unwrap_or(GAPS[1]);
            self.next = Instant::now() + (GAP_IN_CHECK_TIMES * took).clamp(GAPS[0], GAPS[1]);
        }
        if self.check.is_none() && Instant::now() >= self.next {
            let budget = Arc::clone(&self.budget);
            let check = std::thread::Builder::new().spawn(move || {
                let began = Instant::now();
                budget.prune_if_full(0);
                began.elapsed()
            });
            self.check = check.ok();
        }
    }

    /// Runs a last check, after every process has been finished.
    pub fn finish(&mut self) {
        _ = self.check.take().map(JoinHandle::join);
        self.budget.prune_if_full(0);
    }
}
