//! Builds the flame graph of where the heap was allocated. From the bottom up, its frames are the
//! gem, the file, the line and the class.

use std::collections::BTreeMap;

use super::{Flame, FlameTree};
use crate::analysis::top::Measure;
use crate::heap::TRACER_LABEL;
use crate::select::grouping::{GroupKey, Grouping};
use crate::select::population::{HOW_TO_TRACE, Population};
use crate::util::units;

pub fn of(population: &Population<'_>, measure: Measure) -> Flame {
    let [sites, classes] =
        [GroupKey::Site, GroupKey::Class].map(|key| Grouping::new(population.catalog, key));
    let mut weights: BTreeMap<(usize, usize), u64> = BTreeMap::new();
    for entry in &population.entries {
        let groups =
            (sites.group_of(entry.origin, entry.kind), classes.group_of(entry.origin, entry.kind));
        *weights.entry(groups).or_default() += measure.of(entry.tally);
    }

    let mut tree = FlameTree::default();
    for ((site, class), weight) in weights {
        let (group, class) = (&sites.groups[site], classes.groups[class].name.clone());
        let names = match &group.site {
            Some(site) => {
                let gem = site.file.package.label();
                let file =
                    site.file.shown.strip_prefix(&format!("{gem}/")).filter(|_| gem != "app");
                let base_name = site.file.shown.rsplit('/').next().unwrap_or_default();
                vec![
                    gem,
                    file.unwrap_or(&site.file.shown).to_owned(),
                    format!("{base_name}:{}", site.line),
                    class,
                ]
            }
            None if group.name == TRACER_LABEL => vec![class],
            None => vec![group.name.clone(), class],
        };
        let family = group.site.as_ref().map(|site| site.file.package.name());
        let leaf =
            names.iter().fold(FlameTree::ROOT, |parent, name| tree.child(parent, name, family));
        tree.frames[leaf].own_weight += weight;
    }

    let mut notes = population.notes.clone();
    if notes.is_empty() && !population.catalog.is_traced() {
        notes.push(HOW_TO_TRACE.to_owned());
    }
    let total = population.total();
    Flame {
        shares: tree.shares(),
        sequence: None,
        tree,
        title: format!(
            "Heap by allocation site: {} in {}",
            units::bytes(total.bytes),
            units::counted(total.objects, "object")
        ),
        legend: format!(
            "Width: {} in the dump. Bottom to top: gem, file, line, class. Colour: gem. Click to zoom.",
            measure.name()
        ),
        unit: measure.name(),
        has_base: false,
        search_index: None,
        notes,
    }
}
