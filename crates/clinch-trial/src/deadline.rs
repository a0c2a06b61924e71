//! Ends this process if it gets stuck, as it may once a kernel has overwritten its heap. The program is waiting for it.

use std::time::Duration;

/// The system ends the process unless this is called again within `time`. `None` lifts the deadline.
pub fn set(time: Option<Duration>) {
    // SAFETY: these only set how the process treats one signal, and a timer.
    unsafe {
        libc::signal(libc::SIGALRM, libc::SIG_DFL);
        libc::alarm(time.map_or(0, |time| time.as_secs() as _));
    }
}
