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

/// Each name with how often it ran.
fn work_of(scratch: &Scratch, code: &str) -> Vec<(String, u64)> {
    recorded(scratch, &["--no-trace"], code).text();
    let report = scratch.json(&["diagnose", "out"]);
    let units = rows(&report["processes"][0], "work").iter();
    let mut units = Vec::from_iter(
        units.map(|it| (it["name"].as_str().unwrap().to_owned(), it["count"].as_u64().unwrap())),
    );
    units.sort();
    units
}

#[test]
fn requests_are_named_without_their_ids_or_parameters() {
    let Some(scratch) = with_ruby(&["puma/configuration"]) else { return };
    let code = "require 'puma'; require 'puma/configuration'; sleep 0.5
        app = Puma::Configuration::ConfigMiddleware.new(nil, ->(_) { [200, {}, []] })
        %w[/orders/17 /orders/18 /orders/3f2504e0-4f89-11d3-9a0c-0305e82c3301 /about].each do |path|
          app.call({ 'REQUEST_METHOD' => 'GET', 'PATH_INFO' => path, 'QUERY_STRING' => 'token=hush' })
        end";
    let expected = [("GET /about".to_owned(), 1), ("GET /orders/:id".to_owned(), 3)];
    assert_eq!(work_of(&scratch, code), expected);
    let saved = std::fs::read_to_string(processes(&scratch)[0].join("work.json")).unwrap();
    assert!(!saved.contains("hush"));
}

#[test]
fn jobs_and_tests_are_named() {
    let jobs = "require 'active_job'; require 'sidekiq'; require 'sidekiq/processor'
        ActiveJob::Base.logger = nil
        class MailJob < ActiveJob::Base; def perform; end; end
        class SyncJob; include Sidekiq::Worker; def perform(id); end; end
        sleep 0.5; 2.times { MailJob.perform_now }
        3.times { Sidekiq::Processor.allocate.send(:execute_job, SyncJob.new, [1]) }";
    if let Some(scratch) = with_ruby(&["active_job", "sidekiq"]) {
        assert_eq!(work_of(&scratch, jobs), [("MailJob".to_owned(), 2), ("SyncJob".to_owned(), 3)]);
    }
    let tests = "require 'minitest/autorun'; class CartTest < Minitest::Test; def test_total; assert true; end; end; sleep 0.5";
    if let Some(scratch) = with_ruby(&["minitest"]) {
        assert_eq!(work_of(&scratch, tests), [("CartTest#test_total".to_owned(), 1)]);
    }
    let examples = "require 'rspec/autorun'; RSpec.describe('Cart') { it('adds') { } }; sleep 0.5";
    if let Some(scratch) = with_ruby(&["rspec/core"]) {
        assert_eq!(work_of(&scratch, examples), [("-e:1".to_owned(), 1)]);
    }
}
