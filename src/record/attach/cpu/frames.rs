//! The part of injecting calls that is the same on every processor, and the trait [`Cpu`] for the
//! part that is not. `x86_64` and `arm64` implement that trait.

/// A call of the C function at an address in the process, with up to six integer arguments.
#[derive(Clone, Copy)]
pub struct Call {
    pub function: u64,
    pub arguments: [u64; 6],
}

impl Call {
    pub fn new(function: u64, arguments: &[u64]) -> Self {
        Self {
            function,
            arguments: std::array::from_fn(|at| arguments.get(at).copied().unwrap_or(0)),
        }
    }
}

/// A thread's state, as ptrace gives it.
#[derive(Clone)]
pub struct State {
    pub registers: Vec<u64>,
    /// The floating-point and vector registers.
    pub vectors: Vec<u8>,
    /// The mask of blocked signals, which a signal frame also restores.
    pub blocked_signals: u64,
}

/// The system call in which a thread waits, as `/proc/PID/syscall` shows it.
#[derive(Clone, Copy)]
pub struct Wait {
    pub number: u64,
    pub arguments: [u64; 3],
    pub stack_pointer: u64,
    /// The address after the instruction that made the call.
    pub resumes_at: u64,
}

/// The two kinds of system call in which a thread may be stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WaitKind {
    /// Ruby sleeps in these calls, and repeats them when it is interrupted. So the thread may also
    /// be woken.
    Rubys,
    /// These are not Ruby's own waits. A stop does no harm, but waking the thread would end the
    /// call early.
    Foreign,
}

/// The `bytes` to write to the thread's stack at `address`, and the registers with which it then
/// resumes.
pub struct InjectedCalls {
    pub address: u64,
    pub bytes: Vec<u8>,
    pub registers: Vec<u64>,
}

/// What differs between processors. `registers` are always the general ones, in ptrace's order.
pub trait Cpu {
    const ARCHITECTURE: object::Architecture;
    /// The machine code that makes the system call `rt_sigreturn`. `target` searches the process
    /// for it.
    const SIGNAL_RETURN: &'static [u8];
    /// The number by which ptrace knows the set of vector registers.
    const VECTOR_SET: u32;
    /// The number of a register set that shows whether the thread has state which [`Cpu::frame`]
    /// cannot hold.
    const WIDE_SET: Option<u32>;
    /// The numbers of the system calls of each [`WaitKind`]. A thread in any other call is not
    /// stopped, since a write would end early, and a sleep would start over.
    const RUBYS_WAITS: &'static [u64];
    const FOREIGN_WAITS: &'static [u64];
    /// The number of `poll`, which is one of Ruby's waits if it has no timeout.
    const POLL: Option<u64>;

    fn stack_pointer(registers: &[u64]) -> u64;

    /// If the stop has interrupted a system call, changes the registers so that the thread makes it
    /// again. Returns false if that cannot be done.
    fn rewind(registers: &mut [u64], wait: Option<Wait>) -> bool;

    /// Whether a signal frame can hold all of the thread's state. `wide` has the contents of the
    /// [`Cpu::WIDE_SET`], and is empty if ptrace has no such set.
    fn can_save(state: &State, wide: &[u8]) -> bool;

    /// Builds a signal frame that restores `state` and ends below the address `top`. Returns its
    /// address and its bytes.
    fn frame(state: &State, top: u64, signal_return: u64) -> (u64, Vec<u8>);

    /// Sets the registers so that the thread begins `call`, and afterwards returns through the
    /// signal frame at the address `frame`.
    fn enter(registers: &mut [u64], call: Call, frame: u64, signal_return: u64);

    /// `None` for a system call in which the thread must not be stopped.
    fn kind_of(wait: Wait) -> Option<WaitKind> {
        if Self::POLL == Some(wait.number) && wait.arguments[2] as i32 == -1 {
            return Some(WaitKind::Rubys);
        }
        let kinds =
            [(Self::RUBYS_WAITS, WaitKind::Rubys), (Self::FOREIGN_WAITS, WaitKind::Foreign)];
        kinds.into_iter().find(|it| it.0.contains(&wait.number)).map(|it| it.1)
    }

    /// Chains the calls. Each returns through a frame that begins the next, and the last through
    /// one that restores `state`.
    fn chain_calls(state: &State, calls: &[Call], signal_return: u64) -> InjectedCalls {
        /// The running function may keep data this far below the stack pointer, so the frames go
        /// below that.
        const RED_ZONE_BYTES: u64 = 128;
        let mut next = state.clone();
        let (mut address, mut bytes) =
            (Self::stack_pointer(&state.registers) - RED_ZONE_BYTES, Vec::new());
        for &call in calls.iter().rev() {
            let (start, mut frame) = Self::frame(&next, address, signal_return);
            frame.resize((address - start) as usize, 0);
            frame.append(&mut bytes);
            (address, bytes) = (start, frame);
            Self::enter(&mut next.registers, call, start, signal_return);
        }
        InjectedCalls { address, bytes, registers: next.registers }
    }
}

pub fn put(bytes: &mut [u8], at: usize, value: &[u8]) {
    bytes[at..at + value.len()].copy_from_slice(value);
}

pub fn put_words(bytes: &mut [u8], at: usize, words: &[u64]) {
    put(bytes, at, &Vec::from_iter(words.iter().flat_map(|it| it.to_le_bytes())));
}
