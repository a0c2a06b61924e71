//! The making of kernels, and the setting of their arguments.

use clinch_model::command::{IndirectList, Setting, UsmKind};
use clinch_sys::*;

use super::arrays::words;
use super::driver::DRIVER;
use super::extensions::{by_name, extension};
use super::{device_addresses, mode, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clCreateKernel clCreateKernelsInProgram clCloneKernel);
    stand_in!(table: clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo);
}

/// The function that stands in for the extension's function of this name.
pub fn find(name: &str) -> Option<usize> {
    by_name!(name: clSetKernelArgMemPointerINTEL clSetKernelArgDevicePointerEXT)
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

unsafe extern "system" fn clSetKernelArgMemPointerINTEL(
    kernel: cl_kernel,
    index: cl_uint,
    address: usize,
) -> cl_int {
    // SAFETY: the arguments are the program's, for the driver's function of this type.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _) -> cl_int = extension!(clSetKernelArgMemPointerINTEL);
        mode().set(kernel, Setting::Pointer { index: index as usize, address }, &mut || {
            real(kernel, index, address)
        })
    }
}

/// To the modes, an address on the device is the handle of the buffer that it lies in.
unsafe extern "system" fn clSetKernelArgDevicePointerEXT(
    kernel: cl_kernel,
    index: cl_uint,
    address: cl_ulong,
) -> cl_int {
    // SAFETY: the arguments are the program's, for the driver's function of this type. `buffer` outlives the setting.
    unsafe {
        let real: unsafe extern "system" fn(_, _, _) -> cl_int = extension!(clSetKernelArgDevicePointerEXT);
        let buffer = device_addresses::buffer_at(address as usize);
        let setting = match &buffer {
            Some(buffer) => Setting::Bytes {
                index: index as usize,
                address: &raw const *buffer as usize,
                size: size_of::<usize>(),
            },
            None => Setting::Unknown(Some(index as usize)),
        };
        mode().set(kernel, setting, &mut || real(kernel, index, address))
    }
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
        // Some runtimes pass a C++ `bool` of one byte.
        let is_on = || {
            !value.is_null()
                && std::slice::from_raw_parts(value.cast::<u8>(), size.min(size_of::<cl_bool>()))
                    .iter()
                    .any(|&byte| byte != 0)
        };
        let addresses = || words(value, size / size_of::<usize>());
        let buffers: Vec<_>;
        let setting = match name {
            _ if status != CL_SUCCESS => return status,
            CL_KERNEL_EXEC_INFO_SVM_PTRS => Setting::Indirect(IndirectList::Svm, addresses()),
            CL_KERNEL_EXEC_INFO_USM_PTRS_INTEL => Setting::Indirect(IndirectList::Usm, addresses()),
            CL_KERNEL_EXEC_INFO_DEVICE_PTRS_EXT => {
                buffers =
                    addresses().iter().filter_map(|&address| device_addresses::buffer_at(address)).collect();
                Setting::Indirect(IndirectList::Buffers, &buffers)
            }
            CL_KERNEL_EXEC_INFO_INDIRECT_HOST_ACCESS_INTEL => Setting::AnyUsm(UsmKind::Host, is_on()),
            CL_KERNEL_EXEC_INFO_INDIRECT_DEVICE_ACCESS_INTEL => Setting::AnyUsm(UsmKind::Device, is_on()),
            CL_KERNEL_EXEC_INFO_INDIRECT_SHARED_ACCESS_INTEL => Setting::AnyUsm(UsmKind::Shared, is_on()),
            CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM => Setting::AnyHostMemory(is_on()),
            _ => Setting::Unknown(None),
        };
        mode().set(kernel, setting, &mut || status)
    }
}
