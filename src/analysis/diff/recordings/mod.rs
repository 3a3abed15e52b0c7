//! Answers `heapscope diff` on two recordings, such as one before an upgrade and one after it.
//!
//! `pairing` chooses one process of each that does the same job. This file compares their RSS part
//! by part, and has `owners` compare their last dumps. `work` compares what their requests and jobs
//! allocate. `cautions` lists what else differs between the two, since that can explain a change as
//! well as the code can.

mod cautions;
mod pairing;
#[cfg(test)]
mod tests;
mod work;

use std::path::Path;

pub use cautions::Caution;
pub use work::{Runs, WorkChange, WorkDiff};

use super::holdings::Holdings;
use super::matching::Obstacle;
use super::owners::OwnerDiff;
use crate::analysis::diagnosis::{DumpVerdict, Part, Parts, Server, notable_peak, parts_at};
use crate::analysis::judged_recording::JudgedRecording;
use crate::analysis::thresholds::RSS_CHANGE_NOISE;
use crate::analysis::top::Measure;
use crate::recording::{Lifetime, RecordedProcess};
use crate::util::error::Result;
use crate::util::order::Ordered;
use pairing::{Candidate, Peers};

/// The differences between two recordings. Every array of two in here is before and after.
pub struct RecordingDiff {
    pub sides: [Side; 2],
    /// The change of RSS. `None` unless both processes logged theirs.
    pub rss: Option<RssChange>,
    /// The change of what each gem and constant holds. `None` unless both processes have a dump.
    pub owners: Option<OwnerDiff>,
    pub work: WorkDiff,
    pub cautions: Vec<Caution>,
    pub notes: Vec<String>,
}

/// The process that stands for one recording.
pub struct Side {
    pub lifetime: Lifetime,
    pub ruby: String,
    /// The name of its malloc, if a dump recorded that.
    pub allocator: Option<String>,
    /// Its age at the end, including any time before the recorder attached.
    pub seconds: f64,
    /// How many requests, jobs and tests it ran.
    pub runs: u64,
    /// Its last RSS.
    pub rss_bytes: Option<u64>,
    pub peak_rss_bytes: Option<u64>,
    /// The path of its last dump.
    pub dump: Option<String>,
    /// How many processes do the same job, itself included.
    pub peers: usize,
    /// The least and the most that the last RSS of those processes was.
    pub peer_rss_bytes: Option<[u64; 2]>,
    /// What all processes of the recording's latest run took together, if there are several.
    pub server: Option<Server>,
}

/// The last RSS of the two processes, and what it consists of.
pub struct RssChange {
    pub bytes: [u64; 2],
    /// Whether the change is bigger than the usual difference between two runs of one program.
    pub is_notable: bool,
    /// The parts of each side's RSS, which add up to its `bytes`.
    pub parts: [Parts; 2],
    /// Whether the parts come from what Ruby and malloc reported at a dump. Otherwise they are
    /// rougher, and come from the log and the dump alone.
    pub is_from_accounts: bool,
}

impl RecordingDiff {
    /// Compares two recordings. `read` is called for the last dump of each chosen process, if both
    /// have one.
    pub fn of(
        recordings: [&JudgedRecording; 2],
        sort: Measure,
        mut read: impl FnMut(&Path) -> Result<Holdings>,
    ) -> Result<Self> {
        let candidates = recordings.map(|it| Vec::from_iter(it.current().map(Candidate::of)));
        let is_named = recordings.map(JudgedRecording::is_of_one_named_process);
        let peers = pairing::pair(candidates, is_named);
        let processes = peers.each_ref().map(|it| it.typical);
        let holdings = match processes.map(|it| it.dumps.last()) {
            [Some(before), Some(after)] => Some([read(before)?, read(after)?]),
            _ => None,
        };
        let holdings = holdings.as_ref().map(<[_; 2]>::each_ref);
        let obstacle = (!processes[0].is_same_as(processes[1])).then_some(Obstacle::OtherProcess);
        let owners = holdings.map(|it| OwnerDiff::of(it, obstacle, sort));
        let notes = recordings.iter().flat_map(|it| &it.notes);
        Ok(Self {
            sides: [0, 1].map(|side| Side::of(&peers[side], recordings[side])),
            rss: RssChange::of(processes, holdings),
            work: WorkDiff::of(peers.each_ref().map(|it| &it.all[..])),
            cautions: cautions::find(&peers, holdings),
            notes: notes.chain(owners.iter().flat_map(|it| &it.notes)).cloned().collect(),
            owners,
        })
    }
}

impl Side {
    /// Its highest RSS, if that is far enough above the last to be worth mentioning.
    pub fn notable_peak_bytes(&self) -> Option<u64> {
        notable_peak(self.peak_rss_bytes?, self.rss_bytes?)
    }
    fn of(peers: &Peers<'_>, recording: &JudgedRecording) -> Self {
        let process = peers.typical;
        let sizes = peers.all.iter().filter_map(|it| it.last_rss());
        Self {
            lifetime: process.lifetime(),
            ruby: process.description.ruby.clone(),
            allocator: process.account.as_ref().map(|it| it.allocator.clone()),
            seconds: age_seconds(process),
            runs: runs_of(process),
            rss_bytes: process.last_rss(),
            peak_rss_bytes: process.peak_rss(),
            dump: process.dumps.last().map(|it| it.display().to_string()),
            peers: peers.all.len(),
            peer_rss_bytes: sizes.clone().min().zip(sizes.max()).map(Into::into),
            server: Server::of(&Vec::from_iter(recording.current().map(|it| &it.recorded))),
        }
    }
}

fn age_seconds(process: &RecordedProcess) -> f64 {
    process.unrecorded_seconds() + process.lived_ms() as f64 / 1e3
}

fn runs_of(process: &RecordedProcess) -> u64 {
    process.work.units.iter().fold(0, |sum, it| sum.saturating_add(it.runs))
}

impl RssChange {
    /// Divides both sides into parts using only the kinds of data that both have. If only one had
    /// measured its C memory, all of that would look new.
    fn of(processes: [&RecordedProcess; 2], holdings: Option<[&Holdings; 2]>) -> Option<Self> {
        let is_from_accounts = processes.iter().all(|it| it.account.is_some());
        let parts_of = |side: usize| {
            let process = processes[side];
            let last = process.samples().iter().rfind(|it| it.rss_bytes.is_some())?;
            let account = process.account.as_ref().filter(|_| is_from_accounts);
            let dump = holdings.map(|it| DumpVerdict {
                live_bytes: it[side].live_bytes,
                tracer_bytes: it[side].tracer_bytes,
                ..DumpVerdict::default()
            });
            Some(parts_at(process, last, account, dump.as_ref()))
        };
        let bytes = [processes[0].last_rss()?, processes[1].last_rss()?];
        let is_notable = RSS_CHANGE_NOISE.is_exceeded(bytes[0] as f64, bytes[1] as f64);
        let mut parts = [parts_of(0)?, parts_of(1)?];
        if !parts.iter().all(Parts::knows_malloc) {
            parts = parts.map(Parts::without_malloc);
        }
        Some(Self { bytes, is_notable, parts, is_from_accounts })
    }

    /// Each part that either side has, with its bytes, in the order of `diagnose`.
    pub fn by_part(&self) -> Vec<(Part, [u64; 2])> {
        let mut kinds = Vec::from_iter(self.parts.iter().flat_map(|it| &it.0).map(|it| it.0));
        kinds.order_by_key(|&it| it as u8);
        kinds.dedup();
        kinds
            .into_iter()
            .map(|kind| (kind, self.parts.each_ref().map(|it| it.bytes(&[kind]))))
            .collect()
    }
}
