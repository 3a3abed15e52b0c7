//! The timeline that opens the report of a recording, and the chart of `trend`, in a real browser.

use serde_json::{Value, json};

use crate::chromium::Chromium;
use crate::made_up::{Curve, Life, recording_of};
use crate::support::*;

/// Has `command` write a file of the recording `out`, and opens that in a window of this width.
fn open(scratch: &Scratch, command: &str, name: &str, width: u32) -> Option<Chromium> {
    scratch.run(&[command, "out", "-o", name]).text();
    let mut browser = Chromium::start(scratch)?;
    browser.resize(width, 800);
    browser.open(&format!("file://{}", scratch.path(name).display()));
    Some(browser)
}

/// The left, right, top and bottom edge of the first element that matches.
fn edges(browser: &mut Chromium, selector: &str) -> [f64; 4] {
    let script = format!(
        "{{ const it = document.querySelector({selector:?}).getBoundingClientRect(); [it.left, it.right, it.top, it.bottom] }}"
    );
    serde_json::from_value(browser.evaluate(&script)).unwrap_or_else(|_| panic!("no {selector}"))
}

fn texts(browser: &mut Chromium, selector: &str) -> Value {
    browser.evaluate(&format!(
        "[...document.querySelectorAll({selector:?})].map(it => it.textContent)"
    ))
}

/// How far the middle of an element is from the clock's label `time`, in pixels.
fn distance_from_label(browser: &mut Chromium, selector: &str, time: &str) -> f64 {
    let label = browser.evaluate(&format!(
        "{{ const it = [...document.querySelectorAll('.timeline .time')].find(it => it.textContent == {time:?}).getBoundingClientRect(); (it.left + it.right) / 2 }}"
    ));
    let [left, right, ..] = edges(browser, selector);
    (left.midpoint(right) - label.as_f64().unwrap()).abs()
}

/// It steps from 200 to 700 MB at 06:00, is killed at 12:00, and is restarted for six hours.
fn stepped_and_killed() -> Scratch {
    let first = Life { hours: 12, curve: Curve::Step, how: Some("killed"), ..Life::of_run(0) };
    recording_of(&[first, Life { hours: 6, ..Life::of_run(12) }])
}

#[test]
fn the_step_the_kill_and_the_restart_stand_at_their_times_on_the_clock() {
    let scratch = stepped_and_killed();
    let Some(mut browser) = open(&scratch, "report", "report.html", 1280) else { return };
    assert_eq!(texts(&mut browser, ".timeline > .process title"), json!(["7 worker", "7 worker"]));
    for (mark, time) in [(".step", "06:00"), (".kill", "12:00"), (".restart", "12:00")] {
        let distance = distance_from_label(&mut browser, &format!(".timeline > {mark}"), time);
        assert!(distance < 2.0, "{mark} is {distance} px from {time}");
    }
    assert_eq!(
        texts(&mut browser, ".timeline > .kill title"),
        json!(["7 worker: killed, at 2026-03-01 12:00:00 UTC, at 700 MB"])
    );
    assert_eq!(texts(&mut browser, ".timeline .label"), json!(["killed", "+500 MB"]));
    assert!(browser.problems.is_empty(), "{:?}", browser.problems);
}

#[test]
fn the_first_screen_has_the_timeline_with_the_causes_beside_it_or_below() {
    let scratch = stepped_and_killed();
    let Some(mut browser) = open(&scratch, "report", "report.html", 1280) else { return };
    let ([_, right, _, bottom], cause) =
        (edges(&mut browser, ".timeline"), edges(&mut browser, "#diagnosis h3"));
    assert!(bottom < 800.0 && cause[0] >= right && cause[3] < bottom);
    assert_has(&browser.text("#diagnosis h3"), "500 MB bloat");
    assert_has(&browser.text("#diagnosis dl"), "to do");

    browser.resize(800, 800);
    let [_, right, _, bottom] = edges(&mut browser, ".timeline");
    assert!(right <= 800.0 && bottom < 800.0 && edges(&mut browser, "#diagnosis h3")[2] >= bottom);
}

#[test]
fn no_chart_in_a_report_gives_a_verdict_of_its_own() {
    let scratch = recording_of(&[Life { curve: Curve::Step, ..Life::of_run(0) }]);
    assert_has(&scratch.run(&["trend", "out"]).text(), "Plateau");
    let Some(mut browser) = open(&scratch, "report", "report.html", 800) else { return };
    assert_has(&browser.text("h1"), "Bloat");
    assert!(!texts(&mut browser, "svg").to_string().contains("Plateau"));
}

#[test]
fn a_peak_between_two_samples_is_drawn_at_its_height() {
    let scratch = recording_of(&[Life::of_run(0)]);
    let log = scratch.read("out/1/gc.jsonl");
    let (before, after) = log.split_at(log.len() / 2);
    let after = after.replace("\"peak_rss_bytes\":200000000", "\"peak_rss_bytes\":800000000");
    scratch.write("out/1/gc.jsonl", before.to_owned() + &after);
    let Some(mut browser) = open(&scratch, "report", "report.html", 800) else { return };
    let [.., top, bottom] = edges(&mut browser, ".timeline > .diagnosed");
    let zero = edges(&mut browser, ".timeline .grid")[2];
    assert_eq!(((zero - top) / (zero - bottom)).round(), 4.0);
}

#[test]
fn a_processes_title_stays_text() {
    let scratch = stepped_and_killed();
    let title = "</title></svg><img src=x>";
    scratch
        .write("out/1/process.json", scratch.read("out/1/process.json").replace("worker", title));
    let Some(mut browser) = open(&scratch, "report", "report.html", 800) else { return };
    assert_eq!(texts(&mut browser, ".timeline > .diagnosed"), json!([format!("7 {title}")]));
    assert_eq!(browser.evaluate("document.images.length"), 0);
}

#[test]
fn the_svg_of_trend_keeps_its_newest_samples_in_a_narrow_window() {
    let scratch = stepped_and_killed();
    let Some(mut browser) = open(&scratch, "trend", "trend.svg", 800) else { return };
    let right = edges(&mut browser, ".line")[1];
    assert!((700.0..800.0).contains(&right), "{right}");
    assert_has(&texts(&mut browser, ".time").to_string(), "12:00");
}

#[test]
fn a_healthy_successor_does_not_hide_what_filled_the_killed_process() {
    let killed = Life { hours: 2, curve: Curve::Step, how: Some("killed"), ..Life::of_run(0) };
    let scratch = recording_of(&[killed, Life::of_run(2)]);
    let Some(mut browser) = open(&scratch, "report", "report.html", 800) else { return };
    assert_has(&browser.text("h1"), "Killed once. Healthy");
    assert_eq!(browser.evaluate("document.querySelector('#diagnosis').className"), "unknown");
    browser.click("#diagnosis", "killed one");
    assert_has(&browser.text(":target"), "500 MB bloat");
}
