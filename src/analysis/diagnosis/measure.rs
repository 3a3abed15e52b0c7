//! The first stage of a diagnosis: measures [`Facts`] from a log's samples, and from whatever else
//! a recording has of the process. `kill` and `sampled` supply the facts on their subjects.

use super::clock::{moment_of, moments, series};
use super::facts::{DumpVerdict, Facts, ForcedCollection, Ledger, Run};
use super::parts::{Measured, Parts, SLOT_BYTES};
use super::{kill, sampled};
use crate::analysis::curve::{self, Point};
use crate::analysis::leaks::{Doubt, Leaks};
use crate::memory_log::Sample;
use crate::recording::{Account, Ending, RecordedProcess, is_heavy_fork};

impl Facts {
    /// The facts that any log can give.
    pub fn of_samples(samples: &[Sample]) -> Self {
        let (timed, has_clock) = moments(samples);
        let (survivors, are_survivors_certain) = curve::survivors(&timed);
        Self {
            samples: samples.len(),
            has_clock,
            span: timed.last().map_or(0.0, |it| it.0),
            memory: series(&timed, Sample::own_bytes),
            survivors,
            are_survivors_certain,
            free_slots: series(&timed, |it| it.free_slots),
            loaded_files: series(&timed, |it| Some(it.loaded_files).filter(|&it| it > 0)),
            work: series(&timed, |it| it.work),
            jit: series(&timed, |it| Some(it.jit_bytes).filter(|&it| it > 0)),
            ..Self::default()
        }
    }

    /// The facts of a recorded process. `dumps` is the verdict on its dumps, if they were judged.
    pub fn of_recorded(process: &RecordedProcess, dumps: Option<DumpVerdict>) -> Self {
        let timed = moments(process.samples()).0;
        let accounts = process.account.iter().flat_map(|it| it.earlier.iter().chain([it]));
        Self {
            unshared: if process.description.is_forked { unshared(&timed) } else { Vec::new() },
            ledgers: accounts
                .filter_map(|it| ledger(process, it, dumps.as_ref(), &timed))
                .collect(),
            forced_collections: forced_collections(&timed),
            dumps,
            unrecorded_seconds: process.unrecorded_seconds(),
            sampled_peak: sampled::peak_of(process),
            sampled_c_memory: sampled::c_memory_of(process).unwrap_or_default(),
            heaviest_run: heaviest_run(process),
            fatal_run: process.was_killed().then(|| kill::fatal_run(process)).flatten(),
            heavy_forks: heavy_forks(process),
            was_killed: process.was_killed(),
            is_log_damaged: process.log.reading.is_damaged()
                || process.description.ending == Some(Ending::Unknown),
            ..Self::of_samples(process.samples())
        }
    }
}

impl DumpVerdict {
    pub fn of(leaks: &Leaks) -> Self {
        let suspects = leaks.suspects().iter();
        Self {
            verdict: leaks.verdict,
            can_show_growth: leaks.dumps.len() > 1 || !leaks.suspects().is_empty(),
            has_worked: leaks.doubt != Some(Doubt::NoWork),
            suspects: suspects
                .map(|it| (it.retained.bytes, it.rate.as_ref().map(|rate| rate.bytes_per_hour)))
                .collect(),
            suspect_bytes: leaks.suspect_bytes,
            live_bytes: leaks.live_bytes.last().copied().unwrap_or(0),
            tracer_bytes: leaks.left_out.tracer,
        }
    }
}

/// Divides the RSS of `sample` into parts. `account` is what Ruby and malloc reported at a dump,
/// which was taken at that sample or before it.
pub fn parts_at(
    process: &RecordedProcess,
    sample: &Sample,
    account: Option<&Account>,
    dumps: Option<&DumpVerdict>,
) -> Parts {
    let samples = process.samples();
    let then = account.and_then(|account| samples.iter().find(|it| it.dump == Some(account.dump)));
    let until_then = samples.iter().take_while(|it| it.seconds <= sample.seconds);
    let ruby = &process.description.ruby;
    let measured = Measured {
        account,
        live_slots: then.unwrap_or(sample).live_slots.unwrap_or(0),
        tracer_table_bytes: dumps.map_or(0, |it| it.tracer_bytes),
        live_bytes: dumps.map(|it| it.live_bytes),
        most_huge_page_bytes: until_then.map(|it| it.huge_page_bytes).max().unwrap_or(0),
        are_pages_from_malloc: ruby.starts_with("2.") || ruby.starts_with("3.0"),
    };
    Parts::of(sample, &measured)
}

/// The parts of RSS at the dump that `account` belongs to. `None` if the log has no sample with RSS
/// for that dump.
fn ledger(
    process: &RecordedProcess,
    account: &Account,
    dumps: Option<&DumpVerdict>,
    timed: &[(f64, &Sample)],
) -> Option<Ledger> {
    let &(moment, sample) = timed.iter().find(|it| it.1.dump == Some(account.dump))?;
    sample.rss_bytes.map(|_| Ledger {
        moment,
        parts: parts_at(process, sample, Some(account), dumps),
        knows_malloc: account.trimmed_bytes.is_some(),
    })
}

/// The curve of how much less memory the process shares with others than it did at first.
fn unshared(timed: &[(f64, &Sample)]) -> Vec<Point> {
    let shared = series(timed, |it| {
        Some(it.rss_bytes?.saturating_sub(it.private_bytes)).filter(|_| it.private_bytes > 0)
    });
    shared.iter().map(|&(at, bytes)| (at, (shared[0].1 - bytes).max(0.0))).collect()
}

/// How many collections Ruby had run of its own accord by then.
fn rubys_collections(sample: &Sample) -> Option<u64> {
    Some(sample.collections?.saturating_sub(sample.forced_collections?))
}

/// Finds the collections that the recorder forced, and how much unreported memory each freed.
fn forced_collections(timed: &[(f64, &Sample)]) -> Vec<ForcedCollection> {
    let (mut found, mut rubys_before) = (Vec::new(), None);
    for pair in timed.windows(2) {
        let (before, (moment, after)) = (pair[0].1, pair[1]);
        if after.forced_collections <= before.forced_collections {
            continue;
        }
        let fall = |value: fn(&Sample) -> Option<u64>| {
            value(before).zip(value(after)).map_or(0, |(from, to)| from.saturating_sub(to))
        };
        // Ruby knew of the freed slots, and at most of all that it had taken from malloc since its
        // last full collection.
        let known = SLOT_BYTES.saturating_mul(fall(|it| it.live_slots));
        let known = known.saturating_add(before.malloc_increase_bytes);
        found.push(ForcedCollection {
            moment,
            unreported_bytes: fall(Sample::own_bytes).saturating_sub(known),
            follows_own: rubys_collections(after) != rubys_before,
        });
        rubys_before = rubys_collections(after);
    }
    found
}

/// The run of a request or job that accounts for the biggest rise of memory.
fn heaviest_run(process: &RecordedProcess) -> Option<Run> {
    let steps = process.work.units.iter().filter_map(|unit| Some((unit, unit.step?)));
    let (unit, step) = steps.max_by_key(|it| it.1.own_bytes())?;
    let end = moment_of(process, step.time_ms);
    Some(Run { bytes: step.own_bytes(), moments: (end, end), work: Some(unit.name.clone()) })
}

/// The forks for single jobs that grew a lot beyond what they inherited, the biggest first.
fn heavy_forks(process: &RecordedProcess) -> Vec<Run> {
    let forks = process.work.forks.heaviest.iter();
    forks
        .filter(|it| is_heavy_fork(it.peak_rss_bytes.saturating_sub(it.grew_bytes), it.grew_bytes))
        .map(|fork| {
            let end = moment_of(process, fork.time_ms);
            Run { bytes: fork.grew_bytes, moments: (end, end), work: fork.work.clone() }
        })
        .collect()
}
