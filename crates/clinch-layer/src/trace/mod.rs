//! `clinch trace`, as it runs inside the program: records its calls, and when the device ran its commands.
//!
//! It turns profiling on, gives every command an event, and hides both. Everything goes straight into a `log` that
//! outlives a crash.

mod calls;
mod commands;
mod content;
mod limits;
mod log;
mod pending;
mod queues;

use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use clinch_model::command::{Change, PointerKind, Setting, UsmKind};
use clinch_model::trace::Entry;
use clinch_sys::*;

use crate::cl::driver::{Functions, query, query_text};
use crate::cl::{Call, Enqueue, Free, Mode, NewMemory, NewPointer, Outcome, Sent, Unknown, memory};
use crate::os::process::{in_forked_child, now};
use crate::{call, os};

/// The functions below the recorder.
static NEXT: Functions = Functions::new();

/// Starts the recorder in front of the functions in `table`.
pub fn install(table: &mut Table) -> Option<&'static dyn Mode> {
    extern "C" fn forget_parent() {
        STATE.store(null_mut(), Ordering::Release);
    }
    NEXT.set(*table);
    in_forked_child(forget_parent);
    log::locate();
    content::locate();
    pending::install(table);
    queues::install(table);
    Some(&Trace)
}

struct Trace;

impl Mode for Trace {
    unsafe fn call(&self, call: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome {
        calls::record(call, pass)
    }

    unsafe fn enqueue(&self, command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
        // SAFETY: the arguments are the program's.
        unsafe { commands::enqueue(command, send) }
    }

    unsafe fn create_memory(&self, request: NewMemory, make: &dyn Fn(NewMemory) -> cl_mem) -> cl_mem {
        let (handle, host) = (make(request) as usize, request.host as usize);
        // SAFETY: the object is new, and with that flag the driver has just copied its bytes from `host`.
        os::catch(|| unsafe {
            if handle == 0 {
                return;
            }
            let bytes = request.size.or_else(|| query!(clGetMemObjectInfo(handle), CL_MEM_SIZE)).unwrap_or(0);
            let image = request.size.map_or_else(|| memory::facts(handle, None).image, |_| None);
            log::write(&Entry::Memory {
                thread: call::thread(),
                handle,
                bytes,
                pixel: image.map_or(0, |it| it.pixel),
            });
            if request.flags & CL_MEM_COPY_HOST_PTR != 0
                && image.is_none()
                && content::allocation_at(host).is_none()
            {
                content::note(host, bytes);
            }
        });
        handle as cl_mem
    }

    unsafe fn kernel_created(&self, kernel: cl_kernel, _: Option<cl_kernel>) {
        // SAFETY: the kernel is new.
        let name = unsafe { query_text!(clGetKernelInfo(kernel), CL_KERNEL_FUNCTION_NAME) };
        os::catch(|| log::write(&Entry::Kernel { handle: kernel as usize, name: log::shortened(name) }));
    }

    unsafe fn set(&self, _: cl_kernel, _: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        pass()
    }

    unsafe fn allocate(&self, request: NewPointer, allocate: &dyn Fn(usize) -> usize) -> usize {
        let (handle, bytes) = (allocate(request.size), request.size);
        if handle != 0 {
            let is_hosts = matches!(request.kind, PointerKind::Usm { kind: UsmKind::Host, .. });
            lock(&state().uploads).allocations.insert(handle, (bytes, is_hosts));
            os::catch(|| log::write(&Entry::Memory { thread: call::thread(), handle, bytes, pixel: 0 }));
        }
        handle
    }

    unsafe fn free(&self, request: Free, free: Box<dyn FnOnce() -> cl_int + Send + Sync>) -> cl_int {
        lock(&state().uploads).allocations.remove(&request.pointer);
        os::catch(|| log::write(&Entry::Freed { thread: call::thread(), handle: request.pointer }));
        free()
    }

    unsafe fn change(&self, _: usize, _: Change, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
        pass()
    }

    fn unknown(&self, what: Unknown) {
        match what {
            Unknown::Allocation => content::give_up(),
            Unknown::Command => {
                os::catch(|| log::write(&Entry::Unseen { function: call::name().into() }));
            }
        }
    }
}

/// What one process knows. No lock here is held during a call to the driver.
#[derive(Default)]
struct State {
    log: Mutex<log::Log>,
    pending: Mutex<pending::Pending>,
    queues: Mutex<queues::Queues>,
    uploads: Mutex<content::Uploads>,
}

/// A forked child starts afresh, with a log of its own and no lock that a lost thread holds.
static STATE: AtomicPtr<State> = AtomicPtr::new(null_mut());

fn state() -> &'static State {
    let mut state = STATE.load(Ordering::Acquire);
    if state.is_null() {
        let new = Box::into_raw(Box::default());
        state = STATE.compare_exchange(state, new, Ordering::AcqRel, Ordering::Acquire).err().unwrap_or(new);
    }
    // SAFETY: it came from a box that is never freed.
    unsafe { &*state }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
