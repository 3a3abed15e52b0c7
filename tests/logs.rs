//! Logs of memory in the shapes that teams have, made up here so that their answers are known.

use serde_json::{Value, json};

use crate::support::*;

const MIB: u64 = 1 << 20;
/// 2026-05-04 00:00:00 UTC.
const MIDNIGHT: u64 = 1_777_852_800;

fn diagnose(text: &str, flags: &[&str]) -> Outcome {
    Scratch::new().pipe(&[&["diagnose", "-", "--format", "json"], flags].concat(), text)
}

/// A line a minute for an hour, from the minute and the MiB then.
fn hour(head: &str, size: impl Fn(u64) -> u64, line: impl Fn(u64, u64) -> String) -> String {
    head.to_owned() + &String::from_iter((0..60).map(|minute| line(minute, size(minute)) + "\n"))
}

fn rising(minute: u64) -> u64 {
    200 + 3 * minute + minute % 3
}

fn level(minute: u64) -> u64 {
    200 + 10 * minute.min(6) + minute % 3
}

fn of_sizes(size: impl Fn(u64) -> u64) -> Value {
    let text = hour("time,rss_mb\n", size, |at, mib| format!("{},{mib}", MIDNIGHT + 60 * at));
    diagnose(&text, &[]).json()["processes"][0].clone()
}

#[test]
fn every_format_gives_the_same_sizes_and_time() {
    let points = (0..60).map(|at| json!([MIDNIGHT + 60 * at, (rising(at) * MIB).to_string()]));
    let series = json!({"metric": {"instance": "web:9394"}, "values": Vec::from_iter(points)});
    let pidstat = "Linux 6.1.0 (web) \t05/04/26 \t_x86_64_\t(2 CPU)\n\n\
        00:00:00      UID       PID  minflt/s  majflt/s     VSZ     RSS   %MEM  Command\n";
    let logs = [
        hour("", rising, |at, mib| {
            json!({"ts": (MIDNIGHT + 60 * at) * 1_000, "rss_kb": mib * 1_024}).to_string()
        }),
        hour("", rising, |at, mib| {
            json!({"time": format!("2026-05-04T00:{at:02}:00Z"), "rss": mib * MIB}).to_string()
        }),
        hour("", rising, |at, mib| {
            format!(
                "2026-05-04T00:{at:02}:00.000+00:00 heroku[web.1]: source=web.1 sample#memory_total={}.00MB sample#memory_rss={mib}.00MB sample#memory_quota=512.00MB",
                mib + 9
            )
        }),
        hour("\"Time\",\"RSS\"\n", rising, |at, mib| format!("2026-05-04 00:{at:02}:00,{mib} MiB")),
        hour("Speicher\n\nZeit;RSS (MB)\n", rising, |at, mib| {
            format!("04.05.2026 00:{at:02};{mib},00")
        }),
        hour(pidstat, rising, |at, mib| {
            format!(
                "00:{at:02}:00     1000      4711      3.00      0.00 2100000  {}   5.10  ruby",
                mib * 1_024
            )
        }),
        json!({"status": "success", "data": {"resultType": "matrix", "result": [series]}})
            .to_string(),
    ];
    for log in logs {
        let process = &diagnose(&log, &[]).json()["processes"][0];
        let figures =
            ["diagnosis", "seconds", "first_rss_bytes", "last_rss_bytes"].map(|it| &process[it]);
        assert_eq!(
            json!(figures),
            json!(["growth", 3_540.0, 200 * MIB, rising(59) * MIB]),
            "{log:.300}"
        );
    }
}

#[test]
fn each_shape_of_rss_gets_its_diagnosis() {
    assert_eq!(of_sizes(level)["diagnosis"], "healthy");
    let stepped = of_sizes(|at| level(at) + 300 * u64::from(at >= 25));
    assert_eq!(stepped["diagnosis"], "bloat");
    assert_eq!(stepped["steps"][0]["at_seconds"], 1_500.0);
    let spiked = of_sizes(|at| level(at) + 400 * u64::from(at == 30));
    assert_eq!((&spiked["diagnosis"], &spiked["restarts"]), (&"healthy".into(), &0.into()));
    assert_eq!(of_sizes(|at| level(at) + 300 * u64::from(at == 59))["diagnosis"], "unknown");
    assert_ne!(of_sizes(|at| level(at) + 8 * at.saturating_sub(42))["diagnosis"], "healthy");
    assert_eq!(of_sizes(|at| 300 + 2 * at.saturating_sub(50))["diagnosis"], "unknown");
    assert_eq!(of_sizes(|at| 800 + at / 3)["diagnosis"], "unknown");
}

#[test]
fn each_life_between_restarts_is_judged_alone() {
    let sawtooth = of_sizes(|at| 200 + 12 * (at % 20));
    assert_eq!((&sawtooth["diagnosis"], &sawtooth["restarts"]), (&"growth".into(), &2.into()));
}

#[test]
fn processes_in_one_log_are_judged_apart() {
    let line = |at: u64, mib: u64| {
        let time = MIDNIGHT + 60 * at;
        format!("time={time} pid=7 rss_mb={}\ntime={time} pid=8 rss_mb={mib}", level(at) + 400)
    };
    let report = diagnose(&hour("", rising, line), &[]).json();
    let each = rows(&report, "processes").iter().map(|it| json!([it["name"], it["diagnosis"]]));
    assert_eq!(Vec::from_iter(each), [json!(["8", "growth"]), json!(["7", "healthy"])]);
}

#[test]
fn what_is_ambiguous_is_refused_with_the_flag_that_settles_it() {
    let text =
        hour("time,alpha,beta\n", rising, |at, mib| format!("{},17,{mib}", MIDNIGHT + 60 * at));
    diagnose(&text, &[]).assert_refused("--column");
    let last = |flags| diagnose(&text, flags).json()["processes"][0]["last_rss_bytes"].clone();
    assert_eq!(last(&["--column", "beta"]), rising(59) * MIB);
    assert_eq!(last(&["--column", "beta", "--unit", "gib"]), rising(59) * MIB * 1_024);
    assert_has(&diagnose(&text, &["--column", "beta"]).stderr, "--unit");
}

#[test]
fn changes_are_not_taken_for_sizes() {
    let named = hour("", rising, |at, _| format!("time={} rss_delta_mb=3", MIDNIGHT + 60 * at));
    let signed =
        hour("time,rss_mb\n", rising, |at, _| format!("{},{}", MIDNIGHT + at, at as i64 % 5 - 1));
    for text in [named, signed] {
        diagnose(&text, &[]).assert_refused("a series of changes");
    }
}
