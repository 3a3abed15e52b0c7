//! The report of `inspect`: one object, its neighbours, and what it retains.

use super::paths::one_line;
use super::summary::class_table;
use crate::analysis::inspect::{Inspection, Life, Neighbours};
use crate::render::page::{Page, objects_and_bytes, prefixed};
use crate::render::report::View;
use crate::render::table::{Cell, Table};
use crate::render::write::terminal::without_end;
use crate::select::naming::{Described, root_label};
use crate::util::units;

const CLASS_ROWS: usize = 5;
const MAX_RECORD_WIDTH: usize = 1500;

pub const HELD_BY_NOTHING: &str = "nothing: it is garbage, and the next collection frees it";
pub const HELD_BY_UNKNOWN: &str =
    "unknown: it may be alive, since the dump lacks its roots or other records";

pub fn page(it: &Inspection, view: &View) -> Page {
    let mut page = Page::default();
    page.heading(format!("{} at {}", it.object.label, it.object.address));
    page.field(2, "size", format!("{} as {}", units::bytes(it.bytes), it.type_name));
    if let Some(generation) = it.generation {
        let site = prefixed(" at ", it.object.site.as_ref());
        let method =
            it.method.as_ref().map(|method| format!(", by `{method}`")).unwrap_or_default();
        page.field(2, "allocated", format!("in generation {generation}{site}{method}"));
    }
    match &it.life {
        Life::Unknown => page.field(2, "held by", HELD_BY_UNKNOWN),
        Life::Garbage => page.field(2, "held by", HELD_BY_NOTHING),
        Life::Alive(alive) => {
            page.field(2, "held by", one_line(&alive.holder.path));
            if let Some(Described { label, address, .. }) = &alive.dominator {
                page.field(2, "freed with", format!("{label} at {address}"));
            }
            page.field(2, "retains", objects_and_bytes(alive.retained));
        }
    }
    let record = match it.record.as_str() {
        Some(text) => text.to_owned(),
        None => it.record.to_string().replace(",\"", ", \""),
    };
    page.field(2, "record", without_end(&record, MAX_RECORD_WIDTH));

    let dangling = match it.dangling {
        0 => String::new(),
        count => format!(", and {} not in the dump", units::count(count as u64)),
    };
    write_neighbours(&mut page, "References", &it.references, &dangling);
    let roots = it.roots.iter().map(|root| format!(", and by {}", root_label(root)));
    write_neighbours(&mut page, "Referenced by", &it.referrers, &roots.collect::<String>());
    if let Life::Alive(alive) = &it.life
        && alive.retained.objects > 1
    {
        page.heading("Retains");
        page.table(class_table(&alive.retained_by_class, view.max_rows(CLASS_ROWS)));
    }
    page
}

/// A heading that counts the neighbours and ends in `besides`, and a table of the biggest.
fn write_neighbours(page: &mut Page, title: &str, neighbours: &Neighbours, besides: &str) {
    let objects = units::counted(neighbours.count as u64, "object");
    page.heading(format!("{title} {objects}{besides}"));
    if neighbours.shown.is_empty() {
        return;
    }
    let has_retained = neighbours.shown.iter().any(|it| it.retained_bytes.is_some());
    let size = if has_retained { "retained" } else { "bytes" };
    let mut table = Table::new(&[size, "address", "as", "object", "site"]);
    for other in &neighbours.shown {
        table.rows.push(vec![
            match other.retained_bytes {
                Some(0) => Cell::Key("garbage".to_owned()),
                None if has_retained => Cell::Key("unknown".to_owned()),
                retained => Cell::Bytes(retained.unwrap_or(other.bytes)),
            },
            Cell::Key(other.object.address.to_string()),
            Cell::Text(other.via.clone().unwrap_or_default()),
            Cell::Text(other.object.label.clone()),
            Cell::site(other.object.site.as_ref()),
        ]);
    }
    page.table(table);
    if let more @ 1.. = neighbours.count - neighbours.shown.len() {
        page.faint(format!("(the biggest; `--limit 0` shows {} more)", units::count(more as u64)));
    }
}
