//! The content of a flame graph: a tree of named frames with weights.
//!
//! `by_holder` and `by_site` build one from a heap, and `profile::flame` from a profile. `render`
//! draws it or prints it as an outline. A graph can be compared with that of another input, which
//! is called its *base*.

pub mod by_holder;
pub mod by_site;

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::profile::search_index::SearchIndex;
use crate::select::grouping::ranked;
use crate::util::order::Ordered;
use crate::util::units::{self, counted};

/// An index into [`FlameTree::frames`]. A parent's index is always lower than its children's.
pub type FrameIndex = usize;

#[derive(Clone, Debug)]
pub struct Frame {
    pub name: String,
    /// Frames of one family, such as a gem, get one colour. Without one a frame is grey.
    pub family: Option<String>,
    /// The frame below it. The root is its own parent.
    pub parent: FrameIndex,
    /// Its weight without that of its children, in the [`Flame::unit`].
    pub own_weight: u64,
    /// Its own weight in the base, or 0 if there is no comparison.
    pub own_base: u64,
}

#[derive(Debug)]
pub struct FlameTree {
    pub frames: Vec<Frame>,
    /// Finds a frame by its parent and its name.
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

    /// Fills in `own_base` from the weights of `base`, multiplied by `scale`. Frames that only the
    /// base has are added.
    ///
    /// Siblings are matched by what `key` makes of their names. If several have the same key, the
    /// heaviest is matched with the heaviest.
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

    /// Each frame's weight including all its descendants, by index.
    pub fn totals(&self) -> Vec<u64> {
        self.sums(|frame| frame.own_weight)
    }

    /// The same for the weights in the base.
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

    /// Lists the frames that weigh anything here or in the base, each with its depth. Parents come
    /// before their children, and heavier siblings first.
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

    /// A copy with only the `max_frames` heaviest frames that weigh at least `min_weight`, here or
    /// in the base. The weight of the others goes to one remainder frame under each parent, so that
    /// no total changes.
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

    /// The own weight of each family, the heaviest first.
    pub fn shares(&self) -> Vec<(String, u64)> {
        ranked(
            self.frames.iter().filter_map(|frame| Some((frame.family.clone()?, frame.own_weight))),
        )
    }

    /// Adds a child to `parent` that stands for a number of `frames` that are too small to draw.
    pub fn add_remainder(&mut self, parent: FrameIndex, frames: u64, weight: u64) -> FrameIndex {
        let remainder =
            self.child(parent, &format!("({})", counted(frames, "smaller frame")), None);
        self.frames[remainder].own_weight += weight;
        remainder
    }
}

/// One line of a flame graph that is shown as an indented list.
pub struct OutlineRow {
    pub name: String,
    /// The number of frames below it, which is 0 for the root.
    pub depth: usize,
    /// Its weight without its children, and with them.
    pub own: u64,
    pub total: u64,
    /// Its own and its total weight in the base, if there is one.
    pub base: Option<(u64, u64)>,
}

/// A flame graph: the tree, and the words that say what it shows.
#[derive(Debug)]
pub struct Flame {
    pub tree: FlameTree,
    /// For a graph in the order of time, the innermost frame of each sample and its weight.
    pub sequence: Option<Vec<(FrameIndex, u64)>>,
    /// Each family's own weight, most first.
    pub shares: Vec<(String, u64)>,
    pub title: String,
    /// What width, height and colour mean.
    pub legend: String,
    /// What a weight counts, such as `bytes`.
    pub unit: &'static str,
    pub notes: Vec<String>,
    /// Whether it has been compared with another input, so that `own_base` is filled in.
    pub has_base: bool,
    /// For a profile, what a search needs to give a method's true share.
    pub search_index: Option<SearchIndex>,
}

impl Flame {
    /// Frames smaller than the total divided by this are not drawn. Such a frame is a quarter of a
    /// pixel wide, which zooming can still reach.
    pub const SMALLEST_DRAWN: u64 = 5_000;

    /// The `max_frames` heaviest frames and the remainders, in drawing order after the root.
    pub fn outline(&self, max_frames: usize) -> Vec<OutlineRow> {
        let tree = self.tree.pruned(0, max_frames);
        let (totals, bases) = (tree.totals(), tree.base_totals());
        let rows = tree.walk().into_iter().map(|(index, depth)| {
            let Frame { name, own_weight, own_base, .. } = &tree.frames[index];
            let base = self.has_base.then_some((*own_base, bases[index]));
            OutlineRow { name: name.clone(), depth, own: *own_weight, total: totals[index], base }
        });
        rows.collect()
    }

    /// The function that formats a weight in this graph's unit.
    pub fn spell(&self) -> fn(u64) -> String {
        units::speller(self.unit)
    }

    /// Makes this a comparison with `base`, whose weights are multiplied by `scale`. `key` reduces
    /// a frame's name to the part that is the same in both. Frames that have vanished cannot be
    /// drawn, and are listed in a note.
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
