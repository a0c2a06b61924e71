//! Uploads and downloads that own their host memory.

use super::DeviceSlice;
use crate::{
    Attempt, Element, Error, HostSource, HostTarget, Pending, Result,
    driver::Shape,
    memory::{Lent, Operand, Region},
};

pub(super) fn download<T: Element>(region: &Region<'_>) -> Result<Pending<Vec<T>>> {
    Lent::fresh(region.bytes.len() / size_of::<T>())?
        .transfer(region.read(), Shape::Linear(region.bytes.start))
}

impl<T: Element> DeviceSlice<T> {
    /// Uploads `data`, which must have this length. It returns at once, and the future gives `data` back.
    pub fn write<H: HostSource<Item = T>>(&mut self, data: H) -> Result<Pending<H>> {
        self.write_lent(Lent::source(data))
    }

    pub(super) fn write_lent<H: HostSource>(&mut self, lent: Lent<H>) -> Result<Pending<H>> {
        Error::unless_equal(lent.span.len() / size_of::<T>(), self.len())?;
        lent.transfer(self.region().overwritten(), Shape::Linear(self.window.bytes.start))
    }

    /// Like [`write`](Self::write), but gives `data` back instead of waiting for room.
    pub fn try_write<H: HostSource<Item = T>>(&mut self, data: H) -> Result<Attempt<Pending<H>, H>> {
        self.context().clone().attempt(self.window.bytes.len(), data, |data| self.write(data))
    }

    /// Uploads what a host step, or a download from any context, is going to give. Later commands on this buffer
    /// see that data, as if the call had waited for it.
    pub fn write_when<H: HostSource<Item = T>>(&mut self, data: Pending<H>) -> Result<Pending<()>> {
        Ok(self.pending(self.context().core.upload_later(&self.region(), data)?))
    }

    /// Downloads the elements into a new vector. It returns at once.
    pub fn download(&self) -> Result<Pending<Vec<T>>> {
        download(&self.region())
    }

    /// Downloads the elements into `target`, which must have this length. It returns at once, and the future gives
    /// `target` back.
    pub fn download_into<H: HostTarget<Item = T>>(&self, target: H) -> Result<Pending<H>> {
        let lent = Lent::target(target);
        Error::unless_equal(self.len(), lent.span.len() / size_of::<T>())?;
        lent.transfer(self.region().read(), Shape::Linear(self.window.bytes.start))
    }

    /// Like [`download`](Self::download), but does nothing instead of waiting for room.
    pub fn try_download(&self) -> Result<Attempt<Pending<Vec<T>>>> {
        self.context().attempt(self.window.bytes.len(), (), |()| self.download())
    }

    /// Like [`download_into`](Self::download_into), but gives `target` back instead of waiting for room.
    pub fn try_download_into<H: HostTarget<Item = T>>(&self, target: H) -> Result<Attempt<Pending<H>, H>> {
        self.context().attempt(self.window.bytes.len(), target, |target| self.download_into(target))
    }

    /// Downloads the elements and waits for them.
    pub fn to_vec(&self) -> Result<Vec<T>> {
        self.download()?.wait()
    }
}
