//! Sorts a recording's processes from the worst to the one that matters least. Every command uses
//! this order, and most report mainly on the first process.

use std::cmp::Reverse;

use super::JudgedProcess;
use crate::analysis::diagnosis::Kind;
use crate::analysis::leaks::Verdict;
use crate::util::order::Ordered;

/// How much a process matters to the user. This is the first key of the order, and the variants go
/// from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Relevance {
    /// A current worker, or a process of any run whose trouble is still open.
    Full,
    /// A short-lived process that could not be judged. It must not make the headline `unknown` when
    /// a long-lived one is healthy.
    BriefAndUnknown,
    /// A master that only looks after its workers.
    Supervisor,
    /// A process of an earlier run that had no trouble, or whose trouble has been outlived.
    EarlierRun,
}

/// `longest_ms` is the age of the longest-lived current worker.
fn relevance(process: &JudgedProcess, longest_ms: u64) -> Relevance {
    let is_brief =
        process.recorded.lived_ms() < longest_ms / 2 && !process.recorded.was_not_reached();
    if process.is_open_trouble {
        Relevance::Full
    } else if !process.is_current {
        Relevance::EarlierRun
    } else if process.diagnosis.is_supervisor {
        Relevance::Supervisor
    } else if is_brief && process.diagnosis.kind == Kind::Unknown {
        Relevance::BriefAndUnknown
    } else {
        Relevance::Full
    }
}

/// Sorts by [`Relevance`]. Within that, a current process whose dumps prove a leak comes first,
/// since `check` fails on it. Further ties go to the worse diagnosis, a kill, the later run, the
/// worse verdict, the bigger process and finally the path.
pub fn put_worst_first(processes: &mut [JudgedProcess]) {
    let workers = processes.iter().filter(|it| it.is_current && !it.diagnosis.is_supervisor);
    let longest_ms = workers.map(|it| it.recorded.lived_ms()).max().unwrap_or(0);
    processes.order_by_cached_key(|process| {
        let (recorded, verdict) = (&process.recorded, process.leak_verdict());
        let relevance = relevance(process, longest_ms);
        let trouble = (relevance != Relevance::EarlierRun).then(|| {
            let is_current_leak = process.is_current && verdict == Some(Verdict::Leak);
            (is_current_leak, process.diagnosis.kind, recorded.was_killed())
        });
        let recency =
            (process.is_current, (!process.is_current).then_some(recorded.description.run_ms));
        (
            relevance,
            Reverse((trouble, recency, verdict, recorded.last_rss())),
            recorded.path.clone(),
        )
    });
    // If even the first process is a master, it is what the report is about, and is shown like any
    // other process.
    processes[0].diagnosis.is_supervisor = false;
}
