//! Making a command really fail or stall, by a user event in its wait list.

use crate::spy::{INJECTED, loader};
use clinch_sys::*;
use std::{
    ptr::{null_mut, with_exposed_provenance_mut},
    sync::Mutex,
    thread::{self, JoinHandle},
    time::Duration,
};

static SETTER: Mutex<Option<JoinHandle<()>>> = Mutex::new(None);
static KEPT: Mutex<Vec<usize>> = Mutex::new(Vec::new());

/// # Safety
/// The queue must be alive.
pub unsafe fn user_event(queue: usize) -> usize {
    let (queue, mut context): (_, cl_context) = (with_exposed_provenance_mut(queue), null_mut());
    let (size, place) = (size_of_val(&context), (&raw mut context).cast());
    // SAFETY: the queue's context is one handle.
    let event = unsafe {
        loader().clGetCommandQueueInfo.unwrap()(queue, CL_QUEUE_CONTEXT, size, place, null_mut());
        loader().clCreateUserEvent.unwrap()(context, null_mut()).expose_provenance()
    };
    KEPT.lock().unwrap().push(event);
    event
}

/// Not at once, so that other commands are behind it by then.
pub fn fail_soon(user_event: usize) {
    *SETTER.lock().unwrap() = Some(thread::spawn(move || {
        thread::sleep(Duration::from_millis(20));
        // SAFETY: the event is kept until this thread has ended, and is set only here.
        unsafe { loader().clSetUserEventStatus.unwrap()(with_exposed_provenance_mut(user_event), INJECTED) };
    }));
}

pub fn complete(user_event: usize) {
    // SAFETY: the event is kept until `clean_up`, and whoever stalls a command sets it once.
    unsafe { loader().clSetUserEventStatus.unwrap()(with_exposed_provenance_mut(user_event), CL_COMPLETE) };
}

/// While it passes a user event's failure on, PoCL uses events that it holds no reference to.
///
/// # Safety
/// The event must be alive.
pub unsafe fn keep(event: usize) {
    // SAFETY: the caller vouches for it.
    unsafe { loader().clRetainEvent.unwrap()(with_exposed_provenance_mut(event)) };
    KEPT.lock().unwrap().push(event);
}

pub fn clean_up() {
    SETTER.lock().unwrap().take().into_iter().for_each(|setter| setter.join().unwrap());
    for event in KEPT.lock().unwrap().drain(..) {
        // SAFETY: each entry is one reference.
        unsafe { loader().clReleaseEvent.unwrap()(with_exposed_provenance_mut(event)) };
    }
}
