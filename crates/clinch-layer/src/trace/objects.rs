//! Logs what must be known of an object when it is made, so that using it needs no question to the driver.

#![allow(non_snake_case)]

use std::ffi::CStr;

use clinch_model::trace::Entry;
use clinch_sys::*;

use super::calls::is_programs;
use super::{below, content, handles, lock, log, number, state, text};
use crate::{call, guard};

/// Declares functions that make something, and what to do with it if they succeed.
macro_rules! makers {
    ($($name:ident($($parameter:ident: $type:ty),*) => |$made:pat_param| $note:expr;)*) => {
        fn install_makers(table: &mut Table) {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> *mut c_void {
                // SAFETY: the arguments are the program's, and the driver has accepted them.
                unsafe {
                    let made = below!($name)($($parameter),*);
                    if !made.is_null() && is_programs(stringify!($name)) {
                        let $made = made as usize;
                        guard::catch(|| $note);
                    }
                    made
                }
            }
            table.$name = Some($name);)*
        }
    };
}

type Status = *mut cl_int;
type Host = *mut c_void;
type Format = *const cl_image_format;
type Properties = *const cl_mem_properties;

makers! {
    clCreateBuffer(context: cl_context, flags: cl_mem_flags, bytes: usize, host: Host, status: Status)
        => |made| buffer(made, flags, bytes, host);
    clCreateBufferWithProperties(context: cl_context, list: Properties, flags: cl_mem_flags, bytes: usize,
        host: Host, status: Status) => |made| buffer(made, flags, bytes, host);
    clCreateImage(context: cl_context, flags: cl_mem_flags, format: Format, shape: *const cl_image_desc,
        host: Host, status: Status) => |made| image(made);
    clCreateImageWithProperties(context: cl_context, list: Properties, flags: cl_mem_flags, format: Format,
        shape: *const cl_image_desc, host: Host, status: Status) => |made| image(made);
    clCreateImage2D(context: cl_context, flags: cl_mem_flags, format: Format, width: usize, height: usize,
        row: usize, host: Host, status: Status) => |made| image(made);
    clCreateImage3D(context: cl_context, flags: cl_mem_flags, format: Format, width: usize, height: usize,
        depth: usize, row: usize, slice: usize, host: Host, status: Status) => |made| image(made);
    clSVMAlloc(context: cl_context, flags: cl_svm_mem_flags, bytes: usize, alignment: cl_uint)
        => |made| svm(made, bytes);
    clCreateKernel(program: cl_program, name: *const c_char, status: Status) => |made| kernel(made);
    clCloneKernel(original: cl_kernel, status: Status) => |made| kernel(made);
    clCreateUserEvent(context: cl_context, status: Status) => |handle| log::write(&Entry::UserEvent { handle });
    clGetExtensionFunctionAddress(name: *const c_char) => |_| extension(CStr::from_ptr(name));
    clGetExtensionFunctionAddressForPlatform(platform: cl_platform_id, name: *const c_char)
        => |_| extension(CStr::from_ptr(name));
}

pub fn install(table: &mut Table) {
    install_makers(table);
    table.clCreateKernelsInProgram = Some(create_kernels);
    table.clSVMFree = Some(free_svm);
}

fn memory(handle: usize, bytes: usize, pixel: usize) {
    log::write(&Entry::Memory { thread: call::thread(), handle, bytes, pixel });
}

/// # Safety
/// These are the arguments with which the buffer was made.
unsafe fn buffer(handle: usize, flags: cl_mem_flags, bytes: usize, host: Host) {
    memory(handle, bytes, 0);
    if flags & CL_MEM_COPY_HOST_PTR != 0 && !content::is_svm(host as usize) {
        // SAFETY: the driver has just copied these bytes.
        unsafe { content::note(host as usize, bytes) }
    }
}

/// # Safety
/// `handle` is a live image.
unsafe fn image(handle: usize) {
    // SAFETY: the caller's promise.
    let ask = |query, name| unsafe { number(query, handle, name) }.unwrap_or(0);
    memory(
        handle,
        ask(below!(clGetMemObjectInfo), CL_MEM_SIZE),
        ask(below!(clGetImageInfo), CL_IMAGE_ELEMENT_SIZE),
    );
}

fn svm(address: usize, bytes: usize) {
    lock(&state().uploads).svm.insert(address, bytes);
    memory(address, bytes, 0);
}

/// # Safety
/// `handle` is a live kernel.
unsafe fn kernel(handle: usize) {
    // SAFETY: the caller's promise.
    let name = unsafe { text(below!(clGetKernelInfo), handle, CL_KERNEL_FUNCTION_NAME) };
    log::write(&Entry::Kernel { handle, name });
}

fn extension(function: &CStr) {
    let function = function.to_string_lossy().into_owned();
    if function.contains("MemAlloc") {
        content::give_up();
    } else if function.starts_with("clEnqueue") {
        log::write(&Entry::Unseen { function });
    }
}

unsafe extern "system" fn create_kernels(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> cl_int {
    let mut own_count = 0;
    let count = if count.is_null() { &raw mut own_count } else { count };
    // SAFETY: the program's arguments. On success, `kernels` is null or holds `count` new kernels.
    unsafe {
        let status = below!(clCreateKernelsInProgram)(program, room, kernels, count);
        if status == CL_SUCCESS {
            guard::catch(|| handles(room.min(*count), kernels).into_iter().for_each(|made| kernel(made)));
        }
        status
    }
}

unsafe extern "system" fn free_svm(context: cl_context, address: *mut c_void) {
    let handle = address as usize;
    lock(&state().uploads).svm.remove(&handle);
    guard::catch(|| log::write(&Entry::SvmFreed { thread: call::thread(), handle }));
    // SAFETY: the program's arguments.
    unsafe { below!(clSVMFree)(context, address) }
}
