//! Draws the timeline that opens the report of a recording. Its colours are in `templates/timeline.css`.

use super::plot::Plot;
use crate::analysis::timeline::{Event, Mark, ProcessMemory, Timeline};
use crate::render::escape::{clipped, markup};
use crate::render::page::prefixed;
use crate::util::units::{bytes, clock_time};

const WIDTH: f64 = 640.0;
const HEIGHT: f64 = 380.0;
const LEGEND_Y: f64 = 366.0;
const MAX_NAME_CHARS: usize = 60;
/// The room that a line of text takes: its height, and about the width of a letter.
const TEXT_HEIGHT: f64 = 15.0;
const LETTER_WIDTH: f64 = 7.0;

/// `None` if no process has any measurement of RSS.
pub fn svg(timeline: &Timeline) -> Option<String> {
    let (period, highest) = (timeline.period()?, timeline.highest_rss());
    let plot = Plot { left: 62.0, right: WIDTH - 40.0, top: 40.0, bottom: 300.0, period, highest };
    let mut out = format!(
        "<svg class=\"timeline\" viewBox=\"0 0 {WIDTH} {HEIGHT}\" role=\"img\" aria-label=\"Memory of each process by the clock\">\
         <text class=\"title\" x=\"0\" y=\"14\">Memory (RSS) of each process</text>{}{}",
        plot.scale(bytes),
        plot.clock()
    );
    out.extend(timeline.restarts.iter().map(|&time| restart_line(&plot, time)));
    // The diagnosed process is drawn last, so that it lies on top.
    for (place, process) in timeline.processes.iter().enumerate().rev() {
        out += &curve(&plot, process, place == 0);
    }
    for process in timeline.processes.iter().rev() {
        out.extend(process.marks.iter().rev().map(|mark| symbol(&plot, mark, &process.name)));
    }
    Some(out + &labels(&plot, timeline) + &legend(timeline) + "</svg>")
}

fn spell_time(unix_seconds: f64) -> String {
    clock_time((unix_seconds * 1e3) as u64)
}

fn restart_line(plot: &Plot, time: f64) -> String {
    format!(
        "<path class=\"restart\" d=\"M{:.1} {}V{}\"><title>restarted at {}</title></path>",
        plot.x(time),
        plot.top,
        plot.bottom,
        spell_time(time)
    )
}

fn curve(plot: &Plot, process: &ProcessMemory, is_diagnosed: bool) -> String {
    if process.rss.is_empty() {
        return String::new();
    }
    format!(
        "<path class=\"process{}{}\" d=\"{}\"><title>{}</title></path>",
        if is_diagnosed { " diagnosed" } else { "" },
        if process.has_only_ends { " ends" } else { "" },
        plot.curve(&process.rss),
        markup(&clipped(&process.name, MAX_NAME_CHARS))
    )
}

/// The class of an event's symbol, and its outline from its centre.
fn shape(event: Event) -> (&'static str, &'static str) {
    match event {
        Event::Kill => ("kill", "m-5-5l10 10m0-10l-10 10"),
        Event::Rise(_) | Event::Spike => ("step", "m0-5l5 5l-5 5l-5-5z"),
    }
}

/// `killed during ExportJob`, `+72 MB during ExportJob`
fn in_words(mark: &Mark) -> String {
    let event = match mark.event {
        Event::Kill => "killed".to_owned(),
        Event::Rise(rise) => format!("+{}", bytes(rise)),
        Event::Spike => "spike".to_owned(),
    };
    clipped(&(event + &prefixed(" during ", mark.work.as_ref())), MAX_NAME_CHARS)
}

fn symbol(plot: &Plot, mark: &Mark, process: &str) -> String {
    let ((class, outline), (time, rss)) = (shape(mark.event), mark.at);
    let (name, size) = (clipped(process, MAX_NAME_CHARS), bytes(rss as u64));
    let title = format!("{name}: {}, at {}, at {size}", in_words(mark), spell_time(time));
    format!(
        "<path class=\"{class}\" d=\"M{:.1} {:.1}{outline}\"><title>{}</title></path>",
        plot.x(time),
        plot.y(rss),
        markup(&title)
    )
}

/// Where a label is written: its left and right end, and its baseline.
struct LabelBox {
    left: f64,
    right: f64,
    baseline: f64,
}

impl LabelBox {
    /// Centred above the mark, but never past an edge of the picture.
    fn above(plot: &Plot, mark: &Mark, text: &str) -> Self {
        let width = text.chars().count() as f64 * LETTER_WIDTH;
        let left = (plot.x(mark.at.0) - width / 2.0).min(WIDTH - width).max(plot.left);
        Self { left, right: left + width, baseline: plot.y(mark.at.1) - 10.0 }
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.left < other.right
            && other.left < self.right
            && (self.baseline - other.baseline).abs() < TEXT_HEIGHT
    }
}

/// Writes each mark's words above it, the diagnosed process's first. A label that would cover an
/// earlier one is left out; its symbol still shows the words when it is pointed at.
fn labels(plot: &Plot, timeline: &Timeline) -> String {
    let (mut taken, mut out) = (Vec::new(), String::new());
    for mark in timeline.processes.iter().flat_map(|process| &process.marks) {
        let text = in_words(mark);
        let place = LabelBox::above(plot, mark, &text);
        if !taken.iter().any(|other| place.overlaps(other)) {
            out += &format!(
                "<text class=\"label\" x=\"{:.1}\" y=\"{:.1}\" text-anchor=\"middle\">{}</text>",
                place.left.midpoint(place.right),
                place.baseline,
                markup(&text)
            );
            taken.push(place);
        }
    }
    out
}

/// One row that explains the lines and symbols that this timeline has.
fn legend(timeline: &Timeline) -> String {
    const LINE: &str = "m-8 0h16";
    let processes = &timeline.processes;
    let mut events = processes.iter().flat_map(|it| &it.marks).map(|mark| mark.event);
    let entries = [
        (true, ("process diagnosed", LINE), "diagnosed"),
        (processes.len() > 1, ("process", LINE), "others"),
        (processes.iter().any(|it| it.has_only_ends), ("process ends", LINE), "only ends read"),
        (!timeline.restarts.is_empty(), ("restart", "m0-8v16"), "restart"),
        (events.clone().any(|it| it == Event::Kill), shape(Event::Kill), "kill"),
        (events.any(|it| it != Event::Kill), shape(Event::Spike), "sudden rise"),
    ];
    let (mut x, mut out) = (10.0, String::from("<g class=\"key-to-chart\">"));
    for (_, (class, outline), text) in entries.into_iter().filter(|(is_used, ..)| *is_used) {
        out += &format!(
            "<path class=\"{class}\" d=\"M{x} {}{outline}\"/><text x=\"{}\" y=\"{LEGEND_Y}\">{text}</text>",
            LEGEND_Y - 4.0,
            x + 13.0
        );
        x += 38.0 + text.len() as f64 * LETTER_WIDTH;
    }
    out + "</g>"
}
