//! What the checker knows about the calling thread.

use std::cell::Cell;

use clinch_model::region::Span;
use clinch_model::{Origin, StackId};

use super::judge::Checker;
use crate::os::{objects, signal_stack, threads};
use crate::{call, stack};

/// The callback of the program that a thread is running.
#[derive(Clone, Copy)]
pub struct Callback {
    /// The call that registered it.
    pub registered: Origin,
    /// The object that it was given, which it may use even after the last release.
    pub handle: usize,
}

impl Callback {
    /// Whether the specification forbids it to block. It sets no such limit for the others.
    pub fn must_not_block(self) -> bool {
        matches!(self.registered.call, "clSetEventCallback" | "clSetMemObjectDestructorCallback")
    }

    pub fn is_native_kernel(self) -> bool {
        self.registered.call == "clEnqueueNativeKernel"
    }
}

// None of these has a destructor, so they work in `free`, in signal handlers and while the thread ends.
thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static HAS_CALLED: Cell<bool> = const { Cell::new(false) };
    static CALL: Cell<&'static str> = const { Cell::new("") };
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
pub fn enlist() {
    /// The variables of the main thread are the first thing that `exit` destroys.
    struct ExitSentinel;
    impl Drop for ExitSentinel {
        fn drop(&mut self) {
            super::watch::stepping::stop();
            super::with(Checker::exit_begins);
        }
    }
    thread_local!(static SENTINEL: ExitSentinel = const { ExitSentinel });

    HAS_CALLED.set(true);
    STACK.set(find_stack());
    signal_stack::provide();
    threads::notice_end();
    if threads::own_id() as u32 == std::process::id() {
        // It fails only if the exit has begun.
        let _ = SENTINEL.try_with(|_| ());
    }
    if callback().is_none() {
        threads::note_caller();
        super::with(|checker| checker.thread_begins(stack_bounds()));
    }
}

/// Whether this thread holds the checker's lock, or is about to.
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

/// Runs `work` as the OpenCL function `name`.
#[inline]
pub fn in_call<T>(name: &'static str, work: impl FnOnce() -> T) -> T {
    let before = CALL.replace(name);
    let result = work();
    CALL.set(before);
    result
}

/// Whether an OpenCL call of this thread is in progress, though it may be running code of the program.
pub fn is_in_call() -> bool {
    !CALL.get().is_empty()
}

/// The OpenCL call that this thread is making.
#[inline]
pub fn here() -> Origin {
    origin_of(CALL.get())
}

/// The same, for when a stack is not worth its cost.
pub fn here_without_stack() -> Origin {
    Origin { call: CALL.get(), stack: StackId::NONE, thread: call::thread(), number: call::number() }
}

/// The place from which this thread called `call`.
#[inline]
pub fn origin_of(call: &'static str) -> Origin {
    Origin { call, stack: call::stack(), thread: call::thread(), number: call::number() }
}

/// The addresses of this thread's stack. Empty before its first call.
pub fn stack_bounds() -> Span {
    let (start, end) = STACK.get();
    start..end
}

fn find_stack() -> (usize, usize) {
    // SAFETY: the attributes are plain data, which are read only once filled in, and then destroyed.
    unsafe {
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        (start as usize, start as usize + size)
    }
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

/// One activation of a function: where its part of the stack ends, and where it returns to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Activation {
    pub end: usize,
    caller: usize,
}

/// Whose local variable an address of this thread's stack is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    /// The outermost of the frames that are running. A fibre has its own, even if its stack is a local array.
    pub root: usize,
    /// `None` if the address lies below all those frames.
    pub activation: Option<Activation>,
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
