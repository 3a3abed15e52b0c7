//! The registers and the signal frame of Linux on x86-64, as an implementation of [`Cpu`].

use super::frames::{Call, Cpu, State, Wait, put, put_words};

// Indices into `struct user_regs_struct`.
const R9: usize = 8;
const R8: usize = 9;
const RAX: usize = 10;
const RCX: usize = 11;
const RDX: usize = 12;
const RSI: usize = 13;
const RDI: usize = 14;
/// The number of the system call that the thread is in, or -1.
const ORIG_RAX: usize = 15;
const RIP: usize = 16;
const CS: usize = 17;
const FLAGS: usize = 18;
const RSP: usize = 19;
const SS: usize = 20;
/// Those indices in the order of `struct sigcontext`: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx,
/// rsp, rip and the flags.
const CONTEXT_ORDER: [usize; 18] =
    [R8, R9, 7, 6, 3, 2, 1, 0, RDI, RSI, 4, 5, RDX, RAX, RCX, RSP, RIP, FLAGS];

// Offsets in `struct rt_sigframe`, which begins with the return address and the flags of its context.
const CONTEXT_AT: usize = 48;
const VECTORS_POINTER_AT: usize = CONTEXT_AT + 184;
const BLOCKED_AT: usize = CONTEXT_AT + 256;
const FRAME_BYTES: u64 = 440;
/// `UC_FP_XSTATE` and `UC_SIGCONTEXT_SS`.
const CONTEXT_FLAGS: u64 = 3;

// Offsets in the area where XSAVE stores the vector registers. At `DESCRIPTION_AT`, a signal frame
// describes the area, while ptrace puts the processor's features there.
const DESCRIPTION_AT: usize = 464;
const FEATURES_IN_USE_AT: usize = 512;
const SMALLEST_AREA_BYTES: usize = 576;
const MAGIC: [u32; 2] = [0x4650_5853, 0x4650_5845];
/// The feature bit and the offset of AMX's tile registers, which come last. The area in a thread's
/// signal frame ends before them unless the thread has used them.
const TILES: u64 = 1 << 18;
const TILES_AT: usize = 2_816;

const DIRECTION_FLAG: u64 = 0x400;
const RESTART_SYSCALL: u64 = 219;
const EINTR: i64 = -4;
/// A system call with one of these results has been interrupted, and Linux would restart it by
/// itself.
const RESTARTS: [i64; 4] = [-512, -513, -514, -516];

pub struct X86_64;

fn word_at(bytes: &[u8], at: usize) -> u64 {
    bytes[at..].first_chunk().map_or(0, |&it| u64::from_le_bytes(it))
}

impl Cpu for X86_64 {
    const ARCHITECTURE: object::Architecture = object::Architecture::X86_64;
    /// `mov rax, 15` and `syscall`.
    const SIGNAL_RETURN: &'static [u8] = &[0x48, 0xc7, 0xc0, 15, 0, 0, 0, 0x0f, 0x05];
    const VECTOR_SET: u32 = 0x202;
    /// The shadow stack. A thread that has one would fault on the injected returns.
    const WIDE_SET: Option<u32> = Some(0x204);
    /// read, select, accept, wait4, flock, futex, pselect6, ppoll and accept4.
    const RUBYS_WAITS: &'static [u64] = &[0, 23, 43, 61, 73, 202, 270, 271, 288];
    /// epoll_wait, waitid, epoll_pwait, io_uring_enter and epoll_pwait2.
    const FOREIGN_WAITS: &'static [u64] = &[232, 247, 281, 426, 441];
    const POLL: Option<u64> = Some(7);

    fn stack_pointer(registers: &[u64]) -> u64 {
        registers[RSP]
    }

    fn rewind(registers: &mut [u64], wait: Option<Wait>) -> bool {
        let (number, result) = (registers[ORIG_RAX], registers[RAX] as i64);
        let has_failed = result == EINTR && wait.is_some_and(|it| it.number == number);
        if number as i64 >= 0 && (has_failed || RESTARTS.contains(&result)) {
            // `restart_syscall` continues an earlier call from state that the kernel keeps, and
            // `rt_sigreturn` discards that state.
            if number == RESTART_SYSCALL {
                return false;
            }
            (registers[RAX], registers[RIP]) = (number, registers[RIP] - 2);
        }
        registers[ORIG_RAX] = u64::MAX;
        true
    }

    fn can_save(state: &State, wide: &[u8]) -> bool {
        let is_whole = state.registers.len() > SS && state.vectors.len() >= SMALLEST_AREA_BYTES;
        is_whole && wide.is_empty() && word_at(&state.vectors, FEATURES_IN_USE_AT) & TILES == 0
    }

    fn frame(state: &State, top: u64, signal_return: u64) -> (u64, Vec<u8>) {
        let vectors = described(&state.vectors);
        let vectors_address = (top - vectors.len() as u64) & !63;
        // A function begins with its return address just below a multiple of 16.
        let address = ((vectors_address - FRAME_BYTES) & !15) - 8;
        let (mut frame, registers) =
            (vec![0; (vectors_address - address) as usize], &state.registers);
        put_words(&mut frame, 0, &[signal_return, CONTEXT_FLAGS]);
        put_words(&mut frame, CONTEXT_AT, &CONTEXT_ORDER.map(|place| registers[place]));
        put_words(
            &mut frame,
            CONTEXT_AT + 8 * CONTEXT_ORDER.len(),
            &[registers[CS] | registers[SS] << 48],
        );
        put_words(&mut frame, VECTORS_POINTER_AT, &[vectors_address]);
        put_words(&mut frame, BLOCKED_AT, &[state.blocked_signals]);
        (address, [frame, vectors].concat())
    }

    fn enter(registers: &mut [u64], call: Call, frame: u64, _: u64) {
        for (place, argument) in [RDI, RSI, RDX, RCX, R8, R9].into_iter().zip(call.arguments) {
            registers[place] = argument;
        }
        (registers[RIP], registers[RSP]) = (call.function, frame);
        registers[FLAGS] &= !DIRECTION_FLAG;
    }
}

/// The XSAVE area with the description and the magic numbers that Linux expects in a signal frame.
/// Without them it would restore only the x87 and SSE registers.
fn described(vectors: &[u8]) -> Vec<u8> {
    let features = word_at(vectors, DESCRIPTION_AT);
    let size = if features & TILES == 0 { vectors.len() } else { TILES_AT.min(vectors.len()) };
    let mut area = [vectors, &MAGIC[1].to_le_bytes()].concat();
    put(&mut area, size, &MAGIC[1].to_le_bytes());
    let description =
        [u64::from(MAGIC[0]) | (size as u64 + 4) << 32, features & !TILES, size as u64];
    put_words(&mut area, DESCRIPTION_AT, &description);
    area
}
