//! Recording near a memory limit. A file of the test's stands in for /proc/meminfo, so that the room
//! is exactly known. `benches/memory-limit.rb` does the same in real control groups.

use crate::ruby::*;
use crate::support::*;

/// `leave(megabytes)` sets the room. The width is fixed, so that the file is never half written.
const LEAVE: &str = "def leave(megabytes); File.write('meminfo', format(%(MemAvailable: %12d kB\\n), megabytes * 1000), 0); end";

fn recorded_with_room(scratch: &Scratch, megabytes: u64, flags: &str, code: &str) -> Outcome {
    scratch.write("meminfo", format!("MemAvailable: {:12} kB\n", megabytes * 1000));
    scratch.write("app.rb", format!("{WAITS}; {LEAVE}\n{code}"));
    let record = format!("heapscope record -o out --no-trace {flags} -- ruby app.rb");
    in_own_mounts(scratch, &format!("mount --bind meminfo /proc/meminfo; {record}"))
}

#[test]
fn without_room_there_is_no_dump_no_collection_and_no_pause() {
    let Some(scratch) = with_own_mounts() else { return };
    let code = "GC.start; before = GC.stat(:major_gc_count); 5.times { 500.times { Object.new }; sampled 2 }
        p system('heapscope', 'snapshot', $$.to_s), GC.stat(:major_gc_count) - before";
    let outcome = recorded_with_room(&scratch, 1, "--watch --every 1s", code);
    assert_has(&outcome.stderr, "there is no dump: memory is too near its limit");
    assert_eq!(outcome.text(), "false\n0\n");
    assert_eq!(dumps(&processes(&scratch)[0]).len(), 0);
    scratch.run(&["leaks", "out"]).assert_refused("too near its limit");
    scratch.run(&["check", "out", "--no-leaks"]).assert_refused("too near its limit");
    scratch.run(&["check", "out", "--max-rss", "1GB"]).text();
}

#[test]
fn a_fork_is_ended_when_the_room_runs_out_and_the_next_dump_is_taken() {
    let Some(scratch) = with_own_mounts() else { return };
    // The program's hook is in the fork too, where it uses up the room and then waits to be killed.
    let code = "own = $$
        hook = TracePoint.new(:call) { |it| (File.write('fork', $$); leave 1; sleep) if $$ != own && it.method_id == :dump_all }
        hook.enable; p system('heapscope', 'snapshot', $$.to_s); hook.disable
        sleep 0.01 while (File.read(%(/proc/#{File.read('fork')}/cmdline)) rescue '') != ''
        leave 1_000";
    let outcome = recorded_with_room(&scratch, 1_000, "", code);
    assert_has(&outcome.stderr, "memory got short while it was written");
    assert_eq!(outcome.text(), "false\n");
    let process = &processes(&scratch)[0];
    assert_eq!(
        (dumps(process).len(), &description(process)["missed_dumps"][0]["last"]),
        (1, &1.into())
    );
}

#[test]
fn a_worker_that_could_not_be_dumped_is_not_cleared_by_the_others() {
    let Some(scratch) = with_own_mounts() else { return };
    let code = "work = -> { 40.times { Array.new(999) { 'x' * 9 }; GC.start } }
        Process.wait(fork { sampled 1; work.call; leave 1 }); leave 1_000
        3.times { work.call; system('heapscope', 'snapshot', $$.to_s) }";
    recorded_with_room(&scratch, 1_000, "", code).text();
    let report = scratch.json(&["leaks", "out"]);
    assert_eq!(report["verdict"], "unknown");
    assert_has(report["summary"].as_str().unwrap(), "could not be dumped");
}
