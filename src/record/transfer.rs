//! Receives one dump from an agent, and compresses it as it comes. `agent/dump.rb` is the other end.
//!
//! The pipe `STEM.json` brings what a fork would lose, and then the dump:
//!
//! 1. One line of addresses to add to the first root.
//! 2. Lines that take the place of the dump's lines for the same objects, and an empty line.
//!
//! Then `STEM.names` brings the names and `end`. Closing a pipe stops the sender, so nothing is
//! written that there is no room for.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::system;
use crate::recording::{self, Account, archive};

const BUFFER_BYTES: usize = 1 << 17;
const NAP: Duration = Duration::from_millis(5);
/// A sender that takes this long for [`LEAST_PROGRESS`] bytes is stuck, or starved by a busy thread.
/// One that is not sends them in a few hundredths of a second.
const PATIENCE: Duration = Duration::from_secs(60);
const LEAST_PROGRESS: usize = 10_000_000;
/// What `agent/forked_dump.rb` calls its child.
const CHILD_TITLE: &str = "heapscope: dump";

pub struct Transfer {
    /// The path of the pipes, without their endings.
    pub stem: PathBuf,
    /// The process that is being dumped.
    pub process: u32,
    /// Set to the reason if the agent says that no dump will come.
    pub cancelled: Arc<OnceLock<String>>,
}

impl Transfer {
    /// `target` ends in `.zst`, and appears only when it is whole.
    pub fn receive(&self, target: &Path) -> io::Result<()> {
        let outcome = archive::pack(target, |out| {
            copy_corrected(&mut BufReader::with_capacity(BUFFER_BYTES, self.open("json")?), out)?;
            let mut names = Vec::new();
            self.open("names")?.read_to_end(&mut names)?;
            let names = names.strip_suffix(b"end\n").ok_or_else(broke_off)?;
            let stacks =
                fs::read(self.stem.with_extension("stacks")).ok().filter(|_| !names.is_empty());
            Ok([names, &stacks.unwrap_or_default()].concat())
        });
        if outcome.is_ok() {
            self.save_account(target);
        } else {
            self.child().into_iter().for_each(|child| system::kill_if_titled(child, CHILD_TITLE));
        }
        for ending in ["json", "names", "child", "stacks", "account"] {
            let _ = fs::remove_file(self.stem.with_extension(ending));
        }
        outcome
    }

    /// The dump is of use without it.
    fn save_account(&self, dump: &Path) -> Option<()> {
        let text = fs::read(self.stem.with_extension("account")).ok()?;
        let account =
            Account::parse(recording::dump_number(dump)?, &String::from_utf8_lossy(&text))?;
        recording::save_account(dump.parent()?, &account).ok()
    }

    fn open(&self, ending: &str) -> io::Result<Pipe<'_>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let path = self.stem.with_extension(ending);
        // Through rbtrace, the pipe is made only once the process has been reached.
        let file = loop {
            match (rustix::fs::open(&path, flags, Mode::empty()), self.cancelled.get()) {
                (Err(_), Some(reason)) => return Err(io::Error::other(reason.clone())),
                (Err(Errno::NOENT), None) if self.is_expected() => std::thread::sleep(NAP),
                (opened, _) => break opened?.into(),
            }
        };
        Ok(Pipe { transfer: self, file, has_sender: false, waited: Duration::ZERO, received: 0 })
    }

    fn is_expected(&self) -> bool {
        self.stem.parent().is_some_and(Path::is_dir) && self.is_sender_running()
    }

    fn child(&self) -> Option<u32> {
        fs::read_to_string(self.stem.with_extension("child")).ok()?.parse().ok()
    }

    /// The process is asked about first, since it does not end before its child is noted.
    fn is_sender_running(&self) -> bool {
        let is_running = system::is_running(self.process);
        self.child().map_or(is_running, system::is_running)
    }
}

fn broke_off() -> io::Error {
    io::Error::other("the process that wrote it ended first")
}

/// Reads as a blocking pipe does, but never waits for ever.
struct Pipe<'a> {
    transfer: &'a Transfer,
    file: File,
    /// Before the other end is opened, a pipe reads as if it had ended.
    has_sender: bool,
    /// Since the last [`LEAST_PROGRESS`] bytes.
    waited: Duration,
    received: usize,
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let can_come = self.has_sender || self.transfer.is_sender_running();
            match self.file.read(buffer) {
                Ok(0) if !can_come => return Err(broke_off()),
                Ok(0) if !self.has_sender => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.has_sender = true,
                Err(error) => return Err(error),
                Ok(length) => {
                    (self.has_sender, self.received) = (true, self.received + length);
                    if self.received >= LEAST_PROGRESS {
                        (self.received, self.waited) = (0, Duration::ZERO);
                    }
                    return Ok(length);
                }
            }
            self.wait()?;
        }
    }
}

impl Pipe<'_> {
    fn wait(&mut self) -> io::Result<()> {
        const LONGEST: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };
        if let Some(reason) = self.transfer.cancelled.get() {
            return Err(io::Error::other(reason.clone()));
        } else if self.waited > PATIENCE {
            return Err(io::Error::other("it hardly made progress for a minute"));
        }
        let began = Instant::now();
        if self.has_sender {
            let _ = poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&LONGEST));
        } else {
            std::thread::sleep(NAP);
        }
        // The time for which this process was itself stopped does not count.
        self.waited += began.elapsed().min(Duration::from_secs(1));
        Ok(())
    }
}

fn copy_corrected(from: &mut impl BufRead, to: &mut dyn Write) -> io::Result<()> {
    let (mut corrections, mut line) = (FxHashMap::default(), Vec::new());
    let mut roots = Vec::new();
    from.read_until(b'\n', &mut roots)?;
    while from.read_until(b'\n', &mut line)? > 1 {
        corrections.insert(address(&line).to_vec(), std::mem::take(&mut line));
    }
    let mut to = BufWriter::with_capacity(BUFFER_BYTES, to);
    line.clear();
    from.read_until(b'\n', &mut line)?;
    match line.strip_suffix(b"]}\n") {
        Some(open) => to.write_all(&[open, roots.trim_ascii_end(), b"]}\n"].concat())?,
        None => to.write_all(&line)?,
    }
    while !corrections.is_empty() {
        line.clear();
        if from.read_until(b'\n', &mut line)? == 0 {
            break;
        }
        to.write_all(corrections.remove(address(&line)).as_ref().unwrap_or(&line))?;
    }
    io::copy(from, &mut to)?;
    to.flush()
}

/// An object's line begins with that.
fn address(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr(b',', line).unwrap_or(0)]
}
