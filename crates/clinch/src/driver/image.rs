//! Images and samplers.

use super::{
    Context, Handle, Memory,
    memory::{allocated, unique},
};
use crate::Result;
use clinch_sys::*;
use std::ptr;

owned!(SamplerReference, clReleaseSampler);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ImageFormat {
    pub(crate) order: cl_channel_order,
    pub(crate) channel: cl_channel_type,
}

/// A box of pixels in an image.
#[derive(Clone, Copy)]
pub(crate) struct Pixels {
    pub(crate) origin: [usize; 3],
    pub(crate) size: [usize; 3],
    pub(crate) bytes_each: usize,
}

impl Pixels {
    pub(crate) fn bytes(self) -> usize {
        self.size.iter().product::<usize>() * self.bytes_each
    }
}

impl Memory {
    pub(crate) fn image(context: &Context, format: ImageFormat, size: &[usize]) -> Result<Self> {
        let api = context.api();
        let kind = if size.len() == 3 { CL_MEM_OBJECT_IMAGE3D } else { CL_MEM_OBJECT_IMAGE2D };
        let format =
            cl_image_format { image_channel_order: format.order, image_channel_data_type: format.channel };
        // SAFETY: the descriptor is integers and a pointer, and zero means unused for each.
        let mut shape: cl_image_desc = unsafe { std::mem::zeroed() };
        (shape.image_type, shape.image_width, shape.image_height) = (kind, size[0], size[1]);
        shape.image_depth = size.get(2).copied().unwrap_or(0);
        // SAFETY: format and descriptor outlive the call, and no host pointer is passed.
        let raw = unsafe {
            create!(api, clCreateImage(context.raw(), CL_MEM_READ_WRITE, &format, &shape, ptr::null_mut()))
        };
        Ok(Self::own(api, allocated(raw)?, 0))
    }

    pub(crate) fn supports_image(context: &Context, format: ImageFormat, dimensions: usize) -> Result<bool> {
        let kind = if dimensions == 3 { CL_MEM_OBJECT_IMAGE3D } else { CL_MEM_OBJECT_IMAGE2D };
        // SAFETY: both uses pass room for `room` formats, each of which is two integers.
        let ask = |room, list: *mut [cl_uint; 2], count| unsafe {
            let flags = CL_MEM_READ_WRITE;
            call!(
                context.api(),
                clGetSupportedImageFormats(context.raw(), flags, kind, room, list.cast(), count)
            )
        };
        let mut count = 0;
        ask(0, ptr::null_mut(), &mut count)?;
        let mut formats = vec![[0; 2]; count as usize];
        if count > 0 {
            ask(count, formats.as_mut_ptr(), ptr::null_mut())?;
        }
        Ok(formats.contains(&[format.order, format.channel]))
    }
}

pub(crate) struct Sampler {
    reference: SamplerReference,
    pub(super) id: u64,
}

impl Sampler {
    pub(crate) fn new(
        context: &Context,
        normalized: bool,
        edge: cl_addressing_mode,
        filter: cl_filter_mode,
    ) -> Result<Self> {
        let api = context.api();
        // SAFETY: the context is alive, and the rest are plain values.
        let raw = unsafe { create!(api, clCreateSampler(context.raw(), normalized.into(), edge, filter)) }?;
        Ok(Self { reference: SamplerReference { api, raw: Handle(raw) }, id: unique() })
    }

    pub(super) fn raw(&self) -> cl_sampler {
        self.reference.raw()
    }
}
