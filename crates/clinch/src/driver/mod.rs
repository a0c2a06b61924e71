//! Owned OpenCL objects and checked calls. Nothing outside this module calls the driver.

/// Calls a function of the table, which a loader may lack.
macro_rules! raw_call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        match $api.$name {
            Some(function) => $crate::driver::process::enter().map(|_inside| function($($argument),*)),
            None => Err($crate::Error::unsupported(stringify!($name))),
        }
    };
}

/// Calls a function that returns its status.
macro_rules! call {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {
        raw_call!($api, $name($($argument),*)).and_then(|code| $crate::driver::check(stringify!($name), code))
    };
}

/// Calls a function that returns an object and takes the place for its status last.
macro_rules! create {
    ($api:expr, $name:ident($($argument:expr),* $(,)?)) => {{
        let mut code = clinch_sys::CL_SUCCESS;
        raw_call!($api, $name($($argument,)* &mut code))
            .and_then(|made| $crate::driver::check(stringify!($name), code).map(|()| made))
    }};
}

/// Asks a `clGet*Info` function for the bytes of one answer.
macro_rules! query {
    ($api:expr, $name:ident($($argument:expr),*)) => {
        $crate::driver::Answer::fetch(|size, value, size_ret| {
            // SAFETY: the handles are alive, and `fetch` passes room for `size` bytes.
            unsafe { call!($api, $name($($argument,)* size, value, size_ret)) }
        })
    };
}

/// Declares a type that holds one reference to an OpenCL object.
macro_rules! owned {
    ($type:ident, $release:ident) => {
        pub(crate) struct $type {
            api: $crate::driver::Api,
            raw: $crate::driver::Handle,
        }

        impl $type {
            pub(crate) fn raw(&self) -> *mut std::ffi::c_void {
                self.raw.0
            }
        }

        impl Drop for $type {
            fn drop(&mut self) {
                // SAFETY: this value holds one reference. A release that fails leaves nothing to undo.
                let _ = unsafe { call!(self.api, $release(self.raw())) };
            }
        }
    };
}

mod context;
mod device;
mod event;
mod family;
mod image;
mod launch;
mod memory;
mod operation;
mod pieces;
pub(crate) mod process;
mod program;
mod program_copies;
mod queue;
mod quirks;
mod transfer;

pub(crate) use context::Context;
pub(crate) use device::{DeviceId, DeviceInfo, opencl_version};
pub(crate) use event::{Event, Status};
pub(crate) use image::{ImageDescription, ImageFormat, Pixels, Sampler};
pub(crate) use launch::{Instances, Launch, Setting};
pub(crate) use memory::{Charge, Memory};
pub(crate) use operation::{MapMode, Mapped, Operation};
pub(crate) use program::{ArgumentInfo, KernelLimits, Measured, Program, Space};
pub(crate) use queue::Queue;
pub(crate) use quirks::{Quirks, SubBuffers};
pub(crate) use transfer::{Direction, HostSpan, Layout, Shape, Transfer};

use crate::{Error, Result};
use bytemuck::Pod;
use std::{ffi::c_void, ptr};

pub(crate) type Api = &'static clinch_sys::Table;

/// The address of an OpenCL object or of mapped memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Handle(pub(crate) *mut c_void);

// SAFETY: OpenCL objects may be used from any thread; `Instances` locks the one exception, kernel arguments.
unsafe impl Send for Handle {}
// SAFETY: as above.
unsafe impl Sync for Handle {}

#[inline]
fn check(call: &'static str, code: clinch_sys::cl_int) -> Result<()> {
    if code == clinch_sys::CL_SUCCESS { Ok(()) } else { Err(Error::from_status(call, code)) }
}

/// The bytes that an information query returned.
struct Answer(Vec<u8>);

impl Answer {
    fn fetch(ask: impl Fn(usize, *mut c_void, *mut usize) -> Result<()>) -> Result<Self> {
        let mut size = 0;
        ask(0, ptr::null_mut(), &mut size)?;
        let mut bytes = vec![0; size];
        if size > 0 {
            ask(size, bytes.as_mut_ptr().cast(), ptr::null_mut())?;
        }
        Ok(Self(bytes))
    }

    fn list<T: Pod>(self) -> Vec<T> {
        bytemuck::pod_collect_to_vec(&self.0)
    }

    fn value<T: Pod>(self) -> T {
        self.list().first().copied().unwrap_or_else(T::zeroed)
    }

    fn text(self) -> String {
        String::from_utf8_lossy(&self.0).trim_end_matches('\0').trim().to_owned()
    }
}
