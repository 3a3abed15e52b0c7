//! Makes a process's main thread run a few C functions, at a moment when that disturbs nothing.
//!
//! `injection` chooses the calls. This module decides whether the moment is safe, stops the thread
//! with `ptrace`, and has `cpu` lay the calls out on its stack.
//!
//! The calls run as a signal handler would, so each function must be safe in one. Only the main
//! thread is used: any other may not be a Ruby thread, or may be one whose Ruby thread has ended.

use std::io;

use super::cpu::{Call, Cpu, Native, State, Wait, WaitKind};
use super::obstacle::Obstacle;
use super::ptrace::Stopped;
use super::target::{Mapping, Target, mappings};
use crate::record::system;

/// The stack that must be left below the injected frames, for the called functions and for a signal
/// that arrives meanwhile.
const SPARE_STACK_BYTES: u64 = 16 << 10;
/// The C library's own frames take less stack than this during a wait, so the address of its caller
/// lies within it.
const C_LIBRARY_STACK_BYTES: u64 = 320;
/// The mask of SIGSEGV and SIGBUS. While either is blocked, the thread may be in Ruby's handler for
/// it, which runs on a small stack.
const FAULT_SIGNALS: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1);

/// The system call in which the main thread is waiting, or `None` while it runs.
fn wait_of(process: u32) -> io::Result<Option<Wait>> {
    let text = std::fs::read_to_string(format!("/proc/{process}/syscall"))?;
    Ok(parse_wait(&text))
}

/// The text has the call's number, its six arguments, the stack pointer and the program counter.
fn parse_wait(text: &str) -> Option<Wait> {
    let words = Vec::from_iter(text.split_whitespace());
    let &[number, first, second, third, .., stack_pointer, resumes_at] = &words[..] else {
        return None;
    };
    let hex = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    Some(Wait {
        number: number.parse().ok()?,
        arguments: [hex(first)?, hex(second)?, hex(third)?],
        stack_pointer: hex(stack_pointer)?,
        resumes_at: hex(resumes_at)?,
    })
}

/// Which moments are acceptable for the calls.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// Any moment that is safe.
    Any,
    /// Only while the thread sleeps in a system call that Ruby itself made. This is for calls that
    /// wake the thread: waking interrupts the system call, and Ruby repeats it, but a C library may
    /// not.
    RubysWait,
}

/// Has the main thread make these calls in order, as soon as it runs again. Returns false, having
/// changed nothing, if this is not a safe moment.
pub fn try_calls(target: &Target, calls: &[Call], moment: Moment) -> Result<bool, Obstacle> {
    // The tracing is done on a thread of its own. Linux releases the process when that thread ends,
    // whatever has gone wrong.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new()
            .spawn_scoped(scope, || stop_and_inject(target, calls, moment))?;
        tracer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// Stops the thread, checks that its state allows the calls, and writes them to its stack.
fn stop_and_inject(target: &Target, calls: &[Call], moment: Moment) -> Result<bool, Obstacle> {
    let process = target.process;
    if system::status_field(&system::read_proc(process, "status"), "State")
        .is_some_and(|it| it.starts_with('T'))
    {
        return Err(Obstacle::Stopped);
    }
    // The mappings are read before the stop, because that takes long. They stay good enough, since
    // a stack does not shrink.
    let mappings = mappings(process)?;
    let wait = wait_of(process)?;
    let kind = wait.map(Native::kind_of);
    // `Some(None)` is a system call that a stop would disturb.
    if kind == Some(None) || (moment == Moment::RubysWait && kind != Some(Some(WaitKind::Rubys))) {
        return Ok(false);
    }
    let Some(thread) = Stopped::seize(process)? else { return Ok(false) };
    let mut state = State {
        registers: thread.registers()?,
        vectors: thread.set(Native::VECTOR_SET)?,
        blocked_signals: thread.blocked_signals()?,
    };
    let status = system::read_proc(process, "status");
    // A pending signal is meant to interrupt the thread's system call, so that call must not be
    // rewound.
    if pending_signals(&status) & !state.blocked_signals != 0
        || !Native::rewind(&mut state.registers, wait)
    {
        return Ok(false);
    }
    let wide = Native::WIDE_SET.and_then(|it| thread.set(it).ok()).unwrap_or_default();
    let is_safe = Native::can_save(&state, &wide)
        && state.blocked_signals & FAULT_SIGNALS == 0
        && has_vm(target, &status)?;
    let top = Native::stack_pointer(&state.registers);
    let is_safe = is_safe
        && (moment == Moment::Any
            || (wait.is_some_and(|it| it.stack_pointer == top)
                && is_called_by_ruby(target, top, &mappings)));
    let stack = mappings.iter().find(|it| it.addresses.contains(&top)).filter(|_| is_safe);
    let injected = stack.and_then(|stack| {
        let injected = Native::chain_calls(&state, calls, target.signal_return);
        (injected.address >= stack.addresses.start + SPARE_STACK_BYTES).then_some(injected)
    });
    match &injected {
        Some(injected) => target
            .write(injected.address, &injected.bytes)
            .and_then(|()| thread.put_registers(&injected.registers)),
        None => thread.put_registers(&state.registers),
    }?;
    Ok(injected.is_some())
}

/// Whether Ruby itself made the system call that the thread waits in. That is so if the top of the
/// stack has no return address in another library. A stale address from an earlier call gives a
/// false no, which is the safe side.
fn is_called_by_ruby(target: &Target, top: u64, mappings: &[Mapping]) -> bool {
    let others = Vec::from_iter(
        mappings
            .iter()
            .filter(|it| it.is_others_code() && !target.ruby.image.contains(&it.addresses.start)),
    );
    let is_others = |word: u64| others.iter().any(|it| it.addresses.contains(&word));
    (top..top + C_LIBRARY_STACK_BYTES)
        .step_by(8)
        .all(|at| target.word(at).is_ok_and(|it| !is_others(it)))
}

/// The mask of the signals that are pending for the main thread or for the whole process.
fn pending_signals(status: &str) -> u64 {
    let mask = |key| u64::from_str_radix(system::status_field(status, key)?, 16).ok();
    mask("SigPnd").unwrap_or(0) | mask("ShdPnd").unwrap_or(0)
}

/// Whether Ruby's VM has started and has not been torn down. From 3.3 on the pointer to the VM is
/// not exported, and a second thread is the sign instead: Ruby has a timer thread for as long as
/// the VM lives.
fn has_vm(target: &Target, status: &str) -> io::Result<bool> {
    let is_up = match target.ruby.vm {
        Some(vm) => target.word(vm)? != 0,
        None => system::status_field(status, "Threads") != Some("1"),
    };
    Ok(is_up && target.word(target.ruby.program_name)? != 0)
}
