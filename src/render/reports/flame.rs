//! The report of `flame` as text: an outline of the heaviest frames.

use crate::analysis::flame::{Flame, OutlineRow};
use crate::render::page::Page;
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::units::signed;

const SCREENFUL: usize = 40;

/// The heaviest frames in drawing order, starting with the root.
pub fn outline(flame: &Flame, view: &View) -> Vec<OutlineRow> {
    flame.outline(view.max_rows(SCREENFUL))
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
