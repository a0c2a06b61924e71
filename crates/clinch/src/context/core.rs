//! What the handles of one context share, and the one way by which commands are submitted.

use super::ContextBuilder;
use crate::{
    Device, DeviceKind, Result,
    driver::{self, Operation, Queue, process},
    image::Samplers,
    kernel::Checker,
    memory::{Limits, Object, PinnedPool, Pool, Region, SpareVectors, Staging, Use},
    meter::Meter,
    program::Cache,
    schedule::{
        self, Budget, Caller, Command, Dependencies, Dependency, Lane, Ledger, Placement, Scheduler,
        SideLanes, SubmitGuard, SubmitLock, Ticket, Work,
    },
    sync::Mutex,
};
use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

pub(crate) struct Core {
    pub(crate) device: Device,
    pub(crate) shares_memory: bool,
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) compute: Arc<Lane>,
    pub(crate) uploads: Arc<SideLanes>,
    pub(crate) downloads: Arc<SideLanes>,
    copies: Arc<SideLanes>,
    /// How many compute lanes have been opened for the program, beside the first.
    pub(super) extra_lanes: AtomicUsize,
    pub(super) spare_lanes: Mutex<Vec<Arc<Lane>>>,
    pub(crate) vectors: Arc<SpareVectors>,
    pub(crate) pool: Arc<Pool>,
    pub(crate) pinned: Arc<PinnedPool>,
    pub(crate) staging: Arc<Staging>,
    /// In checked mode.
    pub(crate) checker: Option<Arc<Checker>>,
    pub(crate) cache: Option<Cache>,
    pub(crate) samplers: Samplers,
    /// Zeroing is the one write that shared references can cause, so those that might cause it take turns.
    zeroing: SubmitLock<()>,
    /// Shared references can also map, and the maps and unmaps of one object keep an order.
    pub(crate) mapping: SubmitLock<()>,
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
        let compute = scheduler.add_lane("compute", true, Queue::new(&raw, settings.profiling)?)?;

        Ok(Self {
            shares_memory: device.shares_host_memory() && settings.share_host_memory,
            cache: settings.cache_dir.map(|folder| Cache::new(folder, settings.cache_limit)),
            checker: settings.checked.then(|| Arc::new(Checker::new(&raw, &ledger))),
            uploads: SideLanes::new("upload", &raw),
            downloads: SideLanes::new("download", &raw),
            copies: SideLanes::new("copy", &raw),
            extra_lanes: AtomicUsize::new(0),
            vectors: Arc::new(SpareVectors::new(limits.pooled)),
            spare_lanes: Mutex::default(),
            samplers: Samplers::default(),
            zeroing: SubmitLock::default(),
            mapping: SubmitLock::default(),
            device,
            ledger,
            scheduler,
            compute,
            pool,
            pinned,
            staging,
            raw,
        })
    }

    /// The compute lane, if the program has asked for no other.
    pub(crate) fn only_lane(&self) -> Option<&Arc<Lane>> {
        (self.extra_lanes.load(Relaxed) == 0).then_some(&self.compute)
    }

    /// The place for a short command on `object`.
    pub(crate) fn near(&self, object: &Object, otherwise: &Arc<SideLanes>) -> Placement {
        let likely = object.recent_compute_lane().unwrap_or_else(|| self.compute.clone());
        Placement::Near { likely, otherwise: otherwise.clone() }
    }

    /// The place for a fill of `target`, or a copy to it.
    pub(crate) fn for_copy(&self, target: &Object) -> Placement {
        self.only_lane().map_or_else(|| self.near(target, &self.copies), |lane| Placement::On(lane.clone()))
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
        also: impl IntoIterator<Item = Dependency> + Clone,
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
        self.order(uses, Some(lane), |after| self.scheduler.submit_on(lane, operation, after, ticket))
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
        also: impl IntoIterator<Item = Dependency>,
        ticket: Ticket,
        work: &mut Work,
    ) -> Result<Arc<Command>> {
        let lane = match work {
            Work::Device { placement: Placement::On(lane), .. } => Some(lane.clone()),
            _ => None,
        };
        self.order(uses, lane.as_ref(), |after| {
            after.extend(also);
            self.scheduler.submit(work, after, ticket)
        })
    }

    /// Gives `submit` the commands that conflict with the uses, after zeroing what those need, on `lane` if there is one.
    ///
    /// No lock is needed from reading the histories to writing them: the caller's borrows keep out every
    /// command that would conflict.
    #[inline]
    fn order(
        &self,
        uses: &[Use<'_>],
        lane: Option<&Arc<Lane>>,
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
        lane: Option<&Arc<Lane>>,
        after: &mut Dependencies,
    ) -> Result<Option<SubmitGuard<'_, ()>>> {
        let turn = uses.iter().any(|access| !access.writes).then(|| self.zeroing.lock());
        uses.iter().try_for_each(|access| self.zero(access, lane))?;
        after.clear();
        gather(uses, after).map(|_| turn)
    }

    fn zero(&self, access: &Use<'_>, lane: Option<&Arc<Lane>>) -> Result<()> {
        for (operation, bytes) in access.object.zeroing_for(access)? {
            let (fill, mut after) = (Region::new(access.object, bytes).overwritten(), Dependencies::new());
            fill.gather(&mut after)?;
            // Zeros must not make an object whose last write failed look sound.
            access.object.inherit_failure(&mut after);
            let placement =
                lane.map_or_else(|| self.for_copy(access.object), |lane| Placement::On(lane.clone()));
            fill.record(&self.scheduler.submit(
                &mut Work::placed(placement, operation),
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
            return std::mem::forget((scheduler, pinned, self.cache.take()));
        }
        let cache = self.cache.take();
        let samplers = std::mem::take(&mut self.samplers);
        let close = move || {
            scheduler.close();
            pinned.close();
            drop(samplers);
            cache.iter().for_each(|cache| cache.stores.finish());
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
