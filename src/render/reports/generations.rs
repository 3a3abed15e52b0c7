//! The report of `generations`: a table, with bars scaled so that boot does not flatten the rest.

use std::cmp::Reverse;

use crate::analysis::generations::GenerationCounts;
use crate::analysis::generations::boot::full_scale;
use crate::heap::Tally;
use crate::render::page::{Page, prefixed};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::select::filter::Generations;
use crate::util::order::Ordered;
use crate::util::units;

const SCREENFUL: usize = 100;

/// A generation, or none for the untraced objects, and what is left of it.
pub type Row = (Option<u32>, Tally);

pub fn page(counts: &GenerationCounts, view: &View) -> Page {
    let mut table = Table::new(&["generation", "objects", "", "bytes", ""]);
    if !view.is_for_people() {
        for (generation, tally) in biggest(counts, view).0 {
            table.rows.push(row(prefixed("", generation), tally));
        }
        return Page::of_table(table);
    }

    let boot = counts.boot().filter(|_| view.limit != Some(0));
    let ranges = counts.ranges(boot.map_or(0, |it| it.last + 1), view.max_rows(SCREENFUL));
    let full_objects = full_scale(ranges.iter().map(|(_, tally)| tally.objects));
    let full_bytes = full_scale(ranges.iter().map(|(_, tally)| tally.bytes));
    let untraced = counts.tallies.get(&None);
    table.rows.extend(untraced.map(|&tally| row(Generations::Untraced.to_string(), tally)));
    table.rows.extend(boot.map(|it| row(format!("boot {}..{}", it.first, it.last), it.tally)));
    let mut previous = boot.map(|it| it.last);
    for &(range, tally) in &ranges {
        let Generations::Range(first, last) = range else { continue };
        if let Some(before) =
            previous.replace(last).filter(|it| it + 1 < first && !counts.is_chosen)
        {
            let gap = Generations::Range(before + 1, first - 1);
            table.rows.push(row(gap.to_string(), Tally::default()));
        }
        let mut cells = row(range.to_string(), tally);
        cells[2] = Cell::Bar(units::ratio(tally.objects, full_objects));
        cells[4] = Cell::Bar(units::ratio(tally.bytes, full_bytes));
        table.rows.push(cells);
    }
    table.footer.push(row("total".to_owned(), counts.total()));
    let mut page = Page::of_table(table);

    let mut remarks = Vec::new();
    if ranges.len() > 1 {
        remarks.push("Bars that stay long from row to row suggest a leak; `heapscope leaks --gen N` shows who made them.");
    }
    if ranges.iter().any(|(_, tally)| tally.objects > full_objects || tally.bytes > full_bytes) {
        remarks.push("▶ is off the scale, as boot and the newest generation usually are.");
    }
    if ranges.iter().any(|it| matches!(it.0, Generations::Range(first, last) if first != last)) {
        remarks.push("Generations are shown in ranges; `--limit 0` lists each.");
    } else if boot.is_some() {
        remarks.push("Boot is the first generations, which left far more than later ones; `--limit 0` lists each.");
    }
    let size = units::bytes(counts.tracer_bytes);
    let tracer =
        format!("{size} of the total is the allocation tracer's table: profiling overhead.");
    remarks.extend((counts.tracer_bytes > 0).then_some(tracer.as_str()));
    if !remarks.is_empty() {
        page.gap();
    }
    remarks.into_iter().for_each(|remark| page.faint(remark));
    page
}

fn row(label: String, tally: Tally) -> Vec<Cell> {
    let (objects, bytes) = (Cell::Count(tally.objects), Cell::Bytes(tally.bytes));
    vec![Cell::Key(label), objects, Cell::Empty, bytes, Cell::Empty]
}

/// The rows to show and those left out. CSV and JSON never merge generations into ranges, so
/// `--limit` keeps the biggest there, in the order of generations.
pub fn biggest(counts: &GenerationCounts, view: &View) -> (Vec<Row>, Vec<Row>) {
    let mut shown: Vec<Row> =
        counts.tallies.iter().map(|(&generation, &tally)| (generation, tally)).collect();
    shown.order_by_key(|(_, tally)| Reverse(tally.bytes));
    let left_out = shown.split_off(view.max_rows(SCREENFUL).min(shown.len()));
    shown.order_by_key(|&(generation, _)| generation);
    (shown, left_out)
}
