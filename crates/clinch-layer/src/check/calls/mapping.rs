//! Maps and unmaps, of objects and of SVM.

use std::ptr;

use clinch_sys::*;

use super::enqueue::{Call, commands, enqueue};
use super::transfers::{bytes, host, host_pixels, pixels};
use super::{driver, stand_in};
use crate::check::judge::{MapIntent, Work};

pub fn fill(table: &mut Table) {
    stand_in!(table: clEnqueueMapBuffer clEnqueueMapImage clEnqueueUnmapMemObject clEnqueueSVMMap clEnqueueSVMUnmap);
}

fn intent(flags: cl_map_flags) -> MapIntent {
    match flags {
        CL_MAP_READ => MapIntent::Read,
        CL_MAP_WRITE_INVALIDATE_REGION => MapIntent::Overwrite,
        _ => MapIntent::Write,
    }
}

commands! {
    clEnqueueUnmapMemObject(object: cl_mem, pointer: *mut c_void)
        => CL_FALSE, Work::Unmap { object: Some(object as usize), pointer: pointer as usize };
    clEnqueueSVMUnmap(pointer: *mut c_void) => CL_FALSE, Work::Unmap { object: None, pointer: pointer as usize };
    clEnqueueSVMMap(blocking: cl_bool, flags: cl_map_flags, start: *mut c_void, size: usize)
        => blocking, Work::Map(host(start, size), intent(flags));
}

unsafe extern "system" fn clEnqueueMapBuffer(
    queue: cl_command_queue,
    buffer: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    offset: usize,
    size: usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
    status: *mut cl_int,
) -> *mut c_void {
    let (call, mut start) = (Call { queue, blocking, count, waits, event }, ptr::null_mut());
    // SAFETY: the arguments are the program's, except that `status` is never null.
    unsafe {
        enqueue(call, Work::Map(bytes(buffer, offset, size), intent(flags)), |going| {
            start = driver!(clEnqueueMapBuffer)(
                queue,
                buffer,
                blocking,
                flags,
                offset,
                size,
                count,
                going.waits,
                going.event,
                status,
            );
            going.mapped = Some(host(start, size));
            *status
        });
    }
    start
}

unsafe extern "system" fn clEnqueueMapImage(
    queue: cl_command_queue,
    image: cl_mem,
    blocking: cl_bool,
    flags: cl_map_flags,
    origin: *const usize,
    size: *const usize,
    row: *mut usize,
    slice: *mut usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
    status: *mut cl_int,
) -> *mut c_void {
    let (call, mut start) = (Call { queue, blocking, count, waits, event }, ptr::null_mut());
    // SAFETY: the arguments are the program's, except that `status` is never null.
    unsafe {
        enqueue(call, Work::Map(pixels(image, origin, size), intent(flags)), |going| {
            let map = driver!(clEnqueueMapImage);
            start = map(
                queue,
                image,
                blocking,
                flags,
                origin,
                size,
                row,
                slice,
                count,
                going.waits,
                going.event,
                status,
            );
            let pitches = [row, slice].map(|pitch| pitch.as_ref().copied().unwrap_or(0));
            going.mapped = Some(host_pixels(image, start, size, pitches));
            *status
        });
    }
    start
}
