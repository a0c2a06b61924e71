//! What the checker knows about the calling thread.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clinch_model::Origin;
use clinch_model::judge::{Activation, Callback, Judge, Owner};
use clinch_model::region::Span;

use super::tell;
use crate::os::watch::stepping;
use crate::os::{objects, signal_stack, threads};
use crate::{call, stack};

/// Whether a callback has called OpenCL on a thread that is not the program's.
static CALLBACK_HAS_CALLED: AtomicBool = AtomicBool::new(false);

// None of these has a destructor, so they work in `free`, in signal handlers and while the thread ends.
thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static HAS_CALLED: Cell<bool> = const { Cell::new(false) };
    static CALLBACK: Cell<Option<Callback>> = const { Cell::new(None) };
    static STACK: Cell<(usize, usize)> = const { Cell::new((0, 0)) };
}

/// Whether this thread has made an OpenCL call.
#[inline]
pub fn has_called() -> bool {
    HAS_CALLED.get()
}

/// Prepares for this thread's first call. Some of this enters the program's allocator, so no lock may be held.
#[cold]
pub fn prepare() {
    /// The variables of the main thread are the first thing that `exit` destroys.
    struct ExitSentinel;
    impl Drop for ExitSentinel {
        fn drop(&mut self) {
            stepping::stop();
            super::exit_begins();
        }
    }
    thread_local!(static SENTINEL: ExitSentinel = const { ExitSentinel });

    HAS_CALLED.set(true);
    let stack = threads::stack();
    STACK.set((stack.start, stack.end));
    signal_stack::provide();
    threads::notice_end();
    if threads::is_main() {
        // It fails only if the exit has begun.
        let _ = SENTINEL.try_with(|_| ());
    }
    if callback().is_none() {
        threads::note_caller();
        tell(Judge::thread_begins);
    } else {
        CALLBACK_HAS_CALLED.store(true, Relaxed);
    }
}

/// Whether the program's code has run on several threads, be they its own or those that run its callbacks.
#[inline]
pub fn calls_may_overlap() -> bool {
    threads::program_has_threads() || CALLBACK_HAS_CALLED.load(Relaxed)
}

/// Whether this thread holds the judge's lock, or is about to.
#[inline]
pub fn is_busy() -> bool {
    BUSY.get()
}

/// Runs `work` with the thread marked as busy. `None` if it already is.
#[inline]
pub fn busy<T>(work: impl FnOnce() -> Option<T>) -> Option<T> {
    if BUSY.replace(true) {
        return None;
    }
    let result = work();
    BUSY.set(false);
    result
}

/// Whether what this thread does now is the program's doing, and not the driver's or the layer's.
pub fn runs_program() -> bool {
    call::by_program() && !BUSY.get()
}

/// Whether this thread of the program is running a task of the driver, as in a pool of threads that they share.
pub fn works_for_driver(at: &Origin) -> bool {
    callback().is_none() && stack::passes_through_driver(at.stack)
}

pub fn callback() -> Option<Callback> {
    CALLBACK.get()
}

pub fn in_callback(callback: Callback, work: impl FnOnce()) {
    let before = CALLBACK.replace(Some(callback));
    work();
    CALLBACK.set(before);
}

/// The addresses of this thread's stack. Empty before its first call.
pub fn stack_bounds() -> Span {
    let (start, end) = STACK.get();
    start..end
}

/// The part of this thread's stack that holds the program's live frames.
pub fn live_stack() -> Span {
    let (mut bounds, mut innermost) = (stack_bounds(), 0);
    stack::walk(|frame| {
        innermost = frame.sp;
        // The frames of `exit` have gaps, which hold whatever earlier calls left there.
        objects::at(frame.pc, objects::Object::is_c_library) == Some(true)
    });
    if bounds.contains(&innermost) {
        bounds.start = innermost;
    }
    bounds
}

/// `None` if the stack cannot be walked that far, or the thread is running on another one.
pub fn owner_of(address: usize) -> Option<Owner> {
    let bounds = stack_bounds();
    let (mut found, mut end, mut root) = (None, None, None);
    stack::walk(|frame| {
        if let Some(end) = end {
            found = Some(Some(Activation { end, caller: frame.pc }));
        }
        if !bounds.contains(&frame.sp) {
            return false;
        }
        if root.replace(frame.sp).is_none() && address < frame.sp {
            found = Some(None);
        }
        end = (frame.sp..frame.cfa).contains(&address).then_some(frame.cfa);
        true
    });
    Some(Owner { root: root?, activation: found? })
}
