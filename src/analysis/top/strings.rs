//! Which strings are held many times over?

use rustc_hash::FxHashMap;

use super::{Extra, Row};
use crate::dump::RecordType;
use crate::heap::{Heap, ObjectId, StringValue, Tally};
use crate::select::grouping::{Group, GroupKey, Grouping, ranked};
use crate::select::population::Chosen;

pub const UNIQUE_LABEL: &str = "(strings held once)";
pub const UNKNOWN_LABEL: &str = "(contents not in dump: binary or not ASCII)";
const NAMED_SITES: usize = 3;

/// Sorts the chosen strings by content. Strings held once share a group, as do those of unknown content.
pub struct Duplicates {
    pub groups: Vec<(Group, Vec<ObjectId>)>,
    /// The first groups are real duplicates; at most two more follow.
    duplicated: usize,
}

impl Duplicates {
    pub fn find(heap: &Heap, chosen: &Chosen) -> Self {
        let strings = || {
            chosen
                .objects
                .iter()
                .copied()
                .filter(|&object| heap.record_type(object) == RecordType::String)
        };
        let mut first_seen: FxHashMap<StringValue<'_>, (ObjectId, Option<u32>)> =
            FxHashMap::default();
        let (mut groups, mut unknown) = (Vec::new(), Vec::new());
        for object in strings() {
            let Some(value) = heap.string(object) else {
                unknown.push(object);
                continue;
            };
            let (first, group) = first_seen.entry(value).or_insert((object, None));
            if *first != object {
                let index = *group.get_or_insert_with(|| {
                    groups.push((Group::named(value.text()), vec![*first]));
                    groups.len() as u32 - 1
                });
                groups[index as usize].1.push(object);
            }
        }
        let duplicated = groups.len();
        let unique = first_seen
            .into_values()
            .filter(|(_, group)| group.is_none())
            .map(|(first, _)| first)
            .collect();
        groups
            .extend([(Group::named(UNIQUE_LABEL), unique), (Group::named(UNKNOWN_LABEL), unknown)]);
        groups.retain(|(_, members)| !members.is_empty());
        Self { groups, duplicated }
    }

    /// One for each group, in the same order.
    pub fn rows(&self, heap: &Heap) -> Vec<Row> {
        let by_site = Grouping::new(&heap.catalog, GroupKey::Site);
        let row = |(index, (group, members)): (usize, &(Group, Vec<ObjectId>))| {
            let tally: Tally = members.iter().map(|&member| Tally::one(heap.bytes(member))).sum();
            let mut extra = Extra::Duplicates { wasted_bytes: 0, sites: Vec::new() };
            if index < self.duplicated {
                let site_of = |&member: &ObjectId| by_site.group_of_object(heap, member);
                let sites = ranked(members.iter().map(|member| (site_of(member), 1)))
                    .into_iter()
                    .take(NAMED_SITES);
                extra = Extra::Duplicates {
                    wasted_bytes: tally.bytes - bytes_of_one_copy(heap, members),
                    sites: sites
                        .map(|(site, copies)| (by_site.groups[site].clone(), copies))
                        .collect(),
                };
            }
            Row { group: group.clone(), tally, retained: None, extra }
        };
        self.groups.iter().enumerate().map(row).collect()
    }
}

/// The smallest member that owns its bytes, since a shared string cannot stay without its root.
fn bytes_of_one_copy(heap: &Heap, members: &[ObjectId]) -> u64 {
    let size = |&member: &ObjectId| (heap.kind(member).shared, heap.bytes(member));
    members.iter().map(size).min().map_or(0, |(_, bytes)| bytes)
}
