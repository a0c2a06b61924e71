//! `clinch check`, as it runs inside the program.
//!
//! The reasoning is in `clinch-model`'s [`Judge`]. This module tells the one judge of the process what the program does,
//! and as its `host` does what the judge asks. The judge's lock is never held across a call to the driver or to the
//! program.

#![allow(non_snake_case)]

mod builds;
mod callbacks;
mod commands;
mod explanations;
mod forks;
mod host;
mod kernels;
mod late_callbacks;
mod limits;
mod objects;
mod observers;
mod thread;
mod trials;
mod waits;
mod watchdog;

use std::sync::Mutex;
use std::sync::atomic::{AtomicPtr, Ordering};

use clinch_model::Notice;
use clinch_model::command::{Change, Setting};
use clinch_model::judge::{Filter, Judge};
use clinch_sys::*;

use crate::cl::driver::Functions;
use crate::cl::{Call, Enqueue, Free, Mode, NewMemory, NewPointer, Outcome, Role, Sent, Unknown};
use crate::os;
use crate::os::watch::{self, stepping};
use crate::{call, channel, crash, exit};

/// The functions below the checker.
static NEXT: Functions = Functions::new();
static FILTER: Filter = Filter::new();
/// Null until the mode is installed. The child of a fork gets a new one, since the lock may be held for good.
static JUDGE: AtomicPtr<Mutex<Judge>> = AtomicPtr::new(std::ptr::null_mut());

/// Starts the checker in front of the functions in `table`.
pub fn install(table: &mut Table) -> Option<&'static dyn Mode> {
    NEXT.set(*table);
    start_afresh();
    trials::start();
    os::sanitizer::prepare();
    observers::start();
    crash::take_blame(|in_layer| {
        watch::advice_on_crash().or_else(|| (in_layer || thread::is_busy()).then(|| crash::NO_SETTING.into()))
    });
    forks::start();
    exit::first(exit_begins);
    exit::last(|| tell(Judge::exit_ends));
    for install in
        [builds::install, callbacks::install, explanations::install, objects::install, waits::install]
    {
        install(table);
    }
    Some(&Check)
}

/// No destructor has run yet.
fn exit_begins() {
    late_callbacks::catch_up();
    tell(Judge::exit_begins);
}

fn start_afresh() {
    JUDGE.store(Box::leak(Box::new(Mutex::new(Judge::new(host::start())))), Ordering::Release);
}

/// Runs `work` under the judge's lock. `None` if this thread has it already, or after a panic.
#[inline]
fn with<T>(work: impl FnOnce(&mut Judge) -> T) -> Option<T> {
    // SAFETY: the pointer is null or leaked.
    let judge = unsafe { JUDGE.load(Ordering::Acquire).as_ref() }?;
    thread::busy(|| os::catch(|| Some(work(&mut *judge.lock().ok()?))).flatten())
}

/// The same for work with no result.
#[inline]
fn tell(work: impl FnOnce(&mut Judge)) {
    with(work);
}

struct Check;

impl Mode for Check {
    /// Handles must be live, failures are judged, and stepping pauses.
    unsafe fn call(&self, call: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome {
        stepping::stop();
        if !thread::has_called() {
            thread::prepare();
        }
        forks::note_call();
        let outcome = watchdog::counting_call(|| {
            // The commonest calls do this under a lock that they take anyway.
            if !matches!(call.function.role, Role::Enqueue | Role::Release | Role::SetArgument) {
                tell(|judge| judge.entered(call.handles.iter().flatten().copied()));
            }
            let outcome = pass();
            if let (Role::Create, Some(handle @ 1..)) = (call.function.role, outcome.address) {
                // SAFETY: the function has just returned this handle.
                unsafe { objects::created(call.function.name, handle) };
            }
            if outcome.status != CL_SUCCESS {
                tell(|judge| judge.failed(outcome.status));
            }
            outcome
        });
        if FILTER.has_close_watch() {
            open_window();
        }
        outcome
    }

    unsafe fn enqueue(&self, command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
        // SAFETY: the arguments are the program's.
        unsafe { commands::enqueue(command, send) }
    }

    unsafe fn create_memory(&self, request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
        // SAFETY: the arguments are the program's.
        unsafe { objects::create_memory(request, make) }
    }

    unsafe fn kernel_created(&self, kernel: cl_kernel, original: Option<cl_kernel>) {
        match original {
            Some(original) => tell(|judge| judge.kernel_cloned(original as usize, kernel as usize)),
            // SAFETY: the kernel is new.
            None => unsafe { kernels::created(kernel as usize) },
        }
    }

    unsafe fn set(&self, kernel: cl_kernel, setting: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        // SAFETY: the arguments are the program's.
        unsafe { kernels::set(kernel as usize, setting, pass) }
    }

    unsafe fn allocate(&self, request: NewPointer, allocate: &dyn Fn(usize) -> usize) -> usize {
        trials::make_room(request.size);
        let pointer = allocate(request.size);
        if pointer != 0 {
            tell(|judge| {
                judge.allocated(pointer, request.size, request.kind);
                judge.allocation_flags(pointer, request.flags);
            });
        }
        pointer
    }

    unsafe fn free(&self, request: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int {
        if request.blocking {
            return match with(|judge| judge.blocking_free_begins(request.pointer)) {
                Some(None) => CL_SUCCESS,
                point => waits::waited(point.flatten(), free()),
            };
        }
        if with(|judge| judge.pointer_freed(request.pointer)).unwrap_or(true) { free() } else { CL_SUCCESS }
    }

    unsafe fn change(&self, buffer: usize, change: Change, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        if with(|judge| judge.command_buffer_changed(buffer, change)).unwrap_or(true) {
            pass()
        } else {
            CL_SUCCESS
        }
    }

    fn unknown(&self, what: Unknown) {
        let (consequence, give_up): (_, fn(&mut Judge)) = match what {
            Unknown::Command => {
                ("the order of commands is not known, and races are not looked for", Judge::give_up_on_order)
            }
            Unknown::Allocation => {
                ("host memory is not watched for early reads and writes", Judge::stop_guarding)
            }
        };
        let message = format!("`{}` is an extension, so from there on {consequence}", call::name());
        channel::notice(Notice::unchecked(message).at(call::site("called")));
        tell(give_up);
    }
}

#[inline(never)]
fn open_window() {
    if let Some(window) = with(Judge::window).flatten() {
        stepping::open(*window);
    }
}
