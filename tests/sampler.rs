//! The sampler, in real Ruby. Each program plants a known number of bytes on a known line.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

const SAMPLED: [&str; 4] = ["--no-trace", "--watch", "--every", "0"];
/// One line of Ruby with libc's `malloc` and `free`, which Fiddle calls without the GVL.
const IN_C: &str = "require 'fiddle'; MALLOC, FREE = %w[malloc free].map { |name| \
    Fiddle::Function.new(Fiddle::Handle::DEFAULT[name], [Fiddle::TYPE_LONG], Fiddle::TYPE_LONG) }";

/// Records a program of these lines, which count from 1, once the recorder knows of it.
fn record_lines(scratch: &Scratch, flags: &[&str], lines: &[&str]) -> Outcome {
    scratch.write("job.rb", format!("{WAITS}; sampled(1); {}\n", lines.join("\n")));
    scratch.run(&[&["record", "-o", "out"], flags, &["--", "ruby", "-W0", "job.rb"]].concat())
}

fn worst(scratch: &Scratch) -> Value {
    scratch.json(&["diagnose", "out"])["processes"][0].clone()
}

fn at_peak(process: &Value, line: u64) -> &Value {
    let found = rows(&process["peak"], "lines").iter().find(|it| it["line"] == line);
    found.unwrap_or_else(|| panic!("no line {line} in {:#}", process["peak"]))
}

fn assert_near(found: &Value, megabytes: f64) {
    let ratio = found.as_f64().unwrap() / 1e6 / megabytes;
    assert!((0.8..1.2).contains(&ratio), "{found} is not about {megabytes} MB");
}

fn with_sampler() -> Option<Scratch> {
    let scratch = with_ruby(&["fiddle"])?;
    let is_tested = cfg!(all(target_os = "linux", target_arch = "x86_64", target_env = "gnu"));
    if !is_tested || ruby_version(&scratch) < (3, 1) {
        skip("Ruby 3.1 or later on Linux with glibc on x86-64");
        return None;
    }
    Some(scratch)
}

#[test]
fn each_lines_bytes_outlive_a_kill_and_are_a_profile() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        IN_C,
        "Thread.new { 3000.times { MALLOC.call(20_000) } }.join",
        "blobs = Array.new(1600) { 'x' * 50_000 }",
        "rows = Array.new(1_500_000) { Object.new }",
        "Process.kill(:KILL, $$) if blobs && rows",
    ];
    assert_eq!(record_lines(&scratch, &SAMPLED, &lines).code, 137);
    let process = worst(&scratch);
    // A slot has 40 bytes, and the Array 8 for each.
    for (line, megabytes) in [(2, 60.0), (3, 80.0), (4, 72.0)] {
        assert_near(&at_peak(&process, line)["bytes"], megabytes);
    }
    assert_has(at_peak(&process, 2)["library"].as_str().unwrap(), "fiddle.so");
    assert_eq!(at_peak(&process, 3)["library"], Value::Null);

    let top = scratch.json(&["top", "out", "--at", "end"]);
    assert_near(&row(&top, "job.rb:3")["self"], 80.0);
    let folded = scratch.run(&["export", "out", "--at", "peak", "--format", "folded"]).stdout;
    let weights = folded.lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(weights.sum::<u64>(), process["peak"]["bytes"]);
    assert_has(&scratch.run(&["flame", "out", "--at", "peak"]).stdout, "job.rb:3");
    assert_has(&scratch.run(&["report", "out"]).stdout, "Live memory at the peak");
}

#[test]
fn a_peak_that_was_freed_keeps_its_line_and_its_request() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        &format!("{PUMA}; sampled(8); go, done = Queue.new, Queue.new"),
        "export = ->(_) { go.pop; text = 'x' * 120_000_000; done << 1; sampled(2); text.clear }",
        "busy = ->(_) { go << 1; 200.times { |n| n**2 } while done.empty? }",
        "[[export, '/reports'], [busy, '/orders']].map { |it| Thread.new { serve(*it) } }.each(&:join)",
        "require 'fiddle'; Fiddle::Function.new(Fiddle::Handle::DEFAULT['mallctl'], [1, 1, 1, 1, 5], 4).call('arena.4096.purge', 0, 0, 0, 0) rescue nil",
        "sampled(8)",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let process = worst(&scratch);
    let cause = &process["causes"][0];
    assert_eq!((&cause["kind"], &cause["line"]), (&"bloat".into(), &2.into()), "{process:#}");
    assert_eq!(cause["work"], "GET /reports");
    assert_near(&cause["bytes"], 120.0);
    assert_eq!(process["work"][0]["name"], "GET /reports");
    assert!(
        rows(&scratch.json(&["top", "out", "--at", "end"]), "rows")
            .iter()
            .all(|it| it["self"].as_u64() < Some(20_000_000))
    );
}

#[test]
fn a_kill_is_not_blamed_on_a_higher_peak_that_was_freed() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "sampled(10); old = 'o' * 150_000_000; sampled(2); old.clear",
        "sampled(10); fatal = 'f' * 140_000_000; sampled(3); Process.kill(:KILL, $$)",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let report = scratch.json(&["diagnose", "out"]);
    assert_ne!(report["kills"][0]["line"], 1, "{report:#}");
    let process = &report["processes"][0];
    assert!(
        rows(process, "causes")
            .iter()
            .all(|it| it["bytes"].as_u64() < process["peak_rss_bytes"].as_u64()),
        "{report:#}"
    );
}

#[test]
fn a_line_has_only_what_it_added_to_a_buffer_and_wrote() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "require 'fiddle'; room = Fiddle.malloc(900_000_000)",
        "data = 'd' * 100_000_000",
        "data << 'one more'",
        "log = +''; 6000.times { log << 'l' * 10_000 }",
        "short = Array.new(20_000) { String.new(capacity: 20_000).concat('s' * 900).freeze }",
        "sampled(15); Fiddle.free(Fiddle.malloc(2_000_000_000)); sampled(15); [room, data, log, short]",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let process = worst(&scratch);
    assert_near(&at_peak(&process, 2)["bytes"], 100.0);
    assert!(at_peak(&process, 4)["bytes"].as_u64() > Some(50_000_000), "{process:#}");
    for line in
        rows(&process["peak"], "lines").iter().filter(|it| it["line"] != 2 && it["line"] != 4)
    {
        assert!(line["bytes"].as_u64() < Some(40_000_000), "{process:#}");
    }
}

#[test]
fn a_buffer_that_was_being_filled_at_the_kill_counts_in_full() {
    let Some(scratch) = with_sampler() else { return };
    record_lines(&scratch, &SAMPLED, &["text = 'x' * 60_000_000; Process.kill(:KILL, $$)"]);
    assert_near(&at_peak(&worst(&scratch), 1)["bytes"], 60.0);
    assert_near(&row(&scratch.json(&["top", "out", "--at", "end"]), "job.rb:1")["self"], 60.0);
}

#[test]
fn a_budget_limits_what_one_run_holds_at_once_and_names_its_line() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        &format!("{PUMA}; KEPT = []; turn = Queue.new"),
        "export = ->(_) { head = 'h' * 20_000_000",
        "  body = 'b' * 280_000_000; [head, body].each(&:clear) }",
        "stream = ->(_) { 60.times { ('s' * 5_000_000).clear } }",
        "keep = ->(_) { KEPT << 'k' * 30_000_000; turn.pop }",
        "keepers = Array.new(5) { Thread.new { serve(keep, '/orders') } }; Thread.pass until KEPT.size == 5",
        "serve(export, '/reports'); serve(stream, '/export'); turn.close; keepers.each(&:join)",
        "Process.wait(fork { serve(->(_) { 'f' * 150_000_000 }, '/users'); exit!(0) })",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let check = |work: &str| {
        scratch
            .write("heapscope.toml", format!("[[budget]]\nwork = '{work}'\nmax-bytes = '100MB'"));
        scratch.run(&["check", "out", "--format", "json"])
    };
    for (work, megabytes, code) in [
        ("GET /rep*", 300.0, 1),
        ("GET /export", 5.0, 0),
        ("GET /orders", 30.0, 0),
        ("GET /users", 150.0, 1),
    ] {
        let outcome = check(work);
        let rule = &serde_json::from_str::<Value>(&outcome.stdout).unwrap()["rules"][0];
        assert_near(&rule["actual"], megabytes);
        assert_eq!(outcome.code, code, "{rule:#}");
    }
    let failure =
        scratch.run(&["check", "out", "--no-config", "--work", "*", "--max-bytes", "100MB"]);
    assert_has(&failure.stdout, "one run of GET /reports: 300 MB");
    assert_has(&failure.stdout, "job.rb:3: 281 MB");
    assert_has(&failure.stdout, "GET /users is over it too");
    check("GET /report").assert_refused("one that did is `GET /reports`");

    let unsampled = Scratch::new();
    recorded(&unsampled, &["--no-trace"], &format!("{PUMA}; serve(->(_) {{}}, '/reports')"));
    unsampled
        .run(&["check", "out", "--work", "*", "--max-bytes", "1GB"])
        .assert_refused("--no-trace --watch");
}

#[test]
fn garbage_alone_does_not_fail_a_budget_but_what_the_same_line_keeps_does() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        &format!("{PUMA}; def chunk = 'c' * 100_000"),
        "3000.times { chunk }; GC.start",
        "serve(->(_) { GC.disable; 900.times { chunk }; GC.enable }, '/export')",
        "serve(->(_) { Array.new(3000) { chunk } }, '/reports')",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let check = |work: &str, more: &[&str]| {
        scratch.run(&[&["check", "out", "--max-bytes", "50MB", "--work", work], more].concat())
    };
    assert_has(&check("GET /export", &[]).text(), "seems to be garbage");
    assert_eq!(check("GET /export", &["--on-unknown", "fail"]).code, 1);
    assert_eq!(check("GET /*", &[]).code, 1);
}

#[test]
fn a_request_in_a_test_has_a_budget_of_its_own_and_a_tests_thread_is_not_cleared() {
    let Some(scratch) = with_sampler().and(with_ruby(&["minitest"])) else { return };
    let lines = [
        &format!("{PUMA}; require 'minitest/autorun'"),
        "describe('Export') { it('nests') { own = 'o' * 40_000_000",
        "  serve(->(_) { $kept = 'k' * 30_000_000; ('x' * 60_000_000).clear }, '/reports')",
        "  more = 'm' * 80_000_000; [own, more, $kept].each(&:clear) } }",
        "describe('Pool') { it('spawns') { Thread.new { one = 't' * 150_000_000",
        "  [one, 'u' * 100_000_000].each(&:clear) }.join } }",
        "('higher than all of those' * 20_000_000).tap { sampled(2) }.clear",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let rule = |work: &str| {
        scratch.json(&["check", "out", "--work", work, "--max-bytes", "200MB"])["rules"][0].clone()
    };
    assert_near(&rule("GET /reports")["actual"], 90.0);
    assert_eq!(rule("Export#*")["actual"].as_u64().unwrap() / 10_000_000, 15);
    assert_eq!(rule("Pool#*")["status"], "unknown");
    assert_has(rule("Pool#*")["remarks"][0].as_str().unwrap(), "most of all at job.rb:5");
}

#[test]
fn a_filter_that_kills_for_shared_memory_costs_only_the_samples() {
    const SHARED_MEMORY_CALLS: [u32; 4] = [29, 30, 31, 67];
    const KILL: u32 = 0x8000_0000;
    let Some(scratch) = with_sampler() else { return };
    scratch.write("filter.rb", filter_of_calls(&SHARED_MEMORY_CALLS, KILL));
    scratch.write("job.rb", format!("{WAITS}; sampled(2); puts :done"));
    let (filter, job) = (["ruby", "-W0", "filter.rb"], ["ruby", "job.rb"]);
    let record = [&["record", "-o", "out"], &SAMPLED[..], &["--"]].concat();
    let heapscope = [env!("CARGO_BIN_EXE_heapscope")];
    let around_both = scratch.tool(&[&filter[..], &heapscope, &record, &job].concat());
    assert_eq!(around_both.as_deref(), Some("done\n"));
    let around_job = scratch.run(&[&record[..], &filter, &job].concat());
    assert_eq!(around_job.stdout, "done\n");
    assert_has(&around_job.stderr, "filter of system calls");
}

#[test]
fn buffers_that_were_given_back_are_not_taken_for_pages() {
    let Some(scratch) = with_sampler() else { return };
    record_lines(
        &scratch,
        &SAMPLED,
        &["KEPT = 'k' * 10_000_000", "2000.times { IO::Buffer.new(128 * 1024).free }"],
    );
    assert!(worst(&scratch)["peak"]["bytes"].as_u64().unwrap() < 20_000_000);
}

#[test]
fn requests_on_the_fibers_of_one_thread_keep_their_own_memory() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        &format!("{PUMA}; KEPT = []"),
        "a = ->(_) { 10.times { KEPT << 'a' * 5_000_000; Fiber.yield } }",
        "b = ->(_) { 10.times { KEPT << 'b' * 3_000_000; Fiber.yield } }",
        "fibers = [[a, '/reports'], [b, '/orders']].map { |it| Fiber.new { serve(*it) } }",
        "11.times { fibers.each(&:resume) }",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let process = worst(&scratch);
    assert_eq!(at_peak(&process, 2)["work"], "GET /reports");
    assert_eq!(at_peak(&process, 3)["work"], "GET /orders");
}

#[test]
fn garbage_is_told_from_what_is_kept() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "kept = Array.new(3000) { 'k' * 8192 }",
        "def drain(n) = File.open('/dev/zero') { |io| n.times { io.read(8192) } }",
        "drain(60_000); GC.start; GC.disable; drain(10_000); kept.size",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let process = worst(&scratch);
    assert_near(&at_peak(&process, 2)["garbage_bytes"], 82.0);
    assert_eq!(at_peak(&process, 1)["garbage_bytes"], 0);
}

#[test]
fn a_leak_in_c_is_charged_to_the_line_that_calls_a_generated_method() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "require 'fiddle/import'; module C; extend Fiddle::Importer; dlload Fiddle::Handle::DEFAULT",
        "extern 'void* strdup(const char*)'",
        "extern 'void free(void*)'",
        "end; TEXT = 'x' * 400_000",
        "def tidy = C.free(C.strdup(TEXT))",
        "def leak = C.strdup(TEXT)",
        "40.times { 5.times { tidy; tidy; leak }; GC.start; sampled(1) }",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let process = worst(&scratch);
    assert_near(&at_peak(&process, 6)["bytes"], 80.0);
    assert!(rows(&process["peak"], "lines").iter().all(|it| it["line"] != 5), "{process:#}");
    let causes = rows(&process, "causes");
    assert!(causes.iter().all(|it| it["line"] == 6), "{process:#}");
}

#[test]
fn a_block_in_c_allocates_for_the_line_that_called_its_method() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "class Numbers; include Enumerable; def each = 1_000_000.times { |n| yield n }; end",
        "KEPT = Numbers.new.group_by { |n| n }",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    assert_eq!(worst(&scratch)["peak"]["lines"][0]["line"], 2);
}

#[test]
fn a_fork_has_samples_of_its_own() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "KEPT = 'p' * 40_000_000",
        "Process.wait(fork { sampled(1); KEPT.clear; $own = 'c' * 70_000_000; sampled(3) })",
    ];
    record_lines(&scratch, &SAMPLED, &lines);
    let report = scratch.json(&["diagnose", "out"]);
    let mut lines = Vec::from_iter(
        rows(&report, "processes").iter().map(|it| it["peak"]["lines"][0]["line"].as_u64()),
    );
    lines.sort();
    assert_eq!(lines, [Some(1), Some(2)]);
}

#[test]
fn it_changes_no_variable_and_is_in_no_other_program() {
    let Some(scratch) = with_sampler() else { return };
    let code = "puts ENV['LD_PRELOAD'], [File.read('/proc/self/maps'), `cat /proc/self/maps`].map { |it| it.include?('heapscope_sampler') }";
    let preloaded = std::env::var("LD_PRELOAD").unwrap_or_default();
    assert_eq!(recorded(&scratch, &SAMPLED, code).stdout, format!("{preloaded}\ntrue\nfalse\n"));
    let without = Scratch::new();
    let output = recorded(&without, &[&SAMPLED[..], &["--no-sampler"]].concat(), code);
    assert_eq!(output.stdout, format!("{preloaded}\nfalse\nfalse\n"));
    without.run(&["top", "out", "--at", "peak"]).assert_refused("--no-trace --watch");
}

#[test]
fn it_holds_when_nearly_every_allocation_is_sampled() {
    let Some(scratch) = with_sampler() else { return };
    let stress = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/sampler_stress.rb");
    let mut command = scratch.command(
        &[&["record", "-o", "out"], &SAMPLED[..], &["--", "ruby", "-W0", stress, "0"]].concat(),
    );
    command.env("HEAPSCOPE_SAMPLE_BYTES", "1");
    let outcome = outcome_of(command);
    assert_eq!(outcome.code, 0, "{}", outcome.stderr);
    assert_has(&outcome.stdout, "1 rounds of forks");
    assert!(!outcome.stderr.contains("sampl"), "{}", outcome.stderr);
}

#[test]
fn a_fork_does_not_hang_on_a_lock_that_another_thread_had() {
    let Some(scratch) = with_sampler() else { return };
    let lines = [
        "require 'fiddle'; inside, done = Queue.new, Queue.new",
        "visit = Fiddle::Closure::BlockCaller.new(Fiddle::TYPE_INT, []) { inside << 1; done.pop }",
        "walk = Fiddle::Function.new(Fiddle::Handle::DEFAULT['dl_iterate_phdr'], [Fiddle::TYPE_VOIDP] * 2, Fiddle::TYPE_INT)",
        "walker = Thread.new { walk.call(visit, nil) }; inside.pop",
        "Process.wait(fork { exit!(('x' * 5_000_000).size.positive?) }); done << 1; walker.join; puts $?.success?",
    ];
    assert_eq!(record_lines(&scratch, &SAMPLED, &lines).stdout, "true\n");
}

/// From Ruby 3.4, YJIT calls malloc while a block of RSpec's is half-way to becoming a Proc.
/// That happens in about one boot of five, so there are fifteen.
#[test]
fn rspec_boots_when_nearly_every_allocation_is_sampled() {
    let Some(scratch) = with_ruby(&["rspec/core"]) else { return };
    scratch.write("app.rb", "require 'rspec/autorun'; RSpec.describe('m') { it('x') {} }");
    let record =
        "HEAPSCOPE_SAMPLE_BYTES=1 heapscope record -o out --no-trace --watch -- ruby -W0 app.rb";
    for _ in 0..15 {
        assert_has(&scratch.shell(record).text(), "1 example, 0 failures");
    }
}

/// The example's export is killed after an earlier one has raised RSS to 164 MB and given that back.
#[test]
fn a_fatal_job_has_its_whole_rise_and_the_lines_that_called_the_allocating_one() {
    let scratch = Scratch::new();
    let killed = format!("{}/example/recording/22458", env!("CARGO_MANIFEST_DIR"));
    scratch.shell(&format!("mkdir out && cp -R '{killed}' out && rm out/*/*.zst")).text();
    let bloat = &scratch.json(&["diagnose", "out/22458"])["processes"][0]["causes"][0];
    // The log has 119.8 MB before the last jump, and 302.4 MB at the kill.
    assert!(bloat["bytes"].as_u64().unwrap().abs_diff(182_600_000) < 2_000_000, "{bloat}");
    let callers = rows(bloat, "callers").iter().map(|it| format!("{}:{}", it["file"], it["line"]));
    assert_eq!(
        Vec::from_iter(callers),
        [r#""/srv/store/app/models/order.rb":12"#, r#""/srv/store/app/jobs/export_job.rb":9"#]
    );
}

#[test]
fn a_request_that_the_kill_cuts_off_in_its_first_run_is_listed_with_its_memory() {
    let Some(scratch) = with_sampler() else { return };
    let export = "serve(->(_) { $rows = Array.new(1600) { 'x' * 50_000 }; Process.kill(:KILL, $$) }, '/export')";
    assert_eq!(record_lines(&scratch, &SAMPLED, &[PUMA, export]).code, 137);
    let work = &worst(&scratch)["work"][0];
    assert_eq!(work["name"], "GET /export");
    assert_near(&work["grew_bytes"], 80.0);
}
