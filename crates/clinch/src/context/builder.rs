//! Opening a context with other settings than the default ones.

use super::{Context, Core};
use crate::{Device, Result, driver};
use std::{env, path::PathBuf, sync::Arc};

/// Settings for a new [`Context`], from [`Context::builder`].
///
/// ```
/// let gpu = clinch::Context::builder().max_bytes_in_flight(64 << 20).checked(true).open()?;
/// # Ok::<(), clinch::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct ContextBuilder {
    device: Option<Device>,
    pub(super) checked: bool,
    pub(super) profiling: bool,
    pub(super) share_host_memory: bool,
    pub(super) commands_in_flight: usize,
    pub(super) bytes_in_flight: usize,
    pub(super) memory_limit: u64,
    pub(super) pool_limit: Option<usize>,
    pub(super) cache_dir: Option<PathBuf>,
    pub(super) cache_limit: u64,
}

impl Default for ContextBuilder {
    fn default() -> Self {
        let cache_dir = match env::var_os("CLINCH_CACHE_DIR") {
            Some(chosen) => Some(PathBuf::from(chosen)).filter(|path| !path.as_os_str().is_empty()),
            None => dirs::cache_dir().map(|base| base.join("clinch").join("programs")),
        };
        Self {
            device: None,
            checked: env::var_os("CLINCH_CHECKED").is_some_and(|value| value == "1"),
            profiling: false,
            share_host_memory: true,
            commands_in_flight: 4096,
            bytes_in_flight: 1 << 30,
            memory_limit: u64::MAX,
            pool_limit: None,
            cache_dir,
            cache_limit: 256 << 20,
        }
    }
}

impl ContextBuilder {
    /// The device to use. The default is [`Device::best`].
    pub fn device(self, device: &Device) -> Self {
        Self { device: Some(device.clone()), ..self }
    }

    /// Tests each launch against its [declaration](crate::Program::kernel), and gives
    /// [`Error::Breach`](crate::Error::Breach) for a kernel that breaks it. Every command also gets an event, so that a
    /// failure names its command.
    ///
    /// A kernel then runs at least twice, on copies of its buffers that go through the host. That is slow, so this is
    /// for tests, and off unless `CLINCH_CHECKED` is 1.
    pub fn checked(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// Records when each command ran, for [`Context::take_timings`]. This makes a launch two to three times as
    /// expensive, and is off by default.
    pub fn profiling(self, profiling: bool) -> Self {
        Self { profiling, ..self }
    }

    /// With `false`, a device that shares the host's memory is treated like one that does not: transfers are
    /// staged and mirrors copy. That tries a discrete GPU's paths on a machine without one.
    pub fn share_host_memory(self, share_host_memory: bool) -> Self {
        Self { share_host_memory, ..self }
    }

    /// How many commands may be in flight before a call waits. The default is 4096.
    pub fn max_commands_in_flight(self, commands_in_flight: usize) -> Self {
        Self { commands_in_flight, ..self }
    }

    /// How much host memory transfers in flight may use before a call waits. A larger transfer is admitted when
    /// there is no other. The default is 1 GiB.
    pub fn max_bytes_in_flight(self, bytes_in_flight: usize) -> Self {
        Self { bytes_in_flight, ..self }
    }

    /// How much device memory the context may hold before it reports the device as full. The default is all of it.
    pub fn memory_limit(self, memory_limit: u64) -> Self {
        Self { memory_limit, ..self }
    }

    /// How many bytes of dropped buffers are kept for reuse, and how many of pinned memory. The default is a
    /// quarter of the device's memory, up to 2 GiB. As many bytes of uploaded vectors, up to 256 MiB, are kept for
    /// downloads to fill.
    pub fn pool_limit(self, bytes: usize) -> Self {
        Self { pool_limit: Some(bytes), ..self }
    }

    /// Where built programs are kept between runs. The default is `CLINCH_CACHE_DIR`, or else `clinch/programs`
    /// in the user's cache folder. Programs are loaded from there, so nobody else should be able to write to it.
    pub fn cache_dir(self, path: impl Into<PathBuf>) -> Self {
        Self { cache_dir: Some(path.into()), ..self }
    }

    /// Builds every program from source, as an empty `CLINCH_CACHE_DIR` does.
    pub fn no_cache(self) -> Self {
        Self { cache_dir: None, ..self }
    }

    /// How many bytes the cache may hold before the programs used longest ago go. The default is 256 MiB.
    pub fn cache_limit(self, cache_limit: u64) -> Self {
        Self { cache_limit, ..self }
    }

    /// Opens the context.
    pub fn open(self) -> Result<Context> {
        let device = self.device.clone().map_or_else(Device::best, Ok)?;
        let raw = driver::Context::new(device.id, &device.info)?;
        self.open_in(device, raw)
    }

    pub(crate) fn open_in(self, device: Device, raw: driver::Context) -> Result<Context> {
        Ok(Context { core: Arc::new(Core::new(device, Arc::new(raw), self)?) })
    }
}
