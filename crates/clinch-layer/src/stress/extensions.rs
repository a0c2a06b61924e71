//! Commands of extensions, which reach the driver through pointers that the program looks up.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::transmute;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clinch_model::Notice;
use clinch_sys::*;

use super::driver::{Waits, give, info, list, real};
use super::engine::State;
use super::submit::{Effects, Request, submit};
use super::{FORKED, blocked, lock, veil, waits};
use crate::{call, channel};

static UNSEEN: AtomicBool = AtomicBool::new(false);

/// Whether the program can enqueue commands that are not seen here. One of them could block behind a gate, so
/// every other command then runs as soon as it can.
pub fn commands_go_unseen() -> bool {
    UNSEEN.load(Relaxed)
}

pub fn install(table: &mut Table) {
    table.clGetExtensionFunctionAddress = Some(look_up);
    table.clGetExtensionFunctionAddressForPlatform = Some(look_up_for_platform);
}

unsafe extern "system" fn look_up(name: *const c_char) -> *mut c_void {
    // SAFETY: the program's argument.
    unsafe { replace(name, real!(clGetExtensionFunctionAddress)(name)) }
}

unsafe extern "system" fn look_up_for_platform(platform: cl_platform_id, name: *const c_char) -> *mut c_void {
    // SAFETY: the program's arguments.
    unsafe { replace(name, real!(clGetExtensionFunctionAddressForPlatform)(platform, name)) }
}

/// # Safety
/// If `found` is not null, `name` is a string.
unsafe fn replace(name: *const c_char, found: *mut c_void) -> *mut c_void {
    if found.is_null() {
        return found;
    }
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(name) }.to_string_lossy();
    if let Some(wrapper) = wrapper(&name) {
        return wrapper;
    }
    if name.starts_with("clEnqueue") || name.contains("MemAlloc") || name.starts_with("clSetKernelArg") {
        stand_aside();
    }
    found
}

fn stand_aside() {
    UNSEEN.store(true, Relaxed);
    veil::reveal(|_, _| true);
    waits::run_now(State::plan_everything);
    channel::notice(Notice::unchecked(
        "the program has an extension command that clinch does not know, so from then on no command was \
         delayed or reordered",
    ));
}

/// The driver's own function for the platform of `queue`.
///
/// # Safety
/// The program passed `queue` as a queue.
unsafe fn function_for(queue: cl_command_queue, name: &str) -> Option<*mut c_void> {
    let name = std::ffi::CString::new(name).ok()?;
    // SAFETY: the caller's promise, and a queue keeps its device alive.
    let function = unsafe {
        let device = info(real!(clGetCommandQueueInfo), queue as usize, CL_QUEUE_DEVICE)?;
        let platform: usize = info(real!(clGetDeviceInfo), device, CL_DEVICE_PLATFORM)?;
        real!(clGetExtensionFunctionAddressForPlatform)(platform as _, name.as_ptr())
    };
    (!function.is_null()).then_some(function)
}

/// Runs one call of the program to an extension's command.
///
/// # Safety
/// As for [`submit`], with `enqueue` given the driver's function too.
unsafe fn extension_command(
    request: Request,
    enqueue: impl FnOnce(*mut c_void, Waits, *mut cl_event) -> cl_int,
) -> cl_int {
    // SAFETY: the caller's promise.
    let run = || unsafe {
        let Some(function) = function_for(request.queue, request.name) else {
            return CL_INVALID_COMMAND_QUEUE;
        };
        if FORKED.load(Relaxed) {
            return enqueue(function, request.waits, request.event);
        }
        let describe = |effects: &mut Effects| {
            effects.alone = true;
            effects.borrows_anything();
        };
        submit(
            Request { tied_to_queue: true, ..request },
            |_, waits, event| blocked::timed(request.name, || enqueue(function, waits, event)),
            describe,
        )
    };
    if call::inside() { run() } else { call::enter(run) }
}

/// Declares commands that never block, by their parameters between the queue and the wait list.
macro_rules! wrappers {
    ($($($name:ident)|+ ($($parameter:ident: $type:ty),*);)*) => {
        fn wrapper(name: &str) -> Option<*mut c_void> {
            $(wrappers!(name, [$($name)+], ($($parameter: $type),*));)*
            match name {
                CREATE_COMMAND_BUFFER => Some(create_command_buffer as *mut c_void),
                REMAP_COMMAND_BUFFER => Some(remap_command_buffer as *mut c_void),
                ENQUEUE_COMMAND_BUFFER => Some(enqueue_command_buffer as *mut c_void),
                _ => None,
            }
        }
    };
    ($wanted:ident, [$($name:ident)+], $parameters:tt) => { $(wrappers!($wanted, $name, $parameters);)+ };
    ($wanted:ident, $name:ident, ($($parameter:ident: $type:ty),*)) => {
        if $wanted == stringify!($name) {
            type Function = unsafe extern "system" fn(
                cl_command_queue, $($type,)* cl_uint, *const cl_event, *mut cl_event,
            ) -> cl_int;
            let wrapper: Function = {
                unsafe extern "system" fn wrapper(
                    queue: cl_command_queue,
                    $($parameter: $type,)*
                    count: cl_uint,
                    events: *const cl_event,
                    event: *mut cl_event,
                ) -> cl_int {
                    let request = Request::new(stringify!($name), queue, count, events, event);
                    // SAFETY: the program's arguments, for the driver's function of this name and type.
                    unsafe {
                        extension_command(request, |function, Waits { count, events }, event| {
                            transmute::<*mut c_void, Function>(function)(queue, $($parameter,)* count, events, event)
                        })
                    }
                }
                wrapper
            };
            return Some(wrapper as *mut c_void);
        }
    };
}

wrappers! {
    clEnqueueAcquireExternalMemObjectsKHR | clEnqueueReleaseExternalMemObjectsKHR
        | clEnqueueAcquireEGLObjectsKHR | clEnqueueReleaseEGLObjectsKHR
        | clEnqueueAcquireGLObjects | clEnqueueReleaseGLObjects (length: cl_uint, objects: *const cl_mem);
}

const CREATE_COMMAND_BUFFER: &str = "clCreateCommandBufferKHR";
const REMAP_COMMAND_BUFFER: &str = "clRemapCommandBufferKHR";
const ENQUEUE_COMMAND_BUFFER: &str = "clEnqueueCommandBufferKHR";
const INVALID_COMMAND_BUFFER: cl_int = -1138;

/// The queue that each command buffer was made for. An entry stays until its handle is reused.
static RECORDED_QUEUES: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

type CreateCommandBuffer =
    unsafe extern "system" fn(cl_uint, *const cl_command_queue, *const cl_ulong, *mut cl_int) -> *mut c_void;

type EnqueueCommandBuffer = unsafe extern "system" fn(
    cl_uint,
    *mut cl_command_queue,
    *mut c_void,
    cl_uint,
    *const cl_event,
    *mut cl_event,
) -> cl_int;

unsafe extern "system" fn create_command_buffer(
    length: cl_uint,
    queues: *const cl_command_queue,
    properties: *const cl_ulong,
    status: *mut cl_int,
) -> *mut c_void {
    // SAFETY: the program's arguments, for the driver's function of this name and type.
    unsafe {
        record(CREATE_COMMAND_BUFFER, list(queues, length), status, |function| {
            transmute::<*mut c_void, CreateCommandBuffer>(function)(length, queues, properties, status)
        })
    }
}

/// Makes a command buffer with the driver's function `name`, and remembers its queue.
///
/// # Safety
/// `queues` and `status` are the program's arguments.
unsafe fn record(
    name: &str,
    queues: &[cl_command_queue],
    status: *mut cl_int,
    make: impl FnOnce(*mut c_void) -> *mut c_void,
) -> *mut c_void {
    // SAFETY: the caller's promise.
    call::as_layer(|| unsafe {
        let Some(function) = queues.first().and_then(|&queue| function_for(queue, name)) else {
            give(status, if queues.is_empty() { CL_INVALID_VALUE } else { CL_INVALID_COMMAND_QUEUE });
            return null_mut();
        };
        if queues.len() > 1 {
            stand_aside();
        }
        let buffer = make(function);
        lock(&RECORDED_QUEUES).extend((!buffer.is_null()).then_some((buffer as usize, queues[0] as usize)));
        buffer
    })
}

unsafe extern "system" fn enqueue_command_buffer(
    length: cl_uint,
    queues: *mut cl_command_queue,
    buffer: *mut c_void,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let recorded = lock(&RECORDED_QUEUES).get(&(buffer as usize)).map(|&queue| queue as cl_command_queue);
    // SAFETY: the program's arguments, for the driver's function of this name and type.
    unsafe {
        let Some(queue) = list(queues, length).first().copied().or(recorded) else {
            return INVALID_COMMAND_BUFFER;
        };
        let request = Request::new(ENQUEUE_COMMAND_BUFFER, queue, count, events, event);
        extension_command(request, |function, Waits { count, events }, event| {
            transmute::<*mut c_void, EnqueueCommandBuffer>(function)(
                length, queues, buffer, count, events, event,
            )
        })
    }
}

type Remap = unsafe extern "system" fn(
    *mut c_void,
    cl_bool,
    cl_uint,
    *const cl_command_queue,
    cl_uint,
    *const *mut c_void,
    *mut *mut c_void,
    *mut cl_int,
) -> *mut c_void;

unsafe extern "system" fn remap_command_buffer(
    source: *mut c_void,
    automatic: cl_bool,
    length: cl_uint,
    queues: *const cl_command_queue,
    handle_count: cl_uint,
    handles: *const *mut c_void,
    new_handles: *mut *mut c_void,
    status: *mut cl_int,
) -> *mut c_void {
    // SAFETY: the program's arguments, for the driver's function of this name and type.
    unsafe {
        record(REMAP_COMMAND_BUFFER, list(queues, length), status, |function| {
            let remap = transmute::<*mut c_void, Remap>(function);
            remap(source, automatic, length, queues, handle_count, handles, new_handles, status)
        })
    }
}
