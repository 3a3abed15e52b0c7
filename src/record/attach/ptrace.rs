//! The few ptrace requests that `borrow` needs: stop a thread, read and set its registers, and let
//! it go.
//!
//! Linux releases a traced thread when the thread that traces it ends, in whatever way. Nothing
//! here puts it in a state that only the tracer could undo: there is no breakpoint and no single
//! step.

#![cfg_attr(target_os = "linux", expect(unsafe_code, reason = "ptrace has no safe interface"))]

use std::io;
use std::time::{Duration, Instant};

const SEIZE: u32 = 0x4206;
const INTERRUPT: u32 = 0x4207;
const DETACH: u32 = 17;
const GET_SET: u32 = 0x4204;
const PUT_SET: u32 = 0x4205;
const GET_BLOCKED_SIGNALS: u32 = 0x420a;
const GENERAL_SET: u32 = 1;
/// No set of registers is bigger than this.
const MOST_SET_BYTES: usize = 1 << 14;
/// The wait status of a stop that `INTERRUPT` caused: SIGTRAP, with the event's number in the byte
/// above.
const INTERRUPTED: i32 = 5 | 128 << 8;
/// How long to wait for the stop. A thread that is waiting for a disk does not stop until that is
/// over.
const STOP_PATIENCE: Duration = Duration::from_secs(2);

/// A thread that ptrace has stopped. It runs on when this is dropped.
pub struct Stopped {
    thread: u32,
    /// A signal that the thread was about to receive when it stopped, or 0. It is delivered on
    /// release.
    signal: usize,
}

impl Stopped {
    /// Stops the thread. Returns `None` if it stopped for another reason, or not in time. The
    /// calling thread must then end, since that is what releases it.
    pub fn seize(thread: u32) -> io::Result<Option<Self>> {
        request(SEIZE, thread, 0, 0)?;
        request(INTERRUPT, thread, 0, 0)?;
        let began = Instant::now();
        while began.elapsed() < STOP_PATIENCE {
            if let Some(status) = peek_stop(thread)? {
                let is_for_signal = status >> 8 == 0;
                let stopped =
                    Self { thread, signal: if is_for_signal { status as usize } else { 0 } };
                return Ok(Some(stopped).filter(|_| status == INTERRUPTED));
            }
            std::thread::sleep(Duration::from_micros(50) + began.elapsed() / 10);
        }
        Ok(None)
    }

    /// The bytes of one set of registers.
    pub fn set(&self, number: u32) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0_u8; MOST_SET_BYTES];
        let mut buffer = [bytes.as_mut_ptr() as usize, bytes.len()];
        request(GET_SET, self.thread, number as usize, buffer.as_mut_ptr() as usize)?;
        bytes.truncate(buffer[1]);
        Ok(bytes)
    }

    pub fn registers(&self) -> io::Result<Vec<u64>> {
        Ok(self.set(GENERAL_SET)?.as_chunks().0.iter().map(|&it| u64::from_le_bytes(it)).collect())
    }

    /// Sets all general registers in one request, so that they cannot be left half changed.
    pub fn put_registers(&self, registers: &[u64]) -> io::Result<()> {
        let mut buffer = [registers.as_ptr() as usize, size_of_val(registers)];
        request(PUT_SET, self.thread, GENERAL_SET as usize, buffer.as_mut_ptr() as usize)
    }

    pub fn blocked_signals(&self) -> io::Result<u64> {
        let mut mask = 0_u64;
        request(GET_BLOCKED_SIGNALS, self.thread, size_of_val(&mask), (&raw mut mask) as usize)?;
        Ok(mask)
    }
}

impl Drop for Stopped {
    fn drop(&mut self) {
        _ = request(DETACH, self.thread, 0, self.signal);
    }
}

#[cfg(target_os = "linux")]
fn request(request: u32, thread: u32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: Only this file makes requests. Where one takes a pointer, that is to a live buffer of the stated size.
    let result = unsafe {
        libc::syscall(libc::SYS_ptrace, request as usize, thread as usize, address, data)
    };
    if result == -1 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// The thread's wait status if it has stopped. The status is not consumed: if it were and heapscope
/// then died, a signal in it would be lost.
#[cfg(target_os = "linux")]
fn peek_stop(thread: u32) -> io::Result<Option<i32>> {
    let options = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: Zeros are a valid `siginfo_t`, and `waitid` fills in the fields of a child's change.
    unsafe {
        let mut change = std::mem::zeroed::<libc::siginfo_t>();
        match libc::waitid(libc::P_PID, thread, &raw mut change, options) {
            -1 => Err(io::Error::from_raw_os_error(libc::ESRCH)),
            _ => Ok((change.si_pid() != 0).then(|| change.si_status())),
        }
    }
}

#[cfg(not(target_os = "linux"))]
fn request(_: u32, _: u32, _: usize, _: usize) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(not(target_os = "linux"))]
fn peek_stop(_: u32) -> io::Result<Option<i32>> {
    Err(io::ErrorKind::Unsupported.into())
}
