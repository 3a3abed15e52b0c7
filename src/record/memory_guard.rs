//! Watches the memory that is left while one of heapscope's helper processes runs, and kills the
//! helper before it runs out. The helpers are a dump's fork (`transfer`), a watch's `planner`, and
//! the reader of the `first_summary`.
//!
//! This cannot be left to the OOM killer, because Kubernetes and systemd then end the whole
//! container.

use std::time::Duration;

use super::{headroom, system};

/// No process can take memory from the kernel this fast. The guard sleeps only as long as the spare
/// memory would last at this rate.
const FASTEST_BYTES_A_MILLISECOND: u64 = 4_000_000;
const SHORTEST_GAP: Duration = Duration::from_millis(1);
const LONGEST_GAP: Duration = Duration::from_millis(50);

/// What became of a guarded helper.
#[derive(Default)]
pub struct GuardOutcome {
    pub was_killed: bool,
    /// The CPU time that it had used when it was last seen.
    pub cpu: Duration,
}

/// Guards the process `helper` until it has ended or `is_done` returns true. If less than `reserve`
/// bytes of headroom are left before that, it calls `kill` and returns.
pub fn guard_memory(
    helper: u32,
    reserve: u64,
    is_done: impl Fn() -> bool,
    kill: impl FnOnce(),
) -> GuardOutcome {
    let mut cpu = Duration::ZERO;
    while !is_done() && system::is_running(helper) {
        let Some(spare) = headroom::bytes_for(helper).checked_sub(reserve) else {
            kill();
            return GuardOutcome { was_killed: true, cpu };
        };
        cpu = cpu.max(system::cpu_time(helper));
        let safe_for = Duration::from_millis(spare / FASTEST_BYTES_A_MILLISECOND);
        std::thread::park_timeout(safe_for.clamp(SHORTEST_GAP, LONGEST_GAP));
    }
    GuardOutcome { was_killed: false, cpu }
}
