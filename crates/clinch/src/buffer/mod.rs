//! Typed device memory.

mod borrowed;
mod copy;
mod detour;
mod guard;
mod rect;
mod slice;
mod transfer;
mod view;

pub use borrowed::Scope;
pub(crate) use detour::{End, copy_shaped};
pub(crate) use guard::Opening;
pub use guard::{EditGuard, ReadGuard};
pub use rect::Rect;
pub(crate) use rect::padded;
pub use slice::DeviceSlice;
pub(crate) use slice::{Window, byte_range};
pub(crate) use transfer::Side;
pub use view::{View, ViewMut};

use crate::{
    Attempt, Context, Element, Error, HostSource, Pending, Readable, Refused, Result,
    memory::{Lent, Object, byte_len},
    schedule::Lane,
};
use std::{marker::PhantomData, sync::Arc};

/// Elements in device memory. Its methods are those of [`DeviceSlice`], as a `Vec`'s are those of a slice.
///
/// A buffer may be dropped at any time, also while commands use it. Its memory then goes back to a pool.
pub struct Buffer<T> {
    window: Window,
    element: PhantomData<T>,
}

/// Whether so many bytes can be seen as elements of `U`.
pub(crate) fn ensure_whole<U: Element>(bytes: usize) -> Result<()> {
    match byte_len::<U>(1)? {
        element if bytes.is_multiple_of(element) => Ok(()),
        element => Err(Error::invalid(format!(
            "{bytes} bytes are no whole number of {element}-byte elements; pad them"
        ))),
    }
}

impl<T: Element> Buffer<T> {
    pub(crate) fn of(object: Arc<Object>) -> Self {
        Self { window: Window::whole(object), element: PhantomData }
    }

    /// The same bytes as elements of another type. [`cast_ref`](DeviceSlice::cast_ref) and
    /// [`cast_mut`](DeviceSlice::cast_mut) only borrow the buffer.
    pub fn cast<U: Element>(self) -> Result<Buffer<U>> {
        ensure_whole::<U>(self.window.bytes.len())?;
        Ok(Buffer { window: self.window, element: PhantomData })
    }
}

impl Context {
    /// A buffer of `len` elements that read as zeros. They are really zeroed only where nothing else sets them
    /// first.
    pub fn buffer<T: Element>(&self, len: usize) -> Result<Buffer<T>> {
        self.buffer_for(len, self.core.only_lane())
    }

    fn buffer_for<T: Element>(&self, len: usize, lane: Option<&Arc<Lane>>) -> Result<Buffer<T>> {
        Object::pooled(self, byte_len::<T>(len)?, lane).map(Buffer::of)
    }

    /// A new buffer with these elements. This takes the `Vec`, `Box`, `Arc` or [`Pinned`](crate::Pinned), returns at
    /// once, and drops it when the upload is over.
    pub fn upload<H: HostSource>(&self, data: H) -> Result<Buffer<H::Item>> {
        self.upload_returning(data).map(|(buffer, _)| buffer)
    }

    /// Like [`upload`](Self::upload), with a future that gives the host memory back for reuse.
    pub fn upload_returning<H: HostSource>(&self, data: H) -> Result<(Buffer<H::Item>, Pending<H>)> {
        self.start_upload(data).map_err(Refused::into_error)
    }

    /// Like [`upload`](Self::upload), but an error comes with `data`, so that it can be tried again or elsewhere.
    ///
    /// ```
    /// let gpu = clinch::Context::builder().memory_limit(1 << 20).open()?;
    /// let refused = gpu.upload_or_give_back(vec![7_u8; 2 << 20]).unwrap_err();
    /// assert!(matches!(refused.error, clinch::Error::DeviceFull { .. }));
    /// assert_eq!(refused.data, vec![7; 2 << 20]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn upload_or_give_back<H: HostSource>(&self, data: H) -> Result<Buffer<H::Item>, Refused<H>> {
        self.start_upload(data).map(|(buffer, _)| buffer)
    }

    /// Awaits [room](Self::ready), and then does what [`upload`](Self::upload) does. Like every `_when_ready` form, it
    /// has done nothing until it ends, and so can be dropped at any time.
    pub async fn upload_when_ready<H: HostSource>(&self, data: H) -> Result<Buffer<H::Item>> {
        self.when_ready(size_of_val(data.as_slice()), || self.upload(data)).await
    }

    #[allow(clippy::type_complexity, reason = "it is the pair of `upload_returning`")]
    fn start_upload<H: HostSource>(&self, data: H) -> Result<(Buffer<H::Item>, Pending<H>), Refused<H>> {
        let lent = Lent::source(data);
        match byte_len::<H::Item>(1).and_then(|size| self.buffer_for(lent.span.len() / size, None)) {
            Ok(buffer) => buffer.side().upload(lent).map(|returned| (buffer, returned)),
            Err(error) => Err(lent.refuse(error)),
        }
    }

    /// Like [`upload`](Self::upload), but gives `data` back instead of waiting for room.
    pub fn try_upload<H: HostSource>(&self, data: H) -> Result<Attempt<Buffer<H::Item>, H>> {
        self.attempt(size_of_val(data.as_slice()), data, |data| self.upload(data))
    }

    /// A copy in this context of data from any other, also of another platform. It goes through host memory,
    /// without holding the caller.
    pub fn import<S: Readable + ?Sized>(&self, source: &S) -> Result<Buffer<S::Item>> {
        let region = source.region();
        let mut buffer = self.buffer_for(region.bytes.len() / size_of::<S::Item>(), None)?;
        if region.object.context == *self {
            buffer.copy_from(source)?;
        } else {
            region.prepare()?;
            buffer.write_when(Side::linear(region).download::<S::Item>()?)?;
        }
        Ok(buffer)
    }
}
