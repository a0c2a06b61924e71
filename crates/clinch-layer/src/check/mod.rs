//! `clinch check`, as it runs inside the program.
//!
//! [`calls`] and [`interpose`] see what the program does, and tell the one [`Checker`] of the process, whose
//! reasoning is in [`judge`] and has no unsafe code. [`watch`] sees the program's own loads and stores. The
//! checker's lock is never held across a call to the driver or to the program.

mod calls;
mod interpose;
mod judge;
mod means;
mod settle;
mod thread;
mod watch;
mod watchdog;

use std::sync::atomic::{AtomicBool, AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock};

use clinch_model::region::Span;
use clinch_model::{Notice, Origin};
use clinch_sys::Table;

use crate::{channel, exit, guard};
use judge::{Checker, Touch, Window};

static DRIVER: OnceLock<&'static Table> = OnceLock::new();
/// Null until the mode is installed. The child of a fork gets a new one, since the lock may be held for good.
static CHECKER: AtomicPtr<Mutex<Checker>> = AtomicPtr::new(std::ptr::null_mut());
static CAN_USE_SIGNALS: AtomicBool = AtomicBool::new(false);

/// Starts the checker on top of `next`.
pub fn install(next: &'static Table) -> Table {
    DRIVER.get_or_init(|| next);
    interpose::prepare();
    means::unwanted();
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let debugged =
        status.lines().any(|line| line.strip_prefix("TracerPid:").is_some_and(|pid| pid.trim() != "0"));
    if debugged {
        channel::notice(Notice::unchecked(
            "a debugger is attached and would stop at the checker's signals, so early reads of host memory are not seen",
        ));
    }
    CAN_USE_SIGNALS.store(!debugged && crate::ways::preloaded(), Ordering::Relaxed);
    start_afresh();
    // SAFETY: the layer is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(forked)) };
    exit::first(|| with(Checker::exit_begins).unwrap_or(()));
    exit::last(|| with(Checker::exit_ends).unwrap_or(()));
    calls::table(next)
}

fn start_afresh() {
    CHECKER.store(Box::leak(Box::default()), Ordering::Release);
}

/// A child owns none of its parent's commands, so its copy of their memory is its own.
extern "C" fn forked() {
    watch::pages::lift_all();
    watch::watchpoints::close_all();
    watch::filter::clear();
    watch::signals::hand_back();
    start_afresh();
}

/// Whether `SIGSEGV` and `SIGTRAP` may be used: the program's `sigaction` comes to us, and no debugger sees them.
fn can_use_signals() -> bool {
    CAN_USE_SIGNALS.load(Ordering::Relaxed)
}

/// Runs `work` under the checker's lock. `None` if this thread has it already, or after a panic.
#[inline]
fn with<T>(work: impl FnOnce(&mut Checker) -> T) -> Option<T> {
    // SAFETY: the pointer is null or leaked.
    let checker = unsafe { CHECKER.load(Ordering::Acquire).as_ref() }?;
    thread::busy(|| guard::catch(|| Some(work(&mut *checker.lock().ok()?))).flatten())
}

/// Some code is about to free host memory.
fn freed(span: Span, call: &'static str) {
    let by_program = thread::runs_program();
    thread::keeping_errno(|| {
        with(|checker| checker.freed(&span, || by_program.then(|| thread::origin_of(call))))
    });
}

/// Some code reads or writes host memory that may be watched.
fn touched(touch: Touch, origin: impl FnOnce() -> Origin) {
    let by_program = thread::runs_program();
    thread::keeping_errno(|| {
        with(
            |checker| {
                if by_program {
                    checker.touched(&touch, origin)
                } else {
                    checker.yield_to_driver(&touch.span)
                }
            },
        )
    });
}

/// Runs `Checker::thread_ends` when this thread does. On the main thread that is the first thing that `exit` does.
fn notice_thread_end() {
    struct Sentinel;
    impl Drop for Sentinel {
        fn drop(&mut self) {
            watch::stepping::stop();
            let is_main = interpose::threads::own_id() as u32 == std::process::id();
            with(if is_main { Checker::exit_begins } else { Checker::thread_ends });
        }
    }
    thread_local!(static SENTINEL: Sentinel = const { Sentinel });
    // It fails only on a thread that is already ending.
    let _ = SENTINEL.try_with(|_| ());
}
