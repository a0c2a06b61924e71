//! In-order command queues.

use super::{
    Api, Context, Event, Handle, Operation, Status, SubBuffers,
    family::{Lease, in_turn},
    process,
    program_copies::CopyNumber,
};
use crate::{
    Error, Result,
    sync::{Mutex, ProcessMutex},
};
use clinch_sys::*;
use std::{
    collections::BTreeMap,
    mem, ptr,
    sync::{Arc, OnceLock},
};

owned!(Reference, clReleaseCommandQueue);

pub(crate) struct Queue {
    reference: Reference,
    /// Those of the commands since the last event. The next event takes them over.
    leases: Mutex<Vec<Lease>>,
    /// Held throughout [`run`](Self::run).
    running: Mutex<()>,
    program_copy: OnceLock<CopyNumber>,
    /// A driver may abort the commands of a context that is released first.
    pub(super) context: Arc<Context>,
}

/// Every queue in the process, by its handle, for the exit handler. No driver is called under this lock.
static QUEUES: ProcessMutex<BTreeMap<usize, (Handle, Arc<Context>)>> = ProcessMutex::new(BTreeMap::new());

/// The last three parameters of every `clEnqueue*` call, with its queue.
#[derive(Clone, Copy)]
pub(super) struct Slot<'a> {
    pub(super) queue: &'a Queue,
    pub(super) waits: cl_uint,
    pub(super) list: *const cl_event,
    pub(super) event: *mut cl_event,
}

impl Slot<'_> {
    pub(super) fn api(&self) -> Api {
        self.queue.context.api()
    }
}

impl Queue {
    pub(crate) fn new(context: &Arc<Context>, profiling: bool) -> Result<Self> {
        let api = context.api();
        let properties = if profiling { CL_QUEUE_PROFILING_ENABLE } else { 0 };
        // SAFETY: the device is in the context.
        let raw =
            unsafe { create!(api, clCreateCommandQueue(context.raw(), context.device.raw.0, properties)) }?;
        QUEUES.lock().insert(raw.addr(), (Handle(raw), context.clone()));
        Ok(Self {
            reference: Reference { api, raw: Handle(raw) },
            leases: Mutex::default(),
            running: Mutex::default(),
            program_copy: OnceLock::new(),
            context: context.clone(),
        })
    }

    pub(crate) fn raw(&self) -> cl_command_queue {
        self.reference.raw()
    }

    #[inline]
    pub(super) fn program_copy(&self) -> usize {
        match self.context.quirks.needs_a_program_for_each_queue {
            true => self.program_copy.get_or_init(CopyNumber::take).get(),
            false => 0,
        }
    }

    #[inline]
    fn needs_leases(&self) -> bool {
        matches!(self.context.quirks.sub_buffers, SubBuffers::Fragile | SubBuffers::FragileWithHiddenOnes)
    }

    /// Enqueues a command without an event.
    ///
    /// After [`Error::CommandFailed`] a part of it may run. After any other error nothing was enqueued.
    #[inline]
    pub(crate) fn enqueue(&self, operation: &Operation, after: &[Arc<Event>]) -> Result<()> {
        let enqueue = || match (operation, after) {
            // The commonest command by far takes the shortest way.
            // SAFETY: the wait list is empty, and no event is asked for.
            (Operation::Launch(launch), []) => unsafe {
                launch.enqueue(Slot { queue: self, waits: 0, list: ptr::null(), event: ptr::null_mut() })
            },
            _ => self.enqueue_pieces(operation, after, false).map(drop),
        };
        if !self.needs_leases() {
            return enqueue();
        }
        let mut leases = Vec::new();
        let enqueued = in_turn(operation, &mut leases, enqueue);
        if !leases.is_empty() {
            self.leases.lock().append(&mut leases);
        }
        enqueued
    }

    /// Like `enqueue`, with an event.
    pub(crate) fn enqueue_with_event(&self, operation: &Operation, after: &[Arc<Event>]) -> Result<Event> {
        let enqueue = || Ok(self.enqueue_pieces(operation, after, true)?.expect("an event was asked for"));
        if !self.needs_leases() {
            return enqueue();
        }
        let mut leases = mem::take(&mut *self.leases.lock());
        let enqueued: Result<Event> = in_turn(operation, &mut leases, enqueue);
        if enqueued.is_err() {
            self.leases.lock().append(&mut leases);
        }
        enqueued.map(|event| event.with_leases(leases))
    }

    #[inline]
    fn enqueue_pieces(
        &self,
        whole: &Operation,
        after: &[Arc<Event>],
        with_event: bool,
    ) -> Result<Option<Event>> {
        let pieces = whole.pieces(&self.context)?;
        let Some((first, rest)) = pieces.as_ref().and_then(|pieces| pieces.split_first()) else {
            return self.enqueue_one(whole, after, with_event);
        };
        let first = self.enqueue_one(first, after, with_event)?;
        let mut last = None;
        for piece in rest {
            last = self.enqueue_one(piece, &[], with_event).map_err(|error| self.half_done(whole, &error))?;
        }
        Ok(match last {
            Some(last) => Some(last.started_by(first)),
            None => first,
        })
    }

    /// The caller will take its host memory back, so this waits for the pieces that the driver has taken.
    #[cold]
    fn half_done(&self, whole: &Operation, refusal: &Error) -> Error {
        let _ = self.finish_commands();
        let code = match refusal {
            Error::Driver { code, .. } => *code,
            _ => CL_MEM_OBJECT_ALLOCATION_FAILURE,
        };
        Error::CommandFailed { command: format!("a piece of `{}`", whole.name()), code }
    }

    #[inline]
    fn enqueue_one(
        &self,
        operation: &Operation,
        after: &[Arc<Event>],
        with_event: bool,
    ) -> Result<Option<Event>> {
        let with_event = with_event
            || self.context.quirks.fills_need_events
                && matches!(operation, Operation::Fill { .. } | Operation::ClearImage { .. });
        let (waits, mut event): (Vec<cl_event>, cl_event) =
            (after.iter().map(|event| event.raw()).collect(), ptr::null_mut());
        let slot = Slot {
            queue: self,
            waits: waits.len() as cl_uint,
            list: if waits.is_empty() { ptr::null() } else { waits.as_ptr() },
            event: if with_event { &raw mut event } else { ptr::null_mut() },
        };
        // SAFETY: `after` keeps the listed events alive, and the place for the new one outlives the call.
        unsafe { operation.enqueue(slot) }?;
        Ok(with_event.then(|| Event::own(self.context.api(), event)))
    }

    pub(crate) fn flush(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.context.api(), clFlush(self.raw())) }
    }

    /// Enqueues a command and waits for it. The outer error is a refusal, after which nothing has run.
    ///
    /// Threads take turns. If several migrate and finish on one queue at once, NVIDIA's driver later hangs in releasing
    /// the context.
    pub(crate) fn run(&self, operation: &Operation) -> Result<Result<()>> {
        let _turn = self.running.lock();
        self.enqueue(operation, &[]).map(|()| self.finish())
    }

    fn finish(&self) -> Result<()> {
        let _ended_afterwards = mem::take(&mut *self.leases.lock());
        self.finish_commands()
    }

    fn finish_commands(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        unsafe { call!(self.context.api(), clFinish(self.raw())) }
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        if !process::is_forked() {
            QUEUES.lock().remove(&self.raw().addr());
        }
    }
}

pub(super) fn any_on_cpu() -> bool {
    QUEUES.lock().values().any(|(_, context)| context.on_cpu)
}

/// A test of whether a command that was enqueued before this call, on any queue, has yet to finish.
///
/// # Safety
/// No other thread may release a queue during this call.
pub(super) unsafe fn unfinished_commands() -> impl FnMut() -> bool {
    let queues: Vec<_> = QUEUES.lock().values().map(|(queue, context)| (*queue, context.api())).collect();
    let mark = |(Handle(queue), api): (Handle, Api)| {
        let mut marker = ptr::null_mut();
        // SAFETY: a queue leaves the list before it is released, and the wait list is empty.
        unsafe { call!(api, clEnqueueMarkerWithWaitList(queue, 0, ptr::null(), &mut marker)) }.ok()?;
        let marker = Event::own(api, marker);
        // SAFETY: as above.
        unsafe { call!(api, clFlush(queue)) }.ok().map(|()| marker)
    };
    let mut markers: Vec<_> = queues.into_iter().filter_map(mark).collect();
    move || {
        markers.retain(|marker| match marker.status() {
            Ok(Status::Unfinished) => true,
            Ok(Status::Complete) => {
                // A poll orders nothing, so it is followed by a wait.
                let _ = marker.synchronize();
                false
            }
            Ok(Status::Failed(_)) | Err(_) => false,
        });
        !markers.is_empty()
    }
}
