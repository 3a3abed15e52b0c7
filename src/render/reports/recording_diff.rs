//! The report of `diff` on two recordings: RSS and its parts, then owners, then requests and jobs.

use super::diagnosis::part_label;
use super::owner_diff::{self, CSV_HEADINGS, csv_line, left_out, worth_showing};
use crate::analysis::diagnosis::{Part, Server};
use crate::analysis::diff::recordings::{
    Caution, RecordingDiff, RssChange, Runs, Side, WorkChange, WorkDiff,
};
use crate::render::page::{Page, first_few, prefixed};
use crate::render::report::{Format, View};
use crate::render::table::{Cell, Table};
use crate::util::units::{bytes, count, counted, difference, duration, percent};

const OWNER_ROWS: usize = 12;
const WORK_ROWS: usize = 8;
/// So many names are spelled out in a sentence.
const NAMES: usize = 3;
const SIDES: [&str; 2] = ["before", "after"];

pub fn page(diff: &RecordingDiff, view: &View) -> Page {
    if view.format == Format::Csv {
        return Page::of_table(Table::of(&CSV_HEADINGS, csv_lines(diff, view)));
    }
    let mut page = Page::default();
    page.heading(headline(diff.rss.as_ref()));
    let mut fields = Vec::new();
    for (label, side) in SIDES.into_iter().zip(&diff.sides) {
        fields.push((label, format!("{}  {}", side.lifetime.path, side.lifetime.title)));
        fields.push(("", side_in_words(side)));
    }
    fields.extend(servers_in_words(&diff.sides).map(|text| ("together", text)));
    fields.extend(diff.cautions.iter().map(|it| ("caution", caution_in_words(it, &diff.sides))));
    page.fields(2, fields);
    if let Some(rss) = &diff.rss {
        write_parts(&mut page, rss, diff);
    }
    if let Some(owners) = &diff.owners {
        owner_diff::write_owners(&mut page, owners, view, OWNER_ROWS);
    }
    write_work(&mut page, &diff.work, view);
    page
}

fn headline(rss: Option<&RssChange>) -> String {
    let Some(rss) = rss else { return "RSS cannot be compared".to_owned() };
    let [before, after] = rss.bytes;
    let (sizes, change) = (format!("{} → {}", bytes(before), bytes(after)), before.abs_diff(after));
    if !rss.is_notable {
        return format!("RSS is about the same: {sizes}");
    }
    let verb = if after > before { "rose" } else { "fell" };
    format!("RSS {verb} by {} ({}): {sizes}", bytes(change), percent(change, before))
}

/// `Ruby 3.4.8, 12 min, 950 requests or jobs; the middle of 4 like it, which have 201 MB to 214 MB`
fn side_in_words(side: &Side) -> String {
    let runs = match side.runs {
        0 => String::new(),
        1 => ", 1 request or job".to_owned(),
        runs => format!(", {} requests or jobs", count(runs)),
    };
    let peers = side.peer_rss_bytes.filter(|_| side.peers > 1).map(|[least, most]| {
        format!("; one of {} alike, with {} to {}", side.peers, bytes(least), bytes(most))
    });
    let (age, peak) =
        (duration(side.seconds), prefixed(", at most ", side.notable_peak_bytes().map(bytes)));
    format!("Ruby {}, {age}{runs}{peak}{}", side.ruby, peers.unwrap_or_default())
}

/// More workers take more memory, though each is as big as before.
fn servers_in_words(sides: &[Side; 2]) -> Option<String> {
    let [before, after] = [sides[0].server?, sides[1].server?].map(|it: Server| {
        format!("{} in {}", bytes(it.pss_bytes), counted(it.processes, "process"))
    });
    Some(format!("{before} → {after} (PSS, the most that was measured)"))
}

pub fn caution_in_words(caution: &Caution, sides: &[Side; 2]) -> String {
    let [before, after] = sides;
    let path = |side: &usize| &sides[*side].lifetime.path;
    match caution {
        Caution::Role => "these two may do different jobs, since their titles differ or only one is a fork; name two processes' directories to choose".to_owned(),
        Caution::Ruby => format!(
            "Ruby changed from {} to {}, so the same objects can differ in size, and a library can move between `ruby` and a gem",
            before.ruby, after.ruby
        ),
        Caution::Allocator => {
            let [before, after] = [before, after].map(|it| it.allocator.as_deref().unwrap_or_default());
            format!("malloc changed from {before} to {after}, which alone changes RSS")
        }
        Caution::Age => format!(
            "one ran for {} and the other for {}; a process grows as it warms up or leaks, so record both for as long",
            duration(before.seconds),
            duration(after.seconds)
        ),
        Caution::Work => format!(
            "one ran {} requests or jobs and the other {}; caches fill with work, so give both the same",
            count(before.runs),
            count(after.runs)
        ),
        Caution::Tracing { side } => format!(
            "only {} was traced, which takes memory of its own; record both with --no-trace",
            path(side)
        ),
        Caution::Killed { side } => {
            format!("{} was killed, so its RSS is that of its last moments", path(side))
        }
        Caution::NoRss { side } => format!("{} has no RSS in its log", path(side)),
        Caution::NoDump { side, problem } => format!(
            "{} has no dump{}, so gems and constants are not compared",
            path(side),
            problem.as_ref().map(|it| format!(" ({it})")).unwrap_or_default()
        ),
        Caution::OldDump { side, rss_bytes } => format!(
            "{} was last dumped at an RSS of {}; its owners and most of its parts are of that moment",
            path(side),
            bytes(*rss_bytes)
        ),
        Caution::LeftOut { processes, .. } => format!(
            "not compared: {}; name two processes' directories to compare those",
            first_few(processes.iter().cloned(), NAMES)
        ),
    }
}

fn write_parts(page: &mut Page, rss: &RssChange, diff: &RecordingDiff) {
    let cells = |sizes: [u64; 2], name: Cell| {
        vec![
            Cell::BytesChange(difference(sizes)),
            Cell::Bytes(sizes[0]),
            Cell::Bytes(sizes[1]),
            name,
        ]
    };
    let parts = rss.by_part().into_iter();
    let rows = parts.map(|(part, sizes)| cells(sizes, Cell::Text(shared_label(part, rss, diff))));
    let mut table = Table::of(&["change", "before", "after", "where RSS is"], rows).in_order();
    table.footer.push(cells(rss.bytes, Cell::total()));
    page.gap();
    page.table(table);
}

/// What `diagnose` calls the part. Where that differs between the sides, both are given.
fn shared_label(part: Part, rss: &RssChange, diff: &RecordingDiff) -> String {
    if part == Part::RubyLive && !rss.is_from_accounts && diff.owners.is_none() {
        return "Ruby's slots in use, without what they own".to_owned();
    }
    if part == Part::Other && rss.is_from_accounts && !rss.parts[0].knows_malloc() {
        return "C memory, in use or free: malloc was not asked in both".to_owned();
    }
    let sides = rss.parts.iter().zip(&diff.sides).filter(|(parts, _)| parts.bytes(&[part]) > 0);
    let mut labels = Vec::from_iter(sides.map(|(parts, side)| {
        part_label(part, parts, side.allocator.as_deref().filter(|_| rss.is_from_accounts))
    }));
    labels.dedup();
    labels.join(" → ")
}

fn write_work(page: &mut Page, work: &WorkDiff, view: &View) {
    let (compared, one_sided) = work.compared_and_one_sided();
    if let Some(mean) = &work.mean {
        let (shown, rest) = worth_showing(compared, WorkChange::is_notable, view, WORK_ROWS);
        let headings = ["change", "before", "after", "runs", "objects allocated in one run of"];
        let mut table = Table::of(&headings, shown.into_iter().map(work_cells)).in_order();
        if !rest.is_empty() {
            let name = left_out(rest.len(), rest.iter().any(|it| it.is_notable()));
            table.footer.push([vec![Cell::Empty; 4], vec![name]].concat());
        }
        let verdict = if mean.is_notable() { "" } else { " (within noise)" };
        let name = Cell::Text(format!("the mean request or job{verdict}"));
        table.footer.push([&work_cells(mean)[..3], &[Cell::Empty, name]].concat());
        page.gap();
        page.table(table);
    }
    for (side, label) in SIDES.into_iter().enumerate() {
        let names = Vec::from_iter(one_sided.iter().filter_map(|it| {
            let objects = counted(it.sides[side].objects_per_run()?, "object");
            Some(format!("{} ({objects} a run)", it.name))
        }));
        if !names.is_empty() {
            page.gap();
            let names = first_few(names.into_iter(), view.max_rows(NAMES));
            page.plain(format!("Ran only {label}: {names}"));
        }
    }
}

fn work_cells(row: &WorkChange) -> Vec<Cell> {
    let objects = row.objects_per_run().unwrap_or_default();
    vec![
        Cell::CountChange(difference(objects)),
        Cell::Count(objects[0]),
        Cell::Count(objects[1]),
        Cell::Figure(row.sides.map(|it| count(it.count)).join(" → ")),
        Cell::Text(row.name.clone()),
    ]
}

fn csv_lines(diff: &RecordingDiff, view: &View) -> Vec<Vec<Cell>> {
    let rss = diff.sides.each_ref().map(|it| it.rss_bytes);
    let mut lines = vec![csv_line(["rss", "rss", "bytes"], rss)];
    let parts = diff.rss.iter().flat_map(RssChange::by_part);
    lines.extend(
        parts.map(|(part, sizes)| csv_line(["part", part.name(), "bytes"], sizes.map(Some))),
    );
    lines.extend(diff.owners.iter().flat_map(|it| owner_diff::csv_lines(it, view)));
    lines.extend(view.listed(&diff.work.rows).map(|it| {
        csv_line(["work", &it.name, "objects_per_run"], it.sides.map(Runs::objects_per_run))
    }));
    lines
}
