//! Memory that the driver allocates and that the program reaches by a pointer.

use clinch_model::command::{PointerKind, UsmKind};
use clinch_sys::*;

use super::driver::{DRIVER, is_one_cpu};
use super::extensions::{by_name, extension};
use super::{Free, NewPointer, mode, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clSVMAlloc clSVMFree);
}

/// The function that stands in for the extension's function of this name.
pub fn find(name: &str) -> Option<usize> {
    by_name!(name: clHostMemAllocINTEL clDeviceMemAllocINTEL clSharedMemAllocINTEL clMemFreeINTEL clMemBlockingFreeINTEL)
}

unsafe extern "system" fn clSVMAlloc(
    context: cl_context,
    flags: cl_svm_mem_flags,
    size: usize,
    alignment: cl_uint,
) -> *mut c_void {
    let kind = match flags & CL_MEM_SVM_FINE_GRAIN_BUFFER {
        0 => PointerKind::CoarseSvm,
        _ => PointerKind::FineSvm { has_atomics: flags & CL_MEM_SVM_ATOMICS != 0 },
    };
    let request = NewPointer { context: context as usize, size, kind, flags };
    // SAFETY: the arguments are the program's, and any size may be asked for.
    unsafe {
        mode().allocate(request, &|size| DRIVER.clSVMAlloc(context, flags, size, alignment) as usize) as _
    }
}

unsafe extern "system" fn clSVMFree(context: cl_context, pointer: *mut c_void) {
    let (context, pointer) = (context as usize, pointer as usize);
    // SAFETY: the arguments are the program's. A mode that puts the call off keeps the context alive meanwhile.
    unsafe {
        let free = move || {
            DRIVER.clSVMFree(context as _, pointer as _);
            CL_SUCCESS
        };
        mode().free(Free { pointer, blocking: false }, Box::new(free));
    }
}

/// Declares the functions that allocate USM, by the parameters that come before the properties.
macro_rules! usm_allocators {
    ($($name:ident($context:ident $(, $device:ident)?) => $kind:ident;)*) => {$(
        unsafe extern "system" fn $name(
            $context: usize, $($device: usize,)? properties: *const cl_ulong, size: usize, alignment: cl_uint, status: *mut cl_int,
        ) -> usize {
            // SAFETY: the arguments are the program's, for the driver's function of this type. Any size may be asked for.
            unsafe {
                let real: unsafe extern "system" fn(usize, $(usm_allocators!(@type $device),)? _, _, _, _) -> usize = extension!($name);
                let kind = PointerKind::Usm { kind: UsmKind::$kind, on_cpu: $context != 0 && is_one_cpu($context) };
                let allocate = |size| real($context, $($device,)? properties, size, alignment, status);
                mode().allocate(NewPointer { context: $context, size, kind, flags: 0 }, &allocate)
            }
        }
    )*};
    (@type $device:ident) => { usize };
}

usm_allocators! {
    clHostMemAllocINTEL(context) => Host;
    clDeviceMemAllocINTEL(context, device) => Device;
    clSharedMemAllocINTEL(context, device) => Shared;
}

unsafe extern "system" fn clMemFreeINTEL(context: usize, pointer: usize) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe { free_usm(context, Free { pointer, blocking: false }) }
}

unsafe extern "system" fn clMemBlockingFreeINTEL(context: usize, pointer: usize) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe { free_usm(context, Free { pointer, blocking: true }) }
}

/// # Safety
/// The program has just called one of the two functions above, with these arguments.
unsafe fn free_usm(context: usize, request: Free) -> cl_int {
    // SAFETY: both functions have this type. A mode that puts the call off keeps the context alive meanwhile.
    unsafe {
        let real: unsafe extern "system" fn(_, _) -> cl_int = extension!(free_usm);
        mode().free(request, Box::new(move || real(context, request.pointer)))
    }
}
