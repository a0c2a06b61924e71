//! Ranges of a buffer, and parts of one that run side by side.

use super::{DeviceSlice, Window, ensure_whole};
use crate::{Element, Error, Result};
use std::{
    marker::PhantomData,
    ops::{Range, RangeBounds},
};

/// A range of a buffer, for reading. Its methods are those of [`DeviceSlice`].
pub struct View<'a, T> {
    pub(super) window: Window,
    borrow: PhantomData<&'a [T]>,
}

/// A range or a part of a buffer, for reading and writing. Its methods are those of [`DeviceSlice`].
pub struct ViewMut<'a, T> {
    pub(super) window: Window,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Element> DeviceSlice<T> {
    /// A range of the elements, for reading. Commands on it are ordered with all others on the buffer.
    ///
    /// Any range can be transferred, copied, mapped or passed to a kernel. Unless it starts at a multiple of
    /// [`Device::alignment`](crate::Device::alignment), the kernel works on a temporary copy of it.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut buffer = gpu.buffer::<u8>(6)?;
    /// buffer.slice_mut(1..3)?.write(vec![7, 8])?;
    /// assert_eq!(buffer.slice(..4)?.download()?.wait()?, [0, 7, 8, 0]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        Ok(View { window: Window::new(self.window.object.clone(), self.locate(range)?), borrow: PhantomData })
    }

    /// Like [`slice`](Self::slice), for writing too.
    pub fn slice_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        Ok(ViewMut { window: self.slice(range)?.window, borrow: PhantomData })
    }

    /// The same bytes as elements of another type, for reading.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let mut floats = gpu.buffer::<f32>(8)?;
    /// floats.cast_mut::<[f32; 4]>()?.fill([1.0, 2.0, 3.0, 4.0])?; // or pass it for a `float4 *`
    /// assert_eq!(floats.slice(3..5)?.cast_ref::<[f32; 2]>()?.to_vec()?, [[4.0, 1.0]]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn cast_ref<U: Element>(&self) -> Result<View<'_, U>> {
        ensure_whole::<U>(self.window.bytes.len())?;
        Ok(View { window: self.slice(..)?.window, borrow: PhantomData })
    }

    /// Like [`cast_ref`](Self::cast_ref), for writing too.
    pub fn cast_mut<U: Element>(&mut self) -> Result<ViewMut<'_, U>> {
        Ok(ViewMut { window: self.cast_ref::<U>()?.window, borrow: PhantomData })
    }

    /// Two parts whose commands need not wait for each other. Each must start at a multiple of
    /// [`Device::alignment`](crate::Device::alignment). Later commands on the buffer wait for both.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let half = gpu.device().alignment();
    /// let mut buffer = gpu.buffer::<u8>(2 * half)?;
    /// # if let Err(clinch::Error::Unsupported { .. }) = buffer.split_at_mut(half) { return Ok(()) }
    /// let (mut left, mut right) = buffer.split_at_mut(half)?;
    /// left.fill(1)?;
    /// right.write(vec![2; half])?; // overlaps with the fill
    /// assert_eq!(buffer.slice(half - 1..=half)?.to_vec()?, [1, 2]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        let ranges = [self.locate(..middle)?, self.locate(middle..)?];
        let [left, right] = self.split(ranges.into_iter())?.try_into().expect("two ranges give two parts");
        Ok((left, right))
    }

    /// Parts of `len` elements each, the last maybe shorter, as for [`split_at_mut`](Self::split_at_mut).
    pub fn chunks_mut(&mut self, len: usize) -> Result<Vec<ViewMut<'_, T>>> {
        if len == 0 {
            return Err(Error::invalid("a chunk has no elements; ask for at least one"));
        }
        let (bytes, step) = (self.window.bytes.clone(), len.saturating_mul(size_of::<T>()));
        self.split(bytes.clone().step_by(step).map(|start| start..bytes.end.min(start.saturating_add(step))))
    }

    fn split(&mut self, ranges: impl Iterator<Item = Range<usize>>) -> Result<Vec<ViewMut<'_, T>>> {
        let parts = self.window.object.split(ranges)?.into_iter();
        Ok(parts.map(|part| ViewMut { window: Window::whole(part), borrow: PhantomData }).collect())
    }
}
