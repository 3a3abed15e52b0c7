//! A recorded program behaves as it does alone.

use std::io::Write;
use std::os::unix::process::CommandExt;

use crate::ruby::*;
use crate::support::*;

const EACH_SECOND: [&str; 2] = ["--every", "1s"];

fn output(scratch: &Scratch, flags: &[&str], code: &str) -> String {
    recorded(scratch, flags, &format!("{WAITS}\n{code}")).text()
}

#[test]
fn the_fork_runs_none_of_the_applications_code() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "note = ->(what) { File.write('ran', \"#{what} #{$$ == OWN}\\n\", mode: 'a') }; OWN = $$
        at_exit { note['at_exit'] }
        KEPT = Object.new; ObjectSpace.define_finalizer(KEPT, proc { note['finalizer'] })
        Process.singleton_class.prepend(Module.new { %i[fork _fork].each { |name| define_method(name) { note['hook']; super() } } })
        log = File.open('log', 'w'); log.write('buffered'); print 'buffered'; dumped 2";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "buffered");
    assert_eq!(scratch.read("ran"), "at_exit true\nfinalizer true\n");
    assert_eq!(scratch.read("log"), "buffered");
}

#[test]
fn wait_and_a_sigchld_handler_see_only_the_applications_children() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "signals = 0; handler = proc { signals += 1 }; trap('CHLD', handler)
        %i[wait waitpid2 waitall].each do |name|
          child = IO.popen('cat', 'w'); pid = child.pid; Thread.new { dumped 1; Process.kill(:TERM, pid) }
          p [Process.send(name)].flatten.grep(Integer) == [pid]
        end
        dumped 1; p signals, trap(:CHLD, 'DEFAULT').equal?(handler), (Process.wait rescue $!.class)";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "true\ntrue\ntrue\n3\ntrue\nErrno::ECHILD\n");
}

#[test]
fn a_program_that_includes_process_finds_no_child_either() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "waiter = Thread.new { dumped 3 }; child = IO.popen('cat', 'w'); include Process
        (found = wait2(-1, WNOHANG) and abort(found.inspect); Thread.pass) while waiter.alive?; puts :done";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "done\n");
}

#[test]
fn the_end_of_a_dumps_fork_does_not_interrupt_zlib() {
    for trap in
        ["", "trap(:CHLD) { abort 'called' }", "p trap(:CHLD, 'DEFAULT'), trap(:CHLD, 'DEFAULT')"]
    {
        let Some(scratch) = with_ruby(&["zlib"]) else { return };
        let code = format!(
            "require 'zlib'; {trap}; waiter = Thread.new {{ dumped 5 }}; block = Array.new(1024) {{ |n| n.to_s.ljust(64) }}.join
            Zlib::GzipWriter.open(File::NULL, 1) {{ |gzip| gzip.write(block) while waiter.alive? }}; puts :done"
        );
        let reported =
            if trap.starts_with('p') { "\"DEFAULT\"\n".repeat(2) } else { String::new() };
        assert_eq!(output(&scratch, &EACH_SECOND, &code), reported + "done\n");
    }
}

#[test]
fn a_child_that_ends_during_a_dump_still_calls_the_handler() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // The collection before a dump's fork runs this finalizer, on the agent's thread.
    let code = "called = Queue.new; trap(:CHLD) { called << Process.wait }; child = spawn('sleep 300')
        kill = proc { (Process.kill(:KILL, child); sleep 0.2) if Thread.current != Thread.main && !$once && ($once = true) }
        while called.empty?; 20.times { ObjectSpace.define_finalizer(Object.new, kill) }; Array.new(2000) { '' }; sleep 0.1; end
        p called.pop == child";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "true\n");
}

#[test]
fn what_only_other_threads_hold_is_in_a_forked_dump_as_in_a_plain_one() {
    let code = "def hoard(list); 4000.times { |id| list << 'x' * 200; GC.start if id % 100 == 0 }; $done << 1; sleep; end
        $done = Queue.new; Thread.new { hoard([]) }; $done.pop
        Thread.new { hoard(Thread.current[:trail] = []) }; $done.pop
        def arm(secret); trap('USR1') { secret }; end; arm(Object.new.inspect * 99); GC.start";
    let held = [&[][..], &["--no-fork"]].map(|flags| {
        let scratch = with_ruby(&[])?;
        output(&scratch, flags, code);
        let top = scratch.json(&["top", "out", "--class", "Thread", "--retained"]);
        let paths = scratch.run(&["why", "out", "--site=-e:2", "--class", "String"]).text();
        assert_has(&paths, "Thread.current[:trail]");
        let armed = scratch.run(&["why", "out", "--site=-e:5", "--class", "String"]).text();
        assert!(armed.contains("the VM") && !armed.contains("Heapscope"), "{armed}");
        top["retained_objects"].as_u64()
    });
    held.into_iter().flatten().for_each(|objects| assert!((8_000..9_000).contains(&objects)));
}

#[test]
fn without_a_watch_no_running_code_is_hooked() {
    for flags in [&["--no-trace"][..], &["--no-trace", "--no-fork"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let code = "TracePoint.prepend(Module.new { def enable(*); abort 'traced'; end })
            Thread.new { loop { Array.new(100) { 'busy' * 2 } } }; dumped 1; puts :done";
        assert_eq!(output(&scratch, &[flags, &EACH_SECOND].concat(), code), "done\n");
    }
}

#[test]
fn a_finalizer_that_takes_a_lock_holds_up_no_dump() {
    for flags in [&EACH_SECOND[..], &["--every", "1s", "--no-fork"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let code = "LOCK = Mutex.new; FINAL = proc { LOCK.synchronize {} unless LOCK.owned? }
            worker = Thread.new { until $done; ObjectSpace.define_finalizer(Object.new, FINAL); LOCK.synchronize { sleep 0.02 }; sleep 0.02; end }
            dumped 2; $done = true; worker.join; GC.start; puts :done; $stdout.flush; exit!(0)";
        assert_eq!(output(&scratch, flags, code), "done\n");
    }
}

#[test]
fn the_first_exception_in_the_agent_is_shown_and_the_program_goes_on() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "Thread.abort_on_exception = true; raised = 0
        HeapscopeAgent::Work.define_singleton_method(:post) { |_| raise %(number #{raised += 1}) }
        sleep 0.01 until raised > 2; exit 3";
    let outcome = scratch.run(&["record", "-o", "faulty", "--", "ruby", "-W0", "-e", code]);
    assert_eq!(outcome.code, 3);
    assert_has(&outcome.stderr, "its agent met an error at session.rb");
    assert_has(&outcome.stderr, "number 1");
    assert!(!outcome.stderr.contains("number 2"), "{}", outcome.stderr);
}

#[test]
fn a_program_that_has_turned_full_collections_off_gets_none_but_is_dumped() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let mut settings = vec!["GC.disable"];
    settings.extend(
        (ruby_version(&scratch) >= (3, 4)).then_some("GC.config(rgengc_allow_full_mark: false)"),
    );
    for (setting, flags) in settings.iter().flat_map(|it| [(it, &[][..]), (it, &["--no-fork"])]) {
        let code = format!(
            "{setting}; before = GC.stat(:major_gc_count)
            2.times {{ Array.new(2_000) {{ +'x' }}; dumped 1; sampled 5 }}; p GC.stat(:major_gc_count) - before"
        );
        let flags = [&["--no-trace", "--every", "2s"], flags].concat();
        assert_eq!(output(&Scratch::new(), &flags, &code), "0\n", "{setting}");
    }
}

#[test]
fn wait_without_hanging_never_finds_a_child() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "dumps = Thread.new { dumped 3 }; seen = 0
        while dumps.alive?
          begin; Process.wait(-1, Process::WNOHANG); seen += 1; rescue Errno::ECHILD; Thread.pass; end
        end
        p seen";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "0\n");
}

#[test]
fn signals_keep_their_order_and_their_number() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // Any process takes signals that wait together by their number, and two of a kind as one. So a
    // round in which this one or heapscope was kept waiting proves nothing, and another is tried.
    let code = "got = []; sent = %w[USR2 USR1 HUP TTOU TTIN USR1 USR1 USR1]
        sent.each { |name| trap(name) { got << name } }
        p((1..50).any? do
          sampled 3; got.clear
          sent.each { |name| Process.kill(name, Process.ppid); sleep 0.004 }
          sampled 3; got == sent
        end)";
    assert_eq!(output(&scratch, &["--no-trace"], code), "true\n");
}

#[test]
fn tracing_is_given_up_before_the_first_ractor() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "exit unless defined?(Ractor)
        all = Array.new(2) { Ractor.new { 200.times { Array.new(3000) { |n| n.to_s }; sleep 0.005 }; Thread.list.size } }
        print all.sum { |it| it.respond_to?(:value) ? it.value : it.take }";
    let outcome = recorded(&scratch, &EACH_SECOND, code);
    let process = description(&processes(&scratch)[0]);
    if !process["ruby"].as_str().unwrap().starts_with('2') {
        assert_eq!(outcome.text(), "2");
        assert_has(process["remarks"][0].as_str().unwrap(), "before the first Ractor");
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_heapscope_or_to_its_group() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "$stdout.sync = true; %w[USR1 USR2 TSTP URG ALRM].each { |name| trap(name) { $stdout.syswrite(name + $/) } }; $stdout.syswrite(%(ready\\n)); gets; puts :end";
    let mut command = scratch.command(&["record", "-o", "out", "--", "ruby", "-e", code]);
    command.process_group(0);
    let mut running = Running::start(command);
    assert_eq!(running.line(), "ready");
    let (alone, group) = (running.0.id().to_string(), format!("-- -{}", running.0.id()));
    for signal in ["USR1", "TSTP", "URG", "ALRM"] {
        for target in [&group, &alone] {
            kill(signal, target);
            assert_eq!(running.line(), signal);
            // A second copy would come before this one.
            kill("USR2", &alone);
            assert_eq!(running.line(), "USR2");
        }
    }
    writeln!(running.0.stdin.as_mut().unwrap()).unwrap();
    assert_eq!((running.line().as_str(), running.code()), ("end", Some(0)));
}

#[test]
fn heapscope_stops_and_goes_on_with_its_program() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "$stdout.sync = true; puts :ready; gets; exit 5";
    let mut command = scratch.command(&["record", "-o", "out", "--", "ruby", "-e", code]);
    command.process_group(0);
    let mut running = Running::start(command);
    running.line();
    let own = running.0.id().to_string();
    kill("TSTP", &own);
    wait_until(|| {
        scratch.tool(&["ps", "-o", "state=", "-p", &own]).is_none_or(|it| it.starts_with('T'))
    });
    kill("CONT", &own);
    assert_eq!(running.code(), Some(5));
}

#[test]
fn ruby_still_reports_a_deadlock_and_only_that() {
    let Some(scratch) = with_ruby(&[]) else { return };
    for code in [
        "Queue.new.pop",
        "m = Mutex.new; Thread.new { m.synchronize { ConditionVariable.new.wait(m) } }.join",
    ] {
        let outcome = recorded(&scratch, &[], code);
        assert_eq!(outcome.code, 1);
        assert_has(&outcome.stderr, "Deadlock?");
    }
    let mut sleeping = record(&scratch, &[], "Thread.new { sleep 1.5; puts $$; sleep }.join");
    let process = sleeping.line();
    (0..2).for_each(|_| {
        drop(scratch.shell(&format!("sleep 1; heapscope snapshot {process} --timeout 60s")).text())
    });
    kill("TERM", &process);
    assert_eq!(sleeping.code(), Some(143));
}

#[test]
fn sockets_from_systemd_are_meant_for_the_program() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let check =
        r#"heapscope record -o out -- ruby -e 'print ENV["LISTEN_PID"] == $$.to_s, ARGV' 'a $b'"#;
    assert_eq!(
        scratch.shell(&format!("export LISTEN_PID=$$; exec {check}")).text(),
        r#"true["a $b"]"#
    );
    assert_eq!(scratch.shell(&format!("LISTEN_PID=1 {check}")).text(), r#"false["a $b"]"#);
}

#[test]
fn a_daemon_stops_tracing_when_the_recording_has_ended() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "traced = -> { ObjectSpace.allocation_sourcefile(Object.new) }; abort 'untraced' unless traced.call
        Process.daemon(true); sleep 0.05 until File.exist?('recorded')
        late = fork { exit!(traced.call ? 1 : 0) }; Process.wait(late)
        300.times { traced.call ? sleep(0.1) : break }; File.write('draft', [$?.success?, traced.call].inspect); File.rename('draft', 'end')";
    recorded(&scratch, &[], code).text();
    scratch.write("recorded", "");
    wait_until(|| scratch.path("end").exists());
    assert_eq!(scratch.read("end"), "[true, nil]");
}

#[test]
fn a_program_whose_name_is_not_ascii_is_recorded() {
    let Some(scratch) = with_ruby(&[]) else { return };
    scratch.write("größe-überprüfen", "#!/bin/sh\nexec ruby -e '$0 = ARGV[0]; File.write(%q(/proc/self/comm), ARGV[0]) rescue 0; sleep 0.5' \"$0\"\n");
    scratch.shell("chmod +x gr*; LC_ALL=C heapscope record -o out -- ./gr*").text();
    assert_eq!(dumps(&processes(&scratch)[0]).len(), 1);
    assert_has(description(&processes(&scratch)[0])["title"].as_str().unwrap(), "größe");
}

#[test]
fn a_master_and_a_fork_that_do_no_work_are_not_dumped_and_leave_no_gap() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "$stdout.sync = true; wake, waker = IO.pipe
        idle = fork { waker.close; wake.read }
        busy = fork { (Array.new(999) { 'x' * 9 }; sleep 0.01) until stored > 2 && File.exist?(%(out/#{idle}/gc.jsonl)) }
        Process.wait(busy); waker.close; Process.wait(idle)
        puts Dir['out/*/*.zst'].map { |it| File.dirname(it) }.uniq == [%(out/#{busy})], system(ARGV[0], *%w[check out --max-bytes 1GB], out: File::NULL)";
    let ruby = ["--", "ruby", "-e", &format!("{WAITS}\n{code}"), env!("CARGO_BIN_EXE_heapscope")];
    let outcome =
        scratch.run(&[&["record", "-o", "out", "--no-trace", "--watch"][..], &ruby].concat());
    assert_eq!(outcome.text(), "true\ntrue\n");
}

#[test]
fn a_dump_neither_touches_stdout_nor_turns_the_collector_off() {
    let Some(scratch) = with_ruby(&[]) else { return };
    // The pipe is full and has more waiting in its buffer, so a flush would never end.
    let code = "reader, writer = IO.pipe; nil until writer.write_nonblock('x' * 4096, exception: false) == :wait_writable
        writer.sync = false; writer.write('more'); $stdout = writer; $stderr = IO.pipe.last.tap(&:close)
        dumps = Thread.new { dumped 2 }; was_off = false
        (was_off ||= GC.enable; Thread.pass) while dumps.alive?
        STDOUT.syswrite([was_off, $stdout.equal?(writer)].inspect); exit!(0)";
    assert_eq!(output(&scratch, &EACH_SECOND, code), "[false, true]");
}

#[test]
fn threads_do_no_more_work_after_the_last_at_exit_block() {
    for flags in [&[][..], &["--no-fork"]] {
        let Some(scratch) = with_ruby(&[]) else { return };
        let code = "jobs = Queue.new; at_exit { jobs << 1 }
            worker = Thread.new { begin; jobs.pop; Thread.pass; puts :late; ensure; puts :ensured; end }
            sampled 1; Thread.pass until worker.stop?; Thread.current.priority = 3";
        assert_eq!(output(&scratch, flags, code), "ensured\n");
    }
}

#[test]
fn the_last_dump_follows_the_at_exit_blocks_of_a_library_on_the_command_line() {
    let Some(scratch) = with_ruby(&[]) else { return };
    scratch.write(
        "autorun.rb",
        "Order = Class.new; at_exit { at_exit { $all = Array.new(70) { Order.new } }; exit 3 }",
    );
    assert_eq!(
        scratch.run(&["record", "-o", "out", "--", "ruby", "-r./autorun", "-e", "0"]).code,
        3
    );
    assert_eq!(
        row(&scratch.json(&["top", "out", "--by", "class", "--class", "Order"]), "Order")["objects"],
        70
    );
    assert_eq!(description(&processes(&scratch)[0])["ending"]["detail"], 3);
}

#[test]
fn a_process_in_another_pid_namespace_is_left_alone_and_the_user_is_told() {
    let Some(scratch) = with_own_mounts() else { return };
    let outcome =
        scratch.shell("heapscope record -o out -- unshare -rpf --mount-proc ruby -e 'p $$'");
    assert_has(&outcome.stderr, "PID namespace of its own");
    assert_eq!((outcome.text().as_str(), processes(&scratch).len()), ("1\n", 0));
}

#[test]
fn many_workers_all_get_their_turns() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "12.times { fork { sleep 0.2 until Dir['out/*/0002.json.zst'].size > 12 || Dir['out/*/0004.json.zst'].any?; exit!(0) } }; Process.waitall";
    output(&scratch, &["--every", "1s", "--no-trace"], code);
    let counts = Vec::from_iter(processes(&scratch).iter().map(|it| dumps(it).len()));
    assert!(counts.len() == 13 && counts.iter().all(|&count| count >= 2), "{counts:?}");
}

#[test]
fn a_wait_to_open_a_named_pipe_is_not_interrupted() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let code = "File.mkfifo('pipe')
        Thread.new { sleep 0.01 until File.read(\"/proc/#{$$}/wchan\").match?(/partner|fifo/); puts $$; gets; File.write('pipe', 'whole') }
        puts File.read('pipe')";
    let mut running = record(&scratch, &[], code);
    let process = running.line();
    assert_has(&scratch.run(&["snapshot", &process]).stderr, "waiting for a named pipe");
    writeln!(running.0.stdin.as_mut().unwrap()).unwrap();
    assert_eq!((running.line().as_str(), running.code()), ("whole", Some(0)));
}
