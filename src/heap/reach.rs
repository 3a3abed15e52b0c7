//! Which objects are alive, and for each the path from a root that a programmer can best act on.
//!
//! The search is breadth-first in rounds. Edges through code, stacks and classes wait for the next
//! round, so a path through constants and instance variables wins even when it is longer. Edges
//! from the C stack and from VM caches are followed last, and only to what nothing else reached.

use rustc_hash::FxHashMap;

use super::columns::Heap;
use super::finalizers;
use super::ids::{Id, ObjectId, PerId};
use super::roles::{Role, Roles};
use super::tally::Tally;
use crate::error::{Error, Result};

const ACCIDENTAL_ROOT: &str = "machine_context";
/// More than any whole dump has been seen to have.
const USUAL_DANGLING_ROOTS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hold {
    Garbage,
    Firm,
    /// Reached only by way of the C stack or a VM cache.
    Accidental,
}

pub struct Reach<'a> {
    pub heap: &'a Heap,
    pub roles: Roles<'a>,
    pub(super) holds: PerId<ObjectId, Hold>,
    parents: PerId<ObjectId, ObjectId>,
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
        let mut reach = Self {
            heap,
            roles: Roles::new(heap),
            holds: vec![Hold::Garbage; heap.len()].into(),
            parents: vec![ObjectId::NONE; heap.len()].into(),
            root_names: FxHashMap::default(),
            root_edges: Vec::new(),
        };
        let edges_of = |wanted: bool| {
            let roots =
                heap.roots.iter().filter(move |root| (root.name == ACCIDENTAL_ROOT) == wanted);
            roots.flat_map(|root| root.objects.iter().map(|&object| (root.name.as_str(), object)))
        };
        let (late, early): (Vec<_>, Vec<_>) =
            edges_of(false).partition(|&(name, _)| name == finalizers::ROOT_NAME);
        let mut caches = reach.search(early, Vec::new(), Hold::Firm);
        caches.extend(reach.search(late, Vec::new(), Hold::Firm));
        let unlisted = finalizers::unlisted(heap, |object| reach.is_live(object));
        caches.extend(reach.search(
            unlisted.into_iter().map(|table| (finalizers::ROOT_NAME, table)).collect(),
            Vec::new(),
            Hold::Firm,
        ));
        let accidental = edges_of(true).filter(|&(_, object)| !reach.is_live(object)).collect();
        reach.search(accidental, caches, Hold::Accidental);
        Some(reach)
    }

    /// Marks all that `roots` and the references of `opened` lead to. Returns the caches left unopened.
    fn search(
        &mut self,
        roots: Vec<(&'a str, ObjectId)>,
        opened: Vec<ObjectId>,
        hold: Hold,
    ) -> Vec<ObjectId> {
        let heap = self.heap;
        let (mut level, mut next, mut caches) = (Vec::new(), Vec::new(), Vec::new());
        for &(name, object) in &roots {
            if self.mark(object, ObjectId::NONE, hold) {
                self.root_names.insert(object, name);
                level.push(object);
            }
        }
        self.root_edges.extend(roots);
        // Objects whose edges wait for the next round.
        let mut waiting = opened;
        let mut class_is_waiting = heap.catalog.kinds.map(|_| false);
        while !(level.is_empty() && waiting.is_empty()) {
            if level.is_empty() {
                for object in waiting.drain(..) {
                    level.extend(
                        heap.edges(object).filter(|&target| self.mark(target, object, hold)),
                    );
                }
            }
            put_in_file_order(&mut level, heap.len());
            for object in level.drain(..) {
                match self.roles.of(object) {
                    Role::Cache if hold == Hold::Firm => caches.push(object),
                    Role::Code | Role::Thread | Role::Binding | Role::Cache => waiting.push(object),
                    _ => {
                        for target in heap.references(object) {
                            if self.mark(target, object, hold) {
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
        caches
    }

    #[inline(always)]
    fn mark(&mut self, object: ObjectId, parent: ObjectId, hold: Hold) -> bool {
        let is_new = self.holds[object] == Hold::Garbage;
        if is_new {
            (self.holds[object], self.parents[object]) = (hold, parent);
        }
        is_new
    }

    #[inline]
    pub fn is_live(&self, object: ObjectId) -> bool {
        self.holds[object] != Hold::Garbage
    }

    /// Whether the edges of a live object explain only what nothing else does.
    #[inline]
    pub(super) fn holds_weakly(&self, object: ObjectId) -> bool {
        self.holds[object] == Hold::Accidental || self.roles.of(object) == Role::Cache
    }

    /// Whether the edge from a live `holder` is a reason for `target` to be alive.
    #[inline]
    pub fn counts(&self, holder: ObjectId, target: ObjectId) -> bool {
        self.holds[target] == Hold::Accidental || !self.holds_weakly(holder)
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
        let garbage = self.heap.objects().filter(|&object| !self.is_live(object));
        garbage.map(|object| Tally::one(self.heap.bytes(object))).sum()
    }

    /// A caution to pass on when unreachable may not mean garbage.
    pub fn doubt(&self) -> Option<String> {
        let doubt = "part of the dump is missing, so what it held looks like garbage and retained sizes are too low";
        self.heap.reading.cut.then(|| doubt.to_owned())
    }
}

/// Visiting a large level in file order turns cache misses into a stream. The order within a level
/// only decides between equally good paths.
fn put_in_file_order(level: &mut Vec<ObjectId>, objects: usize) {
    const LARGE: usize = 10_000;
    if level.len() < LARGE.max(objects / 256) {
        return;
    }
    let mut bits = vec![0u64; objects.div_ceil(64)];
    level.drain(..).for_each(|object| bits[object.index() / 64] |= 1 << (object.index() % 64));
    for (index, mut word) in bits.into_iter().enumerate() {
        while word != 0 {
            level.push(ObjectId::from_index(64 * index + word.trailing_zeros() as usize));
            word &= word - 1;
        }
    }
}
