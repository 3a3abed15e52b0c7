//! The kills of a recording and its earlier runs, as several reports tell of them.

use crate::analysis::diagnosis::{History, Kill};
use crate::analysis::leaks::EarlierRun;
use crate::render::page::{Page, Tone, first_few, prefixed};
use crate::util::units::{self, bytes, counted};

/// Kills and earlier runs shown unless `--limit` says otherwise.
pub const LIVES: usize = 3;

/// `None` if nothing was killed.
pub fn kills_headline(history: &History) -> Option<String> {
    match history.kills.len() {
        0 => None,
        1 => Some("Killed once".to_owned()),
        count => Some(format!("Killed {}", counted(count as u64, "time"))),
    }
}

/// What a report for the terminal opens with.
pub fn write_history(page: &mut Page, history: &History, most: usize) {
    kills_headline(history).into_iter().for_each(|text| page.heading(text));
    write_kills(page, history, most);
}

pub fn write_kills(page: &mut Page, history: &History, most: usize) {
    for kill in history.kills.iter().take(most) {
        page.plain(format!("  {}", kill_in_words(kill)));
        let line = kill.line.as_ref().map(|spot| {
            format!("{} {}; ", if spot.is_near { "near" } else { "in" }, spot.place.site)
        });
        let line = line.unwrap_or_default();
        let company = if kill.is_with_recorder { ", and the recorder died with it" } else { "" };
        let age = units::duration(kill.age_seconds);
        page.faint(format!("    {line}{} had run for {age}{company}", kill.path));
    }
    if let more @ 1.. = history.kills.len().saturating_sub(most) {
        page.faint(format!("  ({more} earlier; --limit 0 lists all)"));
    }
    history.findings.iter().for_each(|text| page.line(Tone::Strong, text));
}

/// `at 2026-03-01 03:12:09 UTC, at 1.9 GB, during DigestJob`
fn kill_in_words(kill: &Kill) -> String {
    let size = prefixed(", at ", kill.rss_bytes.map(bytes));
    let several = (!kill.running_jobs.is_empty())
        .then(|| first_few(kill.running_jobs.iter().cloned(), LIVES));
    let work = prefixed(", during ", kill.work.clone().or(several));
    format!("at {}{size}{work}", units::clock_time(kill.time_ms))
}

pub fn write_earlier_runs(page: &mut Page, runs: &[EarlierRun], most: usize) {
    if runs.is_empty() {
        return;
    }
    page.heading("This is the latest run only. In earlier ones:");
    for run in runs.iter().take(most) {
        page.plain(format!("  {}", run.in_words()));
        page.line(Tone::Code, format!("    {}", run.command()));
    }
    if let more @ 1.. = runs.len().saturating_sub(most) {
        page.faint(format!("  ({more} earlier; --limit 0 lists all)"));
    }
    page.gap();
}
