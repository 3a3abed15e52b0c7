//! Recording real Ruby. Each test is skipped, and says so, where its tools are not installed.

use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use crate::ruby::*;
use crate::support::*;

#[test]
fn every_command_finds_the_leak_of_the_smaller_worker() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let workers = program("two_workers.rb");
    scratch.run(&["record", "-o", "out", "--every", "1s", "--", "ruby", &workers]).text();
    let leaks = scratch.json(&["leaks", "out"]);
    assert_eq!(
        (&leaks["verdict"], &leaks["suspects"][0]["holder"]["owner"]),
        (&"leak".into(), &"Audit".into())
    );
    assert_eq!(scratch.json(&["trend", "out"])["verdict"], "leak");
    assert_has(&scratch.run(&["report", "out"]).text(), "Audit::TRAIL");
    assert_eq!(scratch.run(&["check", "out", "--no-leaks"]).code, 1);
    let summary = scratch.json(&["summary", "out"]);
    assert!(summary["bytes"].as_u64() > Some(80_000_000), "the biggest process is the heavy one");
}

#[test]
fn three_programs_get_the_three_verdicts() {
    let keep_message = "KEPT[id] = %(message #{id})";
    let never_free = "Fiddle::Pointer.new(Fiddle.malloc(BLOCK.size))[0, BLOCK.size] = BLOCK";
    let fill_cache = "KEPT[id] = %(value #{id}); KEPT.shift if KEPT.size > 1_000";
    for (request, trend, leaks) in [
        (keep_message, "leak", "leak"),
        (never_free, "native", "none"),
        (fill_cache, "plateau", "none"),
    ] {
        let Some(scratch) = with_ruby(&["fiddle"]) else { return };
        // The program keeps step with its log, so that its curve is the same on any machine.
        let code = format!(
            "require 'fiddle'; {WAITS}; KEPT = {{}}; BLOCK = 'x' * 6_000
            serve = ->(id) {{ {request} }}
            60.times do |batch|
              200.times {{ |number| serve.call(200 * batch + number) }}
              GC.start; sampled 1
              system('heapscope', 'snapshot', $$.to_s) if [19, 39].include?(batch)
            end"
        );
        scratch.write("app.rb", code);
        scratch.shell("heapscope record -o out --every 0 -- ruby -W0 app.rb").text();
        let report = scratch.json(&["trend", "out"]);
        assert_eq!(report["verdict"], trend, "{request}: {}", report["evidence"]);
        let report = scratch.json(&["leaks", "out"]);
        assert_eq!(report["verdict"], leaks, "{request}: {}", report["reasons"]);
        assert_eq!(scratch.run(&["check", "out", "--no-leaks"]).code, i32::from(leaks == "leak"));
    }
}

#[test]
fn a_run_that_records_nothing_does_not_pass_for_the_one_before() {
    let Some(scratch) = with_ruby(&[]) else { return };
    scratch.run(&["record", "-o", "out", "--", "ruby", "-e", "0"]).text();
    let check = |input: &str| scratch.run(&["check", input, "--max-bytes", "1GB"]);
    check("out").text();
    scratch.run(&["record", "-o", "out", "--", "true"]).text();
    check("out").assert_refused("the latest run recorded no Ruby process");
    check(processes(&scratch)[0].to_str().unwrap()).text();
}

/// Leaks over 40 generations.
/// Its garbage makes the loop far more work than Ruby's boot, which a late first sample mixes up with it.
const LEAKING: &str = "SEEN = {}; work = -> { 4000.times { |id| SEEN[id] = 'x' * 200; Array.new(100) { +'' }; GC.start if id % 100 == 0 } }";

/// The agent can lose its turn whenever it looks into its mailbox. Here it always does, for the program's whole work.
#[test]
fn what_the_program_allocates_while_the_agent_reads_its_orders_counts_as_work() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "turn = Queue.new; done = Queue.new
        HeapscopeAgent::Mailbox.prepend(Module.new { define_method(:take_orders) { turn << 1; done.pop; super() } })
        turn.pop; 2_000_000.times { Object.new }; done.close";
    recorded(&scratch, &["--no-trace", "--every", "0"], code).text();
    let log = std::fs::read_to_string(processes(&scratch)[0].join("gc.jsonl")).unwrap();
    let last: serde_json::Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
    assert!(last["work"].as_u64() > Some(2_000_000), "{last}");
}

#[test]
fn dumps_of_an_idle_process_do_not_clear_its_leak() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let mut running = record(&scratch, &[], &format!("{LEAKING}; work.call; puts $$; gets"));
    let process = running.line();
    (0..2).for_each(|_| drop(scratch.run(&["snapshot", &process]).text()));
    running.code();
    let dumps = dumps(&processes(&scratch)[0]);
    assert_eq!(scratch.json(&["leaks", "out"])["compared"].as_array().unwrap().len(), 1);
    for inputs in [vec!["out"], vec![&dumps[0], &dumps[1], &dumps[2]]] {
        let leaks = scratch.json(&[&["leaks"], &inputs[..]].concat());
        assert_eq!(leaks["verdict"], "leak", "{inputs:?}: {}", leaks["reasons"]);
    }
}

#[test]
fn a_leak_in_a_smaller_process_is_found() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = format!(
        "{WAITS}; {LEAKING}; Process.wait(fork {{ work.call; sampled 1 }}); BIG = Array.new(50_000) {{ rand.to_s }}"
    );
    record(&scratch, &[], &code).code();
    let outcome = scratch.run(&["leaks", "out"]);
    assert_has(&outcome.stderr, "of 2 processes");
    assert_has(&outcome.text(), "1. Hash in SEEN");
    assert_eq!(scratch.run(&["check", "out", "--no-leaks"]).code, 1);
}

#[test]
fn the_program_keeps_its_input_output_signals_and_exit_code() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "%w[USR1 HUP].each { |name| trap(name) { $stdout.syswrite(name + $/) } }; trap('TERM') { exit 7 }; Thread.list.each { |it| it.join unless it == Thread.main }; $stdout.syswrite(gets); sleep";
    let mut running = record(&scratch, &[], code);
    writeln!(running.0.stdin.as_mut().unwrap(), "hello").unwrap();
    assert_eq!(running.line(), "hello");
    for signal in ["USR1", "HUP"] {
        kill(signal, &running.0.id().to_string());
        assert_eq!(running.line(), signal);
    }
    kill("TERM", &running.0.id().to_string());
    assert_eq!(running.code(), Some(7));
    let dump = &dumps(&processes(&scratch)[0])[0];
    assert_eq!(Path::new(dump).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(record(&scratch, &[], "Process.kill(:KILL, $$)").code(), Some(137));
    scratch
        .run(&["record", "-o", "out", "--", "no-such-program"])
        .assert_refused("cannot run no-such-program");
}

#[test]
fn helpers_leave_nothing_and_names_trigger_no_autoload() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "module Lazy; autoload :Never, '/nowhere'; HIDDEN = ['x' * 99]; private_constant :HIDDEN; end
        class Jobs; @@done = [Object.new]; end; $seen = [Jobs.new]; system('ruby', '-e', '0'); Process.wait(fork {})
        def Lazy.const_missing(name); abort('autoloaded'); end";
    assert_eq!(record(&scratch, &[], code).code(), Some(0));
    assert_eq!(processes(&scratch).len(), 1);
    let paths =
        scratch.run(&["why", "out", "--site=-e", "--class", "Array", "--limit", "0"]).text();
    ["Lazy::HIDDEN", "Jobs.@@done", "$seen"].iter().for_each(|name| assert_has(&paths, name));
}

#[test]
fn a_disk_that_takes_no_dump_does_not_harm_the_program() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // The agent's own files are over the limit too, so they are installed first.
    scratch.run(&["record", "-o", "first", "--", "true"]).text();
    let outcome = scratch.shell("ulimit -f 100; heapscope record -o out --every 1s -- ruby -e 'sleep 0.02 until Dir[%(out/*/process.json)].any? { |it| File.read(it) =~ /problem/ }; puts :done; exit 3'");
    assert_eq!((outcome.code, outcome.stdout.as_str()), (3, "done\n"));
    assert_has(&outcome.stderr, "cannot save a dump");
    assert_eq!(dumps(&processes(&scratch)[0]).len(), 0);
    assert_eq!(description(&processes(&scratch)[0])["missed_dumps"][0]["first"], 1);
}

#[test]
fn killing_either_side_in_mid_dump_leaves_only_whole_dumps() {
    for kills_recorder in [true, false] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let mut running = record(
            &scratch,
            &["--every", "1s", "--no-trace"],
            "$all = Array.new(400_000) { Object.new }; puts $$; gets; puts :alive",
        );
        let child = running.line();
        // A dump may have begun before all the objects were there.
        let early = processes(&scratch).first().map_or(0, |it| dumps(it).len()) + 1;
        let is_dumping = || {
            let spools = listing(&scratch.path("out/.spool"));
            let files = spools.iter().flat_map(|it| listing(it)).flat_map(|it| listing(&it));
            let mut pipes = files.filter(|it| it.extension().is_some_and(|it| it == "json"));
            dumps(&processes(&scratch)[0]).len() > early && pipes.next().is_some()
        };
        wait_until(|| !processes(&scratch).is_empty());
        wait_until(is_dumping);
        kill("KILL", &if kills_recorder { running.0.id().to_string() } else { child });
        running.code();
        if kills_recorder {
            assert_eq!(running.line(), "alive");
        }
        let dumps = dumps(&processes(&scratch)[0]);
        assert!(dumps.len() > early);
        dumps[early..].iter().for_each(|dump| {
            assert!(
                scratch.json(&["generations", dump, "--strict"])["objects"].as_u64()
                    > Some(400_000)
            )
        });
    }
}

#[test]
fn each_puma_worker_is_recorded_and_answers_a_snapshot() {
    let Some(scratch) = with_ruby(&["puma", "rack"]) else { return };
    let mut puma = Running::start(scratch.command(&[
        "record",
        "-o",
        "out",
        "--",
        "puma",
        "-w",
        "2",
        "-b",
        "tcp://127.0.0.1:0",
        &program("config.ru"),
    ]));
    let (mut address, mut booted) = (String::new(), 0);
    while booted < 2 {
        let line = puma.line();
        booted += usize::from(line.contains("booted"));
        address = line.split_once("http://").map_or(address, |(_, address)| address.to_owned());
    }
    let (mut connection, mut response) =
        (std::net::TcpStream::connect(address).unwrap(), String::new());
    connection.write_all(b"GET /needle HTTP/1.0\r\n\r\n").unwrap();
    connection.read_to_string(&mut response).unwrap();
    let worker = response.lines().last().unwrap();
    assert_eq!(
        scratch.run(&["snapshot", worker, "--strings", "-o", "now.json"]).text(),
        "now.json\n"
    );
    assert_has(&scratch.read("now.json"), "\"value\":\"/needle\"");
    wait_until(|| processes(&scratch).len() == 3);
    kill("TERM", &puma.0.id().to_string());
    puma.code();
    assert!(processes(&scratch).iter().all(|process| !dumps(process).is_empty()));
    assert_has(&scratch.run(&["summary", "out"]).stderr, "of 3 processes");
    // Ruby's table of symbols gains some 70 kB over the generations of boot, however many those are.
    assert_eq!(rows(&scratch.json(&["leaks", "out", "--min-bytes", "200kB"]), "suspects").len(), 0);
}

#[test]
fn the_recipes_for_capturing_by_hand_work() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let recipes = code_blocks(
        &(manual_page("reference/capturing.md") + &manual_page("reference/logs.md")),
        "ruby",
    )
    .join("\n");
    scratch.write("app.rb", format!("{recipes}\nProcess.kill(:PROF, $$)\nsleep 0.05 while Dir['heap-*.json'].empty? || !File.size?('gc.log')"));
    scratch.tool(&["ruby", "app.rb"]);
    let dump = listing(&scratch.path(""))
        .into_iter()
        .find(|path| path.extension().is_some_and(|it| it == "json"))
        .unwrap();
    assert!(
        scratch.json(&["summary", dump.to_str().unwrap(), "--strict"])["traced"]["objects"]
            .as_u64()
            > Some(0)
    );
    assert_eq!(rows(&scratch.json(&["trend", "gc.log"]), "samples").len(), 1);
}

#[test]
fn a_version_1_recording_opens_with_its_names() {
    let recording = fixture("frozen/recording-v1");
    let report = json(&["leaks", &recording]);
    let mut names: Vec<&str> = rows(&report, "suspects")
        .iter()
        .map(|it| it["holder"]["variable"].as_str().unwrap())
        .collect();
    names.sort_unstable();
    assert_eq!(names, ["Mailer.@by_id", "Mailer::SENT", "Thread.current[:trail]"]);
    assert_eq!(json(&["trend", &recording])["verdict"], "leak");
    assert_eq!(
        row(&json(&["top", &recording]), "object_leak.rb:7")["objects"].as_u64().unwrap() / 10,
        800
    );
    assert_has(&run(&["report", &recording]).text(), "Memory over time");
}
