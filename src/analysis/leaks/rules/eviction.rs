//! Traces that taking members out leaves on a collection.

use crate::analysis::leaks::measure::cohort::Cohort;
use crate::analysis::leaks::measure::families::slots;
use crate::analysis::leaks::measure::holding::{Holding, Structure};
use crate::analysis::leaks::measure::scene::Scene;

/// A row of Ruby's hash table: hash, key and value.
const HASH_ROW_BYTES: u64 = 24;
/// Smaller tables have sizes that differ between versions.
const SMALLEST_TELLING_HASH: u64 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Eviction {
    OversizedTable,
    Shifted,
    Overwritten,
    Capped,
}

impl Eviction {
    pub fn of(scene: &Scene<'_>, holding: &Holding<'_>, cohort: &Cohort) -> Option<Self> {
        let biggest = holding.biggest(scene);
        let is_ordered = matches!(holding.structure, Structure::Array | Structure::Hash);
        if is_ordered && is_capped(scene, holding) {
            Some(Self::Capped)
        } else if spare_rows(scene, holding).is_some_and(|(rows, spare)| spare >= rows / 2) {
            Some(Self::OversizedTable)
        } else if is_ordered && (cohort.is_shuffled() || cohort.wraps_around()) {
            Some(Self::Overwritten)
        } else if holding.structure == Structure::Array && scene.heap.kind(biggest).shared {
            Some(Self::Shifted)
        } else {
            None
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::OversizedTable => "its table is sized like one that entries are deleted from",
            Self::Shifted => "it looks like an Array that is shifted",
            Self::Overwritten => "its entries are not in order of age, so they get replaced",
            Self::Capped => "many of the collections stop at one length",
        }
    }
}

/// The rows of the biggest Hash's table, and how many hold no entry. Rows are used up in order, and
/// a full table is rebuilt for twice its entries. So a Hash that is only added to is always over
/// half full, and one that is over half full has lost fewer entries than it has spare rows.
pub fn spare_rows(scene: &Scene<'_>, holding: &Holding<'_>) -> Option<(u64, u64)> {
    let hash = Some(holding.biggest(scene)).filter(|_| holding.structure == Structure::Hash)?;
    let entries = scene.heap.length(hash).filter(|&entries| entries > SMALLEST_TELLING_HASH)?;
    let rows = 1 << (scene.heap.bytes(hash) / HASH_ROW_BYTES).checked_ilog2()?;
    Some((rows, u64::checked_sub(rows, entries)?))
}

/// Whether sibling collections pile up at one length. Growing freely, few would tie for longest,
/// unless all of them grow in step.
fn is_capped(scene: &Scene<'_>, holding: &Holding<'_>) -> bool {
    let longest = scene.families.all[holding.family].longest;
    let count = |length: u64| {
        holding.holders().iter().filter(|&&holder| slots(scene.graph, holder) == length).count()
    };
    let (full, all) = (count(longest), holding.holders().len());
    let is_in_step = full + count(longest.saturating_sub(1)) == all;
    full >= 3 && 20 * full >= all && !is_in_step
}
