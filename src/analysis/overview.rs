//! Gathers everything that the page about a heap shows. It runs the same analyses as the text
//! reports, so that the page and the commands cannot disagree.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::flame::{Flame, by_holder, by_site};
use super::generations::GenerationCounts;
use super::generations::boot::{Boot, full_scale};
use super::leaks::Leaks;
use super::summary::Summary;
use super::top::retained::{self, TopOptions};
use super::top::{Measure, Top, TopKey};
use crate::graph::Graph;
use crate::heap::{Heap, Tally};
use crate::select::filter::{Filter, Generations};
use crate::select::grouping::{Group, GroupKey, Grouping};
use crate::select::population::{Chosen, Population};
use crate::util::order::Ordered;

const HOLDERS: usize = 25;
/// The most bars in the chart of generations.
const ERAS: usize = 120;
const SITES_OF_AN_ERA: usize = 10;

pub struct Overview {
    pub leaks: Leaks,
    pub summary: Summary,
    /// Oldest first. Empty if allocations were not traced.
    pub eras: Vec<Era>,
    /// The last generation of boot, if that can be told.
    pub boot_end: Option<u32>,
    /// The number of objects that fills a bar in the chart of eras.
    pub full_bar_objects: u64,
    /// The tables by class, site and gem, and the one of duplicate strings if that was asked for.
    pub tops: Vec<Top>,
    pub by_site: Flame,
    /// `None` for a dump without roots.
    pub by_holder: Option<Flame>,
    /// Whether part of the dump is missing, so that nothing in it is known to be garbage.
    pub is_partial: bool,
}

/// One bar of the chart of generations: a generation, or a range of them if there are too many.
pub struct Era {
    pub range: Generations,
    pub tally: Tally,
    /// The sites that allocated most of its objects.
    pub sites: Vec<(Group, Tally)>,
}

impl Era {
    /// Whether it starts in `generation` or earlier.
    pub fn starts_by(&self, generation: u32) -> bool {
        matches!(self.range, Generations::Range(start, _) if start <= generation)
    }
}

impl Overview {
    pub fn of(graph: &Graph, leaks: Leaks, with_strings: bool) -> Self {
        let (heap, rooted) = (&graph.heap, graph.rooted());
        let chosen = Chosen::by(heap, &Filter::default());
        let mut keys = [GroupKey::Class, GroupKey::Site, GroupKey::Gem].map(TopKey::Group).to_vec();
        keys.truncate(if heap.catalog.is_traced() { keys.len() } else { 1 });
        keys.extend(with_strings.then_some(TopKey::String));
        let top = |key: TopKey| {
            let retained = rooted.is_some() && key != TopKey::String;
            let options =
                TopOptions { key, sort: None, is_filtered: false, retained, max_objects: 0 };
            retained::top(graph, &chosen, &options)
        };
        let by_site = || by_site::of(&Population::of_objects(heap, &chosen), Measure::Bytes);
        let by_holder = || rooted.map(|graph| by_holder::of(graph, &chosen, Measure::Bytes));
        let ((summary, eras, by_holder), (mut tops, by_site)) = rayon::join(
            || (Summary::of(graph, None, HOLDERS), eras(heap), by_holder()),
            || (Vec::from_iter(keys.into_iter().map(top)), by_site()),
        );
        let is_partial = summary.graph.as_ref().is_some_and(|it| it.is_partial);
        if is_partial {
            // The tables would otherwise call whatever no root reaches garbage.
            for retention in tops.iter_mut().filter_map(|top| top.retention.as_mut()) {
                retention.garbage = Tally::default();
            }
        }
        Self {
            boot_end: boot_end(&eras, &leaks),
            full_bar_objects: full_scale(eras.iter().map(|era| era.tally.objects)),
            leaks,
            summary,
            eras,
            tops,
            by_site,
            by_holder,
            is_partial,
        }
    }
}

/// The later of two estimates: the one that the verdict used, and the one that the heights of the
/// bars suggest, as in the `generations` command.
fn boot_end(eras: &[Era], leaks: &Leaks) -> Option<u32> {
    let occupied = eras.iter().filter_map(|era| match era.range {
        Generations::Range(_, last) if !era.tally.is_empty() => Some((last, era.tally)),
        _ => None,
    });
    let by_height = Boot::of(&Vec::from_iter(occupied)).map(|boot| boot.last);
    leaks.generations.map(|(boot_end, _)| boot_end).max(by_height)
}

/// Splits the traced generations into ranges of equal width, including those with no objects left.
fn eras(heap: &Heap) -> Vec<Era> {
    let traced = || heap.objects().filter_map(|object| Some((object, heap.generation(object)?)));
    let mut tallies: FxHashMap<Option<u32>, Tally> = FxHashMap::default();
    traced().for_each(|(object, born)| {
        *tallies.entry(Some(born)).or_default() += Tally::one(heap.bytes(object))
    });
    let ranges =
        GenerationCounts { tallies: tallies.into_iter().collect(), ..GenerationCounts::default() }
            .even_ranges(ERAS);
    let grouping = Grouping::new(&heap.catalog, GroupKey::Site);
    let mut sites: Vec<FxHashMap<usize, Tally>> = vec![FxHashMap::default(); ranges.len()];
    for (object, born) in traced() {
        let era = ranges.partition_point(
            |(range, _)| matches!(*range, Generations::Range(_, last) if last < born),
        );
        *sites[era].entry(grouping.group_of_object(heap, object)).or_default() +=
            Tally::one(heap.bytes(object));
    }
    let era = |((range, tally), sites): ((Generations, Tally), FxHashMap<usize, Tally>)| {
        let mut sites = Vec::from_iter(sites);
        sites.order_by_key(|&(group, it)| (Reverse((it.objects, it.bytes)), group));
        let sites = sites
            .into_iter()
            .take(SITES_OF_AN_ERA)
            .map(|(group, it)| (grouping.groups[group].clone(), it));
        Era { range, tally, sites: sites.collect() }
    };
    ranges.into_iter().zip(sites).map(era).collect()
}
