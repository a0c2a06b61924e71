//! Spots launches that the driver may refuse.
//!
//! NVIDIA's driver checks a launch only once nothing holds it back, so behind a gate its error would come too
//! late. Such a launch therefore gets no gate, and the driver has the last word.

use clinch_model::command::Grid;
use clinch_sys::*;

use crate::cl::driver::query;

/// All about a launch that decides whether its work-groups fit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Groups {
    device: usize,
    local: Option<[usize; 3]>,
    uniform: bool,
    local_memory: cl_ulong,
}

impl Groups {
    /// `None` if the sizes are malformed.
    ///
    /// # Safety
    /// `kernel` and `device` are alive.
    pub unsafe fn of(kernel: usize, device: usize, Grid { global, local, .. }: Grid) -> Option<Groups> {
        let group = local.unwrap_or([1; 3]);
        (!global.contains(&0) && !group.contains(&0)).then(|| Groups {
            device,
            local,
            uniform: global.iter().zip(group).all(|(global, local)| global % local == 0),
            // SAFETY: both are alive.
            local_memory: unsafe {
                query!(clGetKernelWorkGroupInfo(kernel, device), CL_KERNEL_LOCAL_MEM_SIZE)
            }
            .unwrap_or(0),
        })
    }

    /// Whether they are within every limit that the driver states.
    ///
    /// # Safety
    /// `kernel` and the device are alive.
    pub unsafe fn fit(self, kernel: usize) -> bool {
        let Groups { device, local, uniform, local_memory } = self;
        // SAFETY: both are alive.
        let (most, required, sides, memory): (usize, [usize; 3], Option<[usize; 3]>, Option<cl_ulong>) = unsafe {
            (
                query!(clGetKernelWorkGroupInfo(kernel, device), CL_KERNEL_WORK_GROUP_SIZE).unwrap_or(0),
                query!(clGetKernelWorkGroupInfo(kernel, device), CL_KERNEL_COMPILE_WORK_GROUP_SIZE)
                    .unwrap_or_default(),
                query!(clGetDeviceInfo(device), CL_DEVICE_MAX_WORK_ITEM_SIZES),
                query!(clGetDeviceInfo(device), CL_DEVICE_LOCAL_MEM_SIZE),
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
