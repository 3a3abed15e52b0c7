//! The part of `top` that needs a loaded heap: what each row retains, and the rankings of single
//! objects, owners and strings.

use std::cmp::Reverse;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::owners::Owners;
use super::strings::Duplicates;
use super::{Extra, Measure, Row, Top, TopKey, TopRetention, shapes};
use crate::dump::RecordType;
use crate::graph::{Graph, Retention};
use crate::heap::{Heap, Interner, ObjectId, PerId, Tally};
use crate::select::grouping::{Group, Grouping};
use crate::select::naming::Namer;
use crate::select::population::{Chosen, Population};

pub struct TopOptions {
    pub key: TopKey,
    pub sort: Option<Measure>,
    /// Whether a filter chose the objects, as opposed to all being ranked.
    pub is_filtered: bool,
    /// Whether rows are ranked by what they retain, which needs roots.
    pub retained: bool,
    /// Under [`TopKey::Object`], how many objects get a row. Other keys give a row to every group.
    pub max_objects: usize,
}

/// Ranks the `chosen` objects of a loaded heap.
pub fn top(graph: &Graph, chosen: &Chosen, options: &TopOptions) -> Top {
    let heap = &graph.heap;
    let retention = || options.retained.then(|| graph.retention());
    let retaining = options.retained.then_some(graph);
    let mut top = match options.key {
        TopKey::Object => objects(graph, retention(), chosen, options),
        TopKey::String => {
            let duplicates = Duplicates::find(heap, chosen);
            let mut rows = duplicates.rows(heap);
            let members =
                duplicates.groups.iter().enumerate().flat_map(|(row, (_, members))| {
                    members.iter().map(move |&member| (member, row))
                });
            if let Some(retention) = retention() {
                let retained = retained_by_row(heap, retention, rows.len(), members);
                rows.iter_mut()
                    .zip(retained)
                    .for_each(|(row, retained)| row.retained = Some(retained));
            }
            Top::new(TopKey::String, rows, options.sort, chosen.notes.clone())
        }
        TopKey::Group(key) => {
            let grouping = Grouping::new(&heap.catalog, key);
            let rows = || Top::of(&Population::of_objects(heap, chosen), key, options.sort);
            with_retained(rows, retaining, chosen, &grouping.groups, |object| {
                grouping.group_of_object(heap, object)
            })
        }
        TopKey::Owner => {
            let Owners { groups, of, .. } = Owners::find(graph);
            let rows = || {
                let mut tallies = vec![Tally::default(); groups.len()];
                chosen
                    .objects
                    .iter()
                    .for_each(|&it| tallies[of[it] as usize] += Tally::one(heap.bytes(it)));
                Top::new(
                    TopKey::Owner,
                    Row::all(groups.clone(), tallies),
                    options.sort,
                    chosen.notes.clone(),
                )
            };
            with_retained(rows, retaining, chosen, &groups, |object| of[object] as usize)
        }
        TopKey::Shape => {
            let mut names: Interner<Group> = Interner::default();
            let by_kind = heap
                .catalog
                .kinds
                .map(|kind| names.intern(&Group::named(shapes::newest_ivar(&heap.catalog, kind))));
            let rows = || {
                shapes::top(
                    &Population::of_objects(heap, chosen),
                    options.is_filtered,
                    options.sort,
                )
            };
            with_retained(rows, retaining, chosen, &names.into_values(), |object| {
                by_kind[heap.kind_id(object)] as usize
            })
        }
    };
    if let Some(retention) = retention() {
        let is_listed = |&object: &ObjectId| {
            options.key != TopKey::String || heap.record_type(object) == RecordType::String
        };
        let listed = || chosen.objects.iter().copied().filter(is_listed);
        top.retention = Some(TopRetention {
            retained: if options.is_filtered || options.key == TopKey::String {
                retention.retained_together(listed())
            } else {
                retention.reachable()
            },
            reachable: retention.reachable(),
            garbage: (chosen.objects.par_iter().copied().filter(is_listed))
                .filter(|&object| !graph.is_live(object))
                .map(|object| Tally::one(heap.bytes(object)))
                .sum(),
        });
        top.notes.extend(graph.doubt());
        top.rank(options.sort);
    }
    top
}

/// What each of a number of `rows` retains. `members` pairs each object with the index of its row.
fn retained_by_row(
    heap: &Heap,
    retention: &Retention,
    rows: usize,
    members: impl Iterator<Item = (ObjectId, usize)>,
) -> Vec<Tally> {
    // Each object's row plus one, which leaves 0 for an object in no row.
    let mut row_of: PerId<ObjectId, u32> = vec![0; heap.len()].into();
    members.for_each(|(member, row)| row_of[member] = row as u32 + 1);
    retention.by_group(rows, |object| (row_of[object] as usize).checked_sub(1))
}

/// Makes a ranking with `rows`, and adds to each row what its objects retain. The two are worked
/// out in parallel. Without `graph`, it only makes the ranking.
fn with_retained(
    rows: impl FnOnce() -> Top + Send,
    graph: Option<&Graph>,
    chosen: &Chosen,
    groups: &[Group],
    group_of: impl Fn(ObjectId) -> usize + Sync,
) -> Top {
    let Some(graph) = graph else { return rows() };
    let (heap, (retention, mut top)) = (&graph.heap, graph.retention_beside(rows));
    let members = chosen.objects.iter().map(|&object| (object, group_of(object)));
    let retained = match chosen.objects.len() == heap.len() {
        true => retention.by_group(groups.len(), |object| Some(group_of(object))),
        false => retained_by_row(heap, retention, groups.len(), members),
    };
    let retained: FxHashMap<&Group, Tally> = groups.iter().zip(retained).collect();
    top.rows
        .iter_mut()
        .for_each(|row| row.retained = Some(retained.get(&row.group).copied().unwrap_or_default()));
    top
}

/// Ranks single objects, by what they retain if `retention` is given and else by their own size.
fn objects(
    graph: &Graph,
    retention: Option<&Retention>,
    chosen: &Chosen,
    options: &TopOptions,
) -> Top {
    let (heap, namer) = (&graph.heap, Namer::new(graph));
    let weight = |object: ObjectId| {
        retention.map_or(Tally::one(heap.bytes(object)), |retention| retention.retained(object))
    };
    let measure = options.sort.unwrap_or(Measure::Bytes);
    let rank = |&object: &ObjectId| {
        (Reverse((measure.of(weight(object)), weight(object).bytes)), heap.address(object))
    };
    let mut biggest = chosen.objects.clone();
    if options.max_objects < biggest.len() {
        biggest.select_nth_unstable_by_key(options.max_objects, rank);
    }
    let rest = biggest.split_off(options.max_objects.min(biggest.len()));
    biggest.sort_unstable_by_key(rank);

    let row = |&object: &ObjectId| {
        let described = namer.describe(object);
        Row {
            group: Group { name: described.label, site: described.site },
            tally: Tally::one(heap.bytes(object)),
            retained: retention.map(|retention| retention.retained(object)),
            extra: Extra::Object { address: described.address, class: described.class },
        }
    };
    let mut top = Top::new(
        TopKey::Object,
        biggest.iter().map(row).collect(),
        options.sort,
        chosen.notes.clone(),
    );
    top.unlisted = rest.into_iter().map(|object| Tally::one(heap.bytes(object))).sum();
    top.total += top.unlisted;
    top
}
