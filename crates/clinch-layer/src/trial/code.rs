//! What the trial process builds a kernel's program from.

use std::env;
use std::ptr::null_mut;

use clinch_model::judge::Signature;
use clinch_model::kernel_source::has_variables;
use clinch_model::trial::Code;
use clinch_sys::*;

use super::copies::zeros;
use crate::cl::driver::{DRIVER, devices_of, query, query_bytes};

/// A string without the zero that ends it.
fn text(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.truncate(bytes.iter().position(|&byte| byte == 0).unwrap_or(bytes.len()));
    bytes
}

fn words(bytes: Vec<u8>) -> Vec<usize> {
    bytes.as_chunks().0.iter().copied().map(usize::from_ne_bytes).collect()
}

/// Whether a build may read files, which may have changed since.
fn has_headers(source: &[u8], options: &[u8]) -> bool {
    let has = |text: &[u8], word: &str| String::from_utf8_lossy(text).contains(word);
    has(source, "include") || has(source, "import") || has(options, "include") || has(options, "-imacros")
}

/// Adds what a trial needs to the signature of a new kernel. Intel's driver tells nothing of a program that the host has
/// released, so this cannot wait for the launch. `given_options` include those of the programs that it was linked from.
///
/// # Safety
/// `program` is alive.
pub unsafe fn remember(signature: &mut Signature, program: usize, given_options: &str) {
    // SAFETY: the program is alive, and keeps its devices alive.
    unsafe {
        let source = text(query_bytes!(clGetProgramInfo(program), CL_PROGRAM_SOURCE));
        let is_later_language = ["-cl-std=cl2", "-cl-std=cl3", "-cl-std=clc++"]
            .iter()
            .any(|it| given_options.to_lowercase().contains(it));
        signature.has_variables =
            has_variables(&String::from_utf8_lossy(&source)) || (source.is_empty() && is_later_language);
        for device in devices_of(program) {
            let options =
                text(query_bytes!(clGetProgramBuildInfo(program, device), CL_PROGRAM_BUILD_OPTIONS));
            // Some drivers count constants too, and some nothing, so their word is taken only where the text is not all.
            let size: Option<usize> =
                query!(clGetProgramBuildInfo(program, device), CL_PROGRAM_BUILD_GLOBAL_VARIABLE_TOTAL_SIZE);
            signature.has_variables |=
                size > Some(0) && (source.is_empty() || is_later_language || has_headers(&source, &options));
            let bytes =
                if source.is_empty() { binary(program, device).unwrap_or_default() } else { source.clone() };
            let directory = env::current_dir().unwrap_or_default().into();
            signature.code.push((device, Code { bytes, is_binary: source.is_empty(), options, directory }));
        }
    }
}

/// The best first. The source finds the driver's cache, where a binary may take long to make.
///
/// # Safety
/// `kernel` and `device` are alive for as long as the result is used.
pub unsafe fn ways_to_build(
    kernel: usize,
    device: usize,
    signature: &Signature,
) -> impl Iterator<Item = Code> {
    let known = signature
        .code
        .iter()
        .find(|(other, _)| *other == device)
        .or(signature.code.first())
        .map(|(_, code)| code);
    let needs_binary = known.is_some_and(|code| !code.is_binary && has_headers(&code.bytes, &code.options));
    let way = move |wants_binary: bool| {
        let known = known?;
        // SAFETY: the objects are alive, and the kernel keeps its program alive.
        let fresh = || unsafe { binary(query!(clGetKernelInfo(kernel), CL_KERNEL_PROGRAM)?, device) };
        match (wants_binary, known.is_binary) {
            (false, _) => Some(known.clone()),
            (true, false) => Some(Code { bytes: fresh()?, is_binary: true, ..known.clone() }),
            (true, true) => None,
        }
    };
    [needs_binary, !needs_binary].into_iter().filter_map(way).filter(|code| !code.bytes.is_empty())
}

/// # Safety
/// `program` and `device` are alive.
unsafe fn binary(program: usize, device: usize) -> Option<Vec<u8>> {
    // SAFETY: the program is alive, and each binary gets the room that the driver has asked for.
    unsafe {
        let devices = devices_of(program);
        let sizes = words(query_bytes!(clGetProgramInfo(program), CL_PROGRAM_BINARY_SIZES));
        let mut binaries = sizes.into_iter().map(zeros).collect::<Option<Vec<_>>>()?;
        let mut places: Vec<_> = binaries.iter_mut().map(|binary| binary.as_mut_ptr()).collect();
        let status = DRIVER.clGetProgramInfo(
            program as _,
            CL_PROGRAM_BINARIES,
            size_of_val(&*places),
            places.as_mut_ptr().cast(),
            null_mut(),
        );
        let index = devices.iter().position(|&other| other == device).unwrap_or(0);
        binaries.into_iter().nth(index).filter(|_| status == CL_SUCCESS)
    }
}
