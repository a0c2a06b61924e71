//! Platforms, devices and what they can do.

use super::{Answer, Api, Handle, Quirks};
use crate::{DeviceKind, Result};
use clinch_sys::*;
use std::ptr;

#[derive(Clone, Copy)]
pub(crate) struct DeviceId {
    pub(super) api: Api,
    pub(crate) raw: Handle,
}

pub(crate) struct DeviceInfo {
    pub(crate) platform: Handle,
    pub(crate) name: String,
    pub(crate) vendor: String,
    /// Its number from 1 among the devices of its platform that have its name, if there are several.
    pub(crate) twin: Option<usize>,
    pub(crate) platform_name: String,
    pub(crate) platform_version: String,
    pub(crate) version: String,
    pub(crate) driver_version: String,
    pub(crate) extensions: String,
    pub(crate) kind: DeviceKind,
    pub(crate) available: bool,
    pub(crate) compute_units: u32,
    pub(super) address_bits: u32,
    pub(crate) memory: u64,
    pub(crate) largest_allocation: u64,
    pub(crate) local_memory: u64,
    pub(crate) largest_group: [usize; 3],
    pub(crate) most_group_items: usize,
    pub(crate) alignment: usize,
    pub(crate) shares_host_memory: bool,
    pub(crate) images: bool,
    pub(crate) largest_image_2d: [usize; 3],
    pub(crate) largest_image_3d: [usize; 3],
    pub(crate) most_image_layers: usize,
    pub(crate) quirks: Quirks,
}

/// The numbers in a text like `OpenCL 3.0 CUDA`. One that has none is taken for the oldest version that is enough.
pub(crate) fn opencl_version(text: &str) -> (u32, u32) {
    let numbers = text.split_whitespace().nth(1).and_then(|numbers| numbers.split_once('.'));
    numbers.and_then(|(major, minor)| major.parse().ok().zip(minor.parse().ok())).unwrap_or((1, 2))
}

/// Calls a `clGet*IDs` function twice: for the count, then for the handles.
fn handles(ask: impl Fn(cl_uint, *mut *mut c_void, *mut cl_uint) -> Result<()>) -> Result<Vec<Handle>> {
    let mut count = 0;
    let mut found = Vec::new();
    match ask(0, ptr::null_mut(), &mut count) {
        Err(crate::Error::Driver { code: CL_PLATFORM_NOT_FOUND_KHR | CL_DEVICE_NOT_FOUND, .. }) => {}
        Err(error) => return Err(error),
        Ok(()) if count == 0 => {}
        Ok(()) => {
            found.resize(count as usize, ptr::null_mut());
            ask(count, found.as_mut_ptr(), ptr::null_mut())?;
        }
    }
    Ok(found.into_iter().map(Handle).collect())
}

impl DeviceId {
    /// The devices of each platform, or why that platform could not list them.
    pub(crate) fn by_platform(api: Api) -> Result<Vec<Result<Vec<Self>>>> {
        // SAFETY: `handles` passes room for `room` handles.
        let platforms =
            handles(|room, list, count| unsafe { call!(api, clGetPlatformIDs(room, list, count)) })?;
        Ok(platforms.into_iter().map(|platform| Self::of_platform(api, platform)).collect())
    }

    fn of_platform(api: Api, platform: Handle) -> Result<Vec<Self>> {
        // SAFETY: `handles` passes room for `room` handles, and the platform is one that the driver gave.
        let found = handles(|room, list, count| unsafe {
            call!(api, clGetDeviceIDs(platform.0, CL_DEVICE_TYPE_ALL, room, list, count))
        })?;
        Ok(found.into_iter().map(|raw| Self { api, raw }).collect())
    }

    /// The bytes of the answer to any query.
    pub(crate) fn ask(self, name: cl_device_info) -> Result<Vec<u8>> {
        Ok(query!(self.api, clGetDeviceInfo(self.raw.0, name))?.0)
    }

    fn twin(self, platform: Handle, name: &str) -> Result<Option<usize>> {
        let mut twins = Vec::new();
        for other in Self::of_platform(self.api, platform)? {
            if other.raw == self.raw || Answer(other.ask(CL_DEVICE_NAME)?).text() == name {
                twins.push(other.raw);
            }
        }
        Ok(twins.iter().position(|raw| *raw == self.raw).filter(|_| twins.len() > 1).map(|index| index + 1))
    }

    /// # Safety
    /// `raw` must be a device of `api` that outlives every use of the result.
    pub(crate) unsafe fn adopt(api: Api, raw: cl_device_id) -> Self {
        Self { api, raw: Handle(raw) }
    }

    pub(crate) fn describe(self) -> Result<DeviceInfo> {
        let ask = |name| query!(self.api, clGetDeviceInfo(self.raw.0, name));
        let flag = |name| ask(name).map(|answer| answer.value::<cl_bool>() != 0);
        let size = |name| ask(name).map(|answer| answer.value::<usize>());
        let platform = Handle(ptr::with_exposed_provenance_mut(size(CL_DEVICE_PLATFORM)?));
        let ask_platform = |name| query!(self.api, clGetPlatformInfo(platform.0, name));
        let kind = match ask(CL_DEVICE_TYPE)?.value::<cl_device_type>() {
            bits if bits & CL_DEVICE_TYPE_CPU != 0 => DeviceKind::Cpu,
            bits if bits & CL_DEVICE_TYPE_GPU != 0 => DeviceKind::Gpu,
            _ => DeviceKind::Accelerator,
        };
        let (name, version) = (ask(CL_DEVICE_NAME)?.text(), ask(CL_DEVICE_VERSION)?.text());
        let info = DeviceInfo {
            platform,
            twin: self.twin(platform, &name)?,
            name,
            vendor: ask(CL_DEVICE_VENDOR)?.text(),
            platform_name: ask_platform(CL_PLATFORM_NAME)?.text(),
            platform_version: ask_platform(CL_PLATFORM_VERSION)?.text(),
            driver_version: ask(CL_DRIVER_VERSION)?.text(),
            extensions: ask(CL_DEVICE_EXTENSIONS)?.text(),
            kind,
            available: flag(CL_DEVICE_AVAILABLE)?,
            compute_units: ask(CL_DEVICE_MAX_COMPUTE_UNITS)?.value(),
            address_bits: ask(CL_DEVICE_ADDRESS_BITS)?.value(),
            memory: ask(CL_DEVICE_GLOBAL_MEM_SIZE)?.value(),
            largest_allocation: ask(CL_DEVICE_MAX_MEM_ALLOC_SIZE)?.value(),
            local_memory: ask(CL_DEVICE_LOCAL_MEM_SIZE)?.value(),
            largest_group: ask(CL_DEVICE_MAX_WORK_ITEM_SIZES)?.value(),
            most_group_items: size(CL_DEVICE_MAX_WORK_GROUP_SIZE)?,
            alignment: (ask(CL_DEVICE_MEM_BASE_ADDR_ALIGN)?.value::<cl_uint>() as usize / 8).max(1),
            shares_host_memory: kind == DeviceKind::Cpu || flag(CL_DEVICE_HOST_UNIFIED_MEMORY)?,
            images: flag(CL_DEVICE_IMAGE_SUPPORT)?,
            largest_image_2d: [size(CL_DEVICE_IMAGE2D_MAX_WIDTH)?, size(CL_DEVICE_IMAGE2D_MAX_HEIGHT)?, 1],
            largest_image_3d: [
                size(CL_DEVICE_IMAGE3D_MAX_WIDTH)?,
                size(CL_DEVICE_IMAGE3D_MAX_HEIGHT)?,
                size(CL_DEVICE_IMAGE3D_MAX_DEPTH)?,
            ],
            // A device from before OpenCL 1.2 does not know this query, and is left out later.
            most_image_layers: if opencl_version(&version) < (1, 2) {
                0
            } else {
                size(CL_DEVICE_IMAGE_MAX_ARRAY_SIZE)?
            },
            version,
            quirks: Quirks::default(),
        };
        Ok(DeviceInfo { quirks: Quirks::of(&info), ..info })
    }
}
