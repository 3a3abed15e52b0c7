//! Differences between heap dumps, against sets built from a plain JSON parse.

use std::collections::HashSet;

use serde_json::Value;

use crate::support::*;

fn key(object: &Value) -> String {
    ["address", "generation", "type", "file", "line"].map(|name| object[name].to_string()).join(" ")
}

fn keys(path: &str) -> HashSet<String> {
    objects(path).iter().map(key).collect()
}

fn without(path: &str, others: &HashSet<String>) -> Vec<Value> {
    objects(path).into_iter().filter(|object| !others.contains(&key(object))).collect()
}

#[test]
fn new_freed_and_net_equal_set_differences() {
    let [early, middle, _] = shop_series();
    let (new, freed) = (without(&middle, &keys(&early)), without(&early, &keys(&middle)));
    for by in ["site", "file", "gem", "class", "type", "method"] {
        let diff = json(&["diff", &early, &middle, "--by", by]);
        let all = || rows(&diff, "rows").iter().chain(rows(&diff, "other_changes"));
        assert_eq!(sum(rows(&diff, "rows"), "objects"), new.len() as u64);
        assert_eq!(sum(rows(&diff, "rows"), "bytes"), sum(&new, "memsize"));
        assert_eq!(sum(all().map(|row| &row["freed"]), "bytes"), sum(&freed, "memsize"));
        let net =
            sum(&objects(&middle), "memsize") as i64 - sum(&objects(&early), "memsize") as i64;
        assert_eq!(all().map(|row| row["net"]["bytes"].as_i64().unwrap()).sum::<i64>(), net);
    }
}

#[test]
fn a_third_dump_keeps_only_what_is_still_alive() {
    let [first, second, third] = holders("leaky");
    let diff = json(&["diff", &first, &second, &third, "--by", "class"]);
    assert_eq!(row(&diff, "History::Revision")["objects"], 600);
    let alive = keys(&third);
    let is_kept_string =
        |object: &&Value| object["type"] == "STRING" && alive.contains(&key(object));
    let strings = without(&second, &keys(&first)).iter().filter(is_kept_string).count();
    assert_eq!(row(&diff, "String")["objects"], strings);
}

#[test]
fn format_dump_writes_the_new_records_unchanged() {
    let [early, middle, _] = shop_series();
    let written = run(&["diff", &early, &middle, "--format", "dump"]).text();
    let records: Vec<Value> =
        written.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(records, without(&middle, &keys(&early)));
}

#[test]
fn compaction_and_other_processes_fall_back_to_counts() {
    let [_, before, after] = holders("compacted");
    let diff = json(&["diff", &before, &after]);
    assert_eq!(diff["obstacle"], "compaction");
    assert_eq!(row(&diff, "program.rb:10")["objects"], 600);
    run(&["diff", &before, &after, "--format", "dump"]).assert_refused("compacted");

    let diff = json(&["diff", &holders("healthy")[2], &holders("leaky")[2], "--by", "class"]);
    assert_eq!(diff["obstacle"], "other process");
    assert_eq!(row(&diff, "History::Revision")["objects"], 1_800);
}

#[test]
fn a_differential_flame_graph_has_both_dumps_totals() {
    let [early, _, dump] = shop_series();
    let folded = run(&["flame", "--base", &early, &dump, "--format", "folded"]).text();
    let column = |from_end| {
        folded
            .lines()
            .map(|line| line.rsplit(' ').nth(from_end).unwrap().parse::<u64>().unwrap())
            .sum::<u64>()
    };
    assert_eq!([column(1), column(0)], [&early, &dump].map(|path| sum(&objects(path), "memsize")));

    let retained = json(&["flame", "--retained", "--base", &early, &dump]);
    let carts = rows(&retained, "frames")
        .iter()
        .find(|it| it["name"].as_str().unwrap().ends_with("× Cart"))
        .unwrap();
    assert!((1..carts["total"].as_u64().unwrap()).contains(&carts["base_total"].as_u64().unwrap()));
}
