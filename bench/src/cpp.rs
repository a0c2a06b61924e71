//! The C++ side, in `cpp.cpp`.

use crate::{measure::Side, plain_c};
use anyhow::{Result, ensure};
use clinch_c as _;
use std::ffi::c_int;

// These are called from one thread, and catch their exceptions.
unsafe extern "C" {
    safe fn cpp_open(share_host_memory: bool) -> bool;
    safe fn cpp_close();
    pub safe fn cpp_launch(count: c_int, round: c_int) -> f64;
    pub safe fn cpp_frames(count: c_int, round: c_int) -> f64;
}

/// The C++ side's own context, which is open for one row.
struct Opened;

impl Drop for Opened {
    fn drop(&mut self) {
        cpp_close();
    }
}

pub fn side(
    share_host_memory: bool,
    count: usize,
    row: extern "C" fn(c_int, c_int) -> f64,
) -> Result<Side<'static>> {
    ensure!(cpp_open(share_host_memory), "the C++ side could not open its context");
    let opened = Opened;
    Ok(plain_c::side(count, move |count, round| {
        let _kept_until_the_row_ends = &opened;
        row(count, round)
    }))
}
