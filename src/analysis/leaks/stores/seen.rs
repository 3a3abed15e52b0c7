//! The stores that the running process showed: to a watch, or in the stacks of leaked threads.

use super::{Proof, Store};
use crate::analysis::leaks::Suspect;
use crate::recording::{StoreSample, Watch, WatchedHolder};
use crate::ruby::{Frame, Sources};
use crate::select::grouping::ranked;
use crate::select::place::{Place, own_line};
use crate::util::units::ratio;

/// Every file that a place can be in.
pub fn paths<'a>(watches: &[Watch], suspects: impl Iterator<Item = &'a Suspect>) -> Vec<String> {
    let holders = watches.iter().flat_map(|watch| &watch.holders);
    let samples = holders.clone().flat_map(|holder| &holder.samples);
    let stacks = suspects.flat_map(|suspect| &suspect.stacks);
    let mut paths =
        Vec::from_iter(stacks.flat_map(|it| it.frames.iter().chain(&it.start)).map(path));
    paths.extend(holders.flat_map(|it| &it.writes).map(path));
    paths.extend(samples.clone().flat_map(|it| &it.backtrace).map(path));
    paths.extend(samples.map(|it| it.file.clone()));
    paths
}

fn path(frame: &Frame) -> String {
    frame.file.clone()
}

impl Suspect {
    /// What each watch of its holder found.
    pub fn watches<'a>(&self, watches: &'a [Watch]) -> Vec<&'a WatchedHolder> {
        let (holders, identity) = (watches.iter().flat_map(|it| &it.holders), self.identity());
        holders.filter(|it| it.identity.is_same(&identity)).collect()
    }
}

pub fn add(suspect: &mut Suspect, watches: &[Watch], sources: &Sources<'_>) {
    let mut samples = Vec::new();
    for holder in suspect.watches(watches) {
        // Where most growth came from code that was not watched, another thread can have stored
        // while an innocent line waited.
        let seen = holder.samples.iter().fold(0u64, |sum, it| sum.saturating_add(it.stores));
        samples.extend(holder.samples.iter().filter(|it| it.is_direct || seen > holder.missed));
    }
    // A watch can catch a flag between being set and being deleted again.
    samples.retain(|it| it.is_direct || !sources.only_sets_fixed_key(&it.file, it.line));
    let lines = ranked(samples.iter().map(|it| ((&it.file, it.line), weight(it))));
    let store = |(line, _): ((&String, i64), u64)| {
        store(
            &Vec::from_iter(samples.iter().copied().filter(|it| (&it.file, it.line) == line)),
            sources,
        )
    };
    suspect.stores = lines.into_iter().filter_map(store).collect();
    let all = samples.iter().map(|it| weight(it)).sum();
    let work = ranked(samples.iter().filter_map(|it| Some((it.work.clone()?, weight(it)))));
    suspect.work = work.into_iter().map(|(name, stores)| (name, ratio(stores, all))).collect();
    add_stacks(suspect, sources);
}

/// Bounded, so that no sum of a damaged file's figures overflows.
fn weight(sample: &StoreSample) -> u64 {
    sample.stores.min(u32::MAX.into())
}

/// `samples` are of one line. The backtrace is one through the commonest caller.
fn store(samples: &[&StoreSample], sources: &Sources<'_>) -> Option<Store> {
    let backtraces = Vec::from_iter(samples.iter().map(|it| backtrace(it, sources)));
    let site = |backtrace: &[Place]| caller(backtrace).map(|it| it.site.clone());
    let callers =
        ranked(backtraces.iter().zip(samples).map(|(it, sample)| (site(it), weight(sample))));
    let backtrace = backtraces.into_iter().find(|it| site(it) == callers[0].0)?;
    let place = backtrace.first()?.quoted(sources);
    let is_write = samples[0].is_direct || sources.has_write(&samples[0].file, samples[0].line);
    Some(Store {
        proof: if is_write { Proof::Seen } else { Proof::SeenWithin },
        caller: caller(&backtrace).map(|it| it.quoted(sources)),
        place,
        backtrace,
    })
}

fn backtrace(sample: &StoreSample, sources: &Sources<'_>) -> Vec<Place> {
    // A C method such as `each` has a frame of its own between a line and its block.
    let outer = sample.backtrace.iter().position(|it| it.file == sample.file).unwrap_or(0);
    let mut frames = sample.backtrace[outer..].to_vec();
    let is_inside_call = |pair: &[Frame]| {
        pair[0].file == pair[1].file
            && pair[0].line == pair[1].line
            && !pair[0].method.as_deref().is_some_and(|it| it.starts_with("block "))
    };
    if frames.get(..2).is_some_and(is_inside_call) {
        frames.remove(0);
    }
    let method = frames.first().and_then(|it| it.method.clone());
    frames.splice(
        ..frames.len().min(1),
        [Frame { file: sample.file.clone(), line: sample.line, method }],
    );
    Place::all(&frames, sources)
}

/// The application's first line outside the method that stores.
fn caller(backtrace: &[Place]) -> Option<&Place> {
    let (store, rest) = backtrace.split_first()?;
    let is_own_method =
        |it: &Place| it.site.file == store.site.file && it.written_in() == store.written_in();
    let outside = rest.iter().rposition(is_own_method).filter(|&last| {
        store.method.as_deref() != store.written_in()
            && rest[..last]
                .iter()
                .all(|it| it.site.file == store.site.file || !it.is_applications())
    });
    let rest = &rest[outside.map_or(0, |last| last + 1)..];
    rest.iter().find(|it| it.is_applications() && it.site != store.site)
}

/// Where most of the leaked threads or fibers wait, and where they were started.
fn add_stacks(suspect: &mut Suspect, sources: &Sources<'_>) {
    let stacks = ranked(suspect.stacks.iter().map(|it| ((&it.start, &it.frames), 1)));
    let Some(((start, frames), _)) = stacks.first() else { return };
    let frames = Place::all(frames, sources);
    suspect.waits_at = own_line(&frames).map(|it| it.quoted(sources));
    let start = start.as_ref().and_then(|it| Place::of(it, sources));
    for store in &mut suspect.stores {
        if start.as_ref().is_some_and(|start| start.site == store.place.site) {
            store.proof = Proof::Started;
        }
    }
    let start = start.filter(|_| suspect.stores.iter().all(|it| it.proof != Proof::Started));
    suspect.stores.extend(start.map(|place| Store {
        place: place.quoted(sources),
        proof: Proof::Started,
        backtrace: Vec::new(),
        caller: None,
    }));
}
