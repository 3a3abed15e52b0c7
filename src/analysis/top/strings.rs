//! Answers `top --by string`: which strings are held many times over, and how much would keeping
//! one copy save?

use rustc_hash::FxHashMap;

use super::{Extra, Row};
use crate::dump::RecordType;
use crate::heap::{Heap, ObjectId, StringValue, Tally};
use crate::select::grouping::{Group, GroupKey, Grouping, ranked};
use crate::select::population::Chosen;

pub const UNIQUE_LABEL: &str = "(strings held once)";
pub const UNKNOWN_LABEL: &str = "(contents not in dump: binary or not ASCII)";
const NAMED_SITES: usize = 3;

/// The chosen strings, grouped by their contents.
pub struct Duplicates {
    /// Each content that occurs more than once, with its copies. Up to two more groups follow: one
    /// for all strings that occur once, and one for those whose contents the dump lacks.
    pub groups: Vec<(Group, Vec<ObjectId>)>,
    /// How many of the first `groups` are real duplicates.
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
        // For each content, its first String, and its group's index once there is a second.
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

    /// Makes a row for each of `groups`, in the same order.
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

/// The size of the one copy that would be kept: the smallest that owns its bytes. A shared string
/// is smaller, but cannot exist without the one whose bytes it shares.
fn bytes_of_one_copy(heap: &Heap, members: &[ObjectId]) -> u64 {
    let size = |&member: &ObjectId| (heap.kind(member).shared, heap.bytes(member));
    members.iter().map(size).min().map_or(0, |(_, bytes)| bytes)
}
