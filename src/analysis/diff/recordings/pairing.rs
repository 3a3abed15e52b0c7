//! Chooses which processes of two recordings to compare.
//!
//! Processes that do the same job have the same *role*, which is told from their titles. A worker
//! is compared with a worker of the same role, and with a master or a process of another role only
//! if there is no choice.

use std::collections::BTreeSet;

use super::runs_of;
use crate::analysis::judged_recording::JudgedProcess;
use crate::recording::RecordedProcess;
use crate::util::order::Ordered;

/// A current process that may be chosen.
pub struct Candidate<'a> {
    pub process: &'a RecordedProcess,
    pub role: Role,
    pub is_supervisor: bool,
}

/// The job that a process does. It is equal for all the workers of one server, also across
/// releases.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Role {
    is_forked: bool,
    /// The process's title without the parts that vary; see [`stable_title`].
    title: String,
}

/// The processes of one recording that have the chosen role.
pub struct Peers<'a> {
    pub role: Role,
    /// All of those processes. There is at least one.
    pub all: Vec<&'a RecordedProcess>,
    /// The one whose RSS and dump are compared.
    pub typical: &'a RecordedProcess,
    /// The biggest process of each other role, apart from masters. These are reported as left out.
    pub others: Vec<&'a RecordedProcess>,
}

impl<'a> Candidate<'a> {
    pub fn of(judged: &'a JudgedProcess) -> Self {
        let process = &judged.recorded;
        Self { process, role: Role::of(process), is_supervisor: judged.diagnosis.is_supervisor }
    }
}

impl Role {
    pub fn of(process: &RecordedProcess) -> Self {
        let description = &process.description;
        Self { is_forked: description.is_forked, title: stable_title(&description.title) }
    }
}

/// A title without what differs between workers and releases: numbers, directories, and all from
/// the first bracket on. `puma: cluster worker 0: 118 [shop]` gives `puma cluster worker`.
fn stable_title(title: &str) -> String {
    let start = title.split(['[', '(']).next().unwrap_or_default();
    let names = start.split_whitespace().filter_map(|word| word.rsplit('/').next());
    let words = names.flat_map(|name| name.split(|it: char| !it.is_alphabetic()));
    Vec::from_iter(words.filter(|it| !it.is_empty())).join(" ")
}

/// Chooses a role, and returns the processes of each side that have it. If the sides share no main
/// role, each gets its own.
///
/// Each side has at least one candidate. `is_named` says that the user named that side's only
/// process. It may be a master, and the other side is then searched for its role, masters included.
pub fn pair(sides: [Vec<Candidate<'_>>; 2], is_named: [bool; 2]) -> [Peers<'_>; 2] {
    let eligible = [0, 1].map(|side| {
        let mut eligible = Vec::from_iter(&sides[side]);
        let named = sides[1 - side].first().filter(|_| is_named[1 - side]);
        prefer(&mut eligible, |it| named.is_some_and(|named| named.role == it.role));
        prefer(&mut eligible, |it| !it.is_supervisor);
        eligible
    });
    // A side's main role is one that ran requests or jobs, and of those the one with the biggest
    // process.
    let weight = |it: &Candidate<'_>| (runs_of(it.process) > 0, it.process.peak_rss());
    let main_roles = eligible
        .each_ref()
        .map(|side| side.iter().max_by_key(|it| (weight(it), &it.role)).map(|it| &it.role));
    let roles = eligible.each_ref().map(|side| BTreeSet::from_iter(side.iter().map(|it| &it.role)));
    // The shared role must be the main one of a side. Otherwise a helper that both happen to run
    // would stand for two different servers.
    let shared =
        main_roles.into_iter().flatten().rfind(|it| roles.iter().all(|side| side.contains(it)));
    [0, 1].map(|side| {
        let role = shared.or(main_roles[side]).expect("a judged recording has a current process");
        Peers::of(role, &eligible[side])
    })
}

impl<'a> Peers<'a> {
    fn of(role: &Role, candidates: &[&Candidate<'a>]) -> Self {
        let (alike, mut others): (Vec<&Candidate<'a>>, Vec<_>) =
            candidates.iter().partition(|it| it.role == *role);
        others.order_by_key(|it| {
            (&it.role, std::cmp::Reverse(it.process.peak_rss()), &it.process.path)
        });
        others.dedup_by_key(|it| it.role.clone());
        let all = Vec::from_iter(alike.iter().map(|it| it.process));
        let others = others.iter().map(|it| it.process).collect();
        Self { role: role.clone(), typical: typical(all.clone()), all, others }
    }
}

/// The process that stands for its peers: the median by RSS. The biggest would not be fair, since
/// the biggest of many workers tends to be bigger than the biggest of few.
fn typical(mut peers: Vec<&RecordedProcess>) -> &RecordedProcess {
    // A worker that has just replaced another has not reached its size yet.
    let longest_ms = peers.iter().map(|it| it.lived_ms()).max().unwrap_or(0);
    prefer(&mut peers, |it| !it.is_outline);
    prefer(&mut peers, |it| runs_of(it) > 0);
    prefer(&mut peers, |it| it.lived_ms() >= longest_ms / 2);
    prefer(&mut peers, |it| !it.dumps.is_empty());
    peers.order_by_key(|it| (it.last_rss(), &it.path));
    peers[peers.len() / 2]
}

/// Keeps only the better items, if there are any.
fn prefer<T>(items: &mut Vec<T>, is_better: impl Fn(&T) -> bool) {
    if items.iter().any(&is_better) {
        items.retain(is_better);
    }
}
