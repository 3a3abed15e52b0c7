//! Requests, jobs and tests: how they are named and counted, and what is charged to each.

use crate::ruby::*;
use crate::support::*;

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

fn names_of_requests(paths: &str) -> Option<Vec<(String, u64)>> {
    let code = format!(
        "{PUMA}; LineItem = Class.new; ROUTES = ['/hungry']
        {paths:?}.tr('|', '/').split.each {{ |path| serve(->(_) {{}}, path, 'QUERY_STRING' => 'token=hush') }}"
    );
    let scratch = with_ruby(&[])?;
    let units = work_of(&scratch, &code);
    let saved = std::fs::read_to_string(processes(&scratch)[0].join("work.json")).unwrap();
    assert!(!saved.contains("hush"));
    Some(units)
}

#[test]
fn requests_are_named_without_their_ids_or_parameters() {
    let paths = "|orders|17 |orders|3f2504e0-4f89-11d3-9a0c-0305e82c3301 |about |hungry |hungry |api|v2|line_items.json";
    let Some(units) = names_of_requests(paths) else { return };
    let expected = [
        ("GET /about", 1),
        ("GET /api/v2/line_items.json", 1),
        ("GET /hungry", 2),
        ("GET /orders/:id", 2),
    ];
    assert_eq!(units, expected.map(|(name, runs)| (name.to_owned(), runs)));
}

#[test]
fn no_token_and_no_name_in_a_path_becomes_part_of_a_route() {
    let paths = "|reset|qwhzkxmvbtplrnsd |users|alice_smith |users|james|edit |alice |alice |qwhzkxmv |files|cv.smith ";
    let Some(units) = names_of_requests(&paths.repeat(3)) else { return };
    let names = Vec::from_iter(units.iter().map(|it| it.0.as_str()));
    let expected = ["/:id", "/files/:id", "/reset/:id", "/users/:id", "/users/:id/edit"];
    assert_eq!(names, expected.map(|path| format!("GET {path}")));
}

/// Each run of the hungry unit makes 30,000 objects, and the unit that waits beside it next to none.
fn assert_hungry_is_charged(scratch: &Scratch, [hungry, waiting]: [&str; 2], runs: u64) {
    let [hungry, waiting] = [hungry, waiting].map(|name| unit_of_work(scratch, name));
    assert_eq!([&hungry["runs"], &waiting["runs"]], [runs, runs]);
    let [many, few] = [&hungry, &waiting].map(|it| it["objects"].as_u64().unwrap());
    assert!(many > 20_000 * runs && 5 * few < many, "{hungry} {waiting}");
}

#[test]
fn requests_that_overlap_in_fibers_are_each_counted_and_charged() {
    let Some(scratch) = with_ruby(&["active_support"]) else { return };
    // Each waits while the other begins, so neither the first nor the last to begin is the one that runs.
    let code = format!(
        "require 'fiber' if RUBY_VERSION < '3.1'; require 'active_support'; require 'active_support/notifications'; {WAITS}; sampled 2
        ActiveSupport::IsolatedExecutionState.isolation_level = :fiber if defined?(ActiveSupport::IsolatedExecutionState)
        def request(name, &work)
          Fiber.new {{ ActiveSupport::Notifications.instrument('process_action.action_controller', controller: name, action: 'show', &work) }}
        end
        100.times do |turn|
          both = [request('Slow') {{ 2.times {{ Fiber.yield }} }}, request('Hungry') {{ Fiber.yield; Array.new(30_000) {{ Object.new }}; Fiber.yield }}]
          3.times {{ both.rotate(turn).each(&:resume) }}
        end"
    );
    recorded(&scratch, &["--no-trace"], &code).text();
    assert_hungry_is_charged(&scratch, ["Hungry#show", "Slow#show"], 100);
}

#[test]
fn jobs_on_threads_are_charged_whether_or_not_those_share_a_native_one() {
    let code = format!(
        "module Sidekiq; class Processor; def execute_job(job, _); job.perform; end; end; end; {WAITS}; sampled 2
        class Hungry; def perform; sleep 0.002; Array.new(30_000) {{ Object.new }}; end; end
        class Waiting; def perform; sleep 0.01; end; end
        run = ->(type) {{ Thread.new {{ 25.times {{ Sidekiq::Processor.new.execute_job(type.new, []) }} }} }}
        [Hungry, Waiting].cycle(4).map(&run).each(&:join)"
    );
    for are_shared in ["0", "1"] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let mut command =
            scratch.command(&["record", "-o", "out", "--no-trace", "--", "ruby", "-e", &code]);
        command.env("RUBY_MN_THREADS", are_shared);
        outcome_of(command).text();
        assert_hungry_is_charged(&scratch, ["Hungry", "Waiting"], 100);
    }
}

/// The first test runs at once, with no time for the agent's thread to look.
#[test]
fn jobs_and_tests_are_named() {
    let jobs = "require 'active_job'; require 'sidekiq'; require 'sidekiq/processor'
        ActiveJob::Base.logger = nil
        class MailJob < ActiveJob::Base; def perform; end; end
        class SyncJob; include Sidekiq::Worker; def perform(id); end; end
        require 'English'; 2.times { MailJob.perform_now }
        3.times { Sidekiq::Processor.allocate.send(:execute_job, SyncJob.new, [1]) }";
    if let Some(scratch) = with_ruby(&["active_job", "sidekiq"]) {
        assert_eq!(work_of(&scratch, jobs), [("MailJob".to_owned(), 2), ("SyncJob".to_owned(), 3)]);
    }
    let tests = "require 'minitest/autorun'; class CartTest < Minitest::Test; def test_total; assert true; end; end";
    if let Some(scratch) = with_ruby(&["minitest"]) {
        assert_eq!(work_of(&scratch, tests), [("CartTest#test_total".to_owned(), 1)]);
    }
    let examples = "require 'rspec/autorun'; RSpec.describe('Cart') { it('adds') { } }";
    if let Some(scratch) = with_ruby(&["rspec/core"]) {
        assert_eq!(work_of(&scratch, examples), [("-e:1".to_owned(), 1)]);
    }
}
