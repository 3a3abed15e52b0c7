//! Works out the two orders that `watcher` sends for a watch.
//!
//! 1. The *survey* lists the path to each object of each suspect. `agent/watch/holder_lookup.rb`
//!    finds those objects in the running process, and answers with [`Clues`], such as the names of
//!    the variables that hold them.
//! 2. The *plan* lists the lines of source that may store into each suspect, found by searching for
//!    those names. `agent/watch/watch.rb` watches those lines.

use std::time::Duration;

use super::protocol::{
    Clues, HolderClues, HolderPath, Order, PathStep, SurveyedHolder, VariableClue, WatchedLine,
};
use crate::analysis::leaks::{self, Growth, Suspect};
use crate::dump::Address;
use crate::graph::{Graph, is_collection_class};
use crate::recording::WatchedHolder;
use crate::ruby::{Candidate, Clue, Frame, Sources};

/// The limits for each holder: the lines in a plan, and the variables on its path that are searched
/// for.
const MOST_LINES: usize = 80;
const MOST_NAMES: usize = 6;

/// Spells an address as `Kernel#to_s` does, so that the agent can compare it as text.
fn spelled(address: Address) -> String {
    format!("{:#018x}", address.0)
}

/// The first order, which has the agent find these suspects' holders.
pub fn survey(suspects: &[&Suspect], graph: &Graph) -> Order {
    Order::Survey { holders: suspects.iter().map(|suspect| surveyed(suspect, graph)).collect() }
}

fn surveyed(suspect: &Suspect, graph: &Graph) -> SurveyedHolder {
    let (kind, link) = match &suspect.watch_target.growth {
        Growth::Collection => ("collection", None),
        Growth::Table => ("table", None),
        Growth::Chain(link) => ("chain", Some(link.clone())),
        Growth::Threads => ("threads", None),
        Growth::Calls(_) | Growth::Hidden => ("calls", None),
    };
    let mut trails = Vec::new();
    for (waypoints, member) in suspect.watch_target.trails(graph) {
        let steps = Vec::from_iter(waypoints.into_iter().map(|it| PathStep {
            address: spelled(it.address),
            length: it.length,
            class_name: it.class,
        }));
        if !steps.is_empty() {
            trails.push(HolderPath { steps, member: member.map(spelled) });
        }
    }
    SurveyedHolder { kind, link, trails }
}

/// The second order, and for each holder what the recording is to say of it.
pub fn plan(
    (id, duration): (u64, Duration),
    suspects: &[&Suspect],
    clues: &Clues,
    sources: &Sources<'_>,
) -> (Order, Vec<WatchedHolder>) {
    let (mut lines, mut holders) = (Vec::new(), Vec::new());
    for (suspect, clues) in suspects.iter().zip(&clues.holders) {
        let candidates = sources.candidates(&clues.for_search(suspect, sources));
        let likeliest = clues.lines(suspect, &candidates).take(MOST_LINES);
        lines.push(Vec::from_iter(likeliest.map(|(path, first, last)| {
            let path =
                std::fs::canonicalize(path).map_or(path.to_owned(), |it| it.display().to_string());
            WatchedLine { path, first, last }
        })));
        let writes = candidates.iter().filter(|it| it.is_plain).take(MOST_LINES).map(Frame::from);
        holders.push(WatchedHolder {
            identity: suspect.identity(),
            writes: writes.collect(),
            ..Default::default()
        });
    }
    (Order::Watch { id, milliseconds: duration.as_millis() as u64, holders: lines }, holders)
}

impl Clues {
    /// The source files that the clues name.
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let names = self.holders.iter().flat_map(|it| &it.names);
        names.flat_map(|it| &it.files).chain(self.holders.iter().flat_map(|it| &it.files)).cloned()
    }
}

impl HolderClues {
    /// The names to search the source for. Those that the agent found come before those that only
    /// the dump suggests.
    fn for_search(&self, suspect: &Suspect, sources: &Sources<'_>) -> Vec<Clue> {
        let mut clues = suspect.watch_target.clues(self.files.clone());
        if suspect.watch_target.growth == Growth::Table && suspect.holder.object.class == "Thread" {
            clues.push(Clue::new("Thread.current", Vec::new(), 0));
        }
        // The variables inside a Set or a concurrent map are skipped, since the application does
        // not store through those.
        let names = Vec::from_iter(self.names.iter().filter(|it| !is_collection_class(&it.owner)));
        let mut distance = 0;
        for (at, name) in names.iter().enumerate().take(MOST_NAMES) {
            let is_key = |it: &VariableClue| it.name.starts_with(':') && it.owner != "Thread";
            // A Hash's key, such as `:cache`, is searched for in the files that use the Hash.
            let homes = match names[at..].iter().find(|it| !is_key(it)) {
                Some(owner) if !owner.name.starts_with(['$', ':']) => owner.files.clone(),
                _ => Vec::new(),
            };
            clues.push(Clue::new(&name.name, homes, distance));
            distance += usize::from(!is_key(name));
        }
        let from_dump = leaks::clues(suspect, sources).into_iter();
        let from_dump =
            Vec::from_iter(from_dump.filter(|it| clues.iter().all(|known| known.name != it.name)));
        [clues, from_dump].concat()
    }

    /// The lines to watch, likeliest first. Each is a path, a line, and the last line of the
    /// statement if that writes to the holder, or else 0. There are none if the agent did not find
    /// the holder.
    fn lines<'a>(
        &'a self,
        suspect: &'a Suspect,
        candidates: &'a [Candidate],
    ) -> impl Iterator<Item = (&'a str, i64, i64)> {
        let starts = suspect.stacks.iter().filter_map(|it| it.start.as_ref()).take(8);
        let starts = starts.map(|it| (it.file.as_str(), it.line, it.line));
        let named = candidates
            .iter()
            .map(|it| (it.file.path.as_str(), it.line as i64, it.last_line.unwrap_or(0) as i64));
        let running = self.frames.iter().map(|it| (it.file.as_str(), it.line, 0));
        let allocating =
            suspect.sites.iter().take(3).map(|it| (it.site.file.path.as_str(), it.site.line, 0));
        let named = named.take(MOST_LINES / 2);
        let defaults = self.default_blocks.iter().map(|it| (it.file.as_str(), it.line, 0));
        starts
            .chain(defaults)
            .chain(named)
            .chain(allocating)
            .chain(running)
            .filter(|_| self.is_found)
    }
}
