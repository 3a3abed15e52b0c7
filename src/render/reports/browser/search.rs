//! The explorer's page of search results.

use super::explorer::{Subject, new_page, write_listing, write_pager};
use super::heap_report::group_link;
use super::links::{Links, url_encoded};
use crate::analysis::browse::search::{Findings, Groups, NAMED, STRINGS, Strings};
use crate::analysis::top::TopKey;
use crate::heap::Tally;
use crate::render::page::{Page, Text};
use crate::render::table::{Cell, Table};
use crate::render::write::html;
use crate::util::units::{bytes, count, counted};

pub fn page(subject: Subject<'_>, text: &str, findings: &Findings) -> String {
    let title = Text::from(format!("Search for “{text}”")).verbatim();
    let mut page = new_page(subject, "search", title);
    page.search = Some(text.to_owned());
    let Findings { named, groups, strings, dump_bytes } = findings;
    if named.count == 0 && groups.is_empty() {
        page.plain("No class, module, variable, site, method or gem has that in its name.");
    }
    page.faint(strings.as_ref().map_or(STRINGS_NOT_ASKED_FOR.to_owned(), strings_searched));
    if named.count > 0 {
        let found = count(named.count as u64);
        page.section(NAMED, format!("Classes, modules and variables: {found} found"));
        page.faint(
            "Each row is the class or module itself, or the object that the variable holds.",
        );
        write_listing(&mut page, named, |to| page_url(text, NAMED, to, NAMED));
    }
    groups.iter().for_each(|groups| write_groups(&mut page, text, groups, *dump_bytes));
    if let Some(Strings { matching, .. }) = strings.as_ref().filter(|it| it.matching.count > 0) {
        page.section(STRINGS, format!("Strings: {} found", count(matching.count as u64)));
        write_listing(&mut page, matching, |to| page_url(text, STRINGS, to, STRINGS));
    }
    html::write(&page)
}

const STRINGS_NOT_ASKED_FOR: &str = "The contents of strings were not searched, since they can be secrets. To search them, start `heapscope serve` with `--show-strings`.";

fn strings_searched(strings: &Strings) -> String {
    let found = counted(strings.matching.count as u64, "string");
    let searched = format!(
        "The text was found in {found}. Only the first 1,024 bytes of each string are searched."
    );
    match strings.without_contents {
        0 => searched,
        lacking => format!(
            "{searched} The dump lacks the contents of {}: Ruby leaves out those that are not ASCII, and `record` hides all without `--strings`.",
            counted(lacking as u64, "other string")
        ),
    }
}

fn page_url(text: &str, list: &str, page: usize, section: &str) -> String {
    format!("search?q={}&list={list}&page={page}#{section}", url_encoded(text))
}

fn write_groups(page: &mut Page, text: &str, groups: &Groups, dump_bytes: u64) {
    let key = groups.key.name();
    let section = format!("by-{key}");
    page.section(&section, format!("Objects by {key}"));
    page.faint(format!("Shares are of the whole dump, which has {}.", bytes(dump_bytes)));
    let rows = groups.rows.iter().map(|it| cells(it.tally, dump_bytes, Cell::group(&it.group)));
    let mut table = Table::of(&["bytes", "share", "objects", key], rows).of_names();
    let links = groups.rows.iter();
    table.link(
        key,
        links.map(|it| group_link(&it.group, TopKey::Group(groups.key), Links::ToServer)),
    );
    if groups.count > 1 {
        let all = Cell::Text(format!("all {} that match", count(groups.count as u64)));
        table.footer.push(cells(groups.total, dump_bytes, all));
    }
    // Sorting or filtering one page of several would pass for doing so to all of them.
    page.table(if groups.rows.len() < groups.count { table.in_order() } else { table });
    write_pager(page, groups.page, groups.count, |to| page_url(text, key, to, &section));
}

fn cells(tally: Tally, dump_bytes: u64, name: Cell) -> Vec<Cell> {
    let share = Cell::Share(tally.bytes, dump_bytes);
    vec![Cell::Bytes(tally.bytes), share, Cell::Count(tally.objects), name]
}
