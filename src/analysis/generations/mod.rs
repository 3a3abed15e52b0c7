//! Answers `heapscope generations`: when were the objects in a dump allocated?
//!
//! An object's *generation* is the number of garbage collections that had run when it was
//! allocated. A leak leaves objects from every generation. This file counts the objects of each,
//! and `sites` says where those of chosen generations came from.

pub mod boot;
pub mod sites;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use crate::dump::{self, Detail, Record, Visitor};
use crate::heap::Tally;
use crate::input::{Reading, Source};
use crate::select::filter::{Filter, Generations};
use crate::select::population::{HOW_TO_TRACE, Population, explain_misses};
use crate::util::error::Result;

/// The objects and bytes of each generation in one dump.
#[derive(Debug, Default, PartialEq)]
pub struct GenerationCounts {
    /// The objects by their generation. Those allocated without tracing are under `None`.
    pub tallies: BTreeMap<Option<u32>, Tally>,
    /// The part of the total that is the allocation tracer's own table.
    pub tracer_bytes: u64,
    /// Whether a filter chose the generations. A missing one then does not mean that it is empty.
    pub is_chosen: bool,
    pub notes: Vec<String>,
}

/// Counts the records that one reading thread sees.
#[derive(Default)]
struct Counter {
    /// For each generation, its objects and the bytes of the allocation tracer among them. Untraced
    /// objects are under `u32::MAX`, which keeps the key a plain integer.
    tallies: FxHashMap<u32, (Tally, u64)>,
}

impl Visitor for Counter {
    #[inline(always)]
    fn visit(&mut self, record: &Record<'_>) {
        if record.record_type.is_object() {
            let (tally, tracer_bytes) =
                self.tallies.entry(record.generation.unwrap_or(u32::MAX)).or_default();
            *tally += Tally::one(record.memsize);
            if record.is_allocation_tracer() {
                *tracer_bytes += record.memsize;
            }
        }
    }
}

impl GenerationCounts {
    /// Counts while reading, without loading the heap. Only the size and the generation of each
    /// record are parsed, so `filter` must choose by generation alone.
    pub fn stream(source: Source, filter: &Filter) -> Result<(Self, Reading)> {
        let (counters, reading) = dump::read(source, Detail::Sizes, Counter::default)?;
        let (mut counts, mut present) = (Self::default(), Vec::new());
        for (generation, (tally, tracer_bytes)) in
            counters.into_iter().flat_map(|counter| counter.tallies)
        {
            let generation = Some(generation).filter(|&generation| generation != u32::MAX);
            present.push(generation);
            if filter.admits_generation(generation) {
                counts.add(generation, tally, tracer_bytes);
            }
        }
        counts.is_chosen = !filter.generations.is_empty();
        counts.notes =
            explain_misses(filter, None, counts.tallies.is_empty(), present.iter().copied());
        if counts.notes.is_empty() && present.iter().all(Option::is_none) {
            counts.notes.push(HOW_TO_TRACE.to_owned());
        }
        Ok((counts, reading))
    }

    /// Counts objects that `filter` has already chosen, by whatever it tests.
    pub fn of(population: &Population<'_>, filter: &Filter) -> Self {
        let is_chosen = !filter.generations.is_empty();
        let mut counts = Self { notes: population.notes.clone(), is_chosen, ..Self::default() };
        for entry in &population.entries {
            let is_tracer = population.catalog.kinds[entry.kind].is_allocation_tracer();
            counts.add(
                entry.generation,
                entry.tally,
                if is_tracer { entry.tally.bytes } else { 0 },
            );
        }
        if counts.notes.is_empty() && !population.catalog.is_traced() {
            counts.notes.push(HOW_TO_TRACE.to_owned());
        }
        counts
    }

    fn add(&mut self, generation: Option<u32>, tally: Tally, tracer_bytes: u64) {
        *self.tallies.entry(generation).or_default() += tally;
        self.tracer_bytes += tracer_bytes;
    }

    fn traced(&self) -> Vec<(u64, Tally)> {
        let traced = self.tallies.iter();
        traced.filter_map(|(generation, &tally)| Some((u64::from((*generation)?), tally))).collect()
    }

    /// The rows of a table, from generation `start` on. Each generation that has objects gets a row
    /// if they fit into `max_rows`. Otherwise they are grouped into ranges, all of one round width
    /// so that their bars can be compared.
    pub fn ranges(&self, start: u32, max_rows: usize) -> Vec<(Generations, Tally)> {
        let mut traced = self.traced();
        traced.retain(|&(generation, _)| generation >= start.into());
        let (Some(&(first, _)), Some(&(last, _))) = (traced.first(), traced.last()) else {
            return Vec::new();
        };
        let split = |width: u64| traced.chunk_by(move |a, b| a.0 / width == b.0 / width);
        let width = round_width(|width| split(width).count() <= max_rows);
        split(width).map(|it| (range(it[0].0 / width, width, first..=last), sum(it))).collect()
    }

    /// Like [`Self::ranges`], but for all generations and including the empty ranges, as the axis
    /// of a chart needs.
    pub fn even_ranges(&self, max_rows: usize) -> Vec<(Generations, Tally)> {
        let traced = self.traced();
        let (Some(&(first, _)), Some(&(last, _))) = (traced.first(), traced.last()) else {
            return Vec::new();
        };
        let width = round_width(|width| last / width - first / width < max_rows as u64);
        let start = |number: u64| traced.partition_point(|it| it.0 / width < number);
        let tally = |number: u64| sum(&traced[start(number)..start(number + 1)]);
        (first / width..=last / width)
            .map(|it| (range(it, width, first..=last), tally(it)))
            .collect()
    }

    pub fn total(&self) -> Tally {
        self.tallies.values().copied().sum()
    }
}

/// The least of 1, 2, 5, 10, 20 and so on that `fits`.
fn round_width(fits: impl Fn(u64) -> bool) -> u64 {
    let mut widths = (0..=10).flat_map(|power| [1, 2, 5].map(|digit| digit * 10u64.pow(power)));
    widths.find(|&width| fits(width)).unwrap_or(u64::MAX)
}

/// The generations from `number * width` on, `width` of them, cut to `bounds`.
fn range(number: u64, width: u64, bounds: RangeInclusive<u64>) -> Generations {
    let (start, end) = (number * width, number * width + (width - 1));
    Generations::Range(start.max(*bounds.start()) as u32, end.min(*bounds.end()) as u32)
}

fn sum(members: &[(u64, Tally)]) -> Tally {
    members.iter().map(|&(_, tally)| tally).sum()
}
