//! The report of `top` on a profile: a table of its methods, files, lines or gems.

use crate::analysis::profile::top::{ProfileKey, ProfileRow, ProfileTop, own_sum};
use crate::render::page::Page;
use crate::render::report::{SCREENFUL, View};
use crate::render::table::{Cell, Table};

impl ProfileTop {
    pub(in crate::render) fn table(&self, max_rows: usize) -> Table {
        let (shown, left_out) = self.rows.split_at(max_rows.min(self.rows.len()));
        self.table_of(shown, left_out, self.sample_nanos)
    }

    /// With `sample_nanos`, each share has its time beside it.
    pub(in crate::render) fn table_of(
        &self,
        shown: &[ProfileRow],
        left_out: &[ProfileRow],
        sample_nanos: Option<f64>,
    ) -> Table {
        let time = sample_nanos.map(|_| "time");
        let amount_headings = |first| [first, "share"].into_iter().chain(time);
        let headings = amount_headings("self").chain(amount_headings("total"));
        let mut table = Table::new(&Vec::from_iter(headings.chain([self.key.name()])));
        table.headings.extend(match self.key {
            ProfileKey::Method => Some("file".to_owned()),
            ProfileKey::Line => Some("method".to_owned()),
            _ => None,
        });
        for row in shown {
            let amounts =
                [row.counts.own, row.counts.total].map(|it| self.amount(it, sample_nanos));
            table.rows.push([amounts.concat(), self.names(row)].concat());
        }
        for (own, name) in self.footer(left_out) {
            // No total: those of several rows overlap.
            let amount = self.amount(own, sample_nanos);
            let no_total = vec![Cell::Empty; amount.len()];
            table.footer.push([amount, no_total, vec![name]].concat());
        }
        table
    }

    fn names(&self, row: &ProfileRow) -> Vec<Cell> {
        let is_path = row.file.is_some() && self.key != ProfileKey::Method;
        let name = row.name.clone();
        let mut cells = vec![if is_path { Cell::Path(name) } else { Cell::Text(name) }];
        cells.extend(match self.key {
            ProfileKey::Method => row.place().map(Cell::Path),
            _ => row.method.clone().filter(|_| row.line.is_some()).map(Cell::Text),
        });
        cells
    }

    /// The self samples that no row shown has, and of the whole profile.
    fn footer(&self, left_out: &[ProfileRow]) -> Vec<(u64, Cell)> {
        let mut footer = Vec::new();
        if !left_out.is_empty() {
            footer.push((own_sum(left_out), Cell::more(left_out.len(), self.key.name())));
        }
        if let outside @ 1.. = self.samples_outside_rows() {
            let reason = self.chosen_by.as_ref().map(|flags| format!("(left out by {flags})"));
            footer.push((outside, Cell::Text(reason.unwrap_or("(no frame)".to_owned()))));
        }
        footer.push((self.samples, Cell::total()));
        footer
    }

    fn amount(&self, value: u64, sample_nanos: Option<f64>) -> Vec<Cell> {
        let cells = [Cell::amount(self.unit, value), Cell::Share(value, self.samples)];
        cells.into_iter().chain(time_of(value, sample_nanos)).collect()
    }
}

pub fn time_of(samples: u64, sample_nanos: Option<f64>) -> Option<Cell> {
    sample_nanos.map(|each| Cell::Nanoseconds((each * samples as f64) as u64))
}

pub fn page(top: &ProfileTop, view: &View) -> Page {
    let (shown, left_out) = view.split(&top.rows, SCREENFUL);
    // CSV keeps its columns.
    let sample_nanos = top.sample_nanos.filter(|_| view.is_for_people());
    let mut page = Page::of_table(top.table_of(shown, left_out, sample_nanos));
    if top.samples == 0 {
        page.gap();
        page.plain("The profile has 0 samples; did it run for long enough?");
    }
    page
}
