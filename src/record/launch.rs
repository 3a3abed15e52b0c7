//! Builds the command that is recorded: its environment has the agent, and is otherwise the user's.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::agent;

/// systemd sets these to the process that its sockets and its watchdog are meant for.
const OWN_PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];
/// Under `bundle exec`, Bundler keeps the earlier `RUBYOPT` here, and puts it back for a hot restart.
const BUNDLERS_RUBYOPT: &str = "BUNDLER_ORIG_RUBYOPT";
/// What Bundler writes there if there was none.
const BUNDLERS_NOTHING: &str = "BUNDLER_ENVIRONMENT_PRESERVER_INTENTIONALLY_NIL";

pub fn with_agent(words: &[OsString], agent_directory: &Path, spool: &Path) -> Command {
    let mut command = in_place_of_this_process(words);
    add_ruby_options(&mut command, &agent::ruby_options(agent_directory));
    command.env("HEAPSCOPE_SPOOL", spool).env_remove("HEAPSCOPE_OUTERMOST");
    command
}

pub fn plain(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Puts `options` before whatever the user has in `RUBYOPT`.
pub fn add_ruby_options(command: &mut Command, options: &str) {
    let before = |users_own: Option<OsString>| {
        let mut all = OsString::from(format!("{options} "));
        all.push(users_own.filter(|it| it != BUNDLERS_NOTHING).unwrap_or_default());
        all
    };
    command.env("RUBYOPT", before(std::env::var_os("RUBYOPT")));
    if let Some(earlier) = std::env::var_os(BUNDLERS_RUBYOPT) {
        command.env(BUNDLERS_RUBYOPT, before(Some(earlier)));
    }
}

/// A child's id is known only once it runs, so a shell puts that into the variables that need it.
fn in_place_of_this_process(words: &[OsString]) -> Command {
    let own = std::process::id().to_string();
    let meant =
        OWN_PID_VARIABLES.iter().filter(|&name| std::env::var(name).is_ok_and(|it| it == own));
    let settings = Vec::from_iter(meant.map(|name| format!("{name}=$$; ")));
    if settings.is_empty() {
        return plain(words);
    }
    let shell = ["/bin/sh", "-c", &format!("{}exec \"$@\"", settings.concat()), "sh"];
    plain(&[&shell.map(OsString::from), words].concat())
}
