//! The table of a profile's methods, files, lines or gems.

use serde::Serialize;

use crate::analysis::profile::top::{ProfileKey, ProfileRow, ProfileTop};
use crate::render::json::profile::TopJson;
use crate::render::page::Page;
use crate::render::report::{Report, SCREENFUL, View};
use crate::render::table::{Cell, Table};
use crate::util::units;

impl ProfileTop {
    pub(in crate::render) fn table(&self, max_rows: usize) -> Table {
        let (shown, left_out) = self.rows.split_at(max_rows.min(self.rows.len()));
        let amount = |value: u64| {
            let cell = if self.unit == "bytes" { Cell::Bytes(value) } else { Cell::Count(value) };
            [cell, Cell::Share(value, self.samples)]
        };
        let mut table = Table::new(&["self", "share", "total", "share", self.key.name()]);
        table.headings.extend(match self.key {
            ProfileKey::Method => Some("file".to_owned()),
            ProfileKey::Line => Some("method".to_owned()),
            _ => None,
        });
        for row in shown {
            let mut cells = [amount(row.counts.own), amount(row.counts.total)].concat();
            let is_path = row.file.is_some() && self.key != ProfileKey::Method;
            cells.push(if is_path {
                Cell::Path(row.name.clone())
            } else {
                Cell::Text(row.name.clone())
            });
            cells.extend(match self.key {
                ProfileKey::Method => row.place().map(Cell::Path),
                _ => row.method.clone().filter(|_| row.line.is_some()).map(Cell::Text),
            });
            table.rows.push(cells);
        }
        let footer =
            |own: u64, name: Cell| [&amount(own)[..], &[Cell::Empty, Cell::Empty, name]].concat();
        if !left_out.is_empty() {
            table
                .footer
                .push(footer(own_sum(left_out), Cell::more(left_out.len(), self.key.name())));
        }
        let outside = self.samples.saturating_sub(own_sum(&self.rows));
        if outside > 0 {
            let reason = self
                .chosen_by
                .as_ref()
                .map_or("(no frame)".to_owned(), |flags| format!("(left out by {flags})"));
            table.footer.push(footer(outside, Cell::Text(reason)));
        }
        table.footer.push(footer(self.samples, Cell::total()));
        table
    }
}

/// The self samples of all the rows.
pub fn own_sum(rows: &[ProfileRow]) -> u64 {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.counts.own))
}

impl Report for ProfileTop {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        page.table(self.table(view.max_rows(SCREENFUL)));
        if self.samples == 0 {
            page.gap();
            page.plain(format!(
                "The profile has {}; did it run for long enough?",
                units::counted(0, "sample")
            ));
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        TopJson::of(self, view.split(&self.rows, SCREENFUL))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
