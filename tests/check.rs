//! The gate: what passes, what fails, and what cannot be judged.

use serde_json::Value;

use crate::support::*;

fn frozen(name: &str) -> String {
    fixture(&format!("frozen/{name}"))
}

fn runs(side: &str) -> Vec<String> {
    (1..=5).map(|run| fixture(&format!("profiles/regression/{side}-{run}.dump.gz"))).collect()
}

fn check_in(scratch: &Scratch, inputs: &[String], flags: &[&str]) -> (i32, Value) {
    let inputs: Vec<&str> = inputs.iter().map(String::as_str).collect();
    let outcome = scratch.run(&[&["check", "--format", "json"], &inputs[..], flags].concat());
    let report: Value =
        serde_json::from_str(&outcome.stdout).unwrap_or_else(|_| panic!("{outcome:?}"));
    assert_eq!(report["passed"], outcome.code == 0);
    (outcome.code, report)
}

fn check(inputs: &[String], flags: &[&str]) -> (i32, Value) {
    check_in(&Scratch::new(), inputs, flags)
}

#[test]
fn a_budget_passes_at_its_limit_and_fails_one_below() {
    let all = objects(&shop());
    let at_line: Vec<&Value> = all
        .iter()
        .filter(|it| it["file"] == "/srv/shop/app/models/cart.rb" && it["line"] == 6)
        .collect();
    let retained = json(&["top", &shop(), "--class", "Cart", "--retained"])["retained_bytes"]
        .as_u64()
        .unwrap();
    let cases: [(&[&str], u64); 4] = [
        (&["--max-bytes"], sum(&all, "memsize")),
        (&["--max-objects"], all.len() as u64),
        (&["--site", "cart.rb:6", "--max-objects"], at_line.len() as u64),
        (&["--class", "Cart", "--retained", "--max-bytes"], retained),
    ];
    for (flags, actual) in cases {
        for (limit, code) in [(actual, 0), (actual - 1, 1)] {
            let (exit, report) = check(&[shop()], &[flags, &[&limit.to_string()]].concat());
            assert_eq!(
                (exit, &report["rules"][0]["actual"], &report["rules"][0]["limit"]),
                (code, &actual.into(), &limit.into())
            );
        }
    }
}

#[test]
fn a_leak_fails_and_an_unknown_verdict_does_as_it_is_told() {
    let (code, report) = check(&[shop()], &["--no-leaks"]);
    assert_eq!((code, &report["rules"][0]["contributors"][0]["line"]), (1, &6.into()));
    assert_eq!(check(&holders("healthy"), &["--no-leaks"]).0, 0);
    for (setting, code) in [("pass", 0), ("fail", 1)] {
        let (exit, report) =
            check(&holders("unclear")[2..], &["--no-leaks", "--on-unknown", setting]);
        assert_eq!((exit, &report["rules"][0]["verdict"]), (code, &"unknown".into()));
    }
    assert_eq!(check(&holders("untraced"), &["--no-leaks"]).0, 1);
}

#[test]
fn only_the_accepted_leaks_are_let_through() {
    let scratch = Scratch::new();
    let accept = |patterns: &[&str]| {
        let entries: String = patterns
            .iter()
            .map(|it| format!("[[accept]]\npattern = '{it}'\nreason = 'known'\n"))
            .collect();
        scratch.write("heapscope.toml", format!("no_leaks = true\n{entries}"));
        check_in(&scratch, &holders("leaky")[2..], &[])
    };
    assert_eq!(accept(&["Audit", "* in Payments", "program.rb:6"]).1["rules"][0]["actual"], 1);
    let (code, report) = accept(&["program.rb", "Gone"]);
    assert_eq!((code, &report["unused_accepts"][0]["entry"]), (0, &"Gone".into()));
}

#[test]
fn a_baseline_holds_on_another_machine_and_names_the_leak_when_it_fails() {
    let (scratch, [early, _, late]) = (Scratch::new(), shop_series());
    scratch.run(&["check", &early, "--save-baseline", "base.json"]).text();
    let baseline = scratch.read("base.json");
    assert!(
        !baseline.contains("/srv") && !baseline.contains("0x") && !baseline.contains("visitor")
    );
    scratch.write(
        "ci.json",
        unzstd(&early)
            .replace("/srv/shop/", "/home/runner/work/shop/")
            .replace("\"line\":", "\"line\":1"),
    );
    assert_eq!(
        check_in(
            &scratch,
            &["ci.json".into()],
            &["--baseline", "base.json", "--max-growth", "0%", "--growth-floor", "10kB"]
        )
        .0,
        0
    );
    let (code, report) =
        check_in(&scratch, std::slice::from_ref(&late), &["--baseline", "base.json"]);
    assert_eq!(code, 1);
    assert_has(
        report["rules"][0]["contributors"][0]["detail"].as_str().unwrap(),
        "app/services/pricing.rb:6",
    );
    assert_eq!(
        check_in(&scratch, &[late], &["--baseline", "base.json", "--growth-floor", "1MB"]).0,
        0
    );
}

#[test]
fn profiles_fail_on_a_share_or_a_significant_slowdown() {
    let baseline = frozen("profile-baseline-v1.json");
    let (code, report) = check(&runs("after"), &["--baseline", &baseline]);
    assert_eq!((code, &report["rules"][0]["subject"]), (1, &"Shop::Pricing#tax".into()));
    assert_eq!(check(&runs("control"), &["--baseline", &baseline]).0, 0);
    assert_eq!(check(&runs("after"), &["--baseline", &baseline, "--max-growth", "50%"]).0, 0);

    // stackprof's own report has 112 samples in tax, 202 under total and 7 in GC, of 255.
    let cpu = [fixture("profiles/v0.2.28-cpu-raw.dump")];
    let cases: [(&[&str], f64); 4] = [
        (&["--max-share"], 112.0),
        (&["--method", "Shop::Pricing#total", "--max-share"], 202.0),
        (&["--gem", "app", "--max-share"], 248.0),
        (&["--max-gc-share"], 7.0),
    ];
    for (flags, samples) in cases {
        let (code, report) = check(&cpu, &[flags, &["2%"]].concat());
        assert!(
            code == 1
                && (report["rules"][0]["actual"].as_f64().unwrap() - samples / 255.0).abs() < 1e-5
        );
    }
    let (code, report) =
        check(&[fixture("profiles/v0.2.21-object-raw.dump")], &["--max-allocations", "999"]);
    assert_eq!((code, &report["rules"][0]["actual"]), (1, &1_000.into()));
}

#[test]
fn version_1_files_read_the_same_however_they_were_saved() {
    let [config, baseline] = ["heapscope-v1.toml", "heap-baseline-v1.json"]
        .map(|name| std::fs::read_to_string(frozen(name)).unwrap());
    let forms: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| format!("\u{FEFF}{}", text.replace('\n', "\r\n")).into(),
        |text| text.replace(" = ", "=\t").replace("\": ", "\" :").replace('\n', "  \n\n").into(),
        |text| format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let reports = forms.map(|form| {
        let scratch = Scratch::new();
        scratch.write("ci/rules.toml", form(&config));
        scratch.write("ci/heap-baseline-v1.json", form(&baseline));
        check_in(&scratch, &[shop()], &["--config", "ci/rules.toml"])
    });
    assert_eq!((reports[0].0, rows(&reports[0].1, "rules").len()), (0, 5));
    assert!(reports.iter().all(|report| *report == reports[0]));
    let flags = [
        "--config",
        &frozen("heapscope-v1.toml"),
        "--baseline",
        &frozen("profile-baseline-v1.json"),
    ];
    assert_eq!(rows(&check(&runs("control"), &flags).1, "rules").len(), 4);
}

#[test]
fn nothing_passes_by_accident() {
    let (scratch, dump) = (Scratch::new(), unzstd(&shop()));
    scratch.write("cut.json", &dump[..dump.len() - 30]);
    scratch.write("empty.json", "");
    let (untraced, profile, heap_baseline) =
        (&holders("untraced")[2], &runs("before")[0], frozen("heap-baseline-v1.json"));
    let refusals: [(&[&str], &str); 12] = [
        (&["cut.json", "--max-bytes", "1GB"], "cut short"),
        (&["empty.json", "--max-bytes", "1GB"], "empty"),
        (&[&fixture("profiles/empty.dump"), "--max-share", "5%"], "no samples"),
        (&["--no-leaks"], "required"),
        (&[&shop()], "no rules"),
        (&[&shop(), "--baseline", "gone.json"], "no such baseline"),
        (&[&shop(), "--max-growth", "5%"], "nothing to compare"),
        (&[&shop(), "--max-share", "5%"], "for a profile"),
        (&[untraced, "--no-leaks"], "cannot be judged"),
        (&[untraced, "--site", "program.rb", "--max-bytes", "1MB"], "cannot be judged"),
        (&[profile, "--baseline", &heap_baseline], "not of profiles"),
        (&[profile, "--max-allocations", "5"], "mode: :object"),
    ];
    for (arguments, reason) in refusals {
        scratch.run(&[&["check"], arguments].concat()).assert_refused(reason);
    }
    for (config, reason) in [
        ("\nmax-byte = 5", ":2: unknown key `max-byte`; did you mean `max-bytes`?"),
        ("max-bytes = 200MB", "in quotes"),
        ("max-growth = 5", "with its sign"),
        ("version = 2\nnew = 1", "upgrade"),
        ("[[budget]]\nclass = 'Cart'", "no limit"),
        ("[[accept]]\npattern = '*'", "`reason`"),
        ("[[accept]]\npattern = '*'\nno-leaks = true", "move it above"),
    ] {
        scratch.write("heapscope.toml", config);
        scratch.run(&["check", &shop(), "--no-leaks"]).assert_refused(reason);
    }
    assert_has(
        &run(&["check", &shop(), "--class", "Carts", "--max-objects", "0"]).text(),
        "matches nothing; near: Cart",
    );
}

#[test]
fn a_closed_pipe_keeps_the_verdict() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(
        Scratch::new()
            .command(&["check", &shop(), "--no-leaks"])
            .stdout(writer)
            .status()
            .unwrap()
            .code(),
        Some(1)
    );
}

#[test]
fn junit_and_annotations_keep_names_as_text() {
    let scratch = Scratch::new();
    scratch.write(
        "odd.json",
        unzstd(&shop()).replace("\"name\":\"Pricing\"", "\"name\":\"P<b>%\\n::stop-commands::x\""),
    );
    let output = |format| {
        scratch.run(&[
            "check",
            "odd.json",
            "--no-leaks",
            "--max-objects",
            "1000000",
            "--format",
            format,
        ])
    };
    let (junit, github) = (output("junit"), output("github"));
    assert_eq!((junit.code, github.code), (1, 1));
    ["tests=\"2\"", "failures=\"1\"", "P&lt;b&gt;"]
        .iter()
        .for_each(|part| assert_has(&junit.stdout, part));
    assert!(github.stdout.starts_with("::error file=app/services/pricing.rb,line=6,"));
    assert_eq!(github.stdout.lines().count(), 2);
    assert_has(&github.stdout, "P<b>%25\\n::stop");
}

#[test]
fn the_recipes_in_the_manual_pass_a_healthy_build_and_fail_a_leak() {
    let manual = manual_page("reference/ci.md");
    let recipes = &manual[manual.find("## Recipes").unwrap()..];
    let commands = recipes
        .lines()
        .map(|line| line.trim().trim_start_matches("- ").trim_start_matches("run: "));
    let commands: Vec<&str> = commands
        .filter(|line| line.starts_with("heapscope ") && !line.starts_with("heapscope record"))
        .collect();
    assert!(commands.len() >= 4);
    for (dump, passes) in [(&holders("healthy")[2], true), (&shop(), false)] {
        let scratch = Scratch::new();
        scratch.write("recording", std::fs::read(dump).unwrap());
        for command in &commands {
            if scratch.tool(&["jq", "--version"]).is_some() || !command.contains("jq") {
                let outcome = scratch.shell(&format!("GITHUB_STEP_SUMMARY=summary.md; {command}"));
                assert_eq!(outcome.code, i32::from(!passes), "{command}: {outcome:?}");
            }
        }
    }
}
