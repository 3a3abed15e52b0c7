//! The report of `diff` on profiles: a table of methods before and after.

use crate::analysis::profile::comparison::{Change, MethodChange, ProfileComparison, Trend};
use crate::render::page::{Page, first_few};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::units::counted;

const ROWS: usize = 15;
const NAMED: usize = 5;

fn signed_percent(fraction: f64) -> String {
    if fraction > 99.0 {
        format!("×{:.0}", fraction + 1.0)
    } else {
        format!("{:+.0}%", 100.0 * fraction)
    }
}

impl Change {
    /// `+29%`
    pub(in crate::render) fn size_in_words(&self) -> String {
        match self.size {
            _ if self.means[1] == 0.0 && self.means[0] > 0.0 => "gone".to_owned(),
            Some(size) => signed_percent(size),
            None if self.means[1] > 0.0 => "new".to_owned(),
            None => String::new(),
        }
    }

    /// `+14% to +45%`
    pub(in crate::render) fn interval_in_words(&self) -> String {
        self.interval.map(|ends| ends.map(signed_percent).join(" to ")).unwrap_or_default()
    }
}

impl ProfileComparison {
    fn headline(&self) -> String {
        let mut changed = Vec::new();
        for trend in [Trend::Slower, Trend::Faster] {
            let names = self.with_trend(trend);
            if !names.is_empty() {
                changed.push(format!("{}: {}", trend.name(), first_few(names.into_iter(), 3)));
            }
        }
        let runs =
            format!("{} before and {} after", counted(self.runs[0] as u64, "run"), self.runs[1]);
        if changed.is_empty() {
            format!("{runs}; no method changed for certain")
        } else {
            format!("{runs}; {}", changed.join("; "))
        }
    }
}

pub fn page(comparison: &ProfileComparison, view: &View) -> Page {
    let running: Vec<&MethodChange> =
        comparison.rows.iter().filter(|it| it.own.means != [0.0; 2]).collect();
    let (shown, left_out) = view.split(&running, ROWS);
    let mut table =
        Table::new(&["before", "after", "change", "95% interval", "verdict", "method", "file"]);
    for MethodChange { own, row, .. } in shown {
        let mut line = cells(own, &row.name);
        line.extend(row.place().map(Cell::Path));
        table.rows.push(line);
    }
    if !left_out.is_empty() {
        table
            .footer
            .push([vec![Cell::Empty; 5], vec![Cell::more(left_out.len(), "method")]].concat());
    }
    table.footer.push(cells(&comparison.whole, "total"));
    let mut page = Page::default();
    page.heading(comparison.headline());
    page.gap();
    page.table(table);
    page.gap();
    for (label, names) in [("vanished", comparison.vanished()), ("appeared", comparison.appeared())]
    {
        if !names.is_empty() {
            page.field(0, label, first_few(names.into_iter(), NAMED));
        }
    }
    let drift = (comparison.drift != 1.0).then(|| signed_percent(comparison.drift - 1.0));
    let drift =
        drift.map(|it| format!(" Changes leave out the {it} that unchanged methods share."));
    page.faint(format!("Self samples in a mean run.{}", drift.unwrap_or_default()));
    page
}

fn cells(change: &Change, name: &str) -> Vec<Cell> {
    let means = change.means.map(|mean| Cell::Count(mean.round() as u64));
    let figures = [change.size_in_words(), change.interval_in_words()].map(Cell::Figure);
    let words = [change.trend.name(), name].map(|text| Cell::Text(text.to_owned()));
    [means, figures, words].concat()
}
