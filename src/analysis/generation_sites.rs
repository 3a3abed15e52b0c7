//! What did one generation leave behind?

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::grouping::{Group, GroupKey, Grouping, ranked};
use super::population::Population;
use crate::heap::{Entry, Tally};

#[derive(Debug)]
pub struct GenerationSites {
    /// The generations asked for, as typed: `18` or `18..25`.
    pub generations: String,
    pub total: Tally,
    /// Most objects first.
    pub sites: Vec<SiteRow>,
    pub notes: Vec<String>,
}

#[derive(Debug)]
pub struct SiteRow {
    pub group: Group,
    pub tally: Tally,
    /// With the number of objects of each, most first.
    pub classes: Vec<(String, u64)>,
    pub methods: Vec<(String, u64)>,
}

impl GenerationSites {
    pub fn of(population: &Population<'_>, generations: String) -> Self {
        let catalog = population.catalog;
        let grouping = Grouping::new(catalog, GroupKey::Site);
        let mut by_site: BTreeMap<usize, Vec<&Entry>> = BTreeMap::new();
        for entry in &population.entries {
            by_site.entry(grouping.group_of(entry.origin, entry.kind)).or_default().push(entry);
        }
        let class =
            |entry: &&Entry| (catalog.class_name(&catalog.kinds[entry.kind]), entry.tally.objects);
        let method = |entry: &&Entry| {
            Some((catalog.origins[entry.origin].method.as_deref()?.to_owned(), entry.tally.objects))
        };
        let mut sites: Vec<SiteRow> = (by_site.into_iter())
            .map(|(group, entries)| SiteRow {
                group: grouping.groups[group].clone(),
                tally: entries.iter().map(|entry| entry.tally).sum(),
                classes: ranked(entries.iter().map(class)),
                methods: ranked(entries.iter().filter_map(method)),
            })
            .collect();
        sites.sort_by_key(|site| Reverse((site.tally.objects, site.tally.bytes)));
        Self { generations, total: population.total(), sites, notes: population.notes.clone() }
    }
}
