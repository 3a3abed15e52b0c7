//! Draws memory over time: a panel for RSS and one for live slots.

use crate::analysis::trend::{Point, Trend};
use crate::render::escape::markup;
use crate::render::reports::trend::Series;

const WIDTH: f64 = 900.0;
const LEFT: f64 = 90.0;
const RIGHT: f64 = 30.0;
const PANEL: f64 = 170.0;
const PANEL_GAP: f64 = 70.0;
const MOST_POINTS: usize = 1_600;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#4b5563}.head{font-size:16px;font-weight:600;fill:#111827}\
    .title{font-weight:600}.back{fill:#fff}.grid{stroke:#e5e7eb}.line{fill:none;stroke:#2563eb;stroke-width:1.5;stroke-linejoin:round}\
    .area{fill:#2563eb;opacity:.1}.judged{fill:#d9480f}\
    @media(prefers-color-scheme:dark){text{fill:#9ca3af}.head{fill:#f3f4f6}.back{fill:#16181d}.grid{stroke:#2c313a}.line{stroke:#7aa7ff}.judged{fill:#ff9b66}}";

pub fn svg(trend: &Trend) -> String {
    let height = 40.0 + trend.charts().count() as f64 * (PANEL + PANEL_GAP);
    let mut out = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{height}\" viewBox=\"0 0 {WIDTH} {height}\" role=\"img\">\
         <title>{0}</title><style>{STYLE}</style><rect class=\"back\" width=\"100%\" height=\"100%\"/><text class=\"head\" x=\"{LEFT}\" y=\"26\">{0}</text>",
        markup(&trend.headline())
    );
    for (index, chart) in trend.charts().enumerate() {
        out += &panel(trend, chart, 70.0 + PANEL + index as f64 * (PANEL + PANEL_GAP));
    }
    out + "</svg>\n"
}

/// One chart with its title and axes, whose lower edge is at `bottom`.
fn panel(trend: &Trend, (title, points, spell): Series, bottom: f64) -> String {
    let step = round_step(points.iter().map(|point| point.1).fold(4.0, f64::max) / 4.0);
    let x =
        |moment: f64| LEFT + (WIDTH - LEFT - RIGHT) * moment / trend.span().max(f64::MIN_POSITIVE);
    let y = |value: f64| bottom - PANEL * value / (4.0 * step);
    let (right, title_y) = (WIDTH - RIGHT, bottom - PANEL - 12.0);
    let mut out = format!("<text class=\"title\" x=\"{LEFT}\" y=\"{title_y}\">{title}</text>");
    for (tick, anchor) in (0..=4).map(f64::from).zip(["start", "middle", "middle", "middle", "end"])
    {
        let (level, moment) = (y(tick * step), trend.span() * tick / 4.0);
        out += &format!(
            "<path class=\"grid\" d=\"M{LEFT} {level}H{right}\"/><text x=\"{}\" y=\"{}\" text-anchor=\"end\">{}</text><text x=\"{:.1}\" y=\"{}\" text-anchor=\"{anchor}\">{}</text>",
            LEFT - 8.0,
            level + 4.0,
            spell((tick * step) as u64),
            x(moment),
            bottom + 20.0,
            trend.moment_in_words(moment)
        );
    }
    let line = thinned(points).map(|it| format!("{:.1} {:.1}", x(it.0), y(it.1)));
    let line = line.collect::<Vec<_>>().join("L");
    let (start, end) = (x(points[0].0), x(points[points.len() - 1].0));
    out += &format!("<path class=\"area\" d=\"M{line}L{end:.1} {bottom}H{start:.1}z\"/>");
    out += &format!("<path class=\"line\" d=\"M{line}\"/>");
    if std::ptr::eq(points, &trend.live[..]) && trend.survivors.len() < points.len() {
        out += &format!(
            "<text x=\"{right}\" y=\"{title_y}\" text-anchor=\"end\"><tspan class=\"judged\">●</tspan> after a full collection</text>"
        );
        for (x, y) in thinned(&trend.survivors).map(|it| (x(it.0), y(it.1))) {
            out += &format!("<circle class=\"judged\" cx=\"{x:.1}\" cy=\"{y:.1}\" r=\"2.5\"/>");
        }
    }
    out
}

/// Up to `MOST_POINTS` evenly spaced points, and the last.
fn thinned(points: &[Point]) -> impl Iterator<Item = &Point> {
    points.iter().step_by(points.len().div_ceil(MOST_POINTS).max(1)).chain(points.last())
}

/// The least round number that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.5]
        .into_iter()
        .map(|digit| digit * power)
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power)
}
