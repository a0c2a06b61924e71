//! OpenCL's functions, as the checker stands in for them. They turn C arguments into plain values for the judge.
//!
//! Each has the contract of the function of its name, and its arguments are the program's. That is what makes it
//! sound to pass them on to the driver, and to read the arrays that the driver would read.

#![allow(non_snake_case)]

mod argument_info;
mod callbacks;
mod enqueue;
mod every;
mod extensions;
mod kernels;
mod mapping;
mod objects;
mod transfers;
mod waits;

use std::ffi::c_void;

use clinch_sys::*;

use crate::os::crash;

/// The function of this name in the table below the checker.
macro_rules! driver {
    ($name:ident) => {
        $crate::check::DRIVER.get().and_then(|table| table.$name).expect("the table below is complete")
    };
}

/// The value that a `clGet*Info` function gives for a name, as an `Option` of the type that is asked for.
macro_rules! query {
    ($function:ident($($subject:expr),+), $name:expr) => {
        $crate::check::calls::plain(|size, value| driver!($function)($($subject,)+ $name, size, value, std::ptr::null_mut()))
    };
}

/// The bytes that a `clGet*Info` function gives for a name, without the final NUL.
macro_rules! query_text {
    ($function:ident($($subject:expr),+), $name:expr) => {
        $crate::check::calls::text(|size, value, needed| driver!($function)($($subject,)+ $name, size, value, needed))
    };
}

/// Puts the functions of these names from the calling module into a table.
macro_rules! stand_in {
    ($table:ident: $($name:ident)*) => {
        $($table.$name = Some($name);)*
    };
}

pub(super) use {driver, query, query_text, stand_in};

pub fn table(next: &Table) -> Table {
    let mut table = *next;
    let modules = [
        argument_info::fill,
        callbacks::fill,
        enqueue::fill,
        extensions::fill,
        kernels::fill,
        mapping::fill,
        objects::fill,
        transfers::fill,
        waits::fill,
    ];
    modules.into_iter().for_each(|fill| fill(&mut table));
    // A trace takes its notes inside, where they are not stepped through.
    every::around(crate::trace::install_calls(&table))
}

pub(super) fn plain<T: Default>(ask: impl FnOnce(usize, *mut c_void) -> cl_int) -> Option<T> {
    let mut value = T::default();
    (ask(size_of::<T>(), (&raw mut value).cast()) == CL_SUCCESS).then_some(value)
}

fn bytes(ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Option<Vec<u8>> {
    let mut size = 0;
    (ask(0, std::ptr::null_mut(), &mut size) == CL_SUCCESS).then_some(())?;
    let mut bytes = vec![0; size];
    (ask(size, bytes.as_mut_ptr().cast(), &mut size) == CL_SUCCESS).then_some(())?;
    Some(bytes)
}

fn text(ask: impl Fn(usize, *mut c_void, *mut usize) -> cl_int) -> Option<Vec<u8>> {
    let mut bytes = bytes(ask)?;
    bytes.pop_if(|last| *last == 0);
    Some(bytes)
}

/// An array of handles or pointers, as addresses. Empty if it is null.
///
/// # Safety
/// `start` is null, or points to `count` words.
unsafe fn addresses<'a, T>(start: *const T, count: impl TryInto<usize>) -> &'a [usize] {
    let count = count.try_into().unwrap_or(0);
    let is_readable = !start.is_null() && start.cast::<usize>().is_aligned();
    if !is_readable || count == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for the array.
    unsafe {
        crash::try_argument(start.cast(), count * size_of::<usize>());
        std::slice::from_raw_parts(start.cast(), count)
    }
}

/// An origin or a region. Zeros if it is null.
///
/// # Safety
/// `start` is null, or points to three sizes.
unsafe fn triple(start: *const usize) -> [usize; 3] {
    // SAFETY: the caller vouches for the array.
    unsafe { addresses(start, 3) }.try_into().unwrap_or_default()
}
