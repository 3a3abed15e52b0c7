//! Turns a snapshot of the allocation sampler into lines of the application, each with its bytes,
//! its request or job and its library. `diagnosis` uses these lines. `stacks` gives the same
//! snapshot with whole stacks, as a profile.

mod stacks;

pub use stacks::{At, Purpose, flame_at_peak, profile_at};

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::recording::{Moment, Origin};
use crate::ruby::{Package, SourceFile, Sources};
use crate::select::grouping::ranked;
use crate::select::place::Place;
use crate::util::order::Ordered;

/// The label that is shown in place of a line for memory that the recorder's agent allocated.
pub const AGENT: &str = "(heapscope's agent)";
/// A figure whose standard error is more than this share of it is marked as rough.
const ROUGH_ERROR_SHARE: f64 = 0.15;
/// A line's bytes count as garbage only if at least this share of them is. With less, the line is
/// building something, and its newest part only looks like garbage.
const MOSTLY_GARBAGE: f64 = 0.75;
const MOST_CALLERS: usize = 3;

/// The live memory that one line of code allocated, as estimated from the samples.
#[derive(Clone, Debug, Default)]
pub struct Line {
    /// The application's innermost line, or else a library's. `None` where no Ruby code ran.
    pub place: Option<Place>,
    /// The application's lines that led to `place`, the nearest first. The line to edit is often
    /// one of these: a constructor allocates the records, but its caller asks for all at once.
    /// It is empty unless one way of getting there has more than half of the bytes.
    pub callers: Vec<Place>,
    /// Whether `place` is `None` because the recorder's agent allocated the memory.
    pub is_agents: bool,
    /// The request or job that allocated more than half of its bytes, if one did.
    pub work: Option<String>,
    /// How many of its bytes that request or job allocated.
    pub work_bytes: u64,
    /// The C library that allocated most of its bytes. `None` if Ruby itself did.
    pub library: Option<String>,
    pub bytes: u64,
    /// The part of `bytes` that only awaits a collection. It is 0 unless it is most of them.
    pub garbage_bytes: u64,
    /// Whether `bytes` rests on too few samples to be accurate.
    pub is_rough: bool,
}

impl Line {
    /// Its bytes without the garbage.
    pub fn kept_bytes(&self) -> u64 {
        self.bytes - self.garbage_bytes
    }

    /// Whether it is mostly garbage.
    pub fn is_garbage(&self) -> bool {
        self.garbage_bytes > 0
    }
}

/// The lines of a snapshot, the biggest first. Only allocations for which `is_wanted` is true
/// count; it is given their origin and their Unix time in seconds.
pub fn lines(
    moment: &Moment,
    sources: &Sources<'_>,
    is_wanted: impl Fn(&Origin, u64) -> bool,
) -> Vec<Line> {
    let own_stacks = moment.own_stacks(|frame| sources.is_generated(frame));
    let mut by_line = BTreeMap::<_, (Option<Place>, Vec<Share<'_>>)>::new();
    for site in &moment.sites {
        let bytes @ 1.. = site.bytes_born(|time| is_wanted(&site.origin, time)) else { continue };
        let frame = own_stacks.get(site.origin.stack as usize).and_then(|&it| moment.top_frame(it));
        let bytes_a_sample = site.bytes() as f64 / site.samples.max(1) as f64;
        let variance = if site.origin.is_exact { 0.0 } else { bytes as f64 * bytes_a_sample };
        let place = frame.and_then(|it| Place::of(it, sources));
        // The agent's frames have no place, so they all get the same key and become one line.
        let key = frame.map(|it| place.as_ref().map(|_| (&it.file, it.line)));
        let (_, shares) = by_line.entry(key).or_insert((place, Vec::new()));
        shares.push(Share { origin: &site.origin, bytes, variance });
    }
    let mut lines = Vec::from_iter(by_line.into_iter().map(|(frame, (place, shares))| {
        Line {
            is_agents: frame.is_some() && place.is_none(),
            callers: main_stack(&shares, &own_stacks)
                .map_or_else(Vec::new, |stack| callers(moment, stack, sources)),
            ..merge_shares(place, &shares)
        }
    }));
    lines.order_by_key(|it| Reverse(it.bytes));
    lines
}

/// What one of the sampler's sites adds to a line. A line has a site for each stack that reaches
/// it.
#[derive(Clone, Copy)]
struct Share<'a> {
    origin: &'a Origin,
    bytes: u64,
    /// The variance of the estimate `bytes`.
    variance: f64,
}

/// The stack, up to and including the line itself, that has more than half of a line's bytes.
fn main_stack(shares: &[Share<'_>], own_stacks: &[u32]) -> Option<u32> {
    let stacks =
        shares.iter().filter_map(|it| Some((own_stacks.get(it.origin.stack as usize)?, it.bytes)));
    let (&stack, bytes) = *ranked(stacks).first()?;
    (2 * bytes > shares.iter().map(|it| it.bytes).sum()).then_some(stack)
}

/// The application's lines below the top of `stack`. A line with a block is on the stack twice,
/// and is listed once.
fn callers(moment: &Moment, stack: u32, sources: &Sources<'_>) -> Vec<Place> {
    let mut places = moment.frames_of(stack).map(|at| Place::of(&moment.frames[at], sources));
    let mut chain = Vec::from_iter(places.next().flatten());
    chain.extend(places.flatten().filter(Place::is_applications));
    chain.dedup_by(|a, b| a.site == b.site);
    chain.into_iter().skip(1).take(MOST_CALLERS).collect()
}

fn merge_shares(place: Option<Place>, shares: &[Share<'_>]) -> Line {
    let bytes = shares.iter().map(|it| it.bytes).sum();
    let garbage_bytes = shares.iter().filter(|it| it.origin.is_garbage).map(|it| it.bytes).sum();
    let works = ranked(shares.iter().map(|it| (&it.origin.work, it.bytes)));
    let libraries =
        ranked(shares.iter().map(|it| ((&it.origin.library, &it.origin.extension), it.bytes)));
    Line {
        place,
        callers: Vec::new(),
        is_agents: false,
        work_bytes: works.first().map_or(0, |it| it.1),
        work: works.first().filter(|it| 2 * it.1 > bytes).and_then(|it| it.0.clone()),
        library: libraries
            .first()
            .and_then(|&((library, extension), _)| library_name(library, extension)),
        bytes,
        garbage_bytes: if garbage_bytes as f64 >= MOSTLY_GARBAGE * bytes as f64 {
            garbage_bytes
        } else {
            0
        },
        is_rough: shares.iter().map(|it| it.variance).sum::<f64>().sqrt()
            > ROUGH_ERROR_SHARE * bytes as f64,
    }
}

/// The file name of a library, with the gem whose extension called it: `libxml2.so.2 (nokogiri)`.
fn library_name(library: &Option<String>, extension: &Option<String>) -> Option<String> {
    let name = library.as_ref()?.rsplit('/').next()?;
    let files = SourceFile::describe_all(extension.iter().cloned().collect(), false);
    Some(match files.first().map(|it| &it.package) {
        Some(Package::Gem { name: gem, .. }) => format!("{name} ({gem})"),
        _ => name.to_owned(),
    })
}

/// The live bytes that each request or job allocated. Garbage is left out where it is most of them.
pub fn bytes_by_work(moment: &Moment) -> BTreeMap<&str, u64> {
    let mut shares = BTreeMap::<&str, Vec<Share<'_>>>::new();
    for site in &moment.sites {
        let share = Share { origin: &site.origin, bytes: site.bytes(), variance: 0.0 };
        site.origin.work.iter().for_each(|work| shares.entry(work).or_default().push(share));
    }
    shares
        .into_iter()
        .map(|(work, shares)| (work, merge_shares(None, &shares).kept_bytes()))
        .collect()
}
