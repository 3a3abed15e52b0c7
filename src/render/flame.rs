//! A flame graph as folded stacks, as an outline in text, and as JSON. `svg` draws it.

use serde_json::{Value, json};

use super::escape::printable;
use super::page::{Cell, Page, Table, Tone};
use super::report::{Report, View};
pub use super::svg::svg;
use crate::analysis::flame_tree::{Flame, FlameTree, Frame};

const SCREENFUL: usize = 40;

/// One line per frame with a weight of its own: `gem;file;line;class 4096`.
pub fn folded(tree: &FlameTree) -> String {
    let mut out = String::new();
    for line in stacks(tree, |frame| printable(&frame.name).replace(';', ",")) {
        out += &line;
        out.push('\n');
    }
    out
}

/// Folded lines in drawing order. `spell` must not return a `;`.
pub(super) fn stacks(tree: &FlameTree, mut spell: impl FnMut(&Frame) -> String) -> Vec<String> {
    let (mut lines, mut path) = (Vec::new(), Vec::<(String, u64)>::new());
    // A frame's own weight comes after its children, so that they start at its left edge.
    let mut close_to = |depth: usize, path: &mut Vec<(String, u64)>| {
        while path.len() > depth {
            if let Some(&(_, weight @ 1..)) = path.last() {
                let names: Vec<&str> = path.iter().map(|(name, _)| name.as_str()).collect();
                lines.push(format!("{} {weight}", names.join(";")));
            }
            path.pop();
        }
    };
    for (index, depth) in tree.walk().into_iter().skip(1) {
        close_to(depth - 1, &mut path);
        path.push((spell(&tree.frames[index]), tree.frames[index].own_weight));
    }
    close_to(0, &mut path);
    lines
}

impl Report for Flame {
    fn page(&self, view: &View) -> Page {
        let tree = self.tree.pruned(0, view.max_rows(SCREENFUL));
        let totals = tree.totals();
        let mut table = Table::new(&[self.unit, "share", "frame"]);
        for (index, depth) in tree.walk() {
            let weight = if self.unit == "bytes" {
                Cell::Bytes(totals[index])
            } else {
                Cell::Count(totals[index])
            };
            let name = Cell::Text("  ".repeat(depth) + &tree.frames[index].name);
            table.rows.push(vec![
                weight,
                Cell::Share(totals[index], totals[FlameTree::ROOT]),
                name,
            ]);
        }
        let mut page = Page::default();
        page.line(Tone::Strong, &self.title);
        page.gap();
        page.table(table);
        page
    }

    fn json(&self, view: &View) -> Value {
        let tree = self.tree.pruned(0, view.max_rows(SCREENFUL));
        let totals = tree.totals();
        let frame = |(index, depth): (usize, usize)| {
            let frame = &tree.frames[index];
            json!({"name": frame.name, "depth": depth, "self": frame.own_weight, "total": totals[index]})
        };
        json!({"unit": self.unit, "total": totals[FlameTree::ROOT], "frames": tree.walk().into_iter().map(frame).collect::<Value>()})
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
