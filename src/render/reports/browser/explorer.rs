//! The pages that only a server can give: one object, lists of objects, the dominator tree.

use super::parts::{Document, Grid, Links, Part, Section, Span, url_encoded};
use super::verdict;
use crate::analysis::browse::{Entry, Listing, ObjectView, PAGE_ROWS, TreeRow};
use crate::render::page::{Cell, Table, objects_and_bytes};
use crate::util::units::{self, count, counted};

const LINKS: Links = Links::ToServer;

fn document(subject: &str, sections: Vec<Section>) -> String {
    let navigation =
        [("Overview", "./"), ("Dominator tree", "tree"), ("Biggest objects", "objects")];
    Document::new(
        subject,
        navigation.map(|(text, href)| Span::new(text, Some(href.to_owned()))).into(),
        sections,
    )
    .to_string()
}

pub fn problem(subject: &str, title: &str, advice: &str) -> String {
    document(subject, vec![Section::new("problem", title, vec![Part::remark(advice)])])
}

pub fn object(subject: &str, view: &ObjectView) -> String {
    let Entry { object, bytes, retained, generation, .. } = &view.entry;
    let linked = |text: &str, filter: &str| vec![Span::new(text, LINKS.objects(filter, text))];
    let mut fields = vec![
        ("address", vec![Span::plain(&object.address.to_string())]),
        ("class", linked(&object.class, "class")),
    ];
    fields.push((
        "size",
        vec![Span::plain(&format!("{} as {}", units::bytes(*bytes), view.type_name))],
    ));
    fields.extend(object.site.as_ref().map(|site| ("made at", linked(&site.to_string(), "site"))));
    fields.extend(view.method.as_ref().map(|method| ("by", vec![Span::plain(method)])));
    fields.extend(
        generation.map(|generation| ("generation", linked(&generation.to_string(), "gen"))),
    );
    fields.extend(view.value.as_ref().map(|value| ("contents", vec![Span::plain(value)])));
    fields.push(match retained {
        Some(retained) if !retained.is_empty() => (
            "retains",
            vec![Span::new(
                &objects_and_bytes(*retained),
                Some(format!("tree?at={}", object.address)),
            )],
        ),
        Some(_) => (
            "held by",
            vec![Span::plain("nothing: it is garbage, and the next collection frees it")],
        ),
        None => ("held by", vec![Span::plain("unknown, since the dump has no roots")]),
    });
    fields.extend(
        view.dominator
            .as_ref()
            .map(|it| ("freed with", vec![Span::new(&it.label, LINKS.object(it.address))])),
    );
    let mut sections = vec![Section::new("object", &object.label, vec![Part::Fields(fields)])];
    sections.extend(
        view.path
            .as_ref()
            .map(|path| Section::new("path", "Path from a root", vec![verdict::path(path, LINKS)])),
    );
    let pages = [view.references.page, view.referrers.page];
    for (index, (id, title, listing)) in [
        ("references", "References", &view.references),
        ("referrers", "Referenced by", &view.referrers),
    ]
    .into_iter()
    .enumerate()
    {
        let href = |page: usize| {
            let [references, referrers] =
                if index == 0 { [page, pages[1]] } else { [pages[0], page] };
            format!("object?at={}&page={references}&referrers={referrers}#{id}", object.address)
        };
        sections.push(Section::new(
            id,
            &format!("{title} {}", counted(listing.count as u64, "object")),
            listing_parts(listing, href),
        ));
    }
    document(subject, sections)
}

/// `query` is the filters as they stand in the URL, each with a `&` after it.
pub fn objects(
    subject: &str,
    filter: &str,
    query: &str,
    listing: &Listing,
    notes: &[String],
) -> String {
    let title = format!("{} {filter}", counted(listing.count as u64, "object"));
    let remarks = notes
        .iter()
        .map(String::as_str)
        .chain(["Those that retain most come first."])
        .map(Part::remark);
    let parts = remarks.chain(listing_parts(listing, |page| format!("objects?{query}page={page}")));
    document(subject, vec![Section::new("objects", &title, parts.collect())])
}

pub fn url_pair(key: &str, value: &str) -> String {
    format!("{key}={}&", url_encoded(value))
}

fn entry_cells(entry: &Entry) -> [Cell; 3] {
    let site = entry.object.site.as_ref().map_or(Cell::Empty, |site| Cell::Path(site.to_string()));
    let retained = entry.retained.map_or(Cell::Empty, |it| {
        if it.is_empty() { Cell::Figure("garbage".to_owned()) } else { Cell::Bytes(it.bytes) }
    });
    [retained, Cell::Text(entry.object.label.clone()), site]
}

fn listing_parts(listing: &Listing, href: impl Fn(usize) -> String) -> Vec<Part> {
    if listing.count == 0 {
        return Vec::new();
    }
    let mut table = Table::new(&["retained", "object", "made at", "via", "generation", "bytes"]);
    for entry in &listing.entries {
        let generation = entry.generation.map_or(Cell::Empty, |it| Cell::Figure(it.to_string()));
        let rest = [
            Cell::Text(entry.via.clone().unwrap_or_default()),
            generation,
            Cell::Bytes(entry.bytes),
        ];
        table.rows.push([&entry_cells(entry)[..], &rest].concat());
    }
    let link = |row: usize, heading: &str| {
        LINKS.object(listing.entries[row].object.address).filter(|_| heading == "object")
    };
    let mut parts = vec![Grid::of(&table, link).in_order()];
    if let pages @ 2.. = listing.count.div_ceil(PAGE_ROWS) {
        let page = listing.page;
        let steps = [("First", 1), ("Previous", page - 1), ("Next", page + 1), ("Last", pages)];
        let steps = steps
            .into_iter()
            .filter(|&(_, to)| to != page && (1..=pages).contains(&to))
            .map(|(text, to)| Span::new(text, Some(href(to))));
        let place = Span::plain(&format!("Page {} of {}", count(page as u64), count(pages as u64)));
        parts.push(Part::Text("pager", [place].into_iter().chain(steps).collect()));
    }
    parts
}

/// `href` gives the URL with an object opened or closed.
pub fn tree(
    subject: &str,
    top: Option<&Entry>,
    rows: &[TreeRow],
    href: impl Fn(&Entry) -> String,
) -> String {
    let mut table = Table::new(&["retained", "objects", "", "object", "made at"]);
    for row in rows {
        table.rows.push(match row {
            TreeRow::Object { entry, is_open, .. } => {
                let ([retained, label, site], objects) =
                    (entry_cells(entry), entry.retained.map_or(0, |it| it.objects));
                let toggle = if objects < 2 {
                    ""
                } else if *is_open {
                    "close"
                } else {
                    "open"
                };
                vec![retained, Cell::Count(objects), Cell::Key(toggle.to_owned()), label, site]
            }
            TreeRow::Rest { children, retained, .. } => {
                vec![
                    Cell::Bytes(retained.bytes),
                    Cell::Count(retained.objects),
                    Cell::Empty,
                    Cell::Text(format!("({} that retain less)", count(*children as u64))),
                ]
            }
        });
    }
    let link = |row: usize, heading: &str| match (&rows[row], heading) {
        (TreeRow::Object { entry, .. }, "object") => LINKS.object(entry.object.address),
        (TreeRow::Object { entry, .. }, "") if entry.retained.is_some_and(|it| it.objects > 1) => {
            Some(href(entry))
        }
        (TreeRow::Rest { parent, .. }, "object") => {
            Some(parent.map_or("objects".to_owned(), |it| format!("objects?under={it}")))
        }
        _ => None,
    };
    let mut grid = Grid::of(&table, link);
    for (cells, TreeRow::Object { depth, .. } | TreeRow::Rest { depth, .. }) in
        grid.rows.iter_mut().zip(rows)
    {
        cells[3].indent = 1 + 2 * depth.min(&20);
    }
    let title =
        top.map_or("Dominator tree".to_owned(), |top| format!("What {} retains", top.object.label));
    let parts =
        vec![Part::remark("Each object alone keeps alive those under it."), grid.in_order()];
    document(subject, vec![Section::new("tree", &title, parts)])
}
