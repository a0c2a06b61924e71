//! Keeps the program's own `SIGSEGV` and `SIGTRAP` actions behind the checker's handler, as if they were in force.

use std::ffi::c_int;
use std::{mem, ptr};

use libc::sighandler_t;

use super::Next;
use crate::check::watch::signals::exchange;

static SIGACTION: Next = Next::new(c"sigaction");

type Sigaction = unsafe extern "C" fn(c_int, *const libc::sigaction, *mut libc::sigaction) -> c_int;

/// Sets the action that the kernel takes, if `new` is given, and gives the old one.
pub fn real_sigaction(signal: c_int, new: Option<&libc::sigaction>) -> Option<libc::sigaction> {
    // SAFETY: an action is plain data, and both outlive the call.
    unsafe {
        let mut old = mem::zeroed();
        (SIGACTION.get::<Sigaction>()(signal, new.map_or(ptr::null(), ptr::from_ref), &mut old) == 0)
            .then_some(old)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    signal: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe {
        let Some(before) = exchange(signal, new.as_ref().copied()) else {
            return SIGACTION.get::<Sigaction>()(signal, new, old);
        };
        if !old.is_null() {
            old.write(before);
        }
    }
    0
}

/// # Safety
/// `next` is a function like `signal`, which sets an action with `flags`.
unsafe fn set_handler(next: &Next, number: c_int, handler: sighandler_t, flags: c_int) -> sighandler_t {
    // SAFETY: an action is plain data, and the arguments are the caller's.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..mem::zeroed() };
        match exchange(number, Some(action)) {
            Some(before) => before.sa_sigaction,
            None => next.get::<unsafe extern "C" fn(c_int, sighandler_t) -> sighandler_t>()(number, handler),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    static NEXT: Next = Next::new(c"signal");
    // SAFETY: these are its flags.
    unsafe { set_handler(&NEXT, number, handler, libc::SA_RESTART) }
}

/// What `signal` means in a program built as strict ISO C.
#[unsafe(no_mangle)]
unsafe extern "C" fn __sysv_signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    static NEXT: Next = Next::new(c"__sysv_signal");
    // SAFETY: these are its flags.
    unsafe { set_handler(&NEXT, number, handler, libc::SA_RESETHAND | libc::SA_NODEFER) }
}
