//! A tree of named frames with weights: the content of any flame graph.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::units::counted;

/// A frame's place in its tree. A parent's is always below its children's.
pub type FrameIndex = usize;

#[derive(Debug)]
pub struct Frame {
    pub name: String,
    /// Frames of one family, such as a gem, get one colour. Without one a frame is grey.
    pub family: Option<String>,
    pub parent: FrameIndex,
    /// Without the children.
    pub own_weight: u64,
}

#[derive(Debug)]
pub struct FlameTree {
    pub frames: Vec<Frame>,
    by_name: FxHashMap<(FrameIndex, String), FrameIndex>,
}

impl Default for FlameTree {
    fn default() -> Self {
        let root =
            Frame { name: "all".to_owned(), family: None, parent: Self::ROOT, own_weight: 0 };
        Self { frames: vec![root], by_name: FxHashMap::default() }
    }
}

impl FlameTree {
    pub const ROOT: FrameIndex = 0;

    /// The child of `parent` with this name, added if it is new.
    pub fn child(&mut self, parent: FrameIndex, name: &str, family: Option<&str>) -> FrameIndex {
        *self.by_name.entry((parent, name.to_owned())).or_insert_with(|| {
            self.frames.push(Frame {
                name: name.to_owned(),
                family: family.map(str::to_owned),
                parent,
                own_weight: 0,
            });
            self.frames.len() - 1
        })
    }

    /// Each frame's weight with all that is above it.
    pub fn totals(&self) -> Vec<u64> {
        let mut totals: Vec<u64> = self.frames.iter().map(|frame| frame.own_weight).collect();
        for (index, frame) in self.frames.iter().enumerate().skip(1).rev() {
            totals[frame.parent] += totals[index];
        }
        totals
    }

    /// Frames that weigh anything, with their depth: parents before children, heavier siblings first.
    pub fn walk(&self) -> Vec<(FrameIndex, usize)> {
        let totals = self.totals();
        let mut children = vec![Vec::new(); self.frames.len()];
        for index in (1..self.frames.len()).filter(|&index| totals[index] > 0) {
            children[self.frames[index].parent].push(index);
        }
        let (mut order, mut pending) = (Vec::new(), vec![(Self::ROOT, 0)]);
        while let Some((index, depth)) = pending.pop() {
            order.push((index, depth));
            children[index]
                .sort_unstable_by_key(|&child| (totals[child], Reverse(&self.frames[child].name)));
            pending.extend(children[index].iter().map(|&child| (child, depth + 1)));
        }
        order
    }

    /// Keeps at most `max_frames` frames of at least `min_weight`. The others' weight stays, in
    /// one remainder frame under each parent, so that no total changes.
    pub fn pruned(&self, min_weight: u64, max_frames: usize) -> Self {
        let totals = self.totals();
        let mut heaviest: Vec<FrameIndex> =
            (1..totals.len()).filter(|&index| totals[index] >= min_weight.max(1)).collect();
        // Stable, so that a parent stays ahead of a child of the same weight.
        heaviest.sort_by_key(|&index| Reverse(totals[index]));
        heaviest.truncate(max_frames);
        let mut tree = Self::default();
        tree.frames[Self::ROOT].own_weight = self.frames[Self::ROOT].own_weight;
        let mut kept_as: Vec<Option<FrameIndex>> = vec![None; totals.len()];
        kept_as[Self::ROOT] = Some(Self::ROOT);
        for index in heaviest {
            let frame = &self.frames[index];
            let Some(parent) = kept_as[frame.parent] else { continue };
            let copy = tree.child(parent, &frame.name, frame.family.as_deref());
            tree.frames[copy].own_weight = frame.own_weight;
            kept_as[index] = Some(copy);
        }
        let mut remainders = vec![(0, 0); tree.frames.len()];
        for (index, frame) in
            self.frames.iter().enumerate().filter(|&(index, _)| kept_as[index].is_none())
        {
            if let Some(parent) = kept_as[frame.parent].filter(|_| totals[index] > 0) {
                remainders[parent] =
                    (remainders[parent].0 + 1, remainders[parent].1 + totals[index]);
            }
        }
        for (parent, (frames, weight)) in remainders.into_iter().enumerate() {
            tree.add_remainder(parent, frames, weight);
        }
        tree
    }

    /// Stands for `frames` children of `parent` that are too small to draw.
    pub fn add_remainder(&mut self, parent: FrameIndex, frames: u64, weight: u64) {
        if weight > 0 {
            let remainder =
                self.child(parent, &format!("({})", counted(frames, "smaller frame")), None);
            self.frames[remainder].own_weight += weight;
        }
    }
}

/// A tree with the words that say what it shows.
#[derive(Debug)]
pub struct Flame {
    pub tree: FlameTree,
    pub title: String,
    /// What width, height and colour mean.
    pub legend: String,
    /// What a weight counts, such as `bytes`.
    pub unit: &'static str,
    pub notes: Vec<String>,
}
