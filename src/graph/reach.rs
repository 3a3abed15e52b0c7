//! Which objects are alive, and for each the path from a root that a programmer can best act on.
//!
//! The search is breadth-first in rounds. Edges through code, stacks and classes wait for the next
//! round, so a path through constants and instance variables wins even when it is longer. Edges
//! from the C stack, a JIT and VM caches are followed last, and only to what nothing else reached.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::object_set::ObjectSet;
use super::search::{Found, Search};
use super::waves::Wave;
use super::{Graph, Role, finalizers};
use crate::heap::{Heap, KindId, ObjectId, PerId, Tally};

/// These point at objects that belong elsewhere: the C stack by chance, and a JIT at every method that it
/// has compiled a call to. As holders of those, the JITs would seem to leak for as long as they warm up.
const ACCIDENTAL_ROOTS: [&str; 3] = ["machine_context", "YJIT", "ZJIT"];
/// More than any whole dump has been seen to have.
const USUAL_DANGLING_ROOTS: usize = 20;

pub struct Reach {
    live: ObjectSet,
    /// The live objects that are reached without the C stack, a JIT or a VM cache.
    firm: ObjectSet,
    /// Includes every live object that has two holders, unless it is their class.
    pub met_again: ObjectSet,
    pub parents: Arc<PerId<ObjectId, ObjectId>>,
    waves: Vec<Wave>,
    /// For each object whose path has no earlier step.
    roots: FxHashMap<ObjectId, RootId>,
    /// Every reference from a root that counts.
    root_edges: Vec<(RootId, ObjectId)>,
}

/// An index into [`Heap::roots`], or one past them for the finalizers that a dump does not list.
type RootId = usize;

/// `since: 0` keeps the roots but not what they point at, which counts as having none.
pub fn has_roots(heap: &Heap) -> bool {
    let found: usize = heap.roots.iter().map(|root| root.objects.len()).sum();
    let dangling: usize = heap.roots.iter().map(|root| root.dangling).sum();
    let has_boot_objects = || heap.catalog.origins.values().any(|origin| !origin.traced);
    found > 0 && (dangling < USUAL_DANGLING_ROOTS || (has_boot_objects() && dangling < 4 * found))
}

impl Reach {
    pub fn new(heap: &Heap, roles: &PerId<KindId, Role>) -> Self {
        let mut search = Search::new(heap, roles);
        let (mut roots, mut root_edges) = (FxHashMap::default(), Vec::new());
        let mut start_at = |search: &mut Search<'_>, edges: Vec<(RootId, ObjectId)>, waiting| {
            let first = Vec::from_iter(edges.iter().filter(|it| search.mark(it.1, ObjectId::NONE)));
            roots.extend(first.iter().map(|&&(root, object)| (object, root)));
            search.run(first.iter().map(|it| it.1).collect(), waiting);
            root_edges.extend(edges);
        };
        let is_ordinary =
            |name: &str| !ACCIDENTAL_ROOTS.contains(&name) && name != finalizers::ROOT_NAME;
        start_at(&mut search, edges_from(heap, is_ordinary), Vec::new());
        start_at(&mut search, edges_from(heap, |name| name == finalizers::ROOT_NAME), Vec::new());
        let unlisted = finalizers::unlisted(heap, |object| search.live.contains(object));
        let unlisted = unlisted.into_iter().map(|it| (heap.roots.len(), it)).collect();
        start_at(&mut search, unlisted, Vec::new());
        let (firm, caches) = (search.live.clone(), search.caches.take().unwrap_or_default());
        let mut accidental = edges_from(heap, |name| ACCIDENTAL_ROOTS.contains(&name));
        accidental.retain(|&(_, object)| !firm.contains(object));
        start_at(&mut search, accidental, caches);
        let Found { live, met_again, parents, waves } = search.finish();
        Self { live, firm, met_again, parents: Arc::new(parents), waves, roots, root_edges }
    }
}

fn edges_from(heap: &Heap, is_wanted: impl Fn(&str) -> bool) -> Vec<(RootId, ObjectId)> {
    let roots = heap.roots.iter().enumerate().filter(|(_, root)| is_wanted(&root.name));
    roots.flat_map(|(id, root)| root.objects.iter().map(move |&object| (id, object))).collect()
}

impl Graph {
    #[inline]
    pub fn is_live(&self, object: ObjectId) -> bool {
        self.reach.live.contains(object)
    }

    /// In the order of the file.
    pub fn live_objects(&self) -> impl Iterator<Item = ObjectId> + '_ {
        self.reach.live.iter()
    }

    /// The live objects in stretches of the file, for threads to share.
    pub fn live_parts(
        &self,
    ) -> impl IndexedParallelIterator<Item = impl Iterator<Item = ObjectId>> {
        self.reach.live.parts()
    }

    /// The live objects, each in the same wave as its parent or in a later one.
    pub fn waves(&self) -> &[Wave] {
        &self.reach.waves
    }

    /// Visits each live object with its parent, after that parent and otherwise in file order.
    #[inline(always)]
    pub fn parents_first(&self, mut visit: impl FnMut(ObjectId, Option<ObjectId>)) {
        let parents = &*self.reach.parents;
        let parent_of = |object: ObjectId| parents[object].some();
        let (mut seen, mut below) = (ObjectSet::with_room(self.heap.len()), Vec::new());
        for mut object in self.live_objects() {
            if !seen.insert(object) {
                continue;
            }
            let mut parent = parent_of(object);
            while let Some(unseen) = parent.filter(|&parent| seen.insert(parent)) {
                below.push(object);
                (object, parent) = (unseen, parent_of(unseen));
            }
            loop {
                visit(object, parent);
                let Some(child) = below.pop() else { break };
                (object, parent) = (child, Some(object));
            }
        }
    }

    /// Whether the edges of a live object explain only what nothing else does.
    #[inline]
    pub(super) fn holds_weakly(&self, object: ObjectId) -> bool {
        !self.reach.firm.contains(object) || self.role(object) == Role::Cache
    }

    /// Whether the edge from a live `holder` is a reason for `target` to be alive.
    #[inline]
    pub fn counts(&self, holder: ObjectId, target: ObjectId) -> bool {
        !self.reach.firm.contains(target) || !self.holds_weakly(holder)
    }

    /// The step before `object` on its path.
    #[inline]
    pub fn parent(&self, object: ObjectId) -> Option<ObjectId> {
        self.reach.parents[object].some()
    }

    /// The object and the steps before it, back to the one that a root holds.
    pub fn path_upwards(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> + '_ {
        std::iter::successors(Some(object), |&step| self.parent(step))
    }

    /// The recorded variable through which `holder` has `object`; the VM may put a step or two between.
    #[inline]
    pub fn variable(&self, holder: Option<ObjectId>, object: ObjectId) -> Option<&str> {
        let is_on_path = |owner: Option<ObjectId>| match owner.zip(holder) {
            Some((owner, holder)) => self.path_upwards(holder).take(3).any(|step| step == owner),
            None => owner == holder,
        };
        self.heap
            .variables
            .holding(object)
            .iter()
            .find(|it| is_on_path(it.owner))
            .map(|it| it.name.as_str())
    }

    /// The root that holds `object`, if its path begins with it.
    pub fn root_name(&self, object: ObjectId) -> Option<&str> {
        self.reach.roots.get(&object).map(|&root| self.name_of_root(root))
    }

    /// Every reference from a root that counts, with the root's name.
    pub fn root_edges(&self) -> impl Iterator<Item = (&str, ObjectId)> + Clone {
        self.reach.root_edges.iter().map(|&(root, object)| (self.name_of_root(root), object))
    }

    fn name_of_root(&self, root: RootId) -> &str {
        self.heap.roots.get(root).map_or(finalizers::ROOT_NAME, |root| &root.name)
    }

    pub fn garbage(&self) -> Tally {
        let garbage = self.heap.par_objects().filter(|&object| !self.is_live(object));
        garbage.map(|object| Tally::one(self.heap.bytes(object))).sum()
    }
}
