//! Builds the command that `recorder` runs. Its environment loads the agent, and is otherwise the
//! user's own.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use super::agent;

/// systemd sets these to the id of the process that its sockets and its watchdog are meant for.
const OWN_PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];
/// Under `bundle exec`, Bundler keeps the earlier `RUBYOPT` here, and puts it back for a hot restart.
const BUNDLERS_RUBYOPT: &str = "BUNDLER_ORIG_RUBYOPT";
/// What Bundler writes there if `RUBYOPT` was not set.
const BUNDLERS_NOTHING: &str = "BUNDLER_ENVIRONMENT_PRESERVER_INTENTIONALLY_NIL";

/// The command `words`, set up so that every Ruby it starts loads the agent and reports to `spool`.
pub fn with_agent(words: &[OsString], agent_directory: &Path, spool: &Path) -> Command {
    let mut command = in_place_of_this_process(words);
    add_ruby_options(&mut command, &agent::ruby_options(agent_directory));
    command.env("HEAPSCOPE_SPOOL", spool).env_remove("HEAPSCOPE_OUTERMOST");
    command
}

/// The command `words` without the agent.
pub fn plain(words: &[OsString]) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    command
}

/// Puts `options` before whatever the user has in `RUBYOPT`.
pub fn add_ruby_options(command: &mut Command, options: &str) {
    command.env("RUBYOPT", prepended(options, std::env::var_os("RUBYOPT")));
    if let Some(earlier) = std::env::var_os(BUNDLERS_RUBYOPT) {
        command.env(BUNDLERS_RUBYOPT, prepended(options, Some(earlier)));
    }
}

/// A value for `RUBYOPT` that has `options`, and then the user's own if there are any.
fn prepended(options: &str, users_own: Option<OsString>) -> OsString {
    let mut all = OsString::from(format!("{options} "));
    all.push(users_own.filter(|it| it != BUNDLERS_NOTHING).unwrap_or_default());
    all
}

/// The command `words`, with any of the [`OWN_PID_VARIABLES`] that name heapscope changed to name
/// the command.
///
/// A child's id is known only once it runs. So a shell sets the variables to its own id, and then
/// becomes the command.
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
