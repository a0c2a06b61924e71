//! Uploads and downloads of all of a buffer, a view or an image.

use super::DeviceSlice;
use crate::{
    Attempt, Element, Error, HostSource, HostTarget, Image, Layering, Pending, Pixel, Refused, Result,
    driver::Shape,
    memory::{Lent, Operand, Region},
};

/// The device's side of a transfer.
pub(crate) struct Side<'a> {
    pub(crate) region: Region<'a>,
    pub(crate) shape: Shape,
}

impl<'a> Side<'a> {
    pub(super) fn linear(region: Region<'a>) -> Self {
        Self { shape: Shape::Linear(region.bytes.start), region }
    }

    fn bytes(&self) -> usize {
        self.region.bytes.len()
    }

    pub(super) fn upload<H: HostSource>(&self, lent: Lent<H>) -> Result<Pending<H>, Refused<H>> {
        let size = size_of::<H::Item>();
        match Error::unless_equal(lent.span.len() / size, self.bytes() / size) {
            Ok(()) => lent.transfer_or_give_back(self.region.overwritten(), self.shape),
            Err(error) => Err(lent.refuse(error)),
        }
    }

    fn download_into<H: HostSource>(&self, lent: Lent<H>) -> Result<Pending<H>> {
        let size = size_of::<H::Item>();
        Error::unless_equal(self.bytes() / size, lent.span.len() / size)?;
        lent.transfer(self.region.read(), self.shape)
    }

    pub(super) fn download<T: Element>(&self) -> Result<Pending<Vec<T>>> {
        self.download_into(Lent::fresh(self.bytes() / size_of::<T>(), &self.region.object.context)?)
    }
}

impl<T: Element> DeviceSlice<T> {
    pub(super) fn side(&self) -> Side<'_> {
        Side::linear(self.region())
    }
}

/// Buffers and images have the same methods, each on top of its own `side`.
macro_rules! transfers {
    ([$($generics:tt)*] $type:ty) => {
        impl<$($generics)*> $type {
            /// Uploads `data`, which must have this length. It returns at once, and the future gives `data` back.
            pub fn write<H: HostSource<Item = T>>(&mut self, data: H) -> Result<Pending<H>> {
                self.side().upload(Lent::source(data)).map_err(Refused::into_error)
            }

            /// Like [`write`](Self::write), but gives `data` back instead of waiting for room.
            pub fn try_write<H: HostSource<Item = T>>(&mut self, data: H) -> Result<Attempt<Pending<H>, H>> {
                self.context().clone().attempt(self.side().bytes(), data, |data| self.write(data))
            }

            /// Awaits [room](crate::Context::ready), and then does what [`write`](Self::write) does.
            pub async fn write_when_ready<H: HostSource<Item = T>>(&mut self, data: H) -> Result<Pending<H>> {
                self.context().clone().when_ready(self.side().bytes(), || self.write(data)).await
            }

            /// Uploads what a host step, or a download from any context, is going to give. Later commands on this
            /// memory see that data, as if the call had waited for it.
            pub fn write_when<H: HostSource<Item = T>>(&mut self, data: Pending<H>) -> Result<Pending<()>> {
                let (Side { region, shape }, core) = (self.side(), &self.context().core);
                Ok(Pending::of(&core.scheduler, core.upload_later(&region, shape, data)?))
            }

            /// Uploads a slice of this length. A small one is copied, and for a large one the call blocks.
            pub fn write_from(&mut self, data: &[T]) -> Result<()> {
                self.context().blocking_scope(|scope| scope.upload(self.side(), data))
            }

            /// Downloads the elements into a new vector. It returns at once.
            pub fn download(&self) -> Result<Pending<Vec<T>>> {
                self.side().download()
            }

            /// Like [`download`](Self::download), but does nothing instead of waiting for room.
            pub fn try_download(&self) -> Result<Attempt<Pending<Vec<T>>>> {
                self.context().attempt(self.side().bytes(), (), |()| self.download())
            }

            /// Awaits [room](crate::Context::ready), and then does what [`download`](Self::download) does.
            pub async fn download_when_ready(&self) -> Result<Pending<Vec<T>>> {
                self.context().when_ready(self.side().bytes(), || self.download()).await
            }

            /// Downloads the elements into `target`, which must have this length. It returns at once, and the future
            /// gives `target` back.
            pub fn download_into<H: HostTarget<Item = T>>(&self, target: H) -> Result<Pending<H>> {
                self.side().download_into(Lent::target(target))
            }

            /// Like [`download_into`](Self::download_into), but gives `target` back instead of waiting for room.
            pub fn try_download_into<H: HostTarget<Item = T>>(&self, target: H) -> Result<Attempt<Pending<H>, H>> {
                self.context().attempt(self.side().bytes(), target, |target| self.download_into(target))
            }

            /// Awaits [room](crate::Context::ready), and then does what [`download_into`](Self::download_into) does.
            pub async fn download_into_when_ready<H: HostTarget<Item = T>>(&self, target: H) -> Result<Pending<H>> {
                self.context().when_ready(self.side().bytes(), || self.download_into(target)).await
            }

            /// Downloads the elements and waits for them.
            pub fn to_vec(&self) -> Result<Vec<T>> {
                self.download()?.wait()
            }

            /// Downloads into a slice of this length, and blocks until it is there.
            pub fn read_into(&self, data: &mut [T]) -> Result<()> {
                self.context().blocking_scope(|scope| scope.download(self.side(), data))
            }

            /// Holds every later command on this memory back until `event` is done: a [`Gate`](crate::Gate), a host
            /// step, or a command of any context. If that fails, they do too. Once the program has been given that
            /// error, overwriting all of the buffer or image makes it good again. If more than 16 holds were unfinished at
            /// once, that is certain only when they have all ended.
            pub fn hold_until<U>(&mut self, event: &Pending<U>) -> Result<()> {
                self.side().region.hold_until(event.command())
            }
        }
    };
}

transfers!([T: Element] DeviceSlice<T>);
transfers!([T: Pixel, const D: usize, L: Layering] Image<T, D, L>);
