//! What the agent is told for a watch, as lines with tabs between their fields.
//!
//! 1. The *survey* has a `holder` line for each suspect, and after it a `trail` for each of its
//!    objects. `agent/survey.rb` finds them, and answers with [`Clues`].
//! 2. The *plan* has a `watch` line, and again a `holder` for each suspect, with the `line`s of
//!    source that may store into it. `agent/watch.rb` watches those.

use std::time::Duration;

use serde::Deserialize;

use crate::analysis::leaks::{self, Growth, Suspect};
use crate::dump::Address;
use crate::graph::{Graph, is_collection_class};
use crate::recording::WatchedHolder;
use crate::ruby::{Candidate, Clue, Frame, Sources};

const MOST_LINES: usize = 80;
const MOST_NAMES: usize = 6;

#[derive(Default, Deserialize)]
pub struct Clues {
    pub holders: Vec<HolderClues>,
}

#[derive(Deserialize)]
pub struct HolderClues {
    is_found: bool,
    /// The variables on the way to the holder, nearest first.
    names: Vec<Name>,
    /// Those of the holder's own methods.
    files: Vec<String>,
    /// Where the blocks begin that Hashes on the way run for a missing key.
    default_blocks: Vec<Frame>,
    /// Of a thread that has the holder in a local variable.
    frames: Vec<Frame>,
}

#[derive(Deserialize)]
struct Name {
    name: String,
    /// The class of the object that has the variable, and the files of its methods.
    owner: String,
    files: Vec<String>,
}

fn line(fields: &[String]) -> String {
    Vec::from_iter(fields.iter().map(|it| it.replace(['\t', '\r', '\n'], " "))).join("\t") + "\n"
}

/// As `Kernel#to_s` writes it.
fn spelled(address: Address) -> String {
    format!("{:#018x}", address.0)
}

pub fn survey(suspects: &[&Suspect], graph: &Graph) -> String {
    let mut text = String::new();
    for suspect in suspects {
        let (kind, link) = match &suspect.quarry.growth {
            Growth::Collection => ("collection", ""),
            Growth::Table => ("table", ""),
            Growth::Chain(link) => ("chain", link.as_str()),
            Growth::Threads => ("threads", ""),
            Growth::Calls(_) | Growth::Hidden => ("calls", ""),
        };
        text += &line(&["holder", kind, link].map(str::to_owned));
        for (steps, member) in
            suspect.quarry.trails(graph).into_iter().filter(|it| !it.0.is_empty())
        {
            let steps = steps
                .into_iter()
                .flat_map(|it| [spelled(it.address), it.length.to_string(), it.class]);
            let head = ["trail".to_owned(), member.map(spelled).unwrap_or_default()];
            text += &line(&Vec::from_iter(head.into_iter().chain(steps)));
        }
    }
    text
}

/// The plan, and what the recording is to say of each holder.
pub fn plan(
    (id, duration): (u64, Duration),
    suspects: &[&Suspect],
    clues: &Clues,
    sources: &Sources<'_>,
) -> (String, Vec<WatchedHolder>) {
    let mut text = line(&["watch".to_owned(), id.to_string(), duration.as_millis().to_string()]);
    let mut holders = Vec::new();
    for (suspect, clues) in suspects.iter().zip(&clues.holders) {
        let candidates = sources.candidates(&clues.for_search(suspect, sources));
        text += "holder\n";
        for (path, first, last) in clues.lines(suspect, &candidates).take(MOST_LINES) {
            let path =
                std::fs::canonicalize(path).map_or(path.to_owned(), |it| it.display().to_string());
            text += &line(&["line".to_owned(), first.to_string(), last.to_string(), path]);
        }
        let writes = candidates.iter().filter(|it| it.is_plain).take(MOST_LINES).map(Frame::from);
        holders.push(WatchedHolder {
            identity: suspect.identity(),
            writes: writes.collect(),
            ..Default::default()
        });
    }
    (text, holders)
}

impl Clues {
    pub fn paths(&self) -> impl Iterator<Item = String> {
        let names = self.holders.iter().flat_map(|it| &it.names);
        names.flat_map(|it| &it.files).chain(self.holders.iter().flat_map(|it| &it.files)).cloned()
    }
}

impl HolderClues {
    fn for_search(&self, suspect: &Suspect, sources: &Sources<'_>) -> Vec<Clue> {
        let mut clues = suspect.quarry.growth.clues(self.files.clone());
        if suspect.quarry.growth == Growth::Table && suspect.holder.object.class == "Thread" {
            clues.push(Clue::new("Thread.current", Vec::new(), 0));
        }
        // The insides of a Set or a concurrent map are not where anyone stores.
        let names = Vec::from_iter(self.names.iter().filter(|it| !is_collection_class(&it.owner)));
        let mut distance = 0;
        for (at, name) in names.iter().enumerate().take(MOST_NAMES) {
            let is_key = |it: &Name| it.name.starts_with(':') && it.owner != "Thread";
            // A Hash's key is used where the Hash is.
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

    /// Each with its path, and with the last line of its statement if it writes, or else 0.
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
