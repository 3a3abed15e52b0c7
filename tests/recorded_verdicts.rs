//! Ordinary things that happen around a leak, or look like one. The answers follow from each program.

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

/// `serve(count) { |i| … }` runs that many requests, and then waits for a dump.
const SERVE: &str = "def serve(count); count.times { yield $id = $id.to_i + 1; Array.new(1500) { |n| n.to_s } }; system($heapscope, 'snapshot', $$.to_s, out: File::NULL); end";

fn leaks(code: &str) -> Option<Value> {
    leaks_with(&[], code)
}

fn leaks_with(flags: &[&str], code: &str) -> Option<Value> {
    let scratch = with_ruby(&[])?;
    let binary = env!("CARGO_BIN_EXE_heapscope");
    recorded(&scratch, flags, &format!("$heapscope = {binary:?}; {WAITS}; {SERVE}\n{code}")).text();
    Some(scratch.json(&["leaks", "out"]))
}

fn assert_leaks_in(code: &str, holder: &str) {
    let Some(report) = leaks(code) else { return };
    assert_eq!(report["verdict"], "leak", "{}", report["summary"]);
    assert_eq!(rows(&report, "suspects").len(), 1, "{report:#}");
    assert_has(report["suspects"][0]["title"].as_str().unwrap(), holder);
}

#[test]
fn a_graceful_shutdown_erases_no_leak() {
    let code = "turn = Queue.new; done = Queue.new; 8.times { Thread.new { sleep } }
        pool = Array.new(3) { Thread.new { (Thread.current[:audit] ||= []) << 'x' * 900 and done << 1 while turn.pop } }
        4.times { serve(150) { turn << 1; done.pop } }; turn.close; pool.each(&:join).clear; Array.new(9000) { |n| n.to_s }";
    assert_leaks_in(code, "Thread.current[:audit]");
}

#[test]
fn tracing_that_is_cleared_hides_no_leak() {
    let code = "TRAIL = []; 4.times { |lap| serve(150) { TRAIL << 'x' * 900 }
        ObjectSpace.trace_object_allocations_stop && 0; ObjectSpace.trace_object_allocations_clear if lap == 0 }";
    assert_leaks_in(code, "TRAIL");
}

#[test]
fn the_growing_constant_is_named_and_not_its_bigger_neighbour() {
    let code = "module Shop; ZONES, SEEN = Array.new(2) { [] }; 9000.times { |n| ZONES << n.to_s * 9 }; end
        4.times { serve(150) { Shop::SEEN << 'x' * 900 } }";
    assert_leaks_in(code, "Shop::SEEN");
}

#[test]
fn a_variable_is_named_and_not_the_stack_that_also_has_its_object() {
    let code = "class Log; def initialize; @lines = []; end; def fill; lines = @lines; 4.times { serve(150) { lines << 'x' * 900 } }; exit; end; end
        LOG = Log.new; LOG.fill";
    assert_leaks_in(code, "@lines");
}

#[test]
fn methods_that_a_jit_compiles_one_by_one_are_no_leak() {
    let code = "class Pages; 2400.times { |n| class_eval(\"def page#{n}; 1; end; def visit#{n}; page#{n}; end\") }; end
        PAGES, NAMES = Pages.new, Array.new(2400) { |n| :\"visit#{n}\" }; NAMES.each { |name| PAGES.send(name) }
        4.times { serve(600) { |id| 40.times { PAGES.send(NAMES[id - 1]) } } }";
    let Some(report) = leaks_with(&["--no-trace"], code) else { return };
    assert_ne!(report["verdict"], "leak", "{report:#}");
}

#[test]
fn the_first_calls_of_old_methods_add_no_methods() {
    let code = "class Pages; 2400.times { |n| class_eval(\"def page#{n}; 1; end\") }; end
        PAGES, NAMES = Pages.new, Array.new(2400) { |n| :\"page#{n}\" }
        4.times { serve(300) { |id| PAGES.public_send(NAMES[id]) } }";
    let Some(report) = leaks_with(&["--no-trace"], code) else { return };
    assert_ne!(report["verdict"], "leak", "{report:#}");
}

#[test]
fn code_that_keeps_coming_without_source_files_gets_no_all_clear() {
    for request in [
        "Shop.prepend(Module.new { def go; super; end })",
        "old = Shop.instance_method(:go); Shop.define_method(:go) { |deep = false| deep && old.bind(self).call }",
        "Shop.class_eval(\"def view#{id}(a); a.to_s + a.inspect; end\", \"/no/such/view#{id}.erb\")",
    ] {
        let code = format!(
            "class Shop; def go; end; end
            def request(id); {request}; Shop.new.go; end
            5.times {{ serve(200) {{ |id| request(id) }} }}"
        );
        let Some(report) = leaks_with(&["--no-trace"], &code) else { return };
        assert_ne!(report["verdict"], "none", "{request}");
    }
}

#[test]
fn a_table_a_job_and_a_request_in_flight_are_no_leaks() {
    for code in [
        "TABLE = Array.new(400_000) { |n| n.to_s }; 60.times { Array.new(1500) { |n| n.to_s } }",
        "TABLE = {}; 300_000.times { |n| TABLE[n] = n.to_s }",
        "2.times { serve(20) {} }; $sample = Array.new(150_000) { 'x' * 1000 }.each_slice(300).map(&:first); serve(10) {}",
        "3.times { serve(150) {} }; thread = Thread.new { rows = Array.new(5000) { 'x' * 200 }; sleep; rows }; Thread.pass until thread.stop?",
    ] {
        let Some(report) = leaks(code) else { return };
        assert_ne!(report["verdict"], "leak", "{code}");
    }
}

#[test]
fn a_leak_just_after_a_big_boot_is_not_cleared() {
    let code = "TABLE = Array.new(400_000) { |n| n.to_s }
        AUDIT = []; 5000.times { |n| AUDIT << { path: n.to_s } }";
    let Some(report) = leaks(code) else { return };
    assert_ne!(report["verdict"], "none");
}

#[test]
fn a_cache_that_states_its_limit_is_bounded_and_gets_a_line() {
    let code = "class PageCache; def initialize; @max_size = 5000; @pages = {}; end
        def add(key); @pages.shift if @pages.size >= @max_size; @pages[key] = 'x' * 900; end; end
        CACHE = PageCache.new; 4.times { serve(150) { |i| CACHE.add(i) } }";
    let Some(report) = leaks(code) else { return };
    assert_eq!(report["verdict"], "none");
    assert_eq!(report["bounded"][0]["text"], "bounded at 5,000 entries, 600 used");
}

#[test]
fn what_comes_after_the_last_dump_is_not_cleared() {
    let code = "3.times { serve(100) {} }; $blobs = Array.new(60) { 255.chr * 1_000_000 }; sampled 3; exit!(0)";
    let Some(report) = leaks(code) else { return };
    assert_eq!(report["verdict"], "unknown");
    // What came were Ruby's Strings, so nothing may follow about memory outside its objects.
    assert!(report["summary"].as_str().unwrap().ends_with("after the last dump"), "{report:#}");
}

#[test]
fn few_large_allocations_are_work_too() {
    let code = "BLOBS = []; 3.times { serve(20) {} }; 60.times { BLOBS << 255.chr * 1_000_000 }";
    let Some(report) = leaks(code) else { return };
    assert_ne!(report["verdict"], "none");
}

#[test]
fn the_agents_own_calls_at_exit_are_no_leak_of_a_forked_worker() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "work = -> { 99.times { Array.new(500) { +'x' } } }
        Process.wait(fork { work.call; system('heapscope', 'snapshot', $$.to_s); work.call })";
    scratch.write("app.rb", code);
    scratch.shell("heapscope record -o out --no-trace --every 0 -- ruby app.rb").text();
    let worker = processes(&scratch).into_iter().find(|it| dumps(it).len() == 2).unwrap();
    let report = scratch.json(&["leaks", worker.to_str().unwrap()]);
    assert_eq!(report["verdict"], "none", "{}", report["reasons"]);
}

#[test]
fn the_code_that_pumas_master_stops_running_is_no_leak() {
    let Some(scratch) = with_ruby(&["puma", "rack"]) else { return };
    scratch.write("config.ru", "run ->(_) { [200, {}, []] }");
    // Without some work the last dump would be left out.
    scratch.write("puma.rb", "at_exit { 9_000.times { +'x' } }");
    let script = "touch log
        heapscope record -o out --no-trace --every 0 -- puma -C ./puma.rb -w 1 -b unix://socket --pidfile pid >> log &
        until grep -q booted log; do sleep 0.05; done
        master=$(cat pid); heapscope snapshot $master > /dev/null; kill $master; wait
        heapscope leaks out/$master --format json";
    let report = scratch.shell(script).json();
    assert_eq!((rows(&report, "compared").len(), &report["verdict"]), (2, &"none".into()));
}

#[test]
fn a_leak_in_a_local_variable_is_not_cleared_by_the_end_of_the_program() {
    let code = "def main; seen = []; 4.times { serve(200) { |id| seen << id.to_s * 5_000 } }; end
        main; Array.new(50_000, &:to_s)";
    let Some(leaks) = leaks(code) else { return };
    assert_eq!(leaks["verdict"], "leak", "{leaks:#}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_load_that_the_program_gave_back_while_it_worked_is_no_leak_in_a_local_variable() {
    let code = "def main; rows = []; 4.times { serve(20) { rows << 'r' * 1_000_000 } }; rows.each(&:clear); end
        main; require 'fiddle'; Fiddle::Function.new(Fiddle::Handle::DEFAULT['mallctl'], [1, 1, 1, 1, 5], 4).call('arena.4096.purge', 0, 0, 0, 0) rescue nil
        sampled(2); 400.times { Array.new(1_000, &:to_s); sleep 0.01 }";
    let Some(_) = with_ruby(&["fiddle"]) else { return };
    let leaks = leaks(code).unwrap();
    assert_ne!(leaks["verdict"], "leak", "{leaks:#}");
}

#[test]
fn rspecs_list_of_the_examples_that_ran_is_no_leak() {
    let Some(_) = with_ruby(&["rspec/core"]) else { return };
    let code =
        "require 'rspec/core'; RSpec.configuration.output_stream = File.open(File::NULL, 'w')
        groups = Array.new(4) { RSpec.describe('cart') { 1_300.times { it('adds') { } } } }
        groups.each { |group| serve(1) { group.run(RSpec.configuration.reporter) } }";
    let leaks = leaks(code).unwrap();
    assert_ne!(leaks["verdict"], "leak", "{leaks:#}");
    assert_has(&leaks["bounded"].to_string(), "RSpec lists each example");
}

#[test]
fn call_caches_that_each_eval_leaves_are_a_leak_and_no_new_code() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "class Money; def show(value, unit: 1); end; end; $money = Money.new
        4.times { serve(8) { 1_500.times { eval('$money.show(1, unit: 2)') } } }";
    let leaks = leaks(code).unwrap();
    if ((3, 0)..(3, 3)).contains(&ruby_version(&scratch)) {
        assert_eq!(leaks["suspects"][0]["title"], "call caches of Money", "{leaks:#}");
    }
    assert_ne!(leaks["reasons"][0]["code"], "still_loading", "{leaks:#}");
}
