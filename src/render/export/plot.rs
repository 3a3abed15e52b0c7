//! What the charts of memory over time share: an area with a scale and a clock, and a curve in it.

use jiff::Timestamp;

use crate::analysis::trend::Point;

/// The scale has this many gaps between its lines.
const SCALE_GAPS: u32 = 4;
/// A label of the clock needs about this many units of width.
const CLOCK_LABEL_WIDTH: f64 = 95.0;
const MINUTE: f64 = 60.0;
const HOUR: f64 = 3_600.0;
const DAY: f64 = 86_400.0;

/// A rectangle of an SVG, with the times and the values that it covers.
pub struct Plot {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
    /// The times at its left and its right edge.
    pub period: (f64, f64),
    /// The highest value to be drawn. The scale goes from zero to a round number above that.
    pub highest: f64,
}

impl Plot {
    pub fn x(&self, time: f64) -> f64 {
        let (first, last) = self.period;
        let share = (time - first) / (last - first).max(f64::MIN_POSITIVE);
        self.left + (self.right - self.left) * share.clamp(0.0, 1.0)
    }

    pub fn y(&self, value: f64) -> f64 {
        self.bottom - (self.bottom - self.top) * value / (f64::from(SCALE_GAPS) * self.scale_gap())
    }

    fn scale_gap(&self) -> f64 {
        round_number_above((self.highest / f64::from(SCALE_GAPS)).max(1.0))
    }

    /// The horizontal lines, each with its value at the left.
    pub fn scale(&self, spell: fn(u64) -> String) -> String {
        let (left, right, mut out) = (self.left, self.right, String::new());
        for value in (0..=SCALE_GAPS).map(|line| f64::from(line) * self.scale_gap()) {
            let y = self.y(value);
            out += &format!(
                "<path class=\"grid\" d=\"M{left} {y:.1}H{right}\"/><text x=\"{}\" y=\"{:.1}\" text-anchor=\"end\">{}</text>",
                left - 8.0,
                y + 4.0,
                spell(value as u64),
            );
        }
        out
    }

    /// Labels under the plot at round times of day, and a second row that gives the first one's date.
    /// The plot's times must be Unix seconds.
    pub fn clock(&self) -> String {
        let (first, last) = self.period;
        let most_labels = ((self.right - self.left) / CLOCK_LABEL_WIDTH).floor();
        let gap = round_time_above((last - first) / most_labels);
        let format = match gap {
            ..MINUTE => "%H:%M:%S",
            DAY.. => "%b %-d",
            _ if (first / DAY).floor() != (last / DAY).floor() => "%b %-d %H:%M",
            _ => "%H:%M",
        };
        let times = (0..=most_labels as u32).map(|it| ((first / gap).ceil() + f64::from(it)) * gap);
        let mut out = String::new();
        for time in times.take_while(|&time| time <= last) {
            out += &self.time_label(time, "middle", &spell_time(time, format));
        }
        out + &format!(
            "<text x=\"{}\" y=\"{}\" text-anchor=\"end\">UTC, from {}</text>",
            self.right,
            self.bottom + 38.0,
            spell_time(first, "%Y-%m-%d %H:%M:%S")
        )
    }

    /// A notch under the plot, with its `text`, which must be safe as markup.
    pub fn time_label(&self, time: f64, anchor: &str, text: &str) -> String {
        let (x, bottom) = (self.x(time), self.bottom);
        format!(
            "<path class=\"grid\" d=\"M{x:.1} {bottom}v5\"/><text class=\"time\" x=\"{x:.1}\" y=\"{}\" text-anchor=\"{anchor}\">{text}</text>",
            bottom + 20.0
        )
    }

    /// The `d` of a `<path>` through these points.
    pub fn curve(&self, points: &[Point]) -> String {
        let corners = self.visible(points).into_iter();
        let corners =
            corners.map(|(time, value)| format!("{:.1} {:.1}", self.x(time), self.y(value)));
        format!("M{}", Vec::from_iter(corners).join("L"))
    }

    /// Of the points that fall on one column of the plot, only four can be seen: the first, the
    /// lowest, the highest and the last. So weeks of samples make a small file, and lose no peak.
    pub fn visible(&self, points: &[Point]) -> Vec<Point> {
        let mut visible = Vec::new();
        for column in points.chunk_by(|a, b| self.x(a.0).floor() == self.x(b.0).floor()) {
            let by_value = |&a: &usize, &b: &usize| column[a].1.total_cmp(&column[b].1);
            let lowest = (0..column.len()).min_by(by_value).unwrap_or(0);
            let highest = (0..column.len()).max_by(by_value).unwrap_or(0);
            let mut kept = vec![0, lowest.min(highest), lowest.max(highest), column.len() - 1];
            kept.dedup();
            visible.extend(kept.into_iter().map(|at| column[at]));
        }
        visible
    }
}

fn spell_time(unix_seconds: f64, format: &str) -> String {
    let time = Timestamp::from_second(unix_seconds as i64);
    time.map_or_else(|_| "an unknown time".to_owned(), |it| it.strftime(format).to_string())
}

/// The least round number that is at least `least`.
fn round_number_above(least: f64) -> f64 {
    let power = 10f64.powf(least.log10().floor());
    [1.0, 1.5, 2.0, 3.0, 4.0, 5.0, 7.5]
        .into_iter()
        .map(|digit| digit * power)
        .find(|&number| number >= least)
        .unwrap_or(10.0 * power)
}

/// The shortest time of at least `least` seconds that a clock counts in, such as 15 minutes or 6 hours.
fn round_time_above(least: f64) -> f64 {
    let of_sixty = [1.0, 2.0, 5.0, 10.0, 15.0, 30.0];
    let minutes = of_sixty.map(|it| it * MINUTE);
    let hours = [1.0, 2.0, 3.0, 6.0, 12.0].map(|it| it * HOUR);
    let mut times = of_sixty.into_iter().chain(minutes).chain(hours);
    times.find(|&time| time >= least).unwrap_or((least / DAY).ceil() * DAY)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plot_of(period: (f64, f64)) -> Plot {
        Plot { left: 0.0, right: 600.0, top: 0.0, bottom: 100.0, period, highest: 900.0 }
    }

    #[test]
    fn a_month_of_samples_keeps_its_one_peak_and_both_ends() {
        let points = Vec::from_iter((0..43_200).map(|minute| {
            (f64::from(minute) * MINUTE, if minute == 20_001 { 900.0 } else { 100.0 })
        }));
        let visible = plot_of((0.0, 30.0 * DAY)).visible(&points);
        assert!(visible.len() <= 4 * 601);
        assert!([0, 20_001, 43_199].iter().all(|&at| visible.contains(&points[at])));
    }

    #[test]
    fn the_clock_has_round_times_and_dates_once_it_passes_midnight() {
        // 2026-03-01 00:00 UTC.
        let midnight = 1_772_323_200.0;
        let clock = |from: f64, to: f64| plot_of((midnight + from, midnight + to)).clock();
        assert!(clock(7.0, 60.0).contains(">00:00:10<"));
        assert!(clock(100.0, 5.0 * HOUR).contains(">01:00<"));
        assert!(clock(-HOUR, 5.0 * HOUR).contains(">Feb 28 23:00<"));
        assert!(clock(-HOUR, 5.0 * DAY).contains(">Mar 2<"));
        assert!(clock(0.0, 1e300).contains("from 2026-03-01"));
    }
}
