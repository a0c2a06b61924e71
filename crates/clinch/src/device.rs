//! Finding and choosing devices.

use crate::{
    Error, Result,
    driver::{Api, DeviceId, DeviceInfo, opencl_version, process},
    sync::Mutex,
};
use clinch_sys as cl;
use std::{
    cmp::Reverse,
    env, fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

/// What sort of hardware a [`Device`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DeviceKind {
    /// A graphics processor.
    Gpu,
    /// Another sort of dedicated hardware.
    Accelerator,
    /// The host's own processor.
    Cpu,
}

/// An OpenCL device. Open it with [`Context::on`](crate::Context::on).
#[derive(Clone)]
pub struct Device {
    pub(crate) id: DeviceId,
    pub(crate) info: Arc<DeviceInfo>,
}

pub(crate) fn system_api() -> Result<Api> {
    clinch_sys::load().map_err(|error| Error::NoLoader { reason: error.to_string() })
}

impl Device {
    /// Every device with OpenCL 1.2 or later, in the loader's order.
    pub fn all() -> Result<Vec<Self>> {
        Self::all_of(system_api()?)
    }

    /// The device that `CLINCH_DEVICE` names, as for [`find`](Self::find). If that is not set, the one that is
    /// likely to be fastest: a GPU with its own memory, then another GPU, an accelerator, the CPU.
    pub fn best() -> Result<Self> {
        let wanted = env::var_os("CLINCH_DEVICE").unwrap_or_default();
        Self::find(&wanted.to_string_lossy())
    }

    /// The device with this index in [`all`](Self::all), or else the best one that contains `wanted` when it is
    /// printed, in any letter case. That may be part of its name, or of its platform's.
    pub fn find(wanted: &str) -> Result<Self> {
        let devices = Self::all()?;
        if devices.is_empty() {
            return Err(Error::NoDevice);
        }
        let part = wanted.trim().to_lowercase();
        let chosen = match part.parse::<usize>() {
            // A short number that is no index is a mistake, not the "0" of "RTX 4090".
            Ok(index) if part.len() <= 2 => devices.get(index),
            _ => devices
                .iter()
                .filter(|device| device.to_string().to_lowercase().contains(&part))
                .min_by_key(|device| device.rank()),
        };
        chosen.cloned().ok_or_else(|| Error::NoSuchDevice {
            wanted: wanted.into(),
            available: devices.iter().map(Self::to_string).collect(),
        })
    }

    /// A broken platform hides no other: its error is given only if no device is left.
    pub(crate) fn all_of(api: Api) -> Result<Vec<Self>> {
        // PoCL sets its devices up in the first listing, and a second thread meanwhile finds none.
        static LISTING: Mutex<()> = Mutex::new(());
        process::ensure_usable()?;
        let _alone = LISTING.lock();
        let (mut devices, mut first_error) = (Vec::new(), None);
        for platform in DeviceId::by_platform(api)? {
            match platform.and_then(|ids| ids.into_iter().map(Self::describe).collect::<Result<Vec<_>>>()) {
                Ok(found) => devices.extend(found.into_iter().filter(Self::is_usable)),
                Err(error) => drop(first_error.get_or_insert(error)),
            }
        }
        first_error.filter(|_| devices.is_empty()).map_or(Ok(devices), Err)
    }

    pub(crate) fn describe(id: DeviceId) -> Result<Self> {
        Ok(Self { id, info: Arc::new(id.describe()?) })
    }

    pub(crate) fn is_usable(&self) -> bool {
        self.info.available && self.opencl_version() >= (1, 2)
    }

    fn rank(&self) -> impl Ord + use<> {
        (self.kind() as u8, self.shares_host_memory(), Reverse(self.info.compute_units))
    }

    /// The device's name.
    pub fn name(&self) -> &str {
        &self.info.name
    }

    /// The name of its platform.
    pub fn platform(&self) -> &str {
        &self.info.platform_name
    }

    /// The name of its maker.
    pub fn vendor(&self) -> &str {
        &self.info.vendor
    }

    /// The version of OpenCL that it has, such as `(3, 0)`.
    pub fn opencl_version(&self) -> (u32, u32) {
        opencl_version(&self.info.version)
    }

    /// The version of its driver.
    pub fn driver_version(&self) -> &str {
        &self.info.driver_version
    }

    /// What sort of hardware it is.
    pub fn kind(&self) -> DeviceKind {
        self.info.kind
    }

    /// The number of its compute units.
    pub fn compute_units(&self) -> usize {
        self.info.compute_units as usize
    }

    /// The size of its global memory, in bytes.
    pub fn memory(&self) -> u64 {
        self.info.memory
    }

    /// The size of the largest buffer that it can hold, in bytes.
    pub fn max_buffer_size(&self) -> u64 {
        self.info.largest_allocation
    }

    /// The local memory of one work group, in bytes.
    pub fn local_memory(&self) -> u64 {
        self.info.local_memory
    }

    /// The most work items that a group can have. A [kernel](crate::Kernel::max_group_size) may allow fewer.
    pub fn max_group_size(&self) -> usize {
        self.info.most_group_items
    }

    /// A part of a buffer that is split off or lent starts at a multiple of this many bytes. So must a range, for a
    /// kernel to use it in place.
    pub fn alignment(&self) -> usize {
        self.info.alignment
    }

    /// Whether it works in the host's own memory, as a CPU or an integrated GPU does.
    pub fn shares_host_memory(&self) -> bool {
        self.info.shares_host_memory
    }

    /// Whether it has images and samplers.
    pub fn has_images(&self) -> bool {
        self.info.images
    }

    /// Whether it has an extension, such as `cl_khr_fp64`.
    pub fn has_extension(&self, name: &str) -> bool {
        self.extensions().any(|extension| extension == name)
    }

    /// The names of its extensions.
    pub fn extensions(&self) -> impl Iterator<Item = &str> {
        self.info.extensions.split_whitespace()
    }

    /// Where it is on the PCI bus, as in `0000:3b:00.0`, if its driver says.
    pub fn pci_address(&self) -> Option<String> {
        let standard = || self.info_of("cl_khr_pci_bus_info", cl::CL_DEVICE_PCI_BUS_INFO_KHR);
        // AMD's answer starts with its kind, 1 for PCI, and ends with a byte for each of the three numbers.
        let amd = || {
            let bytes: [u8; 24] =
                self.info_of("cl_amd_device_attribute_query", cl::CL_DEVICE_TOPOLOGY_AMD)?;
            bytes
                .starts_with(&1_u32.to_ne_bytes())
                .then(|| [0, bytes[21], bytes[22], bytes[23]].map(u32::from))
        };
        let [domain, bus, device, function]: [u32; 4] = standard().or_else(amd)?;
        Some(format!("{domain:04x}:{bus:02x}:{device:02x}.{function:x}"))
    }

    /// The identifier that it also has in CUDA and Vulkan, if its driver says.
    pub fn uuid(&self) -> Option<[u8; 16]> {
        self.info_of("cl_khr_device_uuid", cl::CL_DEVICE_UUID_KHR)
    }

    fn info_of<T: bytemuck::Pod>(&self, extension: &str, query: u32) -> Option<T> {
        bytemuck::try_pod_read_unaligned(&self.has_extension(extension).then(|| self.info(query))?.ok()?).ok()
    }

    /// The bytes that `clGetDeviceInfo` gives for any query. A text ends in a zero byte.
    ///
    /// ```
    /// const CL_DEVICE_ADDRESS_BITS: u32 = 0x100D;
    /// let answer = clinch::Device::best()?.info(CL_DEVICE_ADDRESS_BITS)?;
    /// assert!([32, 64].contains(&clinch::bytemuck::pod_read_unaligned::<u32>(&answer)));
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn info(&self, query: u32) -> Result<Vec<u8>> {
        self.id.ask(query).map_err(|error| match error {
            Error::Driver { code: cl::CL_INVALID_VALUE, .. } => {
                Error::unsupported(format!("the query {query:#x}"))
            }
            other => other,
        })
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.id.raw == other.id.raw
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.raw.0.hash(state);
    }
}

/// The name, and the platform's in brackets. Devices for which those are the same are numbered: `#1`, `#2`.
impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name(), self.platform())?;
        self.info.twin.map_or(Ok(()), |number| write!(f, " #{number}"))
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Device({self})")
    }
}
