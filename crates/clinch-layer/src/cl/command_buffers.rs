//! `cl_khr_command_buffer`: commands that are recorded once and then enqueued together, any number of times.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use clinch_model::command::{Work, WorkKind};
use clinch_sys::*;

use super::arrays::{WaitList, words};
use super::extensions::extension;
use super::{Enqueue, Unknown, mode};

/// The queue that each command buffer was made for. An entry stays until its handle is reused.
static QUEUES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

/// The function that stands in for the extension's function of this name.
pub fn find(name: &str) -> Option<usize> {
    Some(match name {
        "clCreateCommandBufferKHR" => create as *const () as usize,
        "clEnqueueCommandBufferKHR" => enqueue as *const () as usize,
        _ => return None,
    })
}

unsafe extern "system" fn create(
    length: cl_uint,
    queues: *const cl_command_queue,
    properties: *const cl_ulong,
    status: *mut cl_int,
) -> usize {
    // SAFETY: the arguments are the program's, for the driver's function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _, _) -> usize = extension!(create);
        let buffer = real(length, queues, properties, status);
        let mut known = QUEUES.lock().unwrap_or_else(PoisonError::into_inner);
        match words(queues, length) {
            &[queue] if buffer != 0 => known.insert(buffer, queue),
            _ => known.remove(&buffer),
        };
        buffer
    }
}

unsafe extern "system" fn enqueue(
    length: cl_uint,
    queues: *const cl_command_queue,
    buffer: usize,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the arguments are the program's, or what a mode has put in their place, for a function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _, _, _, _) -> cl_int = extension!(enqueue);
        let recorded = QUEUES.lock().unwrap_or_else(PoisonError::into_inner).get(&buffer).copied();
        let queue = match (words(queues, length), recorded) {
            (&[queue], _) | (&[], Some(queue)) => queue as cl_command_queue,
            _ => {
                mode().unknown(Unknown::Command);
                return real(length, queues, buffer, count, events, event);
            }
        };
        let work = || Work::Replay { buffer };
        let command = Enqueue::new(queue, WaitList { count, events }, event, WorkKind::Replay, &work);
        let mut send = |Enqueue { waits, event, .. }: Enqueue| {
            real(length, queues, buffer, waits.count, waits.events, event).into()
        };
        mode().enqueue(command, &mut send).status
    }
}
