//! Flushes, waits, polls and user events.

use clinch_model::order::Point;
use clinch_sys::*;

use super::{addresses, driver, objects, stand_in};
use crate::check::judge::Answer;
use crate::check::with;

pub fn fill(table: &mut Table) {
    stand_in!(table: clFlush clFinish clWaitForEvents clGetEventInfo clGetEventProfilingInfo clSetUserEventStatus);
}

unsafe extern "system" fn clFlush(queue: cl_command_queue) -> cl_int {
    with(|checker| checker.flush(queue as usize));
    // SAFETY: the argument is the program's.
    unsafe { driver!(clFlush)(queue) }
}

/// A wait that ends in a failure counts too: what has really finished by then is up to the driver.
fn waited(point: Option<Point>, status: cl_int) -> cl_int {
    with(|checker| checker.wait_ends(point.as_ref()));
    status
}

unsafe extern "system" fn clFinish(queue: cl_command_queue) -> cl_int {
    let point = with(|checker| checker.finish_begins(queue as usize));
    // SAFETY: the argument is the program's.
    waited(point, unsafe { driver!(clFinish)(queue) })
}

unsafe extern "system" fn clWaitForEvents(count: cl_uint, events: *const cl_event) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        let list = addresses(events, count);
        let point = with(|checker| checker.wait_for_events_begins(list));
        waited(point, driver!(clWaitForEvents)(count, events))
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
        let status = driver!(clGetEventInfo)(event, name, size, value, used);
        if status != CL_SUCCESS || value.is_null() {
            return status;
        }
        if name == CL_EVENT_COMMAND_EXECUTION_STATUS {
            let state = value.cast::<cl_int>().read_unaligned();
            if with(|checker| checker.polled(event as usize, state)) == Some(Answer::Queued) {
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
    let status = unsafe { driver!(clGetEventProfilingInfo)(event, name, size, value, used) };
    let is_time = (CL_PROFILING_COMMAND_QUEUED..=CL_PROFILING_COMMAND_COMPLETE).contains(&name);
    with(|checker| match status {
        CL_SUCCESS => checker.timed(event as usize),
        CL_PROFILING_INFO_NOT_AVAILABLE => checker.failed_for_now(event as usize, None, status),
        CL_INVALID_VALUE if !is_time => checker.failed_for_now(event as usize, None, status),
        _ => {}
    });
    status
}

unsafe extern "system" fn clSetUserEventStatus(event: cl_event, state: cl_int) -> cl_int {
    // Before the driver, which may run callbacks at once.
    if state <= CL_COMPLETE {
        with(|checker| checker.user_event_set(event as usize, state < CL_COMPLETE));
    }
    // SAFETY: the arguments are the program's.
    unsafe { driver!(clSetUserEventStatus)(event, state) }
}
