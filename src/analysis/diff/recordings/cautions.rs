//! Finds the *cautions* of a comparison: ways in which two recorded processes differ apart from
//! their code, and data that one of them lacks. A process that ran ten times as long, for example,
//! can be bigger without any change to the program.

use super::pairing::Peers;
use super::{age_seconds, runs_of};
use crate::analysis::diff::holdings::Holdings;
use crate::analysis::thresholds::{NOTABLE, UNLIKE, UNLIKE_SECONDS};
use crate::recording::RecordedProcess;

/// A reason to distrust the comparison. A `side` is 0 for before and 1 for after. The figures that
/// a message needs are in [`super::Side`] unless they are given here.
#[derive(Debug, PartialEq)]
pub enum Caution {
    /// The recordings have no processes that do the same job.
    Role,
    /// The versions of Ruby differ.
    Ruby,
    /// The two use different mallocs.
    Allocator,
    /// One ran for far longer than the other.
    Age,
    /// One ran far more requests or jobs than the other.
    Work,
    /// Only this side had allocation tracing on, which takes memory of its own.
    Tracing { side: usize },
    /// This side was killed, so its memory was measured in the middle of its work.
    Killed { side: usize },
    /// This side's log has no RSS.
    NoRss { side: usize },
    /// This side has no dump. `problem` says why its last one was skipped.
    NoDump { side: usize, problem: Option<String> },
    /// This side's RSS has changed a lot since its last dump, when it was `rss_bytes`.
    OldDump { side: usize, rss_bytes: u64 },
    /// This side has processes with other jobs, which were not compared. Each is given by its
    /// directory and title.
    LeftOut { side: usize, processes: Vec<String> },
}

impl Caution {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Role => "role",
            Self::Ruby => "ruby",
            Self::Allocator => "allocator",
            Self::Age => "age",
            Self::Work => "work",
            Self::Tracing { .. } => "tracing",
            Self::Killed { .. } => "killed",
            Self::NoRss { .. } => "no_rss",
            Self::NoDump { .. } => "no_dump",
            Self::OldDump { .. } => "old_dump",
            Self::LeftOut { .. } => "left_out",
        }
    }
}

/// All the cautions for comparing the typical processes of `peers`.
pub fn find(peers: &[Peers<'_>; 2], holdings: Option<[&Holdings; 2]>) -> Vec<Caution> {
    let processes = peers.each_ref().map(|it| it.typical);
    let [before, after] = processes;
    let (ages, runs) = (processes.map(age_seconds), processes.map(|it| runs_of(it) as f64));
    let accounts = before.account.as_ref().zip(after.account.as_ref());
    let differences = [
        (peers[0].role != peers[1].role, Caution::Role),
        (before.description.ruby != after.description.ruby, Caution::Ruby),
        (accounts.is_some_and(|(one, other)| one.allocator != other.allocator), Caution::Allocator),
        (are_unlike(ages) && (ages[0] - ages[1]).abs() >= UNLIKE_SECONDS, Caution::Age),
        (are_unlike(runs), Caution::Work),
    ];
    let mut cautions = Vec::from_iter(differences.into_iter().filter(|it| it.0).map(|it| it.1));
    for side in [0, 1] {
        if holdings.is_some_and(|it| it[side].is_traced && !it[1 - side].is_traced) {
            cautions.push(Caution::Tracing { side });
        }
        cautions.extend(of_one_side(side, &peers[side]));
    }
    cautions
}

fn are_unlike([one, other]: [f64; 2]) -> bool {
    one.max(other) > UNLIKE * one.min(other)
}

fn of_one_side(side: usize, peers: &Peers<'_>) -> impl Iterator<Item = Caution> {
    let process = peers.typical;
    let problem = process.description.missed_dumps.last().map(|it| it.problem.clone());
    let others = peers.others.iter();
    let processes = Vec::from_iter(
        others.map(|it| format!("{} ({})", it.path.display(), it.description.title)),
    );
    let cautions = [
        process.was_killed().then_some(Caution::Killed { side }),
        process.last_rss().is_none().then_some(Caution::NoRss { side }),
        process.dumps.is_empty().then_some(Caution::NoDump { side, problem }),
        rss_at_old_dump(process).map(|rss_bytes| Caution::OldDump { side, rss_bytes }),
        (!processes.is_empty()).then_some(Caution::LeftOut { side, processes }),
    ];
    cautions.into_iter().flatten()
}

/// RSS at the last dump, if it is far from that at the end.
fn rss_at_old_dump(process: &RecordedProcess) -> Option<u64> {
    let then = process.sample_at(process.dumps.last()?)?.rss_bytes?;
    NOTABLE.is_exceeded(then as f64, process.last_rss()? as f64).then_some(then)
}
