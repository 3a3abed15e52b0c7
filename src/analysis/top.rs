//! What is biggest?

use std::cmp::Reverse;

use super::grouping::{Group, GroupKey, Grouping};
use super::population::{HOW_TO_TRACE, Population};
use crate::heap::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    Bytes,
    Objects,
}

impl Measure {
    pub fn of(self, tally: Tally) -> u64 {
        match self {
            Self::Bytes => tally.bytes,
            Self::Objects => tally.objects,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Bytes => "bytes",
            Self::Objects => "objects",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopKey {
    Group(GroupKey),
    String,
    Shape,
}

impl TopKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Group(key) => key.name(),
            Self::String => "string",
            Self::Shape => "shape",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Top {
    pub key: TopKey,
    pub total: Tally,
    /// Biggest first. They add up to `total`.
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub group: Group,
    pub tally: Tally,
    pub extra: Extra,
}

/// What only some keys have to say about a row.
#[derive(Debug, PartialEq)]
pub enum Extra {
    None,
    Duplicates {
        /// What keeping a single copy would save.
        wasted_bytes: u64,
        /// With the number of copies made at each, most first.
        sites: Vec<(Group, u64)>,
    },
    Shapes(Tally),
}

impl Extra {
    /// Wasted bytes, or shapes.
    pub fn amount(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Duplicates { wasted_bytes, .. } => *wasted_bytes,
            Self::Shapes(shapes) => shapes.objects,
        }
    }
}

impl Top {
    pub fn of(population: &Population<'_>, key: GroupKey, sort: Option<Measure>) -> Self {
        let grouping = Grouping::new(population.catalog, key);
        let mut tallies = vec![Tally::default(); grouping.groups.len()];
        for entry in &population.entries {
            tallies[grouping.group_of(entry.origin, entry.kind)] += entry.tally;
        }
        let rows = grouping.groups.into_iter().zip(tallies).filter(|(_, tally)| !tally.is_empty());
        let rows = rows.map(|(group, tally)| Row { group, tally, extra: Extra::None }).collect();
        let mut notes = population.notes.clone();
        if notes.is_empty() && key.needs_tracing() && !population.catalog.is_traced() {
            notes.push(format!("{HOW_TO_TRACE}\n  `--by class` and `--by type` work without it."));
        }
        Self::new(TopKey::Group(key), rows, sort, notes)
    }

    /// Without `sort`, rows are ranked by what their key is about: waste, shapes, or else bytes.
    pub fn new(key: TopKey, mut rows: Vec<Row>, sort: Option<Measure>, notes: Vec<String>) -> Self {
        let rank = |row: &Row| {
            let first = match (sort, &row.extra) {
                (Some(Measure::Objects), _) => row.tally.objects,
                (_, Extra::Duplicates { .. }) | (None, Extra::Shapes(_)) => row.extra.amount(),
                _ => row.tally.bytes,
            };
            Reverse((first, row.tally.bytes, row.tally.objects))
        };
        rows.sort_unstable_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.group.cmp(&b.group)));
        Self { key, total: rows.iter().map(|row| row.tally).sum(), rows, notes }
    }
}
