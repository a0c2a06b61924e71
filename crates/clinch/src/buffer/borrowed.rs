//! Transfers of borrowed slices, which block, copy, or sit in a scope.

use super::{DeviceSlice, Side};
use crate::{
    Context, Element, Error, Result,
    driver::{HostSpan, Shape},
    memory::{Owner, Use},
    schedule::Command,
    sync::Mutex,
};
use std::{
    marker::PhantomData,
    panic::{self, AssertUnwindSafe},
    sync::Arc,
};

/// Transfers of slices that stay borrowed until the scope ends, from [`Context::scope`].
pub struct Scope<'env> {
    transfers: Mutex<Vec<Arc<Command>>>,
    /// Whether it has one transfer, for which its caller waits at once.
    is_blocking: bool,
    borrows: PhantomData<fn(&'env ()) -> &'env ()>,
}

crate::debug!([] Scope<'_>, |scope| transfers: scope.transfers.lock().len());

impl Context {
    /// Runs `work`, which may start transfers of borrowed slices, and then waits for those, also after an error or a
    /// panic.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// let (input, mut output) = ([1, 2, 3], [0; 3]);
    /// let mut buffer = gpu.buffer(3)?;
    /// gpu.scope(|scope| {
    ///     scope.write(&mut buffer, &input)?;
    ///     scope.read(&buffer, &mut output)
    /// })?;
    /// assert_eq!(output, input);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn scope<'env, R>(&self, work: impl FnOnce(&Scope<'env>) -> Result<R>) -> Result<R> {
        Scope::run(false, work)
    }

    pub(super) fn blocking_scope<'env>(&self, work: impl FnOnce(&Scope<'env>) -> Result<()>) -> Result<()> {
        Scope::run(true, work)
    }
}

impl<'env> Scope<'env> {
    fn run<R>(is_blocking: bool, work: impl FnOnce(&Self) -> Result<R>) -> Result<R> {
        let mut scope = Scope { transfers: Mutex::default(), is_blocking, borrows: PhantomData };
        let result = work(&scope)?;
        scope.wait();
        scope.transfers.get_mut().iter().try_for_each(|transfer| transfer.report()).map(|()| result)
    }

    /// Starts uploading `data`, which must have the target's length.
    pub fn write<T: Element>(&self, target: &mut DeviceSlice<T>, data: &'env [T]) -> Result<()> {
        self.upload(target.side(), data)
    }

    /// Starts downloading into `data`, which must have the source's length.
    pub fn read<T: Element>(&self, source: &DeviceSlice<T>, data: &'env mut [T]) -> Result<()> {
        self.download(source.side(), data)
    }

    /// The caller must hold the target exclusively.
    pub(super) fn upload<T: Element>(&self, target: Side<'_>, data: &'env [T]) -> Result<()> {
        Error::unless_equal(data.len(), target.region.bytes.len() / size_of::<T>())?;
        // SAFETY: the slice is borrowed until the scope has waited, and an upload only reads.
        let host = unsafe { HostSpan::new(data.as_ptr().cast_mut().cast(), size_of_val(data)) };
        self.start(target.region.overwritten(), target.shape, host)
    }

    pub(super) fn download<T: Element>(&self, source: Side<'_>, data: &'env mut [T]) -> Result<()> {
        Error::unless_equal(source.region.bytes.len() / size_of::<T>(), data.len())?;
        // SAFETY: the slice is borrowed exclusively until the scope has waited.
        let host = unsafe { HostSpan::new(data.as_mut_ptr().cast(), size_of_val(data)) };
        self.start(source.region.read(), source.shape, host)
    }

    fn start(&self, access: Use<'_>, shape: Shape, host: HostSpan) -> Result<()> {
        let core = &access.object.context.core;
        if self.is_blocking && core.is_worth_copying(host) {
            return core.transfer_copy(access, shape, host);
        }
        let owner = if self.is_blocking { Owner::BlockedCaller } else { Owner::Caller };
        let start = || core.transfer(access, shape, host, owner);
        // Nothing in there should unwind. If it does, the transfer may have started, and the borrow must outlast it.
        let transfer = panic::catch_unwind(AssertUnwindSafe(start)).unwrap_or_else(|panic| {
            self.transfers.lock().extend(core.scheduler.outstanding());
            panic::resume_unwind(panic)
        })?;
        let mut transfers = self.transfers.lock();
        if transfers.len() == transfers.capacity() {
            transfers.retain(|earlier| !earlier.has_succeeded());
        }
        transfers.push(transfer);
        Ok(())
    }

    fn wait(&mut self) {
        self.transfers.get_mut().iter().for_each(|transfer| transfer.wait());
    }
}

impl Drop for Scope<'_> {
    fn drop(&mut self) {
        self.wait();
    }
}
