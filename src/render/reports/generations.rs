//! The table of generations, with bars scaled so that boot does not flatten the rest.

use std::cmp::Reverse;

use serde::Serialize;

use crate::analysis::generations::GenerationCounts;
use crate::heap::Tally;
use crate::render::json::generations::GenerationsJson;
use crate::render::page::Page;
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::select::filter::Generations;
use crate::util::units;

const SCREENFUL: usize = 100;

/// A generation, or none for the untraced objects, and what is left of it.
pub type Row = (Option<u32>, Tally);

impl Report for GenerationCounts {
    fn page(&self, view: &View) -> Page {
        let mut table = Table::new(&["generation", "objects", "", "bytes", ""]);
        let mut page = Page::default();
        if !view.is_for_people() {
            let label = |generation: Option<u32>| {
                generation.map(|number| number.to_string()).unwrap_or_default()
            };
            table.rows = biggest(self, view)
                .0
                .into_iter()
                .map(|(generation, tally)| row(label(generation), tally))
                .collect();
            page.table(table);
            return page;
        }

        let ranges = self.ranges(view.max_rows(SCREENFUL));
        let full_objects = full_scale(ranges.iter().map(|(_, tally)| tally.objects));
        let full_bytes = full_scale(ranges.iter().map(|(_, tally)| tally.bytes));
        table.rows.extend(
            self.tallies.get(&None).map(|&tally| row(Generations::Untraced.to_string(), tally)),
        );
        for &(range, tally) in &ranges {
            let mut cells = row(range.to_string(), tally);
            cells[2] = Cell::Bar(units::ratio(tally.objects, full_objects));
            cells[4] = Cell::Bar(units::ratio(tally.bytes, full_bytes));
            table.rows.push(cells);
        }
        table.footer.push(row("total".to_owned(), self.total()));
        page.table(table);

        let mut remarks = Vec::new();
        if ranges.len() > 1 {
            remarks.push("Bars that stay long from row to row suggest a leak; `heapscope leaks --gen N` shows who made them.".to_owned());
        }
        if ranges.iter().any(|(_, tally)| tally.objects > full_objects || tally.bytes > full_bytes)
        {
            remarks.push(
                "▶ is off the scale, as boot and the newest generation usually are.".to_owned(),
            );
        }
        if ranges
            .iter()
            .any(|(range, _)| matches!(range, Generations::Range(first, last) if first != last))
        {
            remarks.push("Generations are shown in ranges; `--limit 0` lists each.".to_owned());
        }
        if self.tracer_bytes > 0 {
            remarks.push(format!(
                "{} of the total is the allocation tracer's table: profiling overhead.",
                units::bytes(self.tracer_bytes)
            ));
        }
        if !remarks.is_empty() {
            page.gap();
        }
        remarks.into_iter().for_each(|remark| page.faint(remark));
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        GenerationsJson::of(self, biggest(self, view))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn row(label: String, tally: Tally) -> Vec<Cell> {
    vec![
        Cell::Key(label),
        Cell::Count(tally.objects),
        Cell::Empty,
        Cell::Bytes(tally.bytes),
        Cell::Empty,
    ]
}

/// Programs get single generations, so a limit keeps the biggest, still in order.
fn biggest(counts: &GenerationCounts, view: &View) -> (Vec<Row>, Vec<Row>) {
    let mut shown: Vec<Row> =
        counts.tallies.iter().map(|(&generation, &tally)| (generation, tally)).collect();
    shown.sort_by_key(|(_, tally)| Reverse(tally.bytes));
    let left_out = shown.split_off(view.max_rows(SCREENFUL).min(shown.len()));
    shown.sort_by_key(|&(generation, _)| generation);
    (shown, left_out)
}

/// The value that fills a bar: the largest that is no outlier. The yardstick is the later half of
/// the rows, since boot can take up many of the early ones.
pub fn full_scale(values: impl Iterator<Item = u64>) -> u64 {
    const OUTLIER_FACTOR: u64 = 4;
    /// Keeps the crumbs that a healthy process leaves from being blown up to look like a leak.
    const MAX_ZOOM: u64 = 500;
    let values: Vec<u64> = values.collect();
    let mut later = values[values.len() / 2..].to_vec();
    later.sort_unstable();
    let typical = later.get(later.len().saturating_sub(1) * 3 / 4).copied().unwrap_or(0);
    let largest = values.iter().copied().max().unwrap_or(0);
    let ordinary = values
        .iter()
        .copied()
        .filter(|&value| value <= typical.saturating_mul(OUTLIER_FACTOR))
        .max();
    ordinary.unwrap_or(0).max(largest / MAX_ZOOM).max(1)
}
