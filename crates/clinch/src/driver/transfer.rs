//! Commands that move bytes between host memory and a memory object.

use super::{Handle, Memory, Pixels, process::touching_driver_memory, queue::Slot};
use crate::Result;
use clinch_sys::*;
use std::{ops::Range, sync::Arc};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    Up,
    Down,
}

/// Host bytes that are lent to a transfer.
#[derive(Clone, Copy)]
pub(crate) struct HostSpan {
    start: Handle,
    len: usize,
}

impl HostSpan {
    /// # Safety
    /// Until every transfer and copy that uses the span has finished, the bytes must stay allocated and nothing
    /// else may change them. If the span is ever a destination, they must be writable and nothing else may read
    /// them.
    pub(crate) unsafe fn new(start: *mut u8, len: usize) -> Self {
        Self { start: Handle(start.cast()), len }
    }

    pub(crate) fn len(self) -> usize {
        self.len
    }

    pub(crate) fn address(self) -> usize {
        self.start.0.addr()
    }

    pub(crate) fn part(self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: Handle(self.start.0.wrapping_byte_add(range.start)), len: range.len() }
    }

    pub(crate) fn copy_from(self, source: Self) {
        assert_eq!(self.len, source.len);
        // SAFETY: both spans are lent for this, and a destination overlaps nothing that is in use.
        touching_driver_memory(|| unsafe { self.start.0.copy_from_nonoverlapping(source.start.0, self.len) });
    }
}

/// Where a box lies in linear memory. The first coordinate and the pitches are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub(crate) origin: [usize; 3],
    pub(crate) row_pitch: usize,
    pub(crate) slice_pitch: usize,
}

impl Layout {
    /// The layout of a box that starts `corner` further on.
    pub(super) fn from(self, corner: [usize; 3]) -> Self {
        Self { origin: std::array::from_fn(|axis| self.origin[axis] + corner[axis]), ..self }
    }

    /// Where the box's first byte is.
    pub(super) fn offset(self) -> usize {
        self.origin[0] + self.origin[1] * self.row_pitch + self.origin[2] * self.slice_pitch
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Shape {
    /// The whole span, from this offset in a buffer.
    Linear(usize),
    /// A box whose rows are `size[0]` bytes long.
    Rect { device: Layout, host: Layout, size: [usize; 3] },
    /// A box of pixels, packed on the host.
    Image(Pixels),
}

/// Whoever makes a transfer has checked that its shape lies inside the span.
#[derive(Clone)]
pub(crate) struct Transfer {
    pub(crate) direction: Direction,
    pub(crate) memory: Arc<Memory>,
    pub(crate) shape: Shape,
    pub(crate) host: HostSpan,
}

impl Transfer {
    /// The bytes that really move, which leaves out the gaps between a box's rows.
    pub(crate) fn bytes(&self) -> usize {
        match self.shape {
            Shape::Rect { size, .. } => size.iter().product(),
            Shape::Linear(_) | Shape::Image(_) => self.host.len,
        }
    }

    /// # Safety
    /// The slot's wait list must be live events, and its place for an event null or writable.
    pub(super) unsafe fn enqueue(&self, slot: Slot) -> Result<()> {
        let (api, queue, Slot { waits, list, event, .. }) = (slot.api(), slot.queue.raw(), slot);
        let (memory, host) = (self.memory.raw(), self.host.start.0);
        macro_rules! either {
            ($write:ident, $read:ident, $($shape:expr),*) => {
                // SAFETY: the span is lent until the command has finished, and holds the shape.
                unsafe {
                    match self.direction {
                        Direction::Up => call!(api, $write(queue, memory, CL_FALSE, $($shape,)* host, waits, list, event)),
                        Direction::Down => call!(api, $read(queue, memory, CL_FALSE, $($shape,)* host, waits, list, event)),
                    }
                }
            };
        }
        match &self.shape {
            Shape::Linear(offset) => {
                either!(clEnqueueWriteBuffer, clEnqueueReadBuffer, *offset, self.host.len)
            }
            Shape::Rect { device, host, size } => either!(
                clEnqueueWriteBufferRect,
                clEnqueueReadBufferRect,
                device.origin.as_ptr(),
                host.origin.as_ptr(),
                size.as_ptr(),
                device.row_pitch,
                device.slice_pitch,
                host.row_pitch,
                host.slice_pitch
            ),
            Shape::Image(Pixels { origin, size, .. }) => {
                either!(clEnqueueWriteImage, clEnqueueReadImage, origin.as_ptr(), size.as_ptr(), 0, 0)
            }
        }
    }
}
