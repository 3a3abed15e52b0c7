//! Receives one dump from an agent, and compresses it as it arrives. `dumps` and `snapshot` start a
//! [`Transfer`], and `agent/dumps/dump.rb` is the other end.
//!
//! The named pipe `STEM.json` brings a [`Preamble`], what a fork would have lost of the threads,
//! and then the dump. Then `STEM.names` brings the names of variables, and the line `end`.
//!
//! Closing a pipe stops the sender, so the recorder can abandon a dump for which the disk has no
//! room.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::memory_guard::{GuardOutcome, guard_memory};
use super::protocol::Preamble;
use super::spool::View;
use super::system;
use crate::dump::{StringHider, StringKey};
use crate::recording::archive::{self, Keeper};

const BUFFER_BYTES: usize = 1 << 17;
const POLL: Duration = Duration::from_millis(10);
/// How long to wait for the agent to take the order. It cannot while its process is stopped or
/// stuck in C code.
pub const ORDER_PATIENCE: Duration = Duration::from_secs(600);
/// A sender that takes this long for [`LEAST_PROGRESS`] bytes is stuck, or starved by a busy
/// thread. A healthy one sends them in a few hundredths of a second.
const PATIENCE: Duration = Duration::from_secs(60);
const LEAST_PROGRESS: usize = 10_000_000;

/// One dump on its way. One thread runs `receive`, and others may cancel it meanwhile.
pub struct Transfer {
    /// The path of the two pipes, without their extensions.
    stem: PathBuf,
    /// The process that is being dumped.
    process: u32,
    /// The key with which the contents of strings are hashed. `None` keeps the contents.
    string_key: Option<StringKey>,
    /// The fork that writes is killed when less headroom than this many bytes is left.
    reserve: u64,
    /// The id of the fork that writes, once the preamble has named one.
    writer: OnceLock<u32>,
    /// Why the dump was cancelled, once it has been.
    cancelled: OnceLock<String>,
    has_begun: AtomicBool,
    is_agent_gone: AtomicBool,
}

pub struct Received {
    pub outcome: io::Result<()>,
    /// The CPU time that the fork and the receiving thread took together.
    pub cpu: Duration,
}

impl Transfer {
    pub fn new(stem: PathBuf, process: u32, string_key: Option<StringKey>, reserve: u64) -> Self {
        let (writer, cancelled) = (OnceLock::new(), OnceLock::new());
        let (has_begun, is_agent_gone) = (AtomicBool::new(false), AtomicBool::new(false));
        Self { stem, process, string_key, reserve, writer, cancelled, has_begun, is_agent_gone }
    }

    pub fn cancel(&self, reason: String) {
        _ = self.cancelled.set(reason);
    }

    /// Notes that the process has ended or called `exec`, so no dump will begin. A fork that is
    /// already writing goes on.
    pub fn note_agent_gone(&self) {
        self.is_agent_gone.store(true, Ordering::Relaxed);
    }

    /// Whether the agent got as far as sending anything.
    pub fn has_begun(&self) -> bool {
        self.has_begun.load(Ordering::Relaxed)
    }

    /// Receives the dump into `target`, which ends in `.zst` and appears only when it is whole.
    ///
    /// Call it on a thread of its own: it blocks, and counts all of that thread's CPU time as the
    /// dump's.
    pub fn receive(&self, target: &Path, keeper: Option<&dyn Keeper>) -> Received {
        let mut guarded = GuardOutcome::default();
        let mut outcome = self.receive_guarded(target, keeper, &mut guarded);
        if outcome.is_err() {
            self.kill_writer();
            if guarded.was_killed {
                let problem = "memory got short while it was written, so its fork was ended";
                outcome = Err(io::Error::other(problem));
            }
        }
        for ending in ["json", "names"] {
            _ = fs::remove_file(self.stem.with_extension(ending));
        }
        Received { outcome, cpu: guarded.cpu + system::cpu_time_of_this_thread() }
    }

    /// Reads the preamble, and then stores the dump while another thread guards the memory of the
    /// fork that writes it.
    fn receive_guarded(
        &self,
        target: &Path,
        keeper: Option<&dyn Keeper>,
        guarded: &mut GuardOutcome,
    ) -> io::Result<()> {
        let mut pipe = BufReader::with_capacity(BUFFER_BYTES, self.open("json")?);
        let mut line = String::new();
        pipe.read_line(&mut line)?;
        let preamble: Preamble = serde_json::from_str(&line).map_err(|_| broke_off())?;
        self.has_begun.store(true, Ordering::Relaxed);
        let Some(writer) = preamble.writer else {
            return self.store(pipe, &preamble, target, keeper);
        };
        // The writer's id may need translating, by the spool's `View`. The pipes are in a mailbox,
        // which is in the spool.
        let view = self.stem.ancestors().nth(2).and_then(View::of);
        let writer = view.map_or(writer, |it| it.process(writer));
        _ = self.writer.set(writer);
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            let guard = std::thread::Builder::new().spawn_scoped(scope, || {
                guard_memory(
                    writer,
                    self.reserve,
                    || is_over.load(Ordering::Relaxed),
                    || self.kill_writer(),
                )
            })?;
            let outcome = self.store(pipe, &preamble, target, keeper);
            is_over.store(true, Ordering::Relaxed);
            guard.thread().unpark();
            *guarded = guard.join().unwrap_or_default();
            outcome
        })
    }

    /// Reads all that follows the preamble, hides the contents of strings, and packs it into
    /// `target`.
    fn store(
        &self,
        mut pipe: impl BufRead,
        preamble: &Preamble,
        target: &Path,
        keeper: Option<&dyn Keeper>,
    ) -> io::Result<()> {
        let (mut corrections, mut stacks) = (Vec::new(), Vec::new());
        pipe.by_ref().take(preamble.correction_bytes).read_to_end(&mut corrections)?;
        pipe.by_ref().take(preamble.stack_bytes).read_to_end(&mut stacks)?;
        archive::pack(target, keeper, |out| {
            match self.string_key {
                Some(key) => {
                    let mut hider = StringHider::new(out, key);
                    copy_corrected(&mut pipe, &preamble.roots, &corrections, &mut hider)?;
                    hider.finish()?;
                }
                None => copy_corrected(&mut pipe, &preamble.roots, &corrections, out)?,
            }
            let mut names = Vec::new();
            self.open("names")?.read_to_end(&mut names)?;
            let names = names.strip_suffix(b"end\n").ok_or_else(broke_off)?;
            // The agent sends no names if compaction has moved objects since the dump. The
            // addresses in the stacks are then wrong too.
            Ok(if names.is_empty() { Vec::new() } else { [names, &stacks].concat() })
        })
    }

    fn kill_writer(&self) {
        self.writer.get().into_iter().for_each(|&it| system::kill_dump_writer(it));
    }

    /// Opens one of the two pipes, waiting for as long as the agent may still make it.
    fn open(&self, ending: &str) -> io::Result<Pipe<'_>> {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOFOLLOW;
        let path = self.stem.with_extension(ending);
        // The agent makes the pipes when it takes the order.
        let began = Instant::now();
        let file = loop {
            let is_expected = self.stem.parent().is_some_and(Path::is_dir) && self.can_send();
            match (rustix::fs::open(&path, flags, Mode::empty()), self.cancelled.get()) {
                (Err(_), Some(reason)) => return Err(io::Error::other(reason.clone())),
                (Err(Errno::NOENT), None) if began.elapsed() > ORDER_PATIENCE => {
                    return Err(io::Error::other("the process is stopped, or stuck in C code"));
                }
                (Err(Errno::NOENT), None) if is_expected => {
                    std::thread::sleep((began.elapsed() / 20).clamp(POLL, 20 * POLL));
                }
                (Err(Errno::NOENT), None) => return Err(broke_off()),
                (opened, _) => break opened?.into(),
            }
        };
        Ok(Pipe { transfer: self, file, has_sender: false, waited: Duration::ZERO, received: 0 })
    }

    /// Whether whoever is to send still exists. Until a fork is known that is the process itself,
    /// which does not end before its fork has opened the first pipe.
    fn can_send(&self) -> bool {
        match self.writer.get() {
            Some(&writer) => system::is_running(writer),
            None => !self.is_agent_gone.load(Ordering::Relaxed) && system::is_running(self.process),
        }
    }
}

fn broke_off() -> io::Error {
    io::Error::other("the process that was to write it ended first")
}

/// Reads like a blocking pipe, but fails if the sender has gone or is stuck, or if the transfer is
/// cancelled.
struct Pipe<'a> {
    transfer: &'a Transfer,
    file: File,
    /// Whether the other end has been opened. Until then a pipe reads as if it had ended.
    has_sender: bool,
    /// The time spent waiting, and the bytes received, since the last full [`LEAST_PROGRESS`]
    /// bytes.
    waited: Duration,
    received: usize,
}

impl Read for Pipe<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let can_come = self.has_sender || self.transfer.can_send();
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
            std::thread::sleep(POLL);
        }
        // One wait counts for at most a second, so that time in which the recorder itself was
        // stopped is not held against the sender.
        self.waited += began.elapsed().min(Duration::from_secs(1));
        Ok(())
    }
}

/// Copies a dump, and repairs what the fork has changed in it. `roots` are added to the first line,
/// which lists roots. Each line of `corrections` replaces the dump's line for the same object.
fn copy_corrected(
    from: &mut impl BufRead,
    roots: &[String],
    corrections: &[u8],
    to: &mut dyn Write,
) -> io::Result<()> {
    let lines = corrections.split_inclusive(|&byte| byte == b'\n');
    let mut corrections = FxHashMap::from_iter(lines.map(|line| (address(line), line)));
    let (mut to, mut line) = (BufWriter::with_capacity(BUFFER_BYTES, to), Vec::new());
    from.read_until(b'\n', &mut line)?;
    match line.strip_suffix(b"]}\n") {
        Some(open) => {
            let added = String::from_iter(roots.iter().map(|root| format!(", \"{root}\"")));
            to.write_all(&[open, added.as_bytes(), b"]}\n"].concat())?;
        }
        None => to.write_all(&line)?,
    }
    // A line can be as long as the longest string, so it is taken in pieces.
    let (mut is_line_start, mut is_replaced) = (true, false);
    while !corrections.is_empty() || is_replaced {
        line.clear();
        if from.by_ref().take(BUFFER_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if let Some(correction) =
            is_line_start.then(|| corrections.remove(address(&line))).flatten()
        {
            to.write_all(correction)?;
            is_replaced = true;
        } else if !is_replaced {
            to.write_all(&line)?;
        }
        is_line_start = line.ends_with(b"\n");
        is_replaced &= !is_line_start;
    }
    io::copy(from, &mut to)?;
    to.flush()
}

/// The start of a dump's line up to its first comma, which for an object is its address.
fn address(line: &[u8]) -> &[u8] {
    &line[..memchr::memchr(b',', line).unwrap_or(0)]
}
