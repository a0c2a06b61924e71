//! The OpenCL call that a thread is making: its number, its stack, and whether it is the program's at all.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{io, ptr, thread};

use clinch_model::{Origin, Site, StackId};

use crate::os::registers::Registers;
use crate::os::watch::stepping;
use crate::os::{signals, threads};
use crate::stack;

static CALLS: AtomicU64 = AtomicU64::new(0);
static THREADS: AtomicU32 = AtomicU32::new(0);
static BYPASSED: AtomicBool = AtomicBool::new(false);
/// The function of the latest call.
static LATEST_NAME: AtomicPtr<&'static str> = AtomicPtr::new(ptr::null_mut());
/// The latest stack that was captured in a call, with the low half of that call's number above it.
static LATEST_STACK: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct State {
    inside: bool,
    in_callback: bool,
    /// Whether that callback runs in the middle of an OpenCL call of this thread.
    in_outer_call: bool,
    /// The function that the program is calling.
    name: Option<&'static &'static str>,
    /// 0 outside a call of the program.
    number: u64,
    stack: Option<StackId>,
    /// The frame through which the call came in, or null.
    entry: *const Registers,
}

const IN_PROGRAM: State = State {
    inside: false,
    in_callback: false,
    in_outer_call: false,
    name: None,
    number: 0,
    stack: None,
    entry: ptr::null(),
};

thread_local! {
    // None has a destructor, so they work while a thread or the process exits.
    static STATE: Cell<State> = const { Cell::new(IN_PROGRAM) };
    static THREAD: Cell<u32> = const { Cell::new(0) };
}

#[inline]
fn in_state<T>(state: State, work: impl FnOnce() -> T) -> T {
    let before = STATE.replace(state);
    let result = work();
    STATE.set(before);
    result
}

/// Runs `work` as a new call of the program to the function `name`.
#[inline(always)]
pub fn enter<T>(name: &'static &'static str, work: impl FnOnce() -> T) -> T {
    LATEST_NAME.store(ptr::from_ref(name).cast_mut(), Relaxed);
    let entry = &Registers::current();
    let result = in_state(
        State {
            inside: true,
            name: Some(name),
            number: CALLS.fetch_add(1, Relaxed) + 1,
            entry,
            ..IN_PROGRAM
        },
        || threads::without_cancellation(work),
    );
    stepping::start();
    result
}

/// Runs the layer's own work: OpenCL calls made meanwhile on this thread go straight to the driver.
#[inline]
pub fn as_layer<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { inside: true, ..STATE.get() }, work)
}

/// Runs code of the program, such as a callback, from within the layer or the driver.
pub fn as_program<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { in_callback: true, in_outer_call: is_in_progress(), ..IN_PROGRAM }, work)
}

/// Whether this thread is working for the layer or the driver, and not in the program's own code.
#[inline]
pub fn inside() -> bool {
    STATE.get().inside
}

/// Whether what this thread does now is the program's doing, and not the driver's or the layer's.
#[inline]
pub fn by_program() -> bool {
    let state = STATE.get();
    !state.inside && (state.in_callback || !threads::is_drivers())
}

/// The function that the program is calling on this thread. Empty if there is none.
#[inline]
pub fn name() -> &'static str {
    STATE.get().name.map_or("", |name| name)
}

/// Whether an OpenCL call of this thread is in progress, though it may be running a callback.
pub fn is_in_progress() -> bool {
    STATE.get().name.is_some() || STATE.get().in_outer_call
}

/// From now on every call of this process goes straight to the driver.
pub fn bypass_modes() {
    BYPASSED.store(true, Relaxed);
}

/// Whether an OpenCL call that this thread makes now goes straight to the driver.
#[inline]
pub fn skips_modes() -> bool {
    inside() || BYPASSED.load(Relaxed)
}

/// The latest call of any thread, with its stack if a mode has asked for that.
pub fn latest() -> Option<Site> {
    // SAFETY: the pointer is null or came from a static reference.
    let name = *unsafe { LATEST_NAME.load(Relaxed).as_ref() }?;
    let (number, captured) = (total(), LATEST_STACK.load(Relaxed));
    let stack =
        if (captured >> 32) as u32 == number as u32 { StackId(captured as u32) } else { StackId::NONE };
    Some(Site { role: "called".into(), call: name.into(), stack, number, ..Site::default() })
}

/// How many calls the process has made.
pub fn total() -> u64 {
    CALLS.load(Relaxed)
}

/// The number of this thread's current call, or outside a call, of the latest one in the process.
#[inline]
pub fn number() -> u64 {
    match STATE.get().number {
        0 => total(),
        number => number,
    }
}

/// This thread's number, from 1.
#[inline]
pub fn thread() -> u32 {
    if THREAD.get() == 0 {
        THREAD.set(THREADS.fetch_add(1, Relaxed) + 1);
    }
    THREAD.get()
}

/// The program's stack. Within one call it is captured only once.
#[inline]
pub fn stack() -> StackId {
    stack_by(stack::capture)
}

/// Captures that stack now, by a shorter walk that skips most of the layer's own frames.
///
/// # Safety
/// The caller runs inside the current call. Elsewhere the program may have left that by `longjmp`.
#[inline(never)]
pub unsafe fn capture_stack() {
    // SAFETY: the frame through which the call came in is live, and the registers lie in it.
    stack_by(|| unsafe {
        STATE.get().entry.as_ref().map_or_else(stack::capture, |&entry| stack::capture_from(entry, false))
    });
}

#[inline(always)]
fn stack_by(capture: impl FnOnce() -> StackId) -> StackId {
    let state = STATE.get();
    let stack = state.stack.unwrap_or_else(capture);
    if state.number != 0 {
        STATE.set(State { stack: Some(stack), ..state });
        LATEST_STACK.store(state.number << 32 | u64::from(stack.0), Relaxed);
    }
    stack
}

/// The OpenCL call that this thread is making.
#[inline]
pub fn origin() -> Origin {
    Origin { stack: stack(), ..origin_without_stack() }
}

/// The same, for when a stack is not worth its cost.
#[inline]
pub fn origin_without_stack() -> Origin {
    Origin { call: name(), stack: StackId::NONE, thread: thread(), number: number() }
}

/// That call as a site of a finding, in which it has this `role`.
pub fn site(role: &'static str) -> Site {
    origin().site(role, "")
}

/// Starts a thread of the layer's own, which takes no signal that is meant for the program.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let run = || {
        STATE.set(State { inside: true, ..IN_PROGRAM });
        work();
    };
    signals::while_blocked(|| thread::Builder::new().name(name.into()).spawn(run)).map(drop)
}
