//! The making of kernels, and the setting of their arguments.

use clinch_model::command::Setting;
use clinch_sys::*;

use super::arrays::words;
use super::driver::DRIVER;
use super::{mode, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clCreateKernel clCreateKernelsInProgram clCloneKernel);
    stand_in!(table: clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo);
}

/// # Safety
/// `kernel` is null or new, and `original` is alive.
unsafe fn created(kernel: cl_kernel, original: Option<cl_kernel>) -> cl_kernel {
    if !kernel.is_null() {
        // SAFETY: both kernels are alive.
        unsafe { mode().kernel_created(kernel, original) };
    }
    kernel
}

unsafe extern "system" fn clCreateKernel(
    program: cl_program,
    name: *const c_char,
    status: *mut cl_int,
) -> cl_kernel {
    // SAFETY: the arguments are the program's.
    unsafe { created(DRIVER.clCreateKernel(program, name, status), None) }
}

unsafe extern "system" fn clCloneKernel(original: cl_kernel, status: *mut cl_int) -> cl_kernel {
    // SAFETY: the arguments are the program's.
    unsafe { created(DRIVER.clCloneKernel(original, status), Some(original)) }
}

unsafe extern "system" fn clCreateKernelsInProgram(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> cl_int {
    let mut own_count = 0;
    let count = if count.is_null() { &raw mut own_count } else { count };
    // SAFETY: the arguments are the program's. After a success, `kernels` is null or holds `count` new kernels.
    unsafe {
        let status = DRIVER.clCreateKernelsInProgram(program, room, kernels, count);
        for &kernel in words(kernels, if status == CL_SUCCESS { room.min(*count) } else { 0 }) {
            created(kernel as cl_kernel, None);
        }
        status
    }
}

unsafe extern "system" fn clSetKernelArg(
    kernel: cl_kernel,
    index: cl_uint,
    size: usize,
    value: *const c_void,
) -> cl_int {
    let setting = Setting::Bytes { index: index as usize, address: value as usize, size };
    // SAFETY: the arguments are the program's.
    unsafe { mode().set(kernel, setting, &mut || DRIVER.clSetKernelArg(kernel, index, size, value)) }
}

unsafe extern "system" fn clSetKernelArgSVMPointer(
    kernel: cl_kernel,
    index: cl_uint,
    pointer: *const c_void,
) -> cl_int {
    let setting = Setting::Pointer { index: index as usize, address: pointer as usize };
    // SAFETY: the arguments are the program's.
    unsafe { mode().set(kernel, setting, &mut || DRIVER.clSetKernelArgSVMPointer(kernel, index, pointer)) }
}

unsafe extern "system" fn clSetKernelExecInfo(
    kernel: cl_kernel,
    name: cl_kernel_exec_info,
    size: usize,
    value: *const c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, and the value is read only once the driver has accepted it for its name.
    unsafe {
        let status = DRIVER.clSetKernelExecInfo(kernel, name, size, value);
        let is_on = || !value.is_null() && value.cast::<cl_bool>().read_unaligned() != CL_FALSE;
        let setting = match name {
            _ if status != CL_SUCCESS => return status,
            CL_KERNEL_EXEC_INFO_SVM_PTRS => {
                Setting::IndirectPointers(words(value, size / size_of::<usize>()))
            }
            CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => Setting::AnyHostMemory(is_on()),
            _ => Setting::Unknown(None),
        };
        mode().set(kernel, setting, &mut || status)
    }
}
