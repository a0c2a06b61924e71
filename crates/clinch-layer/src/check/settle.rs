//! Lets a command really complete before the call that enqueued it returns, as any driver may.
//!
//! From then on the driver has no use for the command's host memory, so whoever touches it is the program. The
//! command still counts as pending until the program itself waits for it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use clinch_sys::*;

use super::calls::{driver, query};

/// A command that takes longer may be waiting for the host in some way that the checker cannot see.
const PATIENCE: Duration = Duration::from_secs(3);
/// A running callback may hold up the driver while it waits for a lock that this thread has.
const PATIENCE_WITH_CALLBACK: Duration = Duration::from_millis(20);

pub static RUNNING_CALLBACKS: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Settled {
    Yes,
    No,
    TimedOut,
}

/// # Safety
/// `event` is a live event of `queue`.
pub unsafe fn settle(queue: cl_command_queue, event: cl_event) -> Settled {
    let began = Instant::now();
    // SAFETY: the caller vouches for the queue.
    unsafe { driver!(clFlush)(queue) };
    loop {
        // SAFETY: the caller vouches for the event.
        let status: Option<cl_int> =
            unsafe { query!(clGetEventInfo(event), CL_EVENT_COMMAND_EXECUTION_STATUS) };
        let waited = began.elapsed();
        match status {
            Some(CL_COMPLETE) => return Settled::Yes,
            None | Some(..CL_COMPLETE) => return Settled::No,
            _ if waited > PATIENCE => return Settled::TimedOut,
            _ if waited > PATIENCE_WITH_CALLBACK && RUNNING_CALLBACKS.load(Relaxed) > 0 => {
                return Settled::No;
            }
            _ if waited < Duration::from_micros(200) => std::thread::yield_now(),
            _ => std::thread::sleep((waited / 8).min(Duration::from_millis(2))),
        }
    }
}
