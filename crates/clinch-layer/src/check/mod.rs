//! `clinch check`, as it runs inside the program.
//!
//! [`calls`] and [`observers`] see what the program does, and tell the one [`Checker`] of the process, whose
//! reasoning is in [`judge`] and has no unsafe code. [`watch`] sees the program's own loads and stores. The
//! checker's lock is never held across a call to the driver or to the program.

mod calls;
mod judge;
mod means;
mod observers;
mod settle;
mod thread;
mod watch;
mod watchdog;

use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, OnceLock};

use clinch_sys::Table;

use crate::os::crash;
use crate::{exit, guard};
use judge::{Checker, Window};

static DRIVER: OnceLock<&'static Table> = OnceLock::new();
/// Null until the mode is installed. The child of a fork gets a new one, since the lock may be held for good.
static CHECKER: AtomicPtr<Mutex<Checker>> = AtomicPtr::new(std::ptr::null_mut());

/// Starts the checker on top of `next`.
pub fn install(next: &'static Table) -> Table {
    DRIVER.get_or_init(|| next);
    means::choose();
    watch::stepping::begin();
    start_afresh();
    observers::start();
    crash::take_blame(blame);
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
    watch::signals::forget_threads();
    start_afresh();
}

/// What the user can do about a crash of this thread, if it is the checker's.
fn blame(in_layer: bool) -> Option<String> {
    let without = |means| format!("set {}={means} to avoid it", means::VARIABLE);
    if watch::is_comparing() {
        Some(format!("memory that it was comparing could not be read; {}", without("comparison")))
    } else if watch::signals::is_examining() {
        Some(without("pages,watchpoints,stepping"))
    } else {
        (in_layer || thread::is_busy()).then(|| crash::NO_SETTING.into())
    }
}

/// Runs `work` under the checker's lock. `None` if this thread has it already, or after a panic.
#[inline]
fn with<T>(work: impl FnOnce(&mut Checker) -> T) -> Option<T> {
    // SAFETY: the pointer is null or leaked.
    let checker = unsafe { CHECKER.load(Ordering::Acquire).as_ref() }?;
    thread::busy(|| guard::catch(|| Some(work(&mut *checker.lock().ok()?))).flatten())
}
