//! Objects that may be growing without gaining members: a log in a String, numbers in an Array.
//! Nothing in one dump dates such growth.

use super::outlook::Judgement;
use crate::analysis::leaks::measure::families::{Family, slots};
use crate::analysis::leaks::measure::holding::{Holding, Structure, contents};
use crate::analysis::leaks::measure::scene::Scene;
use crate::analysis::leaks::measure::timeline::MIN_GENERATIONS;
use crate::heap::ObjectId;
use crate::ruby::Package;
use crate::util::units;

const SMALLEST_BYTES: u64 = 100_000;
/// Libraries build big tables of numbers at boot, so theirs must be bigger to be mentioned.
const SMALLEST_LIBRARY_BYTES: u64 = 2_000_000;
/// A slot, a terminator and rounding.
const EXACT_FIT_BYTES: u64 = 64;

pub fn is_possible(family: &Family<'_>) -> bool {
    family.extent.bytes >= SMALLEST_BYTES && family.longest >= 1_000
}

/// `members` is how many distinct objects the holding references.
pub fn judge(scene: &Scene<'_>, holding: &Holding<'_>, members: usize) -> Option<Judgement> {
    let (heap, timeline) = (scene.heap, scene.timeline?);
    let (family, object) = (&scene.families.all[holding.family], holding.biggest(scene));
    let is_old = heap.generation(object).is_none_or(|born| born + MIN_GENERATIONS <= timeline.end);
    let is_app = heap.site(object).is_some_and(|site| site.file.package == Package::App);
    let smallest = if is_app { SMALLEST_BYTES } else { SMALLEST_LIBRARY_BYTES };
    if !is_possible(family)
        || !is_old
        || family.extent.bytes < smallest
        || heap.kind(object).frozen
        || heap.class_of(object).is_none()
    {
        return None;
    }
    // What was appended to has room to spare; what was made at its size has none.
    let has_room = |bytes_per_slot: u64| {
        heap.bytes(object) > bytes_per_slot * slots(scene.graph, object) + EXACT_FIT_BYTES
    };
    let is_bare = 4 * (members as u64) < family.extent.slots;
    let contents = match holding.structure {
        Structure::Text if has_room(1) && is_most_of(scene, object, family) => "characters",
        Structure::Array if has_room(8) && is_bare => "numbers, symbols or repeated references",
        Structure::Hash if is_bare && contents_are_bare(scene, object) => "numbers or symbols",
        _ => return None,
    };
    Some(Judgement::undecided(format!(
        "it has {} of {contents}, with nothing to date them: one dump cannot show whether it still grows",
        units::bytes(family.extent.bytes)
    )))
}

/// Many middling strings are somebody's entries; a few long ones are logs.
fn is_most_of(scene: &Scene<'_>, object: ObjectId, family: &Family<'_>) -> bool {
    16 * scene.heap.bytes(object) >= family.extent.bytes && family.longest >= SMALLEST_BYTES / 4
}

fn contents_are_bare(scene: &Scene<'_>, hash: ObjectId) -> bool {
    contents(scene.graph, hash).len() as u64 <= slots(scene.graph, hash)
}
