//! Commands that a thread of the library enqueues outside the lanes, and waits for itself.

use super::{Command, Ledger, spin_until};
use crate::{
    Result,
    driver::{Event, Operation, Queue, Status},
};

/// A command in the driver's hands. Dropping it waits until it is not.
pub(crate) struct Sent<'a> {
    ledger: &'a Ledger,
    pub(crate) operation: Operation,
    event: Event,
    is_over: bool,
}

impl<'a> Sent<'a> {
    pub(crate) fn start(ledger: &'a Ledger, queue: &Queue, operation: Operation) -> Result<Self> {
        ledger.ensure_usable()?;
        let event =
            queue.enqueue_with_event(&operation, &[]).inspect_err(|error| ledger.lose_if_half_done(error))?;
        let sent = Self { ledger, operation, event, is_over: false };
        queue.flush().map(|()| sent)
    }

    /// Makes [`wait`](Self::wait) quicker if the command is about to end.
    pub(crate) fn spin(&self) {
        spin_until(|| !matches!(self.event.status(), Ok(Status::Unfinished)));
    }

    pub(crate) fn wait(&mut self) -> Result<()> {
        let name = format!("`{}`", self.operation.name());
        self.event.wait(&name).inspect_err(|error| self.ledger.lose(error.clone()))?;
        self.is_over = true;
        Ok(())
    }

    /// Notes how long it ran, as a part of `command`, if the context profiles.
    pub(crate) fn time(&self, lane: &str, command: &Command) -> Result<()> {
        self.ledger
            .meter
            .time(&self.operation.name(), lane, &self.event)
            .map(|time| command.add_device_time(time))
    }
}

impl Drop for Sent<'_> {
    fn drop(&mut self) {
        if !self.is_over {
            self.event.outlast();
        }
    }
}
