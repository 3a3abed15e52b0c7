//! The rules that all commands share.

use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::*;

fn dump_of(objects: usize) -> String {
    (1..=objects)
        .map(|n| {
            format!("{{\"address\":\"{:#x}\", \"type\":\"OBJECT\", \"memsize\":40}}\n", 40 * n)
        })
        .collect()
}

#[test]
fn a_missing_dump_is_the_pipe_then_the_last_named_then_dump_json() {
    let scratch = Scratch::new();
    scratch.run(&["generations"]).assert_refused("name one after the command");
    scratch.write("dump.json", dump_of(1));
    scratch.write("named.json", dump_of(2));
    assert_eq!(scratch.json(&["generations"])["objects"], 1);
    scratch.run(&["top", "named.json"]).text();
    assert_eq!(scratch.json(&["generations"])["objects"], 2);
    assert_eq!(scratch.pipe(&["generations", "--format", "json"], dump_of(3)).json()["objects"], 3);
    assert_eq!(scratch.pipe(&["generations", "--format", "json"], "").json()["objects"], 2);
    std::fs::remove_file(scratch.path("named.json")).unwrap();
    assert_eq!(scratch.json(&["generations"])["objects"], 1);
}

#[test]
fn the_last_named_dump_belongs_to_its_directory() {
    let scratch = Scratch::new();
    scratch.write("other/readme", "");
    scratch.run(&["generations", &shop()]).text();
    let elsewhere =
        scratch.command(&["generations"]).current_dir(scratch.path("other")).output().unwrap();
    Outcome::from(elsewhere).assert_refused("no dump to read");
}

#[test]
fn a_state_directory_that_cannot_be_written_goes_unmentioned() {
    let scratch = Scratch::new();
    scratch.write("state", "a file in the way");
    let outcome = scratch.run(&["generations", &shop()]);
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn a_pipe_that_stays_open_and_silent_does_not_hang_the_command() {
    let scratch = Scratch::new();
    scratch.write("dump.json", dump_of(1));
    let mut child = scratch
        .command(&["generations"])
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let _kept_open = child.stdin.take();
    assert_has(&Outcome::from(child.wait_with_output().unwrap()).stderr, "reading ./dump.json");
}

#[test]
fn damage_is_reported_once_with_line_numbers_and_is_fatal_only_when_strict() {
    let scratch = Scratch::new();
    scratch.write("dump.json", format!("booting\n{}a\nb\nc\n{{\"address\":\"0x1", dump_of(2)));
    let outcome = scratch.run(&["top", "dump.json", "--by", "type"]);
    assert_eq!((outcome.code, outcome.stderr.lines().count()), (0, 1));
    assert_has(
        &outcome.stderr,
        "skipped 5 unreadable lines (line 1, 4, 5, …); the data is cut short",
    );
    scratch.run(&["top", "dump.json", "--strict"]).assert_refused("skipped 5");
}

#[test]
fn output_never_replaces_the_input_under_any_name() {
    let scratch = Scratch::new();
    scratch.write("dump.json", dump_of(1));
    std::os::unix::fs::symlink("dump.json", scratch.path("link")).unwrap();
    std::fs::hard_link(scratch.path("dump.json"), scratch.path("twin")).unwrap();
    for name in ["./dump.json", "link", "twin"] {
        scratch.run(&["top", "dump.json", "-o", name]).assert_refused("would overwrite the input");
    }
    let redirected = scratch
        .command(&["flame", "-", "-o", "dump.json"])
        .stdin(std::fs::File::open(scratch.path("dump.json")).unwrap())
        .output();
    Outcome::from(redirected.unwrap()).assert_refused("would overwrite the input");
    assert_eq!(scratch.read("dump.json"), dump_of(1));
}

#[test]
fn a_failed_run_leaves_the_old_output_and_a_good_one_follows_the_extension() {
    let scratch = Scratch::new();
    scratch.write("out.csv", "old");
    scratch.pipe(&["top", "-", "-o", "out.csv"], "no dump").assert_refused("no heap dump record");
    assert_eq!(scratch.read("out.csv"), "old");
    assert_eq!(
        scratch.pipe(&["top", "-", "--by", "type", "-o", "out.csv"], dump_of(30)).text(),
        ""
    );
    assert_eq!(scratch.read("out.csv"), "bytes,objects,type\n1200,30,OBJECT\n");
    scratch.run(&["top", &shop(), "-o", "nowhere/out.txt"]).assert_refused("cannot write");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome =
        Outcome::from(Scratch::new().command(&["top", &shop()]).stdout(writer).output().unwrap());
    assert_eq!((outcome.code, outcome.stderr.as_str()), (0, ""));
}

#[test]
fn the_thread_count_changes_no_byte() {
    let commands = [
        &["top", "--by", "string", "--format", "json"][..],
        &["top", "--by", "class"],
        &["flame"],
        &["leaks", "--gen", "5.."],
    ];
    for command in commands {
        let with = |threads| run(&[command, &[&shop(), "--threads", threads]].concat()).text();
        assert_eq!(with("1"), with("5"), "{command:?}");
    }
}

#[test]
fn text_from_the_input_stays_text_in_every_format() {
    let file = "=cmd|\x1B[2J\u{9B}\u{202E}<script>[a](b)\n::error::x.rb";
    let dump = format!(
        "{{\"address\":\"0x28\", \"type\":\"OBJECT\", \"file\":\"{file}\", \"line\":1, \"generation\":1, \"memsize\":40}}"
    );
    let output = |command, format| {
        Scratch::new().pipe(&[command, "-", "--format", format], dump.clone()).text()
    };
    for (command, format) in [
        ("top", "text"),
        ("top", "csv"),
        ("top", "markdown"),
        ("top", "json"),
        ("flame", "svg"),
        ("flame", "folded"),
    ] {
        let text = output(command, format);
        assert!(
            !text.contains(['\x1B', '\u{9B}', '\u{202E}']) && !text.contains("\n::error"),
            "{format}: {text}"
        );
    }
    assert_has(&output("top", "csv"), ",'=cmd");
    assert_has(&output("top", "markdown"), r"=cmd\|\\e\[2J\\u009B\\u202E&lt;script&gt;\[a\](b)");
    assert_has(&output("flame", "svg"), "&lt;script&gt;");
    assert_eq!(
        serde_json::from_str::<serde_json::Value>(&output("top", "json")).unwrap()["rows"][0]["file"],
        file
    );
}

#[test]
fn every_command_has_an_example_a_completion_and_a_place_in_the_man_page() {
    let (help, completions, man) =
        (run(&["--help"]).text(), run(&["completions", "bash"]).text(), run(&["man"]).text());
    let listed = help.lines().take_while(|line| *line != "Options:");
    let names = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = Vec::from_iter(names.filter(|&name| name != "help"));
    assert!(commands.len() > 15);
    for command in commands {
        assert_has(&run(&[command, "--help"]).text(), &format!("\n  heapscope {command} "));
        assert_has(&completions, command);
        assert_has(&man, &format!("HEAPSCOPE {}", command.to_uppercase()));
    }
}

#[test]
fn a_write_that_fails_leaves_the_old_file_and_no_draft() {
    let scratch = Scratch::new();
    scratch.write("out/copy.json", "old");
    scratch
        .shell(&format!("ulimit -f 100; heapscope redact {} -o out/copy.json", shop()))
        .assert_refused("cannot write");
    assert_eq!(
        (
            scratch.read("out/copy.json").as_str(),
            std::fs::read_dir(scratch.path("out")).unwrap().count()
        ),
        ("old", 1)
    );
}

#[test]
fn ctrl_c_leaves_the_old_file_and_no_draft() {
    let scratch = Scratch::new();
    scratch.write("out/copy.json", "old");
    let files = || std::fs::read_dir(scratch.path("out")).unwrap().count();
    let mut command = scratch.command(&["redact", "-", "-o", "out/copy.json"]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    stdin.write_all(dump_of(100_000).as_bytes()).unwrap();
    wait_until(|| files() == 2);
    scratch.shell(&format!("kill -s INT {}", child.id())).text();
    assert_eq!(child.wait().unwrap().signal(), Some(2));
    assert_eq!((scratch.read("out/copy.json").as_str(), files()), ("old", 1));
}

#[cfg(not(feature = "sql"))]
#[test]
fn without_polars_its_commands_say_how_to_get_them() {
    run(&["query", &shop(), "select 1"]).assert_refused("--features sql");
    run(&["export", &shop(), "--format", "parquet", "-o", "fleet"])
        .assert_refused("--features sql");
}

#[test]
fn an_extension_that_is_no_format_gets_a_warning_and_the_usual_content() {
    let scratch = Scratch::new();
    let said = |command, name| scratch.run(&[command, &shop(), "-o", name]).stderr;
    assert_has(&said("flame", "heap.png"), "heap.png will have SVG");
    assert_has(&scratch.read("heap.png"), "<svg");
    assert_has(&said("top", "top.html"), "--format chooses among text, json, csv, markdown");
    assert_eq!([said("top", "top.txt"), said("top", "top"), said("report", "r.HTML")], [""; 3]);
}

#[test]
fn by_groups_and_sort_measures_in_flame_as_in_top_and_the_old_spellings_work() {
    let flame =
        |flags: &[&str]| run(&[&["flame", &shop(), "--format", "folded"], flags].concat()).text();
    assert_eq!(flame(&["--by", "holder"]), flame(&["--retained"]));
    assert_eq!(flame(&["--by", "site", "--sort", "objects"]), flame(&["--by", "objects"]));
    assert_ne!(flame(&["--by", "objects"]), flame(&["--by", "bytes"]));
}

#[test]
fn a_wide_table_of_sites_takes_two_lines_in_a_pipe_and_loses_nothing() {
    let (scratch, long) = (Scratch::new(), "deep/".repeat(12));
    scratch.write(
        "dump.json",
        unzstd(&shop()).replace("/app/services/", &format!("/app/services/{long}")),
    );
    let text = scratch.run(&["leaks", "dump.json", "--gen", "18"]).text();
    let table = text.split("Held by").next().unwrap();
    assert!(table.lines().all(|line| line.chars().count() <= 120), "{text}");
    assert_has(table, &format!("{long}pricing.rb:10\n"));
    assert_has(table, "String; in join; held by Hash in Pricing");
}
