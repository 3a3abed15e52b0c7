//! Finds holders that keep the same objects, so that they are reported as one leak.
//!
//! After `BY_ID[request.id] = request` and `HISTORY << request`, both the Hash and the Array grow.
//! Comparing all their members would be slow. So a sample of each holder's members, with the
//! objects around them, is looked up among the members of the others.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::judged_holder::JudgedHolder;
use crate::analysis::leaks::measure::newest::NewestDump;
use crate::heap::ObjectId;

/// How many members of each holder are sampled. Each has one bit in a `u64`.
const SAMPLE: usize = u64::BITS as usize;
/// How many of a sampled member's references are followed.
const MOST_PARTS: usize = 16;

/// An object near a sampled member, the index of that member's holder, and the member's place in
/// the sample.
type NearObject = (ObjectId, u32, u8);

/// The pairs of holders that keep the same objects, as indexes with the lower first. Two holders do
/// if two thirds of one's sampled members have a member of the other in their [`surroundings`].
pub fn pairs(dump: &NewestDump<'_>, all: &[&JudgedHolder<'_>]) -> Vec<(usize, usize)> {
    if all.len() < 2 {
        return Vec::new();
    }
    let holders = all.par_iter().enumerate();
    let mut near: Vec<NearObject> =
        holders.clone().flat_map_iter(|(index, judged)| near_sample(dump, index, judged)).collect();
    near.par_sort_unstable();
    let hits: Vec<_> = holders
        .flat_map_iter(|(index, judged)| {
            let hits = samples_near(&judged.members, &near).into_iter();
            hits.map(move |(sampled, bits)| (sampled, index, bits))
        })
        .collect();
    let mut pairs: Vec<(usize, usize)> = hits
        .into_iter()
        .filter(|&(sampled, index, bits)| {
            sampled != index && 3 * bits.count_ones() as usize >= 2 * sample(all[sampled]).len()
        })
        .map(|(one, other, _)| (one.min(other), one.max(other)))
        .collect();
    pairs.sort_unstable();
    pairs
}

/// Up to [`SAMPLE`] of the holder's members, evenly spread.
fn sample<'a>(judged: &'a JudgedHolder<'_>) -> impl ExactSizeIterator<Item = ObjectId> + 'a {
    judged.members.iter().step_by(judged.members.len().div_ceil(SAMPLE).max(1)).copied()
}

/// The objects around the sampled members of the holder at `index`.
fn near_sample(dump: &NewestDump<'_>, index: usize, judged: &JudgedHolder<'_>) -> Vec<NearObject> {
    let near = sample(judged).zip(0..).flat_map(|(member, place)| {
        surroundings(dump, member).map(move |object| (object, index as u32, place))
    });
    near.collect()
}

/// By the index of a holder, a bit for each of its sampled members that has one of `members` near
/// it. Both arguments must be sorted.
fn samples_near(members: &[ObjectId], near: &[NearObject]) -> FxHashMap<usize, u64> {
    let (mut hits, mut rest) = (FxHashMap::<usize, u64>::default(), near);
    for &member in members {
        // The next match is usually close to the last, so the search widens from there.
        let mut leap = 1;
        while rest.get(leap).is_some_and(|it| it.0 < member) {
            leap *= 2;
        }
        rest = &rest[rest[..leap.min(rest.len())].partition_point(|it| it.0 < member)..];
        for &(_, sampled, place) in rest.iter().take_while(|it| it.0 == member) {
            *hits.entry(sampled as usize).or_default() |= 1 << place;
        }
    }
    hits
}

/// The objects by which another holder can keep the same thing as `member`: the member and the two
/// objects above it on its path, and its parts. A part is an object that it refers to and that was
/// born with it.
fn surroundings<'a>(
    dump: &'a NewestDump<'_>,
    member: ObjectId,
) -> impl Iterator<Item = ObjectId> + 'a {
    let heap = dump.heap;
    let is_own = move |&part: &ObjectId| match (heap.generation(part), heap.generation(member)) {
        (Some(a), Some(b)) => a.abs_diff(b) <= 1,
        _ => dump.timeline.is_none(),
    };
    let parts = heap.references(member).take(MOST_PARTS).filter(is_own);
    // The objects above a part count only if the member retains nothing but itself. A member with
    // contents of its own is a separate leak, whatever else holds one of its parts.
    let steps = if dump.retention.retained(member).objects > 1 { 1 } else { 3 };
    parts
        .flat_map(move |part| dump.graph.path_upwards(part).take(steps))
        .chain(dump.graph.path_upwards(member).take(3))
}
