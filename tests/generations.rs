//! `generations`, `leaks --gen`, and the known answers for every fixture.

use std::collections::BTreeMap;

use serde_json::{Value, json as value};

use crate::support::*;

/// Objects, bytes and traced objects, as `fixtures/rubies/README.md` lists them.
fn listed_answers() -> Vec<(String, [u64; 3])> {
    let readme = std::fs::read_to_string(fixture("rubies/README.md")).unwrap();
    let parse = |line: &str| {
        let cells: Vec<&str> = line.split('|').map(str::trim).collect();
        (
            fixture(&format!("rubies/{}", cells[1].trim_matches('`'))),
            [3, 4, 5].map(|cell| cells[cell].parse().unwrap()),
        )
    };
    readme.lines().filter(|line| line.starts_with("| `ruby-")).map(parse).collect()
}

#[test]
fn every_ruby_gives_its_listed_totals_in_generations_and_top() {
    let answers = listed_answers();
    assert_eq!(answers.len(), 10);
    for (path, [objects, bytes, traced]) in answers {
        let generations = json(&["generations", &path]);
        let traced_rows =
            rows(&generations, "generations").iter().filter(|row| !row["generation"].is_null());
        assert_eq!(sum(traced_rows, "objects"), traced, "{path}");
        assert_eq!(
            generations["inputs"],
            value!([{"path": path, "complete": true, "skipped_lines": 0}])
        );
        let tops = ["site", "file", "gem", "class", "type", "method", "shape"]
            .map(|key| (json(&["top", &path, "--by", key]), "rows"));
        for (document, key) in tops.iter().chain([&(generations, "generations")]) {
            assert_eq!(
                (&document["objects"], &document["bytes"]),
                (&value!(objects), &value!(bytes)),
                "{path}"
            );
            assert_eq!(
                (sum(rows(document, key), "objects"), sum(rows(document, key), "bytes")),
                (objects, bytes)
            );
        }
    }
}

#[test]
fn every_odd_record_gives_its_listed_totals_and_site() {
    let expected: BTreeMap<String, Value> =
        serde_json::from_slice(&std::fs::read(fixture("odd/expected.json")).unwrap()).unwrap();
    assert_eq!(expected.len(), 37);
    for (name, answer) in expected {
        let path = fixture(&format!("odd/{name}"));
        let top = json(&["top", &path, "--by", "site"]);
        for document in [&top, &json(&["generations", &path])] {
            assert_eq!(
                (&document["objects"], &document["bytes"]),
                (&answer["objects"], &answer["bytes"]),
                "{name}"
            );
            assert_eq!(document["inputs"][0]["complete"], !name.starts_with("truncated"), "{name}");
            let skipped = if name == "stdout-noise.json" {
                2
            } else {
                u64::from(name.starts_with("truncated"))
            };
            assert_eq!(document["inputs"][0]["skipped_lines"], skipped, "{name}");
        }
        let site = |row: &Value| Some(format!("{}:{}", row["file"].as_str()?, row["line"]));
        let sites: Vec<String> = rows(&top, "rows").iter().filter_map(site).collect();
        assert_eq!(sites, Vec::from_iter(answer["site"].as_str()), "{name}");
    }
}

#[test]
fn each_generation_holds_what_a_json_parser_counts() {
    let mut expected: BTreeMap<Option<u64>, (u64, u64)> = BTreeMap::new();
    for object in objects(&shop()) {
        let tally = expected.entry(object["generation"].as_u64()).or_default();
        *tally = (tally.0 + 1, tally.1 + object["memsize"].as_u64().unwrap());
    }
    let row = |(generation, (objects, bytes))| value!({"generation": generation, "objects": objects, "bytes": bytes});
    assert_eq!(
        json(&["generations", &shop()])["generations"],
        expected.into_iter().map(row).collect::<Value>()
    );
}

#[test]
fn the_two_commands_work_as_typed() {
    let scratch = Scratch::new();
    scratch.write("dump.json", unzstd(&shop()));
    assert_has(&scratch.run(&["generations", "dump.json"]).text(), "\n        18  ");
    let leaks = scratch.run(&["leaks", "--gen", "18"]);
    assert_has(&leaks.stderr, "reading dump.json");
    assert_has(&leaks.text(), "app/services/pricing.rb:6");
}

#[test]
fn a_generations_sites_are_what_a_json_parser_counts_most_objects_first() {
    let born: Vec<Value> =
        objects(&shop()).into_iter().filter(|object| object["generation"] == 18).collect();
    let leaks = json(&["leaks", &shop(), "--gen", "18"]);
    let sites = rows(&leaks, "sites");
    assert_eq!(
        (sum(sites, "objects"), sum(sites, "bytes")),
        (born.len() as u64, sum(&born, "memsize"))
    );
    assert_eq!(leaks["objects"], born.len());
    for site in sites {
        let there = born
            .iter()
            .filter(|object| (&object["file"], &object["line"]) == (&site["file"], &site["line"]));
        assert_eq!(site["objects"], there.count());
    }
    assert!(sites.is_sorted_by_key(|site| std::cmp::Reverse(site["objects"].as_u64())));
}

fn one_object_per_generation(count: u64) -> String {
    let record = |n: u64| {
        format!(
            "{{\"address\":\"{:#x}\", \"type\":\"OBJECT\", \"generation\":{n}, \"memsize\":40}}\n",
            40 * n + 40
        )
    };
    (0..count).map(record).collect()
}

#[test]
fn thousands_of_generations_are_ranges_in_text_and_single_in_json() {
    let scratch = Scratch::new();
    scratch.write("dump.json", one_object_per_generation(5000));
    let text = scratch.run(&["generations"]).text();
    assert!(text.lines().count() < 110, "{text}");
    assert_has(&text, "4950..4999       50");
    assert_eq!(rows(&scratch.json(&["generations"]), "generations").len(), 5000);
    assert_eq!(rows(&scratch.json(&["generations", "--limit", "7"]), "generations").len(), 7);
    assert_eq!(scratch.json(&["generations", "--gen", "18..25,40"])["objects"], 9);
}

#[test]
fn an_untraced_dump_says_how_to_turn_tracing_on() {
    let dump = r#"{"address":"0x28", "type":"OBJECT", "memsize":40}"#;
    for arguments in
        [&["generations", "-"][..], &["top", "-"], &["leaks", "-", "--gen", "18"], &["flame", "-"]]
    {
        let outcome = Scratch::new().pipe(arguments, dump);
        assert_eq!(outcome.code, 0);
        assert_has(&outcome.stderr, "ObjectSpace.trace_object_allocations_start");
    }
}
