//! The table of one generation's allocation sites.

use serde_json::{Value, json};

use super::json::{self, merged};
use super::page::{Cell, Page, Table, Tone, first_few};
use super::report::{Report, View};
use super::top::{group_cell, more};
use crate::analysis::generation_sites::{GenerationSites, SiteRow};
use crate::heap::Tally;
use crate::units;

const SCREENFUL: usize = 20;

impl Report for GenerationSites {
    fn page(&self, view: &View) -> Page {
        let (shown, left_out) = view.split(&self.sites, SCREENFUL);
        let cells = |tally: Tally, name: Cell| {
            vec![Cell::Count(tally.objects), Cell::Bytes(tally.bytes), name]
        };
        let names = |counts: &[(String, u64)]| {
            Cell::Text(first_few(counts.iter().map(|(name, _)| name.clone()), 2))
        };
        let mut table = Table::new(&["objects", "bytes", "site", "classes", "method"]);
        for site in shown {
            let mut line = cells(site.tally, group_cell(&site.group));
            line.extend([names(&site.classes), names(&site.methods)]);
            table.rows.push(line);
        }
        if !left_out.is_empty() {
            table.footer.push(cells(
                left_out.iter().map(|site| site.tally).sum(),
                more(left_out.len(), "site"),
            ));
        }
        table.footer.push(cells(self.total, Cell::Text("total".to_owned())));

        let mut page = Page::default();
        let (objects, bytes) =
            (units::counted(self.total.objects, "object"), units::bytes(self.total.bytes));
        page.line(Tone::Strong, format!("Generation {} left {objects}, {bytes}", self.generations));
        page.gap();
        page.table(table);
        page
    }

    fn json(&self, view: &View) -> Value {
        let (shown, left_out) = view.split(&self.sites, SCREENFUL);
        merged([
            json::tally(self.total),
            json!({"sites": shown.iter().map(site_json).collect::<Value>()}),
            json::omitted(left_out.iter().map(|site| site.tally)),
        ])
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}

fn site_json(site: &SiteRow) -> Value {
    merged([
        json!({"name": site.group.name}),
        json::site(site.group.site.as_ref()),
        json::tally(site.tally),
        json!({"classes": json::counts(&site.classes), "methods": json::counts(&site.methods)}),
    ])
}
