//! The handle to an open device.

mod builder;
mod core;
mod lane;

pub(crate) use self::core::Core;
pub use builder::ContextBuilder;
pub use lane::Lane;

use crate::{
    Counters, Device, Element, Error, Pending, Pinned, Result, Timing,
    driver::process,
    schedule::{Caller, Dependencies, Dependency, Listener, without_waiting},
};
use std::{future::poll_fn, sync::Arc};

/// An open device, with its lanes and pools.
///
/// Clones are handles to the same context, and so are its buffers, images, mirrors, programs, kernels, lanes and
/// gates. Dropping the last handle waits for the work in flight, and for programs that are still being stored in
/// the cache. No other drop blocks.
#[derive(Clone)]
pub struct Context {
    pub(crate) core: Arc<Core>,
}

crate::debug!([] Context, |context| device: context.device());

impl PartialEq for Context {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.core, &other.core)
    }
}

impl Eq for Context {}

/// What a `try_` form did. Those never wait for room among the work in flight.
#[derive(Debug)]
#[must_use]
pub enum Attempt<T, H = ()> {
    /// The command was submitted.
    Accepted(T),
    /// There was no room, and nothing was done. Host memory that the call took is given back.
    Full(H),
}

impl Context {
    /// Opens the [best](Device::best) device, or the one that `CLINCH_DEVICE` names.
    pub fn new() -> Result<Self> {
        Self::builder().open()
    }

    /// Opens this device. For several devices, open a context on each.
    ///
    /// ```
    /// use clinch::{Context, Device};
    ///
    /// let contexts: Vec<_> = Device::all()?.iter().map(Context::on).collect::<Result<_, _>>()?;
    /// let here = contexts[0].upload(vec![1_u32, 2, 3])?;
    /// let there = contexts[contexts.len() - 1].import(&here)?;
    /// assert_eq!(there.to_vec()?, [1, 2, 3]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn on(device: &Device) -> Result<Self> {
        Self::builder().device(device).open()
    }

    /// Settings for a new context.
    pub fn builder() -> ContextBuilder {
        ContextBuilder::default()
    }

    /// The device.
    pub fn device(&self) -> &Device {
        &self.core.device
    }

    /// `len` zeroed elements of host memory that the device reaches directly.
    pub fn pinned<T: Element>(&self, len: usize) -> Result<Pinned<T>> {
        Pinned::zeroed(&self.core.pinned, len)
    }

    /// Waits for everything submitted so far, and reports the oldest failure that nothing else has.
    ///
    /// Inside a host step, or the destructor of a transfer's host memory, it leaves out what could be waiting for the
    /// caller: steps that the caller did not start, closed gates, and the commands behind those.
    pub fn finish(&self) -> Result<()> {
        if Caller::current() == Caller::Library {
            return Err(Error::invalid(
                "`finish` was called from a waker, where it would wait for itself; await `finish_async`",
            ));
        }
        self.core.scheduler.finish(self.core.scheduler.to_finish()?)
    }

    /// [`finish`](Self::finish) as a future.
    pub fn finish_async(&self) -> Pending<()> {
        let (scheduler, finishing) = (self.core.scheduler.clone(), self.core.scheduler.to_finish());
        let commands = finishing.iter().flat_map(|finishing| finishing.commands.iter().cloned());
        let after = commands.map(|command| Dependency { command, needs_result: false }).collect();
        Pending::step(&self.core.scheduler, after, move || scheduler.finish(finishing?))
    }

    /// Drops this handle without blocking. The future ends as [`finish`](Self::finish) does, and if this was the
    /// last handle, everything has been released by then. Inside a host step, releasing waits for that step, and the
    /// future does not wait for the releasing.
    pub fn close(self) -> Pending<()> {
        let (finishing, caller) = (self.core.scheduler.to_finish(), Caller::current());
        // Steps that follow the future are no part of the work that it waits for.
        Pending::on_thread(&self.core.scheduler.detached(), "close", move || {
            let finished = self.core.scheduler.finish(finishing?);
            caller.run(|| drop(self));
            finished
        })
    }

    /// Ends when the next launch, or a transfer of up to an eighth of the limit on bytes in flight, would not
    /// have to wait. Where several tasks share a context, another may take that room first. The `_when_ready` forms,
    /// such as [`upload_when_ready`](Self::upload_when_ready), take it as soon as they see it.
    ///
    /// ```
    /// # async fn feed(gpu: &clinch::Context, frames: Vec<Vec<u8>>) -> clinch::Result<()> {
    /// for frame in frames {
    ///     gpu.ready().await?; // the executor runs other tasks meanwhile
    ///     gpu.upload(frame)?;
    /// }
    /// # Ok(()) }
    /// ```
    pub fn ready(&self) -> impl Future<Output = Result<()>> + Send + use<> {
        self.ready_for(self.core.ledger.budget.byte_limit() / 8)
    }

    /// Ends when a transfer of this many bytes would not have to wait.
    pub fn ready_for(&self, bytes: usize) -> impl Future<Output = Result<()>> + Send + use<> {
        self.room_for(bytes, None)
    }

    /// `after` has the dependencies of the command that is to come, if they are known.
    pub(crate) fn room_for(
        &self,
        bytes: usize,
        after: Option<Dependencies>,
    ) -> impl Future<Output = Result<()>> + Send + use<> {
        let (scheduler, mut listener) = (self.core.scheduler.clone(), Listener::default());
        poll_fn(move |context| {
            scheduler.poll_room(bytes, after.as_deref(), &mut listener, context.waker()).map_ok(drop)
        })
    }

    /// The common part of the `_when_ready` forms. Nothing is awaited between seeing room and taking it.
    pub(crate) async fn when_ready<T>(&self, bytes: usize, call: impl FnOnce() -> Result<T>) -> Result<T> {
        self.ready_for(bytes).await?;
        without_waiting(call)
    }

    /// The common part of the `try_` forms.
    pub(crate) fn attempt<T, H>(
        &self,
        bytes: usize,
        data: H,
        call: impl FnOnce(H) -> Result<T>,
    ) -> Result<Attempt<T, H>> {
        process::ensure_usable()?;
        if !self.core.ledger.budget.has_room(bytes) {
            return Ok(Attempt::Full(data));
        }
        without_waiting(|| call(data)).map(Attempt::Accepted)
    }

    /// Gives the pools' memory back to the driver and the allocator.
    pub fn trim(&self) {
        if !process::is_forked() {
            self.core.pool.trim_to(0);
            self.core.pinned.trim_to(0);
            self.core.vectors.clear();
        }
    }

    /// What the context has done and holds.
    ///
    /// ```
    /// # let gpu = clinch::Context::new()?;
    /// gpu.upload(vec![0_u32; 1000])?;
    /// gpu.finish()?;
    /// assert_eq!(gpu.counters().bytes_uploaded, 4000);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn counters(&self) -> Counters {
        let Core { ledger, pool, pinned, .. } = &*self.core;
        if process::is_forked() {
            return ledger.meter.totals();
        }
        let (commands, bytes) = ledger.budget.in_flight();
        Counters {
            device_bytes: pool.held_bytes(),
            pooled_bytes: pool.pooled_bytes(),
            pinned_bytes: pinned.held_bytes(),
            commands_in_flight: commands as u64,
            bytes_in_flight: bytes as u64,
            ..ledger.meter.totals()
        }
    }

    /// When each command that has finished since the last call ran, by its start, up to the latest 131,072. A
    /// staged transfer is one for each chunk. There are none without [`ContextBuilder::profiling`].
    ///
    /// ```
    /// let gpu = clinch::Context::builder().profiling(true).open()?;
    /// gpu.upload(vec![0_u8; 1000])?.fill(7)?;
    /// gpu.finish()?;
    /// let names: Vec<_> = gpu.take_timings().into_iter().map(|timing| timing.name).collect();
    /// assert_eq!(names, ["upload", "fill"]);
    /// # Ok::<(), clinch::Error>(())
    /// ```
    pub fn take_timings(&self) -> Vec<Timing> {
        if process::is_forked() { Vec::new() } else { self.core.ledger.meter.take_timings() }
    }
}
