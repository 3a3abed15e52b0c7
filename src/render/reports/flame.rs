//! The report of `flame` as text: an outline of the heaviest frames.

use crate::analysis::flame::{Flame, Frame};
use crate::render::page::Page;
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::units::signed;

const SCREENFUL: usize = 40;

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
pub fn outline(flame: &Flame, view: &View) -> Vec<OutlineRow> {
    let tree = flame.tree.pruned(0, view.max_rows(SCREENFUL));
    let (totals, bases) = (tree.totals(), tree.base_totals());
    let rows = tree.walk().into_iter().map(|(index, depth)| {
        let Frame { name, own_weight, own_base, .. } = &tree.frames[index];
        let base = flame.has_base.then_some((*own_base, bases[index]));
        OutlineRow { name: name.clone(), depth, own: *own_weight, total: totals[index], base }
    });
    rows.collect()
}

pub fn page(flame: &Flame, view: &View) -> Page {
    let rows = outline(flame, view);
    let unit = if flame.unit == "nanoseconds" { "time" } else { flame.unit };
    let mut table = Table::new(&[unit, "share", "change", "frame"]);
    table.headings.retain(|heading| heading != "change" || flame.has_base);
    for row in &rows {
        let change = row.total.wrapping_sub(row.base.map_or(0, |(_, total)| total)) as i64;
        let change = Cell::Figure(signed(change, flame.spell()));
        let mut cells =
            vec![Cell::amount(flame.unit, row.total), Cell::Share(row.total, rows[0].total)];
        cells.extend(flame.has_base.then_some(change));
        cells.push(Cell::Nested(row.depth, row.name.clone()));
        table.rows.push(cells);
    }
    let mut page = Page::default();
    page.heading(&flame.title);
    page.gap();
    page.table(table);
    page
}
