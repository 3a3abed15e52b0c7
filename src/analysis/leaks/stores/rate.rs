//! Growth by the hour and by the request or job, from a recording's clock and its count of work.

use std::path::Path;

use crate::analysis::leaks::{Finding, Suspect};
use crate::memory_log::Sample;
use crate::recording::{self, RecordedProcess};

/// From the first dump that was compared to the last.
#[derive(Clone, Debug)]
pub struct Period {
    pub seconds: f64,
    /// How many units of work ran, and their kind.
    pub work: Option<(u64, String)>,
}

#[derive(Clone, Debug)]
pub struct Rate {
    pub bytes_per_hour: u64,
    /// For each unit of the work that stores, or of all work if that is unknown; and their kind.
    pub bytes_per_unit: Option<(u64, String)>,
}

fn sample_at<'a>(process: &'a RecordedProcess, dump: &str) -> Option<&'a Sample> {
    recording::process_of(Path::new(dump)).and(process.sample_at(Path::new(dump)))
}

impl Period {
    pub fn of(process: &RecordedProcess, dumps: &[String]) -> Option<Self> {
        let [first, .., last] = dumps else { return None };
        Self::between(process, sample_at(process, first)?, sample_at(process, last)?, |_| true)
    }

    /// `last` is of a dump. If `first` is not, work is counted from the start.
    fn between(
        process: &RecordedProcess,
        first: &Sample,
        last: &Sample,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let work = process.work.runs_between((first.dump, last.dump?), is_wanted);
        let seconds = Some(last.seconds? - first.seconds?).filter(|&it| it > 0.0)?;
        Some(Self { seconds, work: work.map(|(runs, kind)| (runs, kind.to_owned())) })
    }
}

impl Rate {
    /// `None` for a holder that is not known to go on growing, such as one that was built once.
    pub fn of(suspect: &Suspect, process: &RecordedProcess, dumps: &[String]) -> Option<Self> {
        if !matches!(suspect.finding, Finding::Grows(_)) {
            return None;
        }
        let (bytes, first) = by_sizes(suspect, process, dumps).or_else(|| {
            let born = u64::from(suspect.survivors.as_ref()?.first_generation);
            let first = process.samples().iter().find(|it| it.collections >= Some(born))?;
            Some((suspect.retained.bytes, Sample { dump: None, ..*first }))
        })?;
        let stores =
            |name: &str| suspect.work.is_empty() || suspect.work.iter().any(|it| it.0 == name);
        let period = Period::between(process, &first, sample_at(process, dumps.last()?)?, stores)?;
        // Stores that were seen outside all work are not the doing of requests.
        let is_in_work =
            !suspect.work.is_empty() || suspect.stores.iter().all(|it| it.backtrace.is_empty());
        Some(Self {
            bytes_per_hour: (3_600.0 * bytes as f64 / period.seconds) as u64,
            bytes_per_unit: period
                .work
                .filter(|_| is_in_work)
                .map(|(runs, kind)| (bytes / runs, kind)),
        })
    }
}

/// What it gained since the last dump in which it was smallest, and the sample of that dump.
fn by_sizes(
    suspect: &Suspect,
    process: &RecordedProcess,
    dumps: &[String],
) -> Option<(u64, Sample)> {
    let (at, least) = suspect.sizes.iter().enumerate().rev().min_by_key(|it| it.1)?;
    let gain = Some(suspect.sizes.last()? - least).filter(|&gain| gain > 0)?;
    let by_entries = suspect.entry_bytes.map(|each| each.saturating_mul(gain));
    let bytes =
        if suspect.entries.is_none() { gain } else { by_entries.unwrap_or(suspect.retained.bytes) };
    Some((bytes, *sample_at(process, dumps.get(at)?)?))
}
