//! Sorts the live objects of a dump into **families**: objects of one class and site whose paths
//! from a root read the same.
//!
//! If four threads each run `(Thread.current[:log] ||= []) << entry`, the four Arrays are one
//! family, and all the entries are another whose parent is the first. Where a path repeats itself,
//! as in `Node > Node > Node`, all the repeats join one family, which is then a **chain**. The
//! families thus form a tree that is far smaller than the heap, and that can be compared from dump
//! to dump.

use std::hash::BuildHasher;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use crate::analysis::thresholds::MOST_CALL_CACHES;
use crate::dump::RecordType;
use crate::graph::{Graph, Landing, Role, Trie, Wave, columns};
use crate::heap::{Id, Interner, KindId, ObjectId, OriginId, PerId};
use crate::select::grouping::Group;
use crate::select::naming::Namer;

/// The most steps from one link of a chain to the next. `Proc > env > Node > Array > Proc` has
/// four.
pub const MAX_CHAIN_PERIOD: usize = 8;
/// The greatest depth of a family. An object that lies deeper joins the family of its parent.
const MAX_DEPTH: u32 = 64;
const NO_SITE: u32 = u32::MAX;

/// An index into [`Families::all`]. A family's index is greater than its parent's.
pub type FamilyId = usize;

/// What tells apart the families that have the same parent.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    /// An index into the namer's groups of classes.
    class: u32,
    /// An index into [`Sorter::site_hashes`], or [`NO_SITE`].
    site: u32,
}

/// The key of a family that begins a path: a named class or module, or a root.
const TOP: Key = Key { class: u32::MAX, site: NO_SITE };

/// The totals of one family. [`Families::of_object`] says which objects are in it.
#[derive(Default)]
pub struct Family<'a> {
    /// The family that holds this one. `None` for a named class or module, and for a root.
    pub parent: Option<FamilyId>,
    /// The name of the root, such as `end_proc`, if the family stands for one. It then has no
    /// objects, and its extent counts it as one object with a slot for each thing that it holds.
    pub root: Option<&'a str>,
    /// A hash of the family's path. The same path has the same identity in another dump of the
    /// process.
    pub identity: u64,
    pub extent: Extent,
    /// How many of its objects are held by another of the family, directly or over a few steps.
    pub links: u64,
    /// The most slots that one of its objects has.
    pub longest: u64,
    /// The number of steps from the class, module or root that begins its path.
    pub depth: u32,
    /// Whether its objects are classes, compiled code, or the literals in that.
    pub is_code: bool,
    /// Whether the family or one on its path is compiled code (an `iseq`).
    is_in_code: bool,
    /// Whether its objects are inline caches or method entries, which Ruby adds as code runs for
    /// the first time.
    pub comes_with_use: bool,
}

/// The size of a family, or of one object.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
pub struct Extent {
    pub objects: u64,
    /// How many entries the objects have together, as [`slots`] counts them.
    pub slots: u64,
    /// The objects' own size, without what they refer to.
    pub bytes: u64,
}

impl std::ops::AddAssign for Extent {
    fn add_assign(&mut self, more: Self) {
        self.objects += more.objects;
        self.slots += more.slots;
        self.bytes += more.bytes;
    }
}

impl Extent {
    /// The extent of a single object.
    #[inline]
    pub fn of(graph: &Graph, object: ObjectId) -> Self {
        Self { objects: 1, slots: slots(graph, object), bytes: graph.heap.bytes(object) }
    }

    /// What is left without `part`.
    pub fn less(self, part: Self) -> Self {
        Self {
            objects: self.objects.saturating_sub(part.objects),
            slots: self.slots.saturating_sub(part.slots),
            bytes: self.bytes.saturating_sub(part.bytes),
        }
    }
}

/// All the families of one dump.
pub struct Families<'a> {
    pub all: Vec<Family<'a>>,
    /// For each object, its family's index plus one, or 0 for garbage.
    numbers: PerId<ObjectId, u32>,
}

impl<'a> Families<'a> {
    /// Sorts the live objects. Unless `by_site` is set, sites are ignored, which gives the families
    /// that an untraced dump would have.
    pub fn of(namer: &Namer<'a>, by_site: bool) -> Self {
        let graph = namer.graph;
        let mut sorter = Sorter {
            graph,
            namer,
            all: Vec::new(),
            numbers: columns::shared(graph.heap.len(), 0),
            class_hashes: namer.classes.groups.iter().map(stable_group_hash).collect(),
            site_hashes: namer.sites.groups.iter().map(stable_group_hash).collect(),
            by_site,
            trie: Trie::new(),
            variables: Interner::default(),
            roots: FxHashMap::default(),
        };
        // Waves come in order of distance from the roots, so an object's parent is sorted before
        // it.
        for wave in graph.waves() {
            match wave {
                Wave::Narrow(objects) => objects.iter().for_each(|&it| sorter.sort_one(it)),
                Wave::Wide(_) => sorter.sort_wide(wave),
            }
        }
        Self { all: sorter.all, numbers: columns::finished(sorter.numbers).into() }
    }

    /// The family itself, then its parent, and so on to the beginning of its path.
    pub fn upwards(&self, id: FamilyId) -> impl Iterator<Item = FamilyId> + '_ {
        std::iter::successors(Some(id), |&id| self.all[id].parent)
    }

    /// The object's family, or `None` for garbage.
    #[inline]
    pub fn of_object(&self, object: ObjectId) -> Option<FamilyId> {
        (self.numbers[object] as usize).checked_sub(1)
    }
}

impl Family<'_> {
    /// The family's size as a holder. A linked list of 100 nodes counts as one object with 100
    /// slots, as an Array of 100 would.
    pub fn size(&self) -> Extent {
        let Extent { objects, bytes, .. } = self.extent;
        if self.is_chain() {
            Extent { objects: objects - self.links, slots: objects, bytes }
        } else {
            self.extent
        }
    }

    /// Whether most of its objects hang on one another, as in a linked list or a tree.
    pub fn is_chain(&self) -> bool {
        2 * self.links > self.extent.objects
    }
}

/// The state of [`Families::of`] while it runs.
struct Sorter<'a, 'b> {
    graph: &'a Graph,
    namer: &'b Namer<'b>,
    all: Vec<Family<'a>>,
    /// Becomes [`Families::numbers`]. It is atomic because all threads write to it in a wide wave.
    numbers: Vec<AtomicU32>,
    /// A hash for each of the namer's groups of classes, from which identities are made.
    class_hashes: Vec<u64>,
    /// A hash for each of the namer's groups of sites, and after those for each of `variables`.
    site_hashes: Vec<u64>,
    /// The names of variables, which stand in for the sites of collections that have none.
    variables: Interner<String>,
    by_site: bool,
    /// Finds a family by its parent and its key. A family's node has the same index as the family.
    trie: Trie<Key>,
    /// The family that stands for each root, by the root's name.
    roots: FxHashMap<&'a str, FamilyId>,
}

/// A batch of objects with the same parent family, kind and origin. They must all land in one
/// family, so only the `first` is looked up.
struct Lot {
    first: ObjectId,
    extent: Extent,
    /// The most slots that one of the objects has.
    longest: u64,
}

/// The lots of one thread's part of a wave, in the order of their first objects.
#[derive(Default)]
struct Lots {
    all: Vec<Lot>,
    /// Finds a lot's index in `all` by its objects' parent family, kind and origin.
    numbers: FxHashMap<(u32, KindId, OriginId), u32>,
    /// For each lot, its family's index plus one. It is filled in when the lots are sorted.
    families: Vec<u32>,
}

impl Sorter<'_, '_> {
    /// Sorts one object of a wave that is too narrow to share among threads.
    fn sort_one(&mut self, object: ObjectId) {
        let extent = Extent::of(self.graph, object);
        let id = self.sort_lot(&Lot { first: object, extent, longest: extent.slots });
        *self.numbers[object.index()].get_mut() = id as u32 + 1;
    }

    /// Sorts a wave in three passes. All threads put its objects into lots, one thread finds the
    /// family of each lot, and all threads write those families back to the objects.
    fn sort_wide(&mut self, wave: &Wave) {
        let mut parts = wave.fold(|lots, batch| self.put_into_lots(batch, lots));
        for lots in &mut parts {
            lots.families = lots.all.iter().map(|lot| self.sort_lot(lot) as u32 + 1).collect();
        }
        wave.visit_parts(&mut parts, |lots, batch| {
            for number in batch.iter().map(|object| &self.numbers[object.index()]) {
                number.store(lots.families[number.load(Relaxed) as usize], Relaxed);
            }
        });
    }

    /// Adds each object of `batch` to a lot. Until the lots are sorted, the object's place in
    /// `numbers` has the index of that lot.
    fn put_into_lots(&self, batch: &[ObjectId], lots: &mut Lots) {
        let (graph, heap) = (self.graph, &self.graph.heap);
        // These reads are scattered over memory. In a loop of their own, the processor can overlap
        // them.
        let parent_families = Vec::from_iter(batch.iter().map(|&object| {
            graph.parent(object).map_or(0, |parent| self.numbers[parent.index()].load(Relaxed))
        }));
        for (&object, parent_family) in batch.iter().zip(parent_families) {
            let new = lots.all.len() as u32;
            let number = if parent_family == 0 || self.may_have_name(object) {
                new
            } else {
                let origin = if self.by_site { heap.origin_id(object) } else { OriginId(0) };
                *lots.numbers.entry((parent_family, heap.kind_id(object), origin)).or_insert(new)
            };
            if number == new {
                lots.all.push(Lot { first: object, extent: Extent::default(), longest: 0 });
            }
            let (lot, extent) = (&mut lots.all[number as usize], Extent::of(graph, object));
            lot.extent += extent;
            lot.longest = lot.longest.max(extent.slots);
            self.numbers[object.index()].store(number, Relaxed);
        }
    }

    /// Whether the object is a class, or a collection in a named variable. Its family may depend on
    /// its name, so it cannot share a lot.
    #[inline(always)]
    fn may_have_name(&self, object: ObjectId) -> bool {
        let role = self.graph.role(object);
        role == Role::Module
            || (role == Role::Collection && !self.graph.heap.variables.holding(object).is_empty())
    }

    /// Finds or creates the family of a lot, and adds the lot to its totals.
    fn sort_lot(&mut self, lot: &Lot) -> FamilyId {
        let (id, is_link) = match self.graph.constant_name(lot.first) {
            // A named class begins a path of its own, however the VM happens to reach it.
            Some(name) => (self.add_top(FxBuildHasher.hash_one(name)), false),
            None => self.family_under(lot.first, self.graph.parent(lot.first)),
        };
        let family = &mut self.all[id];
        family.extent += lot.extent;
        family.links += if is_link { lot.extent.objects } else { 0 };
        family.longest = family.longest.max(lot.longest);
        id
    }

    /// Finds or creates the family of an object that `parent` holds, or a root if that is `None`.
    /// Also returns whether the object is a further link of a chain.
    #[inline]
    fn family_under(&mut self, object: ObjectId, parent: Option<ObjectId>) -> (FamilyId, bool) {
        let site = self
            .namer
            .site_group(object)
            .filter(|_| self.by_site)
            .or_else(|| self.variable(parent, object));
        let parent = parent.map(|parent| *self.numbers[parent.index()].get_mut() as usize - 1);
        let parent = parent.unwrap_or_else(|| self.root_of(object));
        let key = Key {
            class: self.namer.class_group(object) as u32,
            site: site.map_or(NO_SITE, |site| site as u32),
        };
        let (id, is_link) = self
            .trie
            .find((Some(parent), key), object, |trie| land(self.graph, trie, parent, key, object));
        // The trie has made a new node, so the family is new too.
        if id == self.all.len() {
            let site = self.site_hashes.get(key.site as usize);
            let path = (self.all[parent].identity, self.class_hashes[key.class as usize], site);
            let (identity, depth) = (FxBuildHasher.hash_one(path), self.trie.nodes[id].depth);
            let is_in_code =
                self.all[parent].is_in_code || &*self.graph.heap.kind(object).subtype == "iseq";
            let is_code = is_in_code
                || matches!(self.graph.role(object), Role::Code | Role::Cache | Role::Module);
            self.all.push(Family {
                parent: Some(parent),
                identity,
                depth,
                is_code,
                is_in_code,
                comes_with_use: self.graph.role(object) == Role::Cache
                    || &*self.graph.heap.kind(object).subtype == "ment",
                ..Family::default()
            });
        }
        (id, is_link)
    }

    /// A number that stands in for the site of a collection without one, made from the variable's
    /// name that a recording saved. It keeps `@users = []` and `@orders = []` of one class apart.
    #[inline]
    fn variable(&mut self, parent: Option<ObjectId>, object: ObjectId) -> Option<usize> {
        let name = (self.graph.role(object) == Role::Collection)
            .then(|| self.graph.variable(parent, object))??;
        let number =
            self.namer.sites.groups.len() + self.variables.intern(&name.to_owned()) as usize;
        if number == self.site_hashes.len() {
            self.site_hashes.push(FxBuildHasher.hash_one(name));
        }
        Some(number)
    }

    /// Finds or creates the family of the root that holds `object`, and counts the object as one of
    /// its slots.
    fn root_of(&mut self, object: ObjectId) -> FamilyId {
        let name = self.graph.root_name(object).unwrap_or_default();
        let id = match self.roots.get(name) {
            Some(&known) => known,
            None => self.add_top(FxBuildHasher.hash_one(("root", name))),
        };
        self.roots.insert(name, id);
        let family = &mut self.all[id];
        family.root = Some(name);
        // The VM's table of call caches has a fixed size, so caches do not count as a root's
        // members.
        let is_member = self.graph.role(object) != Role::Cache;
        family.extent =
            Extent { objects: 1, slots: family.extent.slots + u64::from(is_member), bytes: 0 };
        family.longest = family.extent.slots;
        id
    }

    /// Adds a family that begins a path.
    fn add_top(&mut self, identity: u64) -> FamilyId {
        self.all.push(Family { identity, is_code: true, ..Family::default() });
        self.trie.add(None, TOP, ObjectId::NONE)
    }
}

/// A hash of a class or a site that is the same in every dump. It uses a site's whole path, since
/// the short one depends on flags and on the dump's other files.
fn stable_group_hash(group: &Group) -> u64 {
    match &group.site {
        Some(site) => FxBuildHasher.hash_one((&site.file.path, site.line)),
        None => FxBuildHasher.hash_one(&group.name),
    }
}

/// Decides whether a step that is new under `parent` makes a new family, or joins an ancestor with
/// the same key as a link of a chain.
///
/// An instance is a link if its key is already on the path twice. A collection needs five times,
/// since Hashes in Hashes are mostly plain nested data. The VM's hidden tables are never links.
#[cold]
fn land(graph: &Graph, trie: &Trie<Key>, parent: FamilyId, key: Key, object: ObjectId) -> Landing {
    let is_collection = graph.role(object) == Role::Collection;
    let is_hidden_table = is_collection && graph.heap.class_of(object).is_none();
    let repeats = if is_collection { 5 } else { 2 };
    let above = trie.upwards(Some(parent)).take(repeats * MAX_CHAIN_PERIOD);
    let mut alike = above.filter(|&id| trie.nodes[id].key == key);
    match alike.next().filter(|_| !is_hidden_table && 1 + alike.count() >= repeats) {
        Some(ancestor) => Landing::Repeat(ancestor),
        None if trie.nodes[parent].depth >= MAX_DEPTH => Landing::Repeat(parent),
        None => Landing::New,
    }
}

/// The hidden Array that has the elements of `object`, if `object` is a shared Array and is what
/// keeps that storage alive. Ruby moves the elements there on `shift`, `dup` or a slice.
pub fn array_storage(graph: &Graph, object: ObjectId) -> Option<ObjectId> {
    let heap = &graph.heap;
    if !heap.kind(object).shared || heap.record_type(object) != RecordType::Array {
        return None;
    }
    let storage = heap.references(object).last()?;
    (graph.parent(storage) == Some(object)).then_some(storage)
}

/// How many entries an object has: the length of an Array or a Hash, the bytes of a String, or else
/// the number of its references. An object that cannot grow has 0, such as an ordinary instance or
/// compiled code.
#[inline]
pub fn slots(graph: &Graph, object: ObjectId) -> u64 {
    /// More instance variables than anyone writes by hand. An object with more references is used
    /// as a table.
    const MOST_FIELDS: usize = 100;
    let heap = &graph.heap;
    let references = || heap.references_in_place(object).len();
    match (heap.record_type(object), graph.role(object)) {
        // The elements are counted for the Array that owns this storage.
        (RecordType::Array, _) if is_array_storage(graph, object) => 0,
        (RecordType::String | RecordType::Array | RecordType::Hash, _) => {
            heap.length(object).unwrap_or(0)
        }
        (_, Role::Cache | Role::Code | Role::Environment | Role::Closure | Role::Binding) => 0,
        (RecordType::Object | RecordType::Struct, _) if references() <= MOST_FIELDS => 0,
        // A thread's stack always has the code of its frames, and some dozens of objects that come
        // and go.
        (_, Role::Thread) => {
            let held = heap.references(object).filter(|&it| !graph.role(it).is_plumbing()).count();
            if held > MOST_FIELDS { held as u64 } else { 0 }
        }
        _ if has_excess_call_caches(graph, object) => references() as u64,
        // A class refers to a method a second time once that has been called, so repeats are
        // dropped.
        (_, Role::Module) => {
            let held = heap.references(object).filter(|&held| graph.role(held) != Role::Cache);
            FxHashSet::from_iter(held).len() as u64
        }
        _ => heap.references(object).filter(|&held| graph.role(held) != Role::Cache).count() as u64,
    }
}

/// Whether `object` is a class with more call caches than any program needs. Only then do its
/// caches count as entries, since they normally come and go.
pub fn has_excess_call_caches(graph: &Graph, object: ObjectId) -> bool {
    graph.role(object) == Role::Module
        && graph.heap.references_in_place(object).len() > MOST_CALL_CACHES
}

/// Whether `object` is the [`array_storage`] of its parent.
fn is_array_storage(graph: &Graph, object: ObjectId) -> bool {
    graph.heap.class_of(object).is_none()
        && graph.parent(object).is_some_and(|owner| array_storage(graph, owner) == Some(object))
}
