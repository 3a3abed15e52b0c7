//! The report of `top` on a profile: a table of its methods, files, lines or gems.

use crate::analysis::profile::top::{ProfileKey, ProfileRow, ProfileTop};
use crate::render::page::Page;
use crate::render::report::{SCREENFUL, View};
use crate::render::table::{Cell, Table};

impl ProfileTop {
    pub(in crate::render) fn table(&self, max_rows: usize) -> Table {
        let (shown, left_out) = self.rows.split_at(max_rows.min(self.rows.len()));
        let mut table = Table::new(&["self", "share", "total", "share", self.key.name()]);
        table.headings.extend(match self.key {
            ProfileKey::Method => Some("file".to_owned()),
            ProfileKey::Line => Some("method".to_owned()),
            _ => None,
        });
        for row in shown {
            let mut cells = [self.amount(row.counts.own), self.amount(row.counts.total)].concat();
            let is_path = row.file.is_some() && self.key != ProfileKey::Method;
            let name = row.name.clone();
            cells.push(if is_path { Cell::Path(name) } else { Cell::Text(name) });
            cells.extend(match self.key {
                ProfileKey::Method => row.place().map(Cell::Path),
                _ => row.method.clone().filter(|_| row.line.is_some()).map(Cell::Text),
            });
            table.rows.push(cells);
        }
        if !left_out.is_empty() {
            table
                .footer
                .push(self.footer(own_sum(left_out), Cell::more(left_out.len(), self.key.name())));
        }
        let outside = self.samples.saturating_sub(own_sum(&self.rows));
        if outside > 0 {
            let reason = self.chosen_by.as_ref().map(|flags| format!("(left out by {flags})"));
            let reason = reason.unwrap_or("(no frame)".to_owned());
            table.footer.push(self.footer(outside, Cell::Text(reason)));
        }
        table.footer.push(self.footer(self.samples, Cell::total()));
        table
    }

    /// A row of the footer, which has no total: the totals of several rows overlap.
    fn footer(&self, own: u64, name: Cell) -> Vec<Cell> {
        [&self.amount(own)[..], &[Cell::Empty, Cell::Empty, name]].concat()
    }

    /// The cells for a number of samples or bytes, and for its share of the profile.
    fn amount(&self, value: u64) -> [Cell; 2] {
        let cell = if self.unit == "bytes" { Cell::Bytes(value) } else { Cell::Count(value) };
        [cell, Cell::Share(value, self.samples)]
    }
}

/// The self samples of all the rows.
pub fn own_sum(rows: &[ProfileRow]) -> u64 {
    rows.iter().fold(0, |sum, row| sum.saturating_add(row.counts.own))
}

pub fn page(top: &ProfileTop, view: &View) -> Page {
    let mut page = Page::of_table(top.table(view.max_rows(SCREENFUL)));
    if top.samples == 0 {
        page.gap();
        page.plain("The profile has 0 samples; did it run for long enough?");
    }
    page
}
