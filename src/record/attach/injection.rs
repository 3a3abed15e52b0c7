//! Makes a running Ruby load the agent. `attach` calls it for each process, and `borrow` carries
//! out its calls.
//!
//! 1. It maps one page in the process, to hold answers and a line of Ruby.
//! 2. It asks which handlers the process has for SIGCHLD and SIGTERM.
//! 3. It registers a *postponed job*, which is Ruby's own way for a signal handler to have code run
//!    later, at a safe point. The job evaluates the line of Ruby, which starts a thread that loads
//!    `agent/attach.rb`.

use std::path::Path;
use std::time::{Duration, Instant};

use super::borrow::{self, Moment};
use super::cpu::Call;
use super::obstacle::Obstacle;
use super::target::{Target, mappings};
use crate::record::system;

const POLL: Duration = Duration::from_millis(5);
/// A younger process is left to reach this age first. Ruby cannot run the job until it has finished
/// its own start.
const LEAST_AGE: Duration = Duration::from_secs(1);
/// If the job has not run after this time, it is registered again, and a sleeping main thread is
/// woken.
const REMINDER_GAP: Duration = Duration::from_millis(500);

// The layout of heapscope's page in the process. It begins with `MARK`, by which a later attachment
// finds it again. Then come two of `struct sigaction`, each of which begins with a handler's
// address, and then the line of Ruby. The page is never unmapped, since a registered job can run at
// any later time.
const PAGE_BYTES: u64 = 4_096;
const MARK: u64 = u64::from_le_bytes(*b"heapscop");
const CHILD_ACTION_AT: u64 = 256;
const TERMINATE_ACTION_AT: u64 = 512;
/// In a `struct sigaction` the flags follow the handler and a mask of 128 bytes.
const FLAGS_AT: u64 = 136;
const CODE_AT: u64 = 1_024;
/// On arm64 a page can be this big.
const LARGEST_PAGE_BYTES: u64 = 64 << 10;
/// Written where a handler's address is to go, so that the arrival of the answer can be seen.
const UNANSWERED: u64 = u64::MAX;

/// The addresses of the process's handlers for SIGCHLD and SIGTERM, for which Ruby usually has its
/// own.
struct Handlers {
    child: u64,
    child_flags: i32,
    terminate: u64,
}

struct Injection<'a> {
    target: &'a Target,
    /// When to give up.
    until: Instant,
    is_stopped: &'a dyn Fn() -> bool,
}

/// Injects the script, and returns once `has_begun` is true. `script` is the path of `attach.rb` as
/// the process sees it.
pub fn load(
    target: &Target,
    script: &Path,
    patience: Duration,
    is_stopped: &dyn Fn() -> bool,
    has_begun: impl Fn() -> bool,
) -> Result<(), Obstacle> {
    std::thread::sleep(LEAST_AGE.saturating_sub(system::age(target.process).unwrap_or(LEAST_AGE)));
    let injection = Injection { target, until: Instant::now() + patience, is_stopped };
    let page = injection.own_page()?;
    let handlers = injection.ask_handlers(page)?;
    let is_rubys = |handler: &u64| target.ruby.image.contains(handler);
    // The agent may trap SIGCHLD only if Ruby can restore the present setting. Ruby cannot restore
    // a handler that C code has installed, nor tell that the program ignores the signal. Before
    // 3.3, an ignored SIGCHLD keeps Ruby's handler, but without `SA_SIGINFO`.
    let may_trap = handlers.child == libc::SIG_DFL as u64
        || (is_rubys(&handlers.child) && handlers.child_flags & libc::SA_SIGINFO != 0);
    let code = code_for(script, may_trap);
    let waker = [handlers.child, handlers.terminate].into_iter().find(is_rubys);
    target.write(page + CODE_AT, code.as_bytes())?;
    let outcome = injection.run_job(page + CODE_AT, waker, has_begun);
    // The line is emptied, so that a job that is still registered does not try to load the script
    // long after it has been deleted.
    _ = target.write(page + CODE_AT, &[0]);
    outcome
}

/// The line of Ruby that the job evaluates, as a C string. A job may take no lock, so it starts a
/// thread to do the loading. Nothing that the thread raises reaches the program.
///
/// The path needs no quoting: heapscope chose it, and it has only letters, digits and a few signs.
fn code_for(script: &Path, may_trap: bool) -> String {
    let script = script.display();
    format!(
        "::Thread.start{{begin;::Thread.current[:may_trap]={may_trap};::Kernel.load('{script}');rescue ::Exception;end}}\0"
    )
}

impl Injection<'_> {
    /// Fails with `obstacle` once the time is up.
    fn check_time(&self, obstacle: Obstacle) -> Result<(), Obstacle> {
        if (self.is_stopped)() {
            return Err(Obstacle::Interrupted);
        }
        if Instant::now() > self.until { Err(obstacle) } else { Ok(()) }
    }

    /// Waits for a safe moment, and has the main thread make these calls.
    fn call(&self, calls: &[Call]) -> Result<(), Obstacle> {
        while !borrow::try_calls(self.target, calls, Moment::Any)? {
            self.check_time(Obstacle::Unreachable)?;
            std::thread::sleep(4 * POLL);
        }
        Ok(())
    }

    /// Waits for the effect of earlier calls, which run only once the thread gets a processor.
    fn wait_until(&self, is_done: impl Fn() -> bool) -> Result<(), Obstacle> {
        while !is_done() {
            if !system::is_running(self.target.process) {
                return Err(Obstacle::Ended);
            }
            self.check_time(Obstacle::Idle)?;
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// The address of heapscope's page in the process. That of an earlier attachment is reused.
    ///
    /// An injected call cannot return a result, so the address of a new page is chosen here. It is
    /// in the middle of the widest gap between mappings, where nothing else will be put.
    fn own_page(&self) -> Result<u64, Obstacle> {
        let (target, mappings) = (self.target, mappings(self.target.process)?);
        let small = mappings.iter().filter(|it| {
            it.is_anonymous() && it.addresses.end - it.addresses.start <= LARGEST_PAGE_BYTES
        });
        if let Some(page) = small
            .map(|it| it.addresses.start)
            .find(|&it| target.word(it).is_ok_and(|word| word == MARK))
        {
            return Ok(page);
        }
        // The gap below the kernel's own page, whose address has the highest bit set, cannot be
        // used.
        let gaps = mappings
            .windows(2)
            .map(|it| it[0].addresses.end..it[1].addresses.start)
            .filter(|it| it.end >> 63 == 0);
        let widest =
            gaps.max_by_key(|it| it.end.saturating_sub(it.start)).ok_or(Obstacle::Ended)?;
        let page = widest.start.midpoint(widest.end).next_multiple_of(LARGEST_PAGE_BYTES);
        let (protection, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
        let arguments = [page, PAGE_BYTES, protection as u64, flags as u64, u64::MAX, 0];
        self.call(&[Call::new(target.word(target.ruby.mmap_slot)?, &arguments)])?;
        self.wait_until(|| target.word(page).is_ok())?;
        Ok(target.write(page, &MARK.to_le_bytes()).map(|()| page)?)
    }

    fn ask_handlers(&self, page: u64) -> Result<Handlers, Obstacle> {
        let (target, [child, terminate]) =
            (self.target, [page + CHILD_ACTION_AT, page + TERMINATE_ACTION_AT]);
        let sigaction = target.word(target.ruby.sigaction_slot)?;
        target.write(terminate, &UNANSWERED.to_le_bytes())?;
        let questions = [(libc::SIGCHLD, child), (libc::SIGTERM, terminate)];
        self.call(
            &questions.map(|(signal, answer)| Call::new(sigaction, &[signal as u64, 0, answer])),
        )?;
        self.wait_until(|| target.word(terminate).is_ok_and(|it| it != UNANSWERED))?;
        Ok(Handlers {
            child: target.word(child)?,
            child_flags: target.word(child + FLAGS_AT)? as i32,
            terminate: target.word(terminate)?,
        })
    }

    /// Registers the job that evaluates the line at the address `code`, and waits until it has run.
    ///
    /// `waker` is the address of Ruby's signal handler. Called with SIGSTOP, which no program can
    /// trap, it wakes a sleeping main thread and does nothing else.
    fn run_job(
        &self,
        code: u64,
        waker: Option<u64>,
        has_begun: impl Fn() -> bool,
    ) -> Result<(), Obstacle> {
        let ruby = &self.target.ruby;
        let register = Call::new(ruby.register_job, &[0, ruby.eval_string, code]);
        let wake = waker.map(|handler| Call::new(handler, &[libc::SIGSTOP as u64]));
        let reminder = Vec::from_iter([register].into_iter().chain(wake));
        self.call(&[register])?;
        loop {
            let asked = Instant::now();
            self.wait_until(|| has_begun() || asked.elapsed() >= REMINDER_GAP)?;
            if has_begun() {
                return Ok(());
            }
            borrow::try_calls(self.target, &reminder, Moment::RubysWait)?;
        }
    }
}
