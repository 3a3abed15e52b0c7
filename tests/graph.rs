//! Retained sizes, `why` and `inspect`, against the graph that `fixtures/rubies/make.rb` builds.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::support::*;

/// The first path to a class's instances, one `via label` a step.
fn path_to(version: &str, class: &str) -> (Value, String) {
    let why = json(&["why", &ruby_dump(version), "--class", &format!("Shop::{class}")]);
    let route = &why["paths"][0];
    assert_eq!(
        route["objects"], why["objects"],
        "{class} on {version} is held in one way: {why:#}"
    );
    let step = |step: &Value| {
        format!("{} {}", step["via"].as_str().unwrap_or(""), step["label"].as_str().unwrap())
            .trim()
            .to_owned()
    };
    let steps: Vec<String> = rows(route, "path").iter().map(step).collect();
    let text = format!("{}: {}", route["root"].as_str().unwrap(), steps.join(" > "));
    (why, text)
}

#[test]
fn every_listed_holder_is_named_on_every_ruby() {
    let holders = [
        ("Order", "vm: Object > Shop > Hash (500 entries) > Shop::Order"),
        (
            "Captured",
            "Shop > closure made at make.rb:60 > local variable Array (50 elements) > Shop::Captured",
        ),
        (
            "Request",
            "vm: Thread > thread-local or stack variable Array (40 elements) > Shop::Request",
        ),
        ("Span", "vm: Thread > thread-local"),
        ("AuditEntry", "global_tbl: Array (30 elements) > Shop::AuditEntry"),
        ("Listener", "Shop > Shop::Registry > "),
        ("Plugin", "Shop > Shop::Registry > "),
        ("Token", "Shop > Array (10 elements) > Shop::Token"),
        ("Link", "Shop > Shop::Link"),
        ("Special", "Shop > Shop::Special"),
        (
            "Finalized",
            "closure made at make.rb:65 > local variable Array (3 elements) > Shop::Finalized",
        ),
    ];
    for version in RUBIES {
        for (class, expected) in holders {
            let (why, path) = path_to(version, class);
            assert!(path.contains(expected), "{version}: {path}");
            assert_eq!(path.starts_with("finalizers"), class == "Finalized", "{version}: {path}");
            assert_eq!(why["other_paths"], Value::Array(vec![]), "{class} on {version}");
        }
    }
}

#[test]
fn an_object_with_two_holders_shows_both_and_neither_retains_it() {
    for version in RUBIES {
        let (why, _) = path_to(version, "Common");
        let holders = [&why["paths"][0], &why["other_paths"][0]]
            .map(|route| rows(route, "path").iter().rev().nth(1).unwrap());
        let mut lines = holders.map(|holder| holder["line"].as_u64().unwrap());
        lines.sort_unstable();
        assert_eq!(lines, [99, 100], "{version}");
        let holder =
            json(&["inspect", &ruby_dump(version), holders[0]["address"].as_str().unwrap()]);
        assert_eq!(holder["retained_objects"], 1);
    }
}

#[test]
fn an_instance_variable_is_named_only_where_its_shape_makes_that_certain() {
    assert_has(&path_to("3.4.8", "Item").1, "Shop::Order > @items Array > Shop::Item");
    assert_has(&path_to("3.1.2", "Item").1, "Shop::Order > Array > Shop::Item");
    assert_has(&path_to("4.0.6", "Listener").1, "Shop::Registry > @listeners Array");
    // An Item's @quantity is an Integer, so its one reference could be either variable.
    let path = ruby_dump("3.4.8");
    let item = json(&["top", &path, "--by", "object", "--class", "Shop::Item", "--limit", "1"]);
    let item = json(&["inspect", &path, item["rows"][0]["address"].as_str().unwrap()]);
    assert_eq!(item["references"][0]["via"], "@quantity or @sku");
    let sku = json(&["why", &path, item["references"][0]["address"].as_str().unwrap()]);
    assert_eq!(rows(&sku["paths"][0], "path").last().unwrap()["via"], Value::Null);
}

#[test]
fn plumbing_and_string_contents_show_only_when_asked_for() {
    let why =
        |flags: &[&str]| run(&[&["why", &ruby_dump("3.4.8"), "--class"], flags].concat()).text();
    assert!(!why(&["Shop::Captured"]).contains("IMEMO"));
    assert_has(&why(&["Shop::Captured", "--internals"]), "IMEMO env");
    let path = ruby_dump("3.4.8");
    let blob = json(&["top", &path, "--by", "object", "--class", "String", "--limit", "1"]);
    let address = blob["rows"][0]["address"].as_str().unwrap();
    let text = run(&["why", &path, address]).text();
    assert!(
        text.contains("Shop") && text.contains("(100,000 bytes)") && !text.contains("bbb"),
        "{text}"
    );
    assert_has(&run(&["why", &path, address, "--show-strings"]).text(), "\"bbbbbb");
}

/// Bytes reachable from the roots without passing `removed`, by a search that knows nothing of dominators.
fn reachable_bytes(records: &[Value], removed: impl Fn(&Value) -> bool) -> u64 {
    let by_address: HashMap<&Value, &Value> = records
        .iter()
        .filter(|record| record["type"] != "SHAPE")
        .map(|record| (&record["address"], record))
        .collect();
    let mut pending: Vec<&Value> =
        records.iter().filter(|record| record["type"] == "ROOT").collect();
    let mut seen = HashSet::new();
    while let Some(record) = pending.pop() {
        let class =
            Some(&record["class"]).filter(|class| class.is_string() && record["type"] != "IMEMO");
        for address in record["references"].as_array().into_iter().flatten().chain(class) {
            pending.extend(
                by_address.get(address).filter(|target| !removed(target) && seen.insert(address)),
            );
        }
    }
    sum(seen.iter().map(|address| by_address[address]), "memsize")
}

#[test]
fn retained_sizes_of_a_real_dump_are_what_removing_the_objects_frees() {
    let path = ruby_dump("3.1.2");
    let (records, top) = (records(&path), json(&["top", &path, "--by", "class", "--retained"]));
    let all = reachable_bytes(&records, |_| false);
    assert_eq!(top["reachable"]["bytes"], all);
    for name in ["Shop::Item", "Shop::Link", "Shop::Captured"] {
        let class = records.iter().find(|record| record["name"] == name).unwrap();
        let freed = all
            - reachable_bytes(&records, |record| {
                record["class"] == class["address"] && record["type"] == "OBJECT"
            });
        assert_eq!(row(&top, name)["retained_bytes"], freed, "{name}");
    }
}

#[test]
fn no_group_exceeds_the_reachable_heap_and_the_flame_graph_has_the_same_total() {
    let path = ruby_dump("2.7.2-full");
    for filter in [&[][..], &["--class", "Shop::Order"]] {
        let flame = json(&[&["flame", &path, "--retained"], filter].concat());
        assert_has(
            &run(&[&["flame", &path, "--retained"], filter].concat()).text(),
            &format!("total_samples=\"{}\"", flame["total"]),
        );
        for key in ["site", "file", "gem", "class", "type", "method", "string", "shape", "object"] {
            let top = json(&[&["top", &path, "--retained", "--by", key], filter].concat());
            let retained: Vec<u64> = rows(&top, "rows")
                .iter()
                .map(|row| row["retained_bytes"].as_u64().unwrap())
                .collect();
            assert!(
                retained.is_sorted_by(|a, b| a >= b)
                    && retained.first().copied() <= top["reachable"]["bytes"].as_u64(),
                "{key}"
            );
            assert_eq!(
                top["bytes"],
                sum(rows(&top, "rows").iter().chain([&top["omitted"]]), "bytes")
            );
            assert!(key == "string" || top["retained_bytes"] == flame["total"], "{key}");
        }
    }
}

/// A class holds a chain of `links`, born in generation 18 like one more link that is garbage.
fn chain(links: u64) -> String {
    let link = |number: u64, next: u64| {
        let (address, next) = (0x1000 + 40 * number, 0x1000 + 40 * next);
        format!(
            r#"{{"address":"{address:#x}", "type":"OBJECT", "class":"0x28", "references":["{next:#x}"], "file":"a.rb", "line":3, "generation":18, "memsize":40}}"#
        )
    };
    let head = [
        r#"{"type":"ROOT", "root":"vm", "references":["0x50"]}"#,
        r#"{"address":"0x28", "type":"CLASS", "name":"Link", "memsize":100}"#,
        r#"{"address":"0x50", "type":"MODULE", "name":"History", "references":["0x1000", "0x28"], "memsize":100}"#,
    ];
    head.map(str::to_owned)
        .into_iter()
        .chain((0..links).map(|number| link(number, number + 1)))
        .chain([link(links + 5, 0)])
        .collect::<Vec<_>>()
        .join("\n")
}

#[test]
fn a_chain_is_one_step_and_one_frame_and_garbage_stands_apart() {
    let scratch = Scratch::new();
    scratch.write("dump.json", chain(20_000));
    let why = scratch.run(&["why", "dump.json", "--class", "Link"]).text();
    assert_has(&why, "Garbage: 1 object, 40 B");
    assert_has(&why, "> chain of 20,000 Link");
    assert_has(
        &scratch.run(&["why", &format!("{:#x}", 0x1000 + 40 * 9)]).text(),
        "> chain of 10 Link",
    );
    assert_has(
        &scratch.run(&["flame", "--retained", "--format", "folded"]).text(),
        "History;chain of 20,000 Link 800000\n",
    );
    let link = row(&scratch.json(&["top", "--by", "class", "--retained"]), "Link").clone();
    assert_eq!((&link["bytes"], &link["retained_bytes"]), (&800_040.into(), &800_000.into()));
    let site = &scratch.json(&["leaks", "--gen", "18"])["sites"][0];
    assert_eq!(
        (&site["garbage"]["objects"], &site["holder"]["owner"]),
        (&1.into(), &"History".into())
    );
}

#[test]
fn a_generation_names_what_holds_each_site() {
    for site in rows(&json(&["leaks", &shop(), "--gen", "18"]), "sites") {
        let holder = &site["holder"];
        assert_eq!(
            (&holder["owner"], &holder["class"], &holder["line"]),
            (&"Pricing".into(), &"Hash".into(), &3.into())
        );
        assert_eq!(site["held_objects"], site["objects"]);
    }
}

#[test]
fn inspect_shows_the_record_and_both_directions() {
    let path = ruby_dump("3.4.8");
    let objects = objects(&path);
    let cache =
        objects.iter().find(|object| object["type"] == "HASH" && object["size"] == 500).unwrap();
    let shown = json(&[
        "inspect",
        &path,
        &cache["address"].as_str().unwrap().to_uppercase(),
        "--limit",
        "0",
    ]);
    assert_eq!(shown["record"]["flags"], cache["flags"]);
    let addresses = |key: &str| {
        rows(&shown, key).iter().map(|other| other["address"].clone()).collect::<Vec<_>>()
    };
    assert_eq!(addresses("references")[..1000], rows(cache, "references")[..]);
    let referrers = objects.iter().filter(|object| {
        object["references"].as_array().is_some_and(|all| all.contains(&cache["address"]))
    });
    assert_eq!(
        addresses("referrers"),
        referrers.map(|object| object["address"].clone()).collect::<Vec<_>>()
    );
    assert!(
        rows(&shown, "retained_classes")
            .iter()
            .any(|class| class["name"] == "Shop::Order" && class["objects"] == 500)
    );
    run(&["inspect", &path, "0x1234"]).assert_refused("no object is at 0x1234");
    run(&["why", &path]).assert_refused("say which objects");
}

#[test]
fn a_dump_without_roots_says_what_it_cannot_answer() {
    let scratch = Scratch::new();
    let whole = unzstd(&shop());
    let traced = || whole.lines().filter(|line| line.contains("\"generation\":"));
    let since_0: Vec<&str> =
        whole.lines().filter(|line| line.contains("\"ROOT\", \"root\"")).chain(traced()).collect();
    for lines in [traced().collect(), since_0] {
        scratch.write("dump.json", lines.join("\n"));
        for command in
            [&["top", "--retained"][..], &["flame", "--retained"], &["why", "--gen", "18"]]
        {
            scratch.run(command).assert_refused("has no roots");
        }
        assert_eq!(scratch.json(&["summary"])["garbage"], Value::Null);
        assert_has(&scratch.run(&["leaks", "--gen", "18"]).stderr, "cannot tell holders");
    }
}
