//! What a recording's log adds to its dumps: how long each generation was, and what kept rising.

use crate::analysis::course::{self, Course, RSS_NOISE, SLOT_NOISE};
use crate::analysis::leaks::facts::LogFacts;
use crate::memory_log::Sample;

/// `None` if the log does not know the application's work.
pub fn facts(log: &[Sample]) -> Option<LogFacts> {
    let start = log.first()?.work?;
    // By work and not by the hour, so that a quiet night does not look like the end of growth.
    let by_work: Vec<(f64, Sample)> =
        log.iter().filter_map(|it| Some((it.work?.saturating_sub(start) as f64, *it))).collect();
    let span = by_work.last()?.0;
    let (survivors, are_certain) = course::survivors(&by_work);
    let rss: Vec<_> =
        by_work.iter().filter_map(|(at, it)| Some((*at, it.rss_bytes? as f64))).collect();
    let mut work: Vec<(u32, u64)> =
        log.iter().filter_map(|it| Some((it.collections?.try_into().ok()?, it.work?))).collect();
    work.dedup_by(|next, kept| next.0 <= kept.0 || next.1 < kept.1);
    Some(LogFacts {
        work,
        rising_objects: Course::of(&survivors, span, SLOT_NOISE)
            .and_then(|it| it.rise())
            .filter(|_| are_certain),
        rising_rss: Course::of(&rss, span, RSS_NOISE).and_then(|it| it.rise()),
    })
}
