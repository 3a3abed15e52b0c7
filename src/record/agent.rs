//! Carries the agent's Ruby files in the binary, and installs them where a Ruby process can load
//! them.
//!
//! `agent/README.md` has a map of the files. `launch` points `RUBYOPT` at the installed copy, and
//! `attached_spool` writes a copy for a process that is already running.

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use rustix::process::{Resource, getrlimit};

use super::{registry, users};
use crate::util::atomic_file::{Access, directory_of, write_file};
use crate::util::stable_hash;

/// Pairs each file's path under `agent/` with its source.
macro_rules! files {
    ($($name:literal)*) => {
        &[$((concat!($name, ".rb"), include_str!(concat!("agent/", $name, ".rb")))),*]
    };
}

/// The files that `all.rb` loads, in that order. A file must come after those whose constants it
/// uses while it loads.
const PARTS: &[(&str, &str)] = files!(
    "base/core" "base/threads" "messages/json" "messages/mailbox" "base/faults" "base/collector"
    "dumps/names" "dumps/stacks" "memory/rss" "forks/quiet_fork" "memory/account" "dumps/dump"
    "forks/children" "forks/child_signal" "forks/hidden_fork" "dumps/thread_lines"
    "dumps/definitions" "forks/detached" "dumps/forked_dump" "dumps/dumper" "dumps/last_threads"
    "lifecycle/last_at_exit" "lifecycle/deadlock" "lifecycle/ending" "memory/counters"
    "work/cpu_meter" "work/interval_meter" "work/totals" "memory/allocations" "memory/peak_rss"
    "work/work" "work/route_words" "work/routes" "work/frameworks" "watch/weak" "watch/edges"
    "watch/size_reader" "watch/holder_path" "watch/code" "watch/holder_lookup"
    "watch/pending_stores" "watch/tracker" "watch/watch" "watch/watcher" "memory/surges"
    "profiling/profilers" "profiling/borrowed_signal" "profiling/signal_safe_lock"
    "profiling/profile_order" "profiling/profile_run" "profiling/profiling" "messages/orders"
    "work/job_marks" "messages/status_reporter" "memory/tracing" "lifecycle/session"
    "lifecycle/hooks" "lifecycle/lifecycle"
);
/// The entry points. They are written after the parts, and `boot/objspace.rb` last of all, because
/// a Ruby that finds that file loads the others at once.
const LOADERS: &[(&str, &str)] = files!("all" "attach" "rbtrace" "boot/objspace");
/// The file `parts`, from which `all.rb` loads everything with one read. It has each part's path
/// and then its source, with a NUL between any two.
static BUNDLE: LazyLock<String> =
    LazyLock::new(|| Vec::from_iter(PARTS.iter().flat_map(|it| [it.0, it.1])).join("\0"));

/// The parts that `snapshot` loads through rbtrace, in that order. They are enough to write one
/// dump, and they hook nothing.
pub const DUMP_ONLY_PARTS: &str = "base/core base/threads messages/json base/collector \
    dumps/names dumps/definitions dumps/stacks dumps/dump";

/// The native extension that `build.rs` compiles from `src/sampler`. It is empty on a system where
/// the sampler is not tested.
pub const SAMPLER: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/heapscope_sampler.so"));

/// The relative path and the contents of each file to install, in the order of writing.
fn files() -> impl Iterator<Item = (&'static str, &'static [u8])> {
    [("heapscope_sampler.so", SAMPLER), ("parts", BUNDLE.as_bytes())]
        .into_iter()
        .chain(PARTS.iter().chain(LOADERS).map(|it| (it.0, it.1.as_bytes())))
}

/// Installs the agent in the first place that works, and returns the directory of its files.
///
/// The files are never removed, because a daemon can start another Ruby with the same `RUBYOPT`
/// long after the recorder has gone.
pub fn install() -> io::Result<PathBuf> {
    let cache = absolute_path_in("XDG_CACHE_HOME")
        .or_else(|| Some(absolute_path_in("HOME")?.join(".cache")));
    let mut places =
        users::shared_directory().into_iter().chain(cache.map(|it| it.join("heapscope")));
    let installed = places.find_map(|place| install_in(&place).ok());
    installed.map_or_else(|| install_in(&registry::directory()?), Ok)
}

/// The value of an environment variable, if that is an absolute path.
fn absolute_path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Installs the files again if a cache cleaner has deleted them, so that a restarted server is
/// recorded too.
pub fn restore(directory: &Path) {
    // These are the files that a starting Ruby reads.
    if ["boot/objspace.rb", "all.rb", "parts"].iter().any(|name| !directory.join(name).exists()) {
        _ = install();
    }
}

/// The words for `RUBYOPT` that load the agent. `agent/boot/objspace.rb` explains them.
pub fn ruby_options(directory: &Path) -> String {
    format!("-I{} -robjspace", directory.join("boot").display())
}

fn install_in(parent: &Path) -> io::Result<PathBuf> {
    std::fs::create_dir_all(parent)?;
    // Ruby resolves the links in its load path, and `boot/objspace.rb` removes its own entry from
    // that by name. So the path must have no links.
    let parent = parent.canonicalize()?;
    // RUBYOPT is split at spaces, and its directories at colons. It has no quoting.
    let is_separator = |letter: char| letter.is_whitespace() || letter == ':';
    if parent.to_str().is_none_or(|path| path.contains(is_separator)) {
        return Err(io::ErrorKind::InvalidFilename.into());
    }
    write_into(&parent).map(|directory| parent.join(directory))
}

/// Writes the files that are missing or differ, and returns their directory relative to `parent`.
///
/// That is `BUILD/gems/heapscope-VERSION/lib`. BUILD is a hash of the files, so that different
/// builds never share a directory. The rest is the layout of a gem, by which reports recognise any
/// file below it as the agent's and not the application's.
pub fn write_into(parent: &Path) -> io::Result<PathBuf> {
    let build = stable_hash::hex(&Vec::from_iter(files().map(|it| it.1)).concat());
    let relative =
        Path::new(&build).join(concat!("gems/heapscope-", env!("CARGO_PKG_VERSION"), "/lib"));
    let directory = parent.join(&relative);
    for (name, bytes) in files() {
        write_if_different(&directory.join(name), bytes)?;
    }
    for (name, _) in files() {
        open_to_all_users(&directory.join(name), parent)?;
    }
    Ok(relative)
}

fn write_if_different(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if std::fs::read(path).is_ok_and(|present| present == bytes) {
        return Ok(());
    }
    // A write past `ulimit -f` would end heapscope with a signal, before the command has started.
    if getrlimit(Resource::Fsize).current.is_some_and(|most| most < bytes.len() as u64) {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    std::fs::create_dir_all(directory_of(path))?;
    write_file(path, Access::Usual, |out| out.write_all(bytes))
}

/// Lets every user read `file` and the directories between it and `top`, whatever the umask is. A
/// server that changes its user must still be able to load the agent.
fn open_to_all_users(file: &Path, top: &Path) -> io::Result<()> {
    for path in file.ancestors().take_while(|&it| it != top) {
        if path.metadata().is_ok_and(|it| it.mode() & 0o004 == 0) {
            users::set_mode(path, if path == file { 0o644 } else { 0o755 })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_user_can_read_every_file_and_folder_that_was_closed() {
        let parent = tempfile::tempdir().unwrap();
        let directory = parent.path().join(write_into(parent.path()).unwrap());
        let installed = Vec::from_iter(files().map(|(name, _)| directory.join(name)));
        let paths = installed
            .iter()
            .flat_map(|file| file.ancestors().take_while(|&it| it != parent.path()));
        let paths = Vec::from_iter(paths);
        paths.iter().for_each(|path| users::set_mode(path, 0o700).unwrap());

        write_into(parent.path()).unwrap();
        for path in paths {
            let expected = if path.is_dir() { 0o755 } else { 0o644 };
            assert_eq!(path.metadata().unwrap().mode() & 0o777, expected, "{}", path.display());
        }
    }

    #[test]
    fn the_parts_for_rbtrace_are_among_those_installed() {
        for name in DUMP_ONLY_PARTS.split(' ') {
            assert!(PARTS.iter().any(|part| part.0 == format!("{name}.rb")), "{name}");
        }
    }
}
