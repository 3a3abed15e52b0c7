//! Finds each holder of the newest dump in the earlier ones.
//!
//! A family is found by its path, which survives compaction. A holder that is now reached by
//! another path is found by its address, and its earlier size is moved to the family of today.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::families::{Extent, Families, Family, slots};
use super::holding::{Holding, MIN_MEMBERS, Member};
use super::scene::Scene;
use super::snapshot::{self, FEW_HOLDERS, Sizes, Snapshot};
use crate::analysis::leaks::facts::{Births, DumpFacts, SeriesFacts, Structure};
use crate::graph::{Graph, Role};
use crate::heap::ObjectId;
use crate::util::units::ratio;

/// Collections whose mean length grows by less than this are multiplying, not growing.
const OWN_GROWTH: f64 = 1.1;

/// The earlier dumps in the terms of the newest, oldest first.
pub struct Past {
    dumps: Vec<Then>,
    /// Of every dump, the newest too.
    pub totals: Vec<DumpFacts>,
}

struct Then {
    families: FxHashMap<u64, Extent>,
    /// The slots that each holder had, of those that are followed one by one.
    holders: FxHashMap<ObjectId, u64>,
    /// For each family, what those of `holders` that are in it have gained since.
    gains: FxHashMap<u64, u64>,
    /// For each family, its sampled members, each after its holder; `None` for one that has gone.
    members: FxHashMap<u64, Vec<[Option<ObjectId>; 2]>>,
}

impl Past {
    /// `by_site` says how `families` were sorted, and `newest` has their totals.
    pub fn of(
        graph: &Graph,
        families: &Families<'_>,
        earlier: &[Snapshot],
        by_site: bool,
        newest: DumpFacts,
    ) -> Self {
        let sizes: Vec<&Sizes> = earlier
            .iter()
            .map(|it| it.by_site.as_ref().filter(|_| by_site).unwrap_or(&it.plain))
            .collect();
        let dumps: Vec<Then> =
            sizes.par_iter().map(|sizes| Then::of(graph, families, sizes)).collect();
        let mut totals: Vec<DumpFacts> =
            earlier.iter().map(|it| it.totals.clone()).chain([newest]).collect();
        let now =
            if earlier.is_empty() { FxHashMap::default() } else { snapshot::extents(families) };
        for (index, before) in sizes.iter().enumerate() {
            let after = sizes.get(index + 1).map_or(&now, |next| &next.families);
            let replaced = dumps[index]
                .replaced()
                .saturating_sub(dumps.get(index + 1).map_or(0, Then::replaced));
            totals[index + 1].changed_objects = difference(&before.families, after) + replaced;
        }
        Self { dumps, totals }
    }

    fn extents(&self, family: &Family<'_>) -> impl Iterator<Item = Extent> {
        self.dumps
            .iter()
            .map(|then| then.families.get(&family.identity).copied().unwrap_or_default())
    }

    pub fn has_multiplied(&self, family: &Family<'_>) -> bool {
        self.extents(family).any(|then| then.objects < family.extent.objects)
    }

    pub fn has_grown(&self, family: &Family<'_>) -> bool {
        (family.longest >= MIN_MEMBERS || family.is_chain())
            && self.extents(family).any(|then| family.size().slots >= then.slots + MIN_MEMBERS)
            && self.is_own_growth(family)
    }

    /// As opposed to growing only in number, along with whatever holds the collections.
    fn is_own_growth(&self, family: &Family<'_>) -> bool {
        let (now, mean) = (family.size(), |it: Extent| ratio(it.slots, it.objects));
        let had_it =
            self.dumps.iter().zip(self.extents(family)).filter(|(_, extent)| extent.objects > 0);
        let had_it = Vec::from_iter(had_it);
        let is_own = |&(then, extent): &(&Then, Extent)| {
            let by_the_same = then.gains.get(&family.identity).copied().unwrap_or(0);
            now.objects <= extent.objects
                || mean(now) >= OWN_GROWTH * mean(extent)
                || 2 * by_the_same > now.slots.saturating_sub(extent.slots)
        };
        match had_it.first() {
            Some(first) => is_own(first) && is_own(&had_it[had_it.len() / 2]),
            None => now.objects <= FEW_HOLDERS,
        }
    }

    /// Takes out of `holding` the collections that have one size in every dump, unless all do, so that
    /// a big table is not named for its growing neighbour. Returns them.
    pub fn set_unchanged_aside(
        &self,
        scene: &Scene<'_>,
        holding: &mut Holding,
    ) -> FxHashSet<ObjectId> {
        let is_unchanged = |&object: &ObjectId| {
            let now = slots(scene.graph, object);
            self.dumps.iter().all(|then| then.holders.get(&object) == Some(&now))
        };
        if holding.is_its_members() || holding.objects.iter().all(is_unchanged) {
            return FxHashSet::default();
        }
        holding.objects.extract_if(.., |object| is_unchanged(object)).collect()
    }

    /// `None` for one dump.
    pub fn most_grown(&self, scene: &Scene<'_>, holding: &Holding) -> Option<ObjectId> {
        let first = self.dumps.first()?;
        let gain = |&&object: &&ObjectId| {
            slots(scene.graph, object)
                .saturating_sub(first.holders.get(&object).map_or(0, |&it| it))
        };
        holding.holders().iter().rev().max_by_key(gain).copied()
    }

    /// The holder's course without the `unchanged` part of its family, and the members that it gained.
    pub fn follow(
        &self,
        scene: &Scene<'_>,
        holding: &Holding,
        members: &[Member],
        unchanged: &FxHashSet<ObjectId>,
    ) -> Option<(SeriesFacts, Vec<ObjectId>)> {
        let family = &scene.families.all[holding.family];
        let is_new = self.extents(family).all(|then| then.objects == 0);
        // A thread that has ended is reached by another path. If threads pile up, their holder shows it.
        let is_thread = holding.structure == Structure::Table
            && scene.graph.role(holding.objects[0]) == Role::Thread;
        // Compiled code is a tree of its blocks, which never gains one. It only comes by another path
        // once the stack that ran it has let go.
        let is_compiled_code = holding.structure == Structure::Chain
            && &*scene.heap.kind(holding.objects[0]).subtype == "iseq";
        if self.dumps.is_empty()
            || !self.is_own_growth(family)
            || (is_new && is_thread)
            || is_compiled_code
        {
            return None;
        }
        let mut aside = Extent::default();
        unchanged.iter().for_each(|&it| aside += Extent::of(scene.graph, it));
        let now = family.size().less(aside);
        let extents = Vec::from_iter(self.extents(family).map(|it| it.less(aside)).chain([now]));
        let (smallest, then) = extents.iter().enumerate().min_by_key(|(_, it)| it.slots)?;
        let gain = now.slots - then.slots;
        let gained = gained_members(
            scene,
            holding,
            members,
            self.totals[smallest].generation,
            ratio(gain, now.slots),
        );
        let mut weight = holding.scale(scene, members.len(), gained.len()).weigh(scene, &gained);
        if !holding.is_its_members() {
            // Its own table grows in steps, so what the new entries need counts if that is more.
            let needed = if holding.structure == Structure::Text { gain } else { 8 * gain };
            weight.bytes =
                weight.bytes.max(now.bytes.saturating_sub(then.bytes)).max(needed.min(now.bytes));
        }
        let name = |object: ObjectId| scene.graph.constant_name(object);
        let is_namespace = name(holding.objects[0]).is_some_and(|name| name != "Object");
        let facts = SeriesFacts {
            sizes: extents.iter().map(|extent| extent.slots).collect(),
            kept: self.kept(holding, family, members, unchanged),
            is_new,
            is_same: self
                .dumps
                .get(smallest)
                .and_then(|it| it.gains.get(&family.identity))
                .is_some_and(|&by_the_same| 2 * by_the_same > gain),
            gained: weight,
            births: Births::count(
                gained.iter().filter_map(|&it| scene.timeline.and(scene.heap.generation(it))),
            ),
            modules: members.iter().filter(|it| is_namespace && name(it.object).is_some()).count()
                as u64,
        };
        Some((facts, gained))
    }

    fn kept(
        &self,
        holding: &Holding,
        family: &Family<'_>,
        members: &[Member],
        unchanged: &FxHashSet<ObjectId>,
    ) -> Vec<Option<f64>> {
        if holding.structure == Structure::Text {
            // Another String in the same place is a new value, and not the old one grown.
            let is_same =
                |then: &Then| holding.objects.iter().any(|it| then.holders.contains_key(it));
            return self
                .dumps
                .iter()
                .map(|then| Some(f64::from(u8::from(is_same(then)))))
                .collect();
        }
        let sample = |then: &Then| {
            let pairs = then.members.get(&family.identity).into_iter().flatten();
            let pairs =
                pairs.filter(|[holder, _]| holder.is_none_or(|it| !unchanged.contains(&it)));
            Vec::from_iter(pairs.map(|&[_, member]| member))
        };
        let samples = Vec::from_iter(self.dumps.iter().map(sample));
        let mut missing: FxHashSet<ObjectId> =
            samples.iter().flatten().flatten().copied().collect();
        members.iter().for_each(|member| _ = missing.remove(&member.object));
        let share = |sample: &Vec<Option<ObjectId>>| {
            let kept = sample.iter().flatten().filter(|it| !missing.contains(it)).count();
            (!sample.is_empty()).then(|| ratio(kept as u64, sample.len() as u64))
        };
        samples.iter().map(share).collect()
    }
}

impl Then {
    fn of(graph: &Graph, families: &Families<'_>, sizes: &Sizes) -> Self {
        let mut then = Self {
            families: sizes.families.clone(),
            holders: FxHashMap::default(),
            gains: FxHashMap::default(),
            members: FxHashMap::default(),
        };
        for &(sighting, family_then, extent) in &sizes.holders {
            // A far shorter collection at the same address is most likely another one.
            let found =
                sighting.find(&graph.heap).filter(|&it| 2 * slots(graph, it) >= extent.slots);
            let Some((object, id)) = found.and_then(|it| Some((it, families.of_object(it)?)))
            else {
                continue;
            };
            let (family, now) = (&families.all[id], slots(graph, object));
            if family.identity != family_then {
                // Classes are known by name, and small collections come and go at one address.
                if family.is_chain() || family.parent.is_none() || extent.slots < FEW_HOLDERS {
                    continue;
                }
                then.families.entry(family_then).and_modify(|it| *it = it.less(extent));
                *then.families.entry(family.identity).or_default() += extent;
            }
            then.holders.insert(object, extent.slots);
            *then.gains.entry(family.identity).or_default() += now.saturating_sub(extent.slots);
        }
        for (&family, sample) in &sizes.members {
            let alive = sample
                .iter()
                .map(|pair| pair.map(|it| it.find(&graph.heap).filter(|&it| graph.is_live(it))));
            then.members.insert(family, alive.collect());
        }
        then
    }

    /// About how many of the members of that time have gone since.
    fn replaced(&self) -> u64 {
        let gone = |(family, sample): (&u64, &Vec<[Option<ObjectId>; 2]>)| {
            let extent = self.families.get(family).copied().unwrap_or_default();
            let gone = sample.iter().filter(|[_, member]| member.is_none()).count() as u64;
            (extent.slots as f64 * ratio(gone, sample.len() as u64)) as u64
        };
        self.members.iter().map(gone).sum()
    }
}

/// By how many objects and slots the families of two dumps differ.
fn difference(before: &FxHashMap<u64, Extent>, after: &FxHashMap<u64, Extent>) -> u64 {
    let gone = before.iter().filter(|(family, _)| !after.contains_key(family));
    let changed = after.iter().map(|(family, now)| {
        let then = before.get(family).copied().unwrap_or_default();
        now.objects.abs_diff(then.objects)
            + if now.objects == then.objects { now.slots.abs_diff(then.slots) } else { 0 }
    });
    changed.chain(gone.map(|(_, then)| then.objects)).sum()
}

/// Those born since `generation`. Without ages, a `share` of the members stands for them: the last
/// ones where there is an order, and else those of middling size.
fn gained_members(
    scene: &Scene<'_>,
    holding: &Holding,
    all: &[Member],
    generation: Option<u32>,
    share: f64,
) -> Vec<ObjectId> {
    let objects = all.iter().map(|member| member.object);
    if share == 0.0 {
        return Vec::new();
    } else if generation.is_some() && scene.timeline.is_some() {
        return objects.filter(|&it| scene.heap.generation(it) >= generation).collect();
    }
    let count = |members: usize| (share * members as f64).round() as usize;
    if matches!(holding.structure, Structure::Table | Structure::Root) {
        // A class refers to many others, which are no part of what it gained.
        let mut own = Vec::from_iter(objects.filter(|&it| {
            scene.graph.constant_name(it).is_none()
                || scene.retention.dominator(it) == Some(holding.objects[0])
        }));
        own.sort_by_key(|&member| scene.retention.retained(member).bytes);
        let count = count(all.len()).min(own.len());
        return own[(own.len() - count) / 2..][..count].to_vec();
    }
    let last_ones = all
        .chunk_by(|a, b| a.holder == b.holder)
        .flat_map(|own| &own[own.len() - count(own.len())..]);
    last_ones.map(|member| member.object).collect()
}
