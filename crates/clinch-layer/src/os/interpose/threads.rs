//! The start of a thread.

use std::ffi::{c_int, c_void};

use libc::pthread_t;

use crate::os::elf::Next;
use crate::os::is_awake;
use crate::os::threads::NewThread;

type Routine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

#[derive(Clone, Copy)]
struct Start {
    routine: Routine,
    argument: *mut c_void,
    thread: NewThread,
}

/// `pthread_exit` unwinds through this frame, so it owns nothing while the routine runs.
unsafe extern "C-unwind" fn begin(start: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` boxed this for us alone.
    let start = *unsafe { Box::from_raw(start.cast::<Start>()) };
    start.thread.adopt();
    // SAFETY: these are what the thread was created with.
    unsafe { (start.routine)(start.argument) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    handle: *mut pthread_t,
    attributes: *const c_void,
    routine: Routine,
    argument: *mut c_void,
) -> c_int {
    static NEXT: Next = Next::new(c"pthread_create");
    type Create = unsafe extern "C" fn(*mut pthread_t, *const c_void, Routine, *mut c_void) -> c_int;
    // SAFETY: the arguments are the caller's. The new thread takes the box, if there is a new thread.
    unsafe {
        if !is_awake() {
            return NEXT.get::<Create>()(handle, attributes, routine, argument);
        }
        let thread = NewThread::starting_in(routine as usize);
        let start = Box::into_raw(Box::new(Start { routine, argument, thread }));
        let status = NEXT.get::<Create>()(handle, attributes, begin, start.cast());
        if status != 0 {
            drop(Box::from_raw(start));
        }
        status
    }
}
