//! Reads what a recording's log adds to its dumps: how much work each generation had, whether live
//! objects or RSS kept rising, and when each dump was taken.

use std::path::Path;

use crate::analysis::curve::{self, Course};
use crate::analysis::leaks::facts::{DumpFacts, LogFacts};
use crate::analysis::thresholds::{RSS_NOISE, SLOT_NOISE};
use crate::memory_log::Sample;
use crate::recording::{self, RecordedProcess};

/// `None` if the log does not count the application's work. `boot_end` is a generation.
pub fn facts(process: &RecordedProcess, boot_end: Option<u32>) -> Option<LogFacts> {
    let log = process.samples();
    let booted = after_boot(log, boot_end);
    let start = booted.first()?.work?;
    // Time is counted in work and not in hours, so that a quiet night does not look like the end of
    // growth.
    let by_work: Vec<(f64, &Sample)> =
        booted.iter().filter_map(|it| Some((it.work?.saturating_sub(start) as f64, it))).collect();
    let span = by_work.last()?.0;
    let (survivors, are_certain) = curve::survivors(&by_work);
    let rss: Vec<_> =
        by_work.iter().filter_map(|(at, it)| Some((*at, it.own_bytes()? as f64))).collect();
    let last_dump = log.iter().rev().find_map(|it| it.dump);
    Some(LogFacts {
        work: work_by_generation(log),
        visit: Some((process.unrecorded_seconds(), process.lived_ms() as f64 / 1e3))
            .filter(|it| it.0 > 0.0),
        rising_objects: Course::of(&survivors, span, SLOT_NOISE)
            .and_then(|it| it.rise())
            .filter(|_| are_certain),
        swelling: last_dump.and_then(|last| curve::swelling(log, last)),
        rising_rss: Course::of(&rss, span, RSS_NOISE)
            .and_then(|it| it.rise())
            .filter(|&rise| !may_be_warm_up(process, rise)),
    })
}

/// The work that was done at the first sample of each generation. Samples that run backwards are
/// dropped.
fn work_by_generation(log: &[Sample]) -> Vec<(u32, u64)> {
    let mut work: Vec<(u32, u64)> =
        log.iter().filter_map(|it| Some((it.collections?.try_into().ok()?, it.work?))).collect();
    work.dedup_by(|next, kept| next.0 <= kept.0 || next.1 < kept.1);
    work
}

/// Whether the process is a young application, whose warm-up can explain this rise of RSS.
fn may_be_warm_up(process: &RecordedProcess, (from, to): (u64, u64)) -> bool {
    let log = process.samples();
    let Some((first, last)) = log.first().zip(log.last()) else { return false };
    let Some((start, end)) = first.seconds.zip(last.seconds) else { return false };
    curve::is_young_application(process.unrecorded_seconds() + end - start, last.loaded_files)
        && curve::is_within_warm_up(from as f64, (to - from) as f64)
}

/// Fills in when the dump at `path` was taken and how many requests and jobs had run by then, if it
/// is one of the process's dumps.
pub fn add_time_and_runs(dump: &mut DumpFacts, path: &str, process: &RecordedProcess) {
    let sample = recording::process_of(Path::new(path)).and(process.sample_at(Path::new(path)));
    dump.seconds = sample.and_then(|it| it.seconds);
    let runs = sample.and_then(|it| process.work.runs_between((None, it.dump?), |_| true));
    dump.runs = runs.map(|(runs, _)| runs);
}

/// The samples since boot ended. In a process that is mostly idle, boot is most of the work, and
/// would pass for steady growth.
///
/// They begin after the generation `boot_end`. If there are three dumps or more, they also begin no
/// earlier than the first.
fn after_boot(log: &[Sample], boot_end: Option<u32>) -> &[Sample] {
    let dumps = Vec::from_iter((0..log.len()).filter(|&index| log[index].dump.is_some()));
    let by_dumps = (dumps.len() > 2).then(|| dumps[0]);
    let by_ages = log.iter().position(|it| it.collections > boot_end.map(u64::from));
    &log[by_dumps.max(by_ages).unwrap_or(0)..]
}
