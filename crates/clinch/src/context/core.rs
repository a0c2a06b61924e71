//! What the handles of one context share, and the one way by which commands are submitted.

use super::ContextBuilder;
use crate::{
    Device, DeviceKind, Result,
    driver::{self, Operation, Queue, process},
    image::Samplers,
    kernel::Checker,
    memory::{Limits, PinnedPool, Pool, Region, Staging, Use},
    meter::Meter,
    program::Cache,
    schedule::{
        self, Budget, Caller, Command, Dependencies, Dependency, Lane, Ledger, Scheduler, SubmitGuard,
        SubmitLock, Ticket, Work,
    },
    sync::Mutex,
};
use std::sync::Arc;

pub(crate) struct Core {
    pub(crate) device: Device,
    pub(crate) shares_memory: bool,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) upload: Arc<Lane>,
    pub(crate) compute: Arc<Lane>,
    pub(crate) download: Arc<Lane>,
    pub(super) spare_lanes: Mutex<Vec<Arc<Lane>>>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) pinned: Arc<PinnedPool>,
    pub(crate) staging: Arc<Staging>,
    /// In checked mode.
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) cache: Option<Cache>,
    pub(crate) samplers: Samplers,
    /// Zeroing is the one write that shared references can cause, so those that might cause it take turns.
    zeroing: SubmitLock<()>,
    pub(crate) raw: Arc<driver::Context>,
}

impl Core {
    pub(super) fn new(device: Device, raw: Arc<driver::Context>, settings: ContextBuilder) -> Result<Self> {
        let budget = Budget::new(settings.commands_in_flight, settings.bytes_in_flight);
        let ledger = Arc::new(Ledger::new(budget, Meter::new(settings.profiling), settings.checked));
        let fit = |bytes| usize::try_from(bytes).unwrap_or(usize::MAX);
        let limits = Limits {
            memory: device.memory().min(settings.memory_limit),
            largest: fit(device.max_buffer_size()),
            pooled: settings.pool_limit.unwrap_or(fit((device.memory() / 4).min(2 << 30))),
        };
        let pool = Arc::new(Pool::new(&raw, &ledger, limits, !device.shares_host_memory())?);
        let pinned = Arc::new(PinnedPool::new(&raw, limits.pooled, limits.largest)?);
        let staging = Arc::new(Staging::new(&raw, &pinned, &ledger)?);

        let reclaimable = Arc::downgrade(&pool);
        let reclaim = Box::new(move || reclaimable.upgrade().into_iter().for_each(|pool| pool.trim_to(0)));
        let scheduler = Arc::new(Scheduler::new(ledger.clone(), device.kind() == DeviceKind::Cpu, reclaim));
        let lane = |name: &str| scheduler.add_lane(|_| name.into(), Queue::new(&raw, settings.profiling)?);
        let lanes = || Ok((lane("upload")?, lane("compute")?, lane("download")?));
        let lanes: Result<_> = lanes();
        let (upload, compute, download) = lanes.inspect_err(|_| scheduler.close())?;

        Ok(Self {
            shares_memory: device.shares_host_memory() && settings.share_host_memory,
            cache: settings.cache_dir.map(|folder| Cache::new(folder, settings.cache_limit)),
            checker: settings.checked.then(|| Arc::new(Checker::new(&raw, &ledger))),
            spare_lanes: Mutex::default(),
            samplers: Samplers::default(),
            zeroing: SubmitLock::default(),
            device,
            ledger,
            scheduler,
            upload,
            compute,
            download,
            pool,
            pinned,
            staging,
            raw,
        })
    }

    /// Submits work that uses these objects and holds `bytes` of host memory. An error means that the objects'
    /// contents are as they were.
    #[inline]
    pub(crate) fn submit(&self, uses: &[Use<'_>], bytes: usize, work: Work) -> Result<Arc<Command>> {
        self.submit_after(uses, None, bytes, work)
    }

    #[inline]
    pub(crate) fn submit_after(
        &self,
        uses: &[Use<'_>],
        also: Option<Dependency>,
        bytes: usize,
        mut work: Work,
    ) -> Result<Arc<Command>> {
        let ticket =
            self.scheduler.admit(bytes, || Use::waits_for(uses).into_iter().chain(also.clone()).collect())?;
        self.order_work(uses, also, ticket, &mut work).inspect_err(|_| self.ledger.budget.give_back(ticket))
    }

    /// [`submit`](Self::submit) by the shortest way, for a launch.
    #[inline]
    pub(crate) fn submit_on(
        &self,
        lane: &Arc<Lane>,
        uses: &[Use<'_>],
        operation: &mut Operation,
    ) -> Result<Arc<Command>> {
        let ticket = self.scheduler.admit(0, || Use::waits_for(uses))?;
        self.order(uses, lane, |after| self.scheduler.submit_on(lane, operation, &mut None, after, ticket))
            .inspect_err(|_| self.ledger.budget.give_back(ticket))
    }

    /// Submits one of the commands of [`submit_several`](Self::submit_several).
    pub(crate) fn submit_uncounted(&self, uses: &[Use<'_>], mut work: Work) -> Result<Arc<Command>> {
        self.order_work(uses, None, Ticket::default(), &mut work)
    }

    /// Admits a call that needs several commands. `submit` submits those uncounted, and gives the ones that end the
    /// work. The result is done when they are.
    pub(crate) fn submit_several(
        &self,
        uses: &[Use<'_>],
        submit: impl FnOnce() -> Result<Vec<Dependency>>,
    ) -> Result<Arc<Command>> {
        let ticket = self.scheduler.admit(0, || Use::waits_for(uses))?;
        let last = submit().inspect_err(|_| self.ledger.budget.give_back(ticket))?;
        Ok(self.scheduler.hold(Work::Join, last.into(), ticket))
    }

    fn order_work(
        &self,
        uses: &[Use<'_>],
        also: Option<Dependency>,
        ticket: Ticket,
        work: &mut Work,
    ) -> Result<Arc<Command>> {
        let lane = if let Work::Device { lane, .. } = work { lane } else { &self.compute }.clone();
        self.order(uses, &lane, |after| {
            after.extend(also);
            self.scheduler.submit(work, after, ticket)
        })
    }

    /// Gives `submit` the commands that conflict with the uses, after zeroing what those need on `lane`.
    ///
    /// No lock is needed from reading the histories to writing them: the caller's borrows keep out every
    /// command that would conflict.
    #[inline]
    fn order(
        &self,
        uses: &[Use<'_>],
        lane: &Arc<Lane>,
        submit: impl FnOnce(&mut Dependencies) -> Result<Arc<Command>>,
    ) -> Result<Arc<Command>> {
        let mut after = Dependencies::new();
        let _turn = if gather(uses, &mut after)? { self.zero_first(uses, lane, &mut after)? } else { None };
        let command = submit(&mut after)?;
        uses.iter().for_each(|access| access.record(&command));
        Ok(command)
    }

    /// Zeroes what the uses need, and gathers their dependencies anew. A reader keeps its turn until it is recorded.
    #[cold]
    fn zero_first(
        &self,
        uses: &[Use<'_>],
        lane: &Arc<Lane>,
        after: &mut Dependencies,
    ) -> Result<Option<SubmitGuard<'_, ()>>> {
        let turn = uses.iter().any(|access| !access.writes).then(|| self.zeroing.lock());
        uses.iter().try_for_each(|access| self.zero(access, lane))?;
        after.clear();
        gather(uses, after).map(|_| turn)
    }

    fn zero(&self, access: &Use<'_>, lane: &Arc<Lane>) -> Result<()> {
        for (operation, bytes) in access.object.zeroing_for(access)? {
            let (fill, mut after) = (Region::new(access.object, bytes).overwritten(), Dependencies::new());
            fill.gather(&mut after)?;
            // Zeros must not make an object whose last write failed look sound.
            access.object.inherit_failure(&mut after);
            fill.record(&self.scheduler.submit(
                &mut Work::device(lane, operation),
                &mut after,
                Ticket::default(),
            )?);
        }
        Ok(())
    }
}

fn gather(uses: &[Use<'_>], after: &mut Dependencies) -> Result<bool> {
    uses.iter().try_fold(false, |zeroing, access| Ok(access.gather(after)? | zeroing))
}

impl Drop for Core {
    fn drop(&mut self) {
        let (scheduler, pinned) = (self.scheduler.clone(), self.pinned.clone());
        if process::ensure_usable().is_err() {
            return std::mem::forget((scheduler, pinned));
        }
        let samplers = std::mem::take(&mut self.samplers);
        let close = move || {
            scheduler.close();
            pinned.close();
            drop(samplers);
        };
        // The work in flight may be waiting for this very thread.
        if Caller::current() != Caller::Program
            || self.scheduler.outstanding().iter().any(|command| command.is_gated())
        {
            let _ = schedule::spawn("close", close);
        } else {
            close();
        }
    }
}
