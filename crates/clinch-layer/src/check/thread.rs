//! What the checker knows about the calling thread.

use std::cell::Cell;

use clinch_model::region::Span;
use clinch_model::{Origin, StackId};

use crate::{call, stack};

/// The callback of the program that a thread is running.
#[derive(Clone, Copy)]
pub struct Callback {
    /// The call that registered it.
    pub registered: Origin,
    /// The object that it was given, which it may use even after the last release.
    pub handle: usize,
}

// None of these has a destructor, so they work in `free`, in signal handlers and while the thread ends.
thread_local! {
    static BUSY: Cell<bool> = const { Cell::new(false) };
    static OF_DRIVER: Cell<bool> = const { Cell::new(false) };
    static CALL: Cell<&'static str> = const { Cell::new("") };
    static CALLBACK: Cell<Option<Callback>> = const { Cell::new(None) };
    static STACK: Cell<Option<(usize, usize)>> = const { Cell::new(None) };
}

/// Notes who started this thread.
pub fn begin(of_driver: bool) {
    OF_DRIVER.set(of_driver);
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
    !call::inside() && !BUSY.get() && (!OF_DRIVER.get() || CALLBACK.get().is_some())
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

/// Runs `work` without changing the `errno` that the program may be about to read.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the C library gives each thread its own `errno`.
    unsafe {
        let before = *libc::__errno_location();
        let result = work();
        *libc::__errno_location() = before;
        result
    }
}

/// The addresses of this thread's stack.
pub fn stack_bounds() -> Span {
    // SAFETY: the attributes are plain data, which are read only once filled in, and then destroyed.
    let find = || unsafe {
        let (mut attributes, mut start, mut size) = (std::mem::zeroed(), std::ptr::null_mut(), 0);
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
        (start as usize, start as usize + size)
    };
    let (start, end) = STACK.get().unwrap_or_else(find);
    STACK.set(Some((start, end)));
    start..end
}

/// One activation of a function: where its part of the stack ends, and where it returns to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Activation {
    pub end: usize,
    caller: usize,
}

/// Whose local variable an address of this thread's stack is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Owner {
    Function(Activation),
    /// It lies below every live frame.
    Nobody,
    /// The stack cannot be walked that far, or the thread is running on another one.
    Unknown,
}

pub fn owner_of(address: usize) -> Owner {
    let bounds = stack_bounds();
    let (mut owner, mut end, mut innermost) = (Owner::Unknown, None, true);
    stack::walk(|frame| {
        if let Some(end) = end {
            owner = Owner::Function(Activation { end, caller: frame.pc });
            return false;
        }
        if !bounds.contains(&frame.sp) {
            return false;
        }
        if std::mem::take(&mut innermost) && address < frame.sp {
            owner = Owner::Nobody;
        }
        end = (frame.sp..frame.cfa).contains(&address).then_some(frame.cfa);
        frame.sp <= address
    });
    owner
}
