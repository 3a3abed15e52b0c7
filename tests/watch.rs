//! The line that stores a leak, and the work during which it does, in real Ruby.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

/// The number of the line of `stores.rb` that ends in this remark.
fn line_of(remark: &str) -> usize {
    let source = std::fs::read_to_string(program("stores.rb")).unwrap();
    1 + source.lines().position(|line| line.ends_with(&format!("# {remark}"))).unwrap()
}

fn start(scratch: &Scratch, flags: &[&str], holders: &[&str]) -> (Running, String) {
    let ruby = ["--", "ruby", &program("stores.rb")];
    let arguments = [&["record", "-o", "out", "--no-trace"], flags, &ruby, holders].concat();
    let mut running = Running::start(scratch.command(&arguments));
    let process = running.line();
    (running, process)
}

fn first_stores(report: &Value) -> Vec<&Value> {
    let suspects = rows(report, "suspects").iter().chain(rows(report, "undecided"));
    suspects.filter_map(|it| rows(it, "stores").first()).collect()
}

#[track_caller]
fn assert_seen(report: &Value, holder: &str) {
    let line = line_of(&format!("stores {holder}"));
    let store = first_stores(report).into_iter().find(|it| it["line"] == line);
    let store = store.unwrap_or_else(|| panic!("no store for {holder} in {report:#}"));
    assert_eq!(store["seen"], true, "{holder}");
    assert!(rows(store, "backtrace").iter().any(|it| it["line"] == line_of("calls")), "{store}");
}

fn has_samples(scratch: &Scratch) -> bool {
    let watches = processes(scratch).into_iter().map(|it| it.join("watches.json"));
    watches.filter_map(|it| std::fs::read_to_string(it).ok()).any(|it| it.contains("backtrace"))
}

#[test]
fn a_watch_sees_the_store_into_each_kind_of_holder() {
    for holders in [["array", "table", "set", "queue"], ["string", "memo", "local", "replaced"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let (mut running, process) = start(&scratch, &[], &holders);
        let report = scratch.json(&["watch", &process, "--for", "5s"]);
        holders.iter().for_each(|holder| assert_seen(&report, holder));
        assert_eq!(running.code(), Some(0));
    }
}

#[test]
fn the_recorder_watches_unasked_and_every_command_names_that_line() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let (mut running, _) = start(&scratch, &["--watch", "--every", "1s"], &["array"]);
    wait_until(|| has_samples(&scratch) && dumps(&processes(&scratch)[0]).len() > 3);
    running.code();
    assert_seen(&scratch.json(&["leaks", "out"]), "array");
    let place = format!("stores.rb:{}", line_of("stores array"));
    for command in ["leaks", "diagnose", "report"] {
        assert_has(&scratch.run(&[command, "out"]).text(), &place);
    }
    let annotation = scratch.run(&["check", "out", "--no-leaks", "--format", "github"]).stdout;
    assert_has(&annotation, &format!("line={}", line_of("stores array")));
}

#[test]
fn without_a_watch_the_line_is_read_from_the_source() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let (mut running, _) = start(&scratch, &["--every", "1s"], &["table"]);
    wait_until(|| processes(&scratch).first().is_some_and(|it| dumps(it).len() > 3));
    running.code();
    let report = scratch.json(&["leaks", "out"]);
    let store = first_stores(&report)[0];
    assert_eq!((&store["line"], &store["seen"]), (&line_of("stores table").into(), &false.into()));
}

#[test]
fn blocks_that_ran_at_exit_do_not_clear_their_leak() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let (mut running, _) = start(&scratch, &["--every", "1s"], &["farewell"]);
    wait_until(|| processes(&scratch).first().is_some_and(|it| dumps(it).len() > 3));
    running.code();
    assert_eq!(scratch.json(&["leaks", "out"])["verdict"], "leak");
}

#[test]
fn a_watch_changes_no_object_and_leaves_no_hook() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "require 'io/wait'; LIST = []; def keep(text); LIST << text; end; puts $$
        until $stdin.wait_readable(0.005)
          keep('x' * 500); Array.new(300) { 'garbage' * 3 }
          exit 3 if Marshal.dump(LIST.first(1)).empty? || LIST.singleton_methods.any? || LIST.frozen?
        end
        exit ObjectSpace.each_object(TracePoint).count(&:enabled?) > 1 ? 4 : 0";
    scratch.write("keep.rb", format!("$stdout.sync = true; {code}"));
    let arguments = ["record", "-o", "out", "--no-trace", "--", "ruby", "keep.rb"];
    let mut running = Running::start(scratch.command(&arguments));
    let report = scratch.json(&["watch", &running.line(), "--for", "3s"]);
    assert_eq!(first_stores(&report)[0]["seen"], true);
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_process_that_is_not_recorded_is_left_alone() {
    let process = std::process::id().to_string();
    run(&["watch", &process]).assert_refused("not under `heapscope record`");
}

#[test]
fn a_watch_keeps_nothing_alive() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // Like a query cache, the holder is under a key that cannot be looked up again, and is then dropped.
    let code = "require 'io/wait'; $stdout.sync = true; Row = Struct.new(:text); CACHES = { 'sql' => [] }; puts $$
        def keep
          CACHES['sql'] << Row.new('x' * 500)
        end
        def is_watched; ObjectSpace.each_object(TracePoint).count(&:enabled?) > 1; end
        Thread.new do
          (keep; Array.new(300) { 'garbage' * 3 }; sleep 0.005) until is_watched
          CACHES.clear
        end.join
        rows = Array.new(20) { sleep 0.02; GC.start; ObjectSpace.each_object(Row).count }
        puts [is_watched, rows.min].inspect";
    scratch.write("cache.rb", code);
    let arguments = ["record", "-o", "out", "--no-trace", "--", "ruby", "cache.rb"];
    let mut running = Running::start(scratch.command(&arguments));
    scratch.run(&["watch", &running.line(), "--for", "10s"]);
    assert_eq!(running.line(), "[true, 0]");
    assert_eq!(running.code(), Some(0));
}
