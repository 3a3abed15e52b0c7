//! Decides which objects in two dumps of one process are the same object.
//!
//! An address is not enough, since Ruby reuses the slot of a freed object. So the type, the
//! generation and the allocating line must agree too. Addresses mean nothing if the heap was
//! compacted or the dumps are of different processes; this file also detects those two cases.

use std::hash::BuildHasher;

use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::dump::RecordType;
use crate::graph::has_roots;
use crate::heap::identity::Identity;
use crate::heap::{Heap, KindId, ObjectId, OriginId, PerId};

/// Up to this many old objects may be missing from the earlier dump without suggesting compaction.
/// A dump can miss some because other threads run while it is written.
const MOST_MISSED_OBJECTS: usize = 100;

/// Why objects cannot be matched one by one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    /// `GC.compact` has moved objects to other addresses.
    Compaction,
    OtherProcess,
}

impl Obstacle {
    /// What keeps the objects of the two dumps from being matched, or `None` if nothing does.
    pub fn between(earlier: &Heap, later: &Heap) -> Option<Self> {
        let matcher = Matcher::new(earlier, later);
        matcher.obstacle(&matcher.new_objects())
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Compaction => "the heap was compacted between the dumps",
            Self::OtherProcess => "the dumps are of different processes",
        }
    }
}

/// Looks up an object of one dump in the other. Each pair in here is the earlier and the later
/// dump.
pub struct Matcher<'a> {
    heaps: [&'a Heap; 2],
    /// A hash of each allocation's file and line. Unlike an id, it can be compared between dumps.
    sites: [PerId<OriginId, u64>; 2],
    /// The same for each class: a hash of its name, or its address if either dump lacks roots.
    classes: [PerId<KindId, u64>; 2],
}

impl<'a> Matcher<'a> {
    pub fn new(earlier: &'a Heap, later: &'a Heap) -> Self {
        let heaps = [earlier, later];
        let sites = heaps.map(|Heap { catalog, .. }| {
            catalog.origins.map(|origin| {
                FxBuildHasher
                    .hash_one((origin.file.map(|file| &catalog.files[file].path), origin.line))
            })
        });
        let classes = heaps.map(|Heap { catalog, .. }| {
            catalog.kinds.map(|kind| match kind.class {
                // A `since:` dump has no names for most classes.
                _ if !heaps.iter().all(|heap| has_roots(heap)) => kind.class.0,
                _ => FxBuildHasher.hash_one(catalog.class_name(kind)),
            })
        });
        Self { heaps, sites, classes }
    }

    /// Finds `object` of the earlier dump in the later one. `None` if it has been freed.
    pub fn later(&self, object: ObjectId) -> Option<ObjectId> {
        self.heaps[1].find(self.heaps[0].address(object)).filter(|&it| self.is_same([object, it]))
    }

    /// Finds `object` of the later dump in the earlier one. `None` if it is new.
    pub fn earlier(&self, object: ObjectId) -> Option<ObjectId> {
        self.heaps[0].find(self.heaps[1].address(object)).filter(|&it| self.is_same([it, object]))
    }

    /// Whether two objects at the same address are one object.
    ///
    /// Only a collection frees a slot, so the next object in it has a higher generation. Without
    /// tracing there are no generations, and the type and class are all there is to go by.
    fn is_same(&self, pair: [ObjectId; 2]) -> bool {
        let key = |side: usize| {
            let (heap, object) = (self.heaps[side], pair[side]);
            let generation = heap.generation(object);
            let detail = match generation {
                Some(_) => self.sites[side][heap.origin_id(object)],
                None => self.classes[side][heap.kind_id(object)],
            };
            (heap.record_type(object), generation, detail)
        };
        key(0) == key(1)
    }

    /// The objects of the later dump that the earlier one lacks, in the order of the file.
    pub fn new_objects(&self) -> Vec<ObjectId> {
        self.heaps[1].par_objects().filter(|&object| self.earlier(object).is_none()).collect()
    }

    /// Like [`Obstacle::between`], for a caller that already has the [`Self::new_objects`].
    pub fn obstacle(&self, new_objects: &[ObjectId]) -> Option<Obstacle> {
        let [earlier, later] = self.heaps.map(Identity::of);
        if !earlier.is_same_process(&later) {
            return Some(Obstacle::OtherProcess);
        }
        // After compaction, a moved object looks new. It gives itself away by a generation from
        // before the earlier dump, or (before Ruby 3.4) by no longer having one.
        let is_too_old =
            |&&object: &&ObjectId| self.heaps[1].generation(object) < earlier.generation();
        let is_in_order = earlier.generation() <= later.generation();
        let is_whole = has_roots(self.heaps[0]) && !self.heaps[0].reading.cut;
        let have_objects_moved = is_in_order
            && is_whole
            && new_objects.iter().filter(is_too_old).count() > MOST_MISSED_OBJECTS;
        (have_objects_moved || self.have_classes_moved()).then_some(Obstacle::Compaction)
    }

    /// Detects compaction without tracing: at least three named classes have changed their address.
    fn have_classes_moved(&self) -> bool {
        let [earlier, later] = self.heaps.map(|heap| {
            let mut places: FxHashMap<&str, Vec<_>> = FxHashMap::default();
            let is_module = |&it: &ObjectId| {
                matches!(heap.record_type(it), RecordType::Class | RecordType::Module)
            };
            for address in heap.objects().filter(is_module).map(|module| heap.address(module)) {
                if let Some(name) = heap.catalog.classes.own_name(address) {
                    places.entry(name).or_default().push(address);
                }
            }
            places
        });
        let has_moved = |(name, before): &(&&str, &Vec<_>)| {
            later.get(**name).is_some_and(|now| !now.iter().any(|place| before.contains(place)))
        };
        // With tracing, the generations would have shown a compaction. Classes at new addresses
        // have then been reloaded instead.
        !self.heaps[0].catalog.is_traced() && earlier.iter().filter(has_moved).count() >= 3
    }
}
