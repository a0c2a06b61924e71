//! The program's callbacks. The driver is given the checker's, which tell the judge and then call the program's.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use clinch_model::Origin;
use clinch_model::judge::{Callback, Judge, Timing};
use clinch_sys::*;

use super::{NEXT, late_callbacks, tell, thread, with};
use crate::call;
use crate::cl::stand_in;
use crate::os::watch::stepping;

pub type Notify = unsafe extern "system" fn(*mut c_void, *mut c_void);
type EventNotify = unsafe extern "system" fn(cl_event, cl_int, *mut c_void);

/// How many callbacks of the program are running now.
pub static RUNNING: AtomicUsize = AtomicUsize::new(0);

pub fn install(table: &mut Table) {
    stand_in!(table: clSetEventCallback clSetMemObjectDestructorCallback clSetContextDestructorCallback);
}

/// Runs a callback that the call `registered` asked for, and that is given `handle`.
pub fn run(registered: Origin, handle: usize, callback: &mut dyn FnMut()) {
    RUNNING.fetch_add(1, Relaxed);
    tell(|judge| judge.callback_begins(registered.number));
    thread::in_callback(Callback { registered, handle }, || {
        callback();
        stepping::stop();
    });
    tell(|judge| judge.callback_is_over(registered.number));
    RUNNING.fetch_sub(1, Relaxed);
}

/// The user data of the checker's callbacks: the program's function, its data, and the call that registered it.
type Registration<F> = (F, *mut c_void, Origin);

/// Has `register` give the driver a new registration as user data, and frees that if it fails.
fn offer<F>(function: F, data: *mut c_void, register: impl FnOnce(*mut c_void) -> cl_int) -> cl_int {
    let own: *mut Registration<F> = Box::into_raw(Box::new((function, data, call::origin())));
    let status = register(own.cast());
    if status != CL_SUCCESS {
        // SAFETY: the driver refused it, and so never uses it.
        drop(unsafe { Box::from_raw(own) });
        tell(|judge| judge.callback_is_over(call::number()));
    }
    status
}

unsafe extern "system" fn clSetEventCallback(
    event: cl_event,
    state: cl_int,
    function: Option<EventNotify>,
    data: *mut c_void,
) -> cl_int {
    unsafe extern "system" fn notify(event: cl_event, state: cl_int, own: *mut c_void) {
        // SAFETY: this runs once, with the registration that was made for it.
        let (function, data, registered) = *unsafe { Box::<Registration<EventNotify>>::from_raw(own.cast()) };
        let (event, data) = (event as usize, data as usize);
        // SAFETY: these are the arguments that the program's callback expects, and the event is alive while it runs.
        let call = move || run(registered, event, &mut || unsafe { function(event as _, state, data as _) });
        let timing = with(|judge| judge.callback_timing(registered.number)).unwrap_or(Timing::Now);
        if timing == Timing::Now && !late_callbacks::any() {
            return call();
        }
        // SAFETY: the driver keeps the event alive until this returns, and the new reference does from then on.
        call::as_layer(|| unsafe {
            NEXT.clRetainEvent(event as _);
            late_callbacks::post(
                timing,
                Box::new(move || {
                    call();
                    NEXT.clReleaseEvent(event as _);
                }),
            );
        });
    }
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register = |function, data| unsafe { NEXT.clSetEventCallback(event, state, function, data) };
    let Some(function) = function else { return register(None, data) };
    tell(|judge| judge.event_callback_registered(event as usize, state));
    offer(function, data, |own| register(Some(notify), own))
}

unsafe extern "system" fn destructor(handle: *mut c_void, own: *mut c_void) {
    // SAFETY: this runs once, with the registration that was made for it.
    unsafe {
        let (function, data, registered) = *Box::<Registration<Notify>>::from_raw(own.cast());
        // The callback may not use the dying object, so the judge is given no handle to excuse.
        run(registered, 0, &mut || function(handle, data));
    }
}

unsafe extern "system" fn clSetMemObjectDestructorCallback(
    object: cl_mem,
    function: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register = |function, data| unsafe { NEXT.clSetMemObjectDestructorCallback(object, function, data) };
    let Some(function) = function else { return register(None, data) };
    tell(|judge| judge.destructor_registered(object as usize));
    offer(function, data, |own| register(Some(destructor), own))
}

unsafe extern "system" fn clSetContextDestructorCallback(
    context: cl_context,
    function: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register = |function, data| unsafe { NEXT.clSetContextDestructorCallback(context, function, data) };
    let Some(function) = function else { return register(None, data) };
    offer(function, data, |own| register(Some(destructor), own))
}

/// Has `build` start a build, compile or link with the program's callback. Without one, such a call blocks.
pub fn building(
    function: Option<Notify>,
    data: *mut c_void,
    build: impl FnOnce(Option<Notify>, *mut c_void) -> cl_int,
) -> cl_int {
    unsafe extern "system" fn built(program: cl_program, own: *mut c_void) {
        // SAFETY: the registration was made for this callback, and is never freed.
        let (function, data, registered) = unsafe { *own.cast::<Registration<Notify>>() };
        if registered.call == "clLinkProgram" && !program.is_null() {
            tell(|judge| judge.program_linked(program as usize, registered, false));
        }
        // SAFETY: the arguments are those that the program's callback expects.
        run(registered, program as usize, &mut || unsafe { function(program, data) });
    }
    let Some(function) = function else {
        tell(Judge::blocks);
        return build(None, data);
    };
    tell(Judge::build_callback_registered);
    // Drivers differ on whether a failed build calls back, so there is no telling when this could be freed.
    let own: *mut Registration<Notify> = Box::into_raw(Box::new((function, data, call::origin())));
    let status = build(Some(built), own.cast());
    if status != CL_SUCCESS {
        tell(|judge| judge.callback_is_over(call::number()));
    }
    status
}
