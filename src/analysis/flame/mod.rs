//! A tree of named frames with weights: the content of any flame graph.

pub mod by_holder;
pub mod by_site;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::profile::search_index::SearchIndex;
use crate::select::grouping::ranked;
use crate::util::order::Ordered;
use crate::util::units::{self, counted};

/// A frame's place in its tree. A parent's is always below its children's.
pub type FrameIndex = usize;

#[derive(Clone, Debug)]
pub struct Frame {
    pub name: String,
    /// Frames of one family, such as a gem, get one colour. Without one a frame is grey.
    pub family: Option<String>,
    pub parent: FrameIndex,
    /// Without the children.
    pub own_weight: u64,
    /// The same in the input that this one is compared with.
    pub own_base: u64,
}

#[derive(Debug)]
pub struct FlameTree {
    pub frames: Vec<Frame>,
    by_name: FxHashMap<(FrameIndex, String), FrameIndex>,
}

impl Default for FlameTree {
    fn default() -> Self {
        let root = Frame {
            name: "all".to_owned(),
            family: None,
            parent: Self::ROOT,
            own_weight: 0,
            own_base: 0,
        };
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
                own_base: 0,
            });
            self.frames.len() - 1
        })
    }

    /// Takes the weights of `base`, times `scale`, as those to compare with. Siblings are matched by
    /// what `key` makes of their names, and of several with one key, the heaviest with the heaviest.
    fn add_base(&mut self, base: &Self, scale: f64, key: fn(&str) -> String) {
        let mut unmatched: FxHashMap<(FrameIndex, String), Vec<FrameIndex>> = FxHashMap::default();
        for (index, _) in self.walk().into_iter().skip(1).rev() {
            let frame = &self.frames[index];
            unmatched.entry((frame.parent, key(&frame.name))).or_default().push(index);
        }
        let mut placed = vec![Self::ROOT; base.frames.len()];
        for (index, depth) in base.walk() {
            let (frame, parent) = (&base.frames[index], placed[base.frames[index].parent]);
            if depth > 0 {
                let known = unmatched.get_mut(&(parent, key(&frame.name))).and_then(Vec::pop);
                placed[index] = known
                    .unwrap_or_else(|| self.child(parent, &frame.name, frame.family.as_deref()));
            }
            self.frames[placed[index]].own_base += (frame.own_weight as f64 * scale).round() as u64;
        }
    }

    /// Each frame's weight with all that is above it.
    pub fn totals(&self) -> Vec<u64> {
        self.sums(|frame| frame.own_weight)
    }

    pub fn base_totals(&self) -> Vec<u64> {
        self.sums(|frame| frame.own_base)
    }

    fn sums(&self, own: fn(&Frame) -> u64) -> Vec<u64> {
        let mut totals: Vec<u64> = self.frames.iter().map(own).collect();
        for (index, frame) in self.frames.iter().enumerate().skip(1).rev() {
            totals[frame.parent] += totals[index];
        }
        totals
    }

    /// Frames that weigh anything, with their depth: parents before children, heavier siblings first.
    pub fn walk(&self) -> Vec<(FrameIndex, usize)> {
        let (totals, bases) = (self.totals(), self.base_totals());
        let mut children = vec![Vec::new(); self.frames.len()];
        for index in (1..self.frames.len()).filter(|&index| totals[index] > 0 || bases[index] > 0) {
            children[self.frames[index].parent].push(index);
        }
        let (mut order, mut pending) = (Vec::new(), vec![(Self::ROOT, 0)]);
        while let Some((index, depth)) = pending.pop() {
            order.push((index, depth));
            children[index]
                .order_by_key(|&child| (totals[child], Reverse(&self.frames[child].name)));
            pending.extend(children[index].iter().map(|&child| (child, depth + 1)));
        }
        order
    }

    /// Keeps at most `max_frames` frames of at least `min_weight`, now or in the base. The others'
    /// weight stays, in one remainder frame under each parent, so that no total changes.
    pub fn pruned(&self, min_weight: u64, max_frames: usize) -> Self {
        let (totals, bases) = (self.totals(), self.base_totals());
        let weight = |index: FrameIndex| totals[index].max(bases[index]);
        let mut heaviest: Vec<FrameIndex> =
            (1..totals.len()).filter(|&index| weight(index) >= min_weight.max(1)).collect();
        // Stable, so that a parent stays ahead of a child of the same weight.
        heaviest.order_by_key(|&index| Reverse(weight(index)));
        heaviest.truncate(max_frames);
        let mut tree = Self::default();
        tree.frames[Self::ROOT] = self.frames[Self::ROOT].clone();
        let mut kept_as: Vec<Option<FrameIndex>> = vec![None; totals.len()];
        kept_as[Self::ROOT] = Some(Self::ROOT);
        for index in heaviest {
            let frame = &self.frames[index];
            let Some(parent) = kept_as[frame.parent] else { continue };
            let copy = tree.child(parent, &frame.name, frame.family.as_deref());
            tree.frames[copy] = Frame { parent, ..frame.clone() };
            kept_as[index] = Some(copy);
        }
        let mut remainders = vec![[0; 3]; tree.frames.len()];
        for index in
            (0..totals.len()).filter(|&index| kept_as[index].is_none() && weight(index) > 0)
        {
            if let Some(parent) = kept_as[self.frames[index].parent] {
                let [frames, weight, base] = remainders[parent];
                remainders[parent] = [frames + 1, weight + totals[index], base + bases[index]];
            }
        }
        for (parent, [frames, weight, base]) in
            remainders.into_iter().enumerate().filter(|(_, it)| it[0] > 0)
        {
            let remainder = tree.add_remainder(parent, frames, weight);
            tree.frames[remainder].own_base += base;
        }
        tree
    }

    /// For [`Flame::shares`].
    pub fn shares(&self) -> Vec<(String, u64)> {
        ranked(
            self.frames.iter().filter_map(|frame| Some((frame.family.clone()?, frame.own_weight))),
        )
    }

    /// Stands for `frames` children of `parent` that are too small to draw.
    pub fn add_remainder(&mut self, parent: FrameIndex, frames: u64, weight: u64) -> FrameIndex {
        let remainder =
            self.child(parent, &format!("({})", counted(frames, "smaller frame")), None);
        self.frames[remainder].own_weight += weight;
        remainder
    }
}

/// A tree with the words that say what it shows.
#[derive(Debug)]
pub struct Flame {
    pub tree: FlameTree,
    /// For a timeline, the frames that were running, in order, with for how long.
    pub sequence: Option<Vec<(FrameIndex, u64)>>,
    /// Each family's own weight, most first.
    pub shares: Vec<(String, u64)>,
    pub title: String,
    /// What width, height and colour mean.
    pub legend: String,
    /// What a weight counts, such as `bytes`.
    pub unit: &'static str,
    pub notes: Vec<String>,
    /// Whether it is compared with another input.
    pub has_base: bool,
    /// For a profile, what a search needs to give a method's true share.
    pub search_index: Option<SearchIndex>,
}

impl Flame {
    /// A frame of 1/5,000 is a quarter of a pixel, which zooming can still reach.
    pub const SMALLEST_DRAWN: u64 = 5_000;

    pub fn spell(&self) -> fn(u64) -> String {
        units::speller(self.unit)
    }

    /// Compares with `base`, whose weights count `scale` times. `key` makes of a frame's name
    /// what is the same in both.
    pub fn compare_with(&mut self, base: &Self, scale: f64, key: fn(&str) -> String) {
        const NAMED: usize = 5;
        self.tree.add_base(&base.tree, scale, key);
        let (totals, bases, frames) =
            (self.tree.totals(), self.tree.base_totals(), &self.tree.frames);
        let change = |index: FrameIndex| totals[index].wrapping_sub(bases[index]) as i64;
        self.has_base = true;
        self.title +=
            &format!(", {} against the base", units::signed(change(FlameTree::ROOT), self.spell()));
        let width = self.legend.split(" Colour:").next().unwrap_or_default();
        self.legend = format!("{width} Red: more than in the base. Blue: less.");
        let is_gone = |&index: &FrameIndex| {
            totals[index] == 0 && bases[index] > 0 && totals[frames[index].parent] > 0
        };
        let gone = ranked(
            (1..frames.len()).filter(is_gone).map(|index| (&frames[index].name, bases[index])),
        );
        if !gone.is_empty() {
            let name =
                |(name, weight): &(&String, u64)| format!("{name} ({})", self.spell()(*weight));
            let names: Vec<String> = gone.iter().take(NAMED).map(name).collect();
            let more = if gone.len() > NAMED { ", …" } else { "" };
            self.notes.push(format!(
                "what vanished has no width; swap the inputs to draw it: {}{more}",
                names.join(", ")
            ));
        }
    }
}
