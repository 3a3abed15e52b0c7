//! Gathers the objects of a holder and its members, and estimates what some of those members weigh.
//!
//! `families` has only the totals of each family. A [`Holding`] lists the objects of one that is
//! worth measuring.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::families::{
    Families, FamilyId, MAX_CHAIN_PERIOD, array_storage, has_excess_call_caches, slots,
};
use super::newest::NewestDump;
use crate::analysis::leaks::facts::{Structure, Weight};
use crate::dump::RecordType;
use crate::graph::{Graph, Role};
use crate::heap::{ObjectId, Tally, read_ahead};
use crate::util::units::ratio;

/// A holder with fewer members than this shows no trend.
pub const MIN_MEMBERS: u64 = 6;

/// One holder, with the objects that it consists of.
pub struct Holding {
    pub family: FamilyId,
    pub structure: Structure,
    /// The family's objects, such as the four Arrays of four threads. For a chain these are its
    /// links, and for a root the objects that it holds. Never empty.
    pub objects: Vec<ObjectId>,
}

/// An object that a holder refers to.
#[derive(Clone, Copy)]
pub struct Member {
    pub object: ObjectId,
    /// The index in [`Holding::objects`] of the collection that holds it. It is 0 in a chain or a
    /// root.
    pub holder: u32,
    /// Whether it is known to be a value in a Hash, as opposed to a key. A dump shows that only if
    /// all the keys and values are objects.
    pub is_value: bool,
}

impl Holding {
    /// One holding for each family that `is_wanted`, which has a flag for every family.
    pub fn gather(graph: &Graph, families: &Families<'_>, is_wanted: &[bool]) -> Vec<Self> {
        let parts = graph.live_parts().map(|part| {
            let mut found = Vec::new();
            for (object, id) in part.filter_map(|it| Some((it, families.of_object(it)?))) {
                found.extend(is_wanted[id].then_some((id, object)));
                // A root has no objects of its own, so it is given those that it holds.
                if graph.parent(object).is_none() && graph.role(object) != Role::Cache {
                    let root = families.all[id].parent.filter(|&root| is_wanted[root]);
                    found.extend(root.map(|root| (root, object)));
                }
            }
            found
        });
        let mut objects: FxHashMap<FamilyId, Vec<ObjectId>> = FxHashMap::default();
        for (id, object) in parts.collect::<Vec<_>>().into_iter().flatten() {
            objects.entry(id).or_default().push(object);
        }
        objects
            .into_iter()
            .map(|(family, objects)| Self::new(graph, families, family, objects))
            .collect()
    }

    fn new(
        graph: &Graph,
        families: &Families<'_>,
        family: FamilyId,
        objects: Vec<ObjectId>,
    ) -> Self {
        let structure = match (families.all[family].root, graph.heap.record_type(objects[0])) {
            (Some(_), _) => Structure::Root,
            _ if families.all[family].is_chain() => Structure::Chain,
            (_, RecordType::Array) => Structure::Array,
            (_, RecordType::Hash) => Structure::Hash,
            (_, RecordType::String) => Structure::Text,
            _ => Structure::Table,
        };
        Self { family, structure, objects }
    }

    /// Whether `objects` are the members themselves, as in a chain or a root, and not collections
    /// of members.
    pub fn objects_are_members(&self) -> bool {
        matches!(self.structure, Structure::Chain | Structure::Root)
    }

    /// The collections that hold the members. A chain or a root has none.
    pub fn holders(&self) -> &[ObjectId] {
        if self.objects_are_members() { &[] } else { &self.objects }
    }

    /// All the members, each once, in the order in which their collections have them. Inline caches
    /// are left out, unless the holder is a class with far too many.
    pub fn members(&self, dump: &NewestDump<'_>) -> Vec<Member> {
        if self.objects_are_members() {
            let objects = self.objects.iter();
            return objects.map(|&object| Member { object, holder: 0, is_value: false }).collect();
        }
        let held = (0..).zip(&self.objects).flat_map(|(holder, &object)| {
            let references = contents(dump.graph, object);
            // With two references for each entry, keys and values alternate.
            let is_paired = self.structure == Structure::Hash
                && Some(references.len() as u64 / 2) == dump.heap.length(object);
            references.enumerate().filter_map(move |(place, held)| {
                Some(Member { object: held?, holder, is_value: is_paired && place % 2 == 1 })
            })
        });
        let most: usize = self.objects.iter().map(|&it| contents(dump.graph, it).len()).sum();
        let mut seen =
            FxHashSet::with_capacity_and_hasher(most.min(dump.heap.len()), FxBuildHasher);
        let has_caches = has_excess_call_caches(dump.graph, self.objects[0]);
        read_ahead(held, |member| dump.heap.touch(member.object))
            .filter(|it| has_caches || dump.graph.role(it.object) != Role::Cache)
            .filter(|it| seen.insert(it.object))
            .collect()
    }

    /// Whether the holder is a chain only because it consists of nested data, such as parsed JSON.
    /// Each such tree was built at once and does not grow, so only whatever holds the trees is
    /// judged by ages.
    pub fn is_nested_data(&self, dump: &NewestDump<'_>) -> bool {
        const SAMPLE: usize = 50;
        let sample = self.objects.iter().step_by(self.objects.len().div_ceil(SAMPLE));
        let nested = sample.clone().filter(|&&link| self.was_born_with_its_tree(dump, link));
        self.structure == Structure::Chain && 5 * nested.count() > 4 * sample.count()
    }

    /// Whether all the links from `link` up to the top of its tree were born within one generation
    /// of it.
    fn was_born_with_its_tree(&self, dump: &NewestDump<'_>, link: ObjectId) -> bool {
        /// A path with more steps than this is a linked list, and not nested data.
        const DEEPER_THAN_DATA: usize = 500;
        let (mut since_link, born) = (0, dump.heap.generation(link).unwrap_or(0));
        for step in dump.graph.path_upwards(link).take(DEEPER_THAN_DATA) {
            let is_link = dump.families.of_object(step) == Some(self.family);
            since_link = if is_link { 0 } else { since_link + 1 };
            if since_link > MAX_CHAIN_PERIOD || dump.graph.parent(step).is_none() {
                return true;
            } else if is_link && dump.heap.generation(step).unwrap_or(0).abs_diff(born) > 1 {
                break;
            }
        }
        false
    }

    /// The object with the most slots. Of several that are equally long, it is the first.
    pub fn longest(&self, dump: &NewestDump<'_>) -> ObjectId {
        let longest = self.objects.iter().rev().max_by_key(|&&object| slots(dump.graph, object));
        *longest.unwrap_or(&self.objects[0])
    }

    /// Prepares to weigh groups of the holder's members. It has `members` in all, and the groups
    /// have `weighed` of them together.
    pub fn weigher(&self, dump: &NewestDump<'_>, members: usize, weighed: usize) -> MemberWeigher {
        // Adding up what each member retains goes wrong in two cases. The links of a chain retain
        // one another, and what a key and its value share is retained by neither. So a chain, and a
        // collection of which nearly all is weighed, is also weighed as a whole.
        let is_collection = matches!(self.structure, Structure::Array | Structure::Hash);
        let is_shared =
            self.structure == Structure::Chain || (is_collection && 10 * weighed > 9 * members);
        let whole =
            is_shared.then(|| dump.retention.retained_together(self.objects.iter().copied()));
        let own_bytes = if self.objects_are_members() {
            0
        } else {
            dump.families.all[self.family].extent.bytes
        };
        MemberWeigher {
            members,
            own_bytes,
            whole: whole.unwrap_or_default(),
            is_chain: self.structure == Structure::Chain,
        }
    }
}

/// Estimates the size of a group of a holder's members, from a sample of them.
pub struct MemberWeigher {
    /// How many members the holder has in all.
    members: usize,
    /// The size of the collections themselves, of which each member is charged its share.
    own_bytes: u64,
    /// All that the holder retains, or zero if it was not weighed as a whole.
    whole: Tally,
    is_chain: bool,
}

impl MemberWeigher {
    /// The greater of two estimates: what `members` retain one by one plus their share of the
    /// collections, and their share of the whole. Only the second applies to a chain.
    pub fn weigh(&self, dump: &NewestDump<'_>, members: &[ObjectId]) -> Weight {
        const SAMPLE: usize = 2_000;
        let sample = members.iter().step_by(members.len().div_ceil(SAMPLE).max(1));
        let times =
            if self.is_chain { 0.0 } else { ratio(members.len() as u64, sample.len() as u64) };
        let sampled = dump.retention.retained_apart(sample.copied());
        let share = ratio(members.len() as u64, self.members as u64);
        let objects = times * sampled.objects as f64;
        let bytes = times * sampled.bytes as f64 + share * self.own_bytes as f64;
        Weight {
            objects: objects.max(share * self.whole.objects as f64) as u64,
            bytes: bytes.max(share * self.whole.bytes as f64) as u64,
        }
    }
}

/// The object's references, or for a shared Array those of its storage. A reference to something
/// that is not in the dump is `None`.
pub fn contents<'a>(
    graph: &'a Graph,
    object: ObjectId,
) -> impl ExactSizeIterator<Item = Option<ObjectId>> + use<'a> {
    graph.heap.references_in_place(array_storage(graph, object).unwrap_or(object))
}

/// For each family, whether it has at least [`MIN_MEMBERS`] **arrivals**: members that were born
/// after boot, and more than one generation apart from their collection.
///
/// `LOG << entry` makes arrivals. The contents of `[name, price]` are born with their Array, and
/// are none.
pub fn has_arrivals(graph: &Graph, families: &Families<'_>, boot_end: u32) -> Vec<bool> {
    let heap = &graph.heap;
    let arrivals = Vec::from_iter(families.all.iter().map(|_| AtomicU64::new(0)));
    let is_enough = |id: FamilyId| arrivals[id].load(Relaxed) >= MIN_MEMBERS;
    // Counting stops at enough, so that the threads do not keep writing to the same counters.
    let count = |id: FamilyId, holder: Option<ObjectId>, held: ObjectId| {
        let holders_birth = holder.and_then(|holder| heap.generation(holder));
        let is_apart = heap.generation(held).is_some_and(|born| {
            born > boot_end && holders_birth.is_none_or(|other| born.abs_diff(other) > 1)
        });
        if is_apart && !is_enough(id) {
            arrivals[id].fetch_add(1, Relaxed);
        }
    };
    // Most objects are in a family that cannot hold enough members. This list says so, and is small
    // enough to stay in the processor's cache.
    let can_hold = families.all.iter().map(|it| it.is_chain() || it.longest >= MIN_MEMBERS);
    let can_hold = Vec::from_iter(can_hold);
    graph.live_parts().flatten_iter().for_each(|object| {
        let Some(id) = families.of_object(object) else { return };
        if graph.parent(object).is_none() {
            families.all[id].parent.into_iter().for_each(|root| count(root, None, object));
        }
        if !can_hold[id] || is_enough(id) {
            return;
        }
        if families.all[id].is_chain() {
            count(id, None, object);
        } else if heap.record_type(object) != RecordType::String {
            let held = contents(graph, object).flatten().take_while(|_| !is_enough(id));
            held.for_each(|held| count(id, Some(object), held));
        }
    });
    (0..arrivals.len()).map(is_enough).collect()
}
