//! A thread that looks at waits which may never end, and proves a deadlock where it can.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use clinch_model::judge::{Judge, WaitState};

use super::limits::{WATCHDOG_LOOKS, WATCHDOG_PERIOD};
use super::thread;
use crate::os::{signals, threads};
use crate::{call, stack};

/// The OpenCL calls in progress. A program's only thread has a flag of its own, which is cheaper than a count.
static CALLS_IN_PROGRESS: AtomicUsize = AtomicUsize::new(0);
static ONLY_THREAD_CALLS: AtomicBool = AtomicBool::new(false);

/// Runs `work`, which is an OpenCL call. A thread that sleeps in one is waiting for the driver.
#[inline(always)]
pub fn counting_call<T>(work: impl FnOnce() -> T) -> T {
    let alone = !threads::program_has_threads() && thread::callback().is_none();
    if alone {
        ONLY_THREAD_CALLS.store(true, Relaxed);
    } else {
        CALLS_IN_PROGRESS.fetch_add(1, Relaxed);
    }
    let result = work();
    if alone {
        ONLY_THREAD_CALLS.store(false, Relaxed);
    } else {
        CALLS_IN_PROGRESS.fetch_sub(1, Relaxed);
    }
    result
}

/// Watches until the checker has no more waits for it. `false` if no thread could be started.
pub fn start() -> bool {
    let watch = || {
        let (mut calls, mut stuck_for) = (0, 0);
        loop {
            std::thread::sleep(WATCHDOG_PERIOD);
            let quiet = std::mem::replace(&mut calls, call::total()) == calls;
            let in_calls = CALLS_IN_PROGRESS.load(Relaxed) + usize::from(ONLY_THREAD_CALLS.load(Relaxed));
            let stuck = match super::with(Judge::review_waits) {
                None | Some(WaitState::Clear) => return,
                Some(WaitState::Open) => false,
                Some(WaitState::Held(waiters)) => {
                    quiet
                        && in_calls == waiters.len()
                        && !signal_may_help()
                        && others_are_stuck(&waiters).unwrap_or(false)
                }
            };
            stuck_for = if stuck { stuck_for + 1 } else { 0 };
            if stuck_for == WATCHDOG_LOOKS {
                super::tell(Judge::deadlocked);
            }
        }
    };
    call::spawn("clinch-watchdog", watch).is_ok()
}

/// Whether a handler of the program could set a user event, or wake a thread that will.
fn signal_may_help() -> bool {
    // Python always handles Ctrl-C, but only notes it for when the main thread goes on.
    signals::may_wake_program(!stack::has_python())
}

/// Whether only another thread of this process could wake each of the other threads that may run the program.
fn others_are_stuck(waiters: &[i32]) -> Option<bool> {
    let (ids, own) = (threads::all()?, threads::own_id());
    let mut others =
        ids.iter().filter(|&&id| id != own && !waiters.contains(&id) && !threads::runs_only_driver(id));
    Some(others.all(|&id| threads::sleeps_for_good(id, &ids).unwrap_or(false)))
}
