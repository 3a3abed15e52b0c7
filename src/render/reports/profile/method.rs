//! The report of `inspect` on a profile: a method's callers, callees and annotated source.

use crate::analysis::profile::method::{Method, Methods, SourceLine};
use crate::analysis::profile::top::ProfileRow;
use crate::render::page::{Page, count_and_share, prefixed};
use crate::render::report::View;
use crate::render::table::{Cell, Table};

const FEW_CALLS: usize = 10;

pub fn page(found: &Methods, view: &View) -> Page {
    let mut page = Page::default();
    for Method { row, callers, callees, lines } in &found.methods {
        page.heading(row.name.clone() + &prefixed("  ", row.place()));
        page.field(0, "self", count_and_share(row.counts.own, found.samples));
        page.field(0, "total", count_and_share(row.counts.total, found.samples));
        for (heading, calls) in [("called by", callers), ("calls", callees)] {
            if !calls.is_empty() {
                page.gap();
                page.table(calls_table(heading, calls, row.counts.total, view));
            }
        }
        if !lines.is_empty() {
            page.gap();
            page.table(source_table(lines));
        }
    }
    page
}

fn calls_table(heading: &str, calls: &[(ProfileRow, u64)], total: u64, view: &View) -> Table {
    let (shown, left_out) = view.split(calls, FEW_CALLS);
    let mut table = Table::new(&["samples", "share", heading, "file"]);
    for (row, samples) in shown {
        let cells =
            [Cell::Count(*samples), Cell::Share(*samples, total), Cell::Text(row.name.clone())];
        table.rows.push(cells.into_iter().chain(row.place().map(Cell::Path)).collect());
    }
    if !left_out.is_empty() {
        table.footer.push(vec![Cell::Empty, Cell::Empty, Cell::more(left_out.len(), "method")]);
    }
    table
}

fn source_table(lines: &[SourceLine]) -> Table {
    let mut table = Table::new(&["self", "total", "line", "source"]);
    let samples = |samples: u64| if samples == 0 { Cell::Empty } else { Cell::Count(samples) };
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
