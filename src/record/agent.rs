//! The Ruby files that run inside the application, and where they are put for it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};

use crate::util::atomic_file::{Access, write_file};
use crate::util::stable_hash;

const FILES: [(&str, &str); 17] = [
    ("boot.rb", include_str!("agent/boot.rb")),
    ("children.rb", include_str!("agent/children.rb")),
    ("deadlock.rb", include_str!("agent/deadlock.rb")),
    ("detached.rb", include_str!("agent/detached.rb")),
    ("dump.rb", include_str!("agent/dump.rb")),
    ("ending.rb", include_str!("agent/ending.rb")),
    ("forked_dump.rb", include_str!("agent/forked_dump.rb")),
    ("hooks.rb", include_str!("agent/hooks.rb")),
    ("lifecycle.rb", include_str!("agent/lifecycle.rb")),
    ("mailbox.rb", include_str!("agent/mailbox.rb")),
    ("memory.rb", include_str!("agent/memory.rb")),
    ("names.rb", include_str!("agent/names.rb")),
    ("original.rb", include_str!("agent/original.rb")),
    ("rbtrace.rb", include_str!("agent/rbtrace.rb")),
    ("recorder.rb", include_str!("agent/recorder.rb")),
    ("sampler.rb", include_str!("agent/sampler.rb")),
    ("thread_lines.rb", include_str!("agent/thread_lines.rb")),
];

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
    match cache.map(|cache| install_in(&cache.join("heapscope"))) {
        Some(Ok(directory)) => Ok(directory),
        _ => install_in(&super::registry::directory()?),
    }
}

/// A value for `RUBYOPT` that loads `file` before whatever the user has there.
pub fn ruby_options(file: &Path) -> OsString {
    let mut options = OsString::from(format!("-r{} ", file.display()));
    options.push(std::env::var_os("RUBYOPT").unwrap_or_default());
    options
}

/// Laid out as a gem, so that reports do not take it for the application.
fn install_in(parent: &Path) -> io::Result<PathBuf> {
    let contents = stable_hash::hex(FILES.map(|(_, text)| text).concat().as_bytes());
    let directory =
        parent.join(contents).join(concat!("gems/heapscope-", env!("CARGO_PKG_VERSION"), "/lib"));
    std::fs::create_dir_all(&directory)?;
    for (name, text) in FILES {
        let path = directory.join(name);
        if !std::fs::read(&path).is_ok_and(|present| present == text.as_bytes()) {
            write_file(&path, Access::Usual, |out| out.write_all(text.as_bytes()))?;
        }
    }
    Ok(directory)
}
