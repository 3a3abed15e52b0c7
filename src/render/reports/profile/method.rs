//! The report of `inspect` on a profile: a method's callers, callees and annotated source.

use super::top::time_of;
use crate::analysis::profile::method::{Method, Methods, SourceLine};
use crate::analysis::profile::top::ProfileRow;
use crate::render::page::{Page, prefixed};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::util::units::{percent, speller};

const FEW_CALLS: usize = 10;

pub fn page(found: &Methods, view: &View) -> Page {
    let mut page = Page::default();
    for Method { row, callers, callees, lines } in &found.methods {
        page.heading(row.name.clone() + &prefixed("  ", row.place()));
        page.field(0, "self", amount(found, row.counts.own));
        page.field(0, "total", amount(found, row.counts.total));
        for (heading, calls) in [("called by", callers), ("calls", callees)] {
            if !calls.is_empty() {
                page.gap();
                page.table(calls_table(heading, calls, (row.counts.total, found.unit), view));
            }
        }
        if !lines.is_empty() {
            page.gap();
            page.table(source_table(lines, found.unit));
        }
    }
    page
}

/// `120 (4.5%), 480 ms`
fn amount(found: &Methods, value: u64) -> String {
    let time = prefixed(", ", time_of(value, found.sample_nanos).map(|time| time.text()));
    format!("{} ({}){time}", speller(found.unit)(value), percent(value, found.samples))
}

fn calls_table(
    heading: &str,
    calls: &[(ProfileRow, u64)],
    (total, unit): (u64, &str),
    view: &View,
) -> Table {
    let (shown, left_out) = view.split(calls, FEW_CALLS);
    let mut table =
        Table::new(&[if unit == "nanoseconds" { "time" } else { unit }, "share", heading, "file"]);
    for (row, samples) in shown {
        let cells = [
            Cell::amount(unit, *samples),
            Cell::Share(*samples, total),
            Cell::Text(row.name.clone()),
        ];
        table.rows.push(cells.into_iter().chain(row.place().map(Cell::Path)).collect());
    }
    if !left_out.is_empty() {
        table.footer.push(vec![Cell::Empty, Cell::Empty, Cell::more(left_out.len(), "method")]);
    }
    table
}

fn source_table(lines: &[SourceLine], unit: &str) -> Table {
    let mut table = Table::new(&["self", "total", "line", "source"]);
    let samples =
        |samples: u64| if samples == 0 { Cell::Empty } else { Cell::amount(unit, samples) };
    for (index, line) in lines.iter().enumerate() {
        if index > 0 && line.text.is_some() && lines[index - 1].number + 1 < line.number {
            table.rows.push(vec![Cell::Empty, Cell::Empty, Cell::Key("…".to_owned())]);
        }
        let text = line.text.as_deref().unwrap_or_default().replace('\t', "  ");
        table.rows.push(vec![
            samples(line.counts.own),
            samples(line.counts.total),
            Cell::Key(line.number.to_string()),
            Cell::Text(text),
        ]);
    }
    table
}
