//! Answers `heapscope top` on a dump: which groups of objects are biggest?
//!
//! This file has the result, and the ranking by class, site and the like, which needs only counts.
//! `retained` handles whatever needs the loaded heap, and calls `owners`, `strings` and `shapes`
//! for the keys of those names.

pub mod owners;
pub mod retained;
pub mod shapes;
pub mod strings;

use std::cmp::Reverse;

use crate::dump::Address;
use crate::heap::Tally;
use crate::select::grouping::{Group, GroupKey, Grouping};
use crate::select::population::{HOW_TO_TRACE, Population};

/// Whether sizes are compared by bytes or by the number of objects.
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

/// What the rows stand for, as `--by` chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TopKey {
    /// A property of each object, such as its class or its site.
    Group(GroupKey),
    /// The gem or application that holds the objects.
    Owner,
    /// The contents of strings, to find duplicates.
    String,
    /// The instance variable that was last added to an object's shape.
    Shape,
    /// Single objects.
    Object,
}

impl TopKey {
    pub fn name(self) -> &'static str {
        match self {
            Self::Group(key) => key.name(),
            Self::Owner => "owner",
            Self::String => "string",
            Self::Shape => "shape",
            Self::Object => "object",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Top {
    pub key: TopKey,
    pub total: Tally,
    /// The rows, the biggest first. Together with `unlisted` they add up to `total`.
    pub rows: Vec<Row>,
    /// Under [`TopKey::Object`], the objects that were too small to get a row.
    pub unlisted: Tally,
    /// Only set under `--retained`.
    pub retention: Option<TopRetention>,
    pub notes: Vec<String>,
}

/// The totals that go with a ranking by retained size.
#[derive(Debug, PartialEq)]
pub struct TopRetention {
    /// What all rows retain together. Rows can overlap, and here each object is counted once.
    pub retained: Tally,
    /// The whole reachable heap, whatever the filter.
    pub reachable: Tally,
    /// The part of `total` that is unreachable.
    pub garbage: Tally,
}

#[derive(Debug, PartialEq)]
pub struct Row {
    pub group: Group,
    /// The group's own objects and their own bytes.
    pub tally: Tally,
    /// What would be freed with them. Only set under `--retained`.
    pub retained: Option<Tally>,
    pub extra: Extra,
}

/// The figures that a row has only under some keys.
#[derive(Debug, PartialEq)]
pub enum Extra {
    None,
    Duplicates {
        /// What keeping a single copy would save.
        wasted_bytes: u64,
        /// The sites that made most copies, each with its number, the most first.
        sites: Vec<(Group, u64)>,
    },
    /// The number and the bytes of the shapes that add this instance variable.
    Shapes(Tally),
    Object {
        address: Address,
        class: String,
    },
}

impl Row {
    /// The figure by which this row is ranked under `sort`.
    fn rank_by(&self, sort: Option<Measure>) -> u64 {
        match (self.retained, sort, &self.extra) {
            (Some(retained), _, _) => sort.unwrap_or(Measure::Bytes).of(retained),
            (_, Some(Measure::Objects), _) => self.tally.objects,
            (_, _, Extra::Duplicates { .. }) | (_, None, Extra::Shapes(_)) => self.extra.amount(),
            _ => self.tally.bytes,
        }
    }

    /// Makes a row for each group that has objects.
    fn all(groups: Vec<Group>, tallies: Vec<Tally>) -> Vec<Self> {
        let filled = groups.into_iter().zip(tallies).filter(|(_, tally)| !tally.is_empty());
        filled
            .map(|(group, tally)| Self { group, tally, retained: None, extra: Extra::None })
            .collect()
    }
}

impl Extra {
    /// The figure that such rows are ranked by: wasted bytes, or the number of shapes.
    pub fn amount(&self) -> u64 {
        match self {
            Self::None | Self::Object { .. } => 0,
            Self::Duplicates { wasted_bytes, .. } => *wasted_bytes,
            Self::Shapes(shapes) => shapes.objects,
        }
    }
}

impl Top {
    /// How many rows a report leaves out if it omits `rows`, and their sum. Each object that is too
    /// small to have a row counts as one more.
    pub fn left_out(&self, rows: &[Row]) -> (usize, Tally) {
        let sum = rows.iter().map(|row| row.tally).chain([self.unlisted]).sum();
        (rows.len() + self.unlisted.objects as usize, sum)
    }

    /// Ranks the groups of a population by their own size.
    pub fn of(population: &Population<'_>, key: GroupKey, sort: Option<Measure>) -> Self {
        let grouping = Grouping::new(population.catalog, key);
        let mut tallies = vec![Tally::default(); grouping.groups.len()];
        for entry in &population.entries {
            tallies[grouping.group_of(entry.origin, entry.kind)] += entry.tally;
        }
        let rows = Row::all(grouping.groups, tallies);
        let mut notes = population.notes.clone();
        if notes.is_empty() && key.needs_tracing() && !population.catalog.is_traced() {
            notes.push(format!("{HOW_TO_TRACE}\n  `--by class` and `--by type` work without it."));
        }
        Self::new(TopKey::Group(key), rows, sort, notes)
    }

    pub fn new(key: TopKey, rows: Vec<Row>, sort: Option<Measure>, notes: Vec<String>) -> Self {
        let total = rows.iter().map(|row| row.tally).sum();
        let mut top = Self { key, total, rows, unlisted: Tally::default(), retention: None, notes };
        top.rank(sort);
        top
    }

    /// Sorts the rows. Without `sort`, they are ranked by what they are about: retained bytes,
    /// wasted bytes, shapes, or else their own bytes.
    pub fn rank(&mut self, sort: Option<Measure>) {
        let rank = |row: &Row| Reverse((row.rank_by(sort), row.tally.bytes, row.tally.objects));
        self.rows.sort_by(|a, b| rank(a).cmp(&rank(b)).then_with(|| a.group.cmp(&b.group)));
    }
}
