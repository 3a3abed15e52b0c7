//! `snapshot` and `record --pid` on Ruby processes that were started plainly.

#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

use std::process::Command;

use serde_json::Value;

use crate::ruby::*;
use crate::support::*;

const NOBODY: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";
const PTRACE: u32 = 101;
/// A seccomp filter's verdict: fail with `EPERM`.
const REFUSE: u32 = 0x0005_0001;
/// Leaks on its line 3 for as long as its stdin is open, under requests of the name `GET /orders`.
const LEAKING: &str = "module Audit; TRAIL = []; end
    def handle(_)
      Audit::TRAIL << 'x' * 4_000
    end
    def work = (Array.new(2_000, &:to_s); serve(method(:handle), '/orders'); sleep 0.005)";

/// Only root may trace a process that is not its own child everywhere.
pub fn with_tracing(libraries: &[&str]) -> Option<Scratch> {
    let scratch = with_ruby(libraries)?;
    if scratch.shell(&format!("{NOBODY} true")).code != 0 {
        skip("setpriv, with the rights of root,");
        return None;
    }
    Some(scratch)
}

/// Runs `code` as app.rb after the words of `prefix`, and returns once it has printed a first line.
fn start(scratch: &Scratch, prefix: &str, code: &str) -> (Running, String) {
    scratch.write("app.rb", format!("$stdout.sync = true; {code}\n"));
    let mut command = Command::new("sh");
    command.args(["-c", &format!("exec {prefix} ruby -W0 app.rb")]).current_dir(scratch.path(""));
    let mut running = Running::start(command);
    running.line();
    let process = running.0.id().to_string();
    (running, process)
}

fn leaking_server() -> String {
    let puma = PUMA.split("sleep 0.01 while").next().unwrap();
    format!("{puma}{LEAKING}")
}

/// Records until the leak's line has been seen, and gives the process's diagnosis.
fn record_until_line_is_seen(scratch: &Scratch, process: &str) -> Value {
    let arguments = ["record", "-o", "out", "--pid", process, "--watch", "--every", "1s"];
    let mut recorder = Running::start(scratch.command(&arguments));
    let has_line = || {
        let outcome = scratch.run(&["leaks", "out"]);
        outcome.stdout.contains("Likely leak") && outcome.stdout.contains("stored at   app.rb:3")
    };
    wait_until(has_line);
    kill("INT", &recorder.0.id().to_string());
    assert_eq!(recorder.code(), Some(0));
    scratch.json(&["diagnose", "out"])["processes"][0].clone()
}

#[test]
fn a_snapshot_says_what_is_big_and_leaves_the_process_as_it_was() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = "module Prices; TABLE = Array.new(20_000) { 'secret' * 100 }; end; puts :ready; gets
        sleep 0.05 while ObjectSpace.each_object(Thread).count(&:alive?) > 1
        p Thread.list.size, ENV.keys.grep(/SPOOL|OUTERMOST/), trap(:CHLD, 'DEFAULT')";
    let (mut running, process) = start(&scratch, "", code);
    for name in ["first.json.zst", "second.json.zst"] {
        let outcome = scratch.run(&["snapshot", &process, "-o", name]);
        assert_eq!(outcome.stdout.trim(), name, "{}", outcome.stderr);
        assert_has(&outcome.stderr, "Prices::TABLE Array (20,000 elements)");
        assert_has(&outcome.stderr, "live Ruby objects");
        assert!(!unzstd(&scratch.path(name).display().to_string()).contains("secretsecret"));
    }
    assert_eq!(running.code(), Some(0));
    assert_eq!([(); 3].map(|()| running.line()), ["1", "[]", "\"DEFAULT\""]);
    assert!(
        listing(&scratch.path("")).iter().all(|it| !it.to_string_lossy().contains(".heapscope-"))
    );
}

#[test]
fn an_idle_process_is_reached_and_no_wait_of_its_main_thread_ends() {
    let waits = [
        "sleep",
        "sleep 1_000",
        "Queue.new.pop",
        "Mutex.new.then { |it| it.synchronize { ConditionVariable.new.wait(it) } }",
        "IO.select([IO.pipe.tap { |it| $pipe = it }.first], nil, nil, 1_000)",
        "Thread.new { sleep }.join",
        "IO.pipe.tap { |it| $pipe = it }.first.gets",
        "require 'socket'; UNIXServer.new('socket').accept",
    ];
    for wait in waits {
        let Some(scratch) = with_tracing(&[]) else { return };
        let code = format!(
            "Thread.new {{ Thread.pass until Thread.main.stop?; puts :ready; $stdin.read; exit!(0) }}; {wait}; exit!(3)"
        );
        let (mut running, process) = start(&scratch, "", &code);
        scratch.run(&["snapshot", &process]).text();
        assert_eq!(running.code(), Some(0), "{wait}");
    }
}

#[test]
fn one_that_cannot_be_woken_is_reported_as_idle_and_later_runs_nothing() {
    let Some(scratch) = with_tracing(&["fiddle"]) else { return };
    let code = "require 'fiddle'; buffer = Fiddle.malloc(1)
        read = Fiddle::Function.new(Fiddle::Handle::DEFAULT['read'], [Fiddle::TYPE_LONG] * 3, Fiddle::TYPE_LONG)
        Thread.new { Thread.pass until Thread.main.stop?; puts :ready }
        p read.call(0, buffer, 1); sleep 0.2; p defined?(HeapscopeAgent), Thread.list.size";
    let (mut running, process) = start(&scratch, "", code);
    scratch.run(&["snapshot", &process]).assert_refused("it is idle");
    assert_eq!(running.code(), Some(0));
    assert_eq!([(); 3].map(|()| running.line()), ["0", "nil", "1"]);
}

#[test]
fn the_leak_of_a_worker_that_was_already_running_gets_its_line_and_its_request() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = format!(
        "{}; worker = fork {{ puts :ready; work until IO.select([$stdin], nil, nil, 0) }}; $stdin.read; Process.wait(worker); exit($?.success?)",
        leaking_server()
    );
    let (mut running, process) = start(&scratch, "", &code);
    let worker = record_until_line_is_seen(&scratch, &process);
    assert_ne!(worker["pid"].to_string(), process);
    assert_eq!(worker["ending"]["how"], "outlived");
    assert_eq!(worker["work"][0]["name"], "GET /orders");
    assert_eq!(processes(&scratch).len(), 2);
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_process_of_another_user_in_a_container_of_its_own_is_recorded_from_outside() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code =
        format!("{}; puts :ready; work until IO.select([$stdin], nil, nil, 0)", leaking_server());
    // Its source is in its own /tmp too, where nothing outside can see it.
    let inside = format!(
        "exec 3<app.rb; mount -t tmpfs none /tmp; mount -t tmpfs none /var/cache; cd /tmp; cat <&3 >app.rb; exec {NOBODY} \"$@\""
    );
    let prefix = format!("unshare --pid --fork --kill-child --mount-proc sh -c '{inside}' sh");
    let (mut running, parent) = start(&scratch, &prefix, &code);
    let process = scratch.shell(&format!("pgrep -P {parent}")).text();
    let diagnosis = record_until_line_is_seen(&scratch, process.trim());
    assert_eq!(diagnosis["pid"].to_string(), process.trim());
    let left =
        scratch.shell(&format!("cd /proc/{}/root/tmp && find . -mindepth 1", process.trim()));
    assert_eq!(left.text(), "./app.rb\n");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_recorder_that_is_killed_invents_no_kill_and_another_can_attach() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let (mut running, process) = start(&scratch, "", "puts :ready; gets");
    let mut recorder = Running::start(scratch.command(&["record", "-o", "out", "--pid", &process]));
    wait_until(|| processes(&scratch).iter().any(|it| !dumps(it).is_empty()));
    scratch.run(&["record", "--pid", &process]).assert_refused("being recorded already");
    recorder.0.kill().unwrap();
    recorder.code();
    let report = scratch.json(&["diagnose", "out"]);
    assert_eq!(
        (&report["kills"], &report["diagnosis"]),
        (&Value::Array(vec![]), &"unknown".into())
    );
    scratch.run(&["record", "-o", "again", "--pid", &process, "--for", "2s"]).text();
    assert_eq!(scratch.json(&["diagnose", "again"])["diagnosis"], "unknown");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_handler_and_a_wait_from_before_see_no_child_of_the_agents() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = "handler = proc { abort 'called' }; trap(:CHLD, handler); puts :ready; gets; exit(trap(:CHLD, 'DEFAULT').equal?(handler))";
    let (mut running, process) = start(&scratch, "", code);
    scratch.run(&["snapshot", &process]).text();
    assert_eq!(running.code(), Some(0));

    let code = "child = spawn('cat'); Thread.new { Thread.pass until Thread.main.stop?; puts :ready }; exit(Process.wait == child)";
    let (mut running, process) = start(&scratch, "", code);
    scratch.run(&["snapshot", &process]).assert_refused("waiting for its children");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_program_that_ignores_its_children_gets_no_zombies() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = "trap(:CHLD, 'IGNORE'); puts :ready; gets
        child = spawn('true'); sleep 0.01 while File.exist?(%(/proc/#{child}))";
    let (mut running, process) = start(&scratch, "", code);
    scratch.run(&["snapshot", &process]).text();
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_small_limit_on_files_does_not_kill_the_process() {
    let Some(scratch) = with_tracing(&[]) else { return };
    for limit in [0, 1_000] {
        let code = format!("Process.setrlimit(:FSIZE, {limit}); puts :ready; gets");
        let (mut running, process) = start(&scratch, "", &code);
        scratch.run(&["snapshot", &process]).assert_refused("ulimit -f");
        assert_eq!(running.code(), Some(0));
    }
}

#[test]
fn two_constants_that_leak_alike_have_fingerprints_and_lines_of_their_own() {
    let Some(scratch) = with_tracing(&[]) else { return };
    // Puma evaluates its `config.ru` in this way.
    scratch.write(
        "config.ru",
        "AUDIT = []; SESSIONS = []\n-> do\n  AUDIT << 'a' * 4_000\n  SESSIONS << 's' * 4_000\nend",
    );
    let code = "app = eval(File.read('config.ru'), TOPLEVEL_BINDING, 'config.ru'); puts :ready
        (app.call; Array.new(2_000, &:to_s)) until IO.select([$stdin], nil, nil, 0.005)";
    let (mut running, process) = start(&scratch, "", code);
    let arguments = ["record", "-o", "out", "--pid", &process, "--watch", "--every", "1s"];
    let mut recorder = Running::start(scratch.command(&arguments));
    wait_until(|| {
        let report = scratch.run(&["leaks", "out"]).stdout;
        [3, 4].iter().all(|line| report.contains(&format!("stored at   config.ru:{line}")))
    });
    kill("INT", &recorder.0.id().to_string());
    assert_eq!((recorder.code(), running.code()), (Some(0), Some(0)));
    let report = scratch.json(&["leaks", "out"]);
    let [first, second] = rows(&report, "suspects") else { panic!("{report:#}") };
    assert_ne!(first["fingerprint"], second["fingerprint"]);
}

#[test]
fn a_worker_that_is_not_reached_keeps_the_others_from_clearing_the_recording() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = "worker = fork { Process.kill(:STOP, $$) }; Process.wait(worker, Process::WUNTRACED); puts :ready
        (Array.new(2_000, &:to_s); sleep 0.01) until IO.select([$stdin], nil, nil, 0); Process.kill(:KILL, worker)";
    let (mut running, process) = start(&scratch, "", code);
    assert_has(
        &scratch.run(&["record", "-o", "out", "--pid", &process, "--for", "8s"]).stderr,
        "it is stopped",
    );
    assert_eq!(scratch.json(&["leaks", "out"])["verdict"], "unknown");
    assert_ne!(scratch.json(&["diagnose", "out"])["diagnosis"], "healthy");
    scratch.run(&["check", "out", "--no-leaks"]).assert_refused("could not be attached to");
    assert_eq!(running.code(), Some(0));
}

#[test]
fn the_recording_ends_when_its_process_runs_another_program() {
    let Some(scratch) = with_tracing(&[]) else { return };
    let code = "puts :ready; sleep 0.05 while Dir['out/*/*.zst'].empty?; exec 'cat'";
    let (mut running, process) = start(&scratch, "", code);
    assert_has(
        &scratch.run(&["record", "-o", "out", "--pid", &process]).stderr,
        "runs another program",
    );
    assert_eq!(running.code(), Some(0));
}

#[test]
fn a_busy_process_notices_neither_attachments_nor_the_death_of_heapscope() {
    let Some(scratch) = with_tracing(&["fiddle", "zlib"]) else { return };
    let stress = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/attach-stress.rb");
    let outcome = scratch.shell(&format!("ruby {stress} {} 10", env!("CARGO_BIN_EXE_heapscope")));
    assert_has(&outcome.text(), "1 kills harmed nothing");
}

#[test]
fn what_cannot_be_attached_to_is_refused_with_the_reason() {
    let Some(scratch) = with_tracing(&["fiddle"]) else { return };
    scratch.run(&["snapshot", &std::process::id().to_string()]).assert_refused("not CRuby");
    let (mut running, process) = start(&scratch, "", "puts :ready; gets");
    scratch.write("filter.rb", filter_of_calls(&[PTRACE], REFUSE));
    scratch
        .shell(&format!("ruby -W0 filter.rb heapscope snapshot {process}"))
        .assert_refused("forbids ptrace");
    kill("STOP", &process);
    wait_until(|| {
        std::fs::read_to_string(format!("/proc/{process}/status")).unwrap().contains("(stopped)")
    });
    scratch.run(&["snapshot", &process]).assert_refused("kill -CONT");
    kill("CONT", &process);
    assert_eq!(running.code(), Some(0));
}

#[test]
fn snapshot_uses_rbtrace_where_it_may_not_trace_but_only_if_asked_to() {
    let Some(scratch) = with_ruby(&["rbtrace", "fiddle"]) else { return };
    let code = "require 'rbtrace'; class Work; end; KEPT = ['needle']; puts :ready; sleep 0.05 until IO.select([$stdin], nil, nil, 0)";
    let (mut running, process) = start(&scratch, "", code);
    scratch.write("filter.rb", filter_of_calls(&[PTRACE], REFUSE));
    let snapshot = format!("ruby -W0 filter.rb heapscope snapshot {process} -o now.json.zst");
    scratch.shell(&snapshot).assert_refused("`--rbtrace` can take a dump");
    let outcome = scratch.shell(&format!("{snapshot} --strings --rbtrace"));
    assert_has(&outcome.stderr, "ends a `sleep`");
    assert_has(
        &unzstd(&scratch.path("now.json.zst").display().to_string()),
        "\"value\":\"needle\"",
    );
    assert_eq!(running.code(), Some(0));
}
