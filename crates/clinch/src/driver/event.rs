//! Events, by which the host learns that commands have finished.

use super::{Api, Context, Handle, family::Lease, process};
use crate::{Error, Result, sync::Mutex};
use clinch_sys::*;
use std::{ptr, thread, time::Duration};

owned!(Reference, clReleaseEvent);

pub(crate) struct Event {
    reference: Reference,
    /// Those of this command, and of the commands without an event before it.
    leases: Option<Mutex<Vec<Lease>>>,
    /// The first of the [pieces](super::pieces) that this one ends, which is when the work started.
    first_piece: Option<Box<Event>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Unfinished,
    Complete,
    Failed(cl_int),
}

impl Event {
    /// Takes over the reference that an enqueue gave.
    pub(super) fn own(api: Api, raw: cl_event) -> Self {
        Self { reference: Reference { api, raw: Handle(raw) }, leases: None, first_piece: None }
    }

    pub(super) fn with_leases(self, leases: Vec<Lease>) -> Self {
        Self { leases: (!leases.is_empty()).then(|| Mutex::new(leases)), ..self }
    }

    pub(super) fn started_by(self, first_piece: Option<Self>) -> Self {
        Self { first_piece: first_piece.map(Box::new), ..self }
    }

    pub(super) fn raw(&self) -> cl_event {
        self.reference.raw()
    }

    /// # Safety
    /// `raw` must be a live event of the same loader as `context`.
    pub(crate) unsafe fn adopt(context: &Context, raw: cl_event) -> Result<Self> {
        let api = context.api();
        // SAFETY: the caller vouches for the handle.
        unsafe { call!(api, clRetainEvent(raw)) }?;
        Ok(Self::own(api, raw))
    }

    /// A poll, which orders nothing: follow it with `wait` before using a result.
    pub(crate) fn status(&self) -> Result<Status> {
        let mut status: cl_int = 0;
        let (name, place) = (CL_EVENT_COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
        // SAFETY: the event is alive, and its status is one `cl_int`.
        unsafe {
            call!(
                self.reference.api,
                clGetEventInfo(self.raw(), name, size_of::<cl_int>(), place, ptr::null_mut())
            )
        }?;
        Ok(match status {
            CL_COMPLETE => Status::Complete,
            ..0 => Status::Failed(status),
            _ => Status::Unfinished,
        })
    }

    /// Blocks until the command has finished. Success does not show that the command had any.
    pub(crate) fn synchronize(&self) -> Result<()> {
        // SAFETY: the list is one live event.
        unsafe { call!(self.reference.api, clWaitForEvents(1, &self.raw())) }?;
        // Ending the leases now, and not with the event, frees a dropped buffer before its commands count as done.
        self.leases.iter().for_each(|leases| leases.lock().clear());
        Ok(())
    }

    /// Blocks until the command has finished, and names it by `command` if it failed.
    pub(crate) fn wait(&self, command: &str) -> Result<()> {
        self.judge(self.synchronize(), command)
    }

    fn judge(&self, waited: Result<()>, command: &str) -> Result<()> {
        // Some drivers return success from the wait for a command that failed.
        match self.status() {
            Ok(Status::Failed(code)) => Err(Error::CommandFailed { command: command.into(), code }),
            status => waited.and(status.map(drop)),
        }
    }

    /// Like `wait`, for an event of other code. That may never complete, so exiting does not wait for this call.
    pub(crate) fn wait_for_foreign(&self) -> Result<()> {
        let wait = self.reference.api.clWaitForEvents.ok_or_else(|| Error::unsupported("clWaitForEvents"))?;
        drop(process::enter()?);
        // SAFETY: the list is one live event.
        self.judge(super::check("clWaitForEvents", unsafe { wait(1, &self.raw()) }), "")
    }

    /// After a failed wait: returns once the driver has let go of the command's host memory. A driver that keeps
    /// refusing to answer has lost its context, and runs nothing any more.
    pub(crate) fn outlast(&self) {
        let mut refusals = 0;
        while refusals < 1000 {
            match self.status() {
                Ok(Status::Unfinished) => {}
                Ok(_) => return,
                Err(_) => refusals += 1,
            }
            if self.wait("").is_ok() {
                return;
            }
            thread::sleep(Duration::from_millis(1));
        }
    }

    /// When the command started and ended, in nanoseconds of the device's clock.
    pub(crate) fn times(&self) -> Result<[u64; 2]> {
        let ask = |event: &Self, name| {
            query!(self.reference.api, clGetEventProfilingInfo(event.raw(), name))
                .map(|answer| answer.value())
        };
        let first = self.first_piece.as_deref().unwrap_or(self);
        Ok([ask(first, CL_PROFILING_COMMAND_START)?, ask(self, CL_PROFILING_COMMAND_END)?])
    }
}
