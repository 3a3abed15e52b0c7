//! What was measured of one life of a process, as plain data without any judgement. `measure` fills
//! it in, and `outline` and `rules` read it. Because the rules see nothing else, a test can make up
//! a process by writing its facts.

use super::parts::Parts;
use crate::analysis::curve::Point;
use crate::analysis::leaks::Verdict;

/// The measurements of one life.
///
/// A *moment* is a position in the life: the seconds since its first sample if the log has a clock,
/// and otherwise the index of a sample. Each curve is a list of `(moment, value)` points, oldest
/// first, and is empty if the input lacks that figure.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    /// The number of samples in the log.
    pub samples: usize,
    /// Whether moments are seconds, as opposed to indices of samples.
    pub has_clock: bool,
    /// The length of the life, which is the moment of its last sample.
    pub span: f64,
    /// How long the process had run before its first sample. This is 0 unless the recorder attached
    /// to a running process.
    pub unrecorded_seconds: f64,
    /// The size of the process in bytes: RSS plus swap, less mapped files where the log has those.
    pub memory: Vec<Point>,
    /// The number of objects that garbage collections found alive.
    pub survivors: Vec<Point>,
    /// Whether `survivors` can be trusted. A minor collection counts old garbage as alive, so a
    /// rise needs full collections to confirm it. It is also true if the log does not tell the two
    /// kinds apart, since nothing better can then be known.
    pub are_survivors_certain: bool,
    /// The number of empty slots in Ruby's heap.
    pub free_slots: Vec<Point>,

    // Only a recording has the remaining fields, apart from `is_log_damaged`.
    /// The number of source files that the process had loaded.
    pub loaded_files: Vec<Point>,
    /// The number of objects that the application had allocated so far. It serves as a clock that
    /// stops while the process is idle.
    pub work: Vec<Point>,
    /// The bytes of YJIT's code and data.
    pub jit: Vec<Point>,
    /// For a forked process, the bytes that it shared with its parent at first and no longer does.
    pub unshared: Vec<Point>,
    /// What RSS consisted of at each dump, oldest first.
    pub ledgers: Vec<Ledger>,
    /// The garbage collections that the recorder forced, oldest first.
    pub forced_collections: Vec<ForcedCollection>,
    /// What `leaks` concluded from the dumps. `None` if no dump was judged.
    pub dumps: Option<DumpVerdict>,
    /// The highest point of memory that the allocation sampler saw.
    pub sampled_peak: Option<SampledPeak>,
    /// The bytes that C libraries still held after a full collection, as a running total by the
    /// moment of their allocation. The curve comes from the sampler, and begins after the warm-up.
    pub sampled_c_memory: Vec<Point>,
    /// The single run of a request or job under which memory rose most.
    pub heaviest_run: Option<Run>,
    /// The run that was still making memory rise when the process was killed.
    pub fatal_run: Option<Run>,
    /// For a process that forks for each job, as Resque does, the forks that grew a lot. The
    /// biggest comes first.
    pub heavy_forks: Vec<Run>,
    /// Whether the process was killed without warning, as by the OOM killer.
    pub was_killed: bool,
    /// Whether so much of the log is unreadable or missing that it could hide growth.
    pub is_log_damaged: bool,
}

/// What RSS consisted of at one dump. Comparing ledgers shows which part of memory grew.
#[derive(Clone, Debug)]
pub struct Ledger {
    pub moment: f64,
    pub parts: Parts,
    /// Whether malloc could be asked how much it has in use and how much is free. If not, both are
    /// counted in [`Part::Other`](super::Part::Other).
    pub knows_malloc: bool,
}

/// A garbage collection that the recorder forced, and that Ruby would not have run at that moment.
#[derive(Clone, Copy, Debug)]
pub struct ForcedCollection {
    pub moment: f64,
    /// How many more bytes it freed than Ruby knew its garbage to hold. That is C memory which dead
    /// objects owned without reporting it, such as the pixels of an image.
    pub unreported_bytes: u64,
    /// Whether Ruby had run a collection of its own since the previous forced one.
    pub follows_own: bool,
}

/// The figures that the rules need from the verdict of `leaks` on the dumps.
#[derive(Clone, Debug, Default)]
pub struct DumpVerdict {
    pub verdict: Verdict,
    /// Whether the dumps could show growth at all. One dump without tracing cannot.
    pub can_show_growth: bool,
    /// Whether the process did enough work for the dumps to be judged.
    pub has_worked: bool,
    /// The retained bytes of each suspect, and its growth in bytes an hour if that is known. The
    /// suspects are the leaks, or if there is none, the holders that may be leaks.
    pub suspects: Vec<(u64, Option<u64>)>,
    /// The bytes that all suspects retain together.
    pub suspect_bytes: u64,
    /// The bytes of all live objects in the last dump.
    pub live_bytes: u64,
    /// The size of the table in which Ruby's allocation tracing keeps each object's file and line.
    pub tracer_bytes: u64,
}

/// The point at which the sampler found the most live memory.
#[derive(Clone, Copy, Debug)]
pub struct SampledPeak {
    pub moment: f64,
    /// The highest RSS until then, less mapped files. It can exceed every point of
    /// [`Facts::memory`], because a peak can fall between two samples.
    pub highest_bytes: f64,
    /// How many of the bytes that were live at the peak had been freed by the end.
    pub freed_bytes: f64,
}

/// One run of a request or job.
#[derive(Clone, Debug)]
pub struct Run {
    /// How much memory rose during it.
    pub bytes: u64,
    /// The moments at which it began and ended. Both are the end if the beginning is not known.
    pub moments: (f64, f64),
    /// The name of the request or job, such as `ExportJob`.
    pub work: Option<String>,
}
