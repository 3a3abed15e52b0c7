//! Which findings are about the same objects, as when a Hash and a list both keep each request.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::case::Case;
use crate::analysis::leaks::measure::scene::Scene;
use crate::heap::ObjectId;

/// Members of each finding that are looked at: one for each bit of a mask.
const SAMPLE: usize = u64::BITS as usize;
const MOST_PARTS: usize = 16;

/// The pairs of findings, lower index first, in which two thirds of one's members are members of
/// the other, or parts of them, or have a part in common with them.
pub fn pairs(scene: &Scene<'_>, cases: &[&Case<'_>]) -> Vec<(usize, usize)> {
    if cases.len() < 2 {
        return Vec::new();
    }
    let step = |case: &Case<'_>| case.members.len().div_ceil(SAMPLE).max(1);
    let sampled = |(index, case): (usize, &&Case<'_>)| {
        let sample = case.members.iter().step_by(step(case)).zip(0..);
        let sightings = sample.flat_map(|(&member, place)| {
            surroundings(scene, member).map(move |object| (object, index as u32, place))
        });
        Vec::from_iter(sightings)
    };
    // Each object near a sampled member, with the finding and the member's place in its sample.
    let mut near: Vec<(ObjectId, u32, u8)> =
        cases.par_iter().enumerate().flat_map_iter(sampled).collect();
    near.par_sort_unstable();
    let hits = |(index, case): (usize, &&Case<'_>)| {
        let (mut shared, mut rest) = (FxHashMap::<usize, u64>::default(), &near[..]);
        for &member in &case.members {
            // Members are sorted, so the search can begin near the last one.
            let mut leap = 1;
            while rest.get(leap).is_some_and(|it| it.0 < member) {
                leap *= 2;
            }
            rest = &rest[rest[..leap.min(rest.len())].partition_point(|it| it.0 < member)..];
            for &(_, sampled, place) in rest.iter().take_while(|it| it.0 == member) {
                *shared.entry(sampled as usize).or_default() |= 1 << place;
            }
        }
        shared.remove(&index);
        shared.into_iter().map(move |(sampled, bits)| ((sampled, index), bits))
    };
    let shared: Vec<_> = cases.par_iter().enumerate().flat_map_iter(hits).collect();
    let sample_size = |case: &Case<'_>| case.members.len().div_ceil(step(case));
    let mut pairs: Vec<(usize, usize)> = (shared.into_iter())
        .filter(|&((sampled, _), bits)| {
            3 * bits.count_ones() as usize >= 2 * sample_size(cases[sampled])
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
    let parts = heap.references(member).take(MOST_PARTS).filter(is_own);
    // A member with a payload of its own is a leak of its own, whatever else holds one of its parts.
    let steps = if scene.retention.retained(member).objects > 1 { 1 } else { 3 };
    parts
        .flat_map(move |part| scene.graph.path_upwards(part).take(steps))
        .chain(scene.graph.path_upwards(member).take(3))
}
