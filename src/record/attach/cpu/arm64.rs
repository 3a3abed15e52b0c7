//! The registers and the signal frame of Linux on arm64, as an implementation of [`Cpu`].

use super::frames::{Call, Cpu, State, Wait, put, put_words};

// Indices into `struct user_pt_regs`, which begins with x0 to x30.
const SYSCALL_NUMBER: usize = 8;
const LINK: usize = 30;
const SP: usize = 31;
const PC: usize = 32;
const PSTATE: usize = 33;

// Offsets in `struct rt_sigframe`, which is a `siginfo` and then a `ucontext`.
const BLOCKED_AT: usize = 128 + 40;
const REGISTERS_AT: usize = 128 + 176 + 8;
const RECORDS_AT: usize = 128 + 176 + 288;
const FRAME_BYTES: usize = RECORDS_AT + 4_096;

/// The frame's record of the vector registers has this magic number, its size, two words of status,
/// and then the registers. ptrace returns them the other way round, with the status last. Zeros end
/// the list of records.
const VECTORS_MAGIC: u64 = 0x4650_8001;
const VECTOR_BYTES: usize = 512;
const VECTORS_RECORD_BYTES: u64 = 528;
/// The offset of the flags in `struct user_sve_header`. The lowest flag is set while the registers
/// have their full SVE width, which the frame cannot hold.
const SVE_FLAGS_AT: usize = 12;

/// The bits of PSTATE that say what kind of branch led to the next instruction.
const BRANCH_TYPE: u64 = 3 << 10;
const RESTART_SYSCALL: u64 = 128;
const EINTR: i64 = -4;

pub struct Arm64;

impl Cpu for Arm64 {
    const ARCHITECTURE: object::Architecture = object::Architecture::Aarch64;
    /// `mov x8, #139` and `svc #0`.
    const SIGNAL_RETURN: &'static [u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];
    const VECTOR_SET: u32 = 2;
    /// SVE's registers.
    const WIDE_SET: Option<u32> = Some(0x405);
    /// flock, read, pselect6, ppoll, futex, accept, accept4 and wait4.
    const RUBYS_WAITS: &'static [u64] = &[32, 63, 72, 73, 98, 202, 242, 260];
    /// epoll_pwait, waitid, io_uring_enter and epoll_pwait2.
    const FOREIGN_WAITS: &'static [u64] = &[22, 95, 426, 441];
    const POLL: Option<u64> = None;

    fn stack_pointer(registers: &[u64]) -> u64 {
        registers[SP]
    }

    /// Before it stops a thread, Linux has already rewound any call that it would restart. So only
    /// a call that failed with EINTR is left to rewind here.
    fn rewind(registers: &mut [u64], wait: Option<Wait>) -> bool {
        if let Some(wait) =
            wait.filter(|it| it.resumes_at == registers[PC] && registers[0] as i64 == EINTR)
        {
            (registers[0], registers[PC]) = (wait.arguments[0], wait.resumes_at - 4);
        }
        registers[SYSCALL_NUMBER] != RESTART_SYSCALL
    }

    fn can_save(state: &State, wide: &[u8]) -> bool {
        let is_whole =
            state.registers.len() == PSTATE + 1 && state.vectors.len() >= VECTOR_BYTES + 8;
        is_whole && wide.get(SVE_FLAGS_AT).is_none_or(|flags| flags & 1 == 0)
    }

    fn frame(state: &State, top: u64, _: u64) -> (u64, Vec<u8>) {
        let mut frame = vec![0; FRAME_BYTES];
        put_words(&mut frame, BLOCKED_AT, &[state.blocked_signals]);
        put_words(&mut frame, REGISTERS_AT, &state.registers);
        put_words(&mut frame, RECORDS_AT, &[VECTORS_MAGIC | VECTORS_RECORD_BYTES << 32]);
        put(&mut frame, RECORDS_AT + 8, &state.vectors[VECTOR_BYTES..VECTOR_BYTES + 8]);
        put(&mut frame, RECORDS_AT + 16, &state.vectors[..VECTOR_BYTES]);
        ((top - FRAME_BYTES as u64) & !15, frame)
    }

    fn enter(registers: &mut [u64], call: Call, frame: u64, signal_return: u64) {
        registers[..call.arguments.len()].copy_from_slice(&call.arguments);
        (registers[PC], registers[SP], registers[LINK]) = (call.function, frame, signal_return);
        registers[PSTATE] &= !BRANCH_TYPE;
    }
}
