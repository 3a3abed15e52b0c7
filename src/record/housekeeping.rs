//! Has the recording's size looked at now and then, on a thread of its own, since pruning can take seconds.

use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use super::disk::Budget;

/// The next look is after this many times as long as the last took, within these bounds.
const GAP_IN_LOOKS: u32 = 500;
const GAPS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(60)];

pub struct Housekeeping {
    budget: Arc<Budget>,
    /// Gives how long it took.
    look: Option<JoinHandle<Duration>>,
    next: Instant,
}

impl Housekeeping {
    pub fn new(budget: Arc<Budget>) -> Self {
        Self { budget, look: None, next: Instant::now() }
    }

    pub fn attend(&mut self) {
        if let Some(look) = self.look.take_if(|it| it.is_finished()) {
            let took = look.join().unwrap_or(GAPS[1]);
            self.next = Instant::now() + (GAP_IN_LOOKS * took).clamp(GAPS[0], GAPS[1]);
        }
        if self.look.is_none() && Instant::now() >= self.next {
            let budget = Arc::clone(&self.budget);
            let look = std::thread::Builder::new().spawn(move || {
                let began = Instant::now();
                budget.tidy(0);
                began.elapsed()
            });
            self.look = look.ok();
        }
    }

    /// The last look, once every process has been seen off.
    pub fn finish(&mut self) {
        _ = self.look.take().map(JoinHandle::join);
        self.budget.tidy(0);
    }
}
