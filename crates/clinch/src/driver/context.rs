//! An OpenCL context and the one device of it that clinch uses.

use super::{Api, DeviceId, DeviceInfo, Handle, Quirks, process};
use crate::{DeviceKind, Error, Result};
use clinch_sys::*;
use std::ptr;

owned!(Reference, clReleaseContext);

pub(crate) struct Context {
    reference: Reference,
    pub(crate) device: DeviceId,
    pub(super) quirks: Quirks,
    pub(super) on_cpu: bool,
    pub(super) alignment: usize,
}

impl Context {
    fn own(reference: Reference, device: DeviceId, info: &DeviceInfo) -> Self {
        process::exit_first();
        let on_cpu = info.kind == DeviceKind::Cpu;
        Self { reference, device, quirks: info.quirks, on_cpu, alignment: info.alignment }
    }

    pub(crate) fn new(device: DeviceId, info: &DeviceInfo) -> Result<Self> {
        let (api, platform) = (device.api, info.platform);
        let properties =
            [CL_CONTEXT_PLATFORM as cl_context_properties, platform.0 as cl_context_properties, 0];
        // SAFETY: the property list ends in 0, and the device is of that platform.
        let raw = unsafe {
            create!(api, clCreateContext(properties.as_ptr(), 1, &device.raw.0, None, ptr::null_mut()))
        }?;
        Ok(Self::own(Reference { api, raw: Handle(raw) }, device, info))
    }

    /// # Safety
    /// `raw` must be a live context of the same loader as `device`.
    pub(crate) unsafe fn adopt(raw: cl_context, device: DeviceId, info: &DeviceInfo) -> Result<Self> {
        let api = device.api;
        // SAFETY: the caller vouches for the handle.
        unsafe { call!(api, clRetainContext(raw)) }?;
        let reference = Reference { api, raw: Handle(raw) };
        let devices = query!(api, clGetContextInfo(raw, CL_CONTEXT_DEVICES))?.list::<usize>();
        if !devices.contains(&device.raw.0.addr()) {
            return Err(Error::invalid("the device is not in the context; pass one of CL_CONTEXT_DEVICES"));
        }
        Ok(Self::own(reference, device, info))
    }

    pub(super) fn api(&self) -> Api {
        self.reference.api
    }

    pub(crate) fn raw(&self) -> cl_context {
        self.reference.raw()
    }
}
