//! Asks the operating system about processes, and signals them, for the rest of `record`.
//!
//! On Linux the answers come from /proc. On macOS a few come from `ps` and `lsof`, and the others
//! are empty. A process can end at any moment, so a missing answer is never an error.

use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use rustc_hash::FxHashMap;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};

/// Linux counts the times in a `stat` file in hundredths of a second on every processor.
const TICK_MS: u64 = 10;
/// The title that `agent/forks/detached.rb` gives the fork that writes a dump.
const WRITER_TITLE: &str = "heapscope: dump";

#[derive(Clone, Copy)]
pub enum ChildState {
    Running,
    Stopped,
    /// With its exit code, or 128 plus the signal that ended it.
    Ended(u8),
}

fn pid(number: u32) -> Option<Pid> {
    Pid::from_raw(number.try_into().ok()?)
}

fn output_of(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The text of `/proc/PID/FILE`. It is empty if the process has ended, or this is not Linux.
pub fn read_proc(process: u32, file: &str) -> String {
    let bytes = std::fs::read(format!("/proc/{process}/{file}")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The value of one line in the text of a `status` file.
pub fn status_field<'a>(status: &'a str, key: &str) -> Option<&'a str> {
    status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).map(str::trim)
}

/// One of the numbers in a process's `stat` file. `place` counts from 0 at the state, which is the
/// field after the name.
fn stat_number(process: u32, place: usize) -> Option<u64> {
    read_proc(process, "stat").rsplit_once(") ")?.1.split(' ').nth(place)?.parse().ok()
}

/// When the process started, in ticks since the system booted. That tells it from a later process
/// with the same id.
pub fn start_ticks(process: u32) -> Option<u64> {
    stat_number(process, 19)
}

/// For how long the process has been running.
pub fn age(process: u32) -> Option<Duration> {
    let uptime: f64 =
        std::fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
    let began = Duration::from_millis(TICK_MS * start_ticks(process)?);
    Some(Duration::try_from_secs_f64(uptime).ok()?.saturating_sub(began))
}

pub fn parent_of(process: u32) -> Option<u32> {
    stat_number(process, 1)?.try_into().ok()
}

/// Whether the process is a fork that has not called `exec` since.
pub fn is_fork(process: u32) -> bool {
    const PF_FORKNOEXEC: u64 = 0x40;
    stat_number(process, 6).is_some_and(|flags| flags & PF_FORKNOEXEC != 0)
}

/// The numbers among the names in a directory of /proc.
fn ids_in(directory: &str) -> impl Iterator<Item = u32> + use<> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn children_of(process: u32) -> Vec<u32> {
    ids_in("/proc").filter(|&it| parent_of(it) == Some(process)).collect()
}

pub fn is_dump_writer(process: u32) -> bool {
    read_proc(process, "cmdline").starts_with(WRITER_TITLE)
}

pub fn pid_namespace(process: u32) -> Option<PathBuf> {
    std::fs::read_link(format!("/proc/{process}/ns/pid")).ok()
}

/// The id by which a process or a thread knows itself, which in a container is not the one seen from outside.
pub fn id_in_own_namespace(task: u32) -> Option<u32> {
    status_field(&read_proc(task, "status"), "NSpid")?.rsplit('\t').next()?.parse().ok()
}

/// The process that has this id inside that namespace.
pub fn process_in(namespace: &Path, own_id: u32) -> Option<u32> {
    ids_in("/proc").find(|&it| {
        pid_namespace(it).as_deref() == Some(namespace) && id_in_own_namespace(it) == Some(own_id)
    })
}

/// The thread of a process that has this id inside its namespace.
pub fn thread_in(process: u32, own_id: u32) -> Option<u32> {
    ids_in(&format!("/proc/{process}/task")).find(|&it| id_in_own_namespace(it) == Some(own_id))
}

/// A path under /proc that leads to an open file for as long as this process keeps it open. Other
/// processes of the same user can follow it too.
pub fn path_of(file: &impl AsRawFd) -> PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// Adds up the first `count` of the four CPU times in the text of a `stat` file. They are the user
/// and system time of the process, and then the same two of the children that it has waited for.
fn times_in(stat: &str, count: usize) -> Duration {
    let fields = stat.rsplit_once(") ").map_or("", |(_, rest)| rest).split(' ');
    let ticks: u64 = fields.skip(11).take(count).filter_map(|it| it.parse::<u64>().ok()).sum();
    Duration::from_millis(TICK_MS * ticks)
}

/// Whether the main thread is waiting to open a named pipe or to lock a file. A dump's fork must
/// not be made then: its end sends SIGCHLD, and in some versions of Ruby these calls then raise
/// `Errno::EINTR`.
pub fn is_in_interruptible_wait(process: u32) -> bool {
    const WAITS: [&str; 4] = ["wait_for_partner", "fifo_open", "fcntl_setlk", "do_lock_file_wait"];
    let kernel_function = read_proc(process, "wchan");
    WAITS.iter().any(|it| kernel_function.starts_with(it))
}

/// The CPU time of a process and of the children that it has waited for. It is zero if it cannot be
/// read.
pub fn cpu_time(process: u32) -> Duration {
    times_in(&read_proc(process, "stat"), 4)
}

/// The CPU time of a process without its children.
pub fn own_cpu_time(process: u32) -> Duration {
    times_in(&read_proc(process, "stat"), 2)
}

pub fn cpu_time_of_this_thread() -> Duration {
    times_in(&std::fs::read_to_string("/proc/thread-self/stat").unwrap_or_default(), 2)
}

/// The minor page faults of each thread so far, by its id. Empty where that cannot be read.
pub fn page_faults_by_thread(process: u32) -> FxHashMap<u32, u64> {
    let faults_of = |id: u32| {
        let stat = read_proc(process, &format!("task/{id}/stat"));
        Some((id, stat.rsplit_once(") ")?.1.split(' ').nth(7)?.parse().ok()?))
    };
    ids_in(&format!("/proc/{process}/task")).filter_map(faults_of).collect()
}

#[cfg(target_os = "linux")]
pub fn make_named_pipe(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, Mode, mkfifoat};
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

#[cfg(not(target_os = "linux"))]
pub fn make_named_pipe(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A zombie, which has ended and not been waited for, does not count as running.
pub fn is_running(process: u32) -> bool {
    let exists =
        pid(process).is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH));
    let status = read_proc(process, "stat");
    exists && !status.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'))
}

pub fn send_signal(process: u32, signal: i32) {
    if let Some((pid, signal)) = pid(process).zip(Signal::from_named_raw(signal)) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// The process's RSS from `ps`, for systems without /proc.
pub fn resident_bytes(process: u32) -> Option<u64> {
    let kibibytes: u64 =
        output_of("ps", &["-o", "rss=", "-p", &process.to_string()])?.trim().parse().ok()?;
    Some(kibibytes * 1024).filter(|&bytes| bytes > 0)
}

/// Whether the process has loaded a native library whose file name begins with `name`. `None` if
/// that cannot be seen, as for another user's process.
pub fn has_library(process: u32, name: &str) -> Option<bool> {
    let files = if Path::new("/proc/self/maps").exists() {
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{process}/maps")).ok()?).into_owned()
    } else {
        output_of("lsof", &["-p", &process.to_string(), "-Fn"]).filter(|files| !files.is_empty())?
    };
    Some(
        files
            .lines()
            .any(|line| line.rsplit('/').next().is_some_and(|file| file.starts_with(name))),
    )
}

/// The ids of a process's group and of its session. Either is 0 if its leader is outside this PID
/// namespace, as in a container. rustix's `getpgid` and `getsid` assume that an id is never 0, so
/// on Linux these are read from /proc.
#[cfg(target_os = "linux")]
fn group_and_session(process: u32) -> Option<(i32, i32)> {
    let stat = read_proc(process, "stat");
    let mut fields = stat.rsplit_once(") ")?.1.split(' ').skip(2);
    Some((fields.next()?.parse().ok()?, fields.next()?.parse().ok()?))
}

#[cfg(not(target_os = "linux"))]
fn group_and_session(process: u32) -> Option<(i32, i32)> {
    let (group, session) =
        (rustix::process::getpgid(pid(process)), rustix::process::getsid(pid(process)));
    Some((group.ok()?.as_raw_pid(), session.ok()?.as_raw_pid()))
}

/// Kills a dump's fork and its children, which have a session of their own. The title is checked
/// first, in case the id has gone to another process.
pub fn kill_dump_writer(process: u32) {
    let ids = group_and_session(process).zip(group_and_session(std::process::id()));
    if let Some(((group, session), (_, own_session))) = ids
        && let Some(group) = Pid::from_raw(group)
        && session != own_session
        && is_dump_writer(process)
    {
        _ = rustix::process::kill_process_group(group, Signal::KILL);
    }
}

/// Whether the process is in heapscope's process group.
pub fn is_in_own_group(process: u32) -> bool {
    let ids = group_and_session(process).zip(group_and_session(std::process::id()));
    ids.is_some_and(|((group, _), (own_group, _))| group == own_group)
}

/// Waits, without blocking, for all children that have changed state, and returns the new state of
/// `child` if it is among them. There can be others: as process 1, heapscope inherits each dump's
/// fork.
pub fn reap_all(child: u32) -> Option<ChildState> {
    let options = WaitOptions::NOHANG | WaitOptions::UNTRACED | WaitOptions::CONTINUED;
    let changes = std::iter::from_fn(|| rustix::process::wait(options).ok()?);
    let (_, status) = changes.filter(|change| Some(change.0) == pid(child)).last()?;
    Some(match status.exit_status().or(status.terminating_signal().map(|it| 128 + it)) {
        Some(code) => ChildState::Ended(code as u8),
        None if status.stopped() => ChildState::Stopped,
        None => ChildState::Running,
    })
}

pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Lowers the priority of one of heapscope's helpers, so that the application gets the processor
/// first. It also makes the helper the OOM killer's first choice.
pub fn yield_to_application(process: u32) {
    let _ = rustix::process::setpriority_process(pid(process), 10);
    let _ = std::fs::write(format!("/proc/{process}/oom_score_adj"), "1000");
}
