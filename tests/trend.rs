//! Logs of the collector, real and made up.

use serde_json::{Value, json};

use crate::support::*;

fn log(name: &str) -> String {
    fixture(&format!("gc-logs/{name}"))
}

fn trend(text: impl Into<Vec<u8>>) -> Value {
    Scratch::new().pipe(&["trend", "-", "--format", "json"], text).json()
}

/// Sixty samples with a sawtooth of garbage on top of `live`.
fn made_up(live: fn(u64) -> u64, rss: fn(u64) -> u64) -> String {
    let line = |at: u64| json!({"count": 5 * at, "major_gc_count": at / 4, "heap_live_slots": live(at) + 9_000 * (at % 4), "rss_mb": rss(at)});
    (0..60).map(|at| format!("{}\n", line(at))).collect()
}

#[test]
fn each_shape_gets_its_verdict() {
    let (level, filling) = (|_| 200_000, |at: u64| 200_000 + 5_000 * at.min(20));
    assert_eq!(trend(made_up(|at| 200_000 + 2_000 * at, |at| 100 + at))["verdict"], "leak");
    assert_eq!(trend(made_up(level, |at| 100 + 3 * at))["verdict"], "native");
    assert_eq!(trend(made_up(filling, |at| 100 + at.min(22)))["verdict"], "plateau");
    assert_eq!(
        trend(made_up(|at| 200_000 + 90_000 * u64::from(at > 40), |_| 100))["verdict"],
        "unknown"
    );
    let never_full = made_up(|at| 200_000 + 2_000 * at, |_| 100)
        .lines()
        .map(|line| line.replace("\"major_gc_count\":", "\"major_gc_count\":0,\"x\":") + "\n")
        .collect::<String>();
    assert_eq!(trend(never_full)["verdict"], "unknown");
}

#[test]
fn every_spelling_of_gc_stat_gives_the_same_samples() {
    let plain = made_up(|at| 200_000 + 2_000 * at, |_| 100);
    let spellings = [
        plain.replace("{\"", "{:").replace(",\"", ", :").replace("\":", "=>"),
        plain.replace('"', "").replace(':', ": "),
        plain.replace("\":", "\" => ").replace(',', ",\r\n "),
        plain.replace('{', "I, [2026-01-01T10:00:00 #7] count: 3 INFO -- : {"),
        plain.replace(['{', '}', '"'], "").replace(':', "=").replace(',', " "),
        plain.replace("heap_live_slots", "heap_live_num"),
    ];
    for text in spellings {
        assert_eq!(trend(text.clone())["samples"], trend(plain.clone())["samples"], "{text:.200}");
    }
    for version in ["2.3", "2.5", "2.7", "3.1", "3.2", "3.3", "3.4", "4.0"] {
        let report = json(&["trend", &log(&format!("gc-stat-ruby{version}.txt"))]);
        assert_eq!((&report["verdict"], rows(&report, "samples").len()), (&"unknown".into(), 3));
    }
}

#[test]
fn gc_tracer_and_the_profiler_are_counted_as_their_rows_say() {
    let text = std::fs::read_to_string(log("gc_tracer-ruby3.1.tsv")).unwrap();
    let report = trend(text.clone());
    assert_eq!(
        report["gc"]["count"],
        text.lines().filter(|line| line.starts_with("start")).count()
    );
    assert_eq!(sum(rows(&report["gc"], "major_causes"), "count"), report["gc"]["major"]);
    assert_eq!(report["samples"][0]["rss_bytes"], 13_620 * 1_024);
    assert_eq!(trend(&text[..text.len() - 20])["inputs"][0]["complete"], false);
    let with_point = |cell: &str| match cell.parse::<u64>() {
        Ok(count) => format!("{count}.0"),
        _ => cell.to_owned(),
    };
    let saved_again = Vec::from_iter(text.split('\t').map(with_point)).join("\t");
    assert_eq!(trend(saved_again), report);

    let text = std::fs::read_to_string(log("gc-profiler-ruby3.1.txt")).unwrap();
    assert_eq!(trend(text.clone())["samples"][0]["live_slots"], 695_680 / 40);
    assert_eq!(rows(&trend(text.repeat(2)), "samples").len(), 17);
    assert_has(
        &run(&["trend", &log("gc_tracer-ruby3.1.tsv"), "--format", "svg"]).text(),
        "Peak RSS",
    );
}

#[test]
fn what_is_no_log_is_refused() {
    run(&["trend", &shop()]).assert_refused("heap dump");
    Scratch::new().pipe(&["trend", "-"], "hello\n").assert_refused("GC.stat");
}
