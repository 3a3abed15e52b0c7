//! The lines that the sampler found, as the report of `diagnose` shows them.

use super::suspect::with_source;
use crate::analysis::diagnosis::{Peak, RUBY_ITSELF};
use crate::analysis::sampled::{AGENT, Line};
use crate::render::page::{Page, prefixed};
use crate::render::table::{Cell, Table};
use crate::util::units::{bytes, clock_time, percent, ratio};

const PEAK_ROWS: usize = 6;

/// `~` marks a figure that rests on few samples.
fn size(line: &Line) -> String {
    format!("{}{}", if line.is_rough { "~" } else { "" }, bytes(line.bytes))
}

fn nowhere(line: &Line) -> String {
    if line.is_agents { AGENT } else { "(no line of Ruby)" }.to_owned()
}

fn kind(line: &Line) -> &str {
    match line.library.as_deref() {
        _ if line.is_garbage() => "garbage",
        Some(RUBY_ITSELF) => "Ruby itself",
        Some(library) => library,
        None => "Ruby objects",
    }
}

/// `ExportJob`, or `ExportJob (78%)` if other work allocated a tenth or more of the line's bytes.
fn work(line: &Line) -> Option<String> {
    let share = 100.0 * ratio(line.work_bytes, line.bytes);
    let name = line.work.as_ref()?;
    Some(if share > 90.0 { name.clone() } else { format!("{name} ({share:.0}%)") })
}

/// The fields of a cause for each of its lines.
pub fn line_fields(lines: &[Line]) -> Vec<(&'static str, String)> {
    let mut fields = Vec::new();
    for line in lines {
        fields.push(("at", line.place.as_ref().map_or(nowhere(line), with_source)));
        fields.push((
            "",
            format!("{} in {}{}", size(line), kind(line), prefixed(", during ", work(line))),
        ));
        let labels = std::iter::once("called by").chain(std::iter::repeat(""));
        fields.extend(labels.zip(line.callers.iter().map(with_source)));
    }
    fields
}

pub fn write_peak(page: &mut Page, peak: &Peak) {
    let shown = &peak.lines[..peak.lines.len().min(PEAK_ROWS)];
    if shown.iter().all(|it| it.is_rough) {
        return;
    }
    let has_work = shown.iter().any(|it| it.work.is_some());
    let row = |line: &Line| {
        let mut cells = vec![
            Cell::Text(size(line)),
            line.place.as_ref().map_or(Cell::Text(nowhere(line)), |it| Cell::site(Some(&it.site))),
            Cell::Text(kind(line).to_owned()),
        ];
        cells.extend(has_work.then(|| work(line).map_or(Cell::Empty, Cell::Text)));
        cells
    };
    let headings = ["bytes", "allocated at", "in", "request or job"];
    let share = peak.rss_bytes.map(|rss| match peak.bytes <= rss {
        true => format!("{} of its highest RSS", percent(peak.bytes, rss)),
        false => "more than its RSS, since not all was written to".to_owned(),
    });
    page.gap();
    page.plain(format!(
        "At its peak, {}, the samples explain {}{}:",
        clock_time(peak.time_ms),
        bytes(peak.bytes),
        prefixed(", which is ", share)
    ));
    page.table(Table::of(&headings[..3 + usize::from(has_work)], shown.iter().map(row)).in_order());
    if shown.iter().any(|it| it.is_rough) {
        page.faint("(~ rests on few samples)");
    }
}
