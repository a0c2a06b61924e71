//! The table of commands: every function that enqueues one, in OpenCL and in the extensions that the layer knows.
//!
//! A row has the parameters between the queue and the wait list, and then the [`Work`] that they stand for. That is
//! worked out only when a mode asks for it. To add a command, add its row: all three modes then handle it.

use std::ptr::null_mut;

use clinch_model::command::{Grid, MapIntent, Target, Targets, Work, WorkKind};
use clinch_model::region::Region;
use clinch_sys::*;

use super::arrays::{WaitList, triple, words};
use super::driver::{DRIVER, give};
use super::enqueue::commands;
use super::extensions::{by_name, extension};
use super::program_code::{NativeKernel, SvmFree, as_given, native_kernel, svm_free};
use super::{Enqueue, Sent, mode, stand_in};

pub(super) type Sizes = *const usize;
pub(super) type Source = *const c_void;
pub(super) type Pointer = *mut c_void;

macro_rules! core {
    ($name:ident) => {
        DRIVER.table().$name.expect("the table has no gaps")
    };
}

commands! {
    for_each_core_command, core;

    clEnqueueMarkerWithWaitList() => Marker;
    clEnqueueBarrierWithWaitList() => Barrier;

    clEnqueueNDRangeKernel(kernel: cl_kernel, dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes)
        => Launch { kernel: kernel as usize, grid: grid(dimensions, offset, global, local) };
    clEnqueueTask(kernel: cl_kernel) => Launch { kernel: kernel as usize, grid: grid(1, &0, &1, &1) };
    clEnqueueNativeKernel(function: Option<NativeKernel>, block: Pointer, size: usize, length: cl_uint,
        objects: *const cl_mem, places: *const Source) via native_kernel
        => Native { objects: words(objects, length), words: words(block, size / size_of::<usize>()) };

    clEnqueueReadBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: Pointer)
        => Copy { from: bytes(buffer, offset, size), to: pointed(host, size) };
    clEnqueueWriteBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, host: Source)
        => Copy { from: pointed(host, size), to: bytes(buffer, offset, size) };
    clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize)
        => Copy { from: bytes(from, from_offset, size), to: bytes(to, to_offset, size) };
    clEnqueueFillBuffer(buffer: cl_mem, pattern: Source, pattern_size: usize, offset: usize, size: usize)
        => Fill { target: bytes(buffer, offset, size), pattern: Region::linear(pattern as usize, pattern_size) };

    clEnqueueReadBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, size: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Pointer)
        => Copy { from: rows(buffer, origin, size, [row, slice]), to: host_rows(host, host_origin, size, [host_row, host_slice]) };
    clEnqueueWriteBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, size: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, host: Source)
        => Copy { from: host_rows(host, host_origin, size, [host_row, host_slice]), to: rows(buffer, origin, size, [row, slice]) };
    clEnqueueCopyBufferRect(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => Copy { from: rows(from, from_origin, size, [from_row, from_slice]), to: rows(to, to_origin, size, [to_row, to_slice]) };

    clEnqueueReadImage(image: cl_mem, blocking: cl_bool, origin: Sizes, size: Sizes, row: usize, slice: usize, host: Pointer)
        => Copy { from: pixels(image, origin, size), to: host_pixels(image, host, size, [row, slice]) };
    clEnqueueWriteImage(image: cl_mem, blocking: cl_bool, origin: Sizes, size: Sizes, row: usize, slice: usize, host: Source)
        => Copy { from: host_pixels(image, host, size, [row, slice]), to: pixels(image, origin, size) };
    clEnqueueCopyImage(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes)
        => Copy { from: pixels(from, from_origin, size), to: pixels(to, to_origin, size) };
    clEnqueueCopyImageToBuffer(image: cl_mem, buffer: cl_mem, origin: Sizes, size: Sizes, offset: usize)
        => Copy { from: pixels(image, origin, size), to: buffer_pixels(buffer, offset, image, size) };
    clEnqueueCopyBufferToImage(buffer: cl_mem, image: cl_mem, offset: usize, origin: Sizes, size: Sizes)
        => Copy { from: buffer_pixels(buffer, offset, image, size), to: pixels(image, origin, size) };
    clEnqueueFillImage(image: cl_mem, colour: Source, origin: Sizes, size: Sizes)
        => Fill { target: pixels(image, origin, size), pattern: Region::linear(colour as usize, size_of::<f32>()) };

    clEnqueueMapBuffer(buffer: cl_mem, blocking: cl_bool, flags: cl_map_flags, offset: usize, size: usize)
        maps with [null_mut(); 2] => Map { target: bytes(buffer, offset, size), intent: intent(flags) };
    clEnqueueMapImage(image: cl_mem, blocking: cl_bool, flags: cl_map_flags, origin: Sizes, size: Sizes,
        row: *mut usize, slice: *mut usize)
        maps with [row, slice] => Map { target: pixels(image, origin, size), intent: intent(flags) };
    clEnqueueUnmapMemObject(object: cl_mem, mapping: Pointer)
        => Unmap { object: Some(object as usize), pointer: mapping as usize };

    clEnqueueMigrateMemObjects(length: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags)
        => Migrate { targets: Targets::Objects(words(objects, length)), discards: discards(flags) };
    clEnqueueAcquireGLObjects(length: cl_uint, objects: *const cl_mem) => Share { objects: words(objects, length) };
    clEnqueueReleaseGLObjects(length: cl_uint, objects: *const cl_mem) => Share { objects: words(objects, length) };

    clEnqueueSVMMemcpy(blocking: cl_bool, to: Pointer, from: Source, size: usize)
        => Copy { from: pointed(from, size), to: pointed(to, size) };
    clEnqueueSVMMemFill(to: Pointer, pattern: Source, pattern_size: usize, size: usize)
        => Fill { target: pointed(to, size), pattern: Region::linear(pattern as usize, pattern_size) };
    clEnqueueSVMMap(blocking: cl_bool, flags: cl_map_flags, start: Pointer, size: usize)
        => Map { target: pointed(start, size), intent: intent(flags) };
    clEnqueueSVMUnmap(start: Pointer) => Unmap { object: None, pointer: start as usize };
    clEnqueueSVMMigrateMem(length: cl_uint, starts: *const Source, sizes: Sizes, flags: cl_mem_migration_flags)
        => Migrate {
            targets: Targets::Pointers { starts: words(starts, length), sizes: words(sizes, length) },
            discards: discards(flags),
        };
    clEnqueueSVMFree(length: cl_uint, pointers: *mut Pointer, function: Option<SvmFree>, data: Pointer) via svm_free
        => Free { pointers: words(pointers, length), by_driver: function.is_none() };
}

commands! {
    for_each_extension_command, extension;

    clEnqueueMigrateMemObjectEXT(length: cl_uint, objects: *const cl_mem, flags: cl_mem_migration_flags)
        => Migrate { targets: Targets::Objects(words(objects, length)), discards: false };
    // This row also serves the like functions for EGL, Direct3D, VA-API and others.
    clEnqueueAcquireExternalMemObjectsKHR(length: cl_uint, objects: *const cl_mem)
        => Share { objects: words(objects, length) };

    clEnqueueMemcpyINTEL(blocking: cl_bool, to: Pointer, from: Source, size: usize)
        => Copy { from: pointed(from, size), to: pointed(to, size) };
    clEnqueueMemFillINTEL(to: Pointer, pattern: Source, pattern_size: usize, size: usize)
        => Fill { target: pointed(to, size), pattern: Region::linear(pattern as usize, pattern_size) };
    clEnqueueMemsetINTEL(to: Pointer, value: cl_int, size: usize)
        => Fill { target: pointed(to, size), pattern: Region::EMPTY };
    clEnqueueMigrateMemINTEL(start: Source, size: usize, flags: cl_mem_migration_flags)
        => Migrate { targets: Targets::One(pointed(start, size)), discards: discards(flags) };
    clEnqueueMemAdviseINTEL(start: Source, size: usize, advice: cl_uint)
        => Migrate { targets: Targets::One(pointed(start, size)), discards: false };
}

pub fn install(table: &mut Table) {
    macro_rules! install {
        ($name:ident) => {
            stand_in!(table: $name)
        };
    }
    for_each_core_command!(install);
    stand_in!(table: clEnqueueMarker clEnqueueBarrier clEnqueueWaitForEvents);
}

/// The function that stands in for the extension's command of this name.
pub fn find(name: &str) -> Option<usize> {
    macro_rules! compare {
        ($name:ident) => {
            if let found @ Some(_) = by_name!(name: $name) {
                return found;
            }
        };
    }
    for_each_extension_command!(compare);
    let shares = name.starts_with("clEnqueueAcquire") || name.starts_with("clEnqueueRelease");
    shares.then_some(clEnqueueAcquireExternalMemObjectsKHR as *const () as usize)
}

// The three commands of OpenCL 1.1 that lack a wait list, an event or both. A malformed call goes straight to the
// driver, since its successor would accept it.

unsafe extern "system" fn clEnqueueMarker(queue: cl_command_queue, event: *mut cl_event) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        let as_called = || DRIVER.clEnqueueMarker(queue, event);
        if event.is_null() {
            as_called()
        } else {
            old_command(queue, WaitList::NONE, event, false, as_called)
        }
    }
}

unsafe extern "system" fn clEnqueueBarrier(queue: cl_command_queue) -> cl_int {
    // SAFETY: the argument is the program's.
    unsafe { old_command(queue, WaitList::NONE, null_mut(), true, || DRIVER.clEnqueueBarrier(queue)) }
}

unsafe extern "system" fn clEnqueueWaitForEvents(
    queue: cl_command_queue,
    count: cl_uint,
    events: *const cl_event,
) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        let as_called = || DRIVER.clEnqueueWaitForEvents(queue, count, events);
        if count == 0 || events.is_null() {
            return as_called();
        }
        match old_command(queue, WaitList { count, events }, null_mut(), true, as_called) {
            CL_INVALID_EVENT_WAIT_LIST => CL_INVALID_EVENT,
            status => status,
        }
    }
}

/// # Safety
/// The arguments are the program's.
unsafe fn old_command(
    queue: cl_command_queue,
    waits: WaitList,
    event: *mut cl_event,
    is_barrier: bool,
    as_called: impl Fn() -> cl_int,
) -> cl_int {
    let (kind, work, successor) = match is_barrier {
        true => (WorkKind::Barrier, Work::Barrier, core!(clEnqueueBarrierWithWaitList)),
        false => (WorkKind::Marker, Work::Marker, core!(clEnqueueMarkerWithWaitList)),
    };
    // SAFETY: the arguments are the program's, or what a mode has put in their place.
    unsafe {
        let mut send = |Enqueue { queue, waits, event, needs_wait_list, .. }: Enqueue| {
            Sent::from(if needs_wait_list {
                successor(queue, waits.count, waits.events, event)
            } else {
                as_called()
            })
        };
        mode().enqueue(Enqueue::new(queue, waits, event, kind, &|| work), &mut send).status
    }
}

// The functions below that are `unsafe` read the program's arrays: three sizes each, or one for each dimension.

pub(super) fn bytes(buffer: cl_mem, offset: usize, size: usize) -> Target {
    Target::Buffer(buffer as usize, Region::linear(offset, size))
}

pub(super) fn pointed(start: Source, size: usize) -> Target {
    Target::Host(Region::linear(start as usize, size))
}

pub(super) unsafe fn rows(buffer: cl_mem, origin: Sizes, size: Sizes, pitches: [usize; 2]) -> Target {
    // SAFETY: each array is null or has three sizes.
    Target::Buffer(buffer as usize, unsafe { Region::rectangle(0, triple(origin), triple(size), pitches) })
}

unsafe fn host_rows(base: Source, origin: Sizes, size: Sizes, pitches: [usize; 2]) -> Target {
    // SAFETY: each array is null or has three sizes.
    Target::Host(unsafe { Region::rectangle(base as usize, triple(origin), triple(size), pitches) })
}

pub(super) unsafe fn pixels(image: cl_mem, origin: Sizes, size: Sizes) -> Target {
    // SAFETY: each array is null or has three sizes.
    unsafe { Target::Pixels { image: image as usize, origin: triple(origin), size: triple(size) } }
}

unsafe fn host_pixels(image: cl_mem, start: Source, size: Sizes, pitches: [usize; 2]) -> Target {
    // SAFETY: the array is null or has three sizes.
    let size = unsafe { triple(size) };
    Target::HostPixels { image: image as usize, start: start as usize, size, pitches }
}

pub(super) unsafe fn buffer_pixels(buffer: cl_mem, offset: usize, image: cl_mem, size: Sizes) -> Target {
    // SAFETY: the array is null or has three sizes.
    let size = unsafe { triple(size) };
    Target::BufferPixels { buffer: buffer as usize, offset, image: image as usize, size }
}

#[inline]
pub(super) unsafe fn grid(dimensions: cl_uint, offset: Sizes, global: Sizes, local: Sizes) -> Grid {
    // SAFETY: each array is null or has a size for each dimension, and no device has more than three.
    let read = |sizes: Sizes| unsafe { words(sizes, if dimensions <= 3 { dimensions } else { 0 }) };
    let padded = |sizes: &[usize]| {
        (!sizes.is_empty()).then(|| [0, 1, 2].map(|axis| sizes.get(axis).copied().unwrap_or(1)))
    };
    let first = read(offset);
    Grid {
        dimensions: dimensions.min(3) as u8,
        global: padded(read(global)).unwrap_or_default(),
        local: padded(read(local)),
        offset: [0, 1, 2].map(|axis| first.get(axis).copied().unwrap_or(0)),
    }
}

fn intent(flags: cl_map_flags) -> MapIntent {
    match flags {
        CL_MAP_READ => MapIntent::Read,
        CL_MAP_WRITE_INVALIDATE_REGION => MapIntent::Overwrite,
        _ => MapIntent::Write,
    }
}

fn discards(flags: cl_mem_migration_flags) -> bool {
    flags & !CL_MIGRATE_MEM_OBJECT_HOST == CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED
}
