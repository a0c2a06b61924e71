//! Every command that clinch enqueues, as data, so that it can be held back on the host.

use super::{Direction, Handle, Launch, Layout, Memory, Transfer, queue::Slot};
use crate::Result;
use clinch_sys::*;
use smallvec::SmallVec;
use std::{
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

#[allow(clippy::large_enum_variant, reason = "boxing a launch would cost every launch an allocation")]
pub(crate) enum Operation {
    Marker,
    Launch(Launch),
    Transfer(Transfer),
    Fill {
        memory: Arc<Memory>,
        bytes: Range<usize>,
        pattern: SmallVec<[u8; 16]>,
    },
    ClearImage {
        image: Arc<Memory>,
        size: [usize; 3],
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
        size: [usize; 3],
    },
    BufferToImage {
        buffer: Arc<Memory>,
        offset: usize,
        image: Arc<Memory>,
        size: [usize; 3],
    },
    ImageToBuffer {
        image: Arc<Memory>,
        size: [usize; 3],
        buffer: Arc<Memory>,
        offset: usize,
    },
    /// Sets `address` when it is enqueued.
    Map {
        memory: Arc<Memory>,
        bytes: Range<usize>,
        mode: MapMode,
        address: Arc<OnceLock<Handle>>,
    },
    /// Does nothing if the map was never enqueued.
    Unmap {
        memory: Arc<Memory>,
        address: Arc<OnceLock<Handle>>,
    },
    /// Makes a driver that allocates lazily find the memory now.
    Commit {
        memory: Arc<Memory>,
        keep_contents: bool,
    },
}

impl Operation {
    /// What errors and profiles call this command.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Marker => "marker",
            Self::Launch(launch) => launch.kernel.name(),
            Self::Transfer(Transfer { direction: Direction::Up, .. }) => "upload",
            Self::Transfer(_) => "download",
            Self::Fill { .. } | Self::ClearImage { .. } => "fill",
            Self::Copy { .. } | Self::CopyRect { .. } | Self::CopyImage { .. } => "copy",
            Self::BufferToImage { .. } | Self::ImageToBuffer { .. } => "copy",
            Self::Map { .. } => "map",
            Self::Unmap { .. } => "unmap",
            Self::Commit { .. } => "allocation",
        }
    }

    /// # Safety
    /// The slot's handles and pointers must be valid.
    pub(super) unsafe fn enqueue(&self, slot: Slot) -> Result<()> {
        let Slot { api, queue, waits, list, event } = slot;
        let corner = [0_usize; 3];
        let corner = corner.as_ptr();
        macro_rules! enqueue {
            ($name:ident($($argument:expr),*)) => {
                // SAFETY: `self` keeps the objects alive, and the driver copies arrays and patterns at once.
                unsafe { call!(api, $name(queue, $($argument,)* waits, list, event)) }
            };
        }
        match self {
            Self::Marker => enqueue!(clEnqueueMarkerWithWaitList()),
            // SAFETY: the caller vouches for the slot.
            Self::Launch(launch) => unsafe { launch.enqueue(slot) },
            // SAFETY: as above.
            Self::Transfer(transfer) => unsafe { transfer.enqueue(slot) },
            Self::Fill { memory, bytes, pattern } => {
                let start = pattern.as_ptr().cast();
                enqueue!(clEnqueueFillBuffer(memory.raw(), start, pattern.len(), bytes.start, bytes.len()))
            }
            Self::ClearImage { image, size } => {
                enqueue!(clEnqueueFillImage(image.raw(), [0_u32; 4].as_ptr().cast(), corner, size.as_ptr()))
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
            Self::CopyImage { images: [from, to], size } => {
                enqueue!(clEnqueueCopyImage(from.raw(), to.raw(), corner, corner, size.as_ptr()))
            }
            Self::BufferToImage { buffer, offset, image, size } => {
                enqueue!(clEnqueueCopyBufferToImage(
                    buffer.raw(),
                    image.raw(),
                    *offset,
                    corner,
                    size.as_ptr()
                ))
            }
            Self::ImageToBuffer { image, size, buffer, offset } => {
                enqueue!(clEnqueueCopyImageToBuffer(
                    image.raw(),
                    buffer.raw(),
                    corner,
                    size.as_ptr(),
                    *offset
                ))
            }
            Self::Map { memory, bytes, mode, address } => {
                let flags = match mode {
                    MapMode::Read => CL_MAP_READ,
                    MapMode::Edit => CL_MAP_READ | CL_MAP_WRITE,
                    MapMode::Overwrite => CL_MAP_WRITE_INVALIDATE_REGION,
                };
                let (memory, start, len) = (memory.raw(), bytes.start, bytes.len());
                // SAFETY: `self` keeps the object alive.
                let mapped = unsafe {
                    create!(
                        api,
                        clEnqueueMapBuffer(queue, memory, CL_FALSE, flags, start, len, waits, list, event)
                    )
                }?;
                address.get_or_init(|| Handle(mapped));
                Ok(())
            }
            Self::Unmap { memory, address } => match address.get() {
                Some(address) => enqueue!(clEnqueueUnmapMemObject(memory.raw(), address.0)),
                None => enqueue!(clEnqueueMarkerWithWaitList()),
            },
            Self::Commit { memory, keep_contents } => {
                let flags = if *keep_contents { 0 } else { CL_MIGRATE_MEM_OBJECT_CONTENT_UNDEFINED };
                enqueue!(clEnqueueMigrateMemObjects(1, &memory.raw(), flags))
            }
        }
    }
}
