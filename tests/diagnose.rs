//! Real programs that are big for a known reason.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

/// Defines `busy(seconds)`, which makes garbage for that long and calls its block in each round.
const BUSY: &str = "def busy(seconds); (seconds * 100).round.times { Array.new(1_000) { 'garbage' * 3 }; yield if block_given?; sleep 0.01 }; end";

fn diagnosed(scratch: &Scratch, flags: &[&str], code: &str) -> Value {
    scratch.write("app.rb", format!("{BUSY}\n{code}\n"));
    scratch.run(&[&["record", "-o", "out"], flags, &["--", "ruby", "-W0", "app.rb"]].concat());
    let report = scratch.json(&["diagnose", "out"]);
    for process in rows(&report, "processes") {
        assert_eq!(sum(rows(process, "parts"), "bytes"), process["last_rss_bytes"]);
    }
    report
}

fn part(process: &Value, kind: &str) -> u64 {
    sum(rows(process, "parts").iter().filter(|it| it["kind"] == kind), "bytes")
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn c_memory_is_told_from_fragments() {
    let Some(scratch) = with_ruby(&["fiddle"]) else { return };
    let code =
        "require 'fiddle'; busy(4) { Fiddle::Pointer.malloc(250_000)[0, 250_000] = 'n' * 250_000 }";
    let process = &diagnosed(&scratch, &["--no-trace"], code)["processes"][0];
    assert_eq!(process["diagnosis"], "native", "{process:#}");
    assert!(part(process, "native").abs_diff(400 * 250_000) < 15_000_000, "{process:#}");
    assert_has(process["advice"][0].as_str().unwrap(), "fiddle.so");
    if process["allocator"] != "glibc" {
        // jemalloc gives back what the threads below have freed.
        return;
    }

    // Each thread adds less than a step, so the answer does not depend on how evenly they follow.
    let code = "pins = []
        14.times { thread = Thread.new { rows = Array.new(4_000) { 'f' * 2_500 }; pins << rows.last; rows.clear; sleep }
          Thread.pass until thread.stop?; busy(0.3); GC.start }
        busy(0.6)";
    let process = &diagnosed(&Scratch::new(), &["--no-trace"], code)["processes"][0];
    assert_eq!(process["diagnosis"], "fragmentation", "{process:#}");
    assert!(part(process, "malloc_free") > 100_000_000, "{process:#}");
    assert_has(process["advice"][0].as_str().unwrap(), "MALLOC_ARENA_MAX=2");
}

/// The program does not load Fiddle itself, so the agent must.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn glibcs_malloc_is_asked_on_every_ruby() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "KEPT = Array.new(50_000) { 'x' * 2000 }";
    let mut command =
        scratch.command(&["record", "-o", "out", "--no-trace", "--", "ruby", "-e", code]);
    command.env_remove("LD_PRELOAD");
    outcome_of(command).text();
    let account = std::fs::read(processes(&scratch)[0].join("account.json")).unwrap();
    let account: Value = serde_json::from_slice(&account).unwrap();
    assert!(account["malloc_bytes"].as_u64() > Some(100_000_000), "{account}");
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn a_c_leak_and_a_small_leak_of_objects_are_both_listed() {
    let Some(scratch) = with_ruby(&["fiddle"]) else { return };
    let code = format!(
        "require 'fiddle'; {WAITS}; SEEN = []; sampled 1
        5.times {{ busy(0.5) {{ Fiddle::Pointer.malloc(500_000)[0, 500_000] = 'n' * 500_000; SEEN << 's' * 9_000 }}; dumped 1 }}"
    );
    let process = &diagnosed(&scratch, &["--no-trace", "--every", "1s"], &code)["processes"][0];
    let causes = rows(process, "causes");
    assert_eq!(causes[0]["kind"], "native", "{process:#}");
    assert!(causes.iter().any(|it| it["kind"] == "leak" && it["line"] == 3), "{process:#}");
}

#[test]
fn yjits_memory_is_a_part_of_its_own() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "300.times { |n| eval(\"def m#{n}(x); x + #{n}; end\"); 200.times { send(\"m#{n}\", n) } }
        File.write('jit', defined?(RubyVM::YJIT) && RUBY_VERSION >= '3.2' && RubyVM::YJIT.runtime_stats&.fetch(:code_region_size) || 0)";
    let process = &diagnosed(&scratch, &["--no-trace"], code)["processes"][0];
    let code_bytes: u64 = std::fs::read_to_string(scratch.path("jit")).unwrap().parse().unwrap();
    assert_eq!(part(process, "jit") > 0, code_bytes > 0, "{process:#}");
    assert!(part(process, "jit") >= code_bytes, "{process:#}");
}

#[test]
fn what_recording_costs_is_not_blamed_on_the_program() {
    for flags in [&[][..], &["--no-trace", "--watch"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let report = diagnosed(&scratch, flags, "TABLE = Array.new(100_000, &:to_s); busy(8)");
        assert_eq!(report["diagnosis"], "healthy", "{report:#}");
    }
}

#[cfg(target_os = "linux")]
#[test]
fn bloat_is_charged_to_its_request_and_line() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // However fast the machine is, the export goes on in its line until the agent has looked.
    let code = format!(
        "{WAITS}; {PUMA}
        def export
          rows = Array.new(400_000) {{ |id| id.to_s * 60 }}; Thread.new {{ sampled 3; $seen = true }}; nil until $seen
          $last = rows.last
        end
        def get(path); serve(->(_) {{ export if path == '/export' }}, path); end
        busy(4) {{ get '/' }}; get '/export'; busy(4) {{ get '/' }}"
    );
    let process = &diagnosed(&scratch, &["--no-trace"], &code)["processes"][0];
    assert_eq!(process["diagnosis"], "bloat", "{process:#}");
    assert_eq!(process["work"][0]["name"], "GET /export");
    let step = &process["steps"][0];
    assert_eq!((&step["work"], &step["line"]), (&"GET /export".into(), &4.into()));
}

#[cfg(target_os = "linux")]
#[test]
fn a_process_is_dumped_while_it_is_large_before_it_is_killed() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = format!(
        "busy(3)\n{WAITS}; $rows = Array.new(30) {{ sleep 0.01; 'k' * 5_000_000 }}; sleep 0.02 while stored.zero?
        Process.kill(:KILL, $$)"
    );
    let report = diagnosed(&scratch, &["--no-trace", "--dump-at-rss", "120MB"], &code);
    assert_eq!(report["diagnosis"], "bloat", "{report:#}");
    assert_eq!(report["processes"][0]["steps"][0]["line"], 3);
    assert!(scratch.json(&["summary", "out"])["bytes"].as_u64() > Some(80_000_000));
}

#[cfg(target_os = "linux")]
#[test]
fn shared_pages_that_turn_private_are_seen() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "pages = Array.new(400) { 's' * 200_000 }
        Process.wait(fork { busy(4) { pages.rotate!.first.tr!('s', 't') } })";
    let report = diagnosed(&scratch, &["--no-trace"], code);
    assert_eq!(report["diagnosis"], "growth", "{report:#}");
    assert!(report["processes"][0]["private_bytes"].as_u64() > Some(55_000_000), "{report:#}");
    assert!(report["server"]["pss_bytes"].as_u64() < report["server"]["rss_bytes"].as_u64());
}

#[test]
fn code_and_constants_belong_to_their_gem_whoever_required_it() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let methods = String::from_iter((0..3_000).map(|it| format!("def m{it}(x); x + {it}; end\n")));
    scratch.write("gems/wordy-2.0/lib/wordy.rb", format!("class Wordy\n{methods}end\n"));
    scratch.write(
        "gems/tables-1.0/lib/tables.rb",
        "module Tables; def self.size; end; ROWS = build; end",
    );
    let code = "def build; 't' * 3_000_000; end
        alias plain require; def require(path); plain(path); end
        require './gems/wordy-2.0/lib/wordy'; require './gems/tables-1.0/lib/tables'";
    recorded(&scratch, &[], code).text();
    let report = scratch.json(&["top", "out", "--by", "owner"]);
    let bytes = |gem: &str| {
        sum(
            rows(&report, "rows").iter().filter(|it| it["name"].as_str().unwrap().starts_with(gem)),
            "bytes",
        )
    };
    assert!(bytes("tables") >= 3_000_000 && bytes("wordy") > 3_000 * 300, "{report:#}");
}
