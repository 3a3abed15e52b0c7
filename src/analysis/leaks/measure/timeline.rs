//! The life of the process as its survivors tell it: when boot ended, when code was loaded, and
//! how big the heap was.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::births::Births;
use crate::graph::{Graph, Role};
use crate::heap::{ObjectId, PerId, Tally};
use crate::select::naming::Namer;

/// Fewer generations than this show no trend.
pub const MIN_GENERATIONS: u32 = 8;
/// Collections forced just before a dump, in which the program did nothing.
const MAX_IDLE_TAIL: u32 = 4;
/// A site that left nothing after this share of the process's life has finished its work.
const FINISHED_BY: f64 = 0.8;

pub struct Timeline {
    /// The last generation of loading the program's code.
    pub boot_end: u32,
    /// The last generation of one-off work after that, such as filling a table.
    pub setup_end: u32,
    /// The last whole generation in which the program ran.
    pub end: u32,
    /// Live objects by generation; `None` is for the untraced.
    survivors: BTreeMap<Option<u32>, Tally>,
    /// For each generation with survivors, the live objects that are as old or older.
    heap_sizes: Vec<(u32, u64)>,
    /// How many source files first ran in a generation.
    new_files: BTreeMap<u32, u64>,
    /// By site group, the oldest call cache: Ruby makes one when a line first calls a method.
    first_calls: FxHashMap<usize, u32>,
}

impl Timeline {
    /// `None` if no live object is traced.
    pub fn of(namer: &Namer<'_>) -> Option<Self> {
        let (heap, graph) = (namer.heap, namer.graph);
        let mut lives: PerId<_, (u32, u32)> = heap.catalog.origins.map(|_| (u32::MAX, 0));
        let mut survivors: FxHashMap<Option<u32>, Tally> = FxHashMap::default();
        let mut first_calls: FxHashMap<usize, u32> = FxHashMap::default();
        for object in
            graph.live_objects().filter(|&object| !heap.kind(object).is_allocation_tracer())
        {
            let generation = heap.generation(object);
            *survivors.entry(generation).or_default() += Tally::one(heap.bytes(object));
            let Some(generation) = generation else { continue };
            let (first, last) = &mut lives[heap.origin_id(object)];
            (*first, *last) = (generation.min(*first), generation.max(*last));
            if let Some(site) = call_site(graph, namer, object) {
                let oldest = first_calls.entry(site).or_insert(generation);
                *oldest = generation.min(*oldest);
            }
        }
        let survivors: BTreeMap<_, _> = survivors.into_iter().collect();
        let mut generations = survivors.keys().flatten().copied();
        let (first, newest) = (generations.clone().next()?, generations.next_back()?);
        let end = generations
            .next_back()
            .filter(|&before| newest - before <= MAX_IDLE_TAIL)
            .unwrap_or(newest.saturating_sub(1).max(first));

        let mut file_births = BTreeMap::new();
        for (origin, &(born, _)) in heap.catalog.origins.values().zip(lives.values()) {
            if let Some(file) = origin.file.filter(|_| born <= end) {
                let oldest = file_births.entry(file).or_insert(born);
                *oldest = born.min(*oldest);
            }
        }
        let new_files = count_each(file_births.into_values());
        let finished_by = first + (FINISHED_BY * f64::from(end - first)) as u32;
        let finished =
            graph.live_objects().filter(|&object| lives[heap.origin_id(object)].1 <= finished_by);
        let one_off = count_each(finished.filter_map(|object| heap.generation(object)));
        let boot_end = knee(&new_files, first, end);
        let mut older = 0;
        let heap_sizes = survivors.iter().filter_map(|(&generation, tally)| {
            older += tally.objects;
            Some((generation?, older))
        });
        Some(Self {
            boot_end,
            setup_end: end_of_rush(&survivors, knee(&one_off, first, end).max(boot_end), end),
            end,
            heap_sizes: heap_sizes.collect(),
            survivors,
            new_files,
            first_calls,
        })
    }

    pub fn generations_since_boot(&self) -> u32 {
        self.end - self.boot_end
    }

    /// Those since boot in which no new source file ran.
    pub fn quiet_generations(&self) -> u32 {
        self.generations_since_boot() - self.loading(self.boot_end + 1).count() as u32
    }

    /// Whether the births keep to the generations in which new source files ran.
    pub fn is_code_loading(&self, births: &Births) -> bool {
        let Some(first) = births.first().filter(|&first| first <= self.end) else { return false };
        let (mut generations, mut files, mut born, mut occupied) = (0, 0, 0, 0);
        for (generation, new_files) in self.loading(first) {
            generations += 1;
            files += new_files;
            born += births.within(generation);
            occupied += u32::from(births.within(generation) > 0);
        }
        let quiet = f64::from(self.end - first + 1 - generations);
        if quiet < 4.0 {
            return births.len() as u64 <= 5 * files;
        }
        let is_rarer = |in_quiet: f64, in_loading: f64, times: f64| {
            times * in_quiet / quiet < in_loading / f64::from(generations.max(1))
        };
        is_rarer((births.len() - born) as f64, born as f64, 4.0)
            && is_rarer((births.occupied(self.end) - occupied).into(), occupied.into(), 2.0)
    }

    /// The generations from `first` on in which new source files ran, with how many did.
    fn loading(&self, first: u32) -> impl Iterator<Item = (u32, u64)> + '_ {
        self.new_files.range(first..).map(|(&generation, &files)| (generation, files))
    }

    /// Today's survivors that were already there in `generation`.
    pub fn heap_size(&self, generation: u32) -> u64 {
        let known = self.heap_sizes.partition_point(|&(born, _)| born <= generation);
        self.heap_sizes[known.saturating_sub(1)].1
    }

    /// A generation in which the line is known to have run, perhaps for the first time.
    pub fn first_call(&self, site_group: usize) -> Option<u32> {
        self.first_calls.get(&site_group).copied()
    }

    /// What was there when boot ended, untraced objects included.
    pub fn boot(&self) -> Tally {
        self.survivors.range(..=Some(self.boot_end)).map(|(_, &tally)| tally).sum()
    }
}

fn call_site(graph: &Graph, namer: &Namer<'_>, object: ObjectId) -> Option<usize> {
    let is_call_cache =
        graph.role(object) == Role::Cache && &*graph.heap.kind(object).subtype == "callcache";
    is_call_cache.then(|| namer.site_group(object)).flatten()
}

fn count_each(generations: impl Iterator<Item = u32>) -> BTreeMap<u32, u64> {
    let mut counts: FxHashMap<u32, u64> = FxHashMap::default();
    generations.for_each(|generation| *counts.entry(generation).or_default() += 1);
    counts.into_iter().collect()
}

/// The generation at which the running total is furthest ahead of an even pace.
fn knee(amounts: &BTreeMap<u32, u64>, first: u32, last: u32) -> u32 {
    let total = amounts.values().sum::<u64>() as f64;
    let (mut sum, mut best) = (0, (f64::MIN, first));
    for (&generation, &amount) in amounts.range(..=last) {
        sum += amount;
        let elapsed = (f64::from(generation - first) + 1.0) / (f64::from(last - first) + 1.0);
        let lead = sum as f64 / total - elapsed;
        if lead > best.0 {
            best = (lead, generation);
        }
    }
    best.1
}

/// The last of the generations straight after `start` that left far more than the later ones do.
fn end_of_rush(survivors: &BTreeMap<Option<u32>, Tally>, start: u32, end: u32) -> u32 {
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
