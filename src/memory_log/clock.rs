//! Reads the times of a log, however they are written, as seconds.

use jiff::civil::{Date, Time};
use jiff::fmt::strtime;
use jiff::fmt::temporal::Pieces;

const DAY: f64 = 86_400.0;
/// A smaller number is not a Unix time, which has had ten digits since 2001.
pub const EPOCH_LEAST: f64 = 1e9;
/// Spreadsheets count days, and these are 2009 to 2064.
const SERIAL_DAYS: std::ops::Range<f64> = 40_000.0..60_000.0;

/// Each with its other reading, if it has one. No date, or one without a year, is the last resort.
const DATES: [&[&str]; 14] = [
    &["%Y-%m-%d "],
    &["%Y/%m/%d "],
    &["%d.%m.%y "],
    &["%d.%m.%Y "],
    &["%m/%d/%y ", "%d/%m/%y "],
    &["%m/%d/%Y ", "%d/%m/%Y "],
    &["%m-%d-%Y ", "%d-%m-%Y "],
    &["%b %d %Y "],
    &["%d %b %Y "],
    &["%a %d %b %Y "],
    &["%a %b %d %Y "],
    &["%a %b %d "],
    &["%b %d "],
    &[""],
];
const TIMES: [&str; 5] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M", ""];

#[derive(Default)]
pub struct Clock {
    /// The formats that fitted last.
    formats: Vec<String>,
    /// The last time in each of them, and what was made of it.
    latest: Option<([Option<f64>; 2], f64)>,
    counts_days: Option<bool>,
}

impl Clock {
    /// A number of seconds, milliseconds, microseconds or nanoseconds since 1970, or else of `unit_seconds`.
    pub fn of_number(&mut self, number: f64, unit_seconds: f64) -> f64 {
        if *self.counts_days.get_or_insert(SERIAL_DAYS.contains(&number) && number.fract() != 0.0) {
            return (number * DAY).round() % EPOCH_LEAST;
        }
        let mut scaled = [1e9, 1e6, 1e3, 1.0].into_iter().map(|per_second| number / per_second);
        scaled.find(|&it| it >= EPOCH_LEAST).unwrap_or(number * unit_seconds)
    }

    /// Of the time that `text` begins with.
    pub fn of_text(&mut self, text: &str) -> Option<f64> {
        iso(text).or_else(|| {
            let text = Vec::from_iter(
                text.split([',', ' ', '\u{202f}']).filter(|it| !it.is_empty()).take(7),
            )
            .join(" ");
            let is_like_last =
                read(&self.formats, &text) != [None; 2] && self.formats[0].contains("%M");
            if !is_like_last {
                self.formats = all_formats().find(|it| read(it, &text) != [None; 2])?;
            }
            Some(self.follow(read(&self.formats, &text)))
        })
    }

    /// Is 03/04 in March or in April, and which day is 00:10 of? The reading nearest to the last is
    /// right. Only the steps are then known, so such a clock begins at 0.
    fn follow(&mut self, readings: [Option<f64>; 2]) -> f64 {
        let seconds = self.latest.map_or(0.0, |(before, then)| {
            let steps = (0..2).filter_map(|at| Some(readings[at]? - before[at]?));
            let step = steps.min_by(|a, b| a.abs().total_cmp(&b.abs())).unwrap_or(0.0);
            let is_undated = !self.formats[0].contains("%d");
            then + if is_undated { (step + DAY / 4.0).rem_euclid(DAY) - DAY / 4.0 } else { step }
        });
        self.latest = Some((readings, seconds));
        seconds
    }
}

fn all_formats() -> impl Iterator<Item = Vec<String>> {
    let with_time = |time: &'static str| {
        DATES.iter().map(move |dates| {
            Vec::from_iter(dates.iter().map(|date| format!("{date}{time}").trim().to_owned()))
        })
    };
    TIMES.into_iter().flat_map(with_time).filter(|it| !it[0].is_empty())
}

fn read(formats: &[String], text: &str) -> [Option<f64>; 2] {
    let in_format = |format: &String| {
        let (parts, length) = strtime::BrokenDownTime::parse_prefix(format, text).ok()?;
        let is_whole = !text[length..].starts_with(|it: char| it.is_ascii_digit() || it == '.');
        // `%Y` also takes the 3 of 3/2/26.
        let is_whole = is_whole && parts.year().is_none_or(|year| year >= 1970);
        let date = Date::new(
            parts.year().unwrap_or(2000),
            parts.month().unwrap_or(1),
            parts.day().unwrap_or(1),
        );
        Some(seconds(date.ok().filter(|_| is_whole)?, parts.to_time().unwrap_or_default()))
    };
    [0, 1].map(|at| formats.get(at).and_then(in_format))
}

fn seconds(date: Date, time: Time) -> f64 {
    date.to_datetime(time).duration_since(Date::constant(1970, 1, 1).into()).as_secs_f64()
}

/// `2026-03-02T09:00:00Z`, or as Ruby writes it, `2026-03-02 10:00:00 +0100`.
pub fn iso(text: &str) -> Option<f64> {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b"-+:.TZ".contains(byte);
    let length = 11 + text.as_bytes().get(11..)?.iter().take_while(|it| is_part(it)).count();
    let pieces = Pieces::parse(text.get(..length)?.trim_end_matches(':')).ok()?;
    let rest = text[length..].trim_start();
    if ["AM", "PM"].iter().any(|it| rest.starts_with(it)) {
        return None;
    }
    let apart = || {
        strtime::parse("%z", rest.get(..5).filter(|it| it.starts_with(['+', '-']))?).ok()?.offset()
    };
    let offset = pieces.to_numeric_offset().or_else(apart).map_or(0, |it| it.seconds());
    Some(seconds(pieces.date(), pieces.time()?) - f64::from(offset))
}

#[test]
fn every_spelling_gives_the_time_between_two_moments() {
    let an_hour_apart = [
        ["2026-03-02T23:30:00Z", "2026-03-03T01:30:00+01:00"],
        ["2026-03-29 01:30:00 +0100", "2026-03-29 03:30:00 +0200"],
        ["2026-03-02 23:30", "2026-03-03 00:30"],
        ["2026-03-02 11:30:00 PM", "2026-03-03 12:30:00 AM"],
        ["02.03.2026 23:30", "03.03.2026 00:30"],
        ["02/03/2026 23:30", "03/03/2026 00:30"],
        ["3/2/26 11:30 PM", "3/3/26 12:30 AM"],
        ["3/12/2026, 11:30:00 PM", "3/13/2026, 12:30:00 AM"],
        ["Mon Mar  2 23:30:00 UTC 2026", "Tue Mar  3 00:30:00 UTC 2026"],
        ["23:30:00", "00:30:00"],
    ];
    for texts in an_hour_apart {
        let mut clock = Clock::default();
        let [first, second] = texts.map(|text| clock.of_text(text).expect(text));
        assert_eq!(second - first, 3_600.0, "{texts:?}");
    }
    assert_eq!(Clock::default().of_text("412.5"), None);
}
