//! Turns findings into suspects: one for each cause, with a holder that a programmer would recognise.

pub mod case;
pub mod extent;
pub mod naming;
mod overlap;
pub mod payload;
pub mod quarry;
pub mod stored;

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::facts::{Births, Structure};
use super::measure::families::slots;
use super::measure::holding::contents;
use super::measure::scene::Scene;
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
use case::Case;
use extent::Extent;
use naming::{fingerprints, name_holder};
use payload::{Payload, SiteShare};
use quarry::Quarry;
use stored::Stored;

const SURVIVOR_BARS: usize = 16;

#[derive(Clone, Debug)]
pub struct Suspect {
    pub fingerprint: String,
    /// Those that are accepted for it too.
    pub other_fingerprints: Vec<String>,
    pub finding: Finding,
    /// Such as `Hash in Phrases` or `chain of Revision in Document`.
    pub title: String,
    pub holder: Holder,
    /// How many like holders there are, as with one list per thread.
    pub holders: u64,
    /// In all of them; `None` for a String.
    pub entries: Option<u64>,
    pub retained: Tally,
    /// What `retained` covers.
    pub extent: Extent,
    /// What `retained` comes to for each entry that it covers.
    pub entry_bytes: Option<u64>,
    pub sites: Vec<SiteShare>,
    pub classes: Vec<(String, Tally)>,
    /// One of the newest members, and what it retains.
    pub example: Option<(Described, Tally)>,
    pub survivors: Option<Survivors>,
    /// Entries, or a String's bytes, in each dump of a series.
    pub sizes: Vec<u64>,
    pub evidence: Vec<String>,
    /// If it is a structure of Ruby's or of a framework.
    pub known: Option<&'static Known>,
    /// Other holders that grow by the same cause.
    pub also_held_by: Vec<Holder>,
    /// The text of the first site, if the file is at hand.
    pub source_line: Option<String>,
    pub stored: Option<Stored>,
    pub quarry: Quarry,
    /// Of members that are threads or fibers, as far as the recorder saved them.
    pub stacks: Vec<Stack>,
    /// Where most of those are.
    pub waits_at: Option<Place>,
    /// The most frequent first.
    pub stores: Vec<Store>,
    /// The requests and jobs in which stores were seen, each with its share of them.
    pub work: Vec<(String, f64)>,
    pub rate: Option<Rate>,
}

impl Suspect {
    /// The title as reports show it. [`Self::title`] stays as it is, for scripts and configurations.
    pub fn plain_title(&self) -> String {
        let chain = self.title.strip_prefix("chain of ");
        chain.map_or_else(|| self.title.clone(), |rest| format!("linked list or tree of {rest}"))
    }

    pub fn identity(&self) -> HolderIdentity {
        HolderIdentity {
            title: self.title.clone(),
            fingerprint: self.fingerprint.clone(),
            class: self.holder.object.class.clone(),
            address: self.holder.object.address.0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Survivors {
    /// Members born in equal parts of the time since boot.
    pub bars: Vec<f64>,
    pub first_generation: u32,
    /// From the first on, and those of them in which a member was born.
    pub generations: u32,
    pub occupied: u32,
}

/// The suspects, worst first, and what they all weigh, with what they share counted once.
pub fn with_total_bytes(scene: &Scene<'_>, cases: &[&Case<'_>]) -> (Vec<Suspect>, u64) {
    let objects = cases.iter().flat_map(|it| it.members.iter().chain(&it.holding.objects));
    let (together, suspects) = rayon::join(
        || (cases.len() > 1).then(|| scene.retention.retained_together(objects.copied()).bytes),
        || from_cases(scene, cases),
    );
    let sum = suspects.iter().map(|suspect| suspect.retained.bytes).sum();
    let total = together.filter(|_| suspects.len() > 1).map_or(sum, |bytes| bytes.min(sum));
    (suspects, total)
}

fn from_cases(scene: &Scene<'_>, cases: &[&Case<'_>]) -> Vec<Suspect> {
    let mut described: Vec<(Suspect, &Case<'_>)> =
        cases.par_iter().with_max_len(1).map(|&case| (describe(scene, case), case)).collect();
    // Of two holders with one cause, the application's is the one to fix.
    described.order_by_cached_key(|(suspect, case)| {
        let is_app =
            |site: Option<&Site>| site.is_some_and(|site| site.file.package == Package::App);
        // A singleton class also holds the methods that were called on its object.
        let is_singleton = scene.graph.singleton_of(case.holders[0]).is_some();
        let is_visible =
            !is_internal(scene, case) && case.holding.structure != Structure::Root && !is_singleton;
        let sites = (
            is_app(suspect.sites.first().map(|it| &it.site)),
            is_app(suspect.holder.object.site.as_ref()),
        );
        Reverse((is_visible, sites, suspect.retained.bytes))
    });
    let cases: Vec<&Case<'_>> = described.iter().map(|&(_, case)| case).collect();
    let mut overlapping: Vec<Vec<usize>> = vec![Vec::new(); cases.len()];
    overlap::pairs(scene, &cases)
        .into_iter()
        .for_each(|(first, later)| overlapping[later].push(first));
    // For each case that leads a suspect, which; and the suspect that each pair of lines has.
    let (mut led, mut twins) = (vec![None; cases.len()], FxHashMap::default());
    let (mut suspects, mut biggest): (Vec<Suspect>, Option<usize>) = (Vec::new(), None);
    for (index, (suspect, case)) in described.into_iter().enumerate() {
        let (is_internal, lines) = (is_internal(scene, case), lines(&suspect));
        let bigger = biggest.filter(|&it| is_internal && case.size.bytes < cases[it].size.bytes);
        if let Some(&twin) = lines.as_ref().and_then(|lines| twins.get(lines)) {
            let twin: &mut Suspect = &mut suspects[twin];
            twin.retained += suspect.retained;
            twin.holders += suspect.holders;
            twin.entries = twin.entries.zip(suspect.entries).map(|(own, more)| own + more);
        } else if let Some(same) = overlapping[index].iter().chain(&bigger).find_map(|&it| led[it])
        {
            let same: &mut Suspect = &mut suspects[same];
            same.retained = std::cmp::max_by_key(same.retained, suspect.retained, |it| it.bytes);
            same.also_held_by.extend((!is_internal).then_some(suspect.holder));
        } else {
            led[index] = Some(suspects.len());
            twins.extend(lines.map(|lines| (lines, suspects.len())));
            biggest = biggest.filter(|&it| cases[it].size.bytes >= case.size.bytes).or(Some(index));
            suspects.push(suspect);
        }
    }
    suspects.order_by_key(|suspect| Reverse(suspect.retained.bytes));
    suspects
}

/// The holder's site and class, and the members' site. Suspects that agree in these are the same lines
/// at work for another owner, as when each subclass has its own list.
fn lines(suspect: &Suspect) -> Option<(Site, String, Site)> {
    let holder = &suspect.holder.object;
    Some((holder.site.clone()?, holder.class.clone(), suspect.sites.first()?.site.clone()))
}

/// Tables of the VM, such as that of symbols, grow along with many leaks. Finalizers and `at_exit`
/// blocks are the program's own doing.
fn is_internal(scene: &Scene<'_>, case: &Case<'_>) -> bool {
    let is_hidden =
        |object| scene.heap.class_of(object).is_none() && scene.graph.role(object) != Role::Thread;
    match scene.families.all[case.holding.family].root {
        Some(root) => !matches!(root, "end_proc" | "finalizers"),
        None => scene.graph.path_upwards(case.holding.objects[0]).take(8).all(is_hidden),
    }
}

fn describe(scene: &Scene<'_>, case: &Case<'_>) -> Suspect {
    let (heap, holding) = (scene.heap, &case.holding);
    let (holder_object, holder, title) = name_holder(scene, case);
    let Payload { sites, classes } = Payload::of(scene, case, holder_object);
    let (holders, entries) = if holding.is_its_members() {
        (1, holding.objects.len() as u64)
    } else {
        let holders = if case.members.is_empty() { &holding.objects } else { &case.holders };
        (holders.len() as u64, holders.iter().map(|&it| slots(scene.graph, it)).sum())
    };
    // In a Hash whose keys and values are both objects, two members make an entry.
    let references: usize = case.holders.iter().map(|&it| contents(scene.graph, it).len()).sum();
    let is_paired = holding.structure == Structure::Hash && 2 * references as u64 > 3 * entries;
    let by_members = (case.members.len() as u64).div_ceil(1 + u64::from(is_paired));
    let gained = case.facts.series.as_ref().map_or(0, |series| series.gain());
    let covered_entries = if case.members.is_empty() { 0 } else { by_members.max(gained) };
    let (fingerprint, other_fingerprints) =
        fingerprints(scene, case, (holder_object, &holder), sites.first());
    Suspect {
        other_fingerprints,
        fingerprint,
        finding: case.finding,
        title,
        holders,
        entries: (holding.structure != Structure::Text).then_some(entries),
        retained: case.size,
        extent: Extent::of(scene, case, holder_object),
        entry_bytes: case.size.bytes.checked_div(covered_entries),
        example: case
            .members
            .iter()
            .max_by_key(|&&it| heap.generation(it))
            .map(|&it| (scene.namer.describe(it), scene.retention.retained(it))),
        survivors: survivors(scene, &case.members),
        sizes: case.facts.series.as_ref().map(|series| series.sizes.clone()).unwrap_or_default(),
        evidence: case.evidence(),
        known: case.known(),
        also_held_by: Vec::new(),
        source_line: None,
        stored: stored::of(scene, case),
        quarry: Quarry::of(scene, case, holder_object),
        stacks: stored::stacks(scene, case),
        waits_at: None,
        stores: Vec::new(),
        work: Vec::new(),
        rate: None,
        holder,
        sites,
        classes,
    }
}

fn survivors(scene: &Scene<'_>, members: &[ObjectId]) -> Option<Survivors> {
    let history = &scene.timeline?.history;
    let births = Births::count(members.iter().filter_map(|&it| scene.heap.generation(it)));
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
