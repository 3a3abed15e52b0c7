//! Lines that look like the store of a leak, and must not be named for it, in real Ruby.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

fn start(scratch: &Scratch, flags: &[&str], leak: &str) -> (Running, String) {
    let ruby = ["--", "ruby", &program("innocents.rb"), leak];
    let arguments = [&["record", "-o", "out", "--no-trace"], flags, &ruby].concat();
    let mut running = Running::start(scratch.command(&arguments));
    let process = running.line();
    (running, process)
}

/// The report names the line that the program marks as storing this leak, and no other.
#[track_caller]
fn assert_only_store(report: &Value, leak: &str, is_seen: bool) {
    let source = std::fs::read_to_string(program("innocents.rb")).unwrap();
    let line = 1 + source.lines().position(|it| it.ends_with(&format!("# stores {leak}"))).unwrap();
    let suspects = rows(report, "suspects").iter().chain(rows(report, "undecided"));
    let stores = suspects.flat_map(|it| rows(it, "stores"));
    let mut named = Vec::from_iter(stores.map(|it| (it["line"].as_u64(), it["seen"].as_bool())));
    named.dedup();
    assert_eq!(named, [(Some(line as u64), Some(is_seen))], "{report:#}");
}

fn assert_watch_names_only_the_store(leak: &str) {
    let Some(scratch) = with_ruby(&[]) else { return };
    let (mut running, process) = start(&scratch, &[], leak);
    assert_only_store(&scratch.json(&["watch", &process, "--for", "5s"]), leak, true);
    assert_eq!(running.code(), Some(0));
}

fn assert_source_names_only_the_store(leak: &str) {
    let Some(scratch) = with_ruby(&[]) else { return };
    let (mut running, _) = start(&scratch, &["--every", "1s"], leak);
    wait_until(|| processes(&scratch).first().is_some_and(|it| dumps(it).len() > 3));
    running.code();
    assert_only_store(&scratch.json(&["leaks", "out"]), leak, false);
}

#[test]
fn a_watch_passes_over_keys_that_are_deleted_again() {
    assert_watch_names_only_the_store("flags");
}

#[test]
fn the_source_is_followed_through_getters_and_past_fixed_keys_and_heredocs() {
    assert_source_names_only_the_store("flags");
}

#[test]
fn a_watch_names_only_the_call_that_gives_a_module_its_methods() {
    assert_watch_names_only_the_store("definitions");
}

#[test]
fn a_defining_call_on_another_receiver_is_not_read_as_a_store() {
    assert_source_names_only_the_store("definitions");
}
