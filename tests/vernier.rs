//! Programs that meet vernier. No package has it, so these run only with `--ignored`, on a Ruby that
//! can load vernier and not stackprof.

use crate::ruby::*;
use crate::support::*;

const SPIN: &str =
    "def spin; stop = Process.times.utime + 0.3; nil while Process.times.utime < stop; end";

#[test]
#[ignore = "needs vernier"]
fn a_program_can_profile_itself_while_it_is_recorded_and_dumped() {
    let Some(scratch) = with_ruby(&["vernier"]) else { return };
    let code = format!(
        "{WAITS}; require 'vernier'; Vernier.profile {{ sampled 3; dumped 1 }}; puts :survived"
    );
    assert_eq!(recorded(&scratch, &["--every", "1s"], &code).text(), "survived\n");
}

#[test]
#[ignore = "needs vernier"]
fn forked_workers_of_a_profiled_command_live_and_are_profiled() {
    let Some(scratch) = with_ruby(&["vernier"]) else { return };
    let code = format!(
        "{SPIN}; def worker; spin; end; def parent; spin; end
        p Array.new(8) {{ Process.wait2(fork {{ worker }}).last.exitstatus }}.uniq; parent"
    );
    assert_eq!(scratch.run(&["profile", "--", "ruby", "-e", &code]).text(), "[0]\n");
    let top = scratch.json(&["top", "--sort", "total", "--limit", "0"]);
    assert!(
        ["Object#worker", "Object#parent"]
            .iter()
            .all(|it| row(&top, it)["total"].as_u64() > Some(0))
    );
}

#[test]
#[ignore = "needs vernier"]
fn a_job_server_is_profiled_and_survives() {
    let Some(scratch) = with_ruby(&["vernier"]) else { return };
    let code = format!(
        "require 'vernier'; {SPIN}; module Sidekiq; class Processor; def execute_job(*); spin; sleep 0.3; end; end; end
        Thread.new {{ loop {{ Sidekiq::Processor.new.execute_job(Object.new, []) }} }}; puts $$; gets"
    );
    let mut running = record(&scratch, &["--no-trace", "--every", "1s"], &code);
    scratch.run(&["profile", &running.line(), "--for", "3s"]).text();
    assert_has(&scratch.run(&["top", "--sort", "total"]).text(), "Object#spin");
    assert_eq!(running.code(), Some(0));
}
