//! The page that `report` writes for dumps or a recording, and that `serve` opens with.
//!
//! For a recording it opens with the timeline and the causes. `heap_report` adds what a dump shows.

use super::ROWS;
use super::flame::write_flame;
use super::heap_report::write_heap;
use super::links::Links;
use crate::analysis::diagnosis::{Diagnosis, Kind};
use crate::analysis::overview::Overview;
use crate::analysis::recording_overview::RecordingOverview;
use crate::analysis::trend::Trend;
use crate::render::export::{timeline_svg, trend_svg};
use crate::render::page::{Block, Chart, Page, Span, Text, prefixed};
use crate::render::reports::diagnosis::{headline, write_advice, write_causes, write_tables};
use crate::render::reports::history::{kills_headline, write_kills};
use crate::render::write::html;

const MOST_KILLS: usize = 5;

/// A process that has no dump has no `heap`, and dumps alone have no `recording`.
pub fn memory_report(
    heap: Option<&Overview>,
    recording: Option<&RecordingOverview>,
    links: Links,
) -> String {
    let process = recording.and_then(|it| it.diagnosis.processes[0].lifetime.as_ref());
    let subject = heap.and_then(|it| it.leaks.dumps.last()).or(process.map(|it| &it.path));
    let search = (links == Links::ToServer).then(String::new);
    let mut page =
        Page { subject: subject.cloned().unwrap_or_default(), search, ..Page::default() };
    if let Some(recording) = recording {
        write_recording(&mut page, recording);
    }
    match heap {
        Some(heap) => write_heap(&mut page, heap, links),
        None => page.faint("This process has no dump, so nothing is known of its objects."),
    }
    if let Some(recording) = recording {
        page.chapter("Trend", |page| write_trend(page, &recording.trend));
    }
    if links == Links::ToServer {
        page.menu.spans.push(Span::new("Dominator tree", "tree".to_owned()));
    }
    html::write(&page)
}

fn write_recording(page: &mut Page, recording: &RecordingOverview) {
    let diagnosis = &recording.diagnosis;
    page.chapter("Diagnosis", |page| write_timeline_and_causes(page, recording));
    if let Some(title) = kills_headline(&diagnosis.history) {
        page.chapter("Kills", |page| page.section("kills", title));
        write_kills(page, &diagnosis.history, MOST_KILLS);
        if let Some(killed) = diagnosis.other_killed_process() {
            page.section("killed", format!("The killed process. {}", headline(killed)));
            write_causes(page, killed);
        }
    }
    write_where_memory_is(page, diagnosis);
    if let Some(flame) = &recording.peak {
        let order = "request or job, the application's lines, and the libraries that the last of those called";
        page.chapter("Peak", |page| write_flame(page, "peak", &flame.title, flame, order));
    }
}

fn write_timeline_and_causes(page: &mut Page, recording: &RecordingOverview) {
    let diagnosis = &recording.diagnosis;
    let worst = &diagnosis.processes[0];
    let class = match worst.kind {
        Kind::Healthy if diagnosis.history.kills.is_empty() => "none",
        Kind::Healthy | Kind::Unknown => "unknown",
        _ => "leak",
    };
    let kills = kills_headline(&diagnosis.history).map(|kills| kills + ". ");
    let title = (kills.unwrap_or_default() + headline(worst)).into();
    page.blocks.push(Block::Section { id: "diagnosis".to_owned(), class, title });
    if let Some(svg) = timeline_svg::svg(&recording.timeline) {
        page.chart(Chart::Svg(svg));
    }
    if diagnosis.other_killed_process().is_some() {
        let link = Text::link("What filled the killed one", "#killed".to_owned());
        page.plain(
            Text::from("This is about a process that was not killed. ")
                .then(link)
                .then(" is below."),
        );
    }
    // Where there are kills, their section tells of these.
    if diagnosis.history.kills.is_empty() {
        diagnosis.history.findings.iter().for_each(|text| page.plain(text));
    }
    write_causes(page, worst);
    write_advice(page, worst);
    diagnosis.notes.iter().for_each(|note| page.faint(note));
}

/// Adds no section if the recording has none of the tables.
fn write_where_memory_is(page: &mut Page, diagnosis: &Diagnosis) {
    let mut tables = Page::default();
    write_tables(&mut tables, diagnosis, ROWS);
    if !tables.blocks.is_empty() {
        let has_other = diagnosis.other_killed_process().is_some();
        let whose = prefixed(" in ", has_other.then_some(&diagnosis.processes[0].name));
        page.section("memory", format!("Where the memory is{whose}"));
        page.blocks.append(&mut tables.blocks);
    }
}

fn write_trend(page: &mut Page, trend: &Trend) {
    page.section("trend", "Memory over time");
    page.faint("This is the diagnosed process alone. A slot is the place of one object in Ruby's heap, so live slots count its objects.");
    page.chart(Chart::Svg(trend_svg::svg_without_headline(trend)));
    page.fields(0, trend.facts());
}
