//! The C side, in `baseline/rows.c`.

use crate::measure::Side;
use anyhow::Context;
use std::{
    ffi::{CStr, c_char, c_int, c_void},
    time::Duration,
};

unsafe extern "C" {
    fn c_open(device: *mut c_void);
    fn c_kernels() -> *const c_char;
    fn launches_main(count: c_int, arguments: *const *const c_char) -> c_int;
    fn downloads_main(count: c_int, arguments: *const *const c_char) -> c_int;
    safe fn unit_test_main() -> c_int;
}

// These are called from one thread, after `open`.
unsafe extern "C" {
    pub safe fn c_keep_buffers(count: c_int);
    pub safe fn c_launch(count: c_int, round: c_int) -> f64;
    pub safe fn c_launch_stated(count: c_int, round: c_int) -> f64;
    pub safe fn c_launch_among_buffers(count: c_int, round: c_int) -> f64;
    pub safe fn c_launch_on_threads(threads: c_int, count: c_int, round: c_int) -> f64;
    pub safe fn c_round_trip(count: c_int, round: c_int) -> f64;
    pub safe fn c_trip(len: usize, count: c_int, round: c_int) -> f64;
    pub safe fn c_temporary(count: c_int, round: c_int) -> f64;
    pub safe fn c_upload(count: c_int, round: c_int) -> f64;
    pub safe fn c_download(count: c_int, round: c_int) -> f64;
    pub safe fn c_mirror(count: c_int, round: c_int) -> f64;
    pub safe fn c_frames_pinned(count: c_int, round: c_int) -> f64;
    pub safe fn c_frames_pageable(count: c_int, round: c_int) -> f64;
}

/// Gives C a context of its own on the library's device.
pub fn open(gpu: &clinch::Context) -> anyhow::Result<()> {
    // SAFETY: the device is alive for as long as the process.
    Ok(gpu.lend([], |handles, []| unsafe { c_open(handles.device) })?)
}

/// The OpenCL C that every side runs.
pub fn kernels() -> &'static str {
    // SAFETY: it is a string literal.
    unsafe { CStr::from_ptr(c_kernels()) }.to_str().expect("the kernels are ASCII")
}

/// Runs `baseline/launches.c`, which prints the seconds that it took, and gives its exit status.
pub fn launches(count: usize) -> i32 {
    let count = format!("{count}\0");
    // SAFETY: two arguments, each ending in NUL.
    unsafe { launches_main(2, [c"launches".as_ptr(), count.as_ptr().cast()].as_ptr()) }
}

/// Runs `baseline/downloads.c`, which prints the seconds that it took, and gives its exit status.
pub fn downloads() -> i32 {
    // SAFETY: the array has as many C strings as the count says.
    unsafe { downloads_main(1, [c"downloads".as_ptr()].as_ptr()) }
}

/// Runs `baseline/unit_test.c`, and gives its exit status.
pub fn unit_test() -> i32 {
    unit_test_main()
}

pub fn side<'a>(count: usize, row: impl Fn(c_int, c_int) -> f64 + 'a) -> Side<'a> {
    Box::new(move |round| {
        Duration::try_from_secs_f64(row(count as c_int, round)).ok().context("the result is wrong")
    })
}
