//! The report of `top` on a heap dump: one table, whose columns depend on `--by`.

use crate::analysis::top::{Extra, Row, Top, TopKey};
use crate::dump::HIDDEN_PREFIX;
use crate::heap::Tally;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::{SCREENFUL, View};
use crate::render::table::{Cell, Table};
use crate::render::write::terminal::without_end;
use crate::util::units;

const STRING_PREVIEW_WIDTH: usize = 60;

impl Top {
    /// The cells of one line, up to its name.
    fn cells(&self, tally: Tally, amount: u64, retained: Option<Tally>, name: Cell) -> Vec<Cell> {
        let (bytes, objects) = (Cell::Bytes(tally.bytes), Cell::Count(tally.objects));
        let mut cells = match (&self.retention, retained) {
            (Some(all), Some(retained)) => {
                vec![Cell::Bytes(retained.bytes), Cell::Share(retained.bytes, all.reachable.bytes)]
            }
            (Some(_), None) => vec![Cell::Empty, Cell::Empty],
            (None, _) => Vec::new(),
        };
        cells.extend(match self.key {
            TopKey::String => vec![Cell::Bytes(amount), bytes, objects],
            TopKey::Shape => vec![Cell::Count(amount), bytes, objects],
            TopKey::Object => vec![bytes],
            TopKey::Group(_) | TopKey::Owner if self.retention.is_some() => vec![bytes, objects],
            TopKey::Group(_) | TopKey::Owner => {
                vec![bytes, Cell::Share(tally.bytes, self.total.bytes), objects]
            }
        });
        cells.push(name);
        cells
    }

    fn headings(&self) -> Vec<&'static str> {
        let retained: &[&str] = if self.retention.is_some() { &["retained", "share"] } else { &[] };
        let own: &[&str] = match self.key {
            TopKey::String => &["wasted", "bytes", "objects", "string", "site"],
            TopKey::Shape => &["shapes", "bytes", "objects", "instance variable"],
            TopKey::Object => &["bytes", "object", "address", "site"],
            TopKey::Group(_) | TopKey::Owner if self.retention.is_some() => {
                &["bytes", "objects", self.key.name()]
            }
            TopKey::Group(_) | TopKey::Owner => &["bytes", "share", "objects", self.key.name()],
        };
        [retained, own].concat()
    }
}

pub fn page(top: &Top, view: &View) -> Page {
    let (shown, left_out) = view.split(&top.rows, SCREENFUL);
    let amount = |rows: &[Row]| rows.iter().map(|row| row.extra.amount()).sum();
    let mut table = Table::new(&top.headings());
    for row in shown {
        let mut line = top.cells(row.tally, row.extra.amount(), row.retained, name_cell(row, view));
        match &row.extra {
            Extra::Duplicates { sites, .. } => {
                line.extend(sites.first().map(|(site, _)| Cell::group(site)))
            }
            Extra::Object { address, .. } => {
                line.push(Cell::Key(address.to_string()));
                line.extend(row.group.site.as_ref().map(|site| Cell::Path(site.to_string())));
            }
            _ => {}
        }
        table.rows.push(line);
    }
    if let (rows @ 1.., tally) = top.left_out(left_out) {
        let noun = if top.key == TopKey::Shape { "name" } else { top.key.name() };
        table.footer.push(top.cells(tally, amount(left_out), None, Cell::more(rows, noun)));
    }
    let retained = top.retention.as_ref().map(|all| all.retained);
    table.footer.push(top.cells(top.total, amount(&top.rows), retained, Cell::total()));
    let mut page = Page::of_table(table);
    if top.key == TopKey::String && shown.iter().any(|it| it.group.name.starts_with(HIDDEN_PREFIX))
    {
        page.gap();
        page.faint(
            "The contents of strings were left out of this dump; `record --strings` keeps them.",
        );
    }
    if let Some(all) = &top.retention {
        page.gap();
        page.faint(format!(
            "Shares are of the reachable heap, {}. Rows overlap where one retains another.",
            units::bytes(all.reachable.bytes)
        ));
        if !all.garbage.is_empty() {
            page.faint(format!(
                "Garbage, which is never counted as retained: {}.",
                objects_and_bytes(all.garbage)
            ));
        }
    }
    page
}

fn name_cell(row: &Row, view: &View) -> Cell {
    match &row.extra {
        Extra::Duplicates { sites, .. } if view.is_for_people() && !sites.is_empty() => {
            Cell::Text(format!("\"{}\"", without_end(&row.group.name, STRING_PREVIEW_WIDTH)))
        }
        Extra::Object { .. } => Cell::Text(row.group.name.clone()),
        _ => Cell::group(&row.group),
    }
}
