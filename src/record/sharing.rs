//! Measures how much of a process's memory it shares with others, from outside it. Linux only.

use std::time::{Duration, Instant};

use serde_json::Value;

const SHORTEST_GAP: Duration = Duration::from_millis(250);
/// The kernel walks the process's page tables for this, so that gets a hundredth of the time at most.
const SPACING: u32 = 100;

#[derive(Default)]
pub struct Sharing {
    next: Option<Instant>,
}

impl Sharing {
    /// Keys for the log, if they are due.
    pub fn measure(&mut self, process: u32) -> Vec<(String, Value)> {
        let began = Instant::now();
        if self.next.is_some_and(|next| began < next) {
            return Vec::new();
        }
        let text =
            std::fs::read_to_string(format!("/proc/{process}/smaps_rollup")).unwrap_or_default();
        self.next = Some(began + SHORTEST_GAP.max(SPACING * began.elapsed()));
        let bytes = |prefix: &str| {
            let lines = text.lines().filter(|line| line.starts_with(prefix));
            1024 * lines
                .filter_map(|line| line.split_whitespace().nth(1)?.parse::<u64>().ok())
                .sum::<u64>()
        };
        let figures = [("pss_bytes", bytes("Pss:")), ("private_bytes", bytes("Private_"))];
        figures
            .into_iter()
            .filter(|it| it.1 > 0)
            .map(|(key, bytes)| (key.to_owned(), bytes.into()))
            .collect()
    }
}
