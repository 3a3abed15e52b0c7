//! Makes a stopped thread call some functions and then carry on by itself, as if nothing had
//! happened. `borrow` uses it, and `x86_64` and `arm64` implement it.
//!
//! Before it runs a signal handler, Linux saves the thread's whole state on its stack, in a *signal
//! frame*. The handler returns into the system call `rt_sigreturn`, which restores that state. This
//! module builds such frames by hand, so that each injected function returns in the same way. The
//! tracer then has nothing to put back, and may die at any moment.
//!
//! The code for a processor only arranges bytes, so that of both is compiled everywhere.

#[cfg_attr(not(target_arch = "aarch64"), allow(dead_code, reason = "it is type-checked here too"))]
mod arm64;
mod frames;
#[cfg_attr(target_arch = "aarch64", allow(dead_code, reason = "it is type-checked here too"))]
mod x86_64;

pub use frames::{Call, Cpu, State, Wait, WaitKind};

/// The processor that heapscope was built for. On any other than these two, no process has its architecture.
#[cfg(target_arch = "aarch64")]
pub type Native = arm64::Arm64;
#[cfg(not(target_arch = "aarch64"))]
pub type Native = x86_64::X86_64;
