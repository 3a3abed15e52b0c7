//! The Ruby files that run inside the application, and where they are put for it.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::{registry, users};
use crate::util::atomic_file::{Access, write_file};
use crate::util::stable_hash;

macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!($name, ".rb"), include_str!(concat!("agent/", $name, ".rb")))),*]
    };
}

const FILES: &[(&str, &str)] = files!(
    "account" "boot" "borrowed_signal" "capture" "children" "code" "core" "deadlock" "detached" "dump" "dumper" "edges" "ending"
    "forked_dump" "frameworks" "gauge" "hooks" "lifecycle" "mailbox" "memory" "names" "original"
    "profile_order" "profilers" "profiling" "rbtrace" "recorder" "routes" "sampler" "stacks" "surges" "survey" "thread_lines" "tracker" "trail"
    "watch" "watcher" "work"
);

/// Returns the directory of the files. They stay there, because a daemon can start another Ruby
/// with the same `RUBYOPT` long after the recorder has gone.
pub fn install() -> io::Result<PathBuf> {
    let absolute = |variable: &str| {
        std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
    };
    let cache = absolute("XDG_CACHE_HOME").or_else(|| Some(absolute("HOME")?.join(".cache")));
    // RUBYOPT is split at spaces, and has no quoting.
    let cache =
        cache.filter(|path| path.to_str().is_some_and(|path| !path.contains(char::is_whitespace)));
    let mut places =
        users::shared_directory().into_iter().chain(cache.map(|it| it.join("heapscope")));
    let installed = places.find_map(|place| install_in(&place).ok());
    installed.map_or_else(|| install_in(&registry::directory()?), Ok)
}

/// A value for `RUBYOPT` that loads `file` before whatever the user has there.
pub fn ruby_options(file: &Path) -> OsString {
    let mut options = OsString::from(format!("-r{} ", file.display()));
    options.push(std::env::var_os("RUBYOPT").unwrap_or_default());
    options
}

/// Laid out as a gem, so that reports do not take it for the application.
fn install_in(parent: &Path) -> io::Result<PathBuf> {
    let contents = stable_hash::hex(String::from_iter(FILES.iter().map(|it| it.1)).as_bytes());
    let directory =
        parent.join(contents).join(concat!("gems/heapscope-", env!("CARGO_PKG_VERSION"), "/lib"));
    std::fs::create_dir_all(&directory)?;
    for (name, text) in FILES {
        let path = directory.join(name);
        if !std::fs::read(&path).is_ok_and(|present| present == text.as_bytes()) {
            write_file(&path, Access::Usual, |out| out.write_all(text.as_bytes()))?;
        }
    }
    // For a server that changes its user. Without the agent, its Ruby would not even start.
    let is_closed = |path: &PathBuf| path.metadata().is_ok_and(|it| it.mode() & 0o004 == 0);
    let files = FILES.iter().map(|(name, _)| directory.join(name));
    files.filter(is_closed).try_for_each(|file| users::set_mode(&file, 0o644))?;
    let directories = directory.ancestors().take_while(|&it| it != parent).map(Path::to_owned);
    directories.filter(is_closed).try_for_each(|it| users::set_mode(&it, 0o755))?;
    Ok(directory)
}
