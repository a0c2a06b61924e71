//! The life of the process: its start, its forks, its exit, and the clock.

use std::ffi::{c_int, c_void};
use std::{mem, ptr};

use super::objects;

/// Has the function `$work` run when the layer is loaded, before the program can change its environment or fork.
macro_rules! at_load {
    ($work:path) => {
        const _: () = {
            extern "C" fn run() {
                $work();
            }
            #[used]
            #[unsafe(link_section = ".init_array")]
            static RUN: extern "C" fn() = run;
        };
    };
}
pub(crate) use at_load;

/// Has `work` run at exit, before all that was registered earlier.
pub fn at_exit<F: FnOnce() + Send + 'static>(work: F) {
    type Register = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, *mut c_void) -> c_int;
    extern "C" fn run<F: FnOnce()>(work: *mut c_void) {
        // SAFETY: this was registered with a box of this type, and runs once.
        (unsafe { Box::from_raw(work.cast::<F>()) })();
    }
    // ThreadSanitizer's version of this function drops the argument.
    let Some(register) = objects::in_c_library(c"__cxa_atexit") else { return };
    // SAFETY: that is the function's type, and the layer is never unloaded. Naming no library keeps the handler out
    // of the layer's own teardown.
    unsafe {
        mem::transmute::<usize, Register>(register)(
            run::<F>,
            Box::into_raw(Box::new(work)).cast(),
            ptr::null_mut(),
        )
    };
}

/// Has `work` run in the child of each fork, which has the parent's memory but only the forking thread.
pub fn in_forked_child(work: extern "C" fn()) {
    // SAFETY: the layer is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(work)) };
}

/// Has `work` run on the forking thread just before each fork.
pub fn before_fork(work: extern "C" fn()) {
    // SAFETY: the layer is never unloaded.
    unsafe { libc::pthread_atfork(Some(work), None, None) };
}

/// Nanoseconds on the clock that all processes share.
pub fn now() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` may be written.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}
