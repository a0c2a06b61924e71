//! Waiting for room among the work in flight.
//!
//! Commands that wait for a host step take up room until that step ends. If they fill the limit, whoever the step is
//! waiting for must still get through: the step itself, or a thread that it has handed work to. So the limit is given a
//! second time, beside that work, to a step and to any command that waits for no step.

use super::{
    Budget, Caller, Command, Dependencies, Dependency, Listener, OutOfReach, Scheduler, Ticket, block_on,
};
use crate::{Error, Result, driver::process};
use std::{
    future::poll_fn,
    sync::Arc,
    task::{Poll, Waker},
};

/// Why a call need not wait for room.
pub(crate) enum Room {
    WithinLimit,
    /// The limit is taken up by work that may be waiting for the caller.
    BeyondLimit,
}

impl Scheduler {
    /// Waits for room for a command that holds `bytes` of host memory. `after` gives its dependencies.
    #[inline]
    pub(crate) fn admit(&self, bytes: usize, after: impl FnOnce() -> Dependencies) -> Result<Ticket> {
        process::ensure_usable()?;
        self.ledger.budget.try_take(bytes).map_or_else(|| self.admit_when_full(bytes, &after()), Ok)
    }

    #[cold]
    fn admit_when_full(&self, bytes: usize, after: &[Dependency]) -> Result<Ticket> {
        if !Budget::may_wait() {
            return Ok(self.ledger.budget.overdraw(bytes));
        }
        loop {
            let mut listener = Listener::default();
            let room = block_on(poll_fn(|context| {
                self.poll_room(bytes, Some(after), &mut listener, context.waker())
            }))?;
            match (self.ledger.budget.try_take(bytes), room) {
                (Some(ticket), _) => return Ok(ticket),
                (None, Room::BeyondLimit) => return Ok(self.ledger.budget.overdraw(bytes)),
                (None, Room::WithinLimit) => {}
            }
        }
    }

    /// `after` has the command's dependencies, if they are known.
    pub(crate) fn poll_room(
        &self,
        bytes: usize,
        after: Option<&[Dependency]>,
        listener: &mut Listener,
        waker: &Waker,
    ) -> Poll<Result<Room>> {
        process::ensure_usable()?;
        let budget = &self.ledger.budget;
        if budget.has_room(bytes) {
            return Poll::Ready(Ok(Room::WithinLimit));
        }
        let subscription = listener.arm(waker);
        budget.subscribe(&subscription);
        if budget.has_room(bytes) {
            return Poll::Ready(Ok(Room::WithinLimit));
        }
        let gated = self.held_share(|command| command.is_gated());
        let is_step = matches!(Caller::current(), Caller::Step { .. });
        if !budget.fits_beside(if is_step { gated.without(budget.limit) } else { gated }, bytes) {
            return Poll::Ready(Err(Error::WouldDeadlock));
        }
        let mut out_of_reach = if is_step { OutOfReach::new() } else { OutOfReach::with_every_step() };
        // The step may be of another context, whose budget wakes nobody here.
        let mut is_stuck = |earlier: &Dependency| {
            out_of_reach.contains(&earlier.command) && earlier.command.subscribe(&subscription)
        };
        // Looking for steps behind thousands of held commands is slow, and most programs have none.
        let after = after.filter(|_| Command::any_step_is_unfinished());
        if is_step || after.is_some_and(|after| !after.iter().any(&mut is_stuck)) {
            let stuck = self.held_share(|command| out_of_reach.contains(command));
            if !budget.fits_beside(stuck, bytes) && budget.fits_beside(budget.used().without(stuck), bytes) {
                return Poll::Ready(Ok(Room::BeyondLimit));
            }
        }
        self.watchers().iter().for_each(|watcher| watcher.lane.want_all());
        Poll::Pending
    }

    /// The part of the budget that some of the held commands take.
    fn held_share(&self, mut counts: impl FnMut(&Arc<Command>) -> bool) -> Ticket {
        let held = self.held.lock();
        held.values()
            .filter(|(command, ticket)| !ticket.is_free() && counts(command))
            .map(|held| held.1)
            .sum()
    }
}
