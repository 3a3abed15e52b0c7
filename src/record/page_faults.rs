//! Works out which threads made RSS rise, so that `process` can divide an agent's report of a surge
//! among them.
//!
//! A thread that touches a new page has a page fault, and Linux counts those for each thread. That
//! tells a job that loads rows and then waits from one that only computes.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::protocol::ThreadSurge;
use super::system;
use crate::recording::Surge;

/// The counts are read when RSS has changed by this much, or after `LONGEST_GAP` at the latest.
const LEAST_CHANGE_BYTES: u64 = 500_000;
const LONGEST_GAP: Duration = Duration::from_secs(1);
/// A surge is matched with the latest rise, and with the rises up to this long before that.
const RECENT: Duration = Duration::from_millis(700);
/// A thread with a smaller share of the recent rises is not blamed at all.
const LEAST_SHARE: f64 = 0.1;

#[derive(Default)]
pub struct PageFaults {
    /// The last reading: its time, the RSS in bytes, and the count of faults by thread id.
    last: Option<(Instant, u64, FxHashMap<u32, u64>)>,
    /// The recent rises, oldest first. Each has its time, a thread's id, and that thread's part in
    /// bytes.
    rises: VecDeque<(Instant, u32, f64)>,
}

impl PageFaults {
    pub fn measure(&mut self, process: u32, rss_bytes: u64) {
        let is_due = self.last.as_ref().is_none_or(|(when, rss_then, _)| {
            rss_then.abs_diff(rss_bytes) >= LEAST_CHANGE_BYTES || when.elapsed() >= LONGEST_GAP
        });
        if is_due {
            self.note(Instant::now(), rss_bytes, system::page_faults_by_thread(process));
        }
    }

    /// Takes in a reading. If RSS has risen, the rise is divided among the threads by their new
    /// faults.
    fn note(&mut self, now: Instant, rss_bytes: u64, counts: FxHashMap<u32, u64>) {
        if let Some((_, rss_then, before)) = &self.last
            && rss_bytes >= rss_then + LEAST_CHANGE_BYTES
        {
            let gains = counts.iter().map(|(&thread, count)| {
                (thread, count.saturating_sub(before.get(&thread).copied().unwrap_or(0)) as f64)
            });
            let bytes_a_fault =
                (rss_bytes - rss_then) as f64 / gains.clone().map(|it| it.1).sum::<f64>();
            self.rises.retain(|it| now - it.0 <= RECENT);
            let faulting = gains.filter(|it| it.1 > 0.0);
            self.rises
                .extend(faulting.map(|(thread, faults)| (now, thread, faults * bytes_a_fault)));
        }
        self.last = Some((now, rss_bytes, counts));
    }

    /// The thread's part in the recent rises.
    fn bytes_touched_by(&self, thread: Option<u32>) -> f64 {
        self.rises.iter().filter(|rise| Some(rise.1) == thread).map(|rise| rise.2).sum()
    }

    /// Divides a surge of `bytes` among the threads that caused it.
    ///
    /// Page faults cannot be used if the threads' ids are unknown, as before Ruby 3.1. The surge
    /// then goes in equal parts to the threads that were running. If none was, it goes to those
    /// during whose request or job RSS has risen.
    pub fn divide(&self, bytes: u64, threads: Vec<ThreadSurge>) -> Vec<Surge> {
        let all: f64 = self.rises.iter().map(|it| it.2).sum();
        let is_measured = all > 0.0 && threads.iter().all(|it| it.thread.is_some());
        let is_any_running = threads.iter().any(|it| !it.surge.is_waiting);
        let is_likely =
            |it: &Surge| if is_any_running { !it.is_waiting } else { it.run_grew_bytes > 0 };
        let likely = threads.iter().filter(|it| is_likely(&it.surge)).count();
        let share_of = |it: &ThreadSurge| match is_measured {
            true => self.bytes_touched_by(it.thread) / all,
            false if is_likely(&it.surge) => 1.0 / likely as f64,
            false => 0.0,
        };
        let shares = threads.into_iter().map(|it| (share_of(&it), it.surge));
        let counting = shares.filter(|it| it.0 > if is_measured { LEAST_SHARE } else { 0.0 });
        counting
            .map(|(share, surge)| Surge {
                bytes: (share * bytes as f64) as u64,
                is_measured,
                ..surge
            })
            .collect()
    }
}

#[test]
fn a_jump_goes_to_the_thread_that_touched_the_pages_and_not_to_the_one_that_runs() {
    let (mut faults, now) = (PageFaults::default(), Instant::now());
    faults.note(now, 100_000_000, FxHashMap::from_iter([(1, 90_000), (2, 10)]));
    faults.note(now, 110_000_000, FxHashMap::from_iter([(1, 90_000), (2, 2_510)]));
    let blamed = |ids: [Option<u32>; 2]| {
        let threads = ids.into_iter().zip([("computes", false), ("loads", true)]).map(
            |(thread, (name, is_waiting))| ThreadSurge {
                thread,
                surge: Surge { work: Some(name.to_owned()), is_waiting, ..Surge::default() },
            },
        );
        Vec::from_iter(
            faults
                .divide(9_000, threads.collect())
                .into_iter()
                .map(|it| (it.work.unwrap(), it.bytes)),
        )
    };
    assert_eq!(blamed([Some(1), Some(2)]), [("loads".to_owned(), 9_000)]);
    assert_eq!(blamed([None, None]), [("computes".to_owned(), 9_000)]);
}
