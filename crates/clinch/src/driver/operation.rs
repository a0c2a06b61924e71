//! Every command that clinch enqueues, as data, so that it can be held back on the host.

use super::{Direction, Handle, Launch, Layout, Memory, Pixels, Setting, Transfer, queue::Slot};
use crate::Result;
use clinch_sys::*;
use smallvec::SmallVec;
use std::{
    borrow::Cow,
    ops::Range,
    sync::{Arc, OnceLock},
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MapMode {
    Read,
    Edit,
    /// The host writes every byte that it or the device will later read.
    Overwrite,
}

/// Where a mapping lies in the host's address space.
#[derive(Clone, Copy)]
pub(crate) struct Mapped {
    /// The first byte that was asked for.
    pub(crate) start: Handle,
    /// The first byte that the driver mapped, which may be earlier.
    base: Handle,
}

#[allow(clippy::large_enum_variant, reason = "boxing a launch would cost every launch an allocation")]
pub(crate) enum Operation {
    /// With the memory that commands before it use, which clinch did not enqueue.
    Marker(Vec<Arc<Memory>>),
    Launch(Launch),
    Transfer(Transfer),
    Fill {
        memory: Arc<Memory>,
        bytes: Range<usize>,
        pattern: SmallVec<[u8; 16]>,
    },
    /// Fills `bytes` with the first `seed_bytes` of `seed`, over and over.
    Repeat {
        seed: Arc<Memory>,
        seed_bytes: usize,
        memory: Arc<Memory>,
        bytes: Range<usize>,
    },
    ClearImage {
        image: Arc<Memory>,
        pixels: Pixels,
    },
    Copy {
        memory: [Arc<Memory>; 2],
        offsets: [usize; 2],
        bytes: usize,
    },
    CopyRect {
        memory: [Arc<Memory>; 2],
        layouts: [Layout; 2],
        size: [usize; 3],
    },
    CopyImage {
        images: [Arc<Memory>; 2],
        pixels: Pixels,
    },
    /// A `CopyImage` for images of different kinds, which goes row by row.
    CopyRows {
        images: [Arc<Memory>; 2],
        pixels: Pixels,
    },
    BufferToImage {
        buffer: Arc<Memory>,
        offset: usize,
        image: Arc<Memory>,
        pixels: Pixels,
    },
    ImageToBuffer {
        image: Arc<Memory>,
        pixels: Pixels,
        buffer: Arc<Memory>,
        offset: usize,
    },
    /// Sets `address` when it is enqueued.
    Map {
        memory: Arc<Memory>,
        bytes: Range<usize>,
        mode: MapMode,
        address: Arc<OnceLock<Mapped>>,
    },
    /// Does nothing if the map was never enqueued.
    Unmap {
        memory: Arc<Memory>,
        address: Arc<OnceLock<Mapped>>,
    },
    /// Makes a driver that allocates lazily find the memory now.
    Commit {
        memory: Arc<Memory>,
        keep_contents: bool,
    },
}

impl Operation {
    /// What errors and profiles call this command.
    pub(crate) fn name(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Marker(_) => "marker",
            Self::Launch(launch) => return launch.kernel.name().to_owned().into(),
            Self::Transfer(Transfer { direction: Direction::Up, .. }) => "upload",
            Self::Transfer(_) => "download",
            Self::Fill { .. } | Self::Repeat { .. } | Self::ClearImage { .. } => "fill",
            Self::Copy { .. } | Self::CopyRect { .. } | Self::CopyImage { .. } => "copy",
            Self::CopyRows { .. } | Self::BufferToImage { .. } | Self::ImageToBuffer { .. } => "copy",
            Self::Map { .. } => "map",
            Self::Unmap { .. } => "unmap",
            Self::Commit { .. } => "allocation",
        })
    }

    pub(crate) fn is_upload(&self) -> bool {
        matches!(self, Self::Transfer(Transfer { direction: Direction::Up, .. }))
    }

    #[inline]
    pub(super) fn for_each_memory<'a>(&'a self, mut visit: impl FnMut(&'a Arc<Memory>)) {
        match self {
            Self::Launch(launch) => launch.settings.iter().filter_map(Setting::memory).for_each(visit),
            Self::Marker(all) => all.iter().for_each(visit),
            Self::Copy { memory: both, .. }
            | Self::CopyRect { memory: both, .. }
            | Self::CopyRows { images: both, .. }
            | Self::CopyImage { images: both, .. } => both.iter().for_each(visit),
            Self::Repeat { seed: one, memory: other, .. }
            | Self::BufferToImage { buffer: one, image: other, .. }
            | Self::ImageToBuffer { image: one, buffer: other, .. } => {
                [one, other].into_iter().for_each(visit)
            }
            Self::Transfer(Transfer { memory, .. })
            | Self::Fill { memory, .. }
            | Self::ClearImage { image: memory, .. }
            | Self::Map { memory, .. }
            | Self::Unmap { memory, .. }
            | Self::Commit { memory, .. } => visit(memory),
        }
    }

    /// Makes one call to the driver, so the operation must have no [pieces](Self::pieces).
    ///
    /// # Safety
    /// The slot's wait list must be live events, and its place for an event null or writable.
    pub(super) unsafe fn enqueue(&self, slot: Slot) -> Result<()> {
        let (api, queue, Slot { waits, list, event, .. }) = (slot.api(), slot.queue.raw(), slot);
        macro_rules! enqueue {
            ($name:ident($($argument:expr),*)) => {
                // SAFETY: `self` keeps the objects alive, and the driver copies arrays and patterns at once.
                unsafe { call!(api, $name(queue, $($argument,)* waits, list, event)) }
            };
        }
        match self {
            Self::Marker(_) => enqueue!(clEnqueueMarkerWithWaitList()),
            Self::Repeat { .. } | Self::CopyRows { .. } => unreachable!("these are enqueued as their pieces"),
            // SAFETY: the slot is passed on unchanged, and this function asks the same of it.
            Self::Launch(launch) => unsafe { launch.enqueue(slot) },
            // SAFETY: as above.
            Self::Transfer(transfer) => unsafe { transfer.enqueue(slot) },
            Self::Fill { memory, bytes, pattern } => {
                let start = pattern.as_ptr().cast();
                enqueue!(clEnqueueFillBuffer(memory.raw(), start, pattern.len(), bytes.start, bytes.len()))
            }
            Self::ClearImage { image, pixels: Pixels { origin, size, .. } } => {
                let black = [0_u32; 4];
                enqueue!(clEnqueueFillImage(
                    image.raw(),
                    black.as_ptr().cast(),
                    origin.as_ptr(),
                    size.as_ptr()
                ))
            }
            Self::Copy { memory: [from, to], offsets, bytes } => {
                enqueue!(clEnqueueCopyBuffer(from.raw(), to.raw(), offsets[0], offsets[1], *bytes))
            }
            Self::CopyRect { memory: [from, to], layouts: [source, target], size } => {
                enqueue!(clEnqueueCopyBufferRect(
                    from.raw(),
                    to.raw(),
                    source.origin.as_ptr(),
                    target.origin.as_ptr(),
                    size.as_ptr(),
                    source.row_pitch,
                    source.slice_pitch,
                    target.row_pitch,
                    target.slice_pitch
                ))
            }
            Self::CopyImage { images: [from, to], pixels: Pixels { origin, size, .. } } => {
                enqueue!(clEnqueueCopyImage(
                    from.raw(),
                    to.raw(),
                    origin.as_ptr(),
                    origin.as_ptr(),
                    size.as_ptr()
                ))
            }
            Self::BufferToImage { buffer, offset, image, pixels: Pixels { origin, size, .. } } => {
                enqueue!(clEnqueueCopyBufferToImage(
                    buffer.raw(),
                    image.raw(),
                    *offset,
                    origin.as_ptr(),
                    size.as_ptr()
                ))
            }
            Self::ImageToBuffer { image, pixels: Pixels { origin, size, .. }, buffer, offset } => {
                enqueue!(clEnqueueCopyImageToBuffer(
                    image.raw(),
                    buffer.raw(),
                    origin.as_ptr(),
                    size.as_ptr(),
                    *offset
                ))
            }
            Self::Map { memory, bytes, mode, address } => {
                // The one driver that needs this maps without copying, so it costs nothing.
                let widens = slot.queue.context.quirks.maps_only_whole_buffers;
                let flags = match mode {
                    MapMode::Read => CL_MAP_READ,
                    MapMode::Overwrite if !widens => CL_MAP_WRITE_INVALIDATE_REGION,
                    MapMode::Edit | MapMode::Overwrite => CL_MAP_READ | CL_MAP_WRITE,
                };
                let (start, len) = if widens { (0, memory.size) } else { (bytes.start, bytes.len()) };
                let memory = memory.raw();
                // SAFETY: `self` keeps the object alive.
                let mapped = unsafe {
                    create!(
                        api,
                        clEnqueueMapBuffer(queue, memory, CL_FALSE, flags, start, len, waits, list, event)
                    )
                }?;
                let start = Handle(mapped.wrapping_byte_add(bytes.start - start));
                address.get_or_init(|| Mapped { start, base: Handle(mapped) });
                Ok(())
            }
            Self::Unmap { memory, address } => match address.get() {
                Some(address) => enqueue!(clEnqueueUnmapMemObject(memory.raw(), address.base.0)),
                None => enqueue!(clEnqueueMarkerWithWaitList()),
            },
            Self::Commit { memory, keep_contents } => {
                let flags = if *keep_contents { 0 } else { CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED };
                enqueue!(clEnqueueMigrateMemObjects(1, &memory.raw(), flags))
            }
        }
    }
}
