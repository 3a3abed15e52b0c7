//! Turns the findings about holders into **suspects**: one for each leak, described so that a
//! programmer recognises it. `leaks/mod.rs` explains the other terms.
//!
//! - `judged_holder` pairs a holder's finding with the objects that it is about.
//! - `naming` gives the holder a title and a fingerprint.
//! - `payload` says which lines allocated the leaked objects, and `stored` which class they amount
//!   to.
//! - `extent` says what the suspect's size covers.
//! - `watch_target` says how the recorder can find the holder in the running process.
//! - `overlap` finds holders that keep the same objects, which this file merges into one suspect.
//!
//! `describe` calls this module, and `stores` later adds the line to edit.

pub mod extent;
pub mod judged_holder;
pub mod naming;
mod overlap;
pub mod payload;
pub mod stored;
pub mod watch_target;

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::facts::{Births, Structure};
use super::measure::families::slots;
use super::measure::holding::contents;
use super::measure::newest::NewestDump;
use super::rules::clock::Clock;
use super::rules::finding::Finding;
use super::stores::{Rate, Store};
use crate::graph::Role;
use crate::heap::{ObjectId, Site, Stack, Tally};
use crate::recording::HolderIdentity;
use crate::ruby::Package;
use crate::ruby::known::Known;
use crate::select::holder::Holder;
use crate::select::naming::Described;
use crate::select::place::Place;
use crate::util::order::Ordered;
use extent::Extent;
use judged_holder::JudgedHolder;
use naming::{fingerprints, name_holder};
use payload::{Payload, SiteShare};
use stored::Stored;
use watch_target::WatchTarget;

/// The most bars in the report's chart of when the members were born.
const SURVIVOR_BARS: usize = 16;

/// One leak, or one holder that may be a leak, with all that a report shows of it.
#[derive(Clone, Debug)]
pub struct Suspect {
    /// Identifies the leak across processes and edits, so that a configuration can accept it.
    pub fingerprint: String,
    /// Other fingerprints by which a configuration may have accepted the same leak, such as on an
    /// older Ruby.
    pub other_fingerprints: Vec<String>,
    pub finding: Finding,
    /// The holder's name, such as `Hash in Phrases` or `chain of Revision in Document`.
    pub title: String,
    /// The object that stands for the holder, with its path from a root.
    pub holder: Holder,
    /// How many collections the suspect consists of, such as 4 for one list in each of four
    /// threads.
    pub holders: u64,
    /// The entries of all those collections, old ones included. `None` for a String.
    pub entries: Option<u64>,
    /// The size of what has leaked, which leaves out older entries that the finding is not about.
    pub retained: Tally,
    /// What `retained` covers.
    pub extent: Extent,
    /// The bytes of `retained` for each entry that it covers. `None` if the holder gained no
    /// members.
    pub entry_bytes: Option<u64>,
    /// The lines that allocated the leaked objects. The one to look at first leads.
    pub sites: Vec<SiteShare>,
    /// The classes of the leaked objects, with most bytes first.
    pub classes: Vec<(String, Tally)>,
    /// One of the newest members, and what it retains.
    pub example: Option<(Described, Tally)>,
    /// When the members were born. `None` without tracing.
    pub survivors: Option<Survivors>,
    /// The holder's entries, or a String's bytes, in each dump. Empty for one dump.
    pub sizes: Vec<u64>,
    /// Sentences that say why it is a suspect.
    pub evidence: Vec<String>,
    /// Its row in `ruby/known.rs`, if it is a known structure of Ruby or of a framework.
    pub known: Option<&'static Known>,
    /// Other holders that keep the same objects, and were merged into this suspect.
    pub also_held_by: Vec<Holder>,
    /// The source text of the first of `sites`, if the file can be read.
    pub source_line: Option<String>,
    /// The class that a programmer would say is being kept.
    pub stored: Option<Stored>,
    pub watch_target: WatchTarget,
    /// The stacks of members that are threads or fibers, as far as the recorder saved them.
    pub stacks: Vec<Stack>,
    /// The line at which most of those threads or fibers are waiting.
    pub waits_at: Option<Place>,
    /// The lines that add to the holder, the most frequent or likeliest first.
    /// [`Leaks::trace_to_source`](super::Leaks::trace_to_source) fills this in, along with
    /// `source_line`, `waits_at`, `work` and `rate`.
    pub stores: Vec<Store>,
    /// The names of the requests and jobs in which a watch saw stores, each with its share of all
    /// the stores.
    pub work: Vec<(String, f64)>,
    /// How fast it grows. Only a recording knows.
    pub rate: Option<Rate>,
}

impl Suspect {
    /// The title as reports show it. [`Self::title`] stays as it is, for scripts and configurations.
    pub fn plain_title(&self) -> String {
        let chain = self.title.strip_prefix("chain of ");
        chain.map_or_else(|| self.title.clone(), |rest| format!("linked list or tree of {rest}"))
    }

    /// What a watch saves of the holder, so that its results can be matched with the suspect in a
    /// later dump.
    pub fn identity(&self) -> HolderIdentity {
        HolderIdentity {
            title: self.title.clone(),
            fingerprint: self.fingerprint.clone(),
            class: self.holder.object.class.clone(),
            address: self.holder.object.address.0,
        }
    }
}

/// When a suspect's members were born.
#[derive(Clone, Debug)]
pub struct Survivors {
    /// How many were born in each of several equal parts of the generations since boot.
    pub bars: Vec<f64>,
    /// The generation of the oldest member.
    pub first_generation: u32,
    /// How many generations there have been from that one on.
    pub generations: u32,
    /// In how many of those a member was born.
    pub occupied: u32,
}

/// The suspects that `judged_holders` amount to, biggest first, and their total size in bytes. What
/// several of them retain is counted once.
pub fn with_total_bytes(
    dump: &NewestDump<'_>,
    judged_holders: &[&JudgedHolder<'_>],
) -> (Vec<Suspect>, u64) {
    let objects = judged_holders.iter().flat_map(|it| it.members.iter().chain(&it.holding.objects));
    let (together, suspects) = rayon::join(
        || {
            (judged_holders.len() > 1)
                .then(|| dump.retention.retained_together(objects.copied()).bytes)
        },
        || merge_into_suspects(dump, judged_holders),
    );
    let sum = suspects.iter().map(|suspect| suspect.retained.bytes).sum();
    let total = together.filter(|_| suspects.len() > 1).map_or(sum, |bytes| bytes.min(sum));
    (suspects, total)
}

/// Describes each holder, and merges those that are the same leak. Returns the suspects, biggest
/// first.
///
/// The holders are taken in the order of [`rank_as_leader`]. Each one either joins an earlier
/// suspect or leads a new one. It joins if it is made and filled by the same lines, if it keeps the
/// same objects, or if it is a table of the VM that grows beside a bigger leak.
fn merge_into_suspects(dump: &NewestDump<'_>, all: &[&JudgedHolder<'_>]) -> Vec<Suspect> {
    let mut described: Vec<(Suspect, &JudgedHolder<'_>)> =
        all.par_iter().with_max_len(1).map(|&judged| (describe(dump, judged), judged)).collect();
    described
        .order_by_cached_key(|(suspect, judged)| Reverse(rank_as_leader(dump, suspect, judged)));
    let all: Vec<&JudgedHolder<'_>> = described.iter().map(|&(_, judged)| judged).collect();
    // For each holder, the earlier ones that keep the same objects.
    let mut overlapping: Vec<Vec<usize>> = vec![Vec::new(); all.len()];
    for (first, later) in overlap::pairs(dump, &all) {
        overlapping[later].push(first);
    }
    let mut suspects: Vec<Suspect> = Vec::new();
    // These two give indexes into `suspects`: for each holder that leads one, and for each key of
    // `lines`.
    let (mut suspect_led_by, mut suspect_by_lines) = (vec![None; all.len()], FxHashMap::default());
    let mut biggest_leader: Option<usize> = None;
    for (index, (suspect, judged)) in described.into_iter().enumerate() {
        let (is_internal, lines) = (is_internal(dump, judged), lines(&suspect));
        let bytes = judged.size.bytes;
        let bigger = biggest_leader.filter(|&it| is_internal && bytes < all[it].size.bytes);
        if let Some(&twin) = lines.as_ref().and_then(|lines| suspect_by_lines.get(lines)) {
            // The same lines fill another collection with other objects, so the sizes add up.
            let twin: &mut Suspect = &mut suspects[twin];
            twin.retained += suspect.retained;
            twin.holders += suspect.holders;
            twin.entries = twin.entries.zip(suspect.entries).map(|(own, more)| own + more);
        } else if let Some(same) =
            overlapping[index].iter().chain(&bigger).find_map(|&it| suspect_led_by[it])
        {
            // It is the same leak seen from another holder, so the greater size stands.
            let same: &mut Suspect = &mut suspects[same];
            same.retained = std::cmp::max_by_key(same.retained, suspect.retained, |it| it.bytes);
            same.also_held_by.extend((!is_internal).then_some(suspect.holder));
        } else {
            suspect_led_by[index] = Some(suspects.len());
            suspect_by_lines.extend(lines.map(|lines| (lines, suspects.len())));
            biggest_leader =
                biggest_leader.filter(|&it| all[it].size.bytes >= bytes).or(Some(index));
            suspects.push(suspect);
        }
    }
    suspects.order_by_key(|suspect| Reverse(suspect.retained.bytes));
    suspects
}

/// Of several holders with one cause, the one with the greatest rank is reported, since it is the
/// one to fix. The rank prefers a holder that Ruby code can name, then one whose members the
/// application allocated, then one that the application made, and then the biggest.
fn rank_as_leader(
    dump: &NewestDump<'_>,
    suspect: &Suspect,
    judged: &JudgedHolder<'_>,
) -> (bool, [bool; 2], u64) {
    // A singleton class also holds the methods that were merely called on its object.
    let is_singleton = dump.graph.singleton_of(judged.holders[0]).is_some();
    let is_visible =
        !is_internal(dump, judged) && judged.holding.structure != Structure::Root && !is_singleton;
    let sites = [suspect.sites.first().map(|it| &it.site), suspect.holder.object.site.as_ref()];
    let are_applications = sites.map(|site| site.is_some_and(|it| it.file.package == Package::App));
    (is_visible, are_applications, suspect.retained.bytes)
}

/// The holder's site and class, and the members' site. Suspects that agree in all three come from
/// the same lines of code, as when an `inherited` hook gives each subclass its own list.
fn lines(suspect: &Suspect) -> Option<(Site, String, Site)> {
    let holder = &suspect.holder.object;
    Some((holder.site.clone()?, holder.class.clone(), suspect.sites.first()?.site.clone()))
}

/// Whether the holder is one of the VM's own tables, such as that of symbols, which grow along with
/// many leaks. Finalizers and `at_exit` blocks are kept by the VM too, but are the program's own
/// doing.
fn is_internal(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> bool {
    match dump.families.all[judged.holding.family].root {
        Some(root) => !matches!(root, "end_proc" | "finalizers"),
        None => dump.graph.path_upwards(judged.holding.objects[0]).take(8).all(|step| {
            dump.heap.class_of(step).is_none() && dump.graph.role(step) != Role::Thread
        }),
    }
}

/// Makes a suspect of one holder. The fields that need the source or a recording are left empty.
fn describe(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> Suspect {
    let (heap, holding) = (dump.heap, &judged.holding);
    let (holder_object, holder, title) = name_holder(dump, judged);
    let Payload { sites, classes } = Payload::of(dump, judged, holder_object);
    let (holders, entries) = if holding.objects_are_members() {
        (1, holding.objects.len() as u64)
    } else {
        let holders = if judged.members.is_empty() { &holding.objects } else { &judged.holders };
        (holders.len() as u64, holders.iter().map(|&it| slots(dump.graph, it)).sum())
    };
    let (fingerprint, other_fingerprints) =
        fingerprints(dump, judged, (holder_object, &holder), sites.first());
    Suspect {
        other_fingerprints,
        fingerprint,
        finding: judged.finding,
        title,
        holders,
        entries: (holding.structure != Structure::Text).then_some(entries),
        retained: judged.size,
        extent: Extent::of(dump, judged, holder_object),
        entry_bytes: judged.size.bytes.checked_div(leaked_entries(dump, judged, entries)),
        example: judged
            .members
            .iter()
            .max_by_key(|&&it| heap.generation(it))
            .map(|&it| (dump.namer.describe(it), dump.retention.retained(it))),
        survivors: survivors(dump, &judged.members),
        sizes: judged.facts.series.as_ref().map(|series| series.sizes.clone()).unwrap_or_default(),
        evidence: judged.evidence(),
        known: judged.known(),
        also_held_by: Vec::new(),
        source_line: None,
        stored: stored::of(dump, judged),
        watch_target: WatchTarget::of(dump, judged, holder_object),
        stacks: stored::stacks(dump, judged),
        waits_at: None,
        stores: Vec::new(),
        work: Vec::new(),
        rate: None,
        holder,
        sites,
        classes,
    }
}

/// How many of the holder's `entries` the finding is about. It is 0 if the holder gained no
/// members.
fn leaked_entries(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>, entries: u64) -> u64 {
    if judged.members.is_empty() {
        return 0;
    }
    // In a Hash whose keys and values are both objects, two members make one entry.
    let references: usize = judged.holders.iter().map(|&it| contents(dump.graph, it).len()).sum();
    let is_paired =
        judged.holding.structure == Structure::Hash && 2 * references as u64 > 3 * entries;
    let by_members = (judged.members.len() as u64).div_ceil(1 + u64::from(is_paired));
    by_members.max(judged.facts.series.as_ref().map_or(0, |series| series.gain()))
}

/// When `members` were born. `None` without tracing, or if all are too young to be judged.
fn survivors(dump: &NewestDump<'_>, members: &[ObjectId]) -> Option<Survivors> {
    let history = &dump.timeline?.history;
    let births = Births::count(members.iter().filter_map(|&it| dump.heap.generation(it)));
    let first_generation = births.first().filter(|&first| first <= history.end)?;
    let start = first_generation.min(history.boot_end.saturating_add(1));
    let bars = SURVIVOR_BARS.min((history.end - start) as usize + 1);
    Some(Survivors {
        bars: Clock::by_generations(history).spread(&births, start, bars),
        first_generation,
        generations: history.end - first_generation + 1,
        occupied: births.between(0, history.end).len() as u32,
    })
}
