//! Flushes, waits, polls and user events.

use clinch_model::judge::PollAnswer;
use clinch_model::order::Point;
use clinch_sys::*;

use super::{NEXT, late_callbacks, objects, tell, with};
use crate::cl::arrays::words;
use crate::cl::stand_in;

pub fn install(table: &mut Table) {
    stand_in!(table: clFlush clFinish clWaitForEvents clGetEventInfo clGetEventProfilingInfo clSetUserEventStatus);
}

unsafe extern "system" fn clFlush(queue: cl_command_queue) -> cl_int {
    tell(|judge| judge.flush(queue as usize));
    // SAFETY: the argument is the program's.
    unsafe { NEXT.clFlush(queue) }
}

/// A wait that ends in a failure counts too: what has really finished by then is up to the driver.
pub fn waited(point: Option<Point>, status: cl_int) -> cl_int {
    tell(|judge| judge.wait_ends(point.as_ref()));
    late_callbacks::catch_up();
    status
}

unsafe extern "system" fn clFinish(queue: cl_command_queue) -> cl_int {
    let point = with(|judge| judge.finish_begins(queue as usize));
    // SAFETY: the argument is the program's.
    waited(point, unsafe { NEXT.clFinish(queue) })
}

unsafe extern "system" fn clWaitForEvents(count: cl_uint, events: *const cl_event) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        let list = words(events, count);
        let point = with(|judge| judge.wait_for_events_begins(list));
        let status = NEXT.clWaitForEvents(count, events);
        // A loop's first turn often waits for an event that is still null, and nothing comes of it.
        if status != CL_SUCCESS && list.iter().all(|&event| event == 0) {
            tell(|judge| judge.failed_harmlessly(status));
        }
        waited(point, status)
    }
}

unsafe extern "system" fn clGetEventInfo(
    event: cl_event,
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    used: *mut usize,
) -> cl_int {
    // SAFETY: the arguments are the program's, and the driver has filled `value` if it succeeds.
    unsafe {
        let status = NEXT.clGetEventInfo(event, name, size, value, used);
        if status != CL_SUCCESS || value.is_null() {
            return status;
        }
        if name == CL_EVENT_COMMAND_EXECUTION_STATUS {
            let state = value.cast::<cl_int>().read_unaligned();
            if with(|judge| judge.polled(event as usize, state)) == Some(PollAnswer::Queued) {
                value.cast::<cl_int>().write_unaligned(CL_QUEUED);
            }
        }
        objects::answered(name, size, value);
        status
    }
}

/// Times exist only once a command is complete, so getting one is a poll.
unsafe extern "system" fn clGetEventProfilingInfo(
    event: cl_event,
    name: cl_uint,
    size: usize,
    value: *mut c_void,
    used: *mut usize,
) -> cl_int {
    // SAFETY: the arguments are the program's.
    let status = unsafe { NEXT.clGetEventProfilingInfo(event, name, size, value, used) };
    let is_time = (CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE).contains(&name);
    with(|judge| match status {
        CL_SUCCESS => judge.timed(event as usize),
        CL_PROFILING_INFO_NOT_AVAILABLE => judge.failed_for_now(event as usize, None, status),
        CL_INVALID_VALUE if !is_time => judge.failed_for_now(event as usize, None, status),
        _ => {}
    });
    status
}

unsafe extern "system" fn clSetUserEventStatus(event: cl_event, state: cl_int) -> cl_int {
    // Before the driver, which may run callbacks at once.
    if state <= CL_COMPLETE {
        tell(|judge| judge.user_event_set(event as usize, state < CL_COMPLETE));
    }
    // SAFETY: the arguments are the program's.
    unsafe { NEXT.clSetUserEventStatus(event, state) }
}
