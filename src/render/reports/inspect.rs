//! One object: its record, its neighbours, and what it retains.

use serde::Serialize;

use super::paths::one_line;
use super::summary::class_table;
use crate::analysis::inspect::{Inspection, Life, Neighbours};
use crate::render::json::inspect::InspectionJson;
use crate::render::page::{Page, objects_and_bytes};
use crate::render::report::{Report, View};
use crate::render::table::{Cell, Table};
use crate::render::write::terminal::without_end;
use crate::select::naming::root_label;
use crate::util::units;

const CLASS_ROWS: usize = 5;
const MAX_RECORD_WIDTH: usize = 1500;

impl Report for Inspection {
    fn page(&self, view: &View) -> Page {
        let mut page = Page::default();
        page.heading(format!("{} at {}", self.object.label, self.object.address));
        page.field(2, "size", format!("{} as {}", units::bytes(self.bytes), self.type_name));
        if let Some(generation) = self.generation {
            let site =
                self.object.site.as_ref().map(|site| format!(" at {site}")).unwrap_or_default();
            let method =
                self.method.as_ref().map(|method| format!(", by `{method}`")).unwrap_or_default();
            page.field(2, "allocated", format!("in generation {generation}{site}{method}"));
        }
        match &self.life {
            Life::Unknown => {}
            Life::Garbage => {
                page.field(2, "held by", "nothing: it is garbage, and the next collection frees it")
            }
            Life::Alive(alive) => {
                page.field(2, "held by", one_line(&alive.holder.path));
                if let Some(dominator) = &alive.dominator {
                    page.field(
                        2,
                        "freed with",
                        format!("{} at {}", dominator.label, dominator.address),
                    );
                }
                page.field(2, "retains", objects_and_bytes(alive.retained));
            }
        }
        let record = self
            .record
            .as_str()
            .map_or_else(|| self.record.to_string().replace(",\"", ", \""), str::to_owned);
        page.field(2, "record", without_end(&record, MAX_RECORD_WIDTH));

        let dangling = if self.dangling > 0 {
            format!(", and {} not in the dump", units::count(self.dangling as u64))
        } else {
            String::new()
        };
        page.heading(format!(
            "References {}{dangling}",
            units::counted(self.references.count as u64, "object")
        ));
        write_neighbours(&mut page, &self.references);
        let roots: String =
            self.roots.iter().map(|root| format!(", and by {}", root_label(root))).collect();
        page.heading(format!(
            "Referenced by {}{roots}",
            units::counted(self.referrers.count as u64, "object")
        ));
        write_neighbours(&mut page, &self.referrers);
        if let Life::Alive(alive) = &self.life
            && alive.retained.objects > 1
        {
            page.heading("Retains");
            page.table(class_table(&alive.retained_by_class, view.max_rows(CLASS_ROWS)));
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        InspectionJson::of(self, view.max_rows(CLASS_ROWS))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn write_neighbours(page: &mut Page, neighbours: &Neighbours) {
    let Some(first) = neighbours.shown.first() else { return };
    let size = if first.retained_bytes.is_some() { "retained" } else { "bytes" };
    let mut table = Table::new(&[size, "address", "as", "object", "site"]);
    for other in &neighbours.shown {
        table.rows.push(vec![
            if other.retained_bytes == Some(0) {
                Cell::Key("garbage".to_owned())
            } else {
                Cell::Bytes(other.retained_bytes.unwrap_or(other.bytes))
            },
            Cell::Key(other.object.address.to_string()),
            Cell::Text(other.via.clone().unwrap_or_default()),
            Cell::Text(other.object.label.clone()),
            other.object.site.as_ref().map_or(Cell::Empty, |site| Cell::Path(site.to_string())),
        ]);
    }
    page.table(table);
    if let more @ 1.. = neighbours.count - neighbours.shown.len() {
        page.faint(format!("(the biggest; `--limit 0` shows {} more)", units::count(more as u64)));
    }
}
