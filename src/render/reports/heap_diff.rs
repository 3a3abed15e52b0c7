//! The table of what is new, freed and changed between heap dumps.

use serde::Serialize;

use crate::analysis::diff::{Change, HeapDiff};
use crate::analysis::top::Measure;
use crate::render::json::heap_diff::DiffJson;
use crate::render::page::Page;
use crate::render::report::{Report, SCREENFUL, View};
use crate::render::table::{Cell, Table};

const OTHER_ROWS: usize = 5;

impl Report for HeapDiff {
    fn page(&self, view: &View) -> Page {
        let cells = |change: &Change, name: Cell| {
            vec![
                Cell::Bytes(change.new.bytes),
                Cell::Count(change.new.objects),
                Cell::Bytes(change.freed.bytes),
                Cell::Count(change.freed.objects),
                Cell::BytesChange(change.net(Measure::Bytes)),
                Cell::CountChange(change.net(Measure::Objects)),
                name,
            ]
        };
        let (rows, more_rows) = view.split(&self.rows, SCREENFUL - OTHER_ROWS);
        let room = view.max_rows(rows.len() + OTHER_ROWS) - rows.len();
        let (others, more_others) = self.others.split_at(room.min(self.others.len()));
        let mut table = Table::new(&[
            "new bytes",
            "new",
            "freed bytes",
            "freed",
            "net bytes",
            "net",
            self.key.name(),
        ]);
        table.rows =
            rows.iter().chain(others).map(|it| cells(it, Cell::group(&it.group))).collect();
        if let left_out @ 1.. = more_rows.len() + more_others.len() {
            let sum = Change::sum("", more_rows.iter().chain(more_others));
            table.footer.push(cells(&sum, Cell::more(left_out, self.key.name())));
        }
        table.footer.push(cells(&self.total, Cell::total()));
        let mut page = Page::of_table(table);
        if self.has_third {
            page.gap();
            page.faint("New: made between the first two dumps, and alive in the third. Freed and net: between the first two.");
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        DiffJson::of(self, view.split(&self.rows, SCREENFUL), view.split(&self.others, SCREENFUL).0)
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
