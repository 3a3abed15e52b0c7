//! How much memory the processes of one run take together, such as a Puma master and its workers.
//!
//! The sum of their RSS counts each shared page once for every process. The sum of their PSS, which
//! divides a shared page among its users, is the true total.

use crate::memory_log::Sample;
use crate::recording::RecordedProcess;
use crate::util::order::Ordered;

/// The sums over the processes, at the moment when their PSS together was highest.
#[derive(Clone, Copy, Debug, Default)]
pub struct Server {
    /// How many processes were alive at that moment.
    pub processes: u64,
    pub pss_bytes: u64,
    pub rss_bytes: u64,
    pub swap_bytes: u64,
}

impl Server {
    /// `None` unless at least two processes had their PSS measured while both were alive.
    pub fn of(processes: &[&RecordedProcess]) -> Option<Self> {
        // Replay all samples in the order of time. Each replaces its process's share of the totals,
        // and a `None` after the last takes the process out.
        let mut changes = Vec::new();
        for (place, process) in processes.iter().enumerate() {
            let measured = process.samples().iter().filter(|it| it.pss_bytes > 0);
            changes.extend(measured.filter_map(|it| Some((it.seconds?, place, Some(it)))));
            changes
                .extend(process.samples().last().and_then(|it| Some((it.seconds?, place, None))));
        }
        changes.order_by(|a, b| a.0.total_cmp(&b.0));
        let (mut latest, mut now, mut most) =
            (vec![None; processes.len()], Self::default(), Self::default());
        for (_, place, sample) in changes {
            let before = std::mem::replace(&mut latest[place], sample);
            before.into_iter().for_each(|it| now.apply(it, u64::saturating_sub));
            sample.into_iter().for_each(|it| now.apply(it, u64::saturating_add));
            if now.processes > 1 && now.pss_bytes > most.pss_bytes {
                most = now;
            }
        }
        (most.processes > 1).then_some(most)
    }

    /// Adds one process's sample to the totals, or takes it away.
    fn apply(&mut self, sample: &Sample, change: fn(u64, u64) -> u64) {
        self.processes = change(self.processes, 1);
        self.pss_bytes = change(self.pss_bytes, sample.pss_bytes);
        self.rss_bytes = change(self.rss_bytes, sample.rss_bytes.unwrap_or(0));
        self.swap_bytes = change(self.swap_bytes, sample.swap_bytes);
    }
}
