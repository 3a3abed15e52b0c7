//! `heapscope profile`, with real Ruby and stackprof.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

fn slow_line() -> String {
    let source = std::fs::read_to_string(program("slow_shop.rb")).unwrap();
    let number = 1 + source.lines().position(|line| line.ends_with("# slow")).unwrap();
    format!("slow_shop.rb:{number}")
}

#[track_caller]
fn assert_slow_line_leads(summary: &Value) {
    assert_has(summary["app"][0]["name"].as_str().unwrap(), &slow_line());
}

fn serve(scratch: &Scratch, words: &[&str]) -> (Running, String) {
    let record = ["record", "-o", "out", "--no-trace", "--", "ruby", &program("slow_shop.rb")];
    let mut running = Running::start(scratch.command(&[&record, words].concat()));
    let process = running.line();
    (running, process)
}

#[test]
fn a_command_is_profiled_and_summary_leads_with_its_slowest_line() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    for mode in ["wall", "cpu"] {
        scratch.run(&["profile", "--mode", mode, "--", "ruby", &program("slow_shop.rb")]).text();
        let summary = scratch.json(&["summary"]);
        assert_eq!(summary["mode"], mode);
        assert!(summary["ms_per_sample"].as_f64().unwrap() >= 0.5);
        assert_slow_line_leads(&summary);
    }
    let report = "StackProf::Report.new(JSON.parse(File.read('profile.json'), symbolize_names: true)).print_text";
    let text = scratch.tool(&["ruby", "-rstackprof", "-rjson", "-e", report]).unwrap();
    assert_has(&text, &format!("Samples: {} ", scratch.json(&["summary"])["samples"]));
}

#[test]
fn object_mode_counts_what_ruby_allocated() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    let code = "def make; 50_000.times { Object.new }; end; make";
    scratch
        .run(&["profile", "--mode", "object", "--interval", "100", "--", "ruby", "-e", code])
        .text();
    let total = row(&scratch.json(&["top"]), "Object#make")["total"].as_u64().unwrap();
    assert!((499..=502).contains(&total), "{total}");
}

#[test]
fn a_recorded_process_is_profiled_and_gets_its_signal_back() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    let (mut running, process) = serve(&scratch, &["serve"]);
    scratch.run(&["profile", &process, "--for", "1s"]).text();
    assert_slow_line_leads(&scratch.json(&["summary", "profile.json"]));
    assert_eq!(running.code(), Some(0));
}

#[test]
fn work_on_a_servers_threads_is_seen_and_not_its_waiting_main_thread() {
    let Some(scratch) = with_ruby(&["stackprof", "active_job"]) else { return };
    let (mut running, process) = serve(&scratch, &["serve", "jobs", "threads"]);
    scratch.run(&["profile", &process, "--for", "2s"]).text();
    let top = scratch.json(&["top"]);
    let checkout = row(&top, "Shop.checkout")["total"].as_u64().unwrap();
    assert!(10 * checkout > top["samples"].as_u64().unwrap(), "{top}");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn only_one_job_is_profiled_and_a_wrong_name_gets_the_right_ones() {
    let Some(scratch) = with_ruby(&["stackprof", "active_job"]) else { return };
    let (mut running, process) = serve(&scratch, &["serve", "jobs"]);
    let profile = |only| scratch.run(&["profile", &process, "--for", "2s", "--only", only]);
    profile("Checkout*").text();
    let methods = scratch.run(&["top", "--sort", "total", "--limit", "0"]).text();
    assert!(methods.contains("Shop.checkout") && !methods.contains("Shop.browse"), "{methods}");
    profile("Basket").assert_refused("BrowseJob");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn forks_exec_and_the_programs_own_handler_are_unharmed() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    let code = r#"
        def parent; 3_000_000.times {}; end
        def child; 3_000_000.times {}; end
        parent
        Process.wait(fork { child })
        exec "sh", "-c", "sleep 0.2; exit 7""#;
    assert_eq!(scratch.run(&["profile", "--", "ruby", "-e", code]).code, 7);
    let top = scratch.json(&["top"]);
    let [parent, child] =
        ["Object#parent", "Object#child"].map(|it| row(&top, it)["total"].clone());
    assert!(parent.as_u64() > Some(0) && child.as_u64() > Some(0));

    let code = "calls = 0; trap('ALRM') { calls += 1 }; sleep 0.3; print calls";
    let outcome = scratch.run(&["profile", "--", "ruby", "-e", code]);
    assert_eq!(outcome.stdout, "0");
    assert_has(&outcome.stderr, "handle signal ALRM itself");
}

#[test]
fn without_a_profiler_it_says_what_to_add() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let bare = scratch.run(&["profile", "--", "ruby", "--disable-gems", "-e", "0"]);
    bare.assert_refused("gem \"stackprof\"");
    scratch.run(&["profile", &std::process::id().to_string()]).assert_refused("heapscope record");
}

#[test]
fn every_test_of_a_short_suite_is_profiled() {
    let Some(scratch) = with_ruby(&["stackprof", "minitest"]) else { return };
    let code = "require 'minitest/autorun'
        class T < Minitest::Test; 3.times { |n| define_method(%(test_#{n})) { assert Array.new(10_000) { Object.new } } }; end";
    let profile = [
        "profile",
        "--mode",
        "object",
        "--interval",
        "1",
        "--only",
        "T#*",
        "--",
        "ruby",
        "-e",
        code,
    ];
    assert_has(&scratch.run(&profile).stderr, "of 3 requests or jobs");
    assert!(scratch.json(&["top"])["samples"].as_u64() > Some(30_000));
}

#[cfg(target_os = "linux")]
#[test]
fn a_signal_that_c_code_handles_is_left_to_it() {
    let Some(scratch) = with_ruby(&["stackprof", "fiddle"]) else { return };
    let code = "require 'fiddle'; libc = Fiddle::Handle::DEFAULT
        signal = Fiddle::Function.new(libc['signal'], [Fiddle::TYPE_INT, Fiddle::TYPE_VOIDP], Fiddle::TYPE_VOIDP)
        numbers = Signal.list.values_at('PROF', 'ALRM').each { |number| signal.call(number, libc['getpid']) }
        puts $$; gets; p numbers.map { |number| signal.call(number, 0).to_i == libc['getpid'] }";
    let mut running = record(&scratch, &["--no-trace"], code);
    let process = running.line();
    for (mode, signal) in [("cpu", "SIGPROF"), ("wall", "SIGALRM")] {
        scratch.run(&["profile", &process, "--mode", mode, "--for", "1s"]).assert_refused(signal);
    }
    drop(running.0.stdin.take());
    assert_eq!(running.line(), "[true, true]");
}

#[test]
fn a_profile_ends_when_its_command_is_killed() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    let code = "puts $$; is_on = -> { !!(defined?(StackProf.running?) && StackProf.running?) }
        [true, false].each { |wanted| sleep 0.01 until is_on.call == wanted; puts wanted }
        20_000.times { |n| n * n } until IO.select([$stdin], nil, nil, 0)";
    let mut running = record(&scratch, &["--no-trace"], code);
    let process = running.line();
    let first = Running::start(scratch.command(&["profile", &process, "--for", "1h"]));
    assert_eq!(running.line(), "true");
    drop(first);
    assert_eq!(running.line(), "false");
    scratch.run(&["profile", &process, "--for", "1s"]).text();
    assert_eq!(running.code(), Some(0));
}

#[test]
fn the_workers_are_named_when_their_master_is_profiled() {
    let Some(scratch) = with_ruby(&["stackprof"]) else { return };
    let code =
        format!("{WAITS}; Process.wait(fork {{ sampled(1); puts Process.ppid, $$; $stdin.read }})");
    let mut running = record(&scratch, &["--no-trace"], &code);
    let (master, worker) = (running.line(), running.line());
    let outcome = scratch.run(&["profile", &master, "--for", "100ms"]);
    assert_has(&outcome.stderr, &format!("give one of their ids: {worker}\n"));
    assert_eq!(running.code(), Some(0));
}
