//! The table of `top`, for every key.

use serde_json::{Value, json};

use super::json::{self, merged};
use super::page::{Cell, Page, Table};
use super::report::{Report, View};
use super::terminal::without_end;
use crate::analysis::grouping::{Group, GroupKey};
use crate::analysis::top::{Extra, Row, Top, TopKey};
use crate::heap::Tally;
use crate::units;

const SCREENFUL: usize = 25;
const STRING_PREVIEW_WIDTH: usize = 60;

pub fn group_cell(group: &Group) -> Cell {
    if group.site.is_some() {
        Cell::Path(group.name.clone())
    } else {
        Cell::Text(group.name.clone())
    }
}

/// `(12 more sites)`
pub fn more(rows: usize, noun: &str) -> Cell {
    Cell::Text(format!("({})", units::counted(rows as u64, &format!("more {noun}"))))
}

impl Report for Top {
    fn page(&self, view: &View) -> Page {
        let (shown, left_out) = view.split(&self.rows, SCREENFUL);
        let (headings, noun): (&[&str], &str) = match self.key {
            TopKey::String => (&["wasted", "bytes", "objects", "string", "site"], "string"),
            TopKey::Shape => (&["shapes", "bytes", "objects", "instance variable"], "name"),
            TopKey::Group(key) => (&["bytes", "share", "objects", key.name()], key.name()),
        };
        let cells = |rows: &[Row], name: Cell| {
            let tally: Tally = rows.iter().map(|row| row.tally).sum();
            let extra: u64 = rows.iter().map(|row| row.extra.amount()).sum();
            let (bytes, objects) = (Cell::Bytes(tally.bytes), Cell::Count(tally.objects));
            match self.key {
                TopKey::String => vec![Cell::Bytes(extra), bytes, objects, name],
                TopKey::Shape => vec![Cell::Count(extra), bytes, objects, name],
                TopKey::Group(_) => {
                    vec![bytes, Cell::Share(tally.bytes, self.total.bytes), objects, name]
                }
            }
        };
        let mut table = Table::new(headings);
        for row in shown {
            let mut line = cells(std::slice::from_ref(row), name_cell(row, view));
            if let Extra::Duplicates { sites, .. } = &row.extra {
                line.extend(sites.first().map(|(site, _)| group_cell(site)));
            }
            table.rows.push(line);
        }
        if !left_out.is_empty() {
            table.footer.push(cells(left_out, more(left_out.len(), noun)));
        }
        table.footer.push(cells(&self.rows, Cell::Text("total".to_owned())));
        let mut page = Page::default();
        page.table(table);
        page
    }

    fn json(&self, view: &View) -> Value {
        let (shown, left_out) = view.split(&self.rows, SCREENFUL);
        merged([
            json!({"by": self.key.name()}),
            json::tally(self.total),
            json!({"rows": shown.iter().map(|row| row_json(row, self.key)).collect::<Value>()}),
            json::omitted(left_out.iter().map(|row| row.tally)),
        ])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn name_cell(row: &Row, view: &View) -> Cell {
    match &row.extra {
        Extra::Duplicates { sites, .. } if view.is_for_people() && !sites.is_empty() => {
            Cell::Text(format!("\"{}\"", without_end(&row.group.name, STRING_PREVIEW_WIDTH)))
        }
        _ => group_cell(&row.group),
    }
}

fn row_json(row: &Row, key: TopKey) -> Value {
    let site = row.group.site.as_ref();
    let place = match key {
        TopKey::Group(GroupKey::Site) => json::site(site),
        TopKey::Group(GroupKey::File) => json!({"file": site.map(|site| &site.file.path)}),
        _ => Value::Null,
    };
    let extra = match &row.extra {
        Extra::None => Value::Null,
        Extra::Shapes(shapes) => json!({"shapes": shapes.objects, "shape_bytes": shapes.bytes}),
        Extra::Duplicates { wasted_bytes, sites } => {
            let site = |(group, objects): &(Group, u64)| {
                merged([
                    json!({"name": group.name}),
                    json::site(group.site.as_ref()),
                    json!({"objects": objects}),
                ])
            };
            json!({"wasted_bytes": wasted_bytes, "sites": sites.iter().map(site).collect::<Value>()})
        }
    };
    merged([json!({"name": row.group.name}), place, json::tally(row.tally), extra])
}
