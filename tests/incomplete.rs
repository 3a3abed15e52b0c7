//! The gate passes only what it checked: recordings of several processes, and those that missed something.

use crate::ruby::*;
use crate::support::*;

fn check(scratch: &Scratch, flags: &[&str]) -> Outcome {
    scratch.run(&[&["check", "out"], flags].concat())
}

#[test]
fn budgets_and_baselines_hold_for_every_process() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let program = |orders: u32| {
        format!("{WAITS}; Order = Class.new; worker = fork {{ $orders = Array.new({orders}) {{ Order.new }}; 2_000.times {{ Object.new }}; sampled 1 }}
            $blobs = Array.new(40) {{ 255.chr * 1_000_000 }}; Process.wait(worker)")
    };
    recorded(&scratch, &["--no-trace"], &program(10)).text();
    check(&scratch, &["--save-baseline", "base.json"]).text();
    recorded(&scratch, &["--no-trace"], &program(20_000)).text();
    let over = check(&scratch, &["--class", "Order", "--max-objects", "19999"]);
    assert_eq!(over.code, 1);
    assert_has(&over.stdout, "20,000, over the limit");
    check(&scratch, &["--class", "Order", "--max-objects", "20000"]).text();
    assert_has(
        &check(&scratch, &["--baseline", "base.json"]).stdout,
        "FAILED   max-growth  class Order",
    );
}

#[test]
fn a_process_that_was_not_seen_to_its_end_passes_nothing() {
    let swell = "$blobs = Array.new(60) { 255.chr * 1_000_000 }; sampled 3";
    let snapshot = format!("system({:?}, 'snapshot', $$.to_s)", env!("CARGO_BIN_EXE_heapscope"));
    for (every, code, cause) in [
        ("2s", "dumped 1; Process.kill(:KILL, $$)".to_owned(), "was killed"),
        ("0", format!("{snapshot}; {swell}; exit!(0)"), "swelled from"),
        (
            "0",
            "Process.wait(fork { sampled 1; exit!(0) })".to_owned(),
            "ended by `exit!` with no dump",
        ),
        ("0", "require 'no/such/gem'".to_owned(), "crashed with LoadError"),
        ("0", "Process.wait(fork { raise 'boot' })".to_owned(), "crashed with RuntimeError"),
        ("0", "abort 'no database'".to_owned(), "failed with exit status 1"),
        (
            "0",
            "module Spring; module Client; class Run; end; end; end".to_owned(),
            "DISABLE_SPRING=1",
        ),
    ] {
        let Some(scratch) = with_ruby(&[]) else { return };
        recorded(&scratch, &["--every", every], &format!("{WAITS}\n{code}"));
        check(&scratch, &["--max-bytes", "1GB"]).assert_refused(cause);
        check(&scratch, &["--save-baseline", "base.json"]).assert_refused(cause);
        assert!(!scratch.path("base.json").exists());
        let allowed = check(&scratch, &["--max-bytes", "1GB", "--allow-incomplete"]);
        assert_has(&allowed.stderr, cause);
        allowed.text();
        assert_eq!(check(&scratch, &["--max-bytes", "1kB"]).code, 1);
    }
}

#[test]
fn ordinary_ends_are_complete() {
    for code in [
        "Process.kill(:TERM, $$); sleep",
        "system(HEAPSCOPE, 'snapshot', $$.to_s); exit!(0)",
        "Process.wait(fork { sampled 1; exec 'sleep', '0.5' })",
    ] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let heapscope = env!("CARGO_BIN_EXE_heapscope");
        recorded(
            &scratch,
            &["--every", "0"],
            &format!("{WAITS}; HEAPSCOPE = {heapscope:?}\n{code}"),
        );
        check(&scratch, &["--max-bytes", "1GB"]).text();
    }
}

#[test]
fn a_lost_exit_dump_passes_nothing() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = format!(
        "{WAITS}\ndumped 1; $noise = Array.new(300) {{ Random.bytes(10_000).unpack1('H*') }}"
    );
    scratch.write("app.rb", code);
    scratch
        .shell("ulimit -f 3000; heapscope record -o out --strings --every 1s -- ruby app.rb")
        .text();
    check(&scratch, &["--max-bytes", "1GB"]).assert_refused("lost its last dump");
}

#[test]
fn max_rss_is_for_the_peak_and_needs_a_recording() {
    let Some(scratch) = with_ruby(&[]) else { return };
    recorded(&scratch, &[], "big = 'x' * 150_000_000; sleep 0.4; big.clear").text();
    assert_eq!(check(&scratch, &["--max-rss", "150MB"]).code, 1);
    scratch.write("heapscope.toml", "max-rss = \"250MB\"");
    assert_has(&check(&scratch, &[]).text(), "ok       max-rss");
    scratch.run(&["check", &shop()]).assert_refused("only a recording's log has RSS");
}

#[test]
fn a_leak_in_the_first_of_two_recordings_fails() {
    let Some(scratch) = with_ruby(&[]) else { return };
    recorded(&scratch, &[], "40.times { Array.new(999) { 'x' * 9 }; GC.start }").text();
    assert_eq!(
        scratch.run(&["check", &fixture("frozen/recording-v1"), "out", "--no-leaks"]).code,
        1
    );
}

#[test]
fn a_thread_more_or_less_fails_no_baseline_and_many_do() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let with_threads = |count: u32| {
        recorded(&scratch, &[], &format!("{count}.times {{ thread = Thread.new {{ sleep }}; Thread.pass until thread.stop? }}"))
            .text();
    };
    with_threads(0);
    check(&scratch, &["--save-baseline", "base.json"]).text();
    for (threads, code) in [(2, 0), (20, 1)] {
        with_threads(threads);
        assert_eq!(check(&scratch, &["--baseline", "base.json"]).code, code, "{threads}");
    }
}

#[test]
fn max_gc_share_needs_a_profile_that_shows_collections() {
    let scratch = Scratch::new();
    scratch.write("spied.folded", "main;work 90\nmain;rest 10\n");
    scratch
        .run(&["check", "spied.folded", "--max-gc-share", "5%"])
        .assert_refused("no sample of garbage");
}

#[test]
fn annotations_have_paths_from_the_repositorys_root_and_junit_has_the_figures() {
    let scratch = Scratch::new();
    scratch.write(".git/HEAD", "");
    scratch.write("backend/app/services/pricing.rb", "");
    for directory in [".", "backend"] {
        let script =
            format!("cd {directory}; heapscope check {} --no-leaks --format github", shop());
        assert_has(&scratch.shell(&script).stdout, "file=backend/app/services/pricing.rb,line=6");
    }
    let junit = scratch.run(&["check", &shop(), "--max-bytes", "1kB", "--format", "junit"]).stdout;
    let (_, failure) = junit.split_once("<failure").unwrap();
    assert_has(failure.split_once('>').unwrap().1, "over the limit of 1.0 kB");
}
