//! Which findings are about the same objects, as when a Hash and a list both keep each request.

use rustc_hash::FxHashMap;

use super::scene::Scene;
use super::search::Finding;
use crate::heap::ObjectId;

/// Members of each finding that are looked at: one for each bit of a mask.
const SAMPLE: usize = u64::BITS as usize;
const MOST_PARTS: usize = 16;

/// The pairs of findings, lower index first, in which two thirds of one's members are members of
/// the other, or parts of them, or have a part in common with them.
pub fn pairs(scene: &Scene<'_>, findings: &[&Finding<'_>]) -> Vec<(usize, usize)> {
    if findings.len() < 2 {
        return Vec::new();
    }
    let step = |finding: &Finding<'_>| finding.members.len().div_ceil(SAMPLE).max(1);
    let mut near: FxHashMap<ObjectId, Vec<(usize, u64)>> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        for (place, &member) in finding.members.iter().step_by(step(finding)).enumerate() {
            for object in surroundings(scene, member) {
                near.entry(object).or_default().push((index, 1 << place));
            }
        }
    }
    let mut shared: FxHashMap<(usize, usize), u64> = FxHashMap::default();
    for (index, finding) in findings.iter().enumerate() {
        let hits = finding.members.iter().filter_map(|member| near.get(member)).flatten();
        for &(sampled, bit) in hits.filter(|(sampled, _)| *sampled != index) {
            *shared.entry((sampled, index)).or_default() |= bit;
        }
    }
    let sample_size = |finding: &Finding<'_>| finding.members.len().div_ceil(step(finding));
    let mut pairs: Vec<(usize, usize)> = (shared.into_iter())
        .filter(|&((sampled, _), bits)| {
            3 * bits.count_ones() as usize >= 2 * sample_size(findings[sampled])
        })
        .map(|((one, other), _)| (one.min(other), one.max(other)))
        .collect();
    pairs.sort_unstable();
    pairs
}

/// The member and the parts born with it, each with the two steps before it.
fn surroundings<'a>(scene: &'a Scene<'_>, member: ObjectId) -> impl Iterator<Item = ObjectId> + 'a {
    let heap = scene.heap;
    let is_own = move |&part: &ObjectId| match (heap.generation(part), heap.generation(member)) {
        (Some(a), Some(b)) => a.abs_diff(b) <= 1,
        _ => scene.timeline.is_none(),
    };
    let parts = heap.references(member).take(MOST_PARTS).filter(is_own).chain([member]);
    parts.flat_map(|part| scene.reach.path_upwards(part).take(3))
}
