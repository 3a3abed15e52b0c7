//! A method's callers, callees and annotated source.

use serde::Serialize;

use crate::analysis::profile::method::{Method, Methods, SourceLine};
use crate::analysis::profile::top::ProfileRow;
use crate::render::json::profile::MethodsJson;
use crate::render::page::Page;
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::util::units::{count, percent};

const FEW_CALLS: usize = 10;

impl Report for Methods {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        for Method { row, callers, callees, lines } in &self.methods {
            page.heading(
                [Some(row.name.clone()), row.place()]
                    .into_iter()
                    .flatten()
                    .collect::<Vec<_>>()
                    .join("  "),
            );
            for (label, samples) in [("self", row.counts.own), ("total", row.counts.total)] {
                page.field(
                    0,
                    label,
                    format!("{} ({})", count(samples), percent(samples, self.samples)),
                );
            }
            for (heading, calls) in [("called by", callers), ("calls", callees)] {
                if !calls.is_empty() {
                    page.gap();
                    page.table(calls_table(heading, calls, row, view));
                }
            }
            if !lines.is_empty() {
                page.gap();
                page.table(source_table(lines));
            }
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        MethodsJson::of(self, view.max_rows(FEW_CALLS))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn calls_table(
    heading: &'static str,
    calls: &[(ProfileRow, u64)],
    method: &ProfileRow,
    view: &View,
) -> Table {
    let (shown, left_out) = view.split(calls, FEW_CALLS);
    let mut table = Table::new(&["samples", "share", heading, "file"]);
    for (row, samples) in shown {
        let cells = [
            Cell::Count(*samples),
            Cell::Share(*samples, method.counts.total),
            Cell::Text(row.name.clone()),
        ];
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
