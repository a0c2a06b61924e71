//! What the driver needs when the process forks or exits.
//!
//! After `fork`, the child has none of the driver's threads or ours, and their locks may be taken. Every call there
//! gives [`Error::Forked`], and dropped objects are leaked.
//!
//! `exit` runs the driver's destructors while other threads go on. A thread that is inside the driver then or copies
//! its pinned memory, or a command that it is running, crashes or hangs the process. So an exit handler runs first: it
//! stops other threads from entering the driver, and waits for those inside and for the commands on every queue.
//! Before that it lets each [`Errand`] end.

use super::queue;
use crate::{Error, Result};
use std::{
    cell::Cell,
    sync::atomic::{AtomicBool, AtomicU8, AtomicUsize, Ordering::SeqCst},
    thread,
    time::{Duration, Instant},
};

const RUNNING: u8 = 0;
/// The exit handler is waiting.
const DRAINING: u8 = 1;
/// The exit handler has returned, and other handlers run.
const EXITING: u8 = 2;
const FORKED: u8 = 3;

static STATE: AtomicU8 = AtomicU8::new(RUNNING);

/// How long the exit handler waits, so that a kernel which never ends cannot keep the process alive. Kernels on a CPU
/// run inside the process, so they get longer.
const PATIENCE: Duration = Duration::from_secs(1);
const PATIENCE_ON_CPU: Duration = Duration::from_secs(20);
/// An errand ends by itself, unless the exiting thread holds a lock of the driver's.
const PATIENCE_FOR_ERRANDS: Duration = Duration::from_secs(120);
/// Stopped threads go on after this long, because a later exit handler may be waiting for one of them.
const STOPPED_FOR: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(1);

/// Has a cache line to itself.
#[repr(align(128))]
struct Counter(AtomicUsize);

/// The number of calls that are inside the driver. Threads are spread over several counters so as not to contend.
static INSIDE: [Counter; 16] = [const { Counter(AtomicUsize::new(0)) }; 16];

thread_local! {
    static COUNTER: Cell<Option<&'static Counter>> = const { Cell::new(None) };
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
    static IS_EXITING: Cell<bool> = const { Cell::new(false) };
    static THREAD_END: ThreadEnd = const { ThreadEnd };
}

#[inline]
pub(crate) fn is_forked() -> bool {
    STATE.load(SeqCst) == FORKED
}

/// Call this before taking a lock or waiting on behalf of the program.
#[inline]
pub(crate) fn ensure_usable() -> Result<()> {
    match STATE.load(SeqCst) {
        FORKED => return Err(Error::Forked),
        // One of the program's own exit handlers is using the library, and needs its threads.
        EXITING if IS_EXITING.get() => STATE.store(RUNNING, SeqCst),
        _ => {}
    }
    Ok(())
}

/// Counts this thread as inside the driver, unless an outer value of this type does.
pub(super) struct Inside(Option<&'static Counter>);

#[inline]
pub(super) fn enter() -> Result<Inside> {
    if IS_INSIDE.get() {
        return Ok(Inside(None));
    }
    let counter = COUNTER.get().unwrap_or_else(first_call_of_thread);
    loop {
        // Counting comes before looking, and the handler does the opposite, so one of the two sees the other.
        counter.0.fetch_add(1, SeqCst);
        IS_INSIDE.set(true);
        let inside = Inside(Some(counter));
        match STATE.load(SeqCst) {
            RUNNING => return Ok(inside),
            DRAINING if IS_EXITING.get() => return Ok(inside),
            _ => drop(inside),
        }
        stand_by()?;
    }
}

impl Drop for Inside {
    #[inline]
    fn drop(&mut self) {
        if let Some(counter) = self.0 {
            IS_INSIDE.set(false);
            counter.0.fetch_sub(1, SeqCst);
        }
    }
}

/// Runs `work`, which touches host memory that a driver may own. Intel's frees all of that when the process exits.
pub(crate) fn touching_driver_memory<R>(work: impl FnOnce() -> R) -> R {
    // The one error is that of a forked child, in which no handler of ours runs.
    let _inside = enter();
    work()
}

static ERRANDS: AtomicUsize = AtomicUsize::new(0);
static REFUSES_ERRANDS: AtomicBool = AtomicBool::new(false);

/// Work in the driver's compiler that the program does not know of, for as long as this lives. It must not be stopped
/// halfway: a later exit handler that uses the library would let it go on, after the compiler's destructors have run.
pub(crate) struct Errand(());

impl Errand {
    /// `None` once the process is exiting.
    pub(crate) fn begin() -> Option<Self> {
        // Counting comes before looking, as in `enter`.
        ERRANDS.fetch_add(1, SeqCst);
        Some(Self(())).filter(|_| !REFUSES_ERRANDS.load(SeqCst))
    }

    fn end_all() {
        let (was_refusing, start) = (REFUSES_ERRANDS.swap(true, SeqCst), Instant::now());
        while !was_refusing && ERRANDS.load(SeqCst) > 0 && start.elapsed() < PATIENCE_FOR_ERRANDS {
            thread::sleep(POLL);
        }
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        ERRANDS.fetch_sub(1, SeqCst);
    }
}

#[cold]
fn stand_by() -> Result<()> {
    let mut since = Instant::now();
    loop {
        ensure_usable()?;
        match STATE.load(SeqCst) {
            RUNNING => return Ok(()),
            DRAINING => since = Instant::now(),
            _ if since.elapsed() > STOPPED_FOR => {
                let _ = STATE.compare_exchange(EXITING, RUNNING, SeqCst, SeqCst);
            }
            _ => {}
        }
        thread::sleep(POLL);
    }
}

#[cold]
fn first_call_of_thread() -> &'static Counter {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    let number = THREADS.fetch_add(1, SeqCst);
    if number == 0 {
        hooks::register_fork_handler();
    }
    let counter = &INSIDE[number % INSIDE.len()];
    COUNTER.set(Some(counter));
    this_thread_may_exit();
    counter
}

/// Call this on a thread before it runs the program's code, so that it has a [`ThreadEnd`] if that calls `exit`.
pub(crate) fn this_thread_may_exit() {
    // This fails only on a thread that is already ending.
    let _ = THREAD_END.try_with(|_| ());
}

/// Exit handlers run newest first, and a driver registers destructors whenever it first needs a part of its
/// compiler. Call this after such a moment, to put our handler ahead of those.
pub(super) fn exit_first() {
    // A registration cannot be taken back, and each takes a little memory.
    const MOST: usize = 4096;
    static REGISTERED: AtomicUsize = AtomicUsize::new(0);
    if REGISTERED.fetch_add(1, SeqCst) < MOST {
        hooks::register_exit_handler();
    }
}

/// `exit` destroys the calling thread's thread-locals before it runs any handler. Registering ours at that moment puts
/// it ahead even of destructors that the driver's own threads have registered.
struct ThreadEnd;

impl Drop for ThreadEnd {
    fn drop(&mut self) {
        if hooks::is_main_thread() { hooks::register_exit_handler() } else { exit_first() }
    }
}

/// It does not panic, so nothing unwinds into C.
#[cfg_attr(not(unix), allow(dead_code, reason = "elsewhere, exiting stops the other threads first"))]
extern "C" fn at_exit() {
    // If the driver itself has called `exit`, it cannot be asked anything more.
    if IS_INSIDE.get() || is_forked() {
        return;
    }
    Errand::end_all();
    if STATE.compare_exchange(RUNNING, DRAINING, SeqCst, SeqCst).is_err() {
        return;
    }
    IS_EXITING.set(true);
    let start = Instant::now();
    let patience = if queue::any_on_cpu() { PATIENCE_ON_CPU } else { PATIENCE };
    let wait_while = |busy: &mut dyn FnMut() -> bool| {
        while busy() && start.elapsed() < patience {
            thread::sleep(POLL);
        }
    };
    wait_while(&mut || INSIDE.iter().any(|counter| counter.0.load(SeqCst) > 0));
    if start.elapsed() < patience {
        // SAFETY: no other thread is inside the driver, and none can enter it.
        wait_while(&mut unsafe { queue::unfinished_commands() });
    }
    STATE.store(EXITING, SeqCst);
}

#[cfg(unix)]
mod hooks {
    use super::{FORKED, STATE, SeqCst};

    pub(super) fn register_fork_handler() {
        extern "C" fn in_child() {
            STATE.store(FORKED, SeqCst);
        }
        // SAFETY: the handler only stores to an atomic, which is allowed in the child of a threaded process.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }

    pub(super) fn register_exit_handler() {
        // SAFETY: the handler takes no argument, does not unwind, and may run any number of times.
        unsafe { libc::atexit(super::at_exit) };
    }

    pub(super) fn is_main_thread() -> bool {
        #[cfg(target_os = "linux")]
        // SAFETY: neither call takes an argument or changes anything.
        return unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
        #[cfg(not(target_os = "linux"))]
        false
    }
}

#[cfg(not(unix))]
mod hooks {
    pub(super) fn register_fork_handler() {}

    pub(super) fn register_exit_handler() {}

    pub(super) fn is_main_thread() -> bool {
        false
    }
}
