//! Builds. The checker adds an option to each, to learn of the kernels' parameters, and hides that it did.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Mutex;

use clinch_sys::*;

use super::callbacks::{Notify, building};
use super::{NEXT, with};
use crate::call;
use crate::cl::arrays::words;
use crate::cl::driver::{answer, devices_of, query, query_bytes, query_text};
use crate::cl::stand_in;

/// Most drivers say which parameters are `const` only if this is among the build options.
const ARGUMENT_INFO: &str = " -cl-kernel-arg-info";

pub fn install(table: &mut Table) {
    stand_in!(table: clBuildProgram clCompileProgram clLinkProgram clGetProgramBuildInfo clGetKernelArgInfo);
}

/// With that option, the compiler of this vendor cannot build a kernel that has no parameters.
const NVIDIA: cl_uint = 0x10de;

/// What a call does, as far as that decides whether a failure can be undone.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    Build,
    /// A link is still to come, which may fail in its place.
    Compile,
    /// Either of them, with a callback that would hear of a failure at once.
    WithCallback,
}

/// Whether the added option may be why a build gave `status`. It is not where the compiler names a mistake in the source.
///
/// # Safety
/// `program` is the one that was built.
unsafe fn may_be_to_blame(program: cl_program, status: cl_int) -> bool {
    // SAFETY: with this status the program is valid, and it keeps its devices alive.
    let has_mistake = || unsafe {
        let log = |device| query_text!(clGetProgramBuildInfo(program, device), CL_PROGRAM_BUILD_LOG);
        devices_of(program as usize).into_iter().any(|device| log(device).contains("error:"))
    };
    match status {
        CL_BUILD_PROGRAM_FAILURE | CL_COMPILE_PROGRAM_FAILURE => !has_mistake(),
        _ => matches!(status, CL_INVALID_BUILD_OPTIONS | CL_INVALID_COMPILER_OPTIONS),
    }
}

/// Has `build` run with [`ARGUMENT_INFO`] added to the program's options, and again without if it fails for that.
///
/// # Safety
/// `program` and `options` are the program's arguments.
unsafe fn with_added_option(
    program: cl_program,
    options: *const c_char,
    step: Step,
    build: impl Fn(*const c_char) -> cl_int,
) -> cl_int {
    // SAFETY: the options are null or a C string.
    let own = if options.is_null() { c"" } else { unsafe { CStr::from_ptr(options) } };
    let note = |has_added_option| {
        with(|judge| {
            judge.program(program as usize).map(|it| {
                (it.has_added_option, it.has_no_options) = (has_added_option, options.is_null());
                it.build = call::number();
                (it.signatures, it.options) = (Default::default(), own.to_string_lossy().into());
            })
        })
    };
    // SAFETY: the program keeps its devices alive.
    let is_risky = step != Step::Build
        && unsafe {
            devices_of(program as usize)
                .into_iter()
                .any(|device| query!(clGetDeviceInfo(device), CL_DEVICE_VENDOR_ID) == Some(NVIDIA))
        };
    let more = CString::new([own.to_bytes(), ARGUMENT_INFO.as_bytes()].concat()).ok();
    if let Some(more) = more.filter(|_| !is_risky && !own.to_string_lossy().contains(ARGUMENT_INFO.trim()))
        && note(true).flatten().is_some()
    {
        let status = build(more.as_ptr());
        // SAFETY: this is the program that was built.
        if step == Step::WithCallback || !unsafe { may_be_to_blame(program, status) } {
            return status;
        }
    }
    note(false);
    build(options)
}

unsafe extern "system" fn clBuildProgram(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    notify: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or stand for them.
    building(notify, data, |notify, data| unsafe {
        with_added_option(program, options, notify.map_or(Step::Build, |_| Step::WithCallback), |options| {
            NEXT.clBuildProgram(program, count, devices, options, notify, data)
        })
    })
}

unsafe extern "system" fn clCompileProgram(
    program: cl_program,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    header_count: cl_uint,
    headers: *const cl_program,
    names: *const *const c_char,
    notify: Option<Notify>,
    data: *mut c_void,
) -> cl_int {
    // SAFETY: the arguments are the program's, or stand for them.
    building(notify, data, |notify, data| unsafe {
        with_added_option(program, options, notify.map_or(Step::Compile, |_| Step::WithCallback), |options| {
            NEXT.clCompileProgram(
                program,
                count,
                devices,
                options,
                header_count,
                headers,
                names,
                notify,
                data,
            )
        })
    })
}

unsafe extern "system" fn clLinkProgram(
    context: cl_context,
    count: cl_uint,
    devices: *const cl_device_id,
    options: *const c_char,
    input_count: cl_uint,
    inputs: *const cl_program,
    notify: Option<Notify>,
    data: *mut c_void,
    status: *mut cl_int,
) -> cl_program {
    let mut linked = std::ptr::null_mut();
    // SAFETY: the arguments are the program's, or stand for them, and `status` is never null.
    building(notify, data, |notify, data| unsafe {
        linked =
            NEXT.clLinkProgram(context, count, devices, options, input_count, inputs, notify, data, status);
        *status
    });
    if !linked.is_null() {
        // SAFETY: the array is the program's.
        let inputs = unsafe { words(inputs, input_count) };
        with(|judge| {
            let has_added_option = inputs.iter().all(|&input| {
                judge.program(input).is_some_and(|it| it.has_added_option && !it.has_no_options)
            });
            judge.program_linked(linked as usize, call::origin(), has_added_option);
            let options: Vec<_> =
                inputs.iter().filter_map(|&input| Some(judge.program(input)?.options.clone())).collect();
            judge.program(linked as usize).into_iter().for_each(|it| it.options = options.join(" "));
        });
    }
    linked
}

/// Hides the option that the checker added.
unsafe extern "system" fn clGetProgramBuildInfo(
    program: cl_program,
    device: cl_device_id,
    name: cl_program_build_info,
    size: usize,
    value: *mut c_void,
    used: *mut usize,
) -> cl_int {
    let has_added_option =
        || with(|judge| judge.program(program as usize).is_some_and(|it| it.has_added_option)) == Some(true);
    // SAFETY: the arguments are the program's, and no more is written than it has room for.
    unsafe {
        let is_affected = name == CL_PROGRAM_BUILD_OPTIONS && has_added_option();
        let options =
            if is_affected { query_bytes!(clGetProgramBuildInfo(program, device), name) } else { Vec::new() };
        let options = options.strip_suffix(b"\0").unwrap_or(&options);
        // A driver may put options of its own after it.
        let added = ARGUMENT_INFO.trim().as_bytes();
        let Some(start) = options.windows(added.len()).rposition(|word| word == added) else {
            return NEXT.clGetProgramBuildInfo(program, device, name, size, value, used);
        };
        let (before, after) = (&options[..start], options[start + added.len()..].trim_ascii_end());
        let before = before.strip_suffix(b" ").unwrap_or(before);
        let after = if before.is_empty() { after.trim_ascii_start() } else { after };
        answer(&[before, after, b"\0"].concat(), size, value, used)
    }
}

/// Answers as the driver would have without the option that the checker added.
unsafe extern "system" fn clGetKernelArgInfo(
    kernel: cl_kernel,
    index: cl_uint,
    name: cl_kernel_arg_info,
    size: usize,
    value: *mut c_void,
    used: *mut usize,
) -> cl_int {
    // SAFETY: the arguments are the program's, and its kernel's program is live.
    unsafe {
        let ask = |size, value, used| NEXT.clGetKernelArgInfo(kernel, index, name, size, value, used);
        let program: usize = query!(clGetKernelInfo(kernel), CL_KERNEL_PROGRAM).unwrap_or(0);
        let has_added_option =
            with(|judge| judge.program(program).filter(|it| it.has_added_option).map(|it| it.has_no_options))
                .flatten();
        let is_hidden = has_added_option.is_some_and(|has_no_options| {
            ask(0, ptr::null_mut(), &mut 0) == CL_SUCCESS
                && withholds(program as cl_program, has_no_options, name)
        });
        if is_hidden { CL_KERNEL_ARG_INFO_NOT_AVAILABLE } else { ask(size, value, used) }
    }
}

/// Whether the driver of `program` withholds the fact `name` when it is not asked to keep it. Drivers differ, and
/// some keep it if they get no options at all, so a small program is built once to find out.
unsafe fn withholds(program: cl_program, has_no_options: bool, name: cl_kernel_arg_info) -> bool {
    const FACTS: std::ops::RangeInclusive<cl_uint> = CL_KERNEL_ARG_ADDRESS_QUALIFIER..=CL_KERNEL_ARG_NAME;
    static WITHHELD: Mutex<BTreeMap<(usize, bool), Vec<cl_uint>>> = Mutex::new(BTreeMap::new());
    // SAFETY: the program is live, and the objects that are made here are released here.
    unsafe {
        let Some(&device) = devices_of(program as usize).first() else { return false };
        if let Some(withheld) =
            WITHHELD.lock().ok().and_then(|all| all.get(&(device, has_no_options)).cloned())
        {
            return withheld.contains(&name);
        }
        let context: usize = query!(clGetProgramInfo(program), CL_PROGRAM_CONTEXT).unwrap_or(0);
        let source = c"kernel void k(global int *a) { *a = 0; }".as_ptr();
        let probe = NEXT.clCreateProgramWithSource(context as _, 1, &source, ptr::null(), &mut 0);
        if probe.is_null() {
            return false;
        }
        let options = if has_no_options { ptr::null() } else { c"-DCLINCH".as_ptr() };
        NEXT.clBuildProgram(probe, 1, &(device as cl_device_id), options, None, ptr::null_mut());
        let kernel = NEXT.clCreateKernel(probe, c"k".as_ptr(), &mut 0);
        let is_withheld = |&fact: &cl_uint| {
            NEXT.clGetKernelArgInfo(kernel, 0, fact, 0, ptr::null_mut(), &mut 0)
                == CL_KERNEL_ARG_INFO_NOT_AVAILABLE
        };
        let withheld: Vec<_> = FACTS.filter(|fact| !kernel.is_null() && is_withheld(fact)).collect();
        if !kernel.is_null() {
            NEXT.clReleaseKernel(kernel);
        }
        NEXT.clReleaseProgram(probe);
        let answer = withheld.contains(&name);
        WITHHELD
            .lock()
            .into_iter()
            .for_each(|mut all| drop(all.insert((device, has_no_options), withheld.clone())));
        answer
    }
}
