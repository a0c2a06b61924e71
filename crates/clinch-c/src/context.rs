//! Opening a device, its lanes, and its counters.

use crate::{
    foreign::{array, result},
    handles::{clinch_context, clinch_device, clinch_lane},
    registry::{self, Kind},
    status::{Failure, Result, call, clinch_status},
};
use clinch::{Context, ContextBuilder, bytemuck};
use std::{mem::MaybeUninit, sync::Arc};

/// A flag of `clinch_options`: tests each launch against its declaration, slowly. `CLINCH_CHECKED=1` does the same.
pub const CLINCH_OPTION_CHECKED: u64 = 1;
/// Treats a device that shares the host's memory like one that does not, to try a discrete GPU's paths.
pub const CLINCH_OPTION_SEPARATE_MEMORY: u64 = 2;
/// Builds every program from source.
pub const CLINCH_OPTION_NO_CACHE: u64 = 4;

/// For `clinch_context_counter`: bytes moved from the host to the device.
pub const CLINCH_COUNTER_BYTES_UPLOADED: u32 = 0;
/// Bytes moved from the device to the host.
pub const CLINCH_COUNTER_BYTES_DOWNLOADED: u32 = 1;
/// Device memory that is held now, the pool's included.
pub const CLINCH_COUNTER_DEVICE_BYTES: u32 = 2;
/// Pinned host memory that is held now, the pool's included.
pub const CLINCH_COUNTER_PINNED_BYTES: u32 = 3;
/// Commands that are not yet known to be done.
pub const CLINCH_COUNTER_COMMANDS_IN_FLIGHT: u32 = 4;

/// Settings for a context. A field that is 0 has its default. Later versions may add fields at the end.
#[repr(C)]
pub struct clinch_options {
    /// `sizeof(clinch_options)`, which tells the library how many fields the program knows.
    pub size: u64,
    /// The default is what `clinch_device_find` gives for NULL.
    pub device: clinch_device,
    /// Any of the `CLINCH_OPTION_` flags.
    pub flags: u64,
    /// How many commands may be in flight before a call waits. The default is 4096.
    pub max_commands_in_flight: u64,
    /// How much host memory transfers in flight may use before a call waits. The default is 1 GiB.
    pub max_bytes_in_flight: u64,
    /// How much device memory the context may hold. The default is all of it.
    pub memory_limit: u64,
}

/// # Safety
/// `options` must be null, or have as many bytes as its first field says.
pub(crate) unsafe fn builder(options: *const clinch_options) -> Result<ContextBuilder> {
    let mut builder = Context::builder();
    if options.is_null() {
        return Ok(builder);
    }
    // SAFETY: every version of the struct starts with its size.
    let size = unsafe { array("options", options.cast::<u64>(), 1) }?[0];
    if !(size_of::<clinch_options>() as u64..=4096).contains(&size) {
        return Err(Failure::invalid(format!(
            "the options' size is {size}; set it to sizeof(clinch_options)"
        )));
    }
    // SAFETY: the struct has that many bytes, and no padding.
    let bytes = unsafe { array("options", options.cast::<u8>(), size as usize) }?;
    let (known, newer) = bytes.split_at(size_of::<clinch_options>());
    let [_, device, flags, commands, bytes, memory]: [u64; 6] = bytemuck::pod_read_unaligned(known);
    let all_flags = CLINCH_OPTION_CHECKED | CLINCH_OPTION_SEPARATE_MEMORY | CLINCH_OPTION_NO_CACHE;
    if flags & !all_flags != 0 || newer.iter().any(|byte| *byte != 0) {
        return Err(Failure::invalid(
            "an option is unknown to this version of clinch; leave it 0, or upgrade",
        ));
    }
    let fit = |limit| usize::try_from(limit).unwrap_or(usize::MAX);
    if device != 0 {
        builder = builder.device(&clinch_device { id: device }.get()?.device);
    }
    if flags & CLINCH_OPTION_CHECKED != 0 {
        builder = builder.checked(true);
    }
    if flags & CLINCH_OPTION_NO_CACHE != 0 {
        builder = builder.no_cache();
    }
    if commands != 0 {
        builder = builder.max_commands_in_flight(fit(commands));
    }
    if bytes != 0 {
        builder = builder.max_bytes_in_flight(fit(bytes));
    }
    if memory != 0 {
        builder = builder.memory_limit(memory);
    }
    Ok(builder.share_host_memory(flags & CLINCH_OPTION_SEPARATE_MEMORY == 0))
}

impl clinch_context {
    pub(crate) fn get(self) -> Result<Arc<Context>> {
        registry::get(self.id, &[Kind::Context])
    }
}

/// Opens a device. `options` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn clinch_context_open(
    options: *const clinch_options,
    context: Option<&mut MaybeUninit<clinch_context>>,
) -> clinch_status {
    call(|| {
        // SAFETY: `options` is null, or as large as it says.
        let (context, builder) = (result("context", context)?, unsafe { builder(options) }?);
        context.id = registry::add(Kind::Context, builder.open()?);
        Ok(())
    })
}

/// A new handle for the context's device.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_context_device(
    context: clinch_context,
    device: Option<&mut MaybeUninit<clinch_device>>,
) -> clinch_status {
    call(|| {
        let device = result("device", device)?;
        *device = clinch_device::new(context.get()?.device().clone());
        Ok(())
    })
}

/// Waits for everything submitted so far, and reports the oldest failure that nothing else has.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_context_finish(context: clinch_context) -> clinch_status {
    call(|| Ok(context.get()?.finish()?))
}

/// Gives the memory that waits in the context's pools back to the driver.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_context_trim(context: clinch_context) -> clinch_status {
    call(|| context.get().map(|context| context.trim()))
}

/// One of the context's counters. A command is counted when it reaches the driver, so finish first for exact figures.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_context_counter(
    context: clinch_context,
    counter: u32,
    value: Option<&mut MaybeUninit<u64>>,
) -> clinch_status {
    call(|| {
        let (value, counters) = (result("value", value)?, context.get()?.counters());
        *value = match counter {
            CLINCH_COUNTER_BYTES_UPLOADED => counters.bytes_uploaded,
            CLINCH_COUNTER_BYTES_DOWNLOADED => counters.bytes_downloaded,
            CLINCH_COUNTER_DEVICE_BYTES => counters.device_bytes,
            CLINCH_COUNTER_PINNED_BYTES => counters.pinned_bytes,
            CLINCH_COUNTER_COMMANDS_IN_FLIGHT => counters.commands_in_flight,
            _ => return Err(Failure::unknown("CLINCH_COUNTER_", counter)),
        };
        Ok(())
    })
}

/// Another compute lane, for `clinch_kernel_on`. Results are still those of program order.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_lane_create(
    context: clinch_context,
    lane: Option<&mut MaybeUninit<clinch_lane>>,
) -> clinch_status {
    call(|| {
        let lane = result("lane", lane)?;
        lane.id = registry::add(Kind::Lane, context.get()?.lane()?);
        Ok(())
    })
}
