//! Works out the history of a process from the generations of the live objects in one traced dump:
//! when boot ended, when one-off setup ended, and when source files were loaded.
//!
//! The rules judge only what came after boot, and do not blame a holder for what loading code added
//! to it.

use std::collections::BTreeMap;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use crate::analysis::leaks::facts::{Births, History, Weight};
use crate::dump::RecordType;
use crate::graph::{Graph, Role};
use crate::heap::{Heap, Id, ObjectId, Tally};
use crate::select::naming::Namer;

/// A few collections may be forced just before a dump, while the program does nothing. Up to this
/// many generations at the end are taken to be such, and are not judged.
const MAX_IDLE_TAIL: u32 = 4;
/// A line that has no survivor from after this share of the process's life did one-off work.
const FINISHED_BY: f64 = 0.8;

/// The [`History`] that the rules get, with what only `measure` and the report need.
pub struct Timeline {
    pub history: History,
    /// The newest generation that a live object has.
    pub newest: u32,
    /// The live objects that date from boot, including those without a generation.
    pub boot: Tally,
    /// For each site, by its group, the generation of its oldest call cache. Ruby makes such a
    /// cache when a line first calls a method.
    first_calls: FxHashMap<usize, u32>,
}

impl Timeline {
    /// `None` if no live object is traced.
    pub fn of(namer: &Namer<'_>) -> Option<Self> {
        let (heap, graph) = (namer.heap, namer.graph);
        let share = graph.live_parts().len().div_ceil(rayon::current_num_threads()).max(1);
        let parts = graph.live_parts().with_min_len(share).fold(
            || Ages::new(heap),
            |mut ages, part| {
                part.for_each(|object| ages.add(namer, object));
                ages
            },
        );
        let Ages { origins, first_compiled, survivors, first_calls } =
            parts.reduce_with(Ages::merge)?;
        let survivors: BTreeMap<_, _> = survivors.into_iter().collect();
        let mut generations = survivors.keys().flatten().copied();
        let (first, newest) = (generations.clone().next()?, generations.next_back()?);
        // The newest generation is unfinished. The last to be judged is the one before it that has
        // survivors, unless that is too far back.
        let end = generations
            .next_back()
            .filter(|&before| newest - before <= MAX_IDLE_TAIL)
            .unwrap_or(newest.saturating_sub(1).max(first));

        let new_files = new_files(heap, &origins, end);
        let one_off = one_off_births(graph, &origins, first, end);
        // Boot ends where new source files stop coming quickly, and setup where one-off work does.
        let boot_end = end_of_steep_rise(&new_files, first, end);
        let history = History {
            boot_end,
            setup_end: end_of_rush(
                &survivors,
                end_of_steep_rise(&one_off, first, end).max(boot_end),
                end,
            ),
            end,
            survivors: Births(
                survivors.iter().filter_map(|(&born, it)| Some((born?, it.objects))).collect(),
            ),
            saw_boot: first_compiled <= boot_end,
            new_files,
            undated_late: undated_late(graph, boot_end),
        };
        let boot = survivors.range(..=Some(boot_end)).map(|(_, &tally)| tally).sum();
        Some(Self { history, newest, boot, first_calls })
    }

    /// The earliest generation in which the line is known to have run. It may have run before,
    /// since Ruby can replace its call caches.
    pub fn first_call(&self, site_group: usize) -> Option<u32> {
        self.first_calls.get(&site_group).copied()
    }
}

/// What one thread has gathered from the generations of its share of the live objects.
struct Ages {
    /// For each origin, which is a line with the method that was running, when it allocated.
    origins: Vec<Span>,
    /// The generation of the oldest compiled code, or `u32::MAX` if none is traced.
    first_compiled: u32,
    /// The live objects by generation. Untraced ones are under `None`.
    survivors: FxHashMap<Option<u32>, Tally>,
    /// Becomes [`Timeline::first_calls`].
    first_calls: FxHashMap<usize, u32>,
}

/// The generations in which one origin allocated.
#[derive(Clone, Copy)]
struct Span {
    /// The generation of the oldest code, cache or class that it made, or `u32::MAX`. Data is not
    /// used for this, since the oldest data that survives may be much younger than the file's first
    /// run.
    first_run: u32,
    /// The generation of its youngest live object.
    last_birth: u32,
}

impl Ages {
    fn new(heap: &Heap) -> Self {
        let unseen = Span { first_run: u32::MAX, last_birth: 0 };
        let (survivors, first_calls) = Default::default();
        let origins = vec![unseen; heap.catalog.origins.values().len()];
        Self { origins, first_compiled: u32::MAX, survivors, first_calls }
    }

    #[inline(always)]
    fn add(&mut self, namer: &Namer<'_>, object: ObjectId) {
        let (heap, role) = (namer.heap, namer.graph.role(object));
        if role == Role::Vm && heap.kind(object).is_allocation_tracer() {
            return;
        }
        let generation = heap.generation(object);
        *self.survivors.entry(generation).or_default() += Tally::one(heap.bytes(object));
        let Some(generation) = generation else { return };
        let span = &mut self.origins[heap.origin_id(object).index()];
        span.last_birth = generation.max(span.last_birth);
        if !matches!(role, Role::Code | Role::Cache | Role::Module) {
            return;
        }
        span.first_run = generation.min(span.first_run);
        if &*heap.kind(object).subtype == "iseq" {
            self.first_compiled = self.first_compiled.min(generation);
        }
        if let Some(site) = call_site(namer.graph, namer, object) {
            self.note_call(site, generation);
        }
    }

    fn note_call(&mut self, site: usize, generation: u32) {
        let oldest = self.first_calls.entry(site).or_insert(generation);
        *oldest = generation.min(*oldest);
    }

    fn merge(mut self, other: Self) -> Self {
        for (own, other) in self.origins.iter_mut().zip(other.origins) {
            own.first_run = own.first_run.min(other.first_run);
            own.last_birth = own.last_birth.max(other.last_birth);
        }
        self.first_compiled = self.first_compiled.min(other.first_compiled);
        other
            .survivors
            .into_iter()
            .for_each(|(born, it)| *self.survivors.entry(born).or_default() += it);
        other.first_calls.into_iter().for_each(|(site, born)| self.note_call(site, born));
        self
    }
}

/// How many source files ran for the first time in each generation up to `end`.
fn new_files(heap: &Heap, origins: &[Span], end: u32) -> Births {
    let mut file_births = BTreeMap::new();
    for (origin, &Span { first_run: born, .. }) in heap.catalog.origins.values().zip(origins) {
        if let Some(file) = origin.file.filter(|_| born <= end) {
            let oldest = file_births.entry(file).or_insert(born);
            *oldest = born.min(*oldest);
        }
    }
    Births::count(file_births.into_values())
}

/// The births of the live objects that came from one-off work: from lines that left nothing in the
/// last part of the generations `first..=end`.
fn one_off_births(graph: &Graph, origins: &[Span], first: u32, end: u32) -> Births {
    let heap = &graph.heap;
    let finished_by = first + (FINISHED_BY * f64::from(end - first)) as u32;
    let is_finished = Vec::from_iter(origins.iter().map(|it| it.last_birth <= finished_by));
    let finished =
        graph.live_parts().flatten_iter().filter(|&it| is_finished[heap.origin_id(it).index()]);
    let births: Vec<u32> = finished.filter_map(|object| heap.generation(object)).collect();
    Births::count(births.into_iter())
}

/// The objects that have no generation although they were born after tracing began.
fn undated_late(graph: &Graph, boot_end: u32) -> Weight {
    let undated = graph.live_parts().flatten_iter().filter(|&it| is_undated_data(graph, it));
    let mut holders: Vec<ObjectId> = undated.filter_map(|it| graph.parent(it)).collect();
    holders.par_sort_unstable();
    holders.dedup();
    let Tally { objects, bytes } =
        holders.into_par_iter().map(|holder| undated_late_in(graph, holder, boot_end)).sum();
    Weight { objects, bytes }
}

/// The undated children of `holder` that must be younger than something traced. In an untraced
/// collection, those are the ones that stand after a member from after boot. In a traced object,
/// they are all that are not frozen, since a frozen one may be an old literal or constant.
fn undated_late_in(graph: &Graph, holder: ObjectId, boot_end: u32) -> Tally {
    let heap = &graph.heap;
    let children = heap.references(holder).filter(|&it| graph.parent(it) == Some(holder));
    match graph.role(holder) {
        Role::Collection if heap.generation(holder).is_none() => children
            .skip_while(|&it| heap.generation(it) <= Some(boot_end))
            .filter(|&it| is_undated_data(graph, it))
            .map(|it| Tally::one(heap.bytes(it)))
            .sum(),
        Role::Collection | Role::Instance if heap.generation(holder).is_some() => children
            .filter(|&it| is_undated_data(graph, it) && !heap.kind(it).frozen)
            .map(|it| Tally::one(heap.bytes(it)))
            .sum(),
        _ => Tally::default(),
    }
}

/// Whether the object is the program's data, as opposed to code or a Symbol, and has no generation.
#[inline(always)]
fn is_undated_data(graph: &Graph, object: ObjectId) -> bool {
    graph.heap.generation(object).is_none()
        && matches!(graph.role(object), Role::Instance | Role::Collection | Role::Closure)
        && graph.heap.record_type(object) != RecordType::Symbol
}

/// The group of the site that made `object`, if that is a call cache.
fn call_site(graph: &Graph, namer: &Namer<'_>, object: ObjectId) -> Option<usize> {
    let is_call_cache =
        graph.role(object) == Role::Cache && &*graph.heap.kind(object).subtype == "callcache";
    is_call_cache.then(|| namer.site_group(object)).flatten()
}

/// The generation in `first..=last` at which `amounts` stop coming faster than their average. That
/// is where their running total is furthest above a straight line: the knee of the curve.
fn end_of_steep_rise(amounts: &Births, first: u32, last: u32) -> u32 {
    let total = amounts.total() as f64;
    let (mut sum, mut best) = (0, (f64::MIN, first));
    for &(generation, amount) in amounts.between(0, last) {
        sum += amount;
        let elapsed = (f64::from(generation - first) + 1.0) / (f64::from(last - first) + 1.0);
        let lead = sum as f64 / total - elapsed;
        if lead > best.0 {
            best = (lead, generation);
        }
    }
    best.1
}

/// Extends `start` over the generations straight after it that each left far more survivors than
/// the median generation, as when a big table is still being filled.
fn end_of_rush(survivors: &BTreeMap<Option<u32>, Tally>, start: u32, end: u32) -> u32 {
    /// How many times the median counts as far more.
    const RUSH: u64 = 5;
    let later = survivors.range(Some(start)..=Some(end));
    let mut objects: Vec<u64> = later.map(|(_, tally)| tally.objects).collect();
    objects.sort_unstable();
    let usual = objects.get(objects.len() / 2).copied().unwrap_or(0);
    let is_rush = |&generation: &u32| {
        survivors.get(&Some(generation)).is_some_and(|tally| tally.objects > RUSH * usual)
    };
    (start + 1..=end).take_while(is_rush).last().unwrap_or(start)
}
