//! Finding devices, and what they are.

use crate::{
    foreign::{c_string, null, optional_text, result},
    handles::clinch_device,
    registry::{self, Kind},
    status::{Failure, Result, call, clinch_status},
};
use clinch::{Device, DeviceKind};
use std::{
    ffi::{CString, c_char},
    mem::MaybeUninit,
    sync::Arc,
};

/// For `clinch_device_text`: its name.
pub const CLINCH_DEVICE_NAME: u32 = 0;
/// The name of its platform.
pub const CLINCH_DEVICE_PLATFORM: u32 = 1;
/// The version of its driver.
pub const CLINCH_DEVICE_DRIVER_VERSION: u32 = 2;
/// The names of its extensions, with spaces between.
pub const CLINCH_DEVICE_EXTENSIONS: u32 = 3;
/// For `clinch_device_number`: 1 for a GPU, and 0 otherwise.
pub const CLINCH_DEVICE_IS_GPU: u32 = 100;
/// The number of its compute units.
pub const CLINCH_DEVICE_COMPUTE_UNITS: u32 = 101;
/// Its global memory, in bytes.
pub const CLINCH_DEVICE_MEMORY: u32 = 102;
/// Its largest buffer, in bytes.
pub const CLINCH_DEVICE_MAX_BUFFER_SIZE: u32 = 103;
/// The local memory of one work group, in bytes.
pub const CLINCH_DEVICE_LOCAL_MEMORY: u32 = 104;
/// A range that is lent starts at a multiple of this many bytes.
pub const CLINCH_DEVICE_ALIGNMENT: u32 = 105;
/// 1 if it works in the host's own memory.
pub const CLINCH_DEVICE_SHARES_HOST_MEMORY: u32 = 106;
/// 1 if it has images.
pub const CLINCH_DEVICE_HAS_IMAGES: u32 = 107;

pub(crate) struct Described {
    pub(crate) device: Device,
    /// In the order of the constants.
    texts: [CString; 4],
}

impl clinch_device {
    pub(crate) fn new(device: Device) -> Self {
        let extensions = device.extensions().collect::<Vec<_>>().join(" ");
        let texts = [device.name(), device.platform(), device.driver_version(), &extensions].map(c_string);
        Self { id: registry::add(Kind::Device, Described { device, texts }) }
    }

    pub(crate) fn get(self) -> Result<Arc<Described>> {
        registry::get(self.id, &[Kind::Device])
    }
}

/// The number of devices with OpenCL 1.2 or later.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_device_count(count: Option<&mut MaybeUninit<usize>>) -> clinch_status {
    call(|| {
        let count = result("count", count)?;
        *count = Device::all()?.len();
        Ok(())
    })
}

/// The device with this index, from 0.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_device_at(
    index: usize,
    device: Option<&mut MaybeUninit<clinch_device>>,
) -> clinch_status {
    call(|| {
        let (device, all) = (result("device", device)?, Device::all()?);
        let missing =
            || Failure::invalid(format!("there is no device {index}; count from 0 to below {}", all.len()));
        *device = clinch_device::new(all.get(index).ok_or_else(missing)?.clone());
        Ok(())
    })
}

/// The best device whose name or platform contains `wanted`, in any letter case. With NULL it is the one that the
/// variable `CLINCH_DEVICE` names, or else the one that is likely to be fastest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_device_find(
    wanted: *const c_char,
    device: Option<&mut MaybeUninit<clinch_device>>,
) -> clinch_status {
    call(|| {
        // SAFETY: `wanted` is null or a text.
        let (device, part) = (result("device", device)?, unsafe { optional_text("wanted", wanted) }?);
        *device = clinch_device::new(if wanted.is_null() { Device::best() } else { Device::find(part) }?);
        Ok(())
    })
}

/// One of a device's texts, which is valid until the handle is released.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_device_text(
    device: clinch_device,
    query: u32,
    text: Option<&mut MaybeUninit<*const c_char>>,
) -> clinch_status {
    call(|| {
        let (text, device) = (text.ok_or_else(|| null("text"))?.write(c"".as_ptr()), device.get()?);
        *text = device
            .texts
            .get(query as usize)
            .ok_or_else(|| Failure::unknown("textual CLINCH_DEVICE_", query))?
            .as_ptr();
        Ok(())
    })
}

/// One of a device's numbers.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_device_number(
    device: clinch_device,
    query: u32,
    number: Option<&mut MaybeUninit<u64>>,
) -> clinch_status {
    call(|| {
        let (number, device) = (result("number", number)?, &device.get()?.device);
        *number = match query {
            CLINCH_DEVICE_IS_GPU => (device.kind() == DeviceKind::Gpu).into(),
            CLINCH_DEVICE_COMPUTE_UNITS => device.compute_units() as u64,
            CLINCH_DEVICE_MEMORY => device.memory(),
            CLINCH_DEVICE_MAX_BUFFER_SIZE => device.max_buffer_size(),
            CLINCH_DEVICE_LOCAL_MEMORY => device.local_memory(),
            CLINCH_DEVICE_ALIGNMENT => device.alignment() as u64,
            CLINCH_DEVICE_SHARES_HOST_MEMORY => device.shares_host_memory().into(),
            CLINCH_DEVICE_HAS_IMAGES => device.has_images().into(),
            _ => return Err(Failure::unknown("numeric CLINCH_DEVICE_", query)),
        };
        Ok(())
    })
}
