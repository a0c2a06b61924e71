//! Reads, writes, copies, fills and migrations.

use clinch_model::region::Region;
use clinch_sys::*;

use super::enqueue::commands;
use super::{addresses, driver, stand_in, triple};
use crate::check::judge::{Target, Work};
use crate::check::with;

type Sizes = *const usize;

pub fn fill(table: &mut Table) {
    stand_in!(table: clEnqueueReadBuffer clEnqueueWriteBuffer clEnqueueCopyBuffer clEnqueueFillBuffer);
    stand_in!(table: clEnqueueReadBufferRect clEnqueueWriteBufferRect clEnqueueCopyBufferRect);
    stand_in!(table: clEnqueueReadImage clEnqueueWriteImage clEnqueueCopyImage clEnqueueFillImage);
    stand_in!(table: clEnqueueCopyImageToBuffer clEnqueueCopyBufferToImage);
    stand_in!(table: clEnqueueSVMMemcpy clEnqueueSVMMemFill clEnqueueSVMMigrateMem clEnqueueMigrateMemObjects);
    stand_in!(table: clEnqueueAcquireGLObjects clEnqueueReleaseGLObjects);
}

pub fn bytes(buffer: cl_mem, offset: usize, size: usize) -> Target {
    Target::Buffer(buffer as usize, Region::linear(offset, size))
}

pub fn host(start: *const c_void, size: usize) -> Target {
    Target::Host(Region::linear(start as usize, size))
}

pub unsafe fn pixels(image: cl_mem, origin: Sizes, size: Sizes) -> Target {
    // SAFETY: the arrays are the program's.
    unsafe { Target::Pixels(image as usize, triple(origin), triple(size)) }
}

pub unsafe fn host_pixels(image: cl_mem, start: *const c_void, size: Sizes, pitches: [usize; 2]) -> Target {
    // SAFETY: the array is the program's.
    let size = unsafe { triple(size) };
    Target::HostPixels { image: image as usize, start: start as usize, size, pitches }
}

unsafe fn rectangle(base: *const c_void, origin: Sizes, size: Sizes, pitches: [usize; 2]) -> Region {
    // SAFETY: the arrays are the program's.
    unsafe { Region::rectangle(base as usize, triple(origin), triple(size), pitches) }
}

unsafe fn rows(buffer: cl_mem, origin: Sizes, size: Sizes, pitches: [usize; 2]) -> Target {
    // SAFETY: the arrays are the program's.
    Target::Buffer(buffer as usize, unsafe { rectangle(std::ptr::null(), origin, size, pitches) })
}

/// The bytes of a buffer that hold some pixels of an image, with no gaps.
unsafe fn packed(buffer: cl_mem, offset: usize, image: cl_mem, size: Sizes) -> Target {
    let pixel = with(|checker| checker.pixel_size(image as usize)).flatten().unwrap_or(0);
    // SAFETY: the array is the program's.
    bytes(buffer, offset, unsafe { triple(size) }.into_iter().fold(pixel, usize::saturating_mul))
}

/// A fill, whose pattern the driver reads before the call returns.
fn filled(target: Target, pattern: *const c_void, size: usize) -> Work<'static> {
    with(|checker| checker.read_by_call(Region::linear(pattern as usize, size)));
    Work::Fill(target)
}

pub unsafe fn objects(list: *const cl_mem, count: cl_uint) -> Vec<Target> {
    // SAFETY: the array is the program's.
    unsafe { addresses(list, count) }.iter().map(|&object| Target::Whole(object)).collect()
}

/// A size of 0 stands for the whole allocation.
unsafe fn svm_parts(pointers: *const *const c_void, sizes: Sizes, count: cl_uint) -> Vec<Target> {
    // SAFETY: the arrays are the program's.
    let (pointers, sizes) = unsafe { (addresses(pointers, count), addresses(sizes, count)) };
    let part = |(index, &start): (usize, &usize)| match sizes.get(index) {
        None | Some(0) => Target::Svm(start),
        Some(&size) => Target::Host(Region::linear(start, size)),
    };
    pointers.iter().enumerate().map(part).collect()
}

commands! {
    clEnqueueReadBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, ptr: *mut c_void)
        => blocking, Work::Copy { from: bytes(buffer, offset, size), to: host(ptr, size) };
    clEnqueueWriteBuffer(buffer: cl_mem, blocking: cl_bool, offset: usize, size: usize, ptr: *const c_void)
        => blocking, Work::Copy { from: host(ptr, size), to: bytes(buffer, offset, size) };
    clEnqueueCopyBuffer(from: cl_mem, to: cl_mem, from_offset: usize, to_offset: usize, size: usize)
        => CL_FALSE, Work::Copy { from: bytes(from, from_offset, size), to: bytes(to, to_offset, size) };
    clEnqueueFillBuffer(buffer: cl_mem, pattern: *const c_void, pattern_size: usize, offset: usize, size: usize)
        => CL_FALSE, filled(bytes(buffer, offset, size), pattern, pattern_size);

    clEnqueueReadBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, size: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, ptr: *mut c_void)
        => blocking, Work::Copy {
            from: rows(buffer, origin, size, [row, slice]),
            to: Target::Host(rectangle(ptr, host_origin, size, [host_row, host_slice])),
        };
    clEnqueueWriteBufferRect(buffer: cl_mem, blocking: cl_bool, origin: Sizes, host_origin: Sizes, size: Sizes,
        row: usize, slice: usize, host_row: usize, host_slice: usize, ptr: *const c_void)
        => blocking, Work::Copy {
            from: Target::Host(rectangle(ptr, host_origin, size, [host_row, host_slice])),
            to: rows(buffer, origin, size, [row, slice]),
        };
    clEnqueueCopyBufferRect(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes,
        from_row: usize, from_slice: usize, to_row: usize, to_slice: usize)
        => CL_FALSE, Work::Copy {
            from: rows(from, from_origin, size, [from_row, from_slice]),
            to: rows(to, to_origin, size, [to_row, to_slice]),
        };

    clEnqueueReadImage(image: cl_mem, blocking: cl_bool, origin: Sizes, size: Sizes, row: usize, slice: usize, ptr: *mut c_void)
        => blocking, Work::Copy { from: pixels(image, origin, size), to: host_pixels(image, ptr, size, [row, slice]) };
    clEnqueueWriteImage(image: cl_mem, blocking: cl_bool, origin: Sizes, size: Sizes, row: usize, slice: usize, ptr: *const c_void)
        => blocking, Work::Copy { from: host_pixels(image, ptr, size, [row, slice]), to: pixels(image, origin, size) };
    clEnqueueCopyImage(from: cl_mem, to: cl_mem, from_origin: Sizes, to_origin: Sizes, size: Sizes)
        => CL_FALSE, Work::Copy { from: pixels(from, from_origin, size), to: pixels(to, to_origin, size) };
    clEnqueueFillImage(image: cl_mem, colour: *const c_void, origin: Sizes, size: Sizes)
        => CL_FALSE, filled(pixels(image, origin, size), colour, size_of::<f32>());
    clEnqueueCopyImageToBuffer(image: cl_mem, buffer: cl_mem, origin: Sizes, size: Sizes, offset: usize)
        => CL_FALSE, Work::Copy { from: pixels(image, origin, size), to: packed(buffer, offset, image, size) };
    clEnqueueCopyBufferToImage(buffer: cl_mem, image: cl_mem, offset: usize, origin: Sizes, size: Sizes)
        => CL_FALSE, Work::Copy { from: packed(buffer, offset, image, size), to: pixels(image, origin, size) };

    clEnqueueSVMMemcpy(blocking: cl_bool, to: *mut c_void, from: *const c_void, size: usize)
        => blocking, Work::Copy { from: host(from, size), to: host(to, size) };
    clEnqueueSVMMemFill(start: *mut c_void, pattern: *const c_void, pattern_size: usize, size: usize)
        => CL_FALSE, filled(host(start, size), pattern, pattern_size);
    clEnqueueSVMMigrateMem(parts: cl_uint, pointers: *const *const c_void, sizes: Sizes, flags: cl_mem_migration_flags)
        => CL_FALSE, Work::Migrate(&svm_parts(pointers, sizes, parts));
    clEnqueueMigrateMemObjects(length: cl_uint, list: *const cl_mem, flags: cl_mem_migration_flags)
        => CL_FALSE, Work::Migrate(&objects(list, length));
    clEnqueueAcquireGLObjects(length: cl_uint, list: *const cl_mem) => CL_FALSE, Work::Migrate(&objects(list, length));
    clEnqueueReleaseGLObjects(length: cl_uint, list: *const cl_mem) => CL_FALSE, Work::Migrate(&objects(list, length));
}
