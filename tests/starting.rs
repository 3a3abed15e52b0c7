//! The program starts and restarts, whatever is wrong with the recording.

use crate::ruby::*;
use crate::support::*;

const SERVER: &str = "ruby -e 'puts :ran; exit 0'";
const CHECK: &str =
    "heapscope check disk/out --max-bytes 1GB >/dev/null && echo passed || echo refused";

/// Records a run, does `harm` to the disk, and then records and checks again with these flags.
fn after_harm(harm: &str, flags: &str) -> Option<Outcome> {
    let scratch = with_own_mounts()?;
    let script = format!(
        "mkdir disk notes; export TMPDIR=$PWD/notes; mount -t tmpfs -o size=80m none disk
        heapscope record -o disk/out -- {SERVER}; {CHECK}
        {harm}
        heapscope record -o disk/out {flags} -- {SERVER} || echo status $?; {CHECK}"
    );
    Some(in_own_mounts(&scratch, &script))
}

#[test]
fn on_a_full_or_read_only_disk_the_program_runs_and_the_run_before_passes_nothing() {
    for harm in ["cat /dev/zero >disk/fill 2>/dev/null || true", "mount -o remount,ro disk"] {
        for (flags, run) in [("", "ran"), ("--strict", "status 2")] {
            let Some(outcome) = after_harm(harm, flags) else { return };
            assert_has(&outcome.stderr, "disk/out: cannot write");
            assert_has(&outcome.stderr, "the latest run recorded no Ruby process");
            assert_eq!(outcome.text(), format!("ran\npassed\n{run}\nrefused\n"), "{harm}");
        }
    }
}

#[test]
fn a_marker_that_was_lost_is_written_anew() {
    for harm in [": >", "head -c 40 /dev/zero >", "printf '{\"heapscope_recording\": 1, \"ru' >"] {
        let Some(outcome) = after_harm(&format!("{harm}disk/out/recording.json"), "") else {
            return;
        };
        assert_has(&outcome.stderr, "empty or cut short");
        assert_eq!(outcome.text(), "ran\npassed\nran\npassed\n");
    }
}

#[test]
fn a_recording_json_that_is_not_ours_stays_as_it_is() {
    let Some(scratch) = with_ruby(&[]) else { return };
    for text in ["{\"song\": \"mine\"}", "{\"heapscope_recording\": 2}"] {
        scratch.write("out/recording.json", text);
        let outcome = recorded(&scratch, &[], "exit defined?(HeapscopeAgent) ? 1 : 4");
        assert_has(&outcome.stderr, "runs without being recorded");
        assert_eq!((outcome.code, scratch.read("out/recording.json").as_str()), (4, text));
    }
}

#[test]
fn a_restart_that_overlaps_the_run_before_is_recorded_beside_it() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let mut first = record(&scratch, &[], "Old = Class.new; $kept = Old.new; puts $$; gets");
    let old = first.line();
    recorded(&scratch, &["--strict"], "0").assert_refused("another `heapscope record`");
    let second = recorded(&scratch, &[], "New = Class.new; $kept = New.new");
    assert_has(&second.stderr, "another `heapscope record`");
    assert_eq!((second.code, first.code()), (0, Some(0)));
    for (input, class) in [("out".to_owned(), "New"), (format!("out/{old}"), "Old")] {
        let top = scratch.json(&["top", &input, "--by", "class", "--class", class]);
        assert_eq!(row(&top, class)["objects"], 1);
    }
    assert!(!scratch.path("out/.spool").exists());
}

#[test]
fn ruby_starts_while_the_agents_files_are_gone_and_is_recorded_once_they_are_back() {
    let Some(scratch) = with_own_mounts() else { return };
    scratch.write(
        "app.rb",
        r#"require "fileutils"; $stdout.sync = true
        boot = ENV["RUBYOPT"][/-I(\S+)/, 1]
        Process.kill(:STOP, Process.ppid)
        parts = File.join(boot, "../parts")
        FileUtils.rm(parts); system("ruby", "-e", "puts defined?(HeapscopeAgent::Session) || :without_one")
        Process.kill(:CONT, Process.ppid)
        sleep 0.01 until File.exist?(parts)
        Process.kill(:STOP, Process.ppid)
        FileUtils.rm_rf(boot[%r{.*(?=/gems/)}]); system("ruby", "-e", "puts :without_all")
        Process.kill(:CONT, Process.ppid)
        sleep 0.01 until File.exist?(File.join(boot, "objspace.rb"))
        exec("ruby", "-e", "puts HeapscopeAgent")"#,
    );
    let outcome = in_own_mounts(&scratch, "heapscope record -o out -- ruby app.rb");
    assert_eq!(outcome.text(), "without_one\nwithout_all\nHeapscopeAgent\n");
}

#[test]
fn a_limit_on_files_that_the_agent_is_over_costs_only_the_recording() {
    let Some(scratch) = with_own_mounts() else { return };
    let script = "ulimit -f 10; heapscope record -o out -- ruby -e 'puts :ran'";
    let outcome = in_own_mounts(&scratch, script);
    assert_has(&outcome.stderr, "runs without being recorded");
    assert_eq!(outcome.text(), "ran\n");
}

/// As with the manual's Procfile, and Puma's hot restart.
#[test]
fn the_agent_survives_bundlers_return_to_the_original_environment() {
    let Some(scratch) = with_ruby(&["bundler"]) else { return };
    scratch.write("Gemfile", "");
    scratch.write(
        "app.rb",
        "$stdout.sync = true; puts HeapscopeAgent, $VERBOSE.inspect
        Bundler.with_original_env { exec(RbConfig.ruby, __FILE__, 'again') } if ARGV.empty?",
    );
    for (options, verbose) in [("env -u RUBYOPT", "false"), ("RUBYOPT=-W0", "nil")] {
        let outcome =
            scratch.shell(&format!("{options} bundle exec heapscope record -o out -- ruby app.rb"));
        assert_eq!(outcome.text(), format!("HeapscopeAgent\n{verbose}\n").repeat(2));
    }
}
