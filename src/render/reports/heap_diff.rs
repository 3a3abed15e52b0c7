//! The report of `diff` on heap dumps: a table of what is new, freed and changed.

use crate::analysis::diff::{Change, HeapDiff};
use crate::analysis::top::Measure;
use crate::render::page::Page;
use crate::render::report::{SCREENFUL, View};
use crate::render::table::{Cell, Table};

const OTHER_ROWS: usize = 5;

pub fn page(diff: &HeapDiff, view: &View) -> Page {
    let (rows, more_rows) = view.split(&diff.rows, SCREENFUL - OTHER_ROWS);
    let room = view.max_rows(rows.len() + OTHER_ROWS) - rows.len();
    let (others, more_others) = diff.others.split_at(room.min(diff.others.len()));
    let headings =
        ["new bytes", "new", "freed bytes", "freed", "net bytes", "net", diff.key.name()];
    let lines = rows.iter().chain(others).map(|it| cells(it, Cell::group(&it.group)));
    let mut table = Table::of(&headings, lines);
    if let left_out @ 1.. = more_rows.len() + more_others.len() {
        let sum = Change::sum("", more_rows.iter().chain(more_others));
        table.footer.push(cells(&sum, Cell::more(left_out, diff.key.name())));
    }
    table.footer.push(cells(&diff.total, Cell::total()));
    let mut page = Page::of_table(table);
    if diff.has_third {
        page.gap();
        page.faint("New: made between the first two dumps, and alive in the third. Freed and net: between the first two.");
    }
    page
}

fn cells(change: &Change, name: Cell) -> Vec<Cell> {
    vec![
        Cell::Bytes(change.new.bytes),
        Cell::Count(change.new.objects),
        Cell::Bytes(change.freed.bytes),
        Cell::Count(change.freed.objects),
        Cell::BytesChange(change.net(Measure::Bytes)),
        Cell::CountChange(change.net(Measure::Objects)),
        name,
    ]
}
