//! A flame graph as folded stacks, as an outline in text, and as JSON. `svg` draws it.

use serde::Serialize;

use crate::analysis::flame::{Flame, FlameTree, Frame, FrameIndex};
use crate::render::escape::printable;
pub use crate::render::export::flame_svg::svg;
use crate::render::json::flame::FlameJson;
use crate::render::page::{Page, Tone};
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};

const SCREENFUL: usize = 40;

/// One line per frame with a weight of its own: `gem;file;line;class 4096`. A base's weight comes
/// before that, as flame graph tools expect.
pub fn folded(flame: &Flame) -> String {
    let tree = &flame.tree;
    let spell = |index: FrameIndex| folded_name(&tree.frames[index].name);
    let lines = match &flame.sequence {
        Some(sequence) => stacks_in_sequence(tree, sequence, spell),
        None => stacks(tree, flame.has_base, spell),
    };
    lines.into_iter().map(|line| line + "\n").collect()
}

pub(in crate::render) fn folded_name(name: &str) -> String {
    printable(name).replace(';', ",")
}

pub(in crate::render) fn stacks_in_sequence(
    tree: &FlameTree,
    sequence: &[(FrameIndex, u64)],
    spell: impl FnMut(FrameIndex) -> String,
) -> Vec<String> {
    let names: Vec<String> = (0..tree.frames.len()).map(spell).collect();
    let line = |&(leaf, weight): &(FrameIndex, u64)| {
        let upwards = std::iter::successors(Some(leaf), |&index| Some(tree.frames[index].parent));
        let mut path: Vec<&str> = upwards
            .take_while(|&index| index != FlameTree::ROOT)
            .map(|index| names[index].as_str())
            .collect();
        path.reverse();
        format!("{} {weight}", path.join(";"))
    };
    sequence.iter().map(line).collect()
}

/// Folded lines in drawing order. `spell` must not return a `;`.
pub(in crate::render) fn stacks(
    tree: &FlameTree,
    with_base: bool,
    mut spell: impl FnMut(FrameIndex) -> String,
) -> Vec<String> {
    let (mut lines, mut path) = (Vec::new(), Vec::<(String, &Frame)>::new());
    // A frame's own weight comes after its children, so that they start at its left edge.
    let mut close_to = |depth: usize, path: &mut Vec<(String, &Frame)>| {
        while let Some(&(_, frame)) = path.last().filter(|_| path.len() > depth) {
            if frame.own_weight > 0 || (with_base && frame.own_base > 0) {
                let names: Vec<&str> = path.iter().map(|(name, _)| name.as_str()).collect();
                let base = if with_base { format!(" {}", frame.own_base) } else { String::new() };
                lines.push(format!("{}{base} {}", names.join(";"), frame.own_weight));
            }
            path.pop();
        }
    };
    for (index, depth) in tree.walk().into_iter().skip(1) {
        close_to(depth - 1, &mut path);
        path.push((spell(index), &tree.frames[index]));
    }
    close_to(0, &mut path);
    lines
}

/// One frame of the outline that text and JSON show.
pub struct OutlineRow {
    pub name: String,
    pub depth: usize,
    pub own: u64,
    pub total: u64,
    /// Its own and its total weight in the graph that this one is compared with, if there is one.
    pub base: Option<(u64, u64)>,
}

/// The heaviest frames in drawing order, starting with the root.
fn outline(flame: &Flame, view: &View) -> Vec<OutlineRow> {
    let tree = flame.tree.pruned(0, view.max_rows(SCREENFUL));
    let (totals, bases) = (tree.totals(), tree.base_totals());
    let rows = tree.walk().into_iter().map(|(index, depth)| {
        let Frame { name, own_weight, own_base, .. } = &tree.frames[index];
        let base = flame.has_base.then_some((*own_base, bases[index]));
        OutlineRow { name: name.clone(), depth, own: *own_weight, total: totals[index], base }
    });
    rows.collect()
}

impl Report for Flame {
    fn page(&self, view: &View) -> Page {
        let rows = outline(self, view);
        let mut table = Table::new(&[self.unit, "share", "change", "frame"]);
        table.headings.retain(|heading| heading != "change" || self.has_base);
        for row in &rows {
            let change = row.total.wrapping_sub(row.base.map_or(0, |(_, total)| total)) as i64;
            let (weight, change) = match self.unit {
                "bytes" => (Cell::Bytes(row.total), Cell::BytesChange(change)),
                _ => (Cell::Count(row.total), Cell::CountChange(change)),
            };
            let mut cells = vec![weight, Cell::Share(row.total, rows[0].total)];
            cells.extend(self.has_base.then_some(change));
            cells.push(Cell::Nested(row.depth, row.name.clone()));
            table.rows.push(cells);
        }
        let mut page = Page::default();
        page.line(Tone::Strong, &self.title);
        page.gap();
        page.table(table);
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        FlameJson::of(self.unit, outline(self, view))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
