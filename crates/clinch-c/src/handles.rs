//! The handles, one type for each kind of object so that a C compiler can tell them apart.

use crate::{
    registry,
    status::{call, clinch_status},
};

/// An OpenCL device.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_device {
    /// 0 is the null handle.
    pub id: u64,
}

/// An open device. Its other objects keep it open, and releasing the last of them waits for the work in flight.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_context {
    /// 0 is the null handle.
    pub id: u64,
}

/// A compute lane. Kernels on different lanes can run side by side.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_lane {
    /// 0 is the null handle.
    pub id: u64,
}

/// Elements in device memory.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_buffer {
    /// 0 is the null handle.
    pub id: u64,
}

/// A growable vector that both the host and kernels use.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_mirror {
    /// 0 is the null handle.
    pub id: u64,
}

/// Pixels in one to three dimensions.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_image {
    /// 0 is the null handle.
    pub id: u64,
}

/// How a kernel reads between and beyond an image's pixels.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_sampler {
    /// 0 is the null handle.
    pub id: u64,
}

/// Host memory that clinch owns, so that a command can take it along.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_host {
    /// 0 is the null handle.
    pub id: u64,
}

/// The host's access to a range of a buffer or a mirror. Releasing it ends the access.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_guard {
    /// 0 is the null handle.
    pub id: u64,
}

/// A built program.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_program {
    /// 0 is the null handle.
    pub id: u64,
}

/// A kernel with its declaration.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_kernel {
    /// 0 is the null handle.
    pub id: u64,
}

/// The result of a command. Releasing it neither blocks nor cancels anything.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_future {
    /// 0 is the null handle.
    pub id: u64,
}

/// Holds commands back until the program opens it. Releasing it unopened fails them.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct clinch_gate {
    /// 0 is the null handle.
    pub id: u64,
}

/// Releases a handle of any kind, given by its `id`. Commands in flight keep what they need.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_release(id: u64) -> clinch_status {
    call(|| registry::release(id))
}

/// How many handles in the process have not been released, for finding leaks.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_live_handles() -> usize {
    registry::count()
}
