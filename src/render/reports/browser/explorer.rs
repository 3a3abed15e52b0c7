//! The pages that only a server can give: one object, lists of objects, and the dominator tree.

use super::claim::Claim;
use super::heap_report::PARTIAL_DUMP;
use super::links::{Links, url_encoded};
use super::verdict::path_table;
use crate::analysis::browse::{Entry, Listing, ObjectView, PAGE_ROWS, TREE_CHILDREN, TreeRow};
use crate::analysis::leaks::Leaks;
use crate::graph::Liveness;
use crate::render::page::{Page, Span, Text, Tone, objects_and_bytes};
use crate::render::reports::inspect::{HELD_BY_NOTHING, HELD_BY_UNKNOWN};
use crate::render::table::{Cell, Table};
use crate::render::write::html;
use crate::util::units::{self, count, counted};

const LINKS: Links = Links::ToServer;
const MENU: [(&str, &str); 3] =
    [("Overview", "./"), ("Dominator tree", "tree"), ("Biggest objects", "objects")];

/// What every page says about the dump.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub path: &'a str,
    /// Whether part of it is missing.
    pub is_partial: bool,
}

/// A page with the explorer's menu and the start of its first section.
pub(super) fn new_page(subject: Subject<'_>, id: &str, title: Text) -> Page {
    let mut page =
        Page { subject: subject.path.to_owned(), search: Some(String::new()), ..Page::default() };
    page.menu.spans.extend(MENU.map(|(text, href)| Span::new(text, href.to_owned())));
    page.section(id, title);
    if subject.is_partial {
        page.plain(PARTIAL_DUMP);
    }
    page
}

pub fn problem(subject: Subject<'_>, title: &str, advice: &str) -> String {
    let mut page = new_page(subject, "problem", title.into());
    page.faint(advice);
    html::write(&page)
}

/// `leaks` is the verdict, whose sizes the page explains if it names this object.
pub fn object(subject: Subject<'_>, view: &ObjectView, leaks: &Leaks) -> String {
    let ObjectView { entry: Entry { object, .. }, references, referrers, .. } = view;
    let mut page = new_page(subject, "object", Text::from(&object.label).verbatim());
    let fields = object_fields(view).into_iter().map(|(label, text)| (label, text.verbatim()));
    let mut fields = Vec::from_iter(fields);
    for claim in Claim::about(leaks, object.address) {
        fields
            .push(("in the verdict", Text::link(&claim.title, "./#verdict".to_owned()).verbatim()));
        fields.extend(claim.difference().map(|text| ("", text.into())));
    }
    page.fields(0, fields);
    if let Some(path) = &view.path {
        page.section("path", "Path from a root");
        page.table(path_table(path, LINKS));
    }
    let url = format!("object?at={}", object.address);
    page.section("references", format!("References {}", objects_in(references)));
    write_listing(&mut page, references, |to| {
        format!("{url}&page={to}&referrers={}#references", referrers.page)
    });
    page.section("referrers", format!("Referenced by {}", objects_in(referrers)));
    write_listing(&mut page, referrers, |to| {
        format!("{url}&page={}&referrers={to}#referrers", references.page)
    });
    html::write(&page)
}

fn object_fields(view: &ObjectView) -> Vec<(&'static str, Text)> {
    let Entry { object, bytes, liveness, generation, .. } = &view.entry;
    let mut fields = vec![
        ("address", object.address.to_string().into()),
        ("class", filter_link("class", &object.class)),
        ("size", format!("{} as {}", units::bytes(*bytes), view.type_name).into()),
    ];
    fields.extend(object.site.as_ref().map(|site| ("made at", filter_link("site", site))));
    fields.extend(view.method.as_ref().map(|method| ("by", method.into())));
    fields.extend(generation.map(|generation| ("generation", filter_link("gen", &generation))));
    fields.extend(view.value.as_ref().map(|value| ("contents", value.into())));
    let tree = format!("tree?at={}", object.address);
    fields.push(match liveness {
        Liveness::Alive(retained) => ("retains", Text::link(objects_and_bytes(*retained), tree)),
        Liveness::Garbage => ("held by", HELD_BY_NOTHING.into()),
        Liveness::Unknown => ("held by", HELD_BY_UNKNOWN.into()),
    });
    if let Some(dominator) = &view.dominator {
        fields.push(("freed with", Text::link(&dominator.label, LINKS.object(dominator.address))));
    }
    fields
}

/// `value`, as a link to all the objects that have it.
fn filter_link(filter: &str, value: &impl ToString) -> Text {
    Text::link(value.to_string(), LINKS.objects(filter, &value.to_string()))
}

/// `query` is the filters as they stand in the URL, each with a `&` after it.
pub fn objects(
    subject: Subject<'_>,
    filter: &str,
    query: &str,
    listing: &Listing,
    notes: &[String],
) -> String {
    let title = Text::from(format!("{} {filter}", objects_in(listing))).verbatim();
    let mut page = new_page(subject, "objects", title);
    notes.iter().for_each(|note| page.faint(note));
    page.faint("Those that retain most come first.");
    write_listing(&mut page, listing, |to| format!("objects?{query}page={to}"));
    html::write(&page)
}

pub fn url_pair(key: &str, value: &str) -> String {
    format!("{key}={}&", url_encoded(value))
}

fn objects_in(listing: &Listing) -> String {
    counted(listing.count as u64, "object")
}

fn retained_cell(entry: &Entry) -> Cell {
    match entry.liveness {
        Liveness::Alive(retained) => Cell::Bytes(retained.bytes),
        Liveness::Garbage => Cell::Figure("garbage".to_owned()),
        Liveness::Unknown => Cell::Figure("unknown".to_owned()),
    }
}

/// One page of a list of objects, with links to the others. `href` gives the URL of a page.
pub(super) fn write_listing(page: &mut Page, listing: &Listing, href: impl Fn(usize) -> String) {
    if listing.count == 0 {
        return;
    }
    let mut table = Table::new(&["retained", "object", "made at", "via", "generation", "bytes"]);
    for entry in &listing.entries {
        table.rows.push(vec![
            retained_cell(entry),
            Cell::Text(entry.object.label.clone()),
            Cell::site(entry.object.site.as_ref()),
            Cell::Text(entry.via.clone().unwrap_or_default()),
            entry.generation.map_or(Cell::Empty, |it| Cell::Figure(it.to_string())),
            Cell::Bytes(entry.bytes),
        ]);
    }
    table.link("object", listing.entries.iter().map(|entry| LINKS.object(entry.object.address)));
    page.table(table.in_order().of_names());
    write_pager(page, listing.page, listing.count, href);
}

/// Links from page `at` of a list of `rows` rows to its other pages, if it has any.
pub(super) fn write_pager(page: &mut Page, at: usize, rows: usize, href: impl Fn(usize) -> String) {
    if let last @ 2.. = rows.div_ceil(PAGE_ROWS) {
        let mut pager = Text::from(format!("Page {} of {}", count(at as u64), count(last as u64)));
        let steps = [("First", 1), ("Previous", at - 1), ("Next", at + 1), ("Last", last)];
        let steps = steps.into_iter().filter(|&(_, to)| to != at && (1..=last).contains(&to));
        pager.spans.extend(steps.map(|(text, to)| Span::new(text, href(to))));
        page.line(Tone::Pager, pager);
    }
}

/// `href` gives the URL with an object opened or closed.
pub fn tree(
    subject: Subject<'_>,
    top: Option<&Entry>,
    rows: &[TreeRow],
    href: impl Fn(&Entry) -> String,
) -> String {
    let headings = ["retained", "objects", "", "object", "made at"];
    let mut table = Table::of(&headings, rows.iter().map(tree_cells));
    let toggles = rows.iter().map(|row| match row {
        TreeRow::Object { entry, .. } if entry.liveness.retained()?.objects > 1 => {
            Some(format!("{}#at-{}", href(entry), entry.object.address))
        }
        _ => None,
    });
    table.link("", toggles);
    let objects = rows.iter().map(|row| match row {
        TreeRow::Object { entry, .. } => LINKS.object(entry.object.address),
        TreeRow::Rest { parent, .. } => {
            let parent = parent.map_or("roots".to_owned(), |it| it.to_string());
            Some(format!("objects?under={parent}&after={TREE_CHILDREN}"))
        }
    });
    table.anchors.extend(rows.iter().map(|row| match row {
        TreeRow::Object { entry, .. } => Some(format!("at-{}", entry.object.address)),
        TreeRow::Rest { .. } => None,
    }));
    table.link("object", objects);
    let title = top.map(|top| format!("What {} retains", top.object.label));
    let mut page = new_page(
        subject,
        "tree",
        Text::from(title.as_deref().unwrap_or("Dominator tree")).verbatim(),
    );
    page.faint("Each object alone keeps alive those under it.");
    page.table(table.in_order());
    html::write(&page)
}

fn tree_cells(row: &TreeRow) -> Vec<Cell> {
    match row {
        TreeRow::Object { entry, depth, is_open } => {
            let objects = entry.liveness.retained().map_or(0, |it| it.objects);
            let toggle = if *is_open { "close" } else { "open" };
            let toggle = Cell::Key(if objects > 1 { toggle } else { "" }.to_owned());
            let label = Cell::Nested(*depth, entry.object.label.clone());
            let site = Cell::site(entry.object.site.as_ref());
            vec![retained_cell(entry), Cell::Count(objects), toggle, label, site]
        }
        TreeRow::Rest { children, retained, depth, .. } => {
            let label = format!("({} that retain less)", count(*children as u64));
            let label = Cell::Nested(*depth, label);
            vec![Cell::Bytes(retained.bytes), Cell::Count(retained.objects), Cell::Empty, label]
        }
    }
}
