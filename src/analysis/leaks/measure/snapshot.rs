//! The little that is kept of an earlier dump, so that only one graph is in memory at a time.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::families::{Extent, Families, Family, slots};
use super::holding::{MIN_MEMBERS, contents};
use crate::dump::{Address, RecordType};
use crate::graph::Graph;

use crate::heap::identity::Identity;
use crate::select::naming::Namer;

/// Families up to this size are also followed object by object.
const FEW_HOLDERS: u64 = 64;

pub struct Snapshot {
    pub identity: Identity,
    /// See [`crate::heap::Heap::variables`].
    pub work: Option<u64>,
    pub live_objects: u64,
    /// Without the tracer's table.
    pub live_bytes: u64,
    pub named_modules: u64,
    pub families: FxHashMap<u64, Extent>,
    pub holders: BTreeMap<Address, HolderState>,
}

#[derive(Clone, Copy)]
pub struct HolderState {
    pub record_type: RecordType,
    pub generation: Option<u32>,
    pub extent: Extent,
    pub first_member: Option<Address>,
}

impl Snapshot {
    /// `None` for a dump without roots.
    pub fn take(graph: &Graph) -> Option<Self> {
        Some(Self::of(graph, &Families::of(&Namer::new(graph.rooted()?))))
    }

    pub fn is_unchanged_in(&self, other: &Self) -> bool {
        self.live_objects == other.live_objects && self.families == other.families
    }

    pub fn of(graph: &Graph, families: &Families<'_>) -> Self {
        let heap = &graph.heap;
        let mut extents: FxHashMap<u64, Extent> = FxHashMap::default();
        for family in &families.all {
            if let Extent { objects, slots: slots @ 1.., bytes } = measure(family) {
                let sum = extents.entry(family.identity).or_default();
                sum.objects += objects;
                sum.slots += slots;
                sum.bytes += bytes;
            }
        }
        let (mut holders, mut live_objects, mut named_modules) = (BTreeMap::new(), 0, 0);
        let mut live_bytes = 0;
        for object in heap.objects() {
            let Some(family) = families.of_object(object).map(|id| &families.all[id]) else {
                continue;
            };
            live_objects += 1;
            live_bytes +=
                if heap.kind(object).is_allocation_tracer() { 0 } else { heap.bytes(object) };
            named_modules += u64::from(graph.constant_name(object).is_some());
            if is_followed_by_address(family) {
                let state = HolderState {
                    record_type: heap.record_type(object),
                    generation: heap.generation(object),
                    extent: Extent {
                        objects: 1,
                        slots: slots(graph, object),
                        bytes: heap.bytes(object),
                    },
                    first_member: contents(graph, object)
                        .flatten()
                        .next()
                        .map(|it| heap.address(it)),
                };
                holders.insert(heap.address(object), state);
            }
        }
        Self {
            identity: Identity::of(heap),
            work: heap.variables.work,
            live_objects,
            live_bytes,
            named_modules,
            families: extents,
            holders,
        }
    }
}

pub fn is_followed_by_address(family: &Family<'_>) -> bool {
    family.extent.objects <= FEW_HOLDERS && family.longest >= MIN_MEMBERS && !family.is_chain()
}

/// A chain counts as its first links holding the others.
pub fn measure(family: &Family<'_>) -> Extent {
    let Extent { objects, bytes, .. } = family.extent;
    if family.is_chain() {
        Extent { objects: objects - family.links, slots: objects, bytes }
    } else {
        family.extent
    }
}
