//! The OpenCL call that a thread is making: its number, its stack, and whether it is the program's at all.

use std::cell::Cell;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};
use std::{io, mem, ptr, thread};

use clinch_model::{Site, StackId};

use crate::stack;

static CALLS: AtomicU64 = AtomicU64::new(0);
static THREADS: AtomicU32 = AtomicU32::new(0);

#[derive(Clone, Copy)]
struct State {
    inside: bool,
    /// 0 outside a call of the program.
    number: u64,
    stack: Option<StackId>,
}

const IN_PROGRAM: State = State { inside: false, number: 0, stack: None };

thread_local! {
    // Neither has a destructor, so both work while a thread or the process exits.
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

/// Runs `work` as a new call of the program.
#[inline]
pub fn enter<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { inside: true, number: CALLS.fetch_add(1, Relaxed) + 1, stack: None }, work)
}

/// Runs the layer's own work: OpenCL calls made meanwhile on this thread go straight to the driver.
#[inline]
pub fn as_layer<T>(work: impl FnOnce() -> T) -> T {
    in_state(State { inside: true, ..STATE.get() }, work)
}

/// Runs code of the program, such as a callback, from within the layer or the driver.
pub(crate) fn as_program<T>(work: impl FnOnce() -> T) -> T {
    in_state(IN_PROGRAM, work)
}

/// Whether this thread is working for the layer or the driver, and not in the program's own code.
#[inline]
pub fn inside() -> bool {
    STATE.get().inside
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
    // SAFETY: a signal set is plain data, and both sets outlive the calls that use them.
    unsafe {
        let (mut blocked, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut blocked);
        // A fault with its signal blocked would kill the process before any handler ran.
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGTRAP, libc::SIGFPE, libc::SIGILL] {
            libc::sigdelset(&mut blocked, fault);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut before);
        let started = thread::Builder::new().name(name.into()).spawn(|| {
            STATE.set(State { inside: true, ..IN_PROGRAM });
            work();
        });
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        started.map(drop)
    }
}
