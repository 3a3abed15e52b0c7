//! Finds each holder of the newest dump in the snapshots of the earlier ones, and measures how it
//! changed.
//!
//! A family is found by its path, which survives compaction. But a path can change while the
//! collection stays the same, when the program takes a second reference to it. So big collections
//! are also found by their address, and their earlier size is moved to the family that they are in
//! now.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::families::{Extent, Families, Family, slots};
use super::holding::{Holding, MIN_MEMBERS, Member};
use super::newest::NewestDump;
use super::snapshot::{self, FEW_HOLDERS, Sizes, Snapshot};
use crate::analysis::leaks::facts::{Births, DumpFacts, SeriesFacts, Structure};
use crate::graph::{Graph, Role};
use crate::heap::ObjectId;
use crate::util::units::ratio;

/// Collections that become more numerous are also growing themselves only if their mean length
/// rises by this factor.
const OWN_GROWTH: f64 = 1.1;

/// The earlier dumps of a series, matched with the objects and families of the newest.
pub struct EarlierDumps {
    /// Oldest first. Empty if there is only one dump.
    dumps: Vec<EarlierDump>,
    /// The totals of every dump, oldest first, and including the newest.
    pub totals: Vec<DumpFacts>,
}

/// One earlier dump. Its object ids are those of the newest dump, and a `u64` key is a
/// [`Family::identity`].
struct EarlierDump {
    /// The size that each family had.
    families: FxHashMap<u64, Extent>,
    /// How many slots each collection had, for those that the snapshot remembered one by one.
    holders: FxHashMap<ObjectId, u64>,
    /// For each family, how many slots its collections in `holders` have gained since.
    gains: FxHashMap<u64, u64>,
    /// For each family, its sampled pairs of a collection and a member. An object that has gone
    /// since is `None`.
    members: FxHashMap<u64, Vec<[Option<ObjectId>; 2]>>,
}

impl EarlierDumps {
    /// Matches the `earlier` snapshots with the newest dump's `graph` and `families`. `by_site`
    /// says how those families were sorted, and `newest` has that dump's totals.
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
        let dumps: Vec<EarlierDump> =
            sizes.par_iter().map(|sizes| EarlierDump::of(graph, families, sizes)).collect();
        let mut totals: Vec<DumpFacts> =
            earlier.iter().map(|it| it.totals.clone()).chain([newest]).collect();
        let now =
            if earlier.is_empty() { FxHashMap::default() } else { snapshot::extents(families) };
        // A full cache changes its members but not its size, so replaced members count as a change
        // too.
        for (index, before) in sizes.iter().enumerate() {
            let after = sizes.get(index + 1).map_or(&now, |next| &next.families);
            let replaced = dumps[index]
                .replaced()
                .saturating_sub(dumps.get(index + 1).map_or(0, EarlierDump::replaced));
            totals[index + 1].changed_objects = difference(&before.families, after) + replaced;
        }
        Self { dumps, totals }
    }

    /// The family's size in each earlier dump, which is zero where it did not exist.
    fn extents(&self, family: &Family<'_>) -> impl Iterator<Item = Extent> {
        self.dumps
            .iter()
            .map(|then| then.families.get(&family.identity).copied().unwrap_or_default())
    }

    /// Whether the family has more objects than in some earlier dump.
    pub fn has_multiplied(&self, family: &Family<'_>) -> bool {
        self.extents(family).any(|then| then.objects < family.extent.objects)
    }

    /// Whether the family is a holder that has gained enough entries to be worth measuring.
    pub fn has_grown(&self, family: &Family<'_>) -> bool {
        (family.longest >= MIN_MEMBERS || family.is_chain())
            && self.extents(family).any(|then| family.size().slots >= then.slots + MIN_MEMBERS)
            && self.is_own_growth(family)
    }

    /// Whether the family's collections got longer, and did not just become more numerous. If
    /// `ORDERS` leaks, the `@items` Arrays of all orders have ever more entries together, but that
    /// growth belongs to `ORDERS`.
    ///
    /// The family is compared with the first and the middle of the dumps that have it. One that no
    /// earlier dump has counts as growing itself if it has few objects.
    fn is_own_growth(&self, family: &Family<'_>) -> bool {
        let had_it =
            self.dumps.iter().zip(self.extents(family)).filter(|(_, extent)| extent.objects > 0);
        let had_it = Vec::from_iter(had_it);
        let Some(&first) = had_it.first() else { return family.size().objects <= FEW_HOLDERS };
        let middle = had_it[had_it.len() / 2];
        [first, middle].into_iter().all(|(then, extent)| then.is_own_growth_since(family, extent))
    }

    /// Removes from `holding` the collections that have the same size in every dump, and returns
    /// them. Otherwise a big constant table could be blamed for a growing list of the same family.
    /// If no collection has changed, all stay.
    pub fn set_unchanged_aside(
        &self,
        dump: &NewestDump<'_>,
        holding: &mut Holding,
    ) -> FxHashSet<ObjectId> {
        let is_unchanged = |&object: &ObjectId| {
            let now = slots(dump.graph, object);
            self.dumps.iter().all(|then| then.holders.get(&object) == Some(&now))
        };
        if holding.objects_are_members() || holding.objects.iter().all(is_unchanged) {
            return FxHashSet::default();
        }
        holding.objects.extract_if(.., |object| is_unchanged(object)).collect()
    }

    /// The collection that has gained most since the first dump. `None` for one dump, a chain or a
    /// root.
    pub fn most_grown(&self, dump: &NewestDump<'_>, holding: &Holding) -> Option<ObjectId> {
        let first = self.dumps.first()?;
        holding.holders().iter().rev().copied().max_by_key(|&object| {
            slots(dump.graph, object).saturating_sub(first.holders.get(&object).map_or(0, |&it| it))
        })
    }

    /// Measures how the holder changed over the series, without the `unchanged` collections of its
    /// family. Also returns the members that it gained. `None` for one dump, and if the growth is
    /// not the holder's own.
    pub fn follow(
        &self,
        dump: &NewestDump<'_>,
        holding: &Holding,
        members: &[Member],
        unchanged: &FxHashSet<ObjectId>,
    ) -> Option<(SeriesFacts, Vec<ObjectId>)> {
        let family = &dump.families.all[holding.family];
        let is_new = self.extents(family).all(|then| then.objects == 0);
        // A thread that has ended is reached by another path, and so looks like a new holder. If
        // threads pile up, whatever holds them shows it.
        let is_thread = holding.structure == Structure::Table
            && dump.graph.role(holding.objects[0]) == Role::Thread;
        // Compiled code is a tree of its blocks, which never gains one. It only seems to grow,
        // because it gets another path once the stack that ran it has let go.
        let is_compiled_code = holding.structure == Structure::Chain
            && &*dump.heap.kind(holding.objects[0]).subtype == "iseq";
        if self.dumps.is_empty()
            || !self.is_own_growth(family)
            || (is_new && is_thread)
            || is_compiled_code
        {
            return None;
        }
        let mut aside = Extent::default();
        unchanged.iter().for_each(|&it| aside += Extent::of(dump.graph, it));
        let now = family.size().less(aside);
        let extents = Vec::from_iter(self.extents(family).map(|it| it.less(aside)).chain([now]));
        let (smallest, then) = extents.iter().enumerate().min_by_key(|(_, it)| it.slots)?;
        let gain = now.slots - then.slots;
        let gained = gained_members(
            dump,
            holding,
            members,
            self.totals[smallest].generation,
            ratio(gain, now.slots),
        );
        let mut weight = holding.weigher(dump, members.len(), gained.len()).weigh(dump, &gained);
        if !holding.objects_are_members() {
            // A collection's own memory grows in steps, and may not have grown at all. So the gain
            // is at least what the new entries need: a byte each in a String, and else a pointer
            // each.
            let needed = if holding.structure == Structure::Text { gain } else { 8 * gain };
            weight.bytes =
                weight.bytes.max(now.bytes.saturating_sub(then.bytes)).max(needed.min(now.bytes));
        }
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
                gained.iter().filter_map(|&it| dump.timeline.and(dump.heap.generation(it))),
            ),
            modules: nested_modules(dump.graph, holding, members),
        };
        Some((facts, gained))
    }

    /// For each earlier dump, the share of its sampled members that the holder still has. See
    /// [`SeriesFacts::kept`].
    fn kept(
        &self,
        holding: &Holding,
        family: &Family<'_>,
        members: &[Member],
        unchanged: &FxHashSet<ObjectId>,
    ) -> Vec<Option<f64>> {
        if holding.structure == Structure::Text {
            // A String has no members. It counts as kept if it is the same object, since another
            // String in its place is a new value and not the old one grown.
            let kept = self.dumps.iter().map(|then| {
                let is_same = holding.objects.iter().any(|it| then.holders.contains_key(it));
                Some(f64::from(u8::from(is_same)))
            });
            return kept.collect();
        }
        let samples =
            Vec::from_iter(self.dumps.iter().map(|it| it.sampled_members(family, unchanged)));
        // These are still alive, but the holder no longer has them.
        let mut missing: FxHashSet<ObjectId> =
            samples.iter().flatten().flatten().copied().collect();
        members.iter().for_each(|member| _ = missing.remove(&member.object));
        let shares = samples.iter().map(|sample| {
            let kept = sample.iter().flatten().filter(|it| !missing.contains(it)).count();
            (!sample.is_empty()).then(|| ratio(kept as u64, sample.len() as u64))
        });
        shares.collect()
    }
}

impl EarlierDump {
    /// Looks up the collections and members of a snapshot's `sizes` in the newest dump.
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
                // The collection has another path now, and takes its earlier size along. That is
                // not done for a chain, for a class, which is known by its name, or for a small
                // collection, which may be a new one at a reused address.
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

    /// Whether the growth of `family` since this dump, in which it had `extent`, is its
    /// collections' own. That is so if there are no more of them, if they are clearly longer on
    /// average, or if those that this dump had account for most of the gain.
    fn is_own_growth_since(&self, family: &Family<'_>, extent: Extent) -> bool {
        let now = family.size();
        let by_the_same = self.gains.get(&family.identity).copied().unwrap_or(0);
        now.objects <= extent.objects
            || ratio(now.slots, now.objects) >= OWN_GROWTH * ratio(extent.slots, extent.objects)
            || 2 * by_the_same > now.slots.saturating_sub(extent.slots)
    }

    /// The family's sampled members, except those of `unchanged` collections. One that has gone is
    /// `None`.
    fn sampled_members(
        &self,
        family: &Family<'_>,
        unchanged: &FxHashSet<ObjectId>,
    ) -> Vec<Option<ObjectId>> {
        let pairs = self.members.get(&family.identity).into_iter().flatten();
        let pairs = pairs.filter(|[holder, _]| holder.is_none_or(|it| !unchanged.contains(&it)));
        pairs.map(|&[_, member]| member).collect()
    }

    /// An estimate, from the samples, of how many members of all this dump's holders have gone
    /// since.
    fn replaced(&self) -> u64 {
        let by_family = self.members.iter().map(|(family, sample)| {
            let extent = self.families.get(family).copied().unwrap_or_default();
            let gone = sample.iter().filter(|[_, member]| member.is_none()).count() as u64;
            (extent.slots as f64 * ratio(gone, sample.len() as u64)) as u64
        });
        by_family.sum()
    }
}

/// By how much the families of two dumps differ: in objects, or for a family with as many objects
/// as before, in slots.
fn difference(before: &FxHashMap<u64, Extent>, after: &FxHashMap<u64, Extent>) -> u64 {
    let gone = before.iter().filter(|(family, _)| !after.contains_key(family));
    let changed = after.iter().map(|(family, now)| {
        let then = before.get(family).copied().unwrap_or_default();
        now.objects.abs_diff(then.objects)
            + if now.objects == then.objects { now.slots.abs_diff(then.slots) } else { 0 }
    });
    changed.chain(gone.map(|(_, then)| then.objects)).sum()
}

/// The members that a holder gained since the dump whose newest generation was `generation`. They
/// are a `share` of `all` its members.
///
/// With tracing, they are those born since. Without it they must be guessed. In an Array or a Hash
/// the newest come last, so the last ones are taken. A class or a root has no such order, so those
/// of middling size stand in for them.
fn gained_members(
    dump: &NewestDump<'_>,
    holding: &Holding,
    all: &[Member],
    generation: Option<u32>,
    share: f64,
) -> Vec<ObjectId> {
    let objects = all.iter().map(|member| member.object);
    if share == 0.0 {
        return Vec::new();
    } else if generation.is_some() && dump.timeline.is_some() {
        return objects.filter(|&it| dump.heap.generation(it) >= generation).collect();
    }
    let count = |members: usize| (share * members as f64).round() as usize;
    if matches!(holding.structure, Structure::Table | Structure::Root) {
        // A class refers to other classes, such as its superclass, which are no part of what it
        // gained.
        let mut own = Vec::from_iter(objects.filter(|&it| {
            dump.graph.constant_name(it).is_none()
                || dump.retention.dominator(it) == Some(holding.objects[0])
        }));
        own.sort_by_key(|&member| dump.retention.retained(member).bytes);
        let count = count(all.len()).min(own.len());
        return own[(own.len() - count) / 2..][..count].to_vec();
    }
    let last_ones = all
        .chunk_by(|a, b| a.holder == b.holder)
        .flat_map(|own| &own[own.len() - count(own.len())..]);
    last_ones.map(|member| member.object).collect()
}

/// How many of `members` are named classes or modules, if the holder is a namespace other than
/// `Object`.
fn nested_modules(graph: &Graph, holding: &Holding, members: &[Member]) -> u64 {
    let is_namespace = graph.constant_name(holding.objects[0]).is_some_and(|name| name != "Object");
    members.iter().filter(|it| is_namespace && graph.constant_name(it.object).is_some()).count()
        as u64
}
