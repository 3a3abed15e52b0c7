//! Profiles, against stackprof's own reports in `fixtures/profiles`.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::support::*;

fn profile(name: &str) -> String {
    fixture(&format!("profiles/{name}"))
}

/// The profiles that have a file with this ending beside them.
fn profiles_with(ending: &str) -> Vec<String> {
    let files = std::fs::read_dir(profile(""))
        .unwrap()
        .map(|entry| entry.unwrap().path().display().to_string());
    let found: Vec<String> =
        files.filter_map(|path| Some(path.strip_suffix(ending)?.to_owned())).collect();
    assert!(found.len() >= 15);
    found
}

fn summed(pairs: impl Iterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    pairs
        .filter(|pair| pair.1 > 0)
        .for_each(|(name, count)| *sums.entry(name).or_default() += count);
    sums
}

/// stackprof writes the odd names bare; heapscope keeps each on its line and in its frame.
fn stacks(folded: &str) -> BTreeMap<String, u64> {
    let folded = folded.replace("two\nlines", "two\\nlines").replace("a;b#", "a,b#");
    summed(
        folded
            .lines()
            .map(|line| line.rsplit_once(' ').unwrap())
            .map(|(stack, count)| (stack.to_owned(), count.parse().unwrap())),
    )
}

fn by_name(report: &Value, key: &str) -> BTreeMap<String, u64> {
    summed(rows(report, "rows").iter().map(|row| {
        (row["name"].as_str().unwrap().replace('\n', "\\n"), row[key].as_u64().unwrap())
    }))
}

fn runs(set: &str, side: &str) -> Vec<String> {
    (1..=5).map(|run| profile(&format!("{set}/{side}-{run}.dump.gz"))).collect()
}

fn compare(set: &str, before: &str, after: &str) -> Value {
    let words = [
        vec!["diff".into(), "--before".into()],
        runs(set, before),
        vec!["--after".into()],
        runs(set, after),
    ]
    .concat();
    json(&words.iter().map(String::as_str).collect::<Vec<_>>())
}

fn changed(report: &Value) -> Vec<(&str, &str)> {
    let verdicts = rows(report, "rows")
        .iter()
        .map(|row| (row["name"].as_str().unwrap(), row["verdict"].as_str().unwrap()));
    verdicts.filter(|(_, verdict)| ["slower", "faster"].contains(verdict)).collect()
}

#[test]
fn three_runs_show_a_method_that_came_or_went() {
    let scratch = Scratch::new();
    let others: String = (0..20).map(|method| format!("main;other{method} 12\n")).collect();
    for (run, (slow, rare)) in [(89, 3), (88, 7), (97, 5)].into_iter().enumerate() {
        scratch.write(format!("a{run}"), format!("{others}main;slow {slow}\nmain;rare {rare}\n"));
        scratch.write(format!("b{run}"), format!("{others}main;rare 2\n"));
    }
    let compare = |before: [&str; 3], after: [&str; 3]| {
        scratch.json(&[&["diff", "--before"][..], &before, &["--after"], &after].concat())
    };
    let (with, without) = (["a0", "a1", "a2"], ["b0", "b1", "b2"]);
    assert_eq!(changed(&compare(with, without)), [("slow", "faster")]);
    assert_eq!(changed(&compare(without, with)), [("slow", "slower")]);
}

#[test]
fn self_counts_equal_stackprofs() {
    for path in profiles_with(".text") {
        let text = std::fs::read_to_string(format!("{path}.text"))
            .unwrap()
            .replace("two\nlines", "two\\nlines");
        let expected = text.lines().skip(6).map(|line| {
            let parts: Vec<&str> = line.splitn(3, "%)").collect();
            (
                parts[2].trim().to_owned(),
                parts[1].split_whitespace().next().unwrap().parse().unwrap(),
            )
        });
        let top = json(&["top", &path]);
        assert_eq!(by_name(&top, "self"), summed(expected), "{path}");
        assert_has(&text, &format!("Samples: {} ", top["samples"]));
        for by in ["method", "file", "gem"] {
            let grouped = json(&["top", &path, "--by", by]);
            assert_eq!(
                sum(rows(&grouped, "rows"), "self"),
                sum(rows(&top, "rows"), "self"),
                "{path} by {by}"
            );
            assert!(
                rows(&grouped, "rows")
                    .iter()
                    .all(|row| row["total"].as_u64() <= top["samples"].as_u64())
            );
        }
    }
}

#[test]
fn stacks_equal_stackprofs_merged_reversed_and_in_time_order() {
    for path in profiles_with(".folded.zst") {
        let expected = stacks(&unzstd(&format!("{path}.folded.zst")));
        for command in [&["export"][..], &["flame"], &["flame", "--timeline"]] {
            assert_eq!(
                stacks(&run(&[command, &[&path, "--format", "folded"]].concat()).text()),
                expected,
                "{path} {command:?}"
            );
        }
        let reversed = stacks(&run(&["flame", "--reverse", &path, "--format", "folded"]).text());
        let turned = reversed
            .into_iter()
            .map(|(stack, count)| (stack.rsplit(';').collect::<Vec<_>>().join(";"), count));
        assert_eq!(summed(turned), expected, "{path}");
    }
}

#[test]
fn a_total_counts_recursion_once() {
    for name in ["v0.2.10-ruby2.3-wall-raw.dump", "v0.2.28-cpu-raw.dump"] {
        let folded = stacks(&unzstd(&profile(&format!("{name}.folded.zst"))));
        let top = json(&["top", &profile(name)]);
        for method in ["Shop::Catalog.walk", "Shop::App#run", "Shop::Parser#parse"] {
            let expected: u64 = folded
                .iter()
                .filter(|it| it.0.split(';').any(|frame| frame == method))
                .map(|it| it.1)
                .sum();
            assert_eq!(row(&top, method)["total"], expected, "{name} {method}");
        }
    }
}

#[test]
fn focus_and_ignore_choose_whole_samples() {
    let path = profile("v0.2.28-cpu-raw.dump");
    let mut expected = stacks(&unzstd(&format!("{path}.folded.zst")));
    expected.retain(|stack, _| {
        (stack.contains("Pricing") || stack.contains("View")) && !stack.contains("#tax")
    });
    let flags = ["--focus", "Pricing|View", "--ignore", "#tax$"];
    assert_eq!(
        stacks(&run(&[&["export", &path, "--format", "folded"][..], &flags].concat()).text()),
        expected
    );
    let lines = json(&[&["top", &path, "--by", "line"][..], &flags].concat());
    assert_eq!(sum(rows(&lines, "rows"), "self"), expected.values().sum::<u64>());
    assert_has(
        &run(&["top", &path, "--focus", "Shop::Pricing#tux"]).stderr,
        "near: Shop::Pricing#tax",
    );
}

#[test]
fn lines_from_raw_lines_equal_stackprofs_own() {
    let document: Value =
        serde_json::from_str(&std::fs::read_to_string(profile("v0.2.28-cpu-raw.json")).unwrap())
            .unwrap();
    let tax = document["frames"]
        .as_object()
        .unwrap()
        .values()
        .find(|it| it["name"] == "Shop::Pricing#tax")
        .unwrap();
    let method = &json(&[
        "inspect",
        &profile("v0.2.28-cpu-raw.dump"),
        "#tax",
        "--source-root",
        &profile("source"),
    ])["methods"][0];
    for (line, counts) in tax["lines"].as_object().unwrap() {
        let found = rows(method, "lines")
            .iter()
            .find(|it| it["line"] == line.parse::<i64>().unwrap())
            .unwrap();
        assert_eq!([&found["total"], &found["self"]], [&counts[0], &counts[1]]);
    }
    assert_eq!(method["callers"][0]["name"], "Shop::Pricing#total");
    assert_has(method["lines"][0]["source"].as_str().unwrap(), "def tax");
    let odd = json(&["top", &profile("odd.dump"), "--by", "line"]);
    assert_eq!(row(&odd, "generated.rb:70000")["total"], 1);
    assert_eq!(row(&odd, "vue é;1.erb:-3")["file"], "/srv/shop/vue é;1.erb");
}

#[test]
fn many_files_merge_with_their_stacks_as_stackprof_merges_their_counts() {
    let names = ["v0.2.21-cpu-raw.dump", "v0.2.28-cpu-raw.dump"];
    let scratch = Scratch::new();
    names.iter().for_each(|name| {
        scratch.write(format!("runs/{name}"), std::fs::read(profile(name)).unwrap())
    });
    scratch.write("runs/README", "two runs");
    assert_eq!(
        by_name(&scratch.json(&["top", "runs"]), "self"),
        by_name(&json(&["top", &profile("merged.dump")]), "self")
    );
    let both = names.map(|name| unzstd(&profile(&format!("{name}.folded.zst")))).concat();
    assert_eq!(
        stacks(&scratch.run(&["export", "runs", "--format", "folded"]).text()),
        stacks(&both)
    );
    run(&["top", &profile(names[0]), &profile("v0.2.28-wall-raw.dump")]).assert_refused("one mode");
}

#[test]
fn every_way_of_saving_gives_the_same_rows() {
    let text = std::fs::read_to_string(profile("v0.2.28-cpu-raw.json")).unwrap();
    let mut document: Value = serde_json::from_str(&text).unwrap();
    document.sort_all_objects();
    let forms: [Vec<u8>; 6] = [
        std::fs::read(profile("v0.2.28-cpu-raw.json.gz")).unwrap(),
        format!("\u{FEFF}{document:#}").replace('\n', "\r\n").into(),
        format!("[INFO] profiling\n{text}\ndone\n").into(),
        format!("[{text}]").into(),
        format!("<!DOCTYPE html>\n<script>\n  var graph = {};\n</script>", text.trim()).into(),
        "\u{FEFF}".encode_utf16().chain(text.encode_utf16()).flat_map(u16::to_le_bytes).collect(),
    ];
    let expected = json(&["top", &profile("v0.2.28-cpu-raw.dump")]);
    for form in forms {
        assert_eq!(
            Scratch::new().pipe(&["top", "-", "--format", "json"], form).json()["rows"],
            expected["rows"]
        );
    }
}

#[test]
fn rbspy_and_vernier_are_read_with_their_lines() {
    let rbspy = "<main> - /srv/a.rb:9;work - /srv/a.rb:3 5\nnot a stack\n<main> - /srv/a.rb:9;work - /srv/a.rb:4;sleep [c function] - (unknown) 2\n";
    let vernier = r#"{"meta":{"product":"Ruby/Vernier"},"threads":[{"samples":{"stack":[1,3,1],"weight":[4,2,1]},
        "stackTable":{"frame":[0,1,2,3],"prefix":[null,0,0,2]},"frameTable":{"func":[0,1,1,2],"line":[9,3,4,0]},
        "funcTable":{"name":[0,1,2],"fileName":[3,3,4]},"stringArray":["<main>","work","sleep","/srv/a.rb","<cfunc>"]}]}"#;
    for (input, skipped) in
        [(rbspy, 1), (&rbspy.replace("not a stack", "").replace('\n', "\r"), 0), (vernier, 0)]
    {
        let top =
            |by| Scratch::new().pipe(&["top", "-", "--by", by, "--format", "json"], input).json();
        assert_eq!(
            [&row(&top("method"), "work")["self"], &row(&top("method"), "work")["total"]],
            [5, 7]
        );
        assert_eq!(row(&top("line"), "a.rb:4")["total"], 2);
        assert_eq!(top("gem")["inputs"][0]["skipped_lines"], skipped);
    }
    Scratch::new()
        .pipe(&["top", "-"], vernier.replace("[null,0,0,2]", "[3,0,0,2]"))
        .assert_refused("rows that are not there");
}

#[test]
fn the_regression_is_named_and_nothing_else_is() {
    let report = compare("regression", "before", "after");
    assert_eq!(changed(&report), [("Shop::Pricing#tax", "slower")]);
    let interval = &row(&report, "Shop::Pricing#tax")["interval"];
    assert!(interval[0].as_f64().unwrap() < 0.3 && 0.3 < interval[1].as_f64().unwrap());
    assert_eq!(
        changed(&compare("regression", "after", "before")),
        [("Shop::Pricing#tax", "faster")]
    );
    for set in ["regression", "regression-noisy"] {
        assert_eq!(changed(&compare(set, "before", "control")), []);
    }
    assert!(
        changed(&compare("regression-noisy", "before", "after"))
            .iter()
            .all(|it| *it == ("Shop::Pricing#tax", "slower"))
    );
}

#[test]
fn a_method_that_dominates_is_not_taken_for_the_hosts_drift() {
    let scratch = Scratch::new();
    for (side, hot, gone) in [("before", 800, "main;old 60\n"), ("after", 1_300, "")] {
        for run in 0..5 {
            scratch.write(
                format!("{side}/{run}"),
                format!("main;hot {}\nmain;cold {}\n{gone}", hot + 9 * run, 200 - 3 * run),
            );
        }
    }
    let report = scratch.json(&["diff", "--before", "before", "--after", "after"]);
    assert_eq!(changed(&report), [("hot", "slower"), ("old", "faster")]);
    assert_eq!(report["vanished"], serde_json::json!(["old"]));
    assert_eq!(changed(&scratch.json(&["diff", "before/0", "after/0"])), []);
}

#[test]
fn middleware_folds_into_one_frame_and_keeps_every_sample() {
    let stack = "main;A#call;B#call;B#helper;C#call;D#call";
    let input = format!("{stack};show 60\n{stack};index 38\nmain;A#call;log 2\n");
    let folded = Scratch::new()
        .pipe(&["flame", "-", "--fold-middleware", "--format", "folded"], input)
        .text();
    let trunk = "main;(5 frames of middleware, up to D#call)";
    assert_eq!(folded, format!("{trunk};show 60\n{trunk};index 38\n{trunk};log 2\n"));
}

#[test]
fn names_stay_text_in_a_flame_graph_and_gems_have_a_legend() {
    let svg = run(&["flame", &profile("odd.dump")]).text();
    assert!(!svg.contains("<script>alert"));
    ["&lt;script&gt;alert(1)", "a;b#call", "Café.計算", "app 100.0%"]
        .iter()
        .for_each(|name| assert_has(&svg, name));
}

#[test]
fn speedscope_has_the_same_stacks() {
    let path = profile("v0.2.28-wall-raw.dump");
    let document = run(&["export", &path, "--format", "speedscope"]).json();
    let name = |id: &Value| {
        document["shared"]["frames"][id.as_u64().unwrap() as usize]["name"].as_str().unwrap()
    };
    let samples = rows(&document["profiles"][0], "samples")
        .iter()
        .zip(rows(&document["profiles"][0], "weights"));
    let read = samples.map(|(stack, weight)| {
        (
            stack.as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(";"),
            weight.as_u64().unwrap(),
        )
    });
    assert_eq!(summed(read), stacks(&unzstd(&format!("{path}.folded.zst"))));
}

#[test]
fn pprof_callgrind_and_graphviz_read_the_exports() {
    let scratch = Scratch::new();
    let read_with = |format: &str, name: &str, tool: &[&str]| {
        scratch.run(&["export", &profile(name), "--format", format, "-o", "export"]).text();
        scratch
            .tool(&[tool, &["export"]].concat())
            .map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "))
    };
    if let Some(text) = read_with("pprof", "v0.2.28-cpu-raw.dump", &["go", "tool", "pprof", "-top"])
    {
        ["of 255 total", "112 43.92% Shop::Pricing#tax", "248 97.25% <main>"]
            .iter()
            .for_each(|part| assert_has(&text, part));
    }
    if let Some(text) =
        read_with("callgrind", "v0.2.28-cpu-raw.dump", &["callgrind_annotate", "--auto=no"])
    {
        ["255 (100.0%) PROGRAM TOTALS", "112 (43.92%)"]
            .iter()
            .for_each(|part| assert_has(&text, part));
    }
    if let Some(text) = read_with("dot", "odd.dump", &["dot", "-Tplain"]) {
        assert_has(&text, "<script>alert(1)</script>#call");
    }
}

#[test]
fn what_a_profile_cannot_answer_is_explained() {
    let plain = profile("v0.2.21-cpu.dump");
    run(&["flame", &plain]).assert_refused("raw: true");
    run(&["top", &plain, "--focus", "tax"]).assert_refused("raw: true");
    run(&["top", &plain, "--by", "class"]).assert_refused("method, file, line or gem");
    run(&["top", &plain, "--retained"]).assert_refused("for a heap dump");
    run(&["top", &plain, &shop()]).assert_refused("not a profile");
    run(&["inspect", &plain, "Shop::Pricing#tux"]).assert_refused("near: Shop::Pricing#tax");
    run(&["flame", &profile("empty.dump")]).assert_refused("nothing to draw");
    assert_eq!(json(&["summary", &profile("empty.dump")])["samples"], 0);
    let summary = json(&["summary", &profile("v0.2.10-ruby2.3-wall-raw.dump")]);
    assert_eq!(
        [&summary["samples"], &summary["gc_samples"], &summary["missed_samples"]],
        [233, 14, 22]
    );
}
