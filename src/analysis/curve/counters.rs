//! Reads from a log's samples the two figures that need care: how many objects are really alive,
//! and how far RSS rose after a dump.

use super::{Course, Point};
use crate::analysis::thresholds::{
    CONFIRMING_GAIN, ENDED_SHARE, MARKING_DIP, RISE_AFTER_DUMP, SLOT_NOISE,
};
use crate::memory_log::Sample;

/// RSS in bytes at the dump with this number, and its highest value afterwards. `None` unless that
/// is so much higher that the dump no longer describes the process.
pub fn swelling(log: &[Sample], dump: u64) -> Option<(u64, u64)> {
    let since = &log[log.iter().position(|it| it.dump == Some(dump))?..];
    let (then, most) = (since[0].own_bytes()?, since.iter().filter_map(Sample::own_bytes).max()?);
    ((most - then) as f64 > RISE_AFTER_DUMP.of(then as f64)).then_some((then, most))
}

/// The best curve of live objects that the log offers, and whether a rise in it can be trusted.
/// Each of `samples` comes with its moment.
///
/// Only a full (major) collection frees old objects, so between two of those the count also rises
/// with garbage. The counts just after full collections are used if there are enough. Otherwise all
/// counts are used, and are trusted only if the last two full collections confirm the rise, or if
/// the log does not count full collections at all.
pub fn survivors(samples: &[(f64, &Sample)]) -> (Vec<Point>, bool) {
    let has_marks = samples.iter().any(|(_, it)| it.marked_slots.is_some());
    let after_major = samples
        .windows(2)
        .filter(|pair| pair[0].1.major_collections < pair[1].1.major_collections)
        .filter_map(|pair| live_objects(pair[1], has_marks));
    let after_major = without_dips(after_major.collect());
    let span = samples.last().map_or(0.0, |it| it.0);
    if Course::of(&after_major, span, SLOT_NOISE).is_some() {
        return (after_major, true);
    }
    let lacks_majors = samples.iter().all(|(_, it)| it.major_collections.is_none());
    let all = Vec::from_iter(samples.iter().filter_map(|&it| live_objects(it, has_marks)));
    let all = if has_marks { without_dips(all) } else { all };
    (all, lacks_majors || confirms_growth(&after_major, span))
}

/// The count of live objects in one sample. If the log `has_marks`, the count that the last
/// collection found alive is preferred, since it leaves out the garbage that was made since.
fn live_objects((at, sample): (f64, &Sample), has_marks: bool) -> Option<Point> {
    let slots =
        if has_marks { sample.marked_slots.min(sample.live_slots) } else { sample.live_slots };
    Some((at, slots? as f64))
}

/// Whether the last full collection came late enough, and found clearly more than the one before.
/// Two have to do, since Ruby collects a growing heap in full only each time that it has doubled.
fn confirms_growth(after_major: &[Point], span: f64) -> bool {
    let [.., before, last] = after_major else { return false };
    last.0 >= ENDED_SHARE * span && last.1 > CONFIRMING_GAIN * before.1
}

/// Drops the samples that were taken while the collector was marking, which have only part of the
/// count.
fn without_dips(points: Vec<Point>) -> Vec<Point> {
    (0..points.len()).filter(|&index| !is_dip(&points, index)).map(|index| points[index]).collect()
}

/// Whether the point at `index` is clearly lower than each of its neighbours. The first point never
/// is.
fn is_dip(points: &[Point], index: usize) -> bool {
    let Some(before) = index.checked_sub(1).map(|it| points[it].1) else { return false };
    let lowest = points.get(index + 1).map_or(before, |after| before.min(after.1));
    points[index].1 < MARKING_DIP * lowest
}
