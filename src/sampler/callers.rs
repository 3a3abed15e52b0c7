//! Finds the library that is allocating, by the first few frames of the native stack.

use core::ffi::{c_int, c_void};
use core::sync::atomic::AtomicU64;

use crate::table::Word;
use crate::{ruby, system, unwind_tables};

/// Ruby's own way from `ruby_xmalloc` to `malloc` has fewer frames than this.
const RUBY_FRAMES: u32 = 4;
const MOST_FRAMES: u32 = 48;
/// These allocate for whoever calls them.
const GO_BETWEENS: [&[u8]; 5] = [b"libc.so", b"ld-linux", b"libstdc++", b"libffi", b"libjemalloc"];

/// The functions that an extension's frame is directly above when it has called `ruby_xmalloc` or its
/// kin. The compiler decides which those are, so `learn_rubys_allocators` finds out.
static ALLOCATORS: [AtomicU64; 8] = [const { AtomicU64::new(0) }; 8];

#[derive(Default)]
pub struct Callers {
    /// The path of the library that asked for the memory. It is empty if Ruby did.
    pub library: &'static [u8],
    /// The path of the outermost library before Ruby, which is the gem's own.
    pub extension: &'static [u8],
    /// Whether Ruby called this code. Where it did not, as while a thread starts or ends, Ruby's
    /// pointers to the current thread can be stale, and nothing of Ruby's may be asked.
    pub is_under_ruby: bool,
    /// The frames of Ruby's just below, and the function of the last of them.
    ruby_frames: u32,
    ruby_function: u64,
    frames: u32,
    /// The stack of a C library's own coroutine can end in an address that the unwinder would crash on.
    /// So it goes through a library's frames only on the stack that Ruby's thread began with.
    is_on_own_stack: bool,
}

// The unwinder is linked in, so that it shares no state with that of the process.
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetRegionStart(frame: *mut c_void) -> u64;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

impl Callers {
    pub fn find() -> Self {
        extern "C" fn visit(frame: *mut c_void, callers: *mut c_void) -> c_int {
            // SAFETY: The unwinder passes its own context, and the `Callers` below.
            let goes_on = unsafe {
                (*callers.cast::<Callers>())
                    .pass(_Unwind_GetIP(frame), _Unwind_GetRegionStart(frame))
            };
            c_int::from(!goes_on)
        }
        let is_on_own_stack = ruby::is_rubys_thread() && system::is_on_threads_stack();
        let mut callers = Self { is_on_own_stack, ..Self::default() };
        // SAFETY: It only reads this thread's stack, by the tables that C++ exceptions use.
        unsafe { _Unwind_Backtrace(visit, (&raw mut callers).cast()) };
        callers
    }

    /// Takes in the frame of `function` that goes on at `address`, and says whether the next is of interest.
    fn pass(&mut self, address: usize, function: u64) -> bool {
        let Some(found) = unwind_tables::object_at(address.wrapping_sub(1)) else {
            // The stack ends with a return to 0. Any other code without a file is a JIT's.
            self.is_under_ruby |= address != 0;
            return false;
        };
        let has = |function: *const ()| (found.start..found.end).contains(&(function as usize));
        // SAFETY: A library that has a frame on this stack stays loaded while the sample is taken.
        let path = unsafe { system::c_text((*found.object)[1]) };
        if has(Self::find as *const ()) {
            let is_free = |it: &&AtomicU64| it.get() == 0 || it.get() == self.ruby_function;
            ALLOCATORS.iter().find(is_free).into_iter().for_each(|it| it.set(self.ruby_function));
            return self.ruby_frames == 0;
        }
        self.frames += 1;
        if has(ruby::rb_thread_current as *const ()) {
            let is_through_libc = self.frames > self.ruby_frames + 1 && self.library.is_empty();
            self.is_under_ruby |= !is_through_libc;
            (self.ruby_frames, self.ruby_function) = (self.ruby_frames + 1, function);
            return !is_through_libc && self.library.is_empty() && self.ruby_frames <= RUBY_FRAMES;
        } else if self.ruby_frames > 0 && ALLOCATORS.iter().all(|it| it.get() != self.ruby_function)
        {
            // An extension has asked Ruby for an object.
            return false;
        }
        self.ruby_frames = 0;
        if !GO_BETWEENS.iter().any(|it| system::file_name(path).starts_with(it)) {
            self.extension = path;
            self.library = if self.library.is_empty() { path } else { self.library };
            if !self.is_on_own_stack {
                // A thread that is ending has gone back to the top of its own stack.
                self.is_under_ruby = true;
                return false;
            }
        }
        self.frames < MOST_FRAMES
    }
}
