//! Reduces a dump to the little that is needed to compare it with a later one, so that only one
//! graph is in memory at a time.
//!
//! `series` takes the snapshots, and saves those of a recording beside their dumps. `earlier`
//! matches them with the newest dump.

use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::families::{Extent, Families, Family};
use super::holding::{MIN_MEMBERS, contents};
use crate::analysis::leaks::facts::DumpFacts;
use crate::dump::{Address, RecordType};
use crate::graph::{Graph, Role};
use crate::heap::identity::Identity;
use crate::heap::{Heap, ObjectId};
use crate::select::naming::Namer;

/// Decides which collections are remembered one by one, and not just in their family's total: all
/// of a family with at most this many objects, and any with at least this many entries.
pub const FEW_HOLDERS: u64 = 64;
/// About this many members of each family are looked for again in the newest dump.
const SAMPLED_MEMBERS: u64 = 32;

/// What is kept of one earlier dump.
#[derive(Deserialize, Serialize)]
pub struct Snapshot {
    /// Tells whether another dump is of the same process.
    pub identity: Identity,
    pub totals: DumpFacts,
    /// The sizes of the families when sites are ignored. These stay comparable if tracing is lost
    /// later.
    pub plain: Sizes,
    /// The sizes when families are also told apart by site. `None` without tracing.
    pub by_site: Option<Sizes>,
}

/// The sizes of a dump's families. A `u64` here is a [`Family::identity`].
#[derive(Default, Deserialize, Serialize)]
pub struct Sizes {
    pub families: FxHashMap<u64, Extent>,
    /// The collections that are remembered one by one, each with its family and its own size.
    pub holders: Vec<(Sighting, u64, Extent)>,
    /// For each family, a sample of its members, as pairs of a collection and a member of it.
    pub members: FxHashMap<u64, Vec<[Sighting; 2]>>,
}

/// Enough of an object to recognise it in a later dump, unless compaction has moved it.
#[derive(Clone, Copy, Deserialize, Serialize)]
pub struct Sighting {
    address: u64,
    record_type: RecordType,
    generation: Option<u32>,
}

impl Sighting {
    fn of(heap: &Heap, object: ObjectId) -> Self {
        Self {
            address: heap.address(object).0,
            record_type: heap.record_type(object),
            generation: heap.generation(object),
        }
    }

    /// The same object in a later `heap`. Ruby reuses addresses, so the type must match too, and
    /// the generation if the later object has one.
    pub fn find(&self, heap: &Heap) -> Option<ObjectId> {
        let is_same = |&object: &ObjectId| {
            heap.record_type(object) == self.record_type
                && heap.generation(object).is_none_or(|born| Some(born) == self.generation)
        };
        heap.find(Address(self.address)).filter(is_same)
    }
}

impl Snapshot {
    /// `None` for a dump without roots, whose objects have no paths.
    pub fn take(graph: &Graph) -> Option<Self> {
        let namer = Namer::new(graph.rooted()?);
        let ((plain, totals), (by_site, identity)) = rayon::join(
            || {
                let families = Families::of(&namer, false);
                (Sizes::of(graph, &families), totals(&namer, &families))
            },
            || {
                let is_traced = graph.heap.catalog.is_traced();
                let by_site = is_traced.then(|| Sizes::of(graph, &Families::of(&namer, true)));
                (by_site, Identity::of(&graph.heap))
            },
        );
        let totals = DumpFacts { generation: identity.generation(), ..totals };
        Some(Self { identity, totals, plain, by_site })
    }
}

/// The size of the live threads and fibers with their stacks, without the recorder's own.
pub fn stack_bytes(namer: &Namer<'_>) -> u64 {
    let graph = namer.graph;
    let threads = graph.heap.par_objects().filter(|&object| {
        graph.role(object) == Role::Thread
            && graph.is_live(object)
            && !namer.class(object).starts_with("HeapscopeAgent::")
    });
    threads.map(|it| graph.heap.bytes(it)).sum()
}

/// How many `at_exit` blocks are waiting to run. The program's blocks run before the recorder's
/// own, so the dump at the exit lacks them and all that they held.
pub fn exit_blocks(graph: &Graph) -> u64 {
    graph.root_edges().filter(|(root, _)| *root == "end_proc").count() as u64
}

/// The totals of a dump. The caller adds the generation, and what takes a log or another dump to
/// tell.
pub fn totals(namer: &Namer<'_>, families: &Families<'_>) -> DumpFacts {
    let graph = namer.graph;
    let (mut live, mut code) = (Extent::default(), Extent::default());
    for family in families.all.iter().filter(|family| family.root.is_none()) {
        live += family.extent;
        code += if family.is_code { family.extent } else { Extent::default() };
    }
    let defined =
        families.all.iter().filter(|it| it.root.is_none() && it.is_code && !it.comes_with_use);
    // Each named class or module begins a path of its own, and so is a family without a parent.
    let named = families.all.iter().filter(|it| it.parent.is_none() && it.root.is_none());
    DumpFacts {
        work: graph.heap.variables.work,
        source_files: Some(graph.heap.variables.files.len() as u64).filter(|&count| count > 0),
        live_objects: live.objects,
        live_bytes: live.bytes.saturating_sub(graph.heap.tracer_bytes()),
        code_objects: code.objects,
        code_bytes: code.bytes,
        defined_objects: defined.map(|family| family.extent.objects).sum(),
        stack_bytes: stack_bytes(namer),
        exit_blocks: exit_blocks(graph),
        modules: FxHashSet::from_iter(named.map(|family| family.identity)).len() as u64,
        ..DumpFacts::default()
    }
}

/// The size of each family as a holder, by [`Family::identity`].
pub fn extents(families: &Families<'_>) -> FxHashMap<u64, Extent> {
    let mut extents: FxHashMap<u64, Extent> = FxHashMap::default();
    families.all.iter().for_each(|it| *extents.entry(it.identity).or_default() += it.size());
    extents
}

impl Sizes {
    fn of(graph: &Graph, families: &Families<'_>) -> Self {
        let (heap, mut sizes) =
            (&graph.heap, Self { families: extents(families), ..Self::default() });
        // For each family, how many references to pass before the next that is sampled.
        let mut skips = vec![0; families.all.len()];
        for object in graph.live_objects() {
            let Some(id) = families.of_object(object) else { continue };
            let family = &families.all[id];
            if family.longest < MIN_MEMBERS || family.is_chain() {
                continue;
            }
            let extent = Extent::of(graph, object);
            if is_followed(graph, family, object, extent.slots) {
                sizes.holders.push((Sighting::of(heap, object), family.identity, extent));
            }
            if heap.record_type(object) != RecordType::String {
                // The step is odd, so that it samples both the keys and the values of a Hash.
                let step = (family.extent.slots / SAMPLED_MEMBERS) as usize | 1;
                let (members, skip) = (contents(graph, object), skips[id]);
                skips[id] = (skip + step - members.len() % step) % step;
                for member in members
                    .skip(skip)
                    .step_by(step)
                    .flatten()
                    .filter(|&it| graph.role(it) != Role::Cache)
                {
                    let pair = [object, member].map(|it| Sighting::of(heap, it));
                    sizes.members.entry(family.identity).or_default().push(pair);
                }
            }
        }
        sizes
    }
}

/// Whether `object` is remembered by itself. A String has a slot for each byte, so it needs many
/// more slots than a collection does.
fn is_followed(graph: &Graph, family: &Family<'_>, object: ObjectId, slots: u64) -> bool {
    match graph.heap.record_type(object) {
        RecordType::String => slots >= 100 * FEW_HOLDERS,
        _ => slots >= FEW_HOLDERS || family.extent.objects <= FEW_HOLDERS,
    }
}
