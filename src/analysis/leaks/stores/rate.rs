//! Works out how fast a suspect grows, in bytes per hour and per request or job. It needs a
//! recording, whose log has the time of each dump and the count of requests and jobs.

use std::path::Path;

use crate::analysis::leaks::{Finding, Suspect};
use crate::memory_log::Sample;
use crate::recording::{self, RecordedProcess};

/// A stretch of a recording that ends at a dump.
#[derive(Clone, Debug)]
pub struct Period {
    pub seconds: f64,
    /// How many units of work ran in it, and the kind that most of them are, such as `request`.
    pub work: Option<(u64, String)>,
}

/// How fast a suspect grows.
#[derive(Clone, Debug)]
pub struct Rate {
    pub bytes_per_hour: u64,
    /// The bytes for each request or job, and the kind of those. Only the ones in which stores were
    /// seen are counted, or all if that is unknown.
    pub bytes_per_unit: Option<(u64, String)>,
}

/// The log's sample at the dump with this path, if the dump belongs to a recording.
fn sample_at<'a>(process: &'a RecordedProcess, dump: &str) -> Option<&'a Sample> {
    recording::process_of(Path::new(dump)).and(process.sample_at(Path::new(dump)))
}

impl Period {
    /// The period from the first of `dumps` to the last. `None` for one dump.
    pub fn of(process: &RecordedProcess, dumps: &[String]) -> Option<Self> {
        let [first, .., last] = dumps else { return None };
        Self::between(process, sample_at(process, first)?, sample_at(process, last)?, |_| true)
    }

    /// The period between two samples, counting only the requests and jobs whose name `is_wanted`.
    /// `last` must be a dump's sample. If `first` is not, they are counted from the start of the
    /// process.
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
        // Without sizes from several dumps, all of the suspect is spread over the time since its
        // oldest member was born.
        let (bytes, first) = by_sizes(suspect, process, dumps).or_else(|| {
            let born = u64::from(suspect.survivors.as_ref()?.first_generation);
            let first = process.samples().iter().find(|it| it.collections >= Some(born))?;
            Some((suspect.retained.bytes, Sample { dump: None, ..*first }))
        })?;
        let stores =
            |name: &str| suspect.work.is_empty() || suspect.work.iter().any(|it| it.0 == name);
        let period = Period::between(process, &first, sample_at(process, dumps.last()?)?, stores)?;
        // If a watch saw stores and none was in a request or job, as in a timer thread, a rate per
        // request would mislead.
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

/// The bytes that the suspect gained since the last dump in which it was smallest, and the log's
/// sample at that dump.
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
