//! Turns findings into suspects: one for each cause, with a holder that a programmer would recognise.

pub mod overlap;
pub mod payload;

use std::cmp::Reverse;

use rayon::prelude::*;

use super::measure::births::Births;
use super::measure::families::slots;
use super::measure::holding::{Structure, contents};
use super::measure::scene::Scene;
use super::verdict::Finding;
use crate::dump::RecordType;
use crate::graph::Role;
use crate::heap::{ObjectId, Site, Tally};
use crate::ruby::Package;
use crate::select::grouping::ranked;
use crate::select::holder::Holder;
use crate::select::naming::{Described, root_label};
use crate::util::stable_hash;
use payload::{Payload, SiteShare, steadiest};

const SURVIVOR_BARS: usize = 16;

#[derive(Clone, Debug)]
pub struct Suspect {
    pub fingerprint: String,
    /// Such as `Hash in Phrases` or `chain of Revision in Document`.
    pub title: String,
    pub holder: Holder,
    /// How many like holders there are, as with one list per thread.
    pub holders: u64,
    /// In all of them; `None` for a String.
    pub entries: Option<u64>,
    pub retained: Tally,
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
    /// Other holders that grow by the same cause.
    pub also_held_by: Vec<Holder>,
    /// The text of the first site, if the file is at hand.
    pub source_line: Option<String>,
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

/// Worst first.
pub fn from_findings(scene: &Scene<'_>, findings: &[&Finding<'_>]) -> Vec<Suspect> {
    let mut described: Vec<(Suspect, &Finding<'_>)> =
        findings.par_iter().map(|&finding| (describe(scene, finding), finding)).collect();
    // Of two holders with one cause, the application's is the one to fix.
    described.sort_by_cached_key(|(suspect, finding)| {
        let is_app =
            |site: Option<&Site>| site.is_some_and(|site| site.file.package == Package::App);
        let is_visible = !is_internal(scene, finding);
        let sites = (
            is_app(suspect.sites.first().map(|it| &it.site)),
            is_app(suspect.holder.object.site.as_ref()),
        );
        Reverse((is_visible, sites, suspect.retained.bytes))
    });
    let findings: Vec<&Finding<'_>> = described.iter().map(|&(_, finding)| finding).collect();
    let overlaps = overlap::pairs(scene, &findings);
    let mut causes: Vec<(Suspect, usize)> = Vec::new();
    for (index, (suspect, finding)) in described.into_iter().enumerate() {
        let is_internal = is_internal(scene, finding);
        let same = causes.iter_mut().find(|(cause, first)| {
            is_twin(cause, &suspect)
                || overlaps.binary_search(&(*first, index)).is_ok()
                || (is_internal && finding.size.bytes < findings[*first].size.bytes)
        });
        match same {
            Some((cause, _)) if is_twin(cause, &suspect) => {
                cause.retained += suspect.retained;
                cause.holders += suspect.holders;
                cause.entries = cause.entries.zip(suspect.entries).map(|(own, more)| own + more);
            }
            Some((cause, _)) => {
                cause.retained =
                    std::cmp::max_by_key(cause.retained, suspect.retained, |it| it.bytes);
                cause.also_held_by.extend((!is_internal).then_some(suspect.holder));
            }
            None => causes.push((suspect, index)),
        }
    }
    let mut suspects: Vec<Suspect> = causes.into_iter().map(|(suspect, _)| suspect).collect();
    suspects.sort_by_key(|suspect| Reverse(suspect.retained.bytes));
    suspects
}

/// The same lines at work for another owner, as when each subclass has its own list.
fn is_twin(one: &Suspect, other: &Suspect) -> bool {
    let (holders, sites) =
        ([one, other].map(|it| &it.holder.object), [one, other].map(|it| it.sites.first()));
    holders[0].site.is_some()
        && (&holders[0].site, &holders[0].class) == (&holders[1].site, &holders[1].class)
        && sites[0].zip(sites[1]).is_some_and(|(a, b)| a.site == b.site)
}

/// Tables of the VM, such as that of symbols, grow along with many leaks.
fn is_internal(scene: &Scene<'_>, finding: &Finding<'_>) -> bool {
    let is_hidden =
        |object| scene.heap.class_of(object).is_none() && scene.graph.role(object) != Role::Thread;
    matches!(finding.holding.structure, Structure::Root(_))
        || scene.graph.path_upwards(finding.holding.objects[0]).take(8).all(is_hidden)
}

fn describe(scene: &Scene<'_>, finding: &Finding<'_>) -> Suspect {
    let (heap, holding) = (scene.heap, &finding.holding);
    let (holder_object, holder, title) = name_holder(scene, finding);
    let Payload { sites, classes } = Payload::of(scene, finding, holder_object);
    let (holders, entries) = if holding.is_its_members() {
        (1, holding.objects.len() as u64)
    } else {
        let holders = if finding.members.is_empty() { &holding.objects } else { &finding.holders };
        (holders.len() as u64, holders.iter().map(|&it| slots(scene.graph, it)).sum())
    };
    // In a Hash whose keys and values are both objects, two members make an entry.
    let references: usize = finding.holders.iter().map(|&it| contents(scene.graph, it).len()).sum();
    let is_paired = holding.structure == Structure::Hash && 2 * references as u64 > 3 * entries;
    let by_members = (finding.members.len() as u64).div_ceil(1 + u64::from(is_paired));
    let gained = finding.growth.as_ref().map_or(0, |growth| growth.gained_slots());
    let covered_entries = if finding.members.is_empty() { 0 } else { by_members.max(gained) };
    Suspect {
        fingerprint: fingerprint(scene, finding, (holder_object, &holder), sites.first()),
        title,
        holders,
        entries: (holding.structure != Structure::Text).then_some(entries),
        retained: finding.size,
        entry_bytes: finding.size.bytes.checked_div(covered_entries),
        example: finding
            .members
            .iter()
            .max_by_key(|&&it| heap.generation(it))
            .map(|&it| (scene.namer.describe(it), scene.retention.retained(it))),
        survivors: survivors(scene, &finding.members),
        sizes: finding
            .growth
            .iter()
            .flat_map(|growth| &growth.extents)
            .map(|it| it.slots)
            .collect(),
        evidence: finding.judgement.evidence.clone(),
        also_held_by: Vec::new(),
        source_line: None,
        holder,
        sites,
        classes,
    }
}

/// The holder that Ruby code can name: the Set rather than its Hash, the owner of a chain.
pub fn name_holder(scene: &Scene<'_>, finding: &Finding<'_>) -> (ObjectId, Holder, String) {
    let (heap, graph, holding) = (scene.heap, scene.graph, &finding.holding);
    let mut object = finding.holders[0];
    let member = scene.namer.class(object);
    if holding.structure == Structure::Chain {
        let mut since_link = 0;
        for step in graph.path_upwards(object) {
            since_link = if scene.namer.class(step) == member { 0 } else { since_link + 1 };
            match since_link {
                0 | 1 => object = step,
                9.. => break,
                _ => {}
            }
        }
    }
    let is_wrapper = |above: ObjectId| {
        graph.role(above) == Role::Collection
            && !matches!(heap.record_type(above), RecordType::Array | RecordType::Hash)
    };
    let is_hidden =
        |object: ObjectId| graph.role(object).is_plumbing() || heap.class_of(object).is_none();
    let lifted = graph.path_upwards(object).take(16).find(|&step| {
        !is_hidden(step)
            && !graph
                .parent(step)
                .is_some_and(|above| is_wrapper(above) && graph.role(step) == Role::Collection)
    });
    let object = lifted.unwrap_or(object);
    let holder = Holder::of(scene.namer, object);
    let title = match holding.structure {
        Structure::Root("finalizers") => "finalizers".to_owned(),
        Structure::Root("end_proc") => "at_exit blocks".to_owned(),
        Structure::Root(name) => format!("{member} objects held by {}", root_label(name)),
        Structure::Chain if holder.object.class == member => format!("chain of {}", holder.title),
        Structure::Chain if holder.object.role == Role::Instance => {
            format!("chain of {member} in {}", holder.object.class)
        }
        Structure::Chain => format!("chain of {member} in {}", holder.title),
        Structure::Table if !finding.members.is_empty() => {
            match (commonest_class(scene, &finding.members), holder.object.class.as_str()) {
                (Some("IMEMO ment"), _) => format!("methods of {}", holder.title),
                (Some(class), "Ractor") => format!("{class} objects held by the VM"),
                (class, _) => format!("{} objects in {}", class.unwrap_or_default(), holder.title),
            }
        }
        _ => holder.title.clone(),
    };
    (object, holder, title)
}

fn commonest_class<'a>(scene: &Scene<'a>, members: &[ObjectId]) -> Option<&'a str> {
    let sample = members.iter().step_by(members.len().div_ceil(10_000).max(1));
    steadiest(&ranked(sample.map(|&member| (scene.namer.class(member), 1))))
}

/// Stored in users' configuration, so its ingredients and their spelling must not change. The
/// owner is not among them, because of two equal paths either may be the one that names it.
fn fingerprint(
    scene: &Scene<'_>,
    finding: &Finding<'_>,
    (object, holder): (ObjectId, &Holder),
    first: Option<&SiteShare>,
) -> String {
    let file = |site: &Site| site.file.without_version();
    let member_class = commonest_class(scene, &finding.members);
    let module = std::iter::successors(Some(object), |&step| scene.retention.dominator(step))
        .find_map(|step| scene.graph.constant_name(step));
    let parts = [
        // A class's own collection is known by the class; one in an instance, by both.
        module.filter(|&module| module != "Object" && module != holder.place).map(str::to_owned),
        Some(holder.place.clone()),
        Some(holder.object.class.clone()),
        holder.object.site.as_ref().map(file),
        first.map(|first| file(&first.site)),
        first
            .and_then(|first| first.method.as_deref())
            .map(|it| it.replace(|c: char| c.is_ascii_digit(), "")),
        member_class.map(str::to_owned),
    ];
    stable_hash::hex(parts.map(Option::unwrap_or_default).join("\n").as_bytes())
}

fn survivors(scene: &Scene<'_>, members: &[ObjectId]) -> Option<Survivors> {
    let timeline = scene.timeline?;
    let births = Births::of(scene.heap, members);
    let first_generation = births.first().filter(|&first| first <= timeline.end)?;
    let start = first_generation.min(timeline.boot_end + 1);
    Some(Survivors {
        bars: births.spread(
            start,
            timeline.end,
            SURVIVOR_BARS.min((timeline.end - start) as usize + 1),
        ),
        first_generation,
        generations: timeline.end - first_generation + 1,
        occupied: births.occupied(timeline.end),
    })
}

/// What all the findings weigh, with what they share counted once.
pub fn total_bytes(scene: &Scene<'_>, findings: &[&Finding<'_>], suspects: &[Suspect]) -> u64 {
    let sum = suspects.iter().map(|suspect| suspect.retained.bytes).sum();
    if suspects.len() < 2 {
        return sum;
    }
    let objects = findings.iter().flat_map(|it| it.members.iter().chain(&it.holding.objects));
    scene.retention.retained_together(objects.copied()).bytes.min(sum)
}
