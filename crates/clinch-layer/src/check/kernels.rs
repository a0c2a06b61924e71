//! Kernels: what their parameters are, and what the program sets them to.

use std::hash::Hasher;
use std::sync::Arc;

use clinch_model::command::Setting;
use clinch_model::history::Effect;
use clinch_model::judge::{ArgumentValue, Declaration, Parameter, Passing, Signature};
use clinch_model::kernel_source::{parameter_effects, parameter_types, size_of_type};
use clinch_model::region::Region;
use clinch_model::trial::Argument;
use clinch_sys::*;
use rustc_hash::FxHasher;

use super::limits::{ARGUMENT_BYTES, LARGEST_ARGUMENT};
use super::{FILTER, tell, trials, with};
use crate::cl::driver::{query, query_text};
use crate::{call, crash};

/// What the driver says about a parameter, or else what the source has `shown`.
///
/// # Safety
/// `kernel` is alive.
unsafe fn parameter(kernel: usize, index: cl_uint, shown: Effect) -> (Parameter, Declaration) {
    // SAFETY: the kernel is alive.
    let (space, access, qualifiers, type_name) = unsafe {
        (
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_ADDRESS_QUALIFIER),
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_ACCESS_QUALIFIER),
            // A bit field has 64 bits, though `opencl-sys` gives this one 32.
            query!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_TYPE_QUALIFIER).unwrap_or(0u64),
            query_text!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_TYPE_NAME),
        )
    };
    let passing = match space {
        _ if type_name == "sampler_t" => Passing::Sampler,
        _ if type_name.starts_with("image") => Passing::Memory,
        Some(CL_KERNEL_ARG_ADDRESS_GLOBAL | CL_KERNEL_ARG_ADDRESS_CONSTANT) => Passing::Memory,
        Some(_) => Passing::Value,
        None => Passing::Unknown,
    };
    let only_read = space == Some(CL_KERNEL_ARG_ADDRESS_CONSTANT)
        || (access == Some(CL_KERNEL_ARG_ACCESS_READ_ONLY) && type_name.starts_with("image"))
        || qualifiers & u64::from(CL_KERNEL_ARG_TYPE_CONST) != 0;
    let is_volatile = qualifiers & u64::from(CL_KERNEL_ARG_TYPE_VOLATILE) != 0;
    let size = size_of_type(type_name.trim_end_matches(['*', ' ']));
    let element = size.filter(|_| type_name.ends_with('*') && !is_volatile);
    let parameter = Parameter {
        passing,
        effect: if only_read { Effect::Read } else { shown },
        element,
        has_padding: false,
    };
    // SAFETY: the kernel is alive.
    let name = unsafe { query_text!(clGetKernelArgInfo(kernel, index), CL_KERNEL_ARG_NAME) };
    (parameter, Declaration { name, type_name, size, ..Declaration::default() })
}

/// Adds what only the source can show about the types of a kernel's parameters.
fn read_types(signature: &mut Signature, source: &str, options: &str) {
    let is_plain = |(parameter, declared): (&Parameter, &Declaration)| {
        let is_object = declared.type_name.starts_with("image")
            || matches!(parameter.passing, Passing::Sampler | Passing::Unknown);
        is_object || (declared.size.is_some() && !declared.type_name.contains('3'))
    };
    if signature.parameters.iter().zip(&signature.declarations).all(is_plain) {
        return;
    }
    let type_names: Vec<_> = signature.declarations.iter().map(|it| it.type_name.as_str()).collect();
    let all = parameter_types(source, options, &signature.name, &type_names);
    for ((parameter, declared), shown) in
        signature.parameters.iter_mut().zip(&mut signature.declarations).zip(all)
    {
        parameter.has_padding = shown.has_padding && parameter.passing == Passing::Memory;
        (declared.size, declared.is_plain_array, declared.is_always_used) =
            (shown.size, shown.is_plain_array, shown.is_always_used);
    }
}

/// # Safety
/// `kernel` is new.
pub unsafe fn created(kernel: usize) {
    // SAFETY: the kernel is alive, and keeps its program alive.
    unsafe {
        let name = query_text!(clGetKernelInfo(kernel), CL_KERNEL_FUNCTION_NAME);
        let program: usize = query!(clGetKernelInfo(kernel), CL_KERNEL_PROGRAM).unwrap_or(0);
        let known = with(|judge| judge.program(program)?.signatures.get(&name).cloned()).flatten();
        let signature = known.unwrap_or_else(|| {
            let count: cl_uint = query!(clGetKernelInfo(kernel), CL_KERNEL_NUM_ARGS).unwrap_or(0);
            let source = query_text!(clGetProgramInfo(program), CL_PROGRAM_SOURCE);
            let built =
                with(|judge| judge.program(program).map(|it| (it.options.clone(), it.build))).flatten();
            let (options, build) = built.unwrap_or_else(|| (String::new(), call::number()));
            let shown = parameter_effects(&source, &options, &name).filter(|it| it.len() == count as usize);
            let shown = shown.unwrap_or_else(|| vec![Effect::MayWrite; count as usize]);
            let (parameters, declarations) =
                (0..).zip(shown).map(|(index, shown)| parameter(kernel, index, shown)).unzip();
            let mut signature =
                Signature { name: name.clone(), parameters, declarations, build, ..Signature::default() };
            if trials::are_on() {
                crate::trial::code::remember(&mut signature, program, &options);
            }
            read_types(&mut signature, &source, &options);
            Arc::new(signature)
        });
        tell(|judge| {
            judge.program(program).map(|it| it.signatures.insert(name, signature.clone()));
            judge.kernel_created(kernel, signature);
        });
    }
}

/// The judge hears first, since a dead handle may crash the driver.
///
/// # Safety
/// `setting` has the program's arguments.
#[inline]
pub unsafe fn set(kernel: usize, setting: Setting, pass: &mut dyn FnMut() -> cl_int) -> cl_int {
    let (index, value) = match setting {
        // SAFETY: the program says that there are this many bytes.
        Setting::Bytes { index, address, size } => (index, unsafe { read(address, size) }),
        Setting::Pointer { index, address } => (index, ArgumentValue::Pointer(address)),
        other => {
            tell(|judge| judge.kernel_set_up(kernel, other));
            return pass();
        }
    };
    let is_wrong = with(|judge| judge.set_argument(kernel, index, value)) == Some(true);
    let status = pass();
    if status != CL_SUCCESS {
        tell(|judge| judge.argument_refused(kernel, index, value, status));
        return status;
    }
    if let (true, ArgumentValue::Bytes { size, .. }) = (is_wrong, value) {
        tell(|judge| judge.wrong_size_accepted(kernel, index, size));
    }
    if trials::are_on() {
        // SAFETY: the driver has accepted the setting.
        let value = unsafe { whole_value(setting) }.filter(|_| !is_wrong);
        tell(|judge| judge.value_set(kernel, index, value));
    }
    status
}

/// What a trial needs in order to repeat a setting. The judge puts a block in the place of a handle or a pointer.
///
/// # Safety
/// The driver has accepted `setting`.
unsafe fn whole_value(setting: Setting) -> Option<Argument> {
    match setting {
        // An address on the device comes as the handle of its buffer, without its offset.
        Setting::Bytes { .. } if call::name() != "clSetKernelArg" => None,
        Setting::Bytes { address: 0, size, .. } => Some(Argument::Absent(size)),
        Setting::Bytes { address, size, .. } if size <= LARGEST_ARGUMENT => {
            // SAFETY: the driver has read these bytes.
            Some(Argument::Bytes(unsafe { std::slice::from_raw_parts(address as *const u8, size) }.to_vec()))
        }
        Setting::Pointer { .. } => Some(Argument::Absent(size_of::<usize>())),
        _ => None,
    }
}

/// # Safety
/// `address` is 0, or that of `size` bytes.
#[inline]
unsafe fn read(address: usize, size: usize) -> ArgumentValue {
    let length = if address == 0 || size > LARGEST_ARGUMENT { 0 } else { size };
    if FILTER.may_hold(&(address..address.saturating_add(length))) {
        tell(|judge| judge.read_by_call(Region::linear(address, length)));
    }
    let bytes = match length.min(ARGUMENT_BYTES) {
        0 => &[],
        // SAFETY: the value has at least this many bytes.
        length => unsafe {
            crash::try_argument(address as _, length);
            std::slice::from_raw_parts(address as *const u8, length)
        },
    };
    let mut hasher = FxHasher::with_seed(size);
    hasher.write(bytes);
    ArgumentValue::Bytes {
        digest: hasher.finish(),
        word: bytes.try_into().ok().map(usize::from_ne_bytes),
        size,
    }
}
