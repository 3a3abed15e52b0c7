//! Describes a suspect's holder for a **watch**, in which the recorder's agent finds the holder in
//! the running process and notes the lines that make it grow.
//!
//! `record/watch_plan.rs` turns this into orders for the agent. `stores/in_source.rs` uses it to
//! search the source where there was no watch.

use super::judged_holder::JudgedHolder;
use crate::analysis::leaks::facts::Structure;
use crate::analysis::leaks::measure::holding::contents;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::dump::Address;
use crate::graph::{Graph, Role};
use crate::heap::ObjectId;
use crate::ruby::{Clue, ClueKind, Receiver};

/// The most collections of one suspect that are watched. Each adds to the cost of every traced
/// line.
const MOST_HOLDERS: usize = 24;
/// The most objects in one of [`WatchTarget::trails`].
const MOST_STEPS: usize = 7;
/// The calls that can give a class or a module more methods.
const METHOD_DEFINERS: &str = "define_method define_singleton_method alias_method attr_reader \
    attr_writer attr_accessor class_eval module_eval instance_eval";
/// The calls that can give a class or a module more constants, variables or ancestors.
const CONTENT_DEFINERS: &str = "const_set class_variable_set instance_variable_set extend \
    class_eval module_eval instance_eval";
/// The calls that can give a thread or another instance more variables or methods.
const INSTANCE_DEFINERS: &str =
    "instance_variable_set thread_variable_set define_singleton_method extend instance_eval";

/// What to watch in order to see a suspect grow.
#[derive(Clone, Debug)]
pub struct WatchTarget {
    pub growth: Growth,
    /// The objects to find in the process. Normally these are the collections. For a chain it is
    /// the chain's owner, and for [`Growth::Calls`] some of the blocks that the calls were given.
    pub objects: Vec<Address>,
    /// The methods that make the holder grow, if it grows by calls such as `define_method` and not
    /// by a write to a variable.
    calls: Vec<&'static str>,
    /// What those methods must be called on.
    receiver: Receiver,
}

/// The way in which a holder grows, which decides how it can be watched.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Growth {
    /// An Array, a Hash, a String or a Queue gets longer.
    Collection,
    /// A module, a thread or an instance gains methods, constants or variables.
    Table,
    /// A variable gets a new link of this class, as in `@head = Node.new(@head)`.
    Chain(String),
    /// Threads are started and never end.
    Threads,
    /// The method with this name, such as `at_exit`, hands something to the VM to keep.
    Calls(&'static str),
    /// A root of the VM grows in a way that cannot be watched.
    Hidden,
}

/// An object on the path to a holder, with what the agent needs to recognise it.
pub struct Waypoint {
    pub address: Address,
    /// Its entries, or 0 if it is no collection or String.
    pub length: u64,
    pub class: String,
}

impl WatchTarget {
    /// `named` is the object that the suspect is named after, as `naming::name_holder` chose it.
    pub(super) fn of(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>, named: ObjectId) -> Self {
        let (graph, holders) = (dump.graph, judged.holders.iter().copied());
        let (growth, objects) =
            match (judged.holding.structure, dump.families.all[judged.holding.family].root) {
                (_, Some("end_proc")) => (Growth::Calls("at_exit"), blocks(graph, &judged.members)),
                (_, Some("finalizers")) => {
                    (Growth::Calls("define_finalizer"), blocks(graph, &judged.members))
                }
                (Structure::Root | Structure::Table, _)
                    if are_mostly_threads(dump, &judged.members) =>
                {
                    (Growth::Threads, Vec::new())
                }
                (Structure::Root, _) => (Growth::Hidden, Vec::new()),
                (Structure::Table, _) if graph.role(named) != Role::Collection => {
                    (Growth::Table, holders.take(MOST_HOLDERS).collect())
                }
                (Structure::Chain, _) => {
                    let below = graph.path_upwards(judged.holders[0]).take_while(|&it| it != named);
                    let head = below.filter(|&it| is_visible(graph, it)).last().unwrap_or(named);
                    (Growth::Chain(dump.namer.class(head).to_owned()), vec![named])
                }
                _ => (Growth::Collection, holders.take(MOST_HOLDERS).collect()),
            };
        let (calls, receiver) = match growth {
            Growth::Table => (definers(dump, judged), receiver(dump, judged.holders[0])),
            Growth::Calls(method) => (vec![method], Receiver::Any),
            _ => (Vec::new(), Receiver::Any),
        };
        let objects = objects.into_iter().map(|it| dump.heap.address(it)).collect();
        Self { growth, objects, calls, receiver }
    }

    /// What to search the source for: one clue for each method that makes the holder grow. `homes`
    /// are the paths of the files that are likeliest to call it.
    pub fn clues(&self, homes: Vec<String>) -> Vec<Clue> {
        let kind = ClueKind::Call(self.receiver.clone());
        let clue = |name: &&str| Clue { kind: kind.clone(), ..Clue::new(name, homes.clone(), 0) };
        self.calls.iter().map(clue).collect()
    }

    /// For each of the objects, the path to it and the address of one of its members. The agent
    /// uses both to find the object in the running process.
    pub fn trails(&self, graph: &Graph) -> Vec<(Vec<Waypoint>, Option<Address>)> {
        let objects = self.objects.iter().filter_map(|&address| graph.heap.find(address));
        objects
            .map(|object| (self.waypoints(graph, object), visible_member(graph, object)))
            .collect()
    }

    /// The objects that Ruby code can see on the path to `object`, ending with it. The path starts
    /// at the nearest named module or thread, unless that is too far up. A block that the VM keeps
    /// has no path but itself.
    fn waypoints(&self, graph: &Graph, object: ObjectId) -> Vec<Waypoint> {
        let heap = &graph.heap;
        let mut steps: Vec<ObjectId> = Vec::new();
        for step in graph.path_upwards(object).filter(|&it| is_visible(graph, it)) {
            let step = graph.singleton_of(step).flatten().unwrap_or(step);
            steps.extend(Some(step).filter(|step| steps.last() != Some(step)));
            let is_start = graph.constant_name(step).is_some() || graph.role(step) == Role::Thread;
            if is_start || steps.len() == MOST_STEPS || matches!(self.growth, Growth::Calls(_)) {
                break;
            }
        }
        let waypoints = steps.iter().rev().map(|&step| Waypoint {
            address: heap.address(step),
            length: heap.length(step).unwrap_or(0),
            class: heap.catalog.class_name(heap.kind(step)),
        });
        waypoints.collect()
    }
}

/// The calls that can add the kind of member that a class, a module or an instance has gained.
fn definers(dump: &NewestDump<'_>, judged: &JudgedHolder<'_>) -> Vec<&'static str> {
    let is_method = |member: &&ObjectId| &*dump.heap.kind(**member).subtype == "ment";
    let methods = judged.members.iter().filter(is_method).count();
    let lists: &[&str] = if dump.graph.role(judged.holders[0]) != Role::Module {
        &[INSTANCE_DEFINERS]
    } else if 2 * methods > judged.members.len() {
        &[METHOD_DEFINERS]
    } else if methods == 0 && !judged.members.is_empty() {
        &[CONTENT_DEFINERS]
    } else {
        &[METHOD_DEFINERS, CONTENT_DEFINERS]
    };
    lists.iter().flat_map(|it| it.split(' ')).collect()
}

/// How source code would refer to `table` when it calls a method on it. A singleton class goes by
/// the object that it belongs to.
fn receiver(dump: &NewestDump<'_>, table: ObjectId) -> Receiver {
    let graph = dump.graph;
    let object = graph.singleton_of(table).flatten().unwrap_or(table);
    match graph.constant_name(object) {
        Some(name) => Receiver::Module(name.to_owned()),
        None if graph.role(object) == Role::Module => Receiver::Anonymous,
        None => Receiver::InstanceOf(dump.namer.class(object).to_owned()),
    }
}

/// Whether Ruby code can get hold of the object. A thread's own fiber does not count: it has the
/// variables of `Thread.current[...]`, but Ruby shows them as the thread's.
fn is_visible(graph: &Graph, object: ObjectId) -> bool {
    let is_threads_fiber = &*graph.heap.kind(object).subtype == "fiber"
        && graph.parent(object).is_some_and(|it| graph.role(it) == Role::Thread);
    !graph.role(object).is_plumbing() && graph.heap.class_of(object).is_some() && !is_threads_fiber
}

/// The blocks among a few of the members, or directly inside them.
fn blocks(graph: &Graph, members: &[ObjectId]) -> Vec<ObjectId> {
    let sample = members.iter().step_by(members.len().div_ceil(4).max(1));
    let near = sample
        .flat_map(|&member| [member].into_iter().chain(graph.heap.references(member).take(2)));
    near.filter(|&it| graph.role(it) == Role::Closure).collect()
}

fn are_mostly_threads(dump: &NewestDump<'_>, members: &[ObjectId]) -> bool {
    2 * members.iter().filter(|&&it| dump.namer.class(it) == "Thread").count() > members.len()
}

/// The address of the first thing in `object` that Ruby code can see. A shared String has none,
/// although it refers to the String that has its bytes.
fn visible_member(graph: &Graph, object: ObjectId) -> Option<Address> {
    let member = contents(graph, object).flatten().find(|&it| is_visible(graph, it))?;
    graph.heap.string_root(object).is_none().then(|| graph.heap.address(member))
}
