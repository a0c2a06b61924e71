//! Spots launches that the driver may refuse.
//!
//! NVIDIA's driver checks a launch only once nothing holds it back, so behind a gate its error would come too
//! late. A doubtful launch therefore gets no gate, and the driver has the last word.

use clinch_sys::*;

use super::driver::{info, list, real};

/// All about a launch that decides whether its work-groups fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Groups {
    device: usize,
    local: Option<[usize; 3]>,
    uniform: bool,
    local_memory: cl_ulong,
}

/// # Safety
/// `kernel` and `device` are alive.
unsafe fn limit<T: Default>(kernel: cl_kernel, device: usize, name: cl_kernel_work_group_info) -> T {
    let mut value = T::default();
    // SAFETY: the caller's promise, and `value` has the size that is stated.
    unsafe {
        let out = (&raw mut value).cast();
        real!(clGetKernelWorkGroupInfo)(kernel, device as _, name, size_of::<T>(), out, std::ptr::null_mut());
    }
    value
}

impl Groups {
    /// `None` if the sizes are malformed.
    ///
    /// # Safety
    /// `kernel` and `device` are alive, and the rest are the program's arguments.
    pub unsafe fn of(
        kernel: cl_kernel,
        device: usize,
        dimensions: cl_uint,
        global: *const usize,
        local: *const usize,
    ) -> Option<Groups> {
        if !(1..=3).contains(&dimensions) {
            return None;
        }
        // SAFETY: the caller's promise.
        let (global, local) = unsafe { (list(global, dimensions), list(local, dimensions)) };
        if global.is_empty() || global.contains(&0) || local.contains(&0) {
            return None;
        }
        Some(Groups {
            device,
            local: (!local.is_empty()).then(|| [0, 1, 2].map(|axis| local.get(axis).copied().unwrap_or(1))),
            uniform: global.iter().zip(local).all(|(global, local)| global % local == 0),
            // SAFETY: the caller's promise.
            local_memory: unsafe { limit(kernel, device, CL_KERNEL_LOCAL_MEM_SIZE) },
        })
    }

    /// Whether they are within every limit that the driver states.
    ///
    /// # Safety
    /// `kernel` and the device are alive.
    pub unsafe fn fit(self, kernel: cl_kernel) -> bool {
        let Groups { device, local, uniform, local_memory } = self;
        // SAFETY: the caller's promise.
        let (most, required, sides, memory) = unsafe {
            (
                limit::<usize>(kernel, device, CL_KERNEL_WORK_GROUP_SIZE),
                limit::<[usize; 3]>(kernel, device, CL_KERNEL_COMPILE_WORK_GROUP_SIZE),
                info::<[usize; 3]>(real!(clGetDeviceInfo), device, CL_DEVICE_MAX_WORK_ITEM_SIZES),
                info::<cl_ulong>(real!(clGetDeviceInfo), device, CL_DEVICE_LOCAL_MEM_SIZE),
            )
        };
        let small = |local: [usize; 3]| {
            local.into_iter().fold(1, usize::saturating_mul) <= most
                && sides.is_none_or(|sides| local.iter().zip(sides).all(|(&size, side)| size <= side))
        };
        uniform
            && local.is_none_or(small)
            && (required == [0; 3] || local == Some(required))
            && memory.is_none_or(|memory| local_memory <= memory)
    }
}
