//! Room for the layer's signal handler. The program's own stack may be a fibre's, with only a few bytes to spare.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::ptr;

use libc::{SS_DISABLE, pid_t, stack_t};

use super::machine;
use super::threads::{self, Latest};

/// Handlers of the program that ask for an alternate stack run on this one too. Only what is used takes memory.
const BYTES: usize = 256 << 10;

type Stack = [MaybeUninit<u128>; BYTES / size_of::<u128>()];

const NONE: stack_t = stack_t { ss_sp: ptr::null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

static PROVIDED: Latest<256> = Latest::new();

thread_local!(static OWN: Cell<*mut Stack> = const { Cell::new(ptr::null_mut()) });

fn new_stack() -> Box<MaybeUninit<Stack>> {
    Box::new_uninit()
}

/// Sets this thread's alternate stack if `new` is given, and gives the old one.
fn exchange(new: Option<&stack_t>) -> stack_t {
    let mut old = NONE;
    // SAFETY: both outlive the call, and each caller keeps its stack for as long as it is set.
    unsafe { libc::syscall(libc::SYS_sigaltstack, new.map_or(ptr::null(), ptr::from_ref), &mut old) };
    old
}

/// Gives this thread an alternate stack, unless the program has.
pub fn provide() {
    if OWN.get().is_null() {
        OWN.set(Box::into_raw(new_stack()).cast());
        PROVIDED.add(threads::own_id());
        threads::notice_end();
    }
    if exchange(None).ss_flags & SS_DISABLE != 0 {
        exchange(Some(&stack_t { ss_sp: OWN.get().cast(), ss_flags: 0, ss_size: BYTES }));
    }
}

/// Whether a thread is known to have an alternate stack.
pub fn is_provided(thread: pid_t) -> bool {
    PROVIDED.has(thread)
}

/// The program has called `sigaltstack`, and got `old`. It must not see ours: a sanitizer would unmap it.
pub(super) fn changed_by_program(old: Option<&mut stack_t>) {
    if !OWN.get().is_null() {
        old.into_iter().filter(|old| old.ss_sp == OWN.get().cast()).for_each(|old| *old = NONE);
        provide();
    }
}

/// This thread is ending.
pub(super) fn withdraw() {
    let own = OWN.replace(ptr::null_mut());
    let is_set = || exchange(None).ss_sp == own.cast();
    if own.is_null() {
        return;
    }
    PROVIDED.remove(threads::own_id());
    if is_set() {
        exchange(Some(&NONE));
    }
    // It stays set if the thread ends from a handler that is running on it.
    if !is_set() {
        // SAFETY: `provide` boxed it, and the kernel no longer knows of it.
        drop(unsafe { Box::from_raw(own) });
    }
}

/// Runs a signal handler's `work`, which must not unwind, on a stack that is known to be large enough.
pub fn with_room(mut work: impl FnMut()) {
    let here = 0u8;
    if (&raw const here as usize).wrapping_sub(OWN.get() as usize) < BYTES {
        return work();
    }
    let mut stack = new_stack();
    // SAFETY: the elements need no initial value.
    let stack = unsafe { stack.assume_init_mut() };
    machine::on_stack(stack, &mut || {
        // The kernel takes the alternate stack for unused now, and a second signal would overwrite the first's frame.
        let alternate = exchange(Some(&NONE));
        work();
        exchange(Some(&alternate));
    });
}
