//! Answers `top --by shape`: which instance variables are behind the most shapes?
//!
//! From Ruby 3.2, objects that got the same instance variables in the same order share a *shape*. A
//! variable that is set lazily, or in varying order, multiplies shapes and defeats Ruby's inline
//! caches.

use std::collections::{BTreeMap, BTreeSet};

use super::{Extra, Measure, Row, Top, TopKey};
use crate::heap::{Catalog, Kind, Tally};
use crate::select::grouping::Group;
use crate::select::population::Population;

pub const NO_IVAR_LABEL: &str = "(no instance variable in a shape)";

/// The instance variable that objects of this kind were given last, under which they are listed.
pub fn newest_ivar<'a>(catalog: &'a Catalog, kind: &Kind) -> &'a str {
    let ivar = kind
        .shape_id
        .and_then(|id| catalog.shapes.lineage(id).find_map(|shape| shape.ivar.as_deref()));
    ivar.unwrap_or(NO_IVAR_LABEL)
}

/// Ranks instance variables. If `is_filtered`, only the shapes of the chosen objects count, with
/// the shapes that those were derived from.
pub fn top(population: &Population<'_>, is_filtered: bool, sort: Option<Measure>) -> Top {
    let catalog = population.catalog;
    // For each instance variable, the objects that got it last and the shapes that add it.
    let mut by_name: BTreeMap<&str, (Tally, Tally)> = BTreeMap::new();
    let mut in_use = BTreeSet::new();
    for entry in &population.entries {
        let kind = &catalog.kinds[entry.kind];
        by_name.entry(newest_ivar(catalog, kind)).or_default().0 += entry.tally;
        for shape in kind.shape_id.iter().flat_map(|&id| catalog.shapes.lineage(id)) {
            if !in_use.insert(shape.id) {
                break;
            }
        }
    }
    for shape in catalog.shapes.all().filter(|shape| !is_filtered || in_use.contains(&shape.id)) {
        if let Some(ivar) = &shape.ivar {
            by_name.entry(ivar).or_default().1 += Tally::one(shape.bytes);
        }
    }
    let mut notes = population.notes.clone();
    if catalog.shapes.all().next().is_none() {
        notes.push("this dump has no shapes: they need Ruby 3.2 or later, and a dump without `shapes: false`".to_owned());
    }
    let row = |(name, (tally, shapes))| Row {
        group: Group::named(name),
        tally,
        retained: None,
        extra: Extra::Shapes(shapes),
    };
    Top::new(TopKey::Shape, by_name.into_iter().map(row).collect(), sort, notes)
}
