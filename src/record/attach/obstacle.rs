//! The reasons why attaching to a process can fail, and for each a message that says what to
//! change. The other modules of `attach` return these.

use std::{fmt, io};

use crate::record::system;

/// The bit of this capability in the masks of `/proc/PID/status`.
const CAP_SYS_PTRACE: u32 = 19;

#[derive(Debug)]
pub enum Obstacle {
    /// The system does not let heapscope trace the process.
    Forbidden,
    Ended,
    NotRuby,
    /// The process is of a kind that cannot be attached to, for this reason.
    Unsupported(&'static str),
    /// The process has run no Ruby code since the job was registered.
    Idle,
    /// The main thread was never at a point where it can safely be borrowed.
    Unreachable,
    /// The process is stopped, as by Ctrl-Z.
    Stopped,
    /// The user has asked heapscope to end.
    Interrupted,
    /// The given id is that of a thread, which belongs to the process with this id.
    Thread(u32),
    /// The agent cannot run in the process. The text is the whole message.
    Refused(String),
    Failed(io::Error),
}

impl From<io::Error> for Obstacle {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::PermissionDenied => Self::Forbidden,
            io::ErrorKind::NotFound | io::ErrorKind::WriteZero | io::ErrorKind::UnexpectedEof => {
                Self::Ended
            }
            _ if error.raw_os_error() == Some(libc::ESRCH) => Self::Ended,
            _ => Self::Failed(error),
        }
    }
}

impl Obstacle {
    pub fn in_words(&self, process: u32) -> String {
        const INSTEAD: &str = "start it under `heapscope record` instead";
        match self {
            Self::Forbidden => format!("it cannot be attached to: {}", Rights::over(process)),
            Self::Ended => "it has ended, or runs another program now".to_owned(),
            Self::NotRuby => "it is not CRuby; `pgrep -fl 'ruby|puma|sidekiq'` lists some".to_owned(),
            Self::Unsupported(why) => format!("{why}, so it was left alone; {INSTEAD}"),
            Self::Idle => "it is idle, or its main thread is busy in C: it did not load the agent. Give it some work, and try again. \
                If it has work, see whether it can still start a thread and open a file"
                .to_owned(),
            Self::Interrupted => "heapscope was interrupted first".to_owned(),
            Self::Thread(process) => format!("that is a thread; name its process, {process}"),
            Self::Unreachable => format!(
                "its main thread stays in a system call that a stop would disturb, so it was left alone; try again, or {INSTEAD}"
            ),
            Self::Stopped => format!("it is stopped; `kill -CONT {process}` lets it go on"),
            Self::Refused(why) => why.clone(),
            Self::Failed(error) => format!("it cannot be attached to: {error}"),
        }
    }
}

/// The facts that decide whether heapscope may trace a process. It displays as the likeliest cause
/// of a refusal, with its remedy.
#[derive(Default)]
struct Rights {
    own_user: u32,
    its_user: u32,
    /// Whether heapscope has `CAP_SYS_PTRACE`.
    has_capability: bool,
    /// Yama's `ptrace_scope`.
    scope: u32,
    /// The id of a process that is tracing it already, or 0.
    tracer: u32,
}

impl Rights {
    fn over(process: u32) -> Self {
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        Self {
            own_user: system::user_id(),
            its_user: status_number(process, "Uid", 10).unwrap_or(0) as u32,
            has_capability: status_number(std::process::id(), "CapEff", 16)
                .is_some_and(|it| it >> CAP_SYS_PTRACE & 1 == 1),
            scope: scope.ok().and_then(|it| it.trim().parse().ok()).unwrap_or(0),
            tracer: status_number(process, "TracerPid", 10).unwrap_or(0) as u32,
        }
    }
}

/// The first number on a line of `/proc/PID/status`.
fn status_number(process: u32, key: &str, radix: u32) -> Option<u64> {
    let status = system::read_proc(process, "status");
    u64::from_str_radix(system::status_field(&status, key)?.split('\t').next()?, radix).ok()
}

impl fmt::Display for Rights {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CAPABILITY: &str = "`docker run --cap-add SYS_PTRACE`, `docker exec --privileged` or `kubectl debug --profile=general`";
        let Self { own_user, its_user, scope, tracer, .. } = *self;
        if tracer != 0 {
            write!(out, "process {tracer} is tracing it already; end that debugger or strace first")
        } else if scope >= 3 {
            write!(
                out,
                "kernel.yama.ptrace_scope is 3, which forbids all tracing until the next boot; start it under `heapscope record`"
            )
        } else if own_user != 0 && own_user != its_user {
            write!(
                out,
                "it belongs to user {its_user}; run heapscope as root, as with `sudo`, or as that user"
            )
        } else if self.has_capability {
            write!(
                out,
                "seccomp, AppArmor or SELinux forbids ptrace; allow it for heapscope, as `--security-opt apparmor=unconfined` does in Docker"
            )
        } else if own_user == 0 {
            write!(out, "root lacks the capability SYS_PTRACE here; get it with {CAPABILITY}")
        } else if scope > 0 {
            write!(
                out,
                "kernel.yama.ptrace_scope is {scope}; run heapscope with `sudo`, or first `sudo sysctl kernel.yama.ptrace_scope=0`. In a container, be root with SYS_PTRACE: {CAPABILITY}"
            )
        } else {
            write!(
                out,
                "it has changed its user or its rights, or a filter forbids ptrace; run heapscope as root with the capability SYS_PTRACE"
            )
        }
    }
}

#[test]
fn each_lack_of_rights_names_its_own_remedy() {
    let user = Rights { own_user: 1000, its_user: 1000, ..Rights::default() };
    for (rights, remedy) in [
        (Rights { scope: 1, ..user }, "sysctl kernel.yama.ptrace_scope=0"),
        (Rights { its_user: 33, scope: 1, ..user }, "belongs to user 33"),
        (Rights { own_user: 0, scope: 1, ..user }, "--cap-add SYS_PTRACE"),
        (Rights { own_user: 0, has_capability: true, scope: 3, ..user }, "next boot"),
        (Rights { own_user: 0, has_capability: true, ..user }, "AppArmor"),
        (Rights { tracer: 77, ..user }, "process 77"),
    ] {
        assert!(rights.to_string().contains(remedy), "{rights}");
    }
}
