//! A flame graph as folded stacks, as an outline in text, and as JSON. `svg` draws it.

use serde::Serialize;
use serde_json::{Value, json};

use crate::analysis::flame::{Flame, FlameTree, Frame, FrameIndex};
use crate::render::escape::printable;
pub use crate::render::export::flame_svg::svg;
use crate::render::json::merged;
use crate::render::page::{Cell, Page, Table, Tone};
use crate::render::report::{Report, View};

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

impl Report for Flame {
    fn page(&self, view: &View) -> Page {
        let tree = self.tree.pruned(0, view.max_rows(SCREENFUL));
        let (totals, bases) = (tree.totals(), tree.base_totals());
        let mut table = Table::new(&[self.unit, "share", "change", "frame"]);
        table.headings.retain(|heading| heading != "change" || self.has_base);
        for (index, depth) in tree.walk() {
            let change = totals[index].wrapping_sub(bases[index]) as i64;
            let (weight, change) = match self.unit {
                "bytes" => (Cell::Bytes(totals[index]), Cell::BytesChange(change)),
                _ => (Cell::Count(totals[index]), Cell::CountChange(change)),
            };
            let mut cells = vec![weight, Cell::Share(totals[index], totals[FlameTree::ROOT])];
            cells.extend(self.has_base.then_some(change));
            cells.push(Cell::Text("  ".repeat(depth) + &tree.frames[index].name));
            table.rows.push(cells);
        }
        let mut page = Page::default();
        page.line(Tone::Strong, &self.title);
        page.gap();
        page.table(table);
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        let tree = self.tree.pruned(0, view.max_rows(SCREENFUL));
        let (totals, bases) = (tree.totals(), tree.base_totals());
        let frame = |(index, depth): (usize, usize)| {
            let frame = &tree.frames[index];
            let base = self
                .has_base
                .then(|| json!({"base_self": frame.own_base, "base_total": bases[index]}));
            let own = json!({"name": frame.name, "depth": depth, "self": frame.own_weight, "total": totals[index]});
            merged([own, base.unwrap_or_default()])
        };
        json!({"unit": self.unit, "total": totals[FlameTree::ROOT], "frames": tree.walk().into_iter().map(frame).collect::<Value>()})
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
