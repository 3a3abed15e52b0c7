//! SQL and Parquet, against the built-in reports and a plain JSON parse.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

fn files_in(directory: &str, ending: &str) -> Vec<String> {
    let files = std::fs::read_dir(fixture(directory))
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    files.filter(|path| path.ends_with(ending) && !path.ends_with("expected.json")).collect()
}

/// The rows' values under `keys`, in one order.
fn table(report: &Value, list: &str, keys: &[&str]) -> Vec<String> {
    let mut rows: Vec<String> = rows(report, list)
        .iter()
        .map(|row| Value::from_iter(keys.iter().map(|&key| row[key].clone())).to_string())
        .collect();
    rows.sort();
    rows
}

#[test]
fn sql_parquet_and_the_reports_agree_on_every_dump() {
    let dumps = [files_in("rubies", ".json.zst"), files_in("odd", ".json"), vec![shop()]].concat();
    let scratch = Scratch::new();
    let by_class = "select class as name, count(*) as objects, sum(bytes) as bytes from objects";
    for (number, dump) in dumps.iter().enumerate() {
        scratch
            .run(&[
                "export",
                dump,
                "--format",
                "parquet",
                "-o",
                "fleet",
                "--name",
                &number.to_string(),
            ])
            .text();
        let expected =
            table(&json(&["top", dump, "--by", "class"]), "rows", &["name", "objects", "bytes"]);
        for (input, choice) in
            [(dump.as_str(), String::new()), ("fleet", format!("where dump = '{number}'"))]
        {
            let answer =
                scratch.json(&["query", input, &format!("{by_class} {choice} group by class")]);
            assert_eq!(
                table(&answer, "rows", &["name", "objects", "bytes"]),
                expected,
                "{dump} {choice}"
            );
        }
    }
}

#[test]
fn the_other_columns_agree_too() {
    let query = |sql: &str| json(&["query", &shop(), sql]);
    let keys = ["generation", "objects", "bytes"];
    let answer = query(
        "SELECT Generation, COUNT(*) AS objects, SUM(bytes) AS bytes FROM Objects GROUP BY 1",
    );
    assert_eq!(
        table(&answer, "rows", &keys),
        table(&json(&["generations", &shop()]), "generations", &keys)
    );
    let hash = &query("select * from objects where length = 716 and type = 'HASH'")["rows"][0];
    let inspected = json(&["inspect", &shop(), hash["address"].as_str().unwrap()]);
    ["file", "line", "method", "bytes", "retained_bytes", "reachable"]
        .iter()
        .for_each(|&key| assert_eq!(hash[key], inspected[key], "{key}"));
    assert_eq!(hash["dominator"], inspected["dominator"]["address"]);
    let references = query(&format!(
        "select count(*) as n from refs where holder = '{}'",
        hash["address"].as_str().unwrap()
    ));
    assert_eq!(references["rows"][0]["n"], inspected["reference_count"]);
    let copies =
        objects(&shop()).iter().filter(|it| it["value"] == "visitor-23@example.com").count();
    assert_eq!(
        query("select count(*) as n from objects where value = 'visitor-23@example.com'")["rows"],
        json!([{"n": copies}])
    );
}

#[test]
fn frames_and_stacks_agree_with_top() {
    for profile in files_in("profiles", "-raw.dump") {
        let (top, keys) = (json(&["top", &profile]), ["name", "file", "self", "total"]);
        assert_eq!(
            table(
                &json(&["query", &profile, "select * from frames where total > 0"]),
                "rows",
                &keys
            ),
            table(&top, "rows", &keys)
        );
        assert_eq!(
            json(&["query", &profile, "select sum(samples) as n from stacks"])["rows"][0]["n"],
            sum(rows(&top, "rows"), "self")
        );
    }
}

/// Each size in the dump with its number of objects, sorted, by a plain JSON parse.
fn objects_by_size() -> Vec<(Option<i64>, u64)> {
    let mut counts = BTreeMap::new();
    for object in objects(&shop()) {
        *counts.entry(object["memsize"].as_i64()).or_default() += 1;
    }
    counts.into_iter().collect()
}

fn assert_sizes(sql: &str, expected: &[(Option<i64>, u64)]) {
    let answer = json(&["query", &shop(), sql]);
    let sizes = Vec::from_iter(rows(&answer, "rows").iter().map(|row| row["bytes"].as_i64()));
    assert_eq!(sizes, Vec::from_iter(expected.iter().map(|it| it.0)), "{sql}");
}

const GROUPS: &str = "select bytes, count(*) as n from objects group by bytes";

#[test]
fn limit_and_offset_choose_among_sorted_groups() {
    let sorted = objects_by_size();
    for sql in [
        GROUPS,
        "select distinct bytes from objects",
        "select bytes from objects union select bytes from objects",
        &format!("select * from ({GROUPS}) as g"),
        &format!("with g as ({GROUPS}) select bytes from g"),
        &format!("with g as ({GROUPS}) select bytes from ({GROUPS} limit 9) as h"),
    ] {
        assert_sizes(&format!("{sql} limit 4"), &sorted[..4]);
        assert_sizes(&format!("{sql} limit 4 offset 3"), &sorted[3..7]);
    }
    assert_sizes(&format!("{GROUPS} fetch first 4 rows only"), &sorted[..4]);
    let chosen = format!("select bytes from ({GROUPS} limit 3 offset 1) as g");
    assert_sizes(
        &format!("select distinct bytes from objects where bytes in ({chosen})"),
        &sorted[1..4],
    );
}

#[test]
fn groups_that_tie_under_order_by_are_sorted_by_their_columns() {
    let mut rarest = objects_by_size();
    rarest.sort_by_key(|&(_, objects)| objects);
    assert_eq!(rarest[0].1, rarest[5].1, "the limit must fall within a tie");
    for sql in [
        format!("{GROUPS} order by n"),
        format!("select * from ({GROUPS}) as g order by n"),
        format!("select distinct * from ({GROUPS}) as g order by n"),
        format!("select * from ({GROUPS} order by 2) as g"),
        format!(
            "select a.bytes, a.n from ({GROUPS}) as a join ({GROUPS}) as b using (bytes) order by n"
        ),
    ] {
        assert_sizes(&format!("{sql} limit 4 offset 1"), &rarest[1..5]);
    }
    rarest.sort_by_key(|&(_, objects)| Reverse(objects));
    assert_sizes(&format!("{GROUPS} order by n desc"), &rarest);
}

#[test]
fn sorting_never_changes_what_a_query_says() {
    let sql = "select 'a''''b' as text, - -1 as one from roots group by root limit 1";
    assert_eq!(json(&["query", &shop(), sql])["rows"], json!([{"text": "a''b", "one": 1}]));
}

#[test]
fn an_error_points_at_the_word() {
    let ask = |sql| run(&["query", &shop(), sql]);
    ask("select clas from objects").assert_refused("near: class");
    ask("select bytes,\n  clas from objects").assert_refused("\n    clas from objects\n    ^^^^");
    ask("select * from object").assert_refused("this input has objects, refs, roots");
    ask("select bytes from objects wher x y").assert_refused("^");
    assert_has(&run(&["query", &shop(), "--schema"]).text(), "retained_bytes");
}

#[test]
fn an_export_has_no_strings_unless_asked_and_never_replaces_a_dump() {
    let scratch = Scratch::new();
    let export = |flags: &[&str]| {
        scratch.run(&[&["export", &shop(), "--format", "parquet", "-o", "fleet"], flags].concat())
    };
    export(&[]).text();
    export(&["--show-strings"]).assert_refused("there already");
    export(&["--show-strings", "--name", "web 1/a"]).text();
    let values = scratch.json(&[
        "query",
        "fleet",
        "select dump, count(value) > 0 as has from objects group by dump",
    ]);
    assert_eq!(
        values["rows"],
        json!([{"dump": "dump", "has": false}, {"dump": "web_1_a", "has": true}])
    );
    let all = scratch.json(&["query", "fleet", "select count(*) as n from objects"]);
    assert_eq!(all["rows"][0]["n"], 2 * objects(&shop()).len());
}

#[test]
fn a_version_1_export_opens() {
    let query = |sql| json(&["query", &fixture("frozen/export-v1"), sql])["rows"][0]["n"].clone();
    assert_eq!(query("select sum(samples) as n from stacks"), 255);
    assert_eq!(
        query("select sum(bytes) as n from objects"),
        json(&["generations", &fixture("odd/shapes.json")])["bytes"]
    );
}

#[test]
fn the_queries_in_the_manual_find_something() {
    let scratch = Scratch::new();
    let [early, _, late] = shop_series();
    for (name, input) in [
        ("web1-before", &early),
        ("web1-after", &late),
        ("web2-before", &early),
        ("web2-after", &late),
    ] {
        scratch
            .run(&["export", input, "--format", "parquet", "-o", "fleet", "--name", name])
            .text();
    }
    let queries = code_blocks(&manual_page("reference/query.md"), "sql").concat();
    let queries: Vec<&str> = queries.split_terminator(";\n").collect();
    assert!(queries.len() >= 11);
    for query in queries {
        let input = match query {
            _ if query.contains("dump") => "fleet".to_owned(),
            _ if query.contains("from stacks") || query.contains("from frames") => {
                fixture("profiles/v0.2.28-cpu-raw.dump")
            }
            _ => shop(),
        };
        assert!(
            !rows(
                &scratch.run(&["query", "--format", "json", "--", &input, query.trim()]).json(),
                "rows"
            )
            .is_empty(),
            "{query}"
        );
    }
}

/// Parquet has its addresses as text, so there polars does each join by itself.
#[test]
fn joins_that_are_looked_up_give_what_polars_gives() {
    let scratch = Scratch::new();
    scratch.run(&["export", &shop(), "--format", "parquet", "-o", "fleet"]).text();
    let to_target = "refs r join objects o on o.address = r.target";
    let queries = [
        format!("select o.class, count(*) from {to_target} group by 1"),
        format!("select position, bytes, site from {to_target} where type = 'HASH' limit 40"),
        format!("select h.type, o.type as held, sum(o.bytes) from {to_target} join objects h on r.holder = h.address group by 1, 2"),
        format!("with big as (select bytes from {to_target} where bytes > 999) select count(*) from big"),
        "select o.type, max(position) from objects o join refs r on r.holder = o.address group by 1".into(),
        "select a.type, b.type as above, count(*) from objects a join objects b on a.dominator = b.address group by 1, 2".into(),
        "select count(*), count(b.bytes) from objects a left join objects b on a.dominator = b.address".into(),
        format!("select site, count(*) from {to_target} where position = 1 group by 1"),
        "select a.type, max(b.bytes) from objects a join objects b on a.address = b.dominator group by 1".into(),
        "select sum(b.bytes) from objects a join objects b on a.dominator = b.address".into(),
        "select root, sum(bytes) from roots join objects using (address) group by root".into(),
        "select count(*) from refs r join roots t on t.address = r.target".into(),
    ];
    for sql in queries {
        let [ours, polars] = [&shop(), "fleet"].map(|input| scratch.json(&["query", input, &sql]));
        assert!(!rows(&polars, "rows").is_empty(), "{sql}");
        assert_eq!(ours["rows"], polars["rows"], "{sql}");
    }
}
