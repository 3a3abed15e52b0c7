//! Draws one process's memory over time: a panel for RSS and one for live slots.

use super::plot::Plot;
use crate::analysis::trend::{Point, Trend};
use crate::render::escape::markup;
use crate::render::reports::trend::Series;

const WIDTH: f64 = 900.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = 45.0;
const HEADLINE_HEIGHT: f64 = 40.0;
/// A panel has its title above its plot, and its times below.
const PANEL_TITLE_HEIGHT: f64 = 30.0;
const PLOT_HEIGHT: f64 = 170.0;
const PANEL_HEIGHT: f64 = 250.0;

/// Inside a page these rules would reach every SVG, so each names this picture's class.
const STYLE: &str = ".trend text{font:13px system-ui,sans-serif;fill:#4b5563}.trend .head{font-size:16px;font-weight:600;fill:#111827}\
    .trend .title{font-weight:600}.trend .back{fill:#fff}.trend .grid{stroke:#e5e7eb}\
    .trend .line{fill:none;stroke:#2563eb;stroke-width:1.5;stroke-linejoin:round}.trend .area{fill:#2563eb;opacity:.1}.trend .judged{fill:#d9480f}\
    @media(prefers-color-scheme:dark){.trend text{fill:#9ca3af}.trend .head{fill:#f3f4f6}.trend .back{fill:#16181d}.trend .grid{stroke:#2c313a}\
    .trend .line{stroke:#7aa7ff}.trend .judged{fill:#ff9b66}}";

/// A picture to stand alone, with the verdict of `trend` above it.
pub fn svg(trend: &Trend) -> String {
    let headline = format!(
        "<title>{0}</title><text class=\"head\" x=\"{LEFT}\" y=\"26\">{0}</text>",
        markup(&trend.headline())
    );
    picture(trend, &headline, HEADLINE_HEIGHT)
}

/// For a page that has a headline of its own.
pub fn svg_without_headline(trend: &Trend) -> String {
    picture(trend, "", 0.0)
}

/// It shrinks to fit a window that is narrower than it is.
fn picture(trend: &Trend, headline: &str, headline_height: f64) -> String {
    let height = headline_height + trend.charts().count() as f64 * PANEL_HEIGHT;
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" class=\"trend\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" \
         preserveAspectRatio=\"xMinYMin\" style=\"max-width:100%\" role=\"img\"><style>{STYLE}</style><rect class=\"back\" width=\"100%\" height=\"100%\"/>{headline}",
    );
    for (index, chart) in trend.charts().enumerate() {
        out += &panel(trend, chart, headline_height + index as f64 * PANEL_HEIGHT);
    }
    out + "</svg>\n"
}

fn panel(trend: &Trend, (title, points, spell): Series, panel_top: f64) -> String {
    let start = trend.unix_start.unwrap_or(0.0);
    let on_axis = |points: &[Point]| Vec::from_iter(points.iter().map(|it| (start + it.0, it.1)));
    let top = panel_top + PANEL_TITLE_HEIGHT;
    let plot = Plot {
        left: LEFT,
        right: WIDTH - RIGHT,
        top,
        bottom: top + PLOT_HEIGHT,
        period: (start, start + trend.span()),
        highest: points.iter().map(|point| point.1).fold(0.0, f64::max),
    };
    let (title_y, curve) = (top - 12.0, plot.curve(&on_axis(points)));
    let mut out = format!(
        "<text class=\"title\" x=\"{LEFT}\" y=\"{title_y}\">{title}</text>{}{}\
         <path class=\"area\" d=\"{curve}V{}H{:.1}z\"/><path class=\"line\" d=\"{curve}\"/>",
        plot.scale(spell),
        if trend.unix_start.is_some() { plot.clock() } else { time_since_start(&plot, trend) },
        plot.bottom,
        plot.x(start + points[0].0),
    );
    let is_of_live_slots = std::ptr::eq(points, &trend.live[..]);
    if is_of_live_slots && trend.survivors.len() < points.len() {
        out += &survivor_dots(&plot, &on_axis(&trend.survivors), title_y);
    }
    out
}

/// The labels under the plot, for a log, whose time of day is not known for sure.
fn time_since_start(plot: &Plot, trend: &Trend) -> String {
    let labels = (0..=4).map(f64::from).map(|quarter| {
        let moment = trend.span() * quarter / 4.0;
        plot.time_label(moment, "middle", &trend.moment_in_words(moment))
    });
    labels.collect()
}

fn survivor_dots(plot: &Plot, survivors: &[Point], legend_y: f64) -> String {
    let mut out = format!(
        "<text x=\"{}\" y=\"{legend_y}\" text-anchor=\"end\"><tspan class=\"judged\">●</tspan> after a full collection</text>",
        plot.right
    );
    for (time, slots) in plot.visible(survivors) {
        let (x, y) = (plot.x(time), plot.y(slots));
        out += &format!("<circle class=\"judged\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"2.5\"/>");
    }
    out
}
