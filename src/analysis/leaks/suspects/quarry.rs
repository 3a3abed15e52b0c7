//! What a watch must know to find a suspect's holder in the running process.

use super::case::Case;
use crate::analysis::leaks::facts::Structure;
use crate::analysis::leaks::measure::holding::contents;
use crate::analysis::leaks::measure::scene::Scene;
use crate::dump::Address;
use crate::graph::{Graph, Role};
use crate::heap::ObjectId;
use crate::ruby::Clue;

/// Of many like holders, the first are watched. Each adds to the cost of every event.
const MOST_HOLDERS: usize = 24;
const MOST_STEPS: usize = 7;
const DEFINING_METHODS: [&str; 11] = [
    "define_method",
    "define_singleton_method",
    "const_set",
    "class_eval",
    "module_eval",
    "instance_eval",
    "instance_variable_set",
    "class_variable_set",
    "thread_variable_set",
    "alias_method",
    "extend",
];

#[derive(Clone, Debug)]
pub struct Quarry {
    pub growth: Growth,
    /// The holders; for a chain its owner, and for calls some of the blocks that they were given.
    pub objects: Vec<Address>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Growth {
    /// An Array, a Hash, a String or a Queue gets longer.
    Collection,
    /// A module, a thread or an instance gains methods, constants or variables.
    Table,
    /// A variable gets a new link of this class.
    Chain(String),
    Threads,
    /// This method hands something to the VM.
    Calls(&'static str),
    /// In a way that cannot be watched.
    Hidden,
}

/// An object on the way to a holder.
pub struct Waypoint {
    pub address: Address,
    pub length: u64,
    pub class: String,
}

impl Growth {
    /// The methods that make it grow, where no variable is written to.
    pub fn clues(&self, homes: Vec<String>) -> Vec<Clue> {
        let methods = match self {
            Self::Table => &DEFINING_METHODS[..],
            Self::Calls(method) => std::slice::from_ref(method),
            _ => &[],
        };
        // No file is called so, and a clue without homes would be at home everywhere.
        let homes = if homes.is_empty() { vec![String::new()] } else { homes };
        let clue = |name: &&str| Clue { is_call: true, ..Clue::new(name, homes.clone(), 0) };
        methods.iter().map(clue).collect()
    }
}

impl Quarry {
    /// `named` is the object that the suspect is called after.
    pub(super) fn of(scene: &Scene<'_>, case: &Case<'_>, named: ObjectId) -> Self {
        let (graph, holders) = (scene.graph, case.holders.iter().copied());
        let is_thread = |member: &ObjectId| scene.namer.class(*member) == "Thread";
        let are_threads =
            2 * case.members.iter().filter(|it| is_thread(it)).count() > case.members.len();
        let (growth, objects) =
            match (case.holding.structure, scene.families.all[case.holding.family].root) {
                (_, Some("end_proc")) => (Growth::Calls("at_exit"), blocks(graph, &case.members)),
                (_, Some("finalizers")) => {
                    (Growth::Calls("define_finalizer"), blocks(graph, &case.members))
                }
                (Structure::Root | Structure::Table, _) if are_threads => {
                    (Growth::Threads, Vec::new())
                }
                (Structure::Root, _) => (Growth::Hidden, Vec::new()),
                (Structure::Table, _) if graph.role(named) != Role::Collection => {
                    (Growth::Table, holders.take(MOST_HOLDERS).collect())
                }
                (Structure::Chain, _) => {
                    let below = graph.path_upwards(case.holders[0]).take_while(|&it| it != named);
                    let head = below.filter(|&it| is_visible(graph, it)).last().unwrap_or(named);
                    (Growth::Chain(scene.namer.class(head).to_owned()), vec![named])
                }
                _ => (Growth::Collection, holders.take(MOST_HOLDERS).collect()),
            };
        Self { growth, objects: objects.into_iter().map(|it| scene.heap.address(it)).collect() }
    }

    /// For each object, the way there from a module or a thread, and one thing that it holds.
    pub fn trails(&self, graph: &Graph) -> Vec<(Vec<Waypoint>, Option<Address>)> {
        let heap = &graph.heap;
        let trail = |object: ObjectId| {
            let mut steps: Vec<ObjectId> = Vec::new();
            for step in graph.path_upwards(object).filter(|&it| is_visible(graph, it)) {
                let step = graph.singleton_of(step).flatten().unwrap_or(step);
                steps.extend(Some(step).filter(|step| steps.last() != Some(step)));
                let is_start =
                    graph.constant_name(step).is_some() || graph.role(step) == Role::Thread;
                if is_start || steps.len() == MOST_STEPS || matches!(self.growth, Growth::Calls(_))
                {
                    break;
                }
            }
            let waypoint = |&step: &ObjectId| Waypoint {
                address: heap.address(step),
                length: heap.length(step).unwrap_or(0),
                class: heap.catalog.class_name(heap.kind(step)),
            };
            let member = contents(graph, object).flatten().find(|&it| is_visible(graph, it));
            let member = member.filter(|_| heap.string_root(object).is_none());
            (steps.iter().rev().map(waypoint).collect(), member.map(|it| heap.address(it)))
        };
        self.objects.iter().filter_map(|&address| heap.find(address)).map(trail).collect()
    }
}

/// To Ruby code. A thread keeps its locals in a fiber, but shows them as its own.
fn is_visible(graph: &Graph, object: ObjectId) -> bool {
    let is_threads_fiber = &*graph.heap.kind(object).subtype == "fiber"
        && graph.parent(object).is_some_and(|it| graph.role(it) == Role::Thread);
    !graph.role(object).is_plumbing() && graph.heap.class_of(object).is_some() && !is_threads_fiber
}

/// A few of the members, or of what they hold, that are closures.
fn blocks(graph: &Graph, members: &[ObjectId]) -> Vec<ObjectId> {
    let sample = members.iter().step_by(members.len().div_ceil(4).max(1));
    let near = sample
        .flat_map(|&member| [member].into_iter().chain(graph.heap.references(member).take(2)));
    near.filter(|&it| graph.role(it) == Role::Closure).collect()
}
