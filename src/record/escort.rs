//! Stays beside a dump's fork or a watch's planner, and kills it before memory runs out.
//!
//! The OOM killer cannot be left to do that, since Kubernetes and systemd then end the whole container.

use std::time::Duration;

use super::{room, system};

/// More than a process can take from the kernel in this time. The less room there is, the sooner
/// it is measured again.
const FASTEST_BYTES_A_MILLISECOND: u64 = 4_000_000;
const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_GAP: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Escorted {
    pub was_killed: bool,
    /// What it had used when it was last seen.
    pub cpu: Duration,
}

/// Returns when `helper` has ended or `is_done`, or after `kill` if less than `reserve` was left.
pub fn escort(
    helper: u32,
    reserve: u64,
    is_done: impl Fn() -> bool,
    kill: impl FnOnce(),
) -> Escorted {
    let mut cpu = Duration::ZERO;
    while !is_done() && system::is_running(helper) {
        let Some(spare) = room::around(helper).checked_sub(reserve) else {
            kill();
            return Escorted { was_killed: true, cpu };
        };
        cpu = cpu.max(system::cpu_time(helper));
        let safe_for = Duration::from_millis(spare / FASTEST_BYTES_A_MILLISECOND);
        std::thread::park_timeout(safe_for.clamp(SHORTEST_GAP, LONGEST_GAP));
    }
    Escorted { was_killed: false, cpu }
}
