//! What the processes of one recording take together. Their RSS counts each shared page many times.

use crate::recording::RecordedProcess;

/// At the moment when they took most.
#[derive(Clone, Copy, Debug, Default)]
pub struct Server {
    pub processes: u64,
    pub pss_bytes: u64,
    pub rss_bytes: u64,
    pub swap_bytes: u64,
}

impl Server {
    pub fn of(processes: &[RecordedProcess]) -> Option<Self> {
        // Each sample replaces what its process counted for, and after its last that is nothing.
        let mut changes = Vec::new();
        for (place, process) in processes.iter().enumerate() {
            let measured = process.samples.iter().filter(|it| it.pss_bytes > 0);
            changes.extend(measured.filter_map(|it| Some((it.seconds?, place, Some(it)))));
            changes.extend(process.samples.last().and_then(|it| Some((it.seconds?, place, None))));
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut latest, mut most) = (vec![None; processes.len()], Self::default());
        for (_, place, sample) in changes {
            latest[place] = sample;
            let now = latest.iter().flatten().fold(Self::default(), |sum, it| Self {
                processes: sum.processes + 1,
                pss_bytes: sum.pss_bytes.saturating_add(it.pss_bytes),
                rss_bytes: sum.rss_bytes.saturating_add(it.rss_bytes.unwrap_or(0)),
                swap_bytes: sum.swap_bytes.saturating_add(it.swap_bytes),
            });
            if now.processes > 1 && now.pss_bytes > most.pss_bytes {
                most = now;
            }
        }
        (most.processes > 1).then_some(most)
    }
}
