//! The first stage: measures the heaps and produces the [`facts`](super::facts), without judging
//! them. `leaks/mod.rs` explains the terms.
//!
//! - `families` sorts the live objects of a dump by their class, site and path.
//! - `holding` gathers the objects and members of each family that can take in members.
//! - For each such holder, `cohort` measures the members' ages, and `marks` reads its memory layout
//!   and its owner. `earlier` finds its size in the earlier dumps, of which `snapshot` keeps what
//!   is needed.
//! - `timeline` and `log` measure the process as a whole.
//!
//! This code visits every live object, so it is where `leaks` spends its time.

mod cohort;
mod earlier;
pub mod families;
pub mod holding;
pub mod log;
mod marks;
pub mod newest;
pub mod snapshot;
pub mod timeline;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::facts::{HolderFacts, Structure};
use crate::heap::{ObjectId, read_ahead};
use crate::ruby::known::Nature;
use crate::util::order::Ordered;
use cohort::Cohort;
pub use earlier::EarlierDumps;
use families::{Families, FamilyId};
use holding::{Holding, Member};
use newest::NewestDump;

/// The most outer holders that are noted for one holder. Only the nearest few matter, and without a
/// limit these lists could take quadratic room.
const MOST_ENCLOSING: usize = 16;

/// The objects behind one [`HolderFacts`]. The rules do not see them, but they are needed again to
/// name and weigh the holder if it is reported.
pub struct Measured {
    pub holding: Holding,
    pub members: Vec<Member>,
    /// The members of each of [`HolderFacts::cohorts`], in the same order.
    pub cohorts: Vec<Vec<ObjectId>>,
    /// The members that it gained between the dumps. Without tracing this is a guess.
    pub gained: Vec<ObjectId>,
    /// The object that stands for the holder: the one that grew most, or in a single dump the
    /// longest.
    pub main: ObjectId,
}

/// The holders that are worth measuring, outer ones first: those that took in members after boot,
/// that grew between the dumps, or that may be growing in place as a String does. `boot_end` is a
/// generation, and is `None` without tracing.
pub fn candidates(
    graph: &crate::graph::Graph,
    families: &Families<'_>,
    boot_end: Option<u32>,
    earlier: &EarlierDumps,
) -> Vec<Holding> {
    let arrivals = boot_end.map(|boot_end| holding::has_arrivals(graph, families, boot_end));
    let is_wanted = families.all.iter().enumerate().map(|(id, family)| {
        arrivals.as_ref().is_some_and(|arrivals| arrivals[id])
            || earlier.has_grown(family)
            || (boot_end.is_some() && marks::may_grow_in_place(family))
    });
    let mut holdings = Holding::gather(graph, families, &Vec::from_iter(is_wanted));
    holdings.order_by_key(|holding| (families.all[holding.family].depth, holding.family));
    holdings
}

/// Measures each of `holdings`, except the recorder's own. The two results are in the same order.
pub fn holders(
    dump: &NewestDump<'_>,
    holdings: Vec<Holding>,
    earlier: &EarlierDumps,
) -> (Vec<HolderFacts>, Vec<Measured>) {
    let (mut facts, measured): (Vec<_>, Vec<_>) = holdings
        .into_par_iter()
        .with_max_len(1)
        .filter(|holding| !marks::is_agents_thread_list(dump, holding))
        .map(|holding| measure_holder(dump, holding, earlier))
        .unzip();
    let owners = owners_by_family(dump, &measured, earlier);
    for (index, (facts, measured)) in facts.iter_mut().zip(&measured).enumerate() {
        let above = dump.families.upwards(measured.holding.family);
        let enclosing = above.filter_map(|family| owners.get(&family)).flatten();
        facts.within = enclosing.filter(|it| it.0 < index).take(MOST_ENCLOSING).copied().collect();
    }
    (facts, measured)
}

/// Measures one holder. [`HolderFacts::within`] is left empty, since it depends on the other
/// holders.
fn measure_holder(
    dump: &NewestDump<'_>,
    mut holding: Holding,
    earlier: &EarlierDumps,
) -> (HolderFacts, Measured) {
    let unchanged = earlier.set_unchanged_aside(dump, &mut holding);
    let (members, longest) = (holding.members(dump), holding.longest(dump));
    let at_one_length = marks::at_one_length(dump, &holding, longest);
    let cohorts = Cohort::split(dump, &holding, &members, &at_one_length);
    let (series, gained) = earlier.follow(dump, &holding, &members, &unchanged).unzip();
    let main = earlier.most_grown(dump, &holding).unwrap_or(longest);
    let known = marks::known(dump, main, &members);
    let running_work_seconds = match known {
        Some(row) if row.nature == Nature::UntilWorkEnds => marks::longest_work_seconds(dump),
        _ => marks::running_work_seconds(dump, main).filter(|_| !holding.objects_are_members()),
    };
    let facts = HolderFacts {
        structure: holding.structure,
        within: Vec::new(),
        collections: holding.holders().len() as u64,
        at_one_length: at_one_length.len() as u64,
        marks: marks::of(dump, &holding, longest),
        limit: marks::limit(dump, &holding, main),
        known: known.map(|row| row.name.to_owned()),
        is_in_running_work: running_work_seconds.is_some() || marks::is_stack(dump, main, &members),
        running_work_seconds,
        contents: marks::contents_in_place(dump, &holding, longest, members.len()),
        cohorts: cohorts.iter().map(|cohort| cohort.facts.clone()).collect(),
        series,
    };
    let cohorts = cohorts.into_iter().map(|cohort| cohort.members).collect();
    (facts, Measured { holding, members, cohorts, gained: gained.unwrap_or_default(), main })
}

/// A holder's index and one of its cohorts, as in [`HolderFacts::within`].
type Owner = (usize, Option<usize>);

/// For each family, the holders whose new members make up a fair part of it. A holder whose path
/// runs through that family lies within those.
fn owners_by_family(
    dump: &NewestDump<'_>,
    all: &[Measured],
    earlier: &EarlierDumps,
) -> FxHashMap<FamilyId, Vec<Owner>> {
    let found: Vec<_> = all
        .par_iter()
        .enumerate()
        .flat_map_iter(|(index, measured)| owned_families(dump, index, measured, earlier))
        .collect();
    let mut owners: FxHashMap<FamilyId, Vec<_>> = FxHashMap::default();
    found.into_iter().for_each(|(family, owner)| owners.entry(family).or_default().push(owner));
    owners
}

/// The families that consist in good part of the new members of the holder at `index`.
fn owned_families(
    dump: &NewestDump<'_>,
    index: usize,
    measured: &Measured,
    earlier: &EarlierDumps,
) -> Vec<(FamilyId, Owner)> {
    let mut found = Vec::new();
    for (cohort, members) in measured.cohorts.iter().enumerate() {
        let families = main_families(dump, members.iter().copied());
        found.extend(families.map(|family| (family, (index, Some(cohort)))));
    }
    if !measured.gained.is_empty() {
        // The holder's gain covers only those families of its members that have become more
        // numerous.
        let is_chain = measured.holding.structure == Structure::Chain;
        let families = main_families(dump, measured.members.iter().map(|it| it.object))
            .filter(|&id| is_chain || earlier.has_multiplied(&dump.families.all[id]));
        found.extend(families.map(|family| (family, (index, None))));
    }
    found
}

/// The families in which at least a quarter of the objects are among `members`.
fn main_families<'a>(
    dump: &'a NewestDump<'_>,
    members: impl Iterator<Item = ObjectId>,
) -> impl Iterator<Item = FamilyId> + 'a {
    let mut counts: FxHashMap<FamilyId, u64> = FxHashMap::default();
    let members = read_ahead(members, |member| dump.families.of_object(member).unwrap_or(0));
    for family in members.filter_map(|member| dump.families.of_object(member)) {
        *counts.entry(family).or_default() += 1;
    }
    counts.retain(|&id, count| 4 * *count >= dump.families.all[id].extent.objects);
    counts.into_keys()
}
