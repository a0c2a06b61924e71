//! Choosing how a transfer travels.

use super::{
    HostSource, Lent, Region, Use, parallel_copy, pinned::PinnedBlock, staging::Volunteer,
    vectors::SpareVectors,
};
use crate::{
    Error, Pending, Refused, Result,
    context::Core,
    driver::{Direction, HostSpan, Operation, Shape, Transfer, process},
    schedule::{Command, Dependency, Payload, Placement, STAGING, Scheduler, Work, spin_until},
};
use std::sync::Arc;

/// Up to this size, copying on the spot costs less than waking a staging thread.
const SMALL_TRANSFER: usize = 256 << 10;
/// Up to this size, a caller that blocks anyway copies through one pinned block. Above it, overlapping the copying
/// with the transfer gains more than the commands for the chunks cost.
const MEDIUM_TRANSFER: usize = 4 << 20;

pub(crate) enum Owner {
    Command(Payload),
    /// The caller waits for the command, and needs its memory back then even if the context is lost.
    Caller,
    /// Such a caller that has nothing else to do, and so carries out the transfer itself.
    BlockedCaller,
}

impl Use<'_> {
    fn direction(&self) -> Direction {
        if self.writes { Direction::Up } else { Direction::Down }
    }
}

impl Core {
    fn reaches_directly(&self, host: HostSpan) -> bool {
        self.shares_memory || self.pinned.contains(host)
    }

    /// Moves `host` to or from the object of `access`.
    pub(crate) fn transfer(
        &self,
        access: Use<'_>,
        shape: Shape,
        host: HostSpan,
        owner: Owner,
    ) -> Result<Arc<Command>> {
        let Some(memory) = access.object.memory().filter(|_| host.len() > 0).cloned() else {
            return Ok(Command::done());
        };
        process::ensure_usable()?;
        let transfer = Transfer { direction: access.direction(), memory, shape, host };
        let direct = self.reaches_directly(host);
        let small = host.len() <= SMALL_TRANSFER && transfer.bytes() == host.len();
        let volunteer = matches!(owner, Owner::BlockedCaller).then(Arc::<Volunteer>::default);
        let work = match owner {
            Owner::Command(payload) if direct => self.on_lane(&access, small, transfer, payload),
            Owner::Command(payload) if small => {
                let (transfer, payload) = self.bounce(transfer, payload)?;
                self.on_lane(&access, true, transfer, payload)
            }
            owner => {
                let (staging, volunteer) = (self.staging.clone(), volunteer.clone());
                let payload = if let Owner::Command(payload) = owner { payload } else { Box::new(|| ()) };
                Work::Host(Box::new(move |completer| {
                    staging.start(transfer, direct, payload, completer, volunteer.as_deref())
                }))
            }
        };
        let uses = [access];
        if volunteer.is_some() {
            // Waiting in the driver is quicker than being woken by a lane's thread, and lets the transfer start here.
            let earlier = Use::waits_for(&uses);
            for Dependency { command, .. } in earlier.iter().filter(|it| it.command.place().is_some()) {
                // A CPU's driver puts a waiting thread to sleep, where a GPU's spins for a while by itself.
                if self.scheduler.on_host_cores {
                    spin_until(|| command.check());
                }
                command.wait();
            }
        }
        let command = self.submit(&uses, host.len(), work)?;
        volunteer.inspect(|volunteer| volunteer.carry_out());
        Ok(command)
    }

    /// A transfer that `is_short` gains nothing from running beside kernels.
    fn on_lane(&self, access: &Use<'_>, is_short: bool, transfer: Transfer, payload: Payload) -> Work {
        let side = if access.writes { &self.uploads } else { &self.downloads };
        let placement =
            if is_short { self.near(access.object, side) } else { Placement::Beside(side.clone()) };
        Work::Device { placement, operation: Operation::Transfer(transfer), payload: Some(payload) }
    }

    /// Whether a caller that would block should use [`transfer_copy`](Self::transfer_copy). In a forked child it does,
    /// since that gives the error before it takes a lock.
    pub(crate) fn is_worth_copying(&self, host: HostSpan) -> bool {
        host.len() <= SMALL_TRANSFER
            || process::is_forked()
            || host.len() <= MEDIUM_TRANSFER && !self.reaches_directly(host)
    }

    /// Moves packed bytes through one pinned block, which the caller copies. So the driver never has `host`, and only a
    /// download has to wait.
    pub(crate) fn transfer_copy(&self, access: Use<'_>, shape: Shape, host: HostSpan) -> Result<()> {
        let Some(memory) = access.object.memory().filter(|_| host.len() > 0).cloned() else { return Ok(()) };
        let (direction, block) = (access.direction(), Arc::new(self.block_for(host)?));
        // SAFETY: this call and the payload each keep the block, and the two copies do not overlap the command.
        let pinned = unsafe { block.span(host.len()) };
        if direction == Direction::Up {
            parallel_copy::copy(pinned, host);
        }
        let (transfer, kept) = (Transfer { direction, memory, shape, host: pinned }, block.clone());
        let work = self.on_lane(&access, true, transfer, Box::new(|| drop(kept)));
        let command = self.submit(&[access], host.len(), work)?;
        if direction == Direction::Down {
            command.wait();
            command.report()?;
            parallel_copy::copy(host, pinned);
        }
        Ok(())
    }

    /// There are a few sizes only, because a new pinned block is expensive.
    fn block_for(&self, host: HostSpan) -> Result<PinnedBlock> {
        self.pinned.take(host.len().next_power_of_two().max(4096))
    }

    /// Sends a small transfer through one pinned block.
    fn bounce(&self, transfer: Transfer, owner: Payload) -> Result<(Transfer, Payload)> {
        let (direction, host) = (transfer.direction, transfer.host);
        let block = self.block_for(host)?;
        // SAFETY: the payload keeps the block until the command is over.
        let pinned = unsafe { block.span(host.len()) };
        if direction == Direction::Up {
            pinned.copy_from(host);
        }
        let payload = Box::new(move || {
            if direction == Direction::Down {
                host.copy_from(pinned);
            }
            drop(block);
            owner();
        });
        Ok((Transfer { host: pinned, ..transfer }, payload))
    }

    /// Uploads what `source` will give, in the place that this call has in program order.
    pub(crate) fn upload_later<H: HostSource>(
        &self,
        target: &Region<'_>,
        shape: Shape,
        source: Pending<H>,
    ) -> Result<Arc<Command>> {
        let after = Dependency { command: source.command().clone(), needs_result: true };
        let (memory, bytes) = (target.object.memory().cloned(), target.bytes.clone());
        let (staging, pinned, shares_memory) =
            (self.staging.clone(), self.pinned.clone(), self.shares_memory);
        let mut source = Awaited {
            source: Some(source),
            scheduler: self.scheduler.clone(),
            vectors: self.vectors.clone(),
        };
        let upload = move |completer: crate::schedule::Completer| {
            let elements = |bytes: usize| bytes / size_of::<H::Item>();
            let lent = source.lend().and_then(|(host, payload)| {
                Error::unless_equal(elements(host.len()), elements(bytes.len())).map(|()| (host, payload))
            });
            drop(source);
            match (lent, memory) {
                (Ok((host, payload)), Some(memory)) if host.len() > 0 => {
                    let direct = shares_memory || pinned.contains(host);
                    drop(pinned);
                    let transfer = Transfer { direction: Direction::Up, memory, shape, host };
                    staging.start(transfer, direct, payload, completer, None);
                }
                (lent, memory) => {
                    drop((staging, pinned, memory));
                    completer.finish(lent.map(drop));
                }
            }
        };
        let work = Work::Host(Box::new(|completer| STAGING.run(|| upload(completer))));
        self.submit_after(&[target.overwritten()], Some(after), target.bytes.len(), work)
    }
}

/// The future whose result is to be uploaded. If that never happens, it may still hold an owner.
struct Awaited<H: HostSource> {
    source: Option<Pending<H>>,
    scheduler: Arc<Scheduler>,
    vectors: Arc<SpareVectors>,
}

impl<H: HostSource> Awaited<H> {
    fn lend(&mut self) -> Result<(HostSpan, Payload)> {
        let lent = Lent::source(self.source.take().expect("it is lent once").wait()?);
        Ok((lent.span, lent.share(&self.scheduler, &self.vectors).1))
    }
}

impl<H: HostSource> Drop for Awaited<H> {
    fn drop(&mut self) {
        self.source.take().into_iter().for_each(|source| self.scheduler.dispose_of(source));
    }
}

impl<H: HostSource> Lent<H> {
    /// Moves the owner's memory to or from the object of `access`. The future gives the owner back.
    pub(crate) fn transfer(self, access: Use<'_>, shape: Shape) -> Result<Pending<H>> {
        self.transfer_or_give_back(access, shape).map_err(Refused::into_error)
    }

    pub(crate) fn transfer_or_give_back(
        self,
        access: Use<'_>,
        shape: Shape,
    ) -> Result<Pending<H>, Refused<H>> {
        let core = &access.object.context.core;
        let (span, (slot, payload)) = (self.span, self.share(&core.scheduler, &core.vectors));
        match core.transfer(access, shape, span, Owner::Command(payload)) {
            Ok(command) => Ok(Pending::with(&core.scheduler, command, slot)),
            Err(error) => Err(Refused::from_slot(error, &slot)),
        }
    }
}
