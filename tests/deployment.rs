//! `record` where servers run: as root for another user, and without a home.

use std::os::unix::fs::MetadataExt;

use crate::ruby::*;
use crate::support::*;

const NOBODY: u32 = 65_534;

/// Only root can change its user.
fn as_root() -> Option<Scratch> {
    let scratch = with_ruby(&[])?;
    if scratch.shell("setpriv --reuid=65534 true").code != 0 {
        skip("setpriv, with the rights of root,");
        return None;
    }
    Some(scratch)
}

fn assert_dumps_as_nobody(scratch: &Scratch, mut running: Running) {
    let process = running.line();
    assert_eq!(running.line(), NOBODY.to_string());
    let dump = scratch.run(&["snapshot", &process]).text();
    assert_eq!(row(&scratch.json(&["top", dump.trim(), "--by", "class"]), "Order")["objects"], 70);
    assert_eq!(std::fs::metadata(dump.trim()).unwrap().uid(), 0);
    assert_eq!(running.code(), Some(0));
}

const SERVE: &str = "Order = Class.new; $all = Array.new(70) { Order.new }; sleep 0.3; puts $$, Process.uid; $stdout.flush; gets";

#[test]
fn a_server_that_changes_its_user_stays_one_recorded_process() {
    let Some(scratch) = as_root() else { return };
    let code =
        format!("sleep 0.3; Process::Sys.setgid({NOBODY}); Process::Sys.setuid({NOBODY}); {SERVE}");
    assert_dumps_as_nobody(&scratch, record(&scratch, &["--no-trace"], &code));
    assert_eq!(Vec::from_iter(processes(&scratch).iter().map(|it| dumps(it).len())), [2]);
}

#[test]
fn a_server_that_is_started_as_another_user_is_recorded_whatever_the_umask() {
    let Some(scratch) = as_root() else { return };
    let script = format!(
        "umask 077; exec \"$0\" record -o out --no-trace -- setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups ruby -C / -e '{SERVE}'"
    );
    let mut command = std::process::Command::new("sh");
    command.args(["-c", &script, env!("CARGO_BIN_EXE_heapscope")]).current_dir(scratch.path(""));
    assert_dumps_as_nobody(&scratch, Running::start(command));
}

#[test]
fn the_servers_user_cannot_have_root_write_through_a_link() {
    let Some(scratch) = as_root() else { return };
    scratch.write("roots", "kept");
    let code = format!(
        r#"Process::Sys.setuid({NOBODY})
        mailbox = ENV["HEAPSCOPE_SPOOL"] + "/" + File.basename(HeapscopeAgent.instance_variable_get(:@session).instance_variable_get(:@mailbox).path(""))
        sleep 0.01 until File.owned?(mailbox)
        ["has-orders", "profiler.lock", "../answer-1"].each {{ |name| File.unlink(File.join(mailbox, name)) rescue 0; File.symlink("{}", File.join(mailbox, name)) }}
        File.write(File.join(mailbox, "ask"), '{{"event":"dump_asked","asker":1,"keeps_strings":false}}')
        File.rename(File.join(mailbox, "ask"), File.join(mailbox, "0-1.event"))
        sleep 0.01 while File.symlink?(File.join(mailbox, "../answer-1"))
        {SERVE}"#,
        scratch.path("roots").display()
    );
    let mut running = record(&scratch, &["--no-trace"], &code);
    let process = running.line();
    scratch.run(&["snapshot", &process]).text();
    scratch.run(&["profile", &process, "--for", "1s"]).assert_refused("cannot reach it");
    assert_eq!((running.code(), scratch.read("roots").as_str()), (Some(0), "kept"));
}

#[test]
fn a_home_that_cannot_be_written_is_no_obstacle() {
    let Some(scratch) = with_ruby(&[]) else { return };
    let script = "unset XDG_CACHE_HOME XDG_STATE_HOME; export HOME=/proc/none
        heapscope record -o out -- ruby -e 'Order = Class.new; $one = Order.new' && heapscope top out --class Order --by class";
    assert_has(&scratch.shell(script).text(), "Order");
}
