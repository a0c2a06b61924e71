//! Describes each command, and gives it an event from which its times can be read.

#![allow(non_snake_case)]

use std::ptr::null_mut;

use clinch_model::trace::{Entry, Kind, Work};
use clinch_sys::*;

use super::calls::{Outcome, is_programs};
use super::{below, content, handles, log, pending, queues};
use crate::{call, guard};

/// Enqueues a command by `pass`, which takes the place for its event.
///
/// # Safety
/// `queue` and `wanted`, the place for the event, are the program's arguments. `pass` calls the driver.
unsafe fn enqueue<T: Outcome>(
    function: &'static str,
    queue: cl_command_queue,
    wanted: *mut cl_event,
    describe: impl FnOnce() -> (Work, Vec<usize>),
    pass: impl FnOnce(*mut cl_event) -> T,
) -> T {
    let (thread, queue) = (call::thread(), queue as usize);
    // It is noted first, so that the log has it even if the call never returns.
    let noted = || {
        let (work, waits) = describe();
        log::write(&Entry::Command { thread, queue, work, waits }).then_some(work)
    };
    let Some(work) = is_programs(function).then(|| guard::catch(noted)).flatten().flatten() else {
        return pass(wanted);
    };
    let mut own = null_mut();
    let result = pass(if wanted.is_null() { &raw mut own } else { wanted });
    // SAFETY: a call that succeeded had a live queue and readable bytes, and left an event where it was asked to.
    guard::catch(|| unsafe {
        if result.status() != CL_SUCCESS {
            if !own.is_null() {
                below!(clReleaseEvent)(own);
            }
            return;
        }
        let out_of_order = queues::introduce(queue);
        let given = wanted.as_ref().copied().unwrap_or(null_mut());
        log::write(&Entry::Enqueued { thread, event: given as usize, mapped: result.address() });
        if !given.is_null() && below!(clRetainEvent)(given) == CL_SUCCESS {
            own = given;
        }
        pending::add(queue, out_of_order, own, work.blocking);
        // A rectangle or an image has gaps that may not be read.
        if work.kind == Kind::Upload && matches!(function, "clEnqueueWriteBuffer" | "clEnqueueSVMMemcpy") {
            content::note(work.host, work.size[0]);
        }
    });
    result
}

fn on(kind: Kind, object: *mut c_void, size: [usize; 3]) -> Work {
    Work { kind, object: object as usize, size, host: 0, blocking: false }
}

fn plain(kind: Kind) -> Work {
    on(kind, null_mut(), [0; 3])
}

/// A command that the host takes part in. Shared virtual memory is the driver's, and does not count as the host's.
fn hosted(work: Work, host: *const c_void, blocking: cl_bool) -> Work {
    let host = if content::is_svm(host as usize) { 0 } else { host as usize };
    Work { host, blocking: blocking != CL_FALSE, ..work }
}

fn line(length: usize) -> [usize; 3] {
    [length, 1, 1]
}

/// # Safety
/// `sizes` is null, or holds `dimensions` numbers if that is 3 at most.
unsafe fn extent(sizes: *const usize, dimensions: cl_uint) -> [usize; 3] {
    if sizes.is_null() || dimensions > 3 {
        return [0; 3];
    }
    // SAFETY: the caller's promise.
    let size = |index| unsafe { sizes.add(index).read() };
    std::array::from_fn(|index| if index < dimensions as usize { size(index) } else { 1 })
}

fn svm_copy(to: *mut c_void, from: *const c_void, bytes: usize, blocking: cl_bool) -> Work {
    let (kind, host) = match (content::is_svm(from as usize), content::is_svm(to as usize)) {
        (false, true) => (Kind::Upload, from),
        (true, false) => (Kind::Download, to.cast_const()),
        _ => (Kind::Copy, std::ptr::null()),
    };
    hosted(on(kind, null_mut(), line(bytes)), host, blocking)
}

/// Declares commands by their parameters between the queue and the wait list, any that follow the event, and the
/// [`Work`] that they stand for.
macro_rules! commands {
    ($($name:ident($($parameter:ident: $type:ty),*) $([$last:ident] -> $result:ty)? => $work:expr;)*) => {
        fn install_listed(table: &mut Table) {
            $(unsafe extern "system" fn $name(
                queue: cl_command_queue,
                $($parameter: $type,)*
                count: cl_uint,
                waits: *const cl_event,
                event: *mut cl_event,
                $($last: *mut cl_int,)?
            ) -> result!($($result)?) {
                // SAFETY: the arguments are the program's, for this very function.
                unsafe {
                    enqueue(stringify!($name), queue, event, || ($work, handles(count, waits)), |event| {
                        below!($name)(queue, $($parameter,)* count, waits, event, $($last)?)
                    })
                }
            }
            table.$name = Some($name);)*
        }
    };
}

macro_rules! result {
    () => {
        cl_int
    };
    ($type:ty) => {
        $type
    };
}

type Sizes = *const usize;
type Source = *const c_void;
type Target = *mut c_void;
type NativeKernel = Option<unsafe extern "system" fn(Target)>;
type SvmFree = Option<unsafe extern "system" fn(cl_command_queue, cl_uint, *mut Target, Target)>;

commands! {
    clEnqueueNDRangeKernel(kernel: cl_kernel, dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes)
        => on(Kind::Kernel, kernel, extent(global, dimensions));
    clEnqueueTask(kernel: cl_kernel) => on(Kind::Kernel, kernel, line(1));
    clEnqueueNativeKernel(run: NativeKernel, block: Target, bytes: usize, length: cl_uint, objects: *const cl_mem,
        places: *const Source) => plain(Kind::Kernel);

    clEnqueueWriteBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, bytes: usize, host: Source)
        => hosted(on(Kind::Upload, buffer, line(bytes)), host, blocking);
    clEnqueueReadBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, bytes: usize, host: Target)
        => hosted(on(Kind::Download, buffer, line(bytes)), host, blocking);
    clEnqueueWriteBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, region: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Source)
        => hosted(on(Kind::Upload, buffer, extent(region, 3)), host, blocking);
    clEnqueueReadBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, region: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Target)
        => hosted(on(Kind::Download, buffer, extent(region, 3)), host, blocking);
    clEnqueueWriteImage(image: cl_mem, blocking: cl_bool, origin: Sizes, region: Sizes, row: usize, slice: usize,
        host: Source) => hosted(on(Kind::Upload, image, extent(region, 3)), host, blocking);
    clEnqueueReadImage(image: cl_mem, blocking: cl_bool, origin: Sizes, region: Sizes, row: usize, slice: usize,
        host: Target) => hosted(on(Kind::Download, image, extent(region, 3)), host, blocking);
    clEnqueueSVMMemcpy(blocking: cl_bool, to: Target, from: Source, bytes: usize)
        => svm_copy(to, from, bytes, blocking);

    clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, bytes: usize)
        => on(Kind::Copy, to, line(bytes));
    clEnqueueCopyBufferRect(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, region: Sizes,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => on(Kind::Copy, to, extent(region, 3));
    clEnqueueCopyImage(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, region: Sizes)
        => on(Kind::Copy, to, extent(region, 3));
    clEnqueueCopyImageToBuffer(image: cl_mem, buffer: cl_mem, origin: Sizes, region: Sizes, offset: usize)
        => on(Kind::Copy, image, extent(region, 3));
    clEnqueueCopyBufferToImage(buffer: cl_mem, image: cl_mem, offset: usize, origin: Sizes, region: Sizes)
        => on(Kind::Copy, image, extent(region, 3));

    clEnqueueFillBuffer(buffer: cl_mem, pattern: Source, pattern_bytes: usize, offset: usize, bytes: usize)
        => on(Kind::Fill, buffer, line(bytes));
    clEnqueueFillImage(image: cl_mem, colour: Source, origin: Sizes, region: Sizes)
        => on(Kind::Fill, image, extent(region, 3));
    clEnqueueSVMMemFill(svm: Target, pattern: Source, pattern_bytes: usize, bytes: usize)
        => on(Kind::Fill, svm, line(bytes));

    clEnqueueMapBuffer(buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, bytes: usize)
        [status] -> Target => hosted(on(Kind::Map, buffer, line(bytes)), null_mut(), blocking);
    clEnqueueMapImage(image: cl_mem, blocking: cl_bool, flags: cl_map_flags, origin: Sizes, region: Sizes,
        row: *mut usize, slice: *mut usize)
        [status] -> Target => hosted(on(Kind::Map, image, extent(region, 3)), null_mut(), blocking);
    clEnqueueSVMMap(blocking: cl_bool, flags: cl_map_flags, svm: Target, bytes: usize)
        => hosted(on(Kind::Map, svm, line(bytes)), null_mut(), blocking);
    clEnqueueUnmapMemObject(object: cl_mem, mapped: Target)
        => Work { host: mapped as usize, ..on(Kind::Unmap, object, [0; 3]) };
    clEnqueueSVMUnmap(svm: Target) => on(Kind::Unmap, svm, [0; 3]);

    clEnqueueMigrateMemObjects(length: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags)
        => plain(Kind::Migrate);
    clEnqueueSVMMigrateMem(length: cl_uint, pointers: *const Source, sizes: Sizes, flags: cl_mem_migration_flags)
        => plain(Kind::Migrate);

    clEnqueueMarkerWithWaitList() => plain(Kind::Marker);
    clEnqueueBarrierWithWaitList() => plain(Kind::Marker);
    clEnqueueAcquireGLObjects(length: cl_uint, objects: *const cl_mem) => plain(Kind::Marker);
    clEnqueueReleaseGLObjects(length: cl_uint, objects: *const cl_mem) => plain(Kind::Marker);
    clEnqueueSVMFree(length: cl_uint, pointers: *mut Target, free: SvmFree, data: Target) => plain(Kind::Marker);
}

pub fn install(table: &mut Table) {
    install_listed(table);
    table.clEnqueueMarker = Some(old_marker);
    table.clEnqueueBarrier = Some(old_barrier);
    table.clEnqueueWaitForEvents = Some(old_wait);
}

/// It fails without a place for its event, and must go on doing so.
unsafe extern "system" fn old_marker(queue: cl_command_queue, event: *mut cl_event) -> cl_int {
    let describe = || (plain(Kind::Marker), Vec::new());
    // SAFETY: the program's arguments.
    unsafe { enqueue("clEnqueueMarker", queue, event, describe, |_| below!(clEnqueueMarker)(queue, event)) }
}

unsafe extern "system" fn old_barrier(queue: cl_command_queue) -> cl_int {
    let describe = || (plain(Kind::Marker), Vec::new());
    // SAFETY: the program's argument.
    unsafe { enqueue("clEnqueueBarrier", queue, null_mut(), describe, |_| below!(clEnqueueBarrier)(queue)) }
}

unsafe extern "system" fn old_wait(
    queue: cl_command_queue,
    count: cl_uint,
    waits: *const cl_event,
) -> cl_int {
    // SAFETY: the program's arguments.
    unsafe {
        let describe = || (plain(Kind::Marker), handles(count, waits));
        let pass = |_| below!(clEnqueueWaitForEvents)(queue, count, waits);
        enqueue("clEnqueueWaitForEvents", queue, null_mut(), describe, pass)
    }
}
