//! Extension functions that make objects or commands, and that a loader exports as it does the core ones.
//!
//! A mode that missed them would take a new object for a released one that had its address.

#![allow(non_snake_case)]

use std::ffi::{CStr, c_void};
use std::mem::transmute;

use clinch_sys::{CL_INVALID_OPERATION, Opaque, Table};

use super::loader::route;

/// None has more parameters. All are integers or pointers, so passing on a few too many is harmless.
type Function = unsafe extern "system" fn(usize, usize, usize, usize, usize, usize) -> usize;

macro_rules! exports {
    ($($name:ident $symbol:literal => $refusal:expr;)*) => {
        /// `table`, with these functions as `find` gives them.
        ///
        /// # Safety
        /// Each address is null or that of the function with that name.
        pub unsafe fn resolve(table: Table, find: impl Fn(&CStr) -> *mut c_void) -> Table {
            // SAFETY: by the contract each address is that of its function, and null is `None`.
            unsafe { Table { $($name: transmute::<*mut c_void, Option<Opaque>>(find($symbol)),)* ..table } }
        }

        /// Private copies of the exports: the address of an export may turn out to be the loader's function.
        mod internal {
            use super::*;
            $(pub unsafe extern "system" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: see `Function`. The arguments are the caller's, for this very function.
                route().$name.map_or($refusal as usize, |next| unsafe { transmute::<Opaque, Function>(next)(a, b, c, d, e, f) })
            })*
        }

        $(
            #[unsafe(no_mangle)]
            unsafe extern "system" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: the arguments are the caller's, for this very function.
                unsafe { internal::$name(a, b, c, d, e, f) }
            }
        )*

        /// The layer's function that stands in for the loader's of this name.
        pub fn find(name: &[u8]) -> Option<*mut c_void> {
            [$(($symbol, internal::$name as *mut c_void)),*].into_iter().find(|it| it.0.to_bytes() == name).map(|it| it.1)
        }
    };
}

exports! {
    clCreateEventFromGLsyncKHR c"clCreateEventFromGLsyncKHR" => 0;
    clCreateEventFromEGLSyncKHR c"clCreateEventFromEGLSyncKHR" => 0;
    clCreateFromEGLImageKHR c"clCreateFromEGLImageKHR" => 0;
    clEnqueueAcquireEGLObjectsKHR c"clEnqueueAcquireEGLObjectsKHR" => CL_INVALID_OPERATION;
    clEnqueueReleaseEGLObjectsKHR c"clEnqueueReleaseEGLObjectsKHR" => CL_INVALID_OPERATION;
    clCreateSubDevicesEXT c"clCreateSubDevicesEXT" => CL_INVALID_OPERATION;
}
