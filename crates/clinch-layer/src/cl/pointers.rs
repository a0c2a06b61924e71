//! Memory that the driver allocates and that the program reaches by a pointer.

use clinch_model::command::PointerKind;
use clinch_sys::*;

use super::driver::DRIVER;
use super::{Free, NewPointer, mode, stand_in};

pub fn install(table: &mut Table) {
    stand_in!(table: clSVMAlloc clSVMFree);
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
    let request = NewPointer { context: context as usize, size, kind };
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
        mode().free(Free { pointer }, Box::new(free));
    }
}
