//! A redacted copy has the same heap and none of the contents.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::support::*;

fn without_inputs(mut report: Value) -> Value {
    ["inputs", "notes", "compared", "next"]
        .iter()
        .for_each(|key| _ = report.as_object_mut().unwrap().remove(*key));
    report
}

fn is_stand_in(value: &[u8]) -> bool {
    value.len() == 32 && value.iter().all(u8::is_ascii_hexdigit)
}

#[test]
fn only_contents_change_and_equal_ones_stay_equal() {
    let scratch = Scratch::new();
    for dump in RUBIES.map(ruby_dump).into_iter().chain([shop()]) {
        scratch.run(&["redact", &dump, "-o", "copy.json.zst"]).text();
        let copy = scratch.path("copy.json.zst").display().to_string();
        let (mut stand_ins, originals, copies) = (HashMap::new(), records(&dump), records(&copy));
        assert_eq!(originals.len(), copies.len());
        for (mut original, copy) in originals.into_iter().zip(copies) {
            let is_text = original["type"] == "STRING" || original["type"] == "SYMBOL";
            if let Some(text) = original["value"].as_str().filter(|text| {
                is_text
                    && !text.is_empty()
                    && !text.contains(") [x86_64-linux")
                    && !text.contains("+PRISM [")
            }) {
                assert!(is_stand_in(copy["value"].as_str().unwrap().as_bytes()), "{copy}");
                // Up to Ruby 2.7 two strings can be spelled alike, since control bytes are escaped wrongly.
                if !text.contains(|it: char| !it.is_alphanumeric()) {
                    assert_eq!(
                        stand_ins.entry(text.to_owned()).or_insert(copy["value"].clone()),
                        &copy["value"]
                    );
                }
                original["value"] = copy["value"].clone();
            }
            assert_eq!(original, copy);
        }
        assert_eq!(stand_ins.values().collect::<HashSet<_>>().len(), stand_ins.len());
        for command in ["summary", "leaks"] {
            assert_eq!(
                without_inputs(json(&[command, &dump])),
                without_inputs(json(&[command, &copy])),
                "{command} {dump}"
            );
        }
    }
}

#[test]
fn odd_records_and_damage_let_nothing_through() {
    let scratch = Scratch::new();
    for entry in std::fs::read_dir(fixture("odd")).unwrap() {
        let path = entry.unwrap().path().display().to_string();
        if path.ends_with(".json") && !path.ends_with("expected.json") {
            scratch.run(&["redact", &path, "-o", "copy.json"]).text();
            let copy = String::from_utf8_lossy(&std::fs::read(scratch.path("copy.json")).unwrap())
                .into_owned();
            let values = copy
                .lines()
                .filter(|line| !line.contains("\"FLOAT\""))
                .filter_map(|line| line.split_once(", \"value\":\"")?.1.split_once('"'));
            values.for_each(|(value, _)| {
                assert!(value.is_empty() || is_stand_in(value.as_bytes()), "{path}: {value}")
            });
            // A path with a line end could be a line of a log, so it is hidden.
            let by = if path.ends_with("file-newline.json") { "type" } else { "site" };
            assert_eq!(
                scratch.json(&["top", "copy.json", "--strict", "--by", by])["rows"],
                json(&["top", &path, "--by", by])["rows"],
                "{path}"
            );
        }
    }
    let dump = r#"log: SECRET
{"address":"0x10", "type":"STRING", "oops SECRET, "value":"SECRET", "memsize":40}
{"type": "STRING", "value": "SECRET\n", "address": "0x38", "memsize": 40}
{"address":"0x60", "type":"STRING", "value":"ruby 3.4.8 (SECRET) [x]", "memsize":40}
{"address":"0x70", "type":"ARRAY", "file":"/a{"address":"0x78", "type":"STRING", "value":"SECRET", "memsize":40}
{"address":"0x88", "type":"STRING", "value":"SECRET"#;
    let [first, second] = [(); 2].map(|()| scratch.pipe(&["redact", "-"], dump).text());
    assert!(!first.contains("SECRET") && first.lines().count() == 2 && first != second, "{first}");
}

#[test]
fn paths_lose_only_the_directories_above() {
    let scratch = Scratch::new();
    scratch.write(
        "dump.json",
        unzstd(&shop())
            .replace("/srv/shop/", "/home/alice/shop/")
            .replace("/usr/local/", "/home/alice/.rbenv/"),
    );
    scratch.run(&["redact", "dump.json", "--paths", "-o", "copy.json"]).text();
    assert!(!scratch.read("copy.json").contains("alice"));
    let sites = |dump| scratch.run(&["top", dump, "--limit", "0"]).text();
    assert_eq!(sites("copy.json"), sites("dump.json"));
}

#[test]
fn a_log_line_gets_through_nowhere_in_a_record() {
    let dump = unzstd(&ruby_dump("3.4.8"));
    let kinds =
        ["\"STRING\"", "\"CLASS\"", "\"DATA\"", "\"IMEMO\"", "\"method\"", "\"ROOT\"", "\"SHAPE\""];
    let is_short = |line: &&str| line.len() < 500;
    let lines = kinds.map(|kind| {
        dump.lines().filter(is_short).filter(|it| it.contains(kind)).max_by_key(|it| it.len())
    });
    let mut mixed =
        String::from_iter(dump.lines().skip(20).take(2_000).map(|line| format!("{line}\n")));
    for line in lines.into_iter().flatten() {
        for (at, _) in line.char_indices() {
            mixed += &format!("{}password=example\n{}\n", &line[..at], &line[at..]);
        }
    }
    let copy = Scratch::new().pipe(&["redact", "-"], mixed).text();
    assert!(copy.lines().count() > 2_000);
    assert_eq!(copy.lines().find(|line| line.contains("password")), None);
}
