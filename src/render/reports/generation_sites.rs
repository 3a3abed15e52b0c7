//! The table of one generation's allocation sites, and what holds their objects.

use serde::Serialize;

use super::paths::one_line_with_site;
use crate::analysis::generations::sites::{GenerationSites, SiteRow};
use crate::heap::Tally;
use crate::render::json::generations::SitesJson;
use crate::render::page::{Page, first_few, objects_and_bytes};
use crate::render::report::{Report, SCREENFUL, View};
use crate::render::table::{Cell, Table};
use crate::util::units;

impl Report for GenerationSites {
    fn page(&self, view: &View) -> Page {
        let (shown, left_out) = view.split(&self.sites, SCREENFUL);
        let garbage = self.garbage.filter(|garbage| !garbage.is_empty());
        let has_garbage_column = garbage.is_some() || !view.is_for_people();
        let cells = |sites: &[SiteRow], name: Cell| {
            let tally: Tally = sites.iter().map(|site| site.tally).sum();
            let garbage = self
                .garbage
                .map(|_| sites.iter().filter_map(|site| site.garbage).sum::<Tally>().objects);
            let garbage = has_garbage_column.then(|| garbage.map_or(Cell::Empty, Cell::Count));
            [Cell::Count(tally.objects), Cell::Bytes(tally.bytes)]
                .into_iter()
                .chain(garbage)
                .chain([name])
                .collect::<Vec<_>>()
        };
        let names = |counts: &[(String, u64)]| {
            let shown = if view.is_for_people() { 2 } else { usize::MAX };
            Cell::Text(first_few(counts.iter().map(|(name, _)| name.clone()), shown))
        };
        let mut table =
            Table::new(&["objects", "bytes", "garbage", "site", "classes", "method", "held by"]);
        table.headings.retain(|heading| heading != "garbage" || has_garbage_column);
        for site in shown {
            let mut line = cells(std::slice::from_ref(site), Cell::group(&site.group));
            line.extend([names(&site.classes), names(&site.methods)]);
            line.extend(site.holder.as_ref().map(|(holder, _)| Cell::Text(holder.title.clone())));
            table.rows.push(line);
        }
        table.footer.extend(
            (!left_out.is_empty()).then(|| cells(left_out, Cell::more(left_out.len(), "site"))),
        );
        table.footer.push(cells(&self.sites, Cell::total()));

        let mut page = Page::default();
        let garbage =
            garbage.map(|garbage| format!("; garbage among them: {}", objects_and_bytes(garbage)));
        let subject = match self.generations.as_str() {
            "" => "The filters choose".to_owned(),
            generations => format!("Generation {generations} left"),
        };
        page.heading(format!(
            "{subject} {}{}",
            objects_and_bytes(self.total),
            garbage.unwrap_or_default()
        ));
        page.gap();
        page.table(table);
        if !self.holders.is_empty() {
            page.heading("Held by");
        }
        for (holder, objects) in &self.holders {
            page.plain(format!(
                "{:>7}  {}",
                units::percent(*objects, self.total.objects),
                one_line_with_site(&holder.path)
            ));
        }
        page
    }

    fn json(&self, view: &View) -> impl Serialize {
        SitesJson::of(self, view.split(&self.sites, SCREENFUL))
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }
}
