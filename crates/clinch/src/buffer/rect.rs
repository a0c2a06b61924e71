//! Transfers and copies of rectangles and boxes.

use super::{Buffer, DeviceSlice, copy_shaped};
use crate::{
    Element, Error, HostSource, HostTarget, Pending, Result,
    driver::{Layout, Operation, Shape},
    memory::{Lent, Operand, Region},
};
use std::ops::Range;

/// A rectangle or a box in a row-major array. All its measures are in elements, x first.
///
/// ```
/// # use clinch::Rect;
/// # let gpu = clinch::Context::new()?;
/// let mut table = gpu.buffer::<u8>(4 * 3)?;
/// let middle = Rect::new([4, 3], [1, 1], [2, 2]);
/// table.write_rect(middle, vec![1, 2, 3, 4], Rect::whole([2, 2]))?;
/// assert_eq!(table.to_vec()?, [0, 0, 0, 0,  0, 1, 2, 0,  0, 3, 4, 0]);
/// assert_eq!(table.download_rect(middle)?.wait()?, [1, 2, 3, 4]);
/// # Ok::<(), clinch::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rect {
    array: [usize; 3],
    origin: [usize; 3],
    size: [usize; 3],
}

pub(crate) fn padded<const D: usize>(given: [usize; D], rest: usize) -> [usize; 3] {
    const { assert!(D >= 1 && D <= 3, "OpenCL has one to three dimensions") };
    std::array::from_fn(|axis| given.get(axis).copied().unwrap_or(rest))
}

/// A rectangle that has been checked against the memory that it lies in.
struct Placed {
    row_pitch: usize,
    slice_pitch: usize,
    /// From its first byte to its last.
    span: Range<usize>,
}

impl Rect {
    /// `size` elements from `origin`, in an array whose measures are `array`.
    pub fn new<const D: usize>(array: [usize; D], origin: [usize; D], size: [usize; D]) -> Self {
        Self { array: padded(array, 1), origin: padded(origin, 0), size: padded(size, 1) }
    }

    /// All of an array with these measures.
    pub fn whole<const D: usize>(size: [usize; D]) -> Self {
        Self::new(size, [0; D], size)
    }

    pub(crate) fn ensure_inside(origin: [usize; 3], size: [usize; 3], array: [usize; 3]) -> Result<()> {
        (0..3).try_for_each(|axis| match origin[axis].saturating_add(size[axis]) {
            end if end > array[axis] => {
                Err(Error::OutOfBounds { range: origin[axis]..end, len: array[axis] })
            }
            _ => Ok(()),
        })
    }

    /// `memory` is the bytes of the whole array.
    fn place<T>(self, memory: Range<usize>) -> Result<Placed> {
        let (len, needed) =
            (memory.len() / size_of::<T>(), self.array.iter().fold(1, |all, side| side.saturating_mul(all)));
        if needed > len {
            return Err(Error::OutOfBounds { range: 0..needed, len });
        }
        Self::ensure_inside(self.origin, self.size, self.array)?;
        if self.size.contains(&0) {
            return Ok(Placed { row_pitch: 1, slice_pitch: 1, span: 0..0 });
        }
        let row_pitch = self.array[0] * size_of::<T>();
        let slice_pitch = row_pitch * self.array[1];
        let offset = |[x, y, z]: [usize; 3]| x * size_of::<T>() + y * row_pitch + z * slice_pitch;
        let start = memory.start + offset(self.origin);
        let end = start + offset([self.size[0], self.size[1] - 1, self.size[2] - 1]);
        Ok(Placed { row_pitch, slice_pitch, span: start..end })
    }

    /// The size with its rows in bytes, if `other` has the same.
    fn common_size<T>(self, other: Self) -> Result<[usize; 3]> {
        if self.size != other.size {
            let problem =
                format!("the rectangles measure {:?} and {:?}; give both one size", self.size, other.size);
            return Err(Error::invalid(problem));
        }
        Ok([self.size[0].saturating_mul(size_of::<T>()), self.size[1], self.size[2]])
    }
}

impl Placed {
    /// Its layout in memory where its first byte is at `start`.
    fn layout(&self, start: usize) -> Layout {
        let Self { row_pitch, slice_pitch, .. } = *self;
        let origin = [start % row_pitch, start % slice_pitch / row_pitch, start / slice_pitch];
        Layout { origin, row_pitch, slice_pitch }
    }

    /// Whether its rows follow one another, with no bytes between them.
    fn is_packed(&self, size: [usize; 3]) -> bool {
        self.span.is_empty() || size.iter().product::<usize>() == self.span.len()
    }
}

impl<T: Element> DeviceSlice<T> {
    /// Uploads the rectangle `from` of `data` to the rectangle `to` here. The future gives `data` back.
    pub fn write_rect<H: HostSource<Item = T>>(
        &mut self,
        to: Rect,
        data: H,
        from: Rect,
    ) -> Result<Pending<H>> {
        self.change_array(to, |array| array.transfer_rect(to, Lent::source(data), from, true))
    }

    /// Downloads a rectangle into a new vector, row after row.
    pub fn download_rect(&self, from: Rect) -> Result<Pending<Vec<T>>> {
        let len = if from.place::<T>(self.region().bytes)?.span.is_empty() {
            0
        } else {
            from.size.iter().product()
        };
        let copy = self.realigned(from)?;
        copy.as_deref().unwrap_or(self).transfer_rect(
            from,
            Lent::fresh(len, self.context())?,
            Rect::whole(from.size),
            false,
        )
    }

    /// Downloads the rectangle `from` to the rectangle `to` of `target`. The future gives `target` back.
    pub fn download_rect_into<H: HostTarget<Item = T>>(
        &self,
        from: Rect,
        target: H,
        to: Rect,
    ) -> Result<Pending<H>> {
        let copy = self.realigned(from)?;
        copy.as_deref().unwrap_or(self).transfer_rect(from, Lent::target(target), to, false)
    }

    /// OpenCL sees a buffer as one stack of slices, and NVIDIA's driver refuses some rectangles that do not fit that
    /// picture. This copies the array of a view that starts in the middle of a slice.
    fn realigned(&self, rect: Rect) -> Result<Option<Buffer<T>>> {
        let Placed { slice_pitch, .. } = rect.place::<T>(self.region().bytes)?;
        if self.window.bytes.start.is_multiple_of(slice_pitch) {
            return Ok(None);
        }
        self.context().import(&self.slice(..rect.array.iter().product::<usize>())?).map(Some)
    }

    fn change_array<R>(&mut self, rect: Rect, change: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let Some(copy) = self.realigned(rect)? else { return change(self) };
        let changed = change(&copy)?;
        self.slice_mut(..copy.len())?.copy_from(&copy).map(|_| changed)
    }

    fn transfer_rect<H: HostSource>(
        &self,
        here: Rect,
        mut lent: Lent<H>,
        there: Rect,
        writes: bool,
    ) -> Result<Pending<H>> {
        let (region, size) = (self.region(), here.common_size::<T>(there)?);
        let (device, host) = (here.place::<T>(region.bytes.clone())?, there.place::<T>(0..lent.span.len())?);
        lent.span = lent.span.part(host.span.clone());
        let shape = Shape::Rect { device: device.layout(device.span.start), host: host.layout(0), size };
        let touched = Region::new(region.object, device.span.clone());
        let access = match (writes, device.is_packed(size)) {
            (false, _) => touched.read(),
            (true, true) => touched.overwritten(),
            (true, false) => touched.updated(),
        };
        lent.transfer(access, shape)
    }

    /// Copies the rectangle `from` of `source` to the rectangle `to` here.
    pub fn copy_rect_from(&mut self, to: Rect, source: &DeviceSlice<T>, from: Rect) -> Result<Pending<()>> {
        let copy = source.realigned(from)?;
        self.change_array(to, |array| array.copy_rect(to, copy.as_deref().unwrap_or(source), from))
    }

    fn copy_rect(&self, to: Rect, source: &Self, from: Rect) -> Result<Pending<()>> {
        let (source, target, size) = (source.region(), self.region(), from.common_size::<T>(to)?);
        source.ensure_in(self.context(), || "the source of the copy".into())?;
        let (from, to) = (from.place::<T>(source.bytes.clone())?, to.place::<T>(target.bytes.clone())?);
        let read = Region::new(source.object, from.span.clone());
        let written = Region::new(target.object, to.span.clone());
        copy_shaped(&read, &written, to.is_packed(size), |source, target| Operation::CopyRect {
            layouts: [from.layout(source.1), to.layout(target.1)],
            memory: [source.0, target.0],
            size,
        })
    }
}
