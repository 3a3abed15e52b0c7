//! What a killed process was doing at its end, and what that says of its memory.

use super::culprit::{self, Culprit, Outcome};
use super::steps::is_big_step;
use super::{Kind, ProcessDiagnosis};
use crate::recording::{RecordedProcess, Surge};
use crate::ruby::Sources;
use crate::select::place::Place;
use crate::util::units;

/// Jumps of memory led up to a kill if each came within this time of the next, and the last of the kill.
const LEADING_UP_MS: u64 = 15_000;
/// One request or job is why the process died if it added this share of its memory.
const ONE_RUN_SHARE: f64 = 0.25;

#[derive(Clone, Debug)]
pub struct Kill {
    pub pid: u32,
    /// The process's directory.
    pub path: String,
    /// In Unix milliseconds. If the recorder died too, it is when the process was last seen.
    pub time_ms: u64,
    pub age_seconds: f64,
    /// The last that was measured.
    pub rss_bytes: Option<u64>,
    /// As when a whole container is killed.
    pub is_with_recorder: bool,
    /// The request or job, and the line, that were running as memory rose for the last time.
    pub work: Option<String>,
    pub line: Option<Place>,
}

/// The newest first.
fn last_surges(process: &RecordedProcess) -> Vec<&Surge> {
    let mut surges = Vec::from_iter(&process.work.surges);
    surges.sort_by_key(|it| std::cmp::Reverse(it.time_ms));
    let mut next_ms = process.last_seen_ms();
    let leads_up = |surge: &&Surge| {
        std::mem::replace(&mut next_ms, surge.time_ms).saturating_sub(surge.time_ms)
            <= LEADING_UP_MS
    };
    let mut last = Vec::from_iter(surges.into_iter().take_while(leads_up));
    // What ran earlier, as during boot, has no part in it once one request or job is under way.
    let newest_ms = last.first().map(|it| it.time_ms);
    let at_the_end = last.iter().take_while(|it| Some(it.time_ms + 100) >= newest_ms);
    let names = Vec::from_iter(at_the_end.map(|it| it.work.clone()));
    last.retain(|it| names.contains(&it.work));
    last
}

impl Kill {
    /// Where memory rose slowly, the threads were at their line by chance, so only bloat gets one.
    pub(super) fn of(process: &RecordedProcess, kind: Kind, sources: &Sources<'_>) -> Self {
        let surges = last_surges(process);
        let work = culprit::busiest_work(&surges);
        Self {
            pid: process.description.pid,
            path: process.path.display().to_string(),
            time_ms: process.last_seen_ms(),
            age_seconds: process.lived_ms() as f64 / 1e3,
            rss_bytes: process.last_rss(),
            is_with_recorder: process.died_with_recorder,
            line: culprit::busiest_line(&surges, work.as_ref(), sources)
                .filter(|_| kind == Kind::Bloat),
            work,
        }
    }
}

impl ProcessDiagnosis {
    /// A jump that ends in a kill has no time to stay, and one that comes just after boot has no level
    /// before it. So the request or job that was growing at the end is asked too.
    pub(super) fn judge_kill(&mut self, process: &RecordedProcess) {
        let has_step = self.lives.last().is_some_and(|life| !life.steps.is_empty());
        if let Some(culprit) = self.fatal_run(process) {
            let rise = units::bytes(culprit.bytes);
            self.conclude(
                Kind::Bloat,
                format!("memory rose by {rise} during one request or job, which never ended"),
            );
            self.culprits.retain(|it| it.moments.1 < culprit.moments.0);
            self.culprits.insert(0, culprit);
        } else if has_step && self.kind == Kind::Unknown {
            self.conclude(Kind::Bloat, "memory jumped at the very end".to_owned());
        } else if self.kind == Kind::Healthy {
            let reason = "its memory was level when last measured, so the cause may be another process, a sudden jump, or not memory at all";
            self.conclude(Kind::Unknown, reason.to_owned());
        }
    }

    fn fatal_run(&self, process: &RecordedProcess) -> Option<Culprit> {
        let (life, surges) = (self.lives.last()?, last_surges(process));
        let work = culprit::busiest_work(&surges)?;
        let own = Vec::from_iter(surges.into_iter().filter(|it| it.work.as_ref() == Some(&work)));
        let (bytes, rss) = (own.first()?.run_grew_bytes, process.last_rss()?);
        let is_fatal = bytes as f64 >= ONE_RUN_SHARE * rss as f64
            && is_big_step(rss.saturating_sub(bytes) as f64, bytes as f64);
        // A run that has ended was charged with its growth, and is an ordinary step.
        let has_ended = process
            .work
            .units
            .iter()
            .filter(|it| it.name == work)
            .any(|it| it.step.is_some_and(|step| step.time_ms >= own[0].time_ms));
        let began = own.last()?.time_ms as f64 / 1e3 - life.origin?;
        (is_fatal && !has_ended).then(|| Culprit {
            bytes,
            outcome: Outcome::Stayed,
            moments: (began.clamp(0.0, life.span), life.span),
            has_clock: true,
            time: life.origin.map(|origin| origin + life.span),
            work: Some((work, None)),
            line: None,
        })
    }
}
