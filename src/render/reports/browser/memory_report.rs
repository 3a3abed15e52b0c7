//! The page that `report` writes for dumps or a recording, and that `serve` opens with.

use super::ROWS;
use super::flame::write_flame;
use super::heap_report::write_heap;
use super::links::Links;
use crate::analysis::diagnosis::{Diagnosis, Kind};
use crate::analysis::flame::Flame;
use crate::analysis::overview::Overview;
use crate::analysis::trend::Trend;
use crate::render::export::trend_svg;
use crate::render::page::{Block, Chart, Page, Span};
use crate::render::reports::diagnosis::{headline, write_details};
use crate::render::reports::history::{kills_headline, write_kills};
use crate::render::write::html;

const MOST_KILLS: usize = 5;

/// A process that has no dump has no `overview`, and dumps alone have nothing `recorded`.
pub fn heap_report(
    overview: Option<&Overview>,
    recorded: Option<&(Diagnosis, Trend)>,
    peak: Option<&Flame>,
    links: Links,
) -> String {
    let process = recorded.and_then(|(diagnosis, _)| diagnosis.processes[0].lifetime.as_ref());
    let subject = overview.and_then(|it| it.leaks.dumps.last()).or(process.map(|it| &it.path));
    let search = (links == Links::ToServer).then(String::new);
    let mut page =
        Page { subject: subject.cloned().unwrap_or_default(), search, ..Page::default() };
    if let Some((diagnosis, _)) = recorded {
        if let Some(title) = kills_headline(&diagnosis.history) {
            let (id, title) = ("kills".to_owned(), title.into());
            page.chapter("Kills", |page| {
                page.blocks.push(Block::Section { id, class: "leak", title })
            });
            write_kills(&mut page, &diagnosis.history, MOST_KILLS);
        }
        page.chapter("Diagnosis", |page| write_diagnosis(page, diagnosis));
    }
    if let Some(flame) = peak {
        let order = "request or job, the application's lines, and the libraries that the last of those called";
        page.chapter("Peak", |page| write_flame(page, "peak", &flame.title, flame, order));
    }
    match overview {
        Some(overview) => write_heap(&mut page, overview, links),
        None => page.faint("This process has no dump, so nothing is known of its objects."),
    }
    if let Some((_, trend)) = recorded {
        page.chapter("Trend", |page| page.section("trend", "Memory over time"));
        trend.evidence.iter().for_each(|text| page.faint(text));
        page.chart(Chart::Svg(trend_svg::svg(trend)));
        page.fields(0, trend.facts());
    }
    if links == Links::ToServer {
        page.menu.spans.push(Span::new("Dominator tree", "tree".to_owned()));
    }
    html::write(&page)
}

fn write_diagnosis(page: &mut Page, diagnosis: &Diagnosis) {
    let worst = &diagnosis.processes[0];
    let class = match worst.kind {
        Kind::Healthy => "none",
        Kind::Unknown => "unknown",
        _ => "leak",
    };
    page.blocks.push(Block::Section {
        id: "diagnosis".to_owned(),
        class,
        title: headline(worst).into(),
    });
    // Without kills, nothing has told of these yet.
    if diagnosis.history.kills.is_empty() {
        diagnosis.history.findings.iter().for_each(|text| page.plain(text));
    }
    write_details(page, diagnosis, ROWS);
    diagnosis.notes.iter().for_each(|note| page.faint(note));
}
