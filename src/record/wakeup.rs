//! Lets the recorder sleep until something happens, so that weeks of recording cost next to no CPU.
//!
//! The recorder waits on the named pipe `bell` in the spool. An agent, the sampler or another
//! heapscope command writes a byte to it when there is something to read. SIGCHLD ends the wait
//! too.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use signal_hook::consts::SIGCHLD;

use super::{system, users};

/// How often the recorder polls instead if the named pipe could not be made, as on macOS.
const POLL_WITHOUT_PIPE: Duration = Duration::from_millis(50);

/// What the recorder sleeps on.
pub struct Wakeup {
    /// The named pipe, or `None` if it could not be made.
    pipe: Option<File>,
    /// Gets a byte whenever a child of the recorder stops or ends.
    child_changes: UnixStream,
}

/// Opens the pipe for both reading and writing, so that it never reads as ended and no write fails.
fn open(spool: &Path) -> io::Result<File> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOFOLLOW;
    Ok(rustix::fs::open(spool.join("bell"), flags, Mode::empty())?.into())
}

/// Ends the sleep of this spool's recorder. A failure is harmless, since it also wakes by itself.
pub fn wake_recorder(spool: &Path) {
    _ = open(spool).and_then(|mut pipe| pipe.write(b"!"));
}

impl Wakeup {
    pub fn install(spool: &Path) -> io::Result<Self> {
        let path = spool.join("bell");
        let made = system::make_named_pipe(&path).and_then(|()| users::set_mode(&path, 0o666));
        let (child_changes, sender) = UnixStream::pair()?;
        child_changes.set_nonblocking(true)?;
        signal_hook::low_level::pipe::register(SIGCHLD, sender)?;
        Ok(Self { pipe: made.and_then(|()| open(spool)).ok(), child_changes })
    }

    /// Returns when someone has woken the recorder, a child has stopped or ended, or the time is
    /// up.
    pub fn wait(&mut self, longest: Duration) {
        let longest = if self.pipe.is_some() { longest } else { longest.min(POLL_WITHOUT_PIPE) };
        let mut sources = vec![PollFd::new(&self.child_changes, PollFlags::IN)];
        sources.extend(self.pipe.iter().map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        _ = poll(&mut sources, Timespec::try_from(longest).ok().as_ref());
        let mut bytes = [0; 4096];
        _ = self.child_changes.read(&mut bytes);
        _ = self.pipe.as_mut().map(|pipe| pipe.read(&mut bytes));
    }
}
