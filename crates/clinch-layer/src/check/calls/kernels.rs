//! Kernels, their arguments and their launches.

use std::hash::Hasher;
use std::sync::Arc;
use std::time::Duration;

use clinch_model::history::Effect;
use clinch_model::kernel_source::parameter_effects;
use clinch_model::region::Region;
use clinch_sys::*;
use rustc_hash::FxHasher;

use super::enqueue::{Call, commands, enqueue};
use super::{addresses, driver, query, query_text, stand_in};
use crate::check::judge::{Bound, Checker, Grid, Parameter, Passing, Signature, Work};
use crate::check::watch::filter;
use crate::check::with;
use crate::os::{crash, threads};

/// No driver takes an argument this large, so its bytes need not be there.
const LARGEST_ARGUMENT: usize = 1 << 16;
const PAUSE: Duration = Duration::from_micros(200);

pub fn fill(table: &mut Table) {
    stand_in!(table: clCreateKernel clCreateKernelsInProgram clCloneKernel);
    stand_in!(table: clSetKernelArg clSetKernelArgSVMPointer clSetKernelExecInfo);
    stand_in!(table: clEnqueueNDRangeKernel clEnqueueTask);
}

/// What the driver says about a parameter, or else what the source shows.
unsafe fn parameter(kernel: cl_kernel, index: cl_uint, shown: Effect) -> Parameter {
    // SAFETY: the kernel is live.
    let (space, access, qualifiers, type_name) = unsafe {
        (
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_ADDRESS_QUALIFIER),
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_ACCESS_QUALIFIER),
            // A bit field has 64 bits, though `opencl-sys` gives this one 32.
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_TYPE_QUALIFIER).unwrap_or(0u64),
            query_text!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_TYPE_NAME).unwrap_or_default(),
        )
    };
    let passing = match space {
        _ if type_name == b"sampler_t" => Passing::Sampler,
        _ if type_name.starts_with(b"image") => Passing::Memory,
        Some(CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) => Passing::Memory,
        Some(_) => Passing::Value,
        None => Passing::Unknown,
    };
    let only_read = space == Some(CL_KERNEL_ARG_ADDRESS_CONSTANT)
        || (access == Some(CL_KERNEL_ARG_ACCESS_READ_ONLY) && type_name.starts_with(b"image"))
        || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0;
    Parameter { passing, effect: if only_read { Effect::Read } else { shown } }
}

unsafe fn kernel_created(program: cl_program, kernel: cl_kernel) {
    // SAFETY: both handles are live.
    unsafe {
        let name = query_text!(clGetKernelInfo(kernel), CL_KERNEL_FUNCTION_NAME).unwrap_or_default();
        let name = String::from_utf8_lossy(&name).into_owned();
        let known =
            with(|checker| checker.program(program as usize)?.signatures.get(&name).cloned()).flatten();
        let signature = known.unwrap_or_else(|| {
            let count: cl_uint = query!(clGetKernelInfo(kernel), CL_KERNEL_NUM_ARGS).unwrap_or(0);
            let source = query_text!(clGetProgramInfo(program), CL_PROGRAM_SOURCE).unwrap_or_default();
            let options = with(|checker| Some(checker.program(program as usize)?.options.clone())).flatten();
            let shown =
                parameter_effects(&String::from_utf8_lossy(&source), &options.unwrap_or_default(), &name)
                    .filter(|it| it.len() == count as usize);
            let shown = shown.unwrap_or_else(|| vec![Effect::MayWrite; count as usize]);
            let parameters = (0..).zip(shown).map(|(index, shown)| parameter(kernel, index, shown)).collect();
            Arc::new(Signature { name: name.clone(), parameters })
        });
        with(|checker| {
            checker.program(program as usize).map(|it| it.signatures.insert(name, signature.clone()));
            checker.kernel_created(kernel as usize, signature);
        });
    }
}

unsafe extern "system" fn clCreateKernel(
    program: cl_program,
    name: *const c_char,
    status: *mut cl_int,
) -> cl_kernel {
    // SAFETY: the arguments are the program's.
    unsafe {
        let kernel = driver!(clCreateKernel)(program, name, status);
        if !kernel.is_null() {
            kernel_created(program, kernel);
        }
        kernel
    }
}

unsafe extern "system" fn clCreateKernelsInProgram(
    program: cl_program,
    room: cl_uint,
    kernels: *mut cl_kernel,
    count: *mut cl_uint,
) -> cl_int {
    let mut own_count = 0;
    let count = if count.is_null() { &raw mut own_count } else { count };
    // SAFETY: the arguments are the program's, and the driver fills the array.
    unsafe {
        let status = driver!(clCreateKernelsInProgram)(program, room, kernels, count);
        for &kernel in addresses(kernels, if status == CL_SUCCESS { room.min(*count) } else { 0 }) {
            kernel_created(program, kernel as cl_kernel);
        }
        status
    }
}

unsafe extern "system" fn clCloneKernel(source: cl_kernel, status: *mut cl_int) -> cl_kernel {
    // SAFETY: the arguments are the program's.
    let kernel = unsafe { driver!(clCloneKernel)(source, status) };
    if !kernel.is_null() {
        with(|checker| checker.kernel_cloned(source as usize, kernel as usize));
    }
    kernel
}

/// The checker hears first, since a dead handle may crash the driver.
#[inline]
fn setting(kernel: cl_kernel, index: cl_uint, bound: Bound, set: impl FnOnce() -> cl_int) -> cl_int {
    with(|checker| checker.set_argument(kernel as usize, index as usize, bound));
    let status = set();
    if status != CL_SUCCESS {
        with(|checker| {
            checker.forget_argument(kernel as usize, index as usize);
            // Bindings for other languages try one size of number after another.
            if status == CL_INVALID_ARG_SIZE {
                checker.failed_for_now(kernel as usize, Some(index as usize), status);
            }
        });
    }
    status
}

unsafe extern "system" fn clSetKernelArg(
    kernel: cl_kernel,
    index: cl_uint,
    size: usize,
    value: *const c_void,
) -> cl_int {
    let length = if value.is_null() || size > LARGEST_ARGUMENT { 0 } else { size };
    if filter::may_hold(&(value as usize..(value as usize).saturating_add(length))) {
        with(|checker| checker.read_by_call(Region::linear(value as usize, length)));
    }
    let bytes = if length == 0 {
        &[]
    } else {
        // SAFETY: the value has this size. Of a long one only the start is read, in case the size is the mistake.
        unsafe {
            crash::try_argument(value.cast(), length.min(64));
            std::slice::from_raw_parts(value.cast::<u8>(), length.min(64))
        }
    };
    let mut hasher = FxHasher::with_seed(size);
    if threads::program_has_threads() {
        hasher.write(bytes);
    }
    let bound =
        Bound::Bytes { digest: hasher.finish(), word: bytes.try_into().ok().map(usize::from_ne_bytes) };
    // SAFETY: the arguments are the program's.
    setting(kernel, index, bound, || unsafe { driver!(clSetKernelArg)(kernel, index, size, value) })
}

unsafe extern "system" fn clSetKernelArgSVMPointer(
    kernel: cl_kernel,
    index: cl_uint,
    pointer: *const c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's.
    setting(kernel, index, Bound::SvmPointer(pointer as usize), || unsafe {
        driver!(clSetKernelArgSVMPointer)(kernel, index, pointer)
    })
}

unsafe extern "system" fn clSetKernelExecInfo(
    kernel: cl_kernel,
    name: cl_kernel_exec_info,
    size: usize,
    value: *const c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, and the driver has accepted them before they are read.
    unsafe {
        let status = driver!(clSetKernelExecInfo)(kernel, name, size, value);
        match (status, name) {
            (CL_SUCCESS, CL_KERNEL_EXEC_INFO_SVM_PTRS) => {
                let pointers = addresses(value, size / size_of::<usize>());
                with(|checker| checker.set_indirect(kernel as usize, pointers));
            }
            (CL_SUCCESS, CL_KERNEL_EXEC_INFO_SVM_FINE_GRAIN_SYSTEM) if !value.is_null() => {
                let reaches_all = value.cast::<cl_bool>().read_unaligned() != CL_FALSE;
                with(|checker| checker.set_system_svm(kernel as usize, reaches_all));
            }
            _ => {}
        }
        status
    }
}

/// A race on a kernel's arguments shows only if the threads really overlap, which a short pause makes likely.
#[inline]
fn launch(kernel: cl_kernel, grid: Grid) -> Work<'static> {
    if threads::program_has_threads() && with(Checker::launch_should_pause) == Some(true) {
        std::thread::sleep(PAUSE);
    }
    Work::Launch { kernel: kernel as usize, grid }
}

commands! {
    clEnqueueTask(kernel: cl_kernel) => CL_FALSE, launch(kernel, Grid { global: [1; 3], local: [1; 3] });
}

unsafe extern "system" fn clEnqueueNDRangeKernel(
    queue: cl_command_queue,
    kernel: cl_kernel,
    dimensions: cl_uint,
    offset: *const usize,
    global: *const usize,
    local: *const usize,
    count: cl_uint,
    waits: *const cl_event,
    event: *mut cl_event,
) -> cl_int {
    // SAFETY: the arguments are the program's.
    unsafe {
        // A launch with no sizes is as empty as one with a size of 0.
        let mut grid = Grid { global: [usize::from(!global.is_null()); 3], local: [0; 3] };
        for (sizes, given) in [(&mut grid.global, global), (&mut grid.local, local)] {
            let given = addresses(given, if dimensions <= 3 { dimensions } else { 0 });
            sizes.iter_mut().zip(given).for_each(|(size, given)| *size = *given);
        }
        enqueue(Call { queue, blocking: CL_FALSE, count, waits, event }, launch(kernel, grid), |going| {
            driver!(clEnqueueNDRangeKernel)(
                queue,
                kernel,
                dimensions,
                offset,
                global,
                local,
                count,
                going.waits,
                going.event,
            )
        })
    }
}
