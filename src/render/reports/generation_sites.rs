//! The report of `leaks --gen`: the allocation sites of some generations, and their holders.

use super::paths::one_line_with_site;
use crate::analysis::generations::sites::{GenerationSites, SiteRow};
use crate::heap::Tally;
use crate::render::page::{Page, first_few, objects_and_bytes, prefixed};
use crate::render::report::{Format, SCREENFUL, View};
use crate::render::table::{Cell, Table};
use crate::render::write::terminal::natural_width;
use crate::util::units;

/// A pipe has no width, but its text mostly ends up in a pager or a CI log.
const PIPE_WIDTH: usize = 120;

pub fn page(all: &GenerationSites, view: &View) -> Page {
    let mut page = Page::default();
    let subject = match all.generations.as_str() {
        "" => "The filters choose".to_owned(),
        generations => format!("Generation {generations} left"),
    };
    let garbage = all.garbage.filter(|garbage| !garbage.is_empty());
    let among = prefixed("; garbage among them: ", garbage.map(objects_and_bytes));
    page.heading(format!("{subject} {}{among}", objects_and_bytes(all.total)));
    page.gap();
    let table = sites_table(all, view);
    let is_piped = view.format == Format::Text && view.width.is_none();
    page.table(if is_piped && natural_width(&table) > PIPE_WIDTH {
        in_two_lines(table)
    } else {
        table
    });
    if !all.holders.is_empty() {
        page.heading("Held by");
    }
    for (holder, objects) in &all.holders {
        let share = units::percent(*objects, all.total.objects);
        page.plain(format!("{share:>7}  {}", one_line_with_site(&holder.path)));
    }
    page
}

fn sites_table(all: &GenerationSites, view: &View) -> Table {
    let (shown, left_out) = view.split(&all.sites, SCREENFUL);
    let mut table =
        Table::new(&["objects", "bytes", "garbage", "site", "classes", "method", "held by"]);
    let has_garbage = all.garbage.is_some_and(|it| !it.is_empty()) || !view.is_for_people();
    table.headings.retain(|heading| heading != "garbage" || has_garbage);
    let sums = |sites: &[SiteRow], name: Cell| sums(all, sites, has_garbage, name);
    for site in shown {
        let mut line = sums(std::slice::from_ref(site), Cell::group(&site.group));
        line.extend([names(&site.classes, view), names(&site.methods, view)]);
        line.extend(site.holder.as_ref().map(|(holder, _)| Cell::Text(holder.title.clone())));
        table.rows.push(line);
    }
    if !left_out.is_empty() {
        table.footer.push(sums(left_out, Cell::more(left_out.len(), "site")));
    }
    table.footer.push(sums(&all.sites, Cell::total()));
    table
}

/// Moves what follows each site under it, so that nothing has to be cut.
fn in_two_lines(mut table: Table) -> Table {
    let columns = table.headings.len() - 3;
    table.headings.truncate(columns);
    for mut row in std::mem::take(&mut table.rows) {
        let details = row.split_off(columns);
        let details = ["", "in ", "held by "].iter().zip(details.iter().map(Cell::text));
        let details =
            details.filter(|it| !it.1.is_empty()).map(|(label, it)| format!("{label}{it}"));
        let mut second = Vec::from_iter((1..columns).map(|_| Cell::Empty));
        second.push(Cell::Text(format!("  {}", Vec::from_iter(details).join("; "))));
        table.rows.extend([row, second]);
    }
    table
}

/// The objects, bytes and garbage of `sites` together, and then `name`.
fn sums(all: &GenerationSites, sites: &[SiteRow], with_garbage: bool, name: Cell) -> Vec<Cell> {
    let tally: Tally = sites.iter().map(|site| site.tally).sum();
    let garbage: Tally = sites.iter().filter_map(|site| site.garbage).sum();
    let garbage = if all.garbage.is_some() { Cell::Count(garbage.objects) } else { Cell::Empty };
    let sizes = [Cell::Count(tally.objects), Cell::Bytes(tally.bytes)];
    sizes.into_iter().chain(with_garbage.then_some(garbage)).chain([name]).collect()
}

fn names(counts: &[(String, u64)], view: &View) -> Cell {
    let shown = if view.is_for_people() { 2 } else { usize::MAX };
    Cell::Text(first_few(counts.iter().map(|(name, _)| name.clone()), shown))
}
