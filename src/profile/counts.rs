//! Adds up a profile's samples by group of frames, by call and by line. The sums are exact if the
//! profile has stacks; otherwise they come from the profiler's own counts for each frame.

use std::collections::BTreeMap;

use super::model::Profile;
use super::stacks::{Counts, FrameId, Node};

impl Profile {
    /// The samples of each of `groups` groups of frames. Without stacks a total can be too high:
    /// calls within a group are taken off, but a group that a stack enters twice counts twice.
    pub fn counts_by(
        &self,
        groups: usize,
        group_of: impl Fn(FrameId) -> Option<usize>,
    ) -> Vec<Counts> {
        if self.has_all_stacks {
            return self.stacks.counts(groups, |node| group_of(node.step));
        }
        // For each frame, how often others of its group call it.
        let mut from_within = vec![0u64; self.frames.len()];
        for (id, frame) in (0..).zip(&self.frames) {
            for (&callee, &samples) in
                frame.callees.iter().filter(|it| *it.0 != id && group_of(*it.0) == group_of(id))
            {
                from_within[callee as usize] = from_within[callee as usize].saturating_add(samples);
            }
        }
        let (mut counts, mut biggest) = (vec![Counts::default(); groups], vec![0; groups]);
        for (id, frame) in (0..).zip(&self.frames) {
            let Some(group) = group_of(id) else { continue };
            let total = frame.counts.total.saturating_sub(from_within[id as usize]);
            counts[group] += Counts { own: frame.counts.own, total };
            biggest[group] = frame.counts.total.max(biggest[group]);
        }
        for (counts, biggest) in counts.iter_mut().zip(biggest) {
            counts.total = counts.total.max(biggest).max(counts.own).min(self.samples);
        }
        counts
    }

    /// By caller and callee, the samples in which the one calls the other.
    pub fn calls(&self) -> BTreeMap<(FrameId, FrameId), u64> {
        if self.has_all_stacks {
            let call = |node: &Node<FrameId>| {
                (node.parent != 0).then(|| (self.stacks.node(node.parent).step, node.step))
            };
            let counts = self.stacks.counts_by_key(call);
            return counts.into_iter().map(|(call, counts)| (call, counts.total)).collect();
        }
        let mut calls = BTreeMap::new();
        for (id, frame) in (0..).zip(&self.frames) {
            for (&callee, &samples) in &frame.callees {
                let most = frame.counts.total.min(self.frame(callee).counts.total);
                calls.insert((id, callee), samples.min(most));
            }
        }
        calls
    }

    /// Samples by frame and line. Line 0 stands for a frame's samples whose line is not known.
    /// `None` if the profile has no lines.
    pub fn line_counts(&self) -> Option<BTreeMap<(FrameId, i64), Counts>> {
        if let Some(lines) = &self.lines {
            return Some(lines.counts_by_key(|node| Some(node.step)));
        }
        let mut all = BTreeMap::new();
        for (id, frame) in (0..).zip(&self.frames) {
            let mut own = frame.counts.own;
            for (&line, &counts) in &frame.lines {
                all.insert(
                    (id, line),
                    Counts { total: counts.total.min(frame.counts.total), ..counts },
                );
                own = own.saturating_sub(counts.own);
            }
            let total = if frame.lines.is_empty() { frame.counts.total } else { own };
            all.extend((total > 0).then_some(((id, 0), Counts { own, total })));
        }
        (self.samples == 0 || self.frames.iter().any(|frame| !frame.lines.is_empty()))
            .then_some(all)
    }
}
