//! Work to do while the process exits.

use std::ffi::{c_int, c_void};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::{mem, process, ptr};

use crate::os::objects;
use crate::{call, channel, guard};

type Hook = fn();

static LAST: Mutex<Vec<Hook>> = Mutex::new(Vec::new());

/// The process that started the modes. A forked child has a copy of their state, but owns none of it.
static OWNER: AtomicU32 = AtomicU32::new(0);

/// Runs `hook` at exit before the destructors of all that exists now, the driver's among them.
pub fn first(hook: Hook) {
    extern "C" fn run_first(hook: *mut c_void) {
        // SAFETY: `first` registered this function with a `Hook` for its argument.
        run(unsafe { mem::transmute::<*mut c_void, Hook>(hook) });
    }
    at_exit(run_first, hook as *mut c_void);
}

/// Runs `hook` after every destructor of the program, when OpenCL can no longer be called.
pub fn last(hook: Hook) {
    LAST.lock().unwrap_or_else(PoisonError::into_inner).push(hook);
}

/// Makes this process the one in which the hooks run.
pub(crate) fn claim() {
    OWNER.store(process::id(), Relaxed);
}

fn run(hook: Hook) {
    if OWNER.load(Relaxed) == process::id() {
        call::as_layer(|| guard::catch(hook));
    }
}

fn at_exit(run: extern "C" fn(*mut c_void), argument: *mut c_void) {
    type Register = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, *mut c_void) -> c_int;
    // ThreadSanitizer's version of this function drops the argument.
    let Some(register) = objects::in_c_library(c"__cxa_atexit") else { return };
    // SAFETY: that is the function's type, and the layer is never unloaded. Naming no library keeps the handler out
    // of the layer's own teardown.
    unsafe { mem::transmute::<usize, Register>(register)(run, argument, ptr::null_mut()) };
}

/// A preloaded library starts before the C runtime registers the destructors of libraries, and handlers run in
/// reverse, so this one follows them all.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER_LAST: extern "C" fn() = {
    extern "C" fn run_last(_: *mut c_void) {
        run(|| {
            let hooks = mem::take(&mut *LAST.lock().unwrap_or_else(PoisonError::into_inner));
            hooks.into_iter().for_each(run);
            channel::close();
        });
    }
    extern "C" fn register() {
        at_exit(run_last, ptr::null_mut());
    }
    register
};
