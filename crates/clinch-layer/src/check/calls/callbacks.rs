//! The program's callbacks: each tells the host something, and some may not block.

use std::sync::atomic::Ordering::Relaxed;

use clinch_model::Origin;
use clinch_model::order::{Point, Progress};
use clinch_sys::*;

use super::enqueue::{Call, enqueue};
use super::transfers::objects;
use super::{addresses, driver, stand_in};
use crate::call;
use crate::check::judge::{Checker, Work};
use crate::check::settle::RUNNING_CALLBACKS;
use crate::check::thread::{self, Callback, here};
use crate::check::watch::stepping;
use crate::check::with;

pub type Notify = unsafe extern "system" fn(*mut c_void, *mut c_void);
type EventNotify = unsafe extern "system" fn(cl_event, cl_int, *mut c_void);
type NativeKernel = unsafe extern "system" fn(*mut c_void);
type SvmFree = unsafe extern "system" fn(cl_command_queue, cl_uint, *mut *mut c_void, *mut c_void);

pub fn fill(table: &mut Table) {
    stand_in!(table: clSetEventCallback clSetMemObjectDestructorCallback clSetContextDestructorCallback);
    stand_in!(table: clEnqueueSVMFree clEnqueueNativeKernel);
}

/// What a callback shows, by running at all.
#[derive(Clone)]
enum Proof {
    Nothing,
    Reached(Point, Progress),
    Deleted((u64, u64)),
}

/// The user data of our callbacks. The registering call's number names it to the checker.
#[derive(Clone)]
struct Registration<F> {
    function: F,
    data: *mut c_void,
    registered: Origin,
    proof: Proof,
}

impl<F> Registration<F> {
    /// Has `register` give the driver a new registration as user data, and frees that if it fails.
    fn offer(
        function: F,
        data: *mut c_void,
        proof: Proof,
        register: impl FnOnce(*mut c_void) -> cl_int,
    ) -> cl_int {
        let own = Box::into_raw(Box::new(Registration { function, data, registered: here(), proof }));
        let status = register(own.cast());
        if status != CL_SUCCESS {
            // SAFETY: the driver refused it, and so never uses it.
            drop(unsafe { Box::from_raw(own) });
            with(|checker| checker.callback_is_over(call::number()));
        }
        status
    }

    /// Runs the program's function, which is given `handle`.
    fn run(self, handle: *mut c_void, function: impl FnOnce(F, *mut c_void)) {
        RUNNING_CALLBACKS.fetch_add(1, Relaxed);
        with(|checker| match &self.proof {
            Proof::Nothing => {}
            Proof::Reached(point, progress) => checker.reach(point, *progress),
            Proof::Deleted(view) => checker.destructor_runs(*view),
        });
        thread::in_callback(Callback { registered: self.registered, handle: handle as usize }, || {
            function(self.function, self.data);
            stepping::stop();
        });
        with(|checker| checker.callback_is_over(self.registered.number));
        RUNNING_CALLBACKS.fetch_sub(1, Relaxed);
    }
}

unsafe extern "system" fn clSetEventCallback(
    event: cl_event,
    state: cl_int,
    function: Option<EventNotify>,
    data: *mut c_void,
) -> cl_int {
    unsafe extern "system" fn notify(event: cl_event, state: cl_int, own: *mut c_void) {
        // SAFETY: this runs once, with the registration that was made for it.
        unsafe {
            Box::<Registration<EventNotify>>::from_raw(own.cast())
                .run(event, |it, data| it(event, state, data))
        }
    }
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register = |function, data| unsafe { driver!(clSetEventCallback)(event, state, function, data) };
    let Some(function) = function else { return register(None, data) };
    let point = with(|checker| checker.callback_registered(call::number(), Some(event as usize)));
    let proof = match (point, state) {
        (Some(point), CL_COMPLETE) => Proof::Reached(point, Progress::Finished),
        (Some(point), CL_RUNNING) => Proof::Reached(point.predecessors(), Progress::Polled),
        _ => Proof::Nothing,
    };
    Registration::offer(function, data, proof, |own| register(Some(notify), own))
}

unsafe extern "system" fn destructor(handle: *mut c_void, own: *mut c_void) {
    // SAFETY: this runs once, with the registration that was made for it. The dying object may not be used.
    unsafe {
        Box::<Registration<Notify>>::from_raw(own.cast())
            .run(std::ptr::null_mut(), |it, data| it(handle, data))
    }
}

unsafe extern "system" fn clSetMemObjectDestructorCallback(
    object: cl_mem,
    function: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register =
        |function, data| unsafe { driver!(clSetMemObjectDestructorCallback)(object, function, data) };
    let Some(function) = function else { return register(None, data) };
    let view = with(|checker| checker.destructor_registered(object as usize)).flatten();
    Registration::offer(function, data, view.map_or(Proof::Nothing, Proof::Deleted), |own| {
        register(Some(destructor), own)
    })
}

unsafe extern "system" fn clSetContextDestructorCallback(
    context: cl_context,
    function: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or our callback with its own data.
    let register =
        |function, data| unsafe { driver!(clSetContextDestructorCallback)(context, function, data) };
    let Some(function) = function else { return register(None, data) };
    Registration::offer(function, data, Proof::Nothing, |own| register(Some(destructor), own))
}

unsafe extern "system" fn clEnqueueSVMFree(
    queue: cl_command_queue,
    length: cl_uint,
    list: *mut *mut c_void,
    function: Option<SvmFree>,
    data: *mut c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    unsafe extern "system" fn frees(
        queue: cl_command_queue,
        length: cl_uint,
        list: *mut *mut c_void,
        own: *mut c_void,
    ) {
        // SAFETY: this runs once, with the registration that was made for it.
        unsafe {
            Box::<Registration<SvmFree>>::from_raw(own.cast())
                .run(queue, |it, data| it(queue, length, list, data))
        }
    }
    // SAFETY: the arguments are the program's, or our callback with its own data.
    unsafe {
        let pointers = addresses(list, length).to_vec();
        let work = Work::FreeSvm { pointers: &pointers, by_driver: function.is_none() };
        enqueue(Call { queue, blocking: CL_FALSE, count, waits, event }, work, |going| {
            let send = |function, data| {
                driver!(clEnqueueSVMFree)(
                    queue,
                    length,
                    list,
                    function,
                    data,
                    count,
                    going.waits,
                    going.event,
                )
            };
            let Some(function) = function else { return send(None, data) };
            let proof =
                going.point.map_or(Proof::Nothing, |point| Proof::Reached(point.clone(), Progress::Finished));
            Registration::offer(function, data, proof, |own| send(Some(frees), own))
        })
    }
}

/// A native kernel is a callback on the queue: when it runs, the commands before it have finished.
unsafe extern "system" fn clEnqueueNativeKernel(
    queue: cl_command_queue,
    function: Option<NativeKernel>,
    block: *mut c_void,
    size: usize,
    length: cl_uint,
    list: *const cl_mem,
    places: *const *const c_void,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    /// The registration goes before the program's block, and is this far from it so that the alignment stays.
    const HEADER: usize = 128;
    unsafe extern "system" fn runs(copy: *mut c_void) {
        // SAFETY: this runs once, with the driver's copy of the block that was made for it.
        unsafe {
            let own = Box::from_raw(copy.cast::<*mut Registration<NativeKernel>>().read_unaligned());
            own.run(std::ptr::null_mut(), |it, original| {
                it(if original.is_null() { original } else { copy.byte_add(HEADER) })
            });
        }
    }
    // SAFETY: the arguments are the program's, or our function with a longer copy of the block.
    unsafe {
        let (targets, words) = (objects(list, length), addresses(block, size / size_of::<usize>()));
        enqueue(
            Call { queue, blocking: CL_FALSE, count, waits, event },
            Work::Wild(&targets, words),
            |going| {
                let send = |function, block, size, places| {
                    driver!(clEnqueueNativeKernel)(
                        queue,
                        function,
                        block,
                        size,
                        length,
                        list,
                        places,
                        count,
                        going.waits,
                        going.event,
                    )
                };
                // What the driver has to refuse, it gets as it is.
                let is_valid = block.is_null() == (size == 0)
                    && places.is_null() == (length == 0)
                    && (size > 0 || length == 0);
                let (Some(function), Some(point), true) = (function, going.point, is_valid) else {
                    return send(function, block, size, places);
                };
                Registration::offer(
                    function,
                    block,
                    Proof::Reached(point.predecessors(), Progress::Finished),
                    |own| {
                        let mut longer = vec![0u8; HEADER + size];
                        let start = longer.as_mut_ptr();
                        start.cast::<*mut c_void>().write_unaligned(own);
                        start.add(HEADER).copy_from(block.cast(), size);
                        let moved = |&place: &usize| {
                            (start as usize + HEADER).wrapping_add(place.wrapping_sub(block as usize))
                        };
                        let moved: Vec<_> = addresses(places, length).iter().map(moved).collect();
                        send(
                            Some(runs),
                            start.cast(),
                            HEADER + size,
                            if length == 0 { places } else { moved.as_ptr().cast() },
                        )
                    },
                )
            },
        )
    }
}

/// Has `build` start a build, compile or link with the program's callback. Without one, such a call blocks.
pub fn building(
    function: Option<Notify>,
    data: *mut c_void,
    build: impl FnOnce(Option<Notify>, *mut c_void) -> cl_int,
) -> cl_int {
    unsafe extern "system" fn built(program: cl_program, own: *mut c_void) {
        // SAFETY: the registration was made for this callback, and is never freed.
        let own = unsafe { (*own.cast::<Registration<Notify>>()).clone() };
        if own.registered.call == "clLinkProgram" && !program.is_null() {
            with(|checker| checker.program_linked(program as usize, own.registered, false));
        }
        // SAFETY: the arguments are those that the program's callback expects.
        own.run(program, |it, data| unsafe { it(program, data) });
    }
    let Some(function) = function else {
        with(Checker::blocks);
        return build(None, data);
    };
    with(|checker| checker.callback_registered(call::number(), None));
    // Drivers differ on whether a failed build calls back, so there is no telling when this could be freed.
    let own =
        Box::into_raw(Box::new(Registration { function, data, registered: here(), proof: Proof::Nothing }));
    let status = build(Some(built), own.cast());
    if status != CL_SUCCESS {
        with(|checker| checker.callback_is_over(call::number()));
    }
    status
}
