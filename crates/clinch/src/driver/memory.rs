//! Buffers and sub-buffers.

use super::{
    Api, Context, Handle, SubBuffers,
    family::{Family, Lease},
    process,
};
use crate::{
    Error, Result,
    sync::{Mutex, MutexGuard, ProcessMutex},
};
use clinch_sys::*;
use std::{
    collections::BTreeMap,
    ops::Range,
    ptr,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

owned!(Reference, clReleaseMemObject);

impl Reference {
    /// # Safety
    /// `raw` must be a live memory object of `api`.
    unsafe fn retain(api: Api, raw: cl_mem) -> Result<Self> {
        // SAFETY: the caller keeps the object alive during this call.
        unsafe { call!(api, clRetainMemObject(raw)) }.map(|()| Self { api, raw: Handle(raw) })
    }

    /// Whether the driver counts another reference beside this one.
    pub(super) fn is_shared(&self) -> bool {
        let count = query!(self.api, clGetMemObjectInfo(self.raw(), CL_MEM_REFERENCE_COUNT));
        count.is_ok_and(|count| count.value::<cl_uint>() > 1)
    }
}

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
pub(super) fn unique() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// Intel's GPU driver reports a full device as a lack of host memory, and on a CPU the two are the same.
pub(super) fn allocated(made: Result<cl_mem>) -> Result<cl_mem> {
    made.map_err(|error| match error {
        Error::Driver { call, code: CL_OUT_OF_HOST_MEMORY } => {
            Error::from_status(call, CL_MEM_OBJECT_ALLOCATION_FAILURE)
        }
        other => other,
    })
}

/// The fields drop in this order: sub-buffers before their buffer, and a handle before its lease.
pub(crate) struct Memory {
    /// For a whole buffer, where the driver's sub-buffers are fragile.
    family: Option<Mutex<Family>>,
    reference: Reference,
    pub(super) id: u64,
    /// In bytes, and 0 for an image.
    pub(super) size: usize,
    /// For a sub-buffer, its buffer and where in that it starts.
    within: Option<(Arc<Memory>, usize)>,
    _lease: Option<Lease>,
    _charge: Option<Charge>,
}

impl Memory {
    pub(super) fn own(api: Api, raw: cl_mem, size: usize) -> Self {
        Self::holding(Reference { api, raw: Handle(raw) }, size)
    }

    fn holding(reference: Reference, size: usize) -> Self {
        Self { family: None, reference, id: unique(), size, within: None, _lease: None, _charge: None }
    }

    fn with_family(self, context: &Context) -> Self {
        let family = match context.quirks.sub_buffers {
            SubBuffers::Sound | SubBuffers::Broken => None,
            fragile => Some(Mutex::new(Family::new(fragile == SubBuffers::FragileWithHiddenOnes))),
        };
        Self { family, ..self }
    }

    /// `host_visible` asks for memory that maps without a copy.
    pub(crate) fn buffer(context: &Context, bytes: usize, host_visible: bool) -> Result<Self> {
        let flags = CL_MEM_READ_WRITE | if host_visible { CL_MEM_ALLOC_HOST_PTR } else { 0 };
        // SAFETY: no host pointer is passed.
        let raw =
            unsafe { create!(context.api(), clCreateBuffer(context.raw(), flags, bytes, ptr::null_mut())) };
        Ok(Self::own(context.api(), allocated(raw)?, bytes).with_family(context))
    }

    /// A buffer that starts with these bytes, and is never split.
    pub(super) fn copy_of(context: &Context, bytes: &[u8]) -> Result<Self> {
        let (flags, start) = (CL_MEM_READ_WRITE | CL_MEM_COPY_HOST_PTR, bytes.as_ptr().cast_mut().cast());
        // SAFETY: the driver only reads that many bytes, and has copied them when it returns.
        let raw = unsafe { create!(context.api(), clCreateBuffer(context.raw(), flags, bytes.len(), start)) };
        Ok(Self::own(context.api(), allocated(raw)?, bytes.len()))
    }

    /// Takes a reference to somebody else's buffer.
    ///
    /// # Safety
    /// `raw` must be a live memory object of the same loader as `context`.
    pub(crate) unsafe fn adopt(context: &Context, raw: cl_mem) -> Result<Arc<Self>> {
        let api = context.api();
        let ask = |name| query!(api, clGetMemObjectInfo(raw, name));
        if ask(CL_MEM_CONTEXT)?.value::<usize>() != context.raw().addr() {
            return Err(Error::WrongContext { what: "the buffer to adopt".into() });
        }
        if ask(CL_MEM_TYPE)?.value::<cl_mem_object_type>() != CL_MEM_OBJECT_BUFFER {
            return Err(Error::invalid("the memory object to adopt is not a buffer; copy it into one"));
        }
        let (size, origin) = (ask(CL_MEM_SIZE)?.value(), ask(CL_MEM_OFFSET)?.value());
        let whole = ask(CL_MEM_ASSOCIATED_MEMOBJECT)?.value::<usize>();
        // SAFETY: the caller keeps the object alive during this call.
        let adopted = Self::holding(unsafe { Reference::retain(api, raw) }?, size);
        if whole == 0 {
            return Ok(adopted.with_family(context).shared_between_adopters());
        }
        // SAFETY: a sub-buffer keeps its buffer alive.
        let whole = unsafe { Self::adopt(context, ptr::with_exposed_provenance_mut(whole)) }?;
        Ok(Arc::new(Self { within: Some((whole, origin)), ..adopted }))
    }

    /// Several sub-buffers of one buffer may be adopted, and they must then all belong to one family.
    fn shared_between_adopters(self) -> Arc<Self> {
        static ADOPTED: ProcessMutex<BTreeMap<usize, Weak<Memory>>> = ProcessMutex::new(BTreeMap::new());
        let (handle, ours) = (self.raw().addr(), Arc::new(self));
        if ours.family.is_none() {
            return ours;
        }
        let mut adopted = ADOPTED.lock();
        adopted.retain(|_, memory| memory.strong_count() > 0);
        let earlier = adopted.get(&handle).and_then(Weak::upgrade);
        let shared = earlier.unwrap_or_else(|| ours.clone());
        adopted.insert(handle, Arc::downgrade(&shared));
        drop(adopted);
        shared
    }

    pub(crate) fn charged(self, charge: Charge) -> Self {
        Self { _charge: Some(charge), ..self }
    }

    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn is_part(&self) -> bool {
        self.within.is_some()
    }

    /// Where this memory starts in the buffer that it is part of.
    pub(crate) fn origin(&self) -> usize {
        self.within.as_ref().map_or(0, |(_, origin)| *origin)
    }

    /// The buffer that this is part of, or else this itself.
    pub(super) fn whole(self: &Arc<Self>) -> &Arc<Self> {
        self.within.as_ref().map_or(self, |(whole, _)| whole)
    }

    #[inline]
    pub(super) fn family(&self) -> Option<MutexGuard<'_, Family>> {
        self.family.as_ref().filter(|_| !process::is_forked()).map(Mutex::lock)
    }

    /// Whether a sub-buffer for these bytes would be one more than the driver should have to keep.
    pub(crate) fn is_crowded(self: &Arc<Self>, context: &Context, bytes: &Range<usize>) -> bool {
        let bytes = self.part_of_whole(context, bytes);
        self.whole().family().is_some_and(|family| family.is_crowded() && !family.has(&bytes))
    }

    /// PoCL 7 covers a ragged end with a hidden sub-buffer, so there a part ends at the next aligned byte. That is
    /// never past the start of its neighbour.
    fn part_of_whole(self: &Arc<Self>, context: &Context, bytes: &Range<usize>) -> Range<usize> {
        let (start, end) = (self.origin() + bytes.start, self.origin() + bytes.end);
        match context.quirks.sub_buffers {
            SubBuffers::FragileWithHiddenOnes => {
                start..end.next_multiple_of(context.alignment).min(self.whole().size)
            }
            _ => start..end,
        }
    }

    /// Sub-buffers cannot be nested, so that of a sub-buffer is cut from the whole.
    pub(crate) fn sub_buffer(self: &Arc<Self>, context: &Context, bytes: &Range<usize>) -> Result<Arc<Self>> {
        let (whole, api, bytes) = (self.whole(), self.reference.api, self.part_of_whole(context, bytes));
        let create = |bytes: Range<usize>| {
            let region = cl_buffer_region { origin: bytes.start, size: bytes.len() };
            let (kind, region) = (CL_BUFFER_CREATE_TYPE_REGION, (&raw const region).cast());
            // SAFETY: the region is what this kind of sub-buffer takes, and outlives the call.
            let raw = unsafe { create!(api, clCreateSubBuffer(whole.raw(), 0, kind, region)) }?;
            Ok(Reference { api, raw: Handle(raw) })
        };
        let (reference, lease) = match whole.family() {
            None => (create(bytes.clone())?, None),
            Some(mut family) => {
                // PoCL 7 also covers the gaps between sub-buffers with hidden ones. This one leaves no gap.
                if context.quirks.sub_buffers == SubBuffers::FragileWithHiddenOnes {
                    family.part(0..whole.size, create)?;
                }
                // SAFETY: the family keeps the sub-buffer alive, and is locked.
                let reference = unsafe { Reference::retain(api, family.part(bytes.clone(), create)?) }?;
                (reference, Some(family.lease(whole)))
            }
        };
        let within = Some((whole.clone(), bytes.start));
        Ok(Arc::new(Self { within, _lease: lease, ..Self::holding(reference, bytes.len()) }))
    }

    pub(crate) fn raw(&self) -> cl_mem {
        self.reference.raw()
    }
}
