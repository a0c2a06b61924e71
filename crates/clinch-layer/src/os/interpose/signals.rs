//! The program's actions, masks and alternate stacks for signals.

use std::ffi::c_int;
use std::mem;

use libc::sighandler_t;

use crate::os::elf::Next;
use crate::os::signals::{SIGACTION, Sigaction};
use crate::os::threads::{self, Signals};
use crate::os::{by_program, is_awake, keeping_errno, signal_stack, signals};

/// The old action, if the layer has done the call itself.
fn exchange(signal: c_int, new: Option<libc::sigaction>) -> Option<libc::sigaction> {
    if !is_awake() {
        return None;
    }
    new.iter().filter(|_| by_program()).for_each(|action| signals::note_action(signal, action));
    signals::exchange(signal, new)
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

/// # Safety
/// `next` is a function like `sigprocmask`, and the arguments are its caller's.
#[inline]
unsafe fn set_mask(next: &Next, how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    type SetMask = unsafe extern "C" fn(c_int, *const libc::sigset_t, *mut libc::sigset_t) -> c_int;
    // SAFETY: `next` has this type, and `new` is null or a valid set.
    unsafe {
        let change = || next.get::<SetMask>()(how, new, old);
        if let Some(new) =
            new.as_ref().filter(|_| is_awake() && threads::is_drivers() && how != libc::SIG_UNBLOCK)
        {
            threads::driver_blocks(Signals::of(new));
        }
        match new.as_ref().filter(|_| by_program()) {
            Some(_) if how == libc::SIG_UNBLOCK => threads::changing_mask(Signals::default(), change),
            Some(new) => threads::changing_mask(Signals::of(new), change),
            None => change(),
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, new: *const libc::sigset_t, old: *mut libc::sigset_t) -> c_int {
    static NEXT: Next = Next::new(c"sigprocmask");
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { set_mask(&NEXT, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    new: *const libc::sigset_t,
    old: *mut libc::sigset_t,
) -> c_int {
    static NEXT: Next = Next::new(c"pthread_sigmask");
    // SAFETY: the arguments are the caller's, for this very function.
    unsafe { set_mask(&NEXT, how, new, old) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaltstack(new: *const libc::stack_t, old: *mut libc::stack_t) -> c_int {
    static NEXT: Next = Next::new(c"sigaltstack");
    // SAFETY: the arguments are the caller's, for this very function, which fills `old` if it succeeds.
    unsafe {
        let status =
            NEXT.get::<unsafe extern "C" fn(*const libc::stack_t, *mut libc::stack_t) -> c_int>()(new, old);
        if status == 0 && is_awake() {
            keeping_errno(|| signal_stack::changed_by_program(old.as_mut()));
        }
        status
    }
}
