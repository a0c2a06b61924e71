//! Buffers, images and samplers.

use super::{Context, Handle, kept_parts::KeptParts};
use crate::{Error, Result};
use clinch_sys::*;
use std::{
    ops::Range,
    ptr,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

owned!(Reference, clReleaseMemObject);
owned!(SamplerReference, clReleaseSampler);

/// Bytes that count towards a total for as long as this value lives.
pub(crate) struct Charge {
    total: Arc<AtomicU64>,
    bytes: u64,
}

impl Charge {
    /// `None` if the total would pass `limit`.
    pub(crate) fn within(total: &Arc<AtomicU64>, bytes: usize, limit: u64) -> Option<Self> {
        let bytes = bytes as u64;
        total
            .fetch_update(Relaxed, Relaxed, |used| used.checked_add(bytes).filter(|sum| *sum <= limit))
            .ok()?;
        Some(Self { total: total.clone(), bytes })
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.total.fetch_sub(self.bytes, Relaxed);
    }
}

/// A number that, unlike a handle, is never used for a second object.
fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

pub(crate) struct Memory {
    /// Sub-buffers that are to live as long as this buffer, by their bytes.
    kept_parts: KeptParts,
    reference: Reference,
    pub(super) id: u64,
    /// For a sub-buffer, its buffer and where in that it starts.
    within: Option<(Arc<Memory>, usize)>,
    _charge: Option<Charge>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ImageFormat {
    pub(crate) order: cl_channel_order,
    pub(crate) channel: cl_channel_type,
}

impl Memory {
    fn own(api: super::Api, raw: cl_mem) -> Self {
        let reference = Reference { api, raw: Handle(raw) };
        Self { kept_parts: KeptParts::default(), reference, id: unique(), within: None, _charge: None }
    }

    /// `host_visible` asks for memory that maps without a copy.
    pub(crate) fn buffer(context: &Context, bytes: usize, host_visible: bool) -> Result<Self> {
        let flags = CL_MEM_READ_WRITE | if host_visible { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // SAFETY: no host pointer is passed.
        let raw =
            unsafe { create!(context.api(), clCreateBuffer(context.raw(), flags, bytes, ptr::null_mut())) }?;
        Ok(Self::own(context.api(), raw))
    }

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
        }?;
        Ok(Self::own(api, raw))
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

    /// Takes a reference to somebody else's buffer, and gives its size.
    ///
    /// # Safety
    /// `raw` must be a live memory object of the same loader as `context`.
    pub(crate) unsafe fn adopt(context: &Context, raw: cl_mem) -> Result<(Self, usize)> {
        let api = context.api();
        let ask = |name| query!(api, clGetMemObjectInfo(raw, name));
        if ask(CL_MEM_CONTEXT)?.value::<usize>() != context.raw().addr() {
            return Err(Error::WrongContext { what: "the buffer to adopt".into() });
        }
        if ask(CL_MEM_TYPE)?.value::<cl_mem_object_type>() != CL_MEM_OBJECT_BUFFER {
            return Err(Error::invalid("the memory object to adopt is not a buffer; copy it into one"));
        }
        let (size, offset) = (ask(CL_MEM_SIZE)?.value(), ask(CL_MEM_OFFSET)?.value());
        let within = match ask(CL_MEM_ASSOCIATED_MEMOBJECT)?.value::<usize>() {
            0 => None,
            // SAFETY: a sub-buffer keeps its buffer alive.
            whole => Some((
                Arc::new(unsafe { Self::adopt(context, ptr::with_exposed_provenance_mut(whole)) }?.0),
                offset,
            )),
        };
        // SAFETY: the caller vouches for the handle.
        unsafe { call!(api, clRetainMemObject(raw)) }?;
        Ok((Self { within, ..Self::own(api, raw) }, size))
    }

    pub(crate) fn kept_parts(&self) -> usize {
        self.kept_parts.count()
    }

    pub(crate) fn charged(self, charge: Charge) -> Self {
        Self { _charge: Some(charge), ..self }
    }

    pub(crate) fn is_part(&self) -> bool {
        self.within.is_some()
    }

    /// Where this memory starts in the buffer that it is part of.
    pub(crate) fn origin(&self) -> usize {
        self.within.as_ref().map_or(0, |(_, origin)| *origin)
    }

    /// Sub-buffers cannot be nested, so that of a sub-buffer is cut from the whole. With `keep`, the driver's object
    /// lives as long as the whole, and serves every request for these bytes.
    pub(crate) fn sub_buffer(self: &Arc<Self>, bytes: Range<usize>, keep: bool) -> Result<Arc<Self>> {
        let whole = self.within.as_ref().map_or(self, |(whole, _)| whole);
        let region = cl_buffer_region { origin: self.origin() + bytes.start, size: bytes.len() };
        let (api, kind) = (self.reference.api, CL_BUFFER_CREATE_TYPE_REGION);
        // SAFETY: the region is what this kind of sub-buffer takes, and outlives the call.
        let create =
            || unsafe { create!(api, clCreateSubBuffer(whole.raw(), 0, kind, (&raw const region).cast())) };
        let raw = if keep {
            let bytes = region.origin..region.origin + region.size;
            let raw = whole.kept_parts.get(bytes, || Ok(Reference { api, raw: Handle(create()?) }))?;
            // SAFETY: the whole keeps the sub-buffer alive.
            unsafe { call!(api, clRetainMemObject(raw)) }.map(|()| raw)
        } else {
            create()
        }?;
        Ok(Arc::new(Self { within: Some((whole.clone(), region.origin)), ..Self::own(api, raw) }))
    }

    pub(crate) fn raw(&self) -> cl_mem {
        self.reference.raw()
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
