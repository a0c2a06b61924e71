//! In-order command queues and their events.

use super::{Context, Handle, Operation, kept_parts::in_turn};
use crate::Result;
use clinch_sys::*;

use std::{ptr, sync::Arc, thread, time::Duration};

owned!(Reference, clReleaseCommandQueue);
owned!(Event, clReleaseEvent);

pub(crate) struct Queue {
    reference: Reference,
    /// A driver may abort the commands of a context that is released first.
    context: Arc<Context>,
}

/// The last three parameters of every `clEnqueue*` call, with its queue.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub(super) api: super::Api,
    pub(super) queue: cl_command_queue,
    pub(super) waits: cl_uint,
    pub(super) list: *const cl_event,
    pub(super) event: *mut cl_event,
}

impl Queue {
    pub(crate) fn new(context: &Arc<Context>, profiling: bool) -> Result<Self> {
        let api = context.api();
        let properties = if profiling { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the device is in the context.
        let raw =
            unsafe { create!(api, clCreateCommandQueue(context.raw(), context.device.raw.0, properties)) }?;
        Ok(Self { reference: Reference { api, raw: Handle(raw) }, context: context.clone() })
    }

    pub(crate) fn raw(&self) -> cl_command_queue {
        self.reference.raw()
    }

    /// Enqueues a command without an event.
    #[inline]
    pub(crate) fn enqueue(&self, operation: &Operation, after: &[Arc<Event>]) -> Result<()> {
        let (Operation::Launch(launch), []) = (operation, after) else {
            return self.enqueue_into(operation, after, ptr::null_mut());
        };
        // The commonest command by far takes the shortest way.
        let slot = Slot {
            api: self.context.api(),
            queue: self.raw(),
            waits: 0,
            list: ptr::null(),
            event: ptr::null_mut(),
        };
        // SAFETY: the queue outlives the call.
        in_turn(|| unsafe { launch.enqueue(slot) })
    }

    pub(crate) fn enqueue_with_event(&self, operation: &Operation, after: &[Arc<Event>]) -> Result<Event> {
        let mut event = ptr::null_mut();
        self.enqueue_into(operation, after, &mut event)?;
        Ok(Event { api: self.context.api(), raw: Handle(event) })
    }

    fn enqueue_into(&self, operation: &Operation, after: &[Arc<Event>], event: *mut cl_event) -> Result<()> {
        let waits: Vec<cl_event> = after.iter().map(|event| event.raw()).collect();
        let list = if waits.is_empty() { ptr::null() } else { waits.as_ptr() };
        let slot =
            Slot { api: self.context.api(), queue: self.raw(), waits: waits.len() as cl_uint, list, event };
        // SAFETY: the queue, the list and the place for the event all outlive the call.
        in_turn(|| unsafe { operation.enqueue(slot) })
    }

    pub(crate) fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.context.api(), clFlush(self.raw())) }
    }

    pub(crate) fn finish(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.context.api(), clFinish(self.raw())) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Status {
    Unfinished,
    Complete,
    Failed(cl_int),
}

impl Event {
    /// # Safety
    /// `raw` must be a live event of the same loader as `context`.
    pub(crate) unsafe fn adopt(context: &Context, raw: cl_event) -> Result<Self> {
        let api = context.api();
        // SAFETY: the caller vouches for the handle.
        unsafe { call!(api, clRetainEvent(raw)) }?;
        Ok(Self { api, raw: Handle(raw) })
    }

    /// A poll, which orders nothing: follow it with `wait` before using a result.
    pub(crate) fn status(&self) -> Result<Status> {
        let mut status: cl_int = 0;
        let (name, place) = (CL_EVENT_COMMAND_EXECUTION_STATUS, (&raw mut status).cast());
        // SAFETY: the event is alive, and its status is one `cl_int`.
        unsafe {
            call!(self.api, clGetEventInfo(self.raw(), name, size_of::<cl_int>(), place, ptr::null_mut()))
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
        unsafe { call!(self.api, clWaitForEvents(1, &self.raw.0)) }
    }

    /// Blocks until the command has finished, and names it by `command` if it failed.
    pub(crate) fn wait(&self, command: &str) -> Result<()> {
        let waited = self.synchronize();
        // Some drivers return success from the wait for a command that failed.
        match self.status() {
            Ok(Status::Failed(code)) => Err(crate::Error::CommandFailed { command: command.into(), code }),
            status => waited.and(status.map(drop)),
        }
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
        let ask =
            |name| query!(self.api, clGetEventProfilingInfo(self.raw(), name)).map(|answer| answer.value());
        Ok([ask(CL_PROFILING_COMMAND_START)?, ask(CL_PROFILING_COMMAND_END)?])
    }
}
