//! Waiting for events, asking about them, setting them, and their callbacks.

use std::time::Instant;

use clinch_sys::*;

use super::callbacks::Callback;
use super::engine::{State, state};
use super::enqueue_lock::exclusively;
use super::handles::Event;
use super::{background, callbacks, choices, engine, queues, waits};
use crate::cl::arrays::words;
use crate::cl::driver::{DRIVER, amend, query, status_of};

type Notify = unsafe extern "system" fn(cl_event, cl_int, *mut c_void);

pub fn install(table: &mut Table) {
    table.clWaitForEvents = Some(wait);
    table.clGetEventInfo = Some(event_info);
    table.clSetUserEventStatus = Some(set_status);
    table.clSetEventCallback = Some(set_callback);
}

unsafe extern "system" fn wait(count: cl_uint, events: *const cl_event) -> cl_int {
    // SAFETY: the program's arguments.
    let listed = unsafe { words(events, count) };
    // SAFETY: as above.
    let context = |&event: &usize| unsafe { query!(clGetEventInfo(event), CL_EVENT_CONTEXT) };
    let contexts: Option<Vec<usize>> = listed.iter().map(context).collect();
    match contexts {
        None => return CL_INVALID_EVENT,
        Some(contexts) if contexts.iter().any(|context| *context != contexts[0]) => {
            return CL_INVALID_CONTEXT;
        }
        Some(_) => {}
    }
    // SAFETY: as above.
    let queue = |&event: &usize| unsafe { query!(clGetEventInfo(event), CL_EVENT_COMMAND_QUEUE) };
    let owners: Vec<usize> = listed.iter().filter_map(queue).map(queues::as_known).collect();

    let mut guard = state();
    let targets: Vec<_> = listed.iter().filter_map(|event| guard.by_event.get(event).copied()).collect();
    owners.into_iter().for_each(|queue| guard.flush(queue));
    drop(guard);
    waits::unblocked();
    waits::wait_for(targets);
    // SAFETY: as above. Only events that no gate holds back are still unfinished.
    unsafe { DRIVER.clWaitForEvents(count, events) }
}

unsafe extern "system" fn event_info(
    event: cl_event,
    name: cl_event_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    let polls = name == CL_EVENT_COMMAND_EXECUTION_STATUS && !value.is_null();
    let shown = if polls { waits::poll(event as usize) } else { None };
    // SAFETY: the program's arguments, and after a success `value` holds the type that `name` calls for.
    unsafe {
        let status = DRIVER.clGetEventInfo(event, name, size, value, size_ret);
        match (status, shown) {
            (CL_SUCCESS, Some(shown)) => amend(value, |_: cl_int| shown),
            (CL_SUCCESS, None) if name == CL_EVENT_COMMAND_QUEUE => amend(value, queues::as_known),
            _ => {}
        }
        status
    }
}

unsafe extern "system" fn set_status(event: cl_event, status: cl_int) -> cl_int {
    // SAFETY: the program's arguments.
    let set = || unsafe { DRIVER.clSetUserEventStatus(event, status) };
    let waiters = |state: &State| state.outside.get(&(event as usize)).map(|(_, waiters)| waiters.clone());
    let result = if status < 0 {
        // Drivers handle failure badly, above all in commands that still wait for something else. So the driver
        // is first brought to where it would be without gates.
        waits::run_now(|state| waiters(state).is_some() && state.plan_everything());
        exclusively(|| {
            let guard = state();
            let behind_failure = guard.order.downstream(&waiters(&guard).unwrap_or_default());
            drop(guard);
            engine::detach(&behind_failure);
            set()
        })
    } else {
        set()
    };
    if result == CL_SUCCESS {
        exclusively(|| waits::resolve_outside(event as usize));
        waits::unblocked();
        if status < 0 {
            engine::advance();
        }
    }
    result
}

unsafe extern "system" fn set_callback(
    event: cl_event,
    status: cl_int,
    notify: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the program's argument.
    let now = unsafe { status_of(event as usize) };
    let (Some(notify), Some(_), CL_COMPLETE..=CL_SUBMITTED) = (notify, now, status) else {
        // SAFETY: the program's arguments, which the driver will refuse.
        return unsafe { DRIVER.clSetEventCallback(event, status, notify, data) };
    };
    // SAFETY: the driver knows the event.
    let (held, data) = (unsafe { Event::retain(event as usize) }, data as usize);
    // SAFETY: this is the call that the program asked for, and the event is held.
    let run = Box::new(move |status| unsafe { notify(held.handle() as _, status, data as _) });
    let Some(callback) = attach(event as usize, Callback { status, run }) else { return CL_SUCCESS };

    // SAFETY: the callback holds the event.
    match unsafe { status_of(event as usize) }.filter(|&now| now <= CL_COMPLETE) {
        Some(now) if choices::calls_back_inline() => callback.after(now).call(),
        Some(now) => callbacks::post(vec![callback.after(now)]),
        // SAFETY: as above.
        None => return unsafe { relay(event, callback) },
    }
    CL_SUCCESS
}

/// Leaves `callback` with the event's command. Gives it back if there is none.
fn attach(event: usize, callback: Callback) -> Option<Callback> {
    let mut guard = state();
    let Some(&id) = guard.by_event.get(&event) else { return Some(callback) };
    guard.listened.insert(id);
    guard.active_at = Instant::now();
    match guard.commands.get_mut(&id) {
        Some(command) if command.gate.is_some() || callback.status == CL_COMPLETE => {
            command.alone |= callback.status != CL_COMPLETE;
            command.callbacks.push(callback);
        }
        _ => callbacks::post(vec![callback]),
    }
    drop(guard);
    background::interrupt();
    None
}

/// Has the driver pass `callback` to the callback thread, so that it never runs under a lock of ours.
///
/// # Safety
/// `event` is alive.
unsafe fn relay(event: cl_event, callback: Callback) -> cl_int {
    unsafe extern "system" fn post(_: cl_event, status: cl_int, callback: *mut c_void) {
        // SAFETY: `relay` made this box, and the driver calls once.
        let callback = unsafe { Box::from_raw(callback.cast::<Callback>()) };
        callbacks::post_at(Instant::now(), callback.after(status));
    }
    let status = callback.status;
    let callback = Box::into_raw(Box::new(callback));
    // SAFETY: the event is alive. A driver that refuses the box never uses it.
    unsafe {
        let result = DRIVER.clSetEventCallback(event, status, Some(post), callback.cast());
        if result != CL_SUCCESS {
            drop(Box::from_raw(callback));
        }
        result
    }
}
