//! The table of methods before and after.

use serde::Serialize;

use crate::analysis::profile::comparison::{Change, MethodChange, ProfileComparison, Trend};
use crate::render::json::profile::ComparisonJson;
use crate::render::page::{Page, Tone, first_few};
use crate::render::report::{Report, View};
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
    pub(in crate::render) fn names(
        &self,
        is_wanted: impl Fn(&MethodChange) -> bool,
    ) -> Vec<String> {
        self.rows.iter().filter(|it| is_wanted(it)).map(|it| it.row.name.clone()).collect()
    }

    fn headline(&self) -> String {
        let with = |trend: Trend| {
            let names = self.names(|it| it.own.trend == trend);
            (!names.is_empty())
                .then(|| format!("{}: {}", trend.name(), first_few(names.into_iter(), 3)))
        };
        let changed: Vec<String> =
            [Trend::Slower, Trend::Faster].into_iter().filter_map(with).collect();
        let runs =
            format!("{} before and {} after", counted(self.runs[0] as u64, "run"), self.runs[1]);
        if changed.is_empty() {
            format!("{runs}; no method changed for certain")
        } else {
            format!("{runs}; {}", changed.join("; "))
        }
    }
}

impl Report for ProfileComparison {
    fn page(&self, view: &View) -> Page {
        let cells = |change: &Change, name: &str| {
            let mut cells = change.means.map(|mean| Cell::Count(mean.round() as u64)).to_vec();
            cells.extend([
                Cell::Figure(change.size_in_words()),
                Cell::Figure(change.interval_in_words()),
            ]);
            cells.extend([change.trend.name(), name].map(|text| Cell::Text(text.to_owned())));
            cells
        };
        let running: Vec<&MethodChange> =
            self.rows.iter().filter(|it| it.own.means != [0.0; 2]).collect();
        let (shown, left_out) = view.split(&running, ROWS);
        let mut table =
            Table::new(&["before", "after", "change", "95% interval", "verdict", "method", "file"]);
        table.rows = shown
            .iter()
            .map(|it| {
                cells(&it.own, &it.row.name)
                    .into_iter()
                    .chain(it.row.place().map(Cell::Path))
                    .collect()
            })
            .collect();
        if !left_out.is_empty() {
            table.footer.push(
                [&vec![Cell::Empty; 5][..], &[Cell::more(left_out.len(), "method")]].concat(),
            );
        }
        table.footer.push(cells(&self.whole, "total"));
        let mut page = Page::default();
        page.line(Tone::Strong, self.headline());
        page.gap();
        page.table(table);
        page.gap();
        for (label, side) in [("vanished", 1), ("appeared", 0)] {
            let names = self.names(|it| it.totals[side] == 0.0);
            if !names.is_empty() {
                page.field(0, label, first_few(names.into_iter(), NAMED));
            }
        }
        let drift = (self.drift != 1.0).then(|| {
            format!(
                " Changes leave out the {} that unchanged methods share.",
                signed_percent(self.drift - 1.0)
            )
        });
        page.faint(format!("Self samples in a mean run.{}", drift.unwrap_or_default()));
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        ComparisonJson::of(self, view.split(&self.rows, ROWS))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
