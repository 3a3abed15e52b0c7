//! Which objects are alive, and for each the path from a root that a programmer can best act on.
//!
//! The search is breadth-first in rounds. Edges through code, stacks and classes wait for the next
//! round, so a path through constants and instance variables wins even when it is longer. Edges
//! from the C stack and from VM caches are followed last, and only to what nothing else reached.

use std::sync::Arc;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::finalizers;
use super::object_set::ObjectSet;
use super::roles::{Role, Roles};
use crate::heap::Heap;
use crate::heap::Tally;
use crate::heap::{ObjectId, PerId};
use crate::util::error::{Error, Result};

const ACCIDENTAL_ROOT: &str = "machine_context";
/// More than any whole dump has been seen to have.
const USUAL_DANGLING_ROOTS: usize = 20;

pub struct Reach<'a> {
    pub heap: &'a Heap,
    pub roles: Roles<'a>,
    live: ObjectSet,
    /// The live objects that are reached without the C stack or a VM cache.
    firm: ObjectSet,
    /// Includes every live object that has two holders, unless it is their class.
    pub(super) met_again: ObjectSet,
    pub(super) parents: Arc<PerId<ObjectId, ObjectId>>,
    /// For each object whose path has no earlier step.
    root_names: FxHashMap<ObjectId, &'a str>,
    /// Every reference from a root that counts, with the root's name.
    pub root_edges: Vec<(&'a str, ObjectId)>,
}

impl Heap {
    /// Whether reachability means anything here. `since: 0` keeps the roots but not what they point at.
    pub fn has_roots(&self) -> bool {
        let (found, dangling) = self
            .roots
            .iter()
            .fold((0, 0), |sum, root| (sum.0 + root.objects.len(), sum.1 + root.dangling));
        let has_boot_objects = self.catalog.origins.values().any(|origin| !origin.traced);
        found > 0 && (dangling < USUAL_DANGLING_ROOTS || (has_boot_objects && dangling < 4 * found))
    }
}

impl<'a> Reach<'a> {
    /// `question` is what needs the roots, for the error if there are none.
    pub fn require(heap: &'a Heap, question: &str) -> Result<Self> {
        let problem = format!(
            "this dump has no roots (was it taken with `since:`?), so it cannot tell {question}; \
             take a whole dump, or use `generations`, `top` and `inspect`, which need none"
        );
        Self::new(heap).ok_or_else(|| Error::input(&heap.reading.path, problem))
    }

    /// `None` for a dump without roots.
    pub fn new(heap: &'a Heap) -> Option<Self> {
        if !heap.has_roots() {
            return None;
        }
        let mut search = Search {
            heap,
            roles: Roles::new(heap),
            live: ObjectSet::with_room(heap.len()),
            met_again: ObjectSet::with_room(heap.len()),
            parents: vec![ObjectId::NONE; heap.len()].into(),
            root_names: FxHashMap::default(),
            root_edges: Vec::new(),
            caches: Some(Vec::new()),
        };
        let edges_of = |wanted: bool| {
            let roots =
                heap.roots.iter().filter(move |root| (root.name == ACCIDENTAL_ROOT) == wanted);
            roots.flat_map(|root| root.objects.iter().map(|&object| (root.name.as_str(), object)))
        };
        let (late, early): (Vec<_>, Vec<_>) =
            edges_of(false).partition(|&(name, _)| name == finalizers::ROOT_NAME);
        search.run(early, Vec::new());
        search.run(late, Vec::new());
        let unlisted = finalizers::unlisted(heap, |object| search.live.contains(object));
        search.run(
            unlisted.into_iter().map(|table| (finalizers::ROOT_NAME, table)).collect(),
            Vec::new(),
        );
        let (firm, caches) = (search.live.clone(), search.caches.take().unwrap_or_default());
        search.run(edges_of(true).filter(|&(_, object)| !firm.contains(object)).collect(), caches);
        let Search { roles, live, met_again, parents, root_names, root_edges, .. } = search;
        Some(Self {
            heap,
            roles,
            live,
            firm,
            met_again,
            parents: Arc::new(parents),
            root_names,
            root_edges,
        })
    }

    #[inline]
    pub fn is_live(&self, object: ObjectId) -> bool {
        self.live.contains(object)
    }

    /// In the order of the file.
    pub fn live_objects(&self) -> impl Iterator<Item = ObjectId> + '_ {
        self.live.iter()
    }

    /// Visits each live object with its parent, after that parent and otherwise in file order.
    #[inline(always)]
    pub fn parents_first(&self, visit: impl FnMut(ObjectId, Option<ObjectId>)) {
        self.top_down(|object| self.parent(object), visit);
    }

    /// As [`Self::parents_first`], in any tree of the live objects.
    #[inline(always)]
    pub(super) fn top_down(
        &self,
        parent_of: impl Fn(ObjectId) -> Option<ObjectId>,
        mut visit: impl FnMut(ObjectId, Option<ObjectId>),
    ) {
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
        !self.firm.contains(object) || self.roles.of(object) == Role::Cache
    }

    /// Whether the edge from a live `holder` is a reason for `target` to be alive.
    #[inline]
    pub fn counts(&self, holder: ObjectId, target: ObjectId) -> bool {
        !self.firm.contains(target) || !self.holds_weakly(holder)
    }

    /// The step before `object` on its path.
    #[inline]
    pub fn parent(&self, object: ObjectId) -> Option<ObjectId> {
        self.parents[object].some()
    }

    /// The object and the steps before it, back to the one that a root holds.
    pub fn path_upwards(&self, object: ObjectId) -> impl Iterator<Item = ObjectId> + '_ {
        std::iter::successors(Some(object), |&step| self.parent(step))
    }

    /// The recorded variable through which `holder` has `object`; the VM may put a step or two between.
    #[inline]
    pub fn variable(&self, holder: Option<ObjectId>, object: ObjectId) -> Option<&'a str> {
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
    pub fn root_name(&self, object: ObjectId) -> Option<&'a str> {
        self.root_names.get(&object).copied()
    }

    pub fn garbage(&self) -> Tally {
        let garbage = self.heap.par_objects().filter(|&object| !self.is_live(object));
        garbage.map(|object| Tally::one(self.heap.bytes(object))).sum()
    }

    /// A caution to pass on when unreachable may not mean garbage.
    pub fn doubt(&self) -> Option<String> {
        let doubt = "part of the dump is missing, so what it held looks like garbage and retained sizes are too low";
        self.heap.reading.cut.then(|| doubt.to_owned())
    }
}

struct Search<'a> {
    heap: &'a Heap,
    roles: Roles<'a>,
    live: ObjectSet,
    met_again: ObjectSet,
    parents: PerId<ObjectId, ObjectId>,
    root_names: FxHashMap<ObjectId, &'a str>,
    root_edges: Vec<(&'a str, ObjectId)>,
    /// Those left unopened so far; `None` once it is their turn.
    caches: Option<Vec<ObjectId>>,
}

impl<'a> Search<'a> {
    /// Marks all that `roots` and the edges of `waiting` lead to.
    fn run(&mut self, roots: Vec<(&'a str, ObjectId)>, mut waiting: Vec<ObjectId>) {
        let heap = self.heap;
        let (mut level, mut next) = (Vec::new(), Vec::new());
        for &(name, object) in &roots {
            if self.mark(object, ObjectId::NONE) {
                self.root_names.insert(object, name);
                level.push(object);
            }
        }
        self.root_edges.extend(roots);
        let mut class_is_waiting = heap.catalog.kinds.map(|_| false);
        while !(level.is_empty() && waiting.is_empty()) {
            if level.is_empty() {
                for object in waiting.drain(..) {
                    level.extend(heap.edges(object).filter(|&target| self.mark(target, object)));
                }
            }
            put_in_file_order(&mut level, heap.len());
            for object in level.drain(..) {
                match (self.roles.of(object), &mut self.caches) {
                    (Role::Cache, Some(caches)) => caches.push(object),
                    (Role::Code | Role::Thread | Role::Binding | Role::Cache, _) => {
                        waiting.push(object)
                    }
                    _ => {
                        for target in heap.references(object) {
                            if self.mark(target, object) {
                                next.push(target);
                            }
                        }
                        if !std::mem::replace(&mut class_is_waiting[heap.kind_id(object)], true) {
                            waiting.push(object);
                        }
                    }
                }
            }
            std::mem::swap(&mut level, &mut next);
        }
    }

    #[inline(always)]
    fn mark(&mut self, object: ObjectId, parent: ObjectId) -> bool {
        let is_new = self.live.insert(object);
        if is_new {
            self.parents[object] = parent;
        } else {
            self.met_again.insert(object);
        }
        is_new
    }
}

/// Visiting a large level in file order turns cache misses into a stream. The order within a level
/// only decides between equally good paths.
fn put_in_file_order(level: &mut Vec<ObjectId>, objects: usize) {
    const LARGE: usize = 10_000;
    if level.len() >= LARGE.max(objects / 256) {
        let mut set = ObjectSet::with_room(objects);
        level.drain(..).for_each(|object| _ = set.insert(object));
        level.extend(set.iter());
    }
}
