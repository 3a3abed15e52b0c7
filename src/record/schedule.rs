//! When a process's next dump is due.

use std::time::{Duration, Instant};

/// A process that has loaded no file for this long has booted.
const CALM: Duration = Duration::from_secs(1);
/// Early dumps are at least this many times their own duration apart.
const SPACING: u32 = 5;

#[derive(Clone, Copy)]
pub enum Pace {
    OnRequest,
    Every(Duration),
    /// First after boot, and then each time that the process's age has doubled, up to this gap.
    Doubling(Duration),
}

pub struct Schedule {
    pace: Pace,
    began: Instant,
    /// How many files the process has loaded, and since when.
    loaded: (u64, Instant),
    /// When the last dump was stored, or else the process began.
    pub last_dump: Instant,
    last_took: Option<Duration>,
}

impl Schedule {
    pub fn new(pace: Pace) -> Self {
        let began = Instant::now();
        Self { pace, began, loaded: (0, began), last_dump: began, last_took: None }
    }

    pub fn note_files(&mut self, count: u64) {
        if count != self.loaded.0 {
            self.loaded = (count, Instant::now());
        }
    }

    pub fn note_dump(&mut self, took: Duration) {
        (self.last_dump, self.last_took) = (Instant::now(), Some(took));
    }

    pub fn is_due(&self) -> bool {
        let gap = match (self.pace, self.last_took) {
            (Pace::OnRequest, _) => return false,
            (Pace::Every(gap), _) => gap,
            (Pace::Doubling(longest), None) => (self.loaded.1 + CALM - self.began).min(longest),
            (Pace::Doubling(longest), Some(took)) => {
                (self.last_dump - self.began).max(SPACING * took).min(longest)
            }
        };
        self.last_dump.elapsed() >= gap
    }
}
