//! Commands that touch no host memory, and the macro that declares most enqueue calls.

use std::ptr::{null, null_mut};

use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::driver::{Event, Waits, list, real};
use super::host::LARGEST_JUNK;
use super::memory::MEMORIES;
use super::order::Fence;
use super::submit::{Request, submit};
use super::{dice, may};

/// Declares enqueue calls, and a function that installs them. Each has its parameters between the queue and the
/// wait list, the one that makes it block if any, and a description of its effects.
macro_rules! enqueues {
    (fn $install:ident;
     $($name:ident($($parameter:ident: $type:ty),*) $(blocks by $blocking:ident)? => $describe:expr;)*) => {
        #[allow(non_snake_case)]
        fn $install(table: &mut Table) {$(
            unsafe extern "system" fn $name(
                queue: cl_command_queue,
                $($parameter: $type,)*
                count: cl_uint,
                events: *const cl_event,
                event: *mut cl_event,
            ) -> cl_int {
                use $crate::stress::{driver::Waits, submit::Request, submit::submit};
                let request = Request::new(stringify!($name), queue, count, events, event)$(.blocking($blocking))?;
                $(let $blocking = CL_FALSE;)?
                // SAFETY: the program's arguments. The description runs once the driver has accepted them.
                unsafe {
                    let real = |queue, Waits { count, events }, event| {
                        $crate::stress::driver::real!($name)(queue, $($parameter,)* count, events, event)
                    };
                    submit(request, real, $describe)
                }
            }
            table.$name = Some($name);
        )*}
    };
}
pub(super) use enqueues;

enqueues! {
    fn install_plain;
    clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize)
        => |effects| effects.uses_all(&[from, to]);
    clEnqueueCopyBufferRect(
        from: cl_mem, to: cl_mem, from_origin: *const usize, to_origin: *const usize, size: *const usize,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize
    ) => |effects| effects.uses_all(&[from, to]);
    clEnqueueCopyImage(
        from: cl_mem, to: cl_mem, from_origin: *const usize, to_origin: *const usize, size: *const usize
    ) => |effects| effects.uses_all(&[from, to]);
    clEnqueueCopyImageToBuffer(from: cl_mem, to: cl_mem, origin: *const usize, size: *const usize, offset: usize)
        => |effects| effects.uses_all(&[from, to]);
    clEnqueueCopyBufferToImage(from: cl_mem, to: cl_mem, offset: usize, origin: *const usize, size: *const usize)
        => |effects| effects.uses_all(&[from, to]);
    clEnqueueFillBuffer(buffer: cl_mem, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize)
        => |effects| effects.uses(buffer);
    clEnqueueFillImage(image: cl_mem, colour: *const c_void, origin: *const usize, size: *const usize)
        => |effects| effects.uses(image);
    clEnqueueAcquireGLObjects(length: cl_uint, objects: *const cl_mem)
        => |effects| effects.uses_all(list(objects, length));
    clEnqueueReleaseGLObjects(length: cl_uint, objects: *const cl_mem)
        => |effects| effects.uses_all(list(objects, length));
}

pub fn install(table: &mut Table) {
    install_plain(table);
    table.clEnqueueMigrateMemObjects = Some(migrate);
    table.clEnqueueMarkerWithWaitList = Some(marker);
    table.clEnqueueBarrierWithWaitList = Some(barrier);
    table.clEnqueueMarker = Some(old_marker);
    table.clEnqueueBarrier = Some(old_barrier);
    table.clEnqueueWaitForEvents = Some(old_wait);
}

unsafe extern "system" fn migrate(
    queue: cl_command_queue,
    length: cl_uint,
    objects: *const cl_mem,
    flags: cl_mem_migration_flags,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    let mut request = Request::new("clEnqueueMigrateMemObjects", queue, count, events, event);
    // SAFETY: the program's arguments.
    unsafe {
        let moved = list(objects, length);
        let discards = flags & !CL_MIGRATE_MEM_OBJECT_HOST == CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED;
        // Only one buffer is spoiled, so that if the migration is to be refused, the fill is too.
        let fill = match moved {
            [buffer] if discards && may(Freedom::JunkBuffers) => spoil(request, *buffer),
            _ => None,
        };
        let with_fill = fill.as_ref().map(|fill| [list(events.cast(), count), &[fill.handle()]].concat());
        request.waits = with_fill.as_deref().map_or(request.waits, Waits::of);
        let real = |queue, Waits { count, events }, event| {
            real!(clEnqueueMigrateMemObjects)(queue, length, objects, flags, count, events, event)
        };
        submit(request, real, |effects| effects.uses_all(moved))
    }
}

/// # Safety
/// `request` and `buffer` are the program's arguments.
unsafe fn spoil(request: Request, buffer: cl_mem) -> Option<Event> {
    let size = MEMORIES.get(buffer).filter(|memory| memory.is_buffer)?.size.min(LARGEST_JUNK);
    let (junk, mut event) = ([dice::junk()], null_mut());
    // SAFETY: the caller's promise, and the driver copies the pattern.
    unsafe {
        let real = |queue, Waits { count, events }, event| {
            real!(clEnqueueFillBuffer)(queue, buffer, junk.as_ptr().cast(), 1, 0, size, count, events, event)
        };
        let request = Request { event: &raw mut event, ..request };
        (size > 0 && submit(request, real, |effects| effects.uses(buffer)) == CL_SUCCESS)
            .then(|| Event::adopt(event))
    }
}

/// # Safety
/// `request` holds the program's arguments.
unsafe fn fence(request: Request, before_later: bool) -> cl_int {
    let fence = Fence { after_earlier: request.waits.count == 0, before_later };
    let enqueue =
        if before_later { real!(clEnqueueBarrierWithWaitList) } else { real!(clEnqueueMarkerWithWaitList) };
    // SAFETY: the caller's promise.
    unsafe {
        submit(
            Request { fence, ..request },
            |queue, waits, event| enqueue(queue, waits.count, waits.events, event),
            |_| {},
        )
    }
}

unsafe extern "system" fn marker(
    queue: cl_command_queue,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the program's arguments.
    unsafe { fence(Request::new("clEnqueueMarkerWithWaitList", queue, count, events, event), false) }
}

unsafe extern "system" fn barrier(
    queue: cl_command_queue,
    count: cl_uint,
    events: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the program's arguments.
    unsafe { fence(Request::new("clEnqueueBarrierWithWaitList", queue, count, events, event), true) }
}

// The calls of OpenCL 1.1 take no wait list, and so no gate.

unsafe extern "system" fn old_marker(queue: cl_command_queue, event: *mut cl_event) -> cl_int {
    if event.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the program's arguments.
    unsafe { fence(Request::new("clEnqueueMarker", queue, 0, null(), event), false) }
}

unsafe extern "system" fn old_barrier(queue: cl_command_queue) -> cl_int {
    // SAFETY: the program's argument.
    unsafe { fence(Request::new("clEnqueueBarrier", queue, 0, null(), null_mut()), true) }
}

unsafe extern "system" fn old_wait(
    queue: cl_command_queue,
    count: cl_uint,
    events: *const cl_event,
) -> cl_int {
    if count == 0 || events.is_null() {
        return CL_INVALID_VALUE;
    }
    // SAFETY: the program's arguments.
    match unsafe { fence(Request::new("clEnqueueWaitForEvents", queue, count, events, null_mut()), true) } {
        CL_INVALID_EVENT_WAIT_LIST => CL_INVALID_EVENT,
        status => status,
    }
}
