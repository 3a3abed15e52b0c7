//! Samples by group of frames, and by call, with or without stacks.

use std::collections::BTreeMap;

use super::model::{Counts, FrameId, Profile};
use super::stacks::Node;
use crate::heap::Interner;

impl Profile {
    /// The samples of each of `groups` groups of frames. Without stacks a total is at most too high:
    /// calls within a group are taken off, but a group that is entered twice counts twice.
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
        if !self.has_all_stacks {
            let calls = (0..).zip(&self.frames).flat_map(|(id, frame)| {
                frame.callees.iter().map(move |(&callee, &samples)| {
                    (
                        (id, callee),
                        samples.min(frame.counts.total).min(self.frame(callee).counts.total),
                    )
                })
            });
            return calls.collect();
        }
        let mut calls: Interner<(FrameId, FrameId)> = Interner::default();
        let call = |node: &Node<FrameId>| {
            (node.parent != 0).then(|| (self.stacks.node(node.parent).step, node.step))
        };
        self.stacks.nodes.iter().filter_map(call).for_each(|call| _ = calls.intern(&call));
        let counts =
            self.stacks.counts(calls.len(), |node| calls.find(&call(node)?).map(|it| it as usize));
        calls
            .into_values()
            .into_iter()
            .zip(counts)
            .map(|(call, counts)| (call, counts.total))
            .filter(|it| it.1 > 0)
            .collect()
    }

    /// By frame and line. Line 0 has the samples of a frame that none of its lines has. `None` if
    /// the profile has no lines.
    pub fn line_counts(&self) -> Option<BTreeMap<(FrameId, i64), Counts>> {
        if let Some(lines) = &self.lines {
            let mut steps: Interner<(FrameId, i64)> = Interner::default();
            lines.nodes[1..].iter().for_each(|node| _ = steps.intern(&node.step));
            let counts =
                lines.counts(steps.len(), |node| steps.find(&node.step).map(|it| it as usize));
            return Some(
                steps.into_values().into_iter().zip(counts).filter(|it| it.1.total > 0).collect(),
            );
        }
        let mut all = BTreeMap::new();
        for (id, frame) in (0..).zip(&self.frames) {
            let capped = |counts: &Counts| Counts {
                own: counts.own,
                total: counts.total.min(frame.counts.total),
            };
            all.extend(frame.lines.iter().map(|(&line, counts)| ((id, line), capped(counts))));
            let own = frame
                .lines
                .values()
                .fold(frame.counts.own, |left, counts| left.saturating_sub(counts.own));
            let total = if frame.lines.is_empty() { frame.counts.total } else { own };
            all.extend((total > 0).then_some(((id, 0), Counts { own, total })));
        }
        (self.samples == 0 || self.frames.iter().any(|frame| !frame.lines.is_empty()))
            .then_some(all)
    }
}
