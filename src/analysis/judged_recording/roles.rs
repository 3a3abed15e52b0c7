//! Tells a *supervisor*, such as Puma's master, which only looks after its workers, from a process
//! that does work of its own.
//!
//! A supervisor does too little to be judged, and that must not cast doubt on its workers. So it
//! comes after them in the order, and its verdict does not count.

use rustc_hash::FxHashMap;

use super::JudgedProcess;
use crate::analysis::diagnosis::Kind;
use crate::analysis::leaks::{Doubt, Leaks, Verdict};
use crate::recording::{RecordedProcess, is_supervising_pace};

/// Sets `is_supervisor` on each process that has children and has only waited since the first
/// began. A process that grew, or whose dumps show a suspect, is never marked.
pub fn mark_supervisors(processes: &mut [JudgedProcess]) {
    let mut children_began_ms = FxHashMap::<_, Vec<u64>>::default();
    for child in &*processes {
        let parent = (child.run(), child.recorded.description.parent);
        children_began_ms.entry(parent).or_default().push(child.recorded.began_ms());
    }
    for process in processes {
        let recorded = &process.recorded;
        let children = children_began_ms.get(&(process.run(), recorded.description.pid));
        // A hot restart keeps the pid, so ignore children that began before this process did.
        let own_children = children.into_iter().flatten().filter(|&&it| it >= recorded.began_ms());
        process.diagnosis.is_supervisor =
            own_children.min().is_some_and(|&since_ms| has_only_waited(recorded, since_ms))
                && process.diagnosis.kind <= Kind::Unknown
                && process.leaks().is_none_or(has_no_sign_of_leak);
    }
}

/// Whether `parent` has run no request, job or test, and has hardly allocated since the Unix time
/// `since_ms`.
fn has_only_waited(parent: &RecordedProcess, since_ms: u64) -> bool {
    if parent.is_outline {
        return parent.description.is_idle;
    }
    let samples = parent.samples();
    let then = samples.iter().find(|it| it.seconds >= Some(since_ms as f64 / 1e3));
    let has_worked = then.zip(samples.last()).and_then(|(then, last)| {
        let work = last.work?.saturating_sub(then.work?);
        Some(!is_supervising_pace(work, last.seconds? - then.seconds?))
    });
    parent.work.units.is_empty() && has_worked != Some(true)
}

/// Whether the dumps show no leak, or are undecided only because there is too little to go on.
fn has_no_sign_of_leak(leaks: &Leaks) -> bool {
    let did_little = matches!(
        leaks.doubt,
        Some(
            Doubt::NoWork
                | Doubt::FewGenerations(_)
                | Doubt::StillLoading
                | Doubt::Untraced
                | Doubt::ShortVisit
        )
    );
    match leaks.verdict {
        Verdict::None => true,
        Verdict::Unknown => did_little && leaks.undecided.is_empty(),
        Verdict::Leak => false,
    }
}
