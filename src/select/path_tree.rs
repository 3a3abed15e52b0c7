//! Paths from roots to objects, merged into a tree in which alike steps are one node, a chain is
//! one node, and the VM's plumbing is folded into the step after it.

use rustc_hash::FxHashMap;

use super::naming::{Described, Likeness, Namer, SHARED_STORAGE};
use crate::dump::RecordType;
use crate::graph::{Reach, Role};
use crate::heap::{KindId, ObjectId, PerId};

/// How many steps back a repeat counts as a chain, as in `Node > Array > Node`.
const MAX_CHAIN_PERIOD: usize = 4;
/// Deeper than this, only a path's last step is kept.
const MAX_DEPTH: u32 = 48;

#[derive(Clone, Debug, PartialEq)]
pub struct Path {
    /// As the dump names it: `vm`, `global_tbl`.
    pub root: String,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// One of the objects that the step stands for.
    pub object: Described,
    /// How the step before holds it, where that is certain: `@items`, `local variable`.
    pub via: Option<String>,
    pub objects: u64,
    /// Whether those objects hold one another, as in a linked list.
    pub is_chain: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct NodeId(u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Place<'a> {
    Root(&'a str),
    Under(NodeId),
}

/// A node without a likeness is folded plumbing; it only carries `via` on to the next step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    place: Place<'a>,
    via: Option<&'a str>,
    likeness: Option<Likeness>,
}

struct Node<'a> {
    key: Key<'a>,
    example: ObjectId,
    objects: u64,
    depth: u32,
    is_chain: bool,
}

pub struct PathTree<'a> {
    reach: &'a Reach<'a>,
    namer: &'a Namer<'a>,
    show_internals: bool,
    nodes: Vec<Node<'a>>,
    /// Where a step leads, and whether it closes a chain.
    transitions: FxHashMap<Key<'a>, (NodeId, bool)>,
    placed: Places,
    ivars: FxHashMap<KindId, Vec<&'a str>>,
}

/// For each object, one more than its node's number, and 0 while it has none. A table for the whole
/// heap is quicker, but costs more to make than a few paths do to find.
enum Places {
    Few(FxHashMap<ObjectId, u32>),
    All(PerId<ObjectId, u32>),
}

impl Places {
    #[inline]
    fn get(&self, object: ObjectId) -> u32 {
        match self {
            Self::Few(places) => places.get(&object).copied().unwrap_or(0),
            Self::All(places) => places[object],
        }
    }

    #[inline]
    fn set(&mut self, object: ObjectId, place: u32, objects: usize) {
        match self {
            Self::Few(few) if few.len() > objects / 64 => {
                let mut all: PerId<ObjectId, u32> = vec![0; objects].into();
                few.drain()
                    .chain([(object, place)])
                    .for_each(|(object, place)| all[object] = place);
                *self = Self::All(all);
            }
            Self::Few(places) => _ = places.insert(object, place),
            Self::All(places) => places[object] = place,
        }
    }
}

impl<'a> PathTree<'a> {
    pub fn new(reach: &'a Reach<'a>, namer: &'a Namer<'a>, show_internals: bool) -> Self {
        let (transitions, ivars) = Default::default();
        Self {
            reach,
            namer,
            show_internals,
            nodes: Vec::new(),
            transitions,
            placed: Places::Few(FxHashMap::default()),
            ivars,
        }
    }

    pub fn node_of(&self, object: ObjectId) -> Option<NodeId> {
        self.placed.get(object).checked_sub(1).map(NodeId)
    }

    /// Adds the path of a live object. The object itself is shown even if it is plumbing.
    pub fn add(&mut self, object: ObjectId) -> NodeId {
        let node = self.add_as_holder(object);
        match self.nodes[node.0 as usize].key.likeness {
            Some(_) => node,
            None => self.step(self.reach.parent(object), object, true),
        }
    }

    fn add_as_holder(&mut self, object: ObjectId) -> NodeId {
        let unplaced: Vec<ObjectId> = self
            .reach
            .path_upwards(object)
            .take_while(|&step| self.placed.get(step) == 0)
            .collect();
        for step in unplaced.into_iter().rev() {
            let node = self.step(self.reach.parent(step), step, false);
            self.placed.set(step, node.0 + 1, self.reach.heap.len());
        }
        NodeId(self.placed.get(object) - 1)
    }

    /// Adds the path that reaches `object` from `holder`, which is not its usual one.
    pub fn add_through(&mut self, holder: ObjectId, object: ObjectId) -> NodeId {
        self.add_as_holder(holder);
        self.step(Some(holder), object, true)
    }

    pub fn add_from_root(&mut self, root: &'a str, object: ObjectId) -> NodeId {
        self.enter(
            Key {
                place: Place::Root(root),
                via: None,
                likeness: Some(self.namer.likeness(object)),
            },
            object,
        )
    }

    fn step(&mut self, holder: Option<ObjectId>, object: ObjectId, must_show: bool) -> NodeId {
        let (place, via) = match holder {
            None => (
                Place::Root(self.reach.root_name(object).unwrap_or_default()),
                self.reach.variable(None, object),
            ),
            Some(holder) => {
                let above = NodeId(self.placed.get(holder) - 1);
                let via =
                    self.reach.variable(Some(holder), object).or_else(|| self.via(holder, object));
                match self.nodes[above.0 as usize].key {
                    Key { likeness: None, place, via: earlier } => (place, via.or(earlier)),
                    _ => (Place::Under(above), via),
                }
            }
        };
        let is_shown = must_show || self.show_internals || !self.is_plumbing(holder, object);
        // What a class holds directly is a constant or the like, worth telling from its neighbours.
        let is_member = holder
            .is_some_and(|holder| self.namer.roles.constant_name(holder).is_some())
            && self.namer.roles.of(object) == Role::Collection;
        let likeness =
            if is_member { Likeness::Unique(object) } else { self.namer.likeness(object) };
        self.enter(Key { place, via, likeness: is_shown.then_some(likeness) }, object)
    }

    fn is_plumbing(&self, holder: Option<ObjectId>, object: ObjectId) -> bool {
        let (heap, roles) = (self.reach.heap, self.namer.roles);
        let Some(holder) = holder else { return roles.of(object).is_plumbing() };
        let is_array_storage =
            heap.kind(holder).shared && heap.record_type(object) == RecordType::Array;
        let is_threads_fiber =
            roles.of(holder) == Role::Thread && &*heap.kind(object).subtype == "fiber";
        roles.of(object).is_plumbing() || is_array_storage || is_threads_fiber
    }

    fn via(&mut self, holder: ObjectId, object: ObjectId) -> Option<&'a str> {
        let heap = self.reach.heap;
        if heap.class_of(holder) == Some(object) {
            return Some("its class");
        }
        if heap.string_root(holder) == Some(object) {
            return Some(SHARED_STORAGE);
        }
        let Some(shape) = heap.kind(holder).shape_id else { return self.namer.manner(holder) };
        let names = self
            .ivars
            .entry(heap.kind_id(holder))
            .or_insert_with(|| heap.catalog.shapes.ivars(shape));
        let mut references = heap.references_in_place(holder);
        let is_certain = names.len() == references.len();
        let name =
            names[references.position(|target| target == Some(object)).filter(|_| is_certain)?];
        // Ruby 4.0 keeps a thread's variables under this hidden name.
        Some(if name == "locals" { "thread-local variables" } else { name })
    }

    fn enter(&mut self, key: Key<'a>, object: ObjectId) -> NodeId {
        let (id, is_chain) = match self.transitions.get(&key) {
            Some(&known) => known,
            None => {
                let found = self
                    .chain_start(key)
                    .map_or_else(|| (self.new_node(key, object), false), |start| (start, true));
                self.transitions.insert(key, found);
                found
            }
        };
        let node = &mut self.nodes[id.0 as usize];
        node.objects += 1;
        node.is_chain |= is_chain;
        id
    }

    fn new_node(&mut self, mut key: Key<'a>, example: ObjectId) -> NodeId {
        let mut depth = 1;
        if let Place::Under(above) = key.place {
            let above = &self.nodes[above.0 as usize];
            depth += above.depth;
            if depth > MAX_DEPTH {
                (key.place, key.via, depth) = (above.key.place, Some("many more steps"), MAX_DEPTH);
                if let Some(&(known, _)) = self.transitions.get(&key) {
                    return known;
                }
                self.transitions.insert(key, (NodeId(self.nodes.len() as u32), false));
            }
        }
        self.nodes.push(Node { key, example, objects: 0, depth, is_chain: false });
        NodeId(self.nodes.len() as u32 - 1)
    }

    /// The recent step that `key` repeats. Collections without a site are all alike, so they
    /// count only when one directly holds the next.
    fn chain_start(&self, key: Key<'a>) -> Option<NodeId> {
        let (Place::Under(above), Some(Likeness::Alike { site, .. })) = (key.place, key.likeness)
        else {
            return None;
        };
        let repeats = |&(distance, id): &(usize, NodeId)| {
            let node = &self.nodes[id.0 as usize];
            let is_vague = site.is_none() && self.namer.roles.of(node.example) != Role::Instance;
            key.via != Some(SHARED_STORAGE)
                && node.key.likeness == key.likeness
                && (distance == 0 || !is_vague)
        };
        self.upwards(above).take(MAX_CHAIN_PERIOD).enumerate().find(repeats).map(|(_, id)| id)
    }

    fn upwards(&self, id: NodeId) -> impl Iterator<Item = NodeId> + '_ {
        std::iter::successors(Some(id), |id| match self.nodes[id.0 as usize].key.place {
            Place::Under(above) => Some(above),
            Place::Root(_) => None,
        })
    }

    pub fn passes_through(&self, id: NodeId, other: NodeId) -> bool {
        self.upwards(id).any(|step| step == other)
    }

    /// The first object that was placed at the node.
    pub fn example(&self, id: NodeId) -> ObjectId {
        self.nodes[id.0 as usize].example
    }

    pub fn path(&self, id: NodeId) -> Path {
        let mut nodes: Vec<&Node<'_>> =
            self.upwards(id).map(|id| &self.nodes[id.0 as usize]).collect();
        nodes.reverse();
        let root = if let Place::Root(name) = nodes[0].key.place { name } else { "" };
        let start =
            if self.show_internals || root != "vm" { 0 } else { self.first_telling_step(&nodes) };
        let step = |(index, node): (usize, &&Node<'_>)| Step {
            object: if node.objects == 1 {
                self.namer.describe(node.example)
            } else {
                self.namer.describe_kind(node.example)
            },
            via: node.key.via.filter(|_| index > start || start == 0).map(str::to_owned),
            objects: node.objects,
            is_chain: node.is_chain,
        };
        Path {
            root: root.to_owned(),
            steps: nodes.iter().enumerate().skip(start).map(step).collect(),
        }
    }

    /// The VM reaches a class by many routes: its own tables, subclasses, singleton classes. Of
    /// such a beginning, only the namespaces around the last class say anything.
    fn first_telling_step(&self, nodes: &[&Node<'_>]) -> usize {
        let (heap, roles) = (self.reach.heap, self.namer.roles);
        let is_route = |node: &&&Node<'_>| {
            roles.of(node.example) == Role::Module || heap.class_of(node.example).is_none()
        };
        let route = nodes.iter().take_while(is_route).count();
        let name = |index: usize| roles.constant_name(nodes[index].example);
        let Some(mut start) = (0..route).rfind(|&index| name(index).is_some()) else { return 0 };
        let encloses = |outer: &str, inner: &str| {
            inner.rsplit_once("::").map_or("Object", |(namespace, _)| namespace) == outer
        };
        while start > 0
            && name(start - 1).zip(name(start)).is_some_and(|(outer, inner)| encloses(outer, inner))
        {
            start -= 1;
        }
        start
    }
}
