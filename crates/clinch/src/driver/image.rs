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

/// What an image is made with.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "it is public only to appear in sealed traits")]
pub struct ImageDescription {
    pub(crate) format: ImageFormat,
    pub(crate) bytes_each: usize,
    /// An array's layers count as its last dimension, here and in `size`.
    pub(crate) dimensions: usize,
    pub(crate) is_array: bool,
    /// With 1 for the dimensions that it does not have.
    pub(crate) size: [usize; 3],
}

impl ImageDescription {
    pub(crate) fn all(&self) -> Pixels {
        Pixels { origin: [0; 3], size: self.size, bytes_each: self.bytes_each }
    }

    fn kind(&self) -> cl_mem_object_type {
        match (self.dimensions, self.is_array) {
            (1, _) => CL_MEM_OBJECT_IMAGE1D,
            (2, false) => CL_MEM_OBJECT_IMAGE2D,
            (2, true) => CL_MEM_OBJECT_IMAGE1D_ARRAY,
            (_, false) => CL_MEM_OBJECT_IMAGE3D,
            (_, true) => CL_MEM_OBJECT_IMAGE2D_ARRAY,
        }
    }
}

impl Memory {
    pub(crate) fn image(context: &Context, image: &ImageDescription) -> Result<Self> {
        let (api, format) = (context.api(), image.format);
        let format =
            cl_image_format { image_channel_order: format.order, image_channel_data_type: format.channel };
        // SAFETY: the descriptor is integers and a pointer, and zero means unused for each.
        let mut shape: cl_image_desc = unsafe { std::mem::zeroed() };
        let (sides, layers) =
            image.size[..image.dimensions].split_at(image.dimensions - usize::from(image.is_array));
        let side = |axis: usize| sides.get(axis).copied().unwrap_or(0);
        (shape.image_width, shape.image_height, shape.image_depth) = (side(0), side(1), side(2));
        (shape.image_type, shape.image_array_size) = (image.kind(), layers.first().copied().unwrap_or(0));
        // SAFETY: format and descriptor outlive the call, and no host pointer is passed.
        let raw = unsafe {
            create!(api, clCreateImage(context.raw(), CL_MEM_READ_WRITE, &format, &shape, ptr::null_mut()))
        };
        Ok(Self::own(api, allocated(raw)?, 0))
    }

    /// `as_read_write` asks whether one kernel can both read and write such an image.
    pub(crate) fn supports_image(
        context: &Context,
        image: &ImageDescription,
        as_read_write: bool,
    ) -> Result<bool> {
        let (kind, format) = (image.kind(), image.format);
        let flags = if as_read_write { CL_MEM_KERNEL_READ_AND_WRITE } else { CL_MEM_READ_WRITE };
        // SAFETY: both uses pass room for `room` formats, each of which is two integers.
        let ask = |room, list: *mut [cl_uint; 2], count| unsafe {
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
