//! Adds up what each *owner* holds in one heap. An owner is a gem, the application or Ruby itself,
//! as `top::owners` decides, and its total is further split by constant.
//!
//! These names mean the same in another process, where addresses do not, so `owners` can compare
//! two such sums. The sums are small, so one heap can be dropped before the next is loaded.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use crate::analysis::thresholds::NOTABLE;
use crate::analysis::top::owners::{Owners, SHARED_LABEL};
use crate::graph::{Graph, Levels, Role};
use crate::heap::{ObjectId, PerId, Tally};
use crate::ruby::Package;
use crate::select::filter::Filter;
use crate::select::population::Chosen;
use crate::util::error::Result;

const STACKS_LABEL: &str = "(stacks of threads and fibers)";
const MUCH_GARBAGE: &str = "it has much garbage; at a server's exit that includes what only its threads held, \
    such as `Thread.current[:cache]`. To see whose that is, `diff --by owner` two snapshots of the running servers";

/// What a row of a comparison by owner stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OwnerKind {
    Gem,
    /// A constant, a global, or a variable of a class or module.
    Constant,
    /// The application's own code.
    App,
    /// The interpreter and its standard library.
    Ruby,
    /// What several owners hold, none of them more directly than the others.
    Shared,
    /// Garbage, stacks and the allocation tracer, which belong to no code.
    Overhead,
}

/// Identifies an owner across processes. A gem's name has no version, so that an upgraded gem is
/// still the same owner.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Owner {
    pub kind: OwnerKind,
    pub name: String,
}

/// What one owner holds in one heap.
#[derive(Debug, Default)]
pub struct Holding {
    /// Its objects, as `top --by owner` counts them, but without those that it shares with others.
    pub tally: Tally,
    /// For a gem, the versions that are loaded. There is nearly always one, or none if the gem's
    /// path does not say.
    pub versions: BTreeSet<String>,
    /// The parts of `tally` that constants hold, by their names.
    pub constants: BTreeMap<String, Tally>,
}

/// What every owner holds in one heap.
#[derive(Debug, Default)]
pub struct Holdings {
    /// The path of the dump.
    pub path: String,
    pub owners: BTreeMap<Owner, Holding>,
    /// Whether the dump came with the names of constants and the files that set them.
    pub has_names: bool,
    /// Whether allocation tracing was on.
    pub is_traced: bool,
    /// The version of Ruby, such as `3.4.8`, if the dump tells it.
    pub ruby: Option<String>,
    /// The bytes of all live objects, whatever the filter, without the allocation tracer's table.
    pub live_bytes: u64,
    /// The bytes of that table.
    pub tracer_bytes: u64,
    pub notes: Vec<String>,
}

impl Holdings {
    /// Adds up the objects that `filter` chooses. The heap must have been loaded with its strings.
    pub fn of(graph: &Graph, filter: &Filter) -> Result<Self> {
        let heap = &graph.require_roots("who owns an object")?.heap;
        let (levels, chosen) = (Levels::new(graph), Chosen::by(heap, filter));
        let owners = Owners::find_with_shared(graph, &levels);
        let constant_of = holding_constants(graph, &levels, &owners);
        let mut tallies = FxHashMap::<(u32, Option<&String>), Tally>::default();
        let mut stacks = Tally::default();
        for &object in &chosen.objects {
            // Stacks get a row of their own. Most of a stack is never touched, and a dump at exit
            // no longer has the threads, so they would distort their owner's total.
            if graph.role(object) == Role::Thread && graph.is_live(object) {
                stacks += Tally::one(heap.bytes(object));
                continue;
            }
            *tallies.entry((owners.of[object], constant_of[object])).or_default() +=
                Tally::one(heap.bytes(object));
        }

        let mut holdings = BTreeMap::<Owner, Holding>::new();
        for ((index, constant), tally) in tallies {
            let holding = holdings.entry(owner_at(&owners, index)).or_default();
            holding.tally += tally;
            if let Some(Package::Gem { version, .. }) = owners.packages.get(&index) {
                holding.versions.extend(version.clone());
            }
            if let Some(name) = constant {
                *holding.constants.entry(name.clone()).or_default() += tally;
            }
        }
        let of_stacks = Owner { kind: OwnerKind::Overhead, name: STACKS_LABEL.to_owned() };
        holdings.extend(
            (!stacks.is_empty())
                .then(|| (of_stacks, Holding { tally: stacks, ..Holding::default() })),
        );
        let live: Tally = graph.live_objects().map(|it| Tally::one(heap.bytes(it))).sum();
        let (path, tracer_bytes) = (heap.reading.path.clone(), heap.tracer_bytes());
        let has_much_garbage = graph.garbage().bytes as f64 >= NOTABLE.amount;
        let notes = chosen.notes.into_iter().chain(graph.doubt());
        let notes = notes.chain(has_much_garbage.then(|| MUCH_GARBAGE.to_owned()));
        Ok(Self {
            owners: holdings,
            has_names: !heap.variables.assignments.is_empty(),
            is_traced: heap.catalog.is_traced(),
            ruby: heap.ruby.number().map(str::to_owned),
            live_bytes: live.bytes.saturating_sub(tracer_bytes),
            tracer_bytes,
            notes: notes.map(|note| format!("{path}: {note}")).collect(),
            path,
        })
    }
}

/// Converts an index into `owners.groups` to an owner that another heap can be compared by.
fn owner_at(owners: &Owners, index: u32) -> Owner {
    let (package, label) = (owners.packages.get(&index), &owners.groups[index as usize].name);
    let kind = match package {
        Some(Package::Gem { .. }) => OwnerKind::Gem,
        Some(Package::App) => OwnerKind::App,
        Some(Package::Ruby) => OwnerKind::Ruby,
        None if label == SHARED_LABEL => OwnerKind::Shared,
        None => OwnerKind::Overhead,
    };
    let name = package.map_or(label.as_str(), Package::name);
    Owner { kind, name: name.to_owned() }
}

/// For each object, the name of the nearest constant that holds it. Of equally near ones it is the
/// first in the alphabet, because their order in a dump differs between processes.
///
/// A constant is not charged with another owner's objects, nor with what would be alive without it:
/// `HANDLERS = [CsvExport]` does not hold that class, nor `MAIN = Thread.main` that thread's
/// locals.
fn holding_constants<'a>(
    graph: &'a Graph,
    levels: &Levels<'_>,
    owners: &Owners,
) -> PerId<ObjectId, Option<&'a String>> {
    let mut names: PerId<ObjectId, Option<&String>> = vec![None; graph.heap.len()].into();
    for &object in &levels.nearest_first {
        let name = constant_name(graph, object).or(names[object]);
        let is_alive_anyway =
            matches!(graph.role(object), Role::Module | Role::Code | Role::Thread | Role::Vm);
        names[object] = name.filter(|_| !is_alive_anyway);
        let Some(name) = names[object] else { continue };
        for held in levels.held_by(object).filter(|&it| owners.of[it] == owners.of[object]) {
            names[held] = Some(names[held].map_or(name, |other| other.min(name)));
        }
    }
    names
}

/// The constant, global or variable of a module whose value `object` is.
fn constant_name(graph: &Graph, object: ObjectId) -> Option<&String> {
    let variables = graph.heap.variables.holding(object).iter();
    let lasting = variables.filter(|it| it.owner.is_none_or(|it| graph.role(it) == Role::Module));
    lasting.map(|it| &it.name).min()
}
