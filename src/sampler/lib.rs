//! The sampler: a Ruby extension that notes where about one in 256 KiB of a process's memory was allocated.
//!
//! It is no module of heapscope. `build.rs` compiles it into a shared library, which the agent loads.
//! `docs/method/sampler.md` has the method, and why each step is safe.
//!
//! | File | Job |
//! |---|---|
//! | `linking` | Sends the process's calls of malloc and its kin to `hooks` |
//! | `hooks` | Calls the real function, and tells `state` what it gave or took |
//! | `state` | Chooses the allocations to sample, and holds the lock |
//! | `callers`, `unwind_tables`, `ruby` | The native caller and Ruby's stack |
//! | `ledger`, `table` | The live samples, in memory that the recorder reads |
//! | `runs` | What each request, job or test holds of them |
//!
//! Nothing that a hook reaches may allocate, wait without a bound, or call a Ruby method.

#![no_std]

mod callers;
mod hooks;
mod ledger;
mod linking;
mod ruby;
mod runs;
mod state;
mod system;
mod table;
mod unwind_tables;

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use ruby::Value;

/// A fork that is made after `end` would not run it again, and so must not start.
static HAS_ENDED: AtomicBool = AtomicBool::new(false);

/// A bug must not hang the program with the lock held. Every index is bounded by its type or checked.
#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    system::abort()
}

/// Ruby calls this when the agent loads the library. It changes nothing until `start`.
#[unsafe(no_mangle)]
extern "C" fn Init_heapscope_sampler() {
    // SAFETY: Ruby runs this with the GVL, the names end in NUL, and each function takes its
    // receiver and the stated number of arguments.
    unsafe {
        let module = ruby::rb_define_module_under(
            ruby::rb_define_module(c"HeapscopeAgent".as_ptr()),
            c"Native".as_ptr(),
        );
        ruby::rb_define_singleton_method(module, c"start".as_ptr(), start as *const (), 2);
        ruby::rb_define_singleton_method(module, c"begin_run".as_ptr(), begin_run as *const (), 3);
        ruby::rb_define_singleton_method(module, c"end_run".as_ptr(), end_run as *const (), 1);
        ruby::rb_define_singleton_method(module, c"set_work".as_ptr(), set_work as *const (), 2);
        ruby::rb_define_singleton_method(module, c"stop".as_ptr(), stop as *const (), 0);
        ruby::rb_set_end_proc(end, 0);
    }
}

/// Begins to sample this process, about once in `interval` bytes, and writes to the pipe `bell` when
/// its memory jumps. Returns the id of the shared table, or a String that says why it cannot.
/// A fork has no sampler until it calls this again.
extern "C" fn start(_: Value, bell: Value, interval: Value) -> Value {
    let prepared = match HAS_ENDED.load(Relaxed) {
        true => Err("the program has ended"),
        false => ruby::check_layout().and_then(|()| hooks::install()),
    };
    // SAFETY: The agent passes a String, which Ruby's stack keeps alive during this call.
    match prepared.and_then(|()| state::start(unsafe { ruby::text(bell) }, interval as u64 >> 1)) {
        Ok(id) => {
            learn_rubys_allocators();
            (id as Value) << 1 | 1
        }
        // SAFETY: This runs with the GVL, and Ruby copies the text.
        Err(problem) => unsafe { ruby::rb_str_new(problem.as_ptr().cast(), problem.len()) },
    }
}

/// A new run of a request or job has this number, which no other that is running has. It is inside the run `outer`, or 0.
extern "C" fn begin_run(_: Value, run: Value, outer: Value, name: Value) -> Value {
    // SAFETY: The agent passes a String, which Ruby's stack keeps alive during this call.
    let text = unsafe { ruby::text(name) };
    state::with_ledger(|mut books| books.begin_run((run >> 1) as u16, (outer >> 1) as u16, text));
    run
}

extern "C" fn end_run(_: Value, run: Value) -> Value {
    state::with_ledger(|mut books| books.end_run((run >> 1) as u16));
    run
}

/// Gives the name and the number of the run that the current thread does from now on. `nil` and 0 are none.
extern "C" fn set_work(_: Value, name: Value, run: Value) -> Value {
    // SAFETY: Ruby calls this on one of its threads, and the agent passes a String or nil.
    let (thread, text) = unsafe { (ruby::rb_thread_current(), ruby::text(name)) };
    state::with_ledger(|mut books| books.set_work(thread, text, (run >> 1) as u16));
    name
}

/// For good in this process. The hooks stay, and only pass their calls on.
extern "C" fn stop(receiver: Value) -> Value {
    state::stop();
    receiver
}

/// Runs after the program's last `at_exit` block, so that no hook reads a VM that is being taken down.
extern "C" fn end(_: Value) {
    HAS_ENDED.store(true, Relaxed);
    state::stop();
}

/// Calls each of Ruby's allocators once, and has that call sampled, so that `callers` learns them.
fn learn_rubys_allocators() {
    // SAFETY: The sampler starts with the GVL, and each block is freed as soon as it has been taken.
    let allocators: [fn() -> usize; 5] = unsafe {
        [
            || ruby::ruby_xmalloc(1),
            || ruby::ruby_xmalloc2(1, 1),
            || ruby::ruby_xcalloc(1, 1),
            || ruby::ruby_xrealloc(ruby::ruby_xmalloc(1), state::sample_next(2)),
            || ruby::ruby_xrealloc2(ruby::ruby_xmalloc(1), 1, state::sample_next(2)),
        ]
    };
    for allocate in allocators {
        state::sample_next(0);
        // SAFETY: As above.
        unsafe { ruby::ruby_xfree(allocate()) };
    }
}
