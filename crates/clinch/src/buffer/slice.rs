//! The unsized type that buffers and their views dereference to.

use super::{Buffer, View, ViewMut};
use crate::{
    Context, Element, Error, Pending, Readable, Result, Writable,
    memory::{Object, Operand, Region},
    schedule::Command,
};
use std::{
    marker::PhantomData,
    ops::{Bound, Deref, DerefMut, Range, RangeBounds},
    sync::Arc,
};

/// A range of an object. The tail only makes [`DeviceSlice`] unsized, so that `mem::swap` cannot take a view out
/// of its borrow.
pub(crate) struct Window<Tail: ?Sized = [(); 0]> {
    pub(crate) object: Arc<Object>,
    pub(crate) bytes: Range<usize>,
    _tail: Tail,
}

impl Window {
    pub(super) fn new(object: Arc<Object>, bytes: Range<usize>) -> Self {
        Self { object, bytes, _tail: [] }
    }

    pub(super) fn whole(object: Arc<Object>) -> Self {
        let bytes = 0..object.size();
        Self::new(object, bytes)
    }
}

/// Elements in device memory: a whole [`Buffer`], or a [`View`] or [`ViewMut`] of part of one.
///
/// Commands that read take `&self` and those that write take `&mut self`, and their order follows from that. The
/// borrow ends when the call returns, long before the command does.
#[repr(transparent)]
pub struct DeviceSlice<T> {
    element: PhantomData<T>,
    pub(super) window: Window<[()]>,
}

impl<T: Element> DeviceSlice<T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.window.bytes.len() / size_of::<T>()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.window.bytes.is_empty()
    }

    /// The context that the memory belongs to.
    pub fn context(&self) -> &Context {
        &self.window.object.context
    }

    pub(super) fn pending(&self, command: Arc<Command>) -> Pending<()> {
        Pending::of(&self.context().core.scheduler, command)
    }

    /// Where these elements are in the object.
    pub(super) fn locate(&self, elements: impl RangeBounds<usize>) -> Result<Range<usize>> {
        let (bytes, start) = (byte_range::<T>(elements, self.len())?, self.window.bytes.start);
        Ok(start + bytes.start..start + bytes.end)
    }
}

/// The bytes of a range out of `len` elements.
pub(crate) fn byte_range<T>(elements: impl RangeBounds<usize>, len: usize) -> Result<Range<usize>> {
    let start = match elements.start_bound() {
        Bound::Included(start) => *start,
        Bound::Excluded(start) => start.saturating_add(1),
        Bound::Unbounded => 0,
    };
    let end = match elements.end_bound() {
        Bound::Included(end) => end.saturating_add(1),
        Bound::Excluded(end) => *end,
        Bound::Unbounded => len,
    };
    if start > end || end > len {
        return Err(Error::OutOfBounds { range: start..end, len });
    }
    Ok(start * size_of::<T>()..end * size_of::<T>())
}

macro_rules! readable {
    ($($name:ident<$($lifetime:lifetime,)? T>),*) => {$(
        impl<T: Element> Operand for $name<$($lifetime,)? T> {
            fn region(&self) -> Region<'_> {
                Region::new(&self.window.object, self.window.bytes.clone())
            }
        }

        impl<T: Element> Readable for $name<$($lifetime,)? T> {
            type Item = T;
        }

        crate::debug!([T: Element] $name<$($lifetime,)? T>, |slice| len: slice.len());
    )*};
}
readable!(DeviceSlice<T>, Buffer<T>, View<'_, T>, ViewMut<'_, T>);

impl<T: Element> Writable for DeviceSlice<T> {}

macro_rules! shared {
    ($($owner:ty),*) => {$(
        impl<T: Element> Deref for $owner {
            type Target = DeviceSlice<T>;

            fn deref(&self) -> &DeviceSlice<T> {
                let window: *const Window<[()]> = &self.window;
                // SAFETY: `DeviceSlice` is transparent over an unsized window.
                unsafe { &*(window as *const DeviceSlice<T>) }
            }
        }
    )*};
}
shared!(Buffer<T>, View<'_, T>, ViewMut<'_, T>);

macro_rules! exclusive {
    ($($owner:ty),*) => {$(
        impl<T: Element> DerefMut for $owner {
            fn deref_mut(&mut self) -> &mut DeviceSlice<T> {
                let window: *mut Window<[()]> = &mut self.window;
                // SAFETY: `DeviceSlice` is transparent over an unsized window.
                unsafe { &mut *(window as *mut DeviceSlice<T>) }
            }
        }

        impl<T: Element> Writable for $owner {}
    )*};
}
exclusive!(Buffer<T>, ViewMut<'_, T>);
