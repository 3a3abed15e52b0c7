//! Paths from roots to objects, merged into a tree in which alike steps are one node, a chain is
//! one node, and the VM's plumbing is folded into the step after it.

use rustc_hash::FxHashMap;

use super::naming::{Described, Likeness, Namer, SHARED_STORAGE};
use crate::dump::RecordType;
use crate::graph::{Graph, Landing, Node, NodeId, Role, Trie};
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

/// What makes two steps alike. One without a likeness is folded plumbing, which only carries `via`
/// on to the next step.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key<'a> {
    /// Set for the first step of a path.
    root: Option<&'a str>,
    via: Option<&'a str>,
    likeness: Option<Likeness>,
}

pub struct PathTree<'a> {
    graph: &'a Graph,
    namer: &'a Namer<'a>,
    show_internals: bool,
    trie: Trie<Key<'a>>,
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
    pub fn new(namer: &'a Namer<'a>, show_internals: bool) -> Self {
        let (placed, ivars) = (Places::Few(FxHashMap::default()), FxHashMap::default());
        Self { graph: namer.graph, namer, show_internals, trie: Trie::new(), placed, ivars }
    }

    pub fn node_of(&self, object: ObjectId) -> Option<NodeId> {
        (self.placed.get(object) as usize).checked_sub(1)
    }

    /// Adds the path of a live object. The object itself is shown even if it is plumbing.
    pub fn add(&mut self, object: ObjectId) -> NodeId {
        let node = self.add_as_holder(object);
        match self.trie.nodes[node].key.likeness {
            Some(_) => node,
            None => self.step(self.graph.parent(object), object, true),
        }
    }

    fn add_as_holder(&mut self, object: ObjectId) -> NodeId {
        let path = self.graph.path_upwards(object);
        let unplaced: Vec<ObjectId> = path.take_while(|&step| self.placed.get(step) == 0).collect();
        for step in unplaced.into_iter().rev() {
            let node = self.step(self.graph.parent(step), step, false);
            self.placed.set(step, node as u32 + 1, self.graph.heap.len());
        }
        self.placed.get(object) as usize - 1
    }

    /// Adds the path that reaches `object` from `holder`, which is not its usual one.
    pub fn add_through(&mut self, holder: ObjectId, object: ObjectId) -> NodeId {
        self.add_as_holder(holder);
        self.step(Some(holder), object, true)
    }

    pub fn add_from_root(&mut self, root: &'a str, object: ObjectId) -> NodeId {
        let key = Key { root: Some(root), via: None, likeness: Some(self.namer.likeness(object)) };
        self.enter(None, key, object)
    }

    fn step(&mut self, holder: Option<ObjectId>, object: ObjectId, must_show: bool) -> NodeId {
        let via = self.graph.variable(holder, object).or_else(|| self.via(holder?, object));
        let above = holder.and_then(|holder| self.node_of(holder));
        let (from, root, via) = match above.map(|above| &self.trie.nodes[above]) {
            None => (None, self.graph.root_name(object), via),
            Some(node) if node.key.likeness.is_none() => {
                (node.parent, node.key.root, via.or(node.key.via))
            }
            Some(_) => (above, None, via),
        };
        let is_shown = must_show || self.show_internals || !self.is_plumbing(holder, object);
        // What a class holds directly is a constant or the like, worth telling from its neighbours.
        let is_member = holder.is_some_and(|holder| self.graph.constant_name(holder).is_some())
            && self.graph.role(object) == Role::Collection;
        let likeness =
            if is_member { Likeness::Unique(object) } else { self.namer.likeness(object) };
        self.enter(from, Key { root, via, likeness: is_shown.then_some(likeness) }, object)
    }

    fn is_plumbing(&self, holder: Option<ObjectId>, object: ObjectId) -> bool {
        let (heap, graph) = (self.namer.heap, self.graph);
        let Some(holder) = holder else { return graph.role(object).is_plumbing() };
        let is_array_storage =
            heap.kind(holder).shared && heap.record_type(object) == RecordType::Array;
        let is_threads_fiber =
            graph.role(holder) == Role::Thread && &*heap.kind(object).subtype == "fiber";
        graph.role(object).is_plumbing() || is_array_storage || is_threads_fiber
    }

    fn via(&mut self, holder: ObjectId, object: ObjectId) -> Option<&'a str> {
        let heap = self.namer.heap;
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

    fn enter(&mut self, from: Option<NodeId>, key: Key<'a>, object: ObjectId) -> NodeId {
        self.trie.step((from, key), object, |trie| {
            if let Some(start) = chain_start(self.graph, trie, from, key) {
                return Landing::Repeat(start);
            }
            let too_deep = from.map(|it| &trie.nodes[it]).filter(|it| it.depth + 1 >= MAX_DEPTH);
            let Some(above) = too_deep.map(|node| node.parent) else { return Landing::New };
            let key = Key { via: Some("many more steps"), ..key };
            Landing::Join(trie.find((above, key), object, |_| Landing::New).0)
        })
    }

    pub fn passes_through(&self, id: NodeId, other: NodeId) -> bool {
        self.trie.upwards(Some(id)).any(|step| step == other)
    }

    /// The first object that was placed at the node.
    pub fn example(&self, id: NodeId) -> ObjectId {
        self.trie.nodes[id].example
    }

    pub fn path(&self, id: NodeId) -> Path {
        let mut nodes = Vec::from_iter(self.trie.upwards(Some(id)).map(|id| &self.trie.nodes[id]));
        nodes.reverse();
        let root = nodes[0].key.root.unwrap_or_default();
        let start =
            if self.show_internals || root != "vm" { 0 } else { self.first_telling_step(&nodes) };
        let step = |(index, node): (usize, &&Node<Key<'_>>)| Step {
            object: if node.objects == 1 {
                self.namer.describe(node.example)
            } else {
                self.namer.describe_kind(node.example)
            },
            via: node.key.via.filter(|_| index > start || start == 0).map(str::to_owned),
            objects: node.objects,
            is_chain: node.links > 0,
        };
        Path {
            root: root.to_owned(),
            steps: nodes.iter().enumerate().skip(start).map(step).collect(),
        }
    }

    /// The VM reaches a class by many routes: its own tables, subclasses, singleton classes. Of
    /// such a beginning, only the namespaces around the last class say anything.
    fn first_telling_step(&self, nodes: &[&Node<Key<'_>>]) -> usize {
        let (heap, graph) = (self.namer.heap, self.graph);
        let is_route = |node: &&&Node<Key<'_>>| {
            graph.role(node.example) == Role::Module || heap.class_of(node.example).is_none()
        };
        let route = nodes.iter().take_while(is_route).count();
        let name = |index: usize| graph.constant_name(nodes[index].example);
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

/// The recent step that `key` repeats. Collections without a site are all alike, so they count only
/// when one directly holds the next.
fn chain_start(
    graph: &Graph,
    trie: &Trie<Key<'_>>,
    from: Option<NodeId>,
    key: Key<'_>,
) -> Option<NodeId> {
    let Some(Likeness::Alike { site, .. }) = key.likeness else { return None };
    let repeats = |&(distance, id): &(usize, NodeId)| {
        let node = &trie.nodes[id];
        let is_vague = site.is_none() && graph.role(node.example) != Role::Instance;
        key.via != Some(SHARED_STORAGE)
            && node.key.likeness == key.likeness
            && (distance == 0 || !is_vague)
    };
    trie.upwards(from).take(MAX_CHAIN_PERIOD).enumerate().find(repeats).map(|(_, id)| id)
}
