//! The steps that every enqueue takes, and the commands that only order others.

use std::ptr;
use std::time::Instant;

use clinch_model::order::{Point, Role};
use clinch_sys::*;

use super::{addresses, driver, stand_in};
use crate::check::judge::{Checker, Request, Target, Work};
use crate::check::settle::settle;
use crate::check::with;

pub fn fill(table: &mut Table) {
    stand_in!(table: clEnqueueMarker clEnqueueBarrier clEnqueueWaitForEvents);
    stand_in!(table: clEnqueueMarkerWithWaitList clEnqueueBarrierWithWaitList);
}

/// The arguments that all enqueues share.
#[derive(Clone, Copy)]
pub struct Call {
    pub queue: cl_command_queue,
    pub blocking: cl_bool,
    pub count: cl_uint,
    pub waits: *const cl_event,
    pub event: *mut cl_event,
}

/// What a stand-in needs to call the driver.
pub struct Going<'a> {
    pub waits: *const cl_event,
    pub event: *mut cl_event,
    /// The command's place in the order.
    pub point: Option<&'a Point>,
    /// For a map to fill in: the memory that it returned.
    pub mapped: Option<Target>,
}

/// Has the checker judge a command, and `send` give it to the driver.
///
/// # Safety
/// `call` has the program's arguments.
#[inline]
pub unsafe fn enqueue(call: Call, work: Work, send: impl FnOnce(&mut Going) -> cl_int) -> cl_int {
    // SAFETY: the caller vouches for the list.
    let mut waits = unsafe { addresses(call.waits, call.count) };
    let (copy, mut own_event);
    let mut going = Going { waits: call.waits, event: call.event, point: None, mapped: None };
    // Some drivers abort or hang on this, so they get a copy and the program gets further.
    if waits.as_ptr_range().contains(&call.event.cast_const().cast()) {
        with(Checker::event_in_wait_list);
        copy = waits.to_vec();
        (waits, going.waits) = (&copy, copy.as_ptr().cast());
    }
    let request = Request { queue: call.queue as usize, waits, blocking: call.blocking != CL_FALSE, work };
    let mut slot = None;
    with(|checker| checker.begin(&request, &mut slot));
    let Some(command) = &mut slot else { return send(&mut going) };
    if command.wants_settling && call.event.is_null() {
        own_event = ptr::null_mut();
        going.event = &raw mut own_event;
    }
    going.point = Some(&command.point);
    let status = send(&mut going);
    let Going { event, mapped, .. } = going;
    if status != CL_SUCCESS {
        with(|checker| checker.refused(command, work, status));
        return status;
    }
    // SAFETY: the driver has stored an event wherever it was asked to.
    let event = unsafe { event.as_ref() }.copied().filter(|event| !event.is_null());
    let given = event.filter(|_| !call.event.is_null()).map(|event| event as usize);
    command.wants_settling &= event.is_some();
    with(|checker| checker.accepted(command, work, given, mapped));
    if let Some(event) = event.filter(|_| command.wants_settling) {
        let began = Instant::now();
        // SAFETY: the event is this command's, and the program has not seen it yet.
        let settled = unsafe { settle(call.queue, event) };
        if given.is_none() {
            // SAFETY: the event is ours.
            unsafe { driver!(clReleaseEvent)(event) };
        }
        command.settling = began.elapsed();
        with(|checker| checker.leave_guards(command, settled));
    }
    status
}

/// Defines stand-ins for enqueues whose parameters are a queue, some of their own, and the usual three.
/// After `=>` come whether the call blocks, and its [`Work`].
macro_rules! commands {
    ($($name:ident($($parameter:ident: $type:ty),*) => $blocking:expr, $work:expr;)*) => {$(
        unsafe extern "system" fn $name(
            queue: cl_command_queue,
            $($parameter: $type,)*
            count: cl_uint,
            waits: *const cl_event,
            event: *mut cl_event,
        ) -> cl_int {
            let call = $crate::check::calls::enqueue::Call { queue, blocking: $blocking, count, waits, event };
            // SAFETY: the arguments are the program's.
            unsafe {
                $crate::check::calls::enqueue::enqueue(call, $work, |going| {
                    driver!($name)(queue, $($parameter,)* count, going.waits, going.event)
                })
            }
        }
    )*};
}

pub(super) use commands;

commands! {
    clEnqueueMarkerWithWaitList() => CL_FALSE, Work::Nothing(Role::Marker);
    clEnqueueBarrierWithWaitList() => CL_FALSE, Work::Nothing(Role::Barrier);
}

fn bare(queue: cl_command_queue) -> Call {
    Call { queue, blocking: CL_FALSE, count: 0, waits: ptr::null(), event: ptr::null_mut() }
}

unsafe extern "system" fn clEnqueueMarker(queue: cl_command_queue, event: *mut cl_event) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        enqueue(Call { event, ..bare(queue) }, Work::Nothing(Role::Marker), |_| {
            driver!(clEnqueueMarker)(queue, event)
        })
    }
}

unsafe extern "system" fn clEnqueueBarrier(queue: cl_command_queue) -> cl_int {
    // SAFETY: the argument is the program's.
    unsafe { enqueue(bare(queue), Work::Nothing(Role::Barrier), |_| driver!(clEnqueueBarrier)(queue)) }
}

unsafe extern "system" fn clEnqueueWaitForEvents(
    queue: cl_command_queue,
    count: cl_uint,
    waits: *const cl_event,
) -> cl_int {
    let call = Call { count, waits, ..bare(queue) };
    // SAFETY: the arguments are the program's.
    unsafe {
        enqueue(call, Work::Nothing(Role::Barrier), |_| driver!(clEnqueueWaitForEvents)(queue, count, waits))
    }
}
