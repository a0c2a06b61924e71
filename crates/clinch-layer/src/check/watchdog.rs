//! A thread that looks at waits which may never end, and proves a deadlock where it can.

use std::fs;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use libc::pid_t;

use super::interpose::threads;
use super::judge::{Checker, Outlook};
use super::thread;
use crate::call;

const PERIOD: Duration = Duration::from_millis(100);
/// How many looks in a row must find every thread stuck.
const LOOKS: u32 = 5;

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
            std::thread::sleep(PERIOD);
            let quiet = std::mem::replace(&mut calls, call::total()) == calls;
            let in_calls = CALLS_IN_PROGRESS.load(Relaxed) + usize::from(ONLY_THREAD_CALLS.load(Relaxed));
            let stuck = match super::with(Checker::review_waits) {
                None | Some(Outlook::Clear) => return,
                Some(Outlook::Open) => false,
                Some(Outlook::Held(waiters)) => {
                    quiet && in_calls == waiters.len() && others_are_stuck(&waiters).unwrap_or(false)
                }
            };
            stuck_for = if stuck { stuck_for + 1 } else { 0 };
            if stuck_for == LOOKS {
                super::with(Checker::deadlocked);
            }
        }
    };
    call::spawn("clinch-watchdog", watch).is_ok()
}

/// Whether only another thread of this process could wake each of the program's other threads.
fn others_are_stuck(waiters: &[pid_t]) -> Option<bool> {
    let ids =
        fs::read_dir("/proc/self/task").ok()?.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let ids: Vec<pid_t> = ids.collect::<Option<_>>()?;
    let mut others = ids.iter().filter(|id| !waiters.contains(id) && !threads::belongs_to_driver(**id));
    Some(others.all(|&id| sleeps_for_good(id, &ids).unwrap_or(false)))
}

fn sleeps_for_good(id: pid_t, siblings: &[pid_t]) -> Option<bool> {
    let text = fs::read_to_string(format!("/proc/self/task/{id}/syscall")).ok()?;
    let mut words = text.split_ascii_whitespace();
    let number: libc::c_long = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (_, operation, value, timeout) = (argument()?, argument()? as i32, argument()? as pid_t, argument()?);
    let waits = matches!(operation & 0x7f, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    // A join waits on a shared futex, which holds the id of the thread.
    let within_process = operation & libc::FUTEX_PRIVATE_FLAG != 0 || siblings.contains(&value);
    Some(number == libc::SYS_futex && waits && timeout == 0 && within_process)
}
