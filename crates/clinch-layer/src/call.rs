//! The OpenCL call that a thread is making: its number, its stack, and whether it is the program's at all.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{io, ptr, thread};

use clinch_model::{Site, StackId};

use crate::os::signals;
use crate::os::threads::Signals;
use crate::stack;

static CALLS: AtomicU64 = AtomicU64::new(0);
static THREADS: AtomicU32 = AtomicU32::new(0);
/// The function of the latest call.
static LATEST_NAME: AtomicPtr<&'static str> = AtomicPtr::new(ptr::null_mut());
/// The latest stack that was captured in a call, with the low half of that call's number above it.
static LATEST_STACK: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, Copy)]
struct State {
    inside: bool,
    in_callback: bool,
    /// The function that the program is calling.
    name: Option<&'static &'static str>,
    /// 0 outside a call of the program.
    number: u64,
    stack: Option<StackId>,
}

const IN_PROGRAM: State = State { inside: false, in_callback: false, name: None, number: 0, stack: None };

thread_local! {
    // None has a destructor, so they work while a thread or the process exits.
    static STATE: Cell<State> = const { Cell::new(IN_PROGRAM) };
    static THREAD: Cell<u32> = const { Cell::new(0) };
    static OF_DRIVER: Cell<bool> = const { Cell::new(false) };
}

#[inline]
fn in_state<T>(state: State, work: impl FnOnce() -> T) -> T {
    let before = STATE.replace(state);
    let result = work();
    STATE.set(before);
    result
}

/// Runs `work` as a new call of the program to the function `name`.
#[inline]
pub fn enter_as<T>(name: &'static &'static str, work: impl FnOnce() -> T) -> T {
    LATEST_NAME.store(ptr::from_ref(name).cast_mut(), Relaxed);
    in_state(
        State { inside: true, name: Some(name), number: CALLS.fetch_add(1, Relaxed) + 1, ..IN_PROGRAM },
        work,
    )
}

/// The same, for a function whose name is not known.
#[inline]
pub fn enter<T>(work: impl FnOnce() -> T) -> T {
    enter_as(&"an extension function", work)
}

/// Runs the layer's own work: OpenCL calls made meanwhile on this thread go straight to the driver.
#[inline]
pub fn as_layer<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { inside: true, ..STATE.get() }, work)
}

/// Runs code of the program, such as a callback, from within the layer or the driver.
pub(crate) fn as_program<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { in_callback: true, ..IN_PROGRAM }, work)
}

/// Whether this thread is working for the layer or the driver, and not in the program's own code.
#[inline]
pub fn inside() -> bool {
    STATE.get().inside
}

/// Notes that the driver or the layer started this thread.
pub(crate) fn mark_driver_thread() {
    OF_DRIVER.set(true);
}

/// Whether what this thread does now is the program's doing, and not the driver's or the layer's.
#[inline]
pub fn by_program() -> bool {
    let state = STATE.get();
    !state.inside && (state.in_callback || !OF_DRIVER.get())
}

/// The function that the program is calling on this thread.
pub fn name() -> Option<&'static str> {
    STATE.get().name.copied()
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
    let state = STATE.get();
    let stack = state.stack.unwrap_or_else(stack::capture);
    if state.number != 0 {
        STATE.set(State { stack: Some(stack), ..state });
        LATEST_STACK.store(state.number << 32 | u64::from(stack.0), Relaxed);
    }
    stack
}

/// What this thread is doing now, as a site of a finding.
pub fn site(role: &'static str, call: &'static str) -> Site {
    Site {
        role: role.into(),
        call: call.into(),
        stack: stack(),
        number: number(),
        thread: thread(),
        label: "".into(),
    }
}

/// Starts a thread of the layer's own, which takes no signal that is meant for the program.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let before = Signals::of(&signals::all_but_faults()).apply(libc::SIG_SETMASK);
    let started = thread::Builder::new().name(name.into()).spawn(|| {
        STATE.set(State { inside: true, ..IN_PROGRAM });
        work();
    });
    before.apply(libc::SIG_SETMASK);
    started.map(drop)
}
