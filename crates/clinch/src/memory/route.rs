//! Choosing how a transfer travels.

use super::{HostSource, Lent, Region, Use};
use crate::{
    Error, Pending, Refused, Result,
    context::Core,
    driver::{Direction, HostSpan, Operation, Shape, Transfer},
    schedule::{Command, Dependency, Payload, STAGING, Scheduler, Work},
};
use std::sync::Arc;

/// Up to this size, copying on the spot costs less than waking a staging thread.
pub(crate) const SMALL_TRANSFER: usize = 256 << 10;

pub(crate) enum Owner {
    Command(Payload),
    /// The caller waits for the command, and needs its memory back then even if the context is lost.
    Caller,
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
        let (direction, lane) = match access.writes {
            true => (Direction::Up, &self.upload),
            false => (Direction::Down, &self.download),
        };
        let transfer = Transfer { direction, memory, shape, host };
        let direct = self.reaches_directly(host);
        let small = host.len() <= SMALL_TRANSFER && transfer.bytes() == host.len();
        let on_lane = |transfer, payload| Work::Device {
            lane: lane.clone(),
            operation: Operation::Transfer(transfer),
            payload: Some(payload),
        };
        let work = match owner {
            Owner::Command(payload) if direct => on_lane(transfer, payload),
            Owner::Command(payload) if small => {
                let (transfer, payload) = self.bounce(transfer, payload)?;
                on_lane(transfer, payload)
            }
            owner => {
                let staging = self.staging.clone();
                let payload = if let Owner::Command(payload) = owner { payload } else { Box::new(|| ()) };
                Work::Host(Box::new(move |completer| staging.start(transfer, direct, payload, completer)))
            }
        };
        self.submit(&[access], host.len(), work)
    }

    /// Sends a small transfer through one pinned block.
    fn bounce(&self, transfer: Transfer, owner: Payload) -> Result<(Transfer, Payload)> {
        let (direction, host) = (transfer.direction, transfer.host);
        // A few sizes only, because a new pinned block is expensive.
        let block = self.pinned.take(host.len().next_power_of_two().max(4096))?;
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
        let mut source = Awaited { source: Some(source), scheduler: self.scheduler.clone() };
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
                    staging.start(transfer, direct, payload, completer);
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
}

impl<H: HostSource> Awaited<H> {
    fn lend(&mut self) -> Result<(HostSpan, Payload)> {
        let lent = Lent::source(self.source.take().expect("it is lent once").wait()?);
        Ok((lent.span, lent.share(&self.scheduler).1))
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
        let (span, (slot, payload)) = (self.span, self.share(&core.scheduler));
        match core.transfer(access, shape, span, Owner::Command(payload)) {
            Ok(command) => Ok(Pending::with(&core.scheduler, command, slot)),
            Err(error) => Err(Refused::from_slot(error, &slot)),
        }
    }
}
