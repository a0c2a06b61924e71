//! `clinch devices`.

use std::ffi::CStr;
use std::fmt::Write;
use std::{mem, ptr};

use anyhow::Result;
use clap::builder::styling::Style;
use clinch_sys::*;

use crate::output::{self, printable};

const BOLD: Style = Style::new().bold();

const NO_LOADER: &str = "\
Install a loader and a driver. PoCL is a driver that needs no GPU:
  Debian, Ubuntu:  sudo apt install ocl-icd-libopencl1 pocl-opencl-icd
  Fedora:          sudo dnf install ocl-icd pocl
  Arch:            sudo pacman -S ocl-icd pocl";

const NO_DRIVER: &str = "\
Install your GPU's OpenCL driver, or PoCL, which needs no GPU:
  Debian, Ubuntu:  sudo apt install pocl-opencl-icd
  Fedora:          sudo dnf install pocl
  Arch:            sudo pacman -S pocl
The loader finds drivers by the .icd files in /etc/OpenCL/vendors, or in OCL_ICD_VENDORS if that is set.";

/// Exits with 1 if there is no device.
pub fn run() -> Result<u8> {
    let cl = match load() {
        Ok(cl) => cl,
        Err(error) => return none(&error.to_string(), NO_LOADER),
    };
    let (mut text, mut found) = (format!("Loader: {}\n", loader_path(cl)), 0);
    // SAFETY: `list` passes room for as many as it says.
    for platform in list(|room, ids, count| cl.clGetPlatformIDs.map(|get| unsafe { get(room, ids, count) })) {
        let ask = |name| string(&info(cl.clGetPlatformInfo, platform, name));
        writeln!(text, "\n{BOLD}{}{BOLD:#} ({})", ask(CL_PLATFORM_NAME), ask(CL_PLATFORM_VERSION))?;
        let devices = list(|room, ids, count| {
            // SAFETY: the platform is the loader's, and `list` passes room for as many as it says.
            cl.clGetDeviceIDs.map(|get| unsafe { get(platform, CL_DEVICE_TYPE_ALL, room, ids, count) })
        });
        if devices.is_empty() {
            writeln!(text, "  no device")?;
        }
        found += devices.len();
        text.extend(devices.into_iter().map(|device| describe(cl, device)));
    }
    output::answer(&text)?;
    if found == 0 { none("no driver offers one", NO_DRIVER) } else { Ok(0) }
}

fn none(cause: &str, advice: &str) -> Result<u8> {
    output::error(&format!("there is no OpenCL device: {cause}"));
    output::say(advice);
    Ok(1)
}

fn describe(cl: &Table, device: cl_device_id) -> String {
    let text = |name| string(&info(cl.clGetDeviceInfo, device, name));
    let number = |name| match &info(cl.clGetDeviceInfo, device, name)[..] {
        &[a, b, c, d] => u32::from_ne_bytes([a, b, c, d]).into(),
        bytes => bytes.try_into().map_or(0, u64::from_ne_bytes),
    };
    let kinds = [
        (CL_DEVICE_TYPE_GPU, "GPU"),
        (CL_DEVICE_TYPE_CPU, "CPU"),
        (CL_DEVICE_TYPE_ACCELERATOR, "accelerator"),
    ];
    let kind = kinds
        .iter()
        .find(|(bit, _)| number(CL_DEVICE_TYPE) & bit != 0)
        .map_or("custom device", |kind| kind.1);
    let svm = number(CL_DEVICE_SVM_CAPABILITIES);
    let features = [
        (
            number(CL_DEVICE_QUEUE_ON_HOST_PROPERTIES) & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE,
            "out-of-order queues",
        ),
        (number(CL_DEVICE_IMAGE_SUPPORT), "images"),
        (svm & CL_DEVICE_SVM_COARSE_GRAIN_BUFFER, "coarse-grained SVM"),
        (svm & CL_DEVICE_SVM_FINE_GRAIN_BUFFER, "fine-grained SVM"),
    ];
    let features: Vec<_> = features.iter().filter(|(has, _)| *has != 0).map(|(_, name)| *name).collect();
    format!(
        "  {BOLD}{}{BOLD:#}\n    {kind}, {} compute units, {:.1} GiB\n    {}, driver {}\n{}",
        text(CL_DEVICE_NAME),
        number(CL_DEVICE_MAX_COMPUTE_UNITS),
        number(CL_DEVICE_GLOBAL_MEM_SIZE) as f64 / f64::from(1 << 30),
        text(CL_DEVICE_VERSION),
        text(CL_DRIVER_VERSION),
        if features.is_empty() { String::new() } else { format!("    {}\n", features.join(", ")) },
    )
}

/// Handles, by OpenCL's way of asking first for their number. A failure gives none.
fn list(get: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> Option<cl_int>) -> Vec<*mut c_void> {
    let mut count = 0;
    get(0, ptr::null_mut(), &mut count);
    let mut handles = vec![ptr::null_mut(); count as usize];
    if count == 0 || get(count, handles.as_mut_ptr(), ptr::null_mut()) != Some(CL_SUCCESS) {
        handles.clear();
    }
    handles
}

/// The bytes of a property of a platform or device, or none if it has no such property.
fn info(get: Option<signature::clGetDeviceInfo>, handle: *mut c_void, name: cl_uint) -> Vec<u8> {
    let (Some(get), mut size) = (get, 0) else { return Vec::new() };
    // SAFETY: the handle came from the loader, and the buffer has the size that is passed.
    unsafe {
        get(handle, name, 0, ptr::null_mut(), &mut size);
        let mut value = vec![0; size];
        if get(handle, name, size, value.as_mut_ptr().cast(), ptr::null_mut()) == CL_SUCCESS {
            value
        } else {
            Vec::new()
        }
    }
}

fn string(bytes: &[u8]) -> String {
    printable(String::from_utf8_lossy(bytes).trim_end_matches('\0').trim())
}

fn loader_path(cl: &Table) -> String {
    // SAFETY: the result is plain data, and its name is a C string of the dynamic linker's if the call succeeds.
    unsafe {
        let mut found: libc::Dl_info = mem::zeroed();
        match cl.clGetPlatformIDs.map(|function| libc::dladdr(function as *const c_void, &mut found)) {
            None | Some(0) => "unknown".into(),
            Some(_) => string(CStr::from_ptr(found.dli_fname).to_bytes()),
        }
    }
}
