//! Collects the stores that were observed in the running process.
//!
//! Most come from a watch (`record --watch`), which notes the lines in which a holder grows. If the
//! leaked objects are threads or fibers, their saved stacks show where they were started.

use super::{Proof, Store};
use crate::analysis::leaks::Suspect;
use crate::recording::{StoreSample, Watch, WatchedHolder};
use crate::ruby::{Frame, Sources};
use crate::select::grouping::ranked;
use crate::select::place::{Place, own_line};
use crate::util::units::ratio;

/// The paths of all the files that the watches and the suspects' stacks mention.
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
    /// What each of `watches` found for this suspect's holder.
    pub fn watches<'a>(&self, watches: &'a [Watch]) -> Vec<&'a WatchedHolder> {
        let (holders, identity) = (watches.iter().flat_map(|it| &it.holders), self.identity());
        holders.filter(|it| it.identity.is_same(&identity)).collect()
    }
}

/// Gives the suspect the stores that were observed, the most frequent first, and the requests or
/// jobs in which they ran.
pub fn add(suspect: &mut Suspect, watches: &[Watch], sources: &Sources<'_>) {
    let samples = credible_samples(suspect, watches, sources);
    let lines = ranked(samples.iter().map(|it| ((&it.file, it.line), weight(it))));
    let stores = lines.into_iter().filter_map(|(line, _)| {
        let of_line = samples.iter().copied().filter(|it| (&it.file, it.line) == line);
        store(&Vec::from_iter(of_line), sources)
    });
    suspect.stores = stores.collect();
    let all = samples.iter().map(|it| weight(it)).sum();
    let work = ranked(samples.iter().filter_map(|it| Some((it.work.clone()?, weight(it)))));
    suspect.work = work.into_iter().map(|(name, stores)| (name, ratio(stores, all))).collect();
    add_stacks(suspect, sources);
}

/// The watches' samples for the suspect, without those that may blame an innocent line. A line
/// whose text writes to the holder is always believed.
fn credible_samples<'a>(
    suspect: &Suspect,
    watches: &'a [Watch],
    sources: &Sources<'_>,
) -> Vec<&'a StoreSample> {
    let mut samples = Vec::new();
    for holder in suspect.watches(watches) {
        // If most of the growth came from code that was not watched, another thread may have stored
        // while a watched line was merely waiting.
        let seen = holder.samples.iter().fold(0u64, |sum, it| sum.saturating_add(it.stores));
        samples.extend(holder.samples.iter().filter(|it| it.is_direct || seen > holder.missed));
    }
    // A write with a fixed key, such as `state[:busy] = true`, adds one entry at most. A watch can
    // catch it between being set and being deleted again.
    samples.retain(|it| it.is_direct || !sources.only_sets_fixed_key(&it.file, it.line));
    samples
}

/// How many stores a sample stands for. It is capped, so that adding up the figures of a damaged
/// file cannot overflow.
fn weight(sample: &StoreSample) -> u64 {
    sample.stores.min(u32::MAX.into())
}

/// Makes one store of `samples`, which are all of the same line and must not be empty. Its
/// backtrace is one that runs through the commonest caller.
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

/// The sample's backtrace, starting at the line that stored. It was taken just after the store,
/// when the program may have moved on to a later line or into a call.
fn backtrace(sample: &StoreSample, sources: &Sources<'_>) -> Vec<Place> {
    let outer = sample.backtrace.iter().position(|it| it.file == sample.file).unwrap_or(0);
    let mut frames = sample.backtrace[outer..].to_vec();
    if starts_in_c_method(&frames) {
        frames.remove(0);
    }
    let method = frames.first().and_then(|it| it.method.clone());
    frames.splice(
        ..frames.len().min(1),
        [Frame { file: sample.file.clone(), line: sample.line, method }],
    );
    Place::all(&frames, sources)
}

/// Whether the innermost frame is that of a C method such as `each`. Ruby gives such a frame the
/// file and line of its caller.
fn starts_in_c_method(frames: &[Frame]) -> bool {
    let [inner, outer, ..] = frames else { return false };
    inner.file == outer.file
        && inner.line == outer.line
        && !inner.method.as_deref().is_some_and(|it| it.starts_with("block "))
}

/// The application's first line outside the method that stores. If the store is in a block, as in
/// `LOCK.synchronize { LIST << item }`, the method around that block is skipped too.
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

/// For a suspect whose members are threads or fibers, notes where most of them wait, and adds the
/// line that started them as a store.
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
