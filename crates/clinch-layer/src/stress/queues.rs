//! Queues, and the real queues that stand in for an out-of-order one.
//!
//! Many drivers run an out-of-order queue in order, and a gated command then holds up all later ones. So its
//! commands are spread over in-order queues of ours, each with its dependencies spelled out in its wait list.

use std::collections::BTreeMap;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::engine::state;
use super::enqueue_lock::exclusively;
use super::handles::Event;
use super::limits::MOST_STAND_INS;
use super::order::Id;
use super::registry::{Count, Kind, Object, Registry};
use super::{commands_go_unseen, leave_children_alone, lock, may, waits};
use crate::cl::driver::{DRIVER, Functions, QueueFacts, query};

pub static QUEUES: Registry<Queue> = Registry::new();

/// The program's queue for each stand-in. An entry outlives its queue, as events do, until the handle is reused.
static OWNERS: Mutex<BTreeMap<usize, usize>> = Mutex::new(BTreeMap::new());

pub struct Queue {
    pub context: usize,
    pub device: usize,
    out_of_order: AtomicBool,
    /// Each with its latest command. `None` for a queue that is known only while it has commands.
    stand_ins: Option<Mutex<Vec<(usize, Id)>>>,
}

impl Queue {
    /// # Safety
    /// `handle` is one that the program passed or has just made.
    unsafe fn query(handle: usize, lasting: bool) -> Option<Queue> {
        leave_children_alone();
        lock(&OWNERS).remove(&handle);
        // SAFETY: the contract is the same.
        let facts @ QueueFacts { context, device, .. } = unsafe { QueueFacts::of(handle) }?;
        let out_of_order = AtomicBool::new(facts.is_out_of_order());
        Some(Queue { context, device, out_of_order, stand_ins: lasting.then(Mutex::default) })
    }

    pub fn is_out_of_order(&self) -> bool {
        self.out_of_order.load(Relaxed)
    }
}

impl Kind for Queue {
    const INVALID: cl_int = CL_INVALID_COMMAND_QUEUE;

    fn registry() -> &'static Registry<Queue> {
        &QUEUES
    }

    const COUNTS: (Count, Count) = (Functions::clRetainCommandQueue, Functions::clReleaseCommandQueue);

    fn dying(&mut self) {
        let stand_ins = self.stand_ins.as_ref().map(|stand_ins| lock(stand_ins).clone());
        for (handle, _) in stand_ins.unwrap_or_default() {
            // SAFETY: this gives up the only reference.
            unsafe { DRIVER.clReleaseCommandQueue(handle as _) };
        }
    }
}

/// The queue of that handle, unless the driver does not know it.
///
/// # Safety
/// The program passed `handle` as a queue.
pub unsafe fn find(handle: usize) -> Option<Arc<Object<Queue>>> {
    // SAFETY: the program passed the handle, and the query shows that it is alive.
    let adopt = || unsafe { Some(QUEUES.adopt(handle, Queue::query(handle, false)?)) };
    QUEUES.get(handle).or_else(|| exclusively(|| QUEUES.get(handle).or_else(adopt)))
}

/// The queue that the program knows, for one that the driver names.
pub fn as_known(handle: usize) -> usize {
    lock(&OWNERS).get(&handle).copied().unwrap_or(handle)
}

/// The real queue that a command went to.
#[derive(Clone)]
pub struct RealQueue {
    queue: Arc<Object<Queue>>,
    stand_in: Option<usize>,
}

impl RealQueue {
    pub fn own(queue: &Arc<Object<Queue>>) -> RealQueue {
        RealQueue { queue: queue.clone(), stand_in: None }
    }

    /// A real queue on which nothing but `needs` comes before a new command.
    pub fn choose(queue: &Arc<Object<Queue>>, needs: &[Id]) -> RealQueue {
        let spread = queue.is_out_of_order() && may(Freedom::Reorder);
        let Some(stand_ins) = queue.stand_ins.as_ref().filter(|_| spread) else {
            return RealQueue::own(queue);
        };
        let known = lock(stand_ins).clone();
        let guard = state();
        let follows = known.iter().find(|(_, last)| needs.contains(last));
        let found = follows.or_else(|| known.iter().find(|(_, last)| !guard.commands.contains_key(last)));
        drop(guard);
        let make = || {
            let handle = (known.len() < MOST_STAND_INS).then(|| make_stand_in(queue))??;
            lock(stand_ins).push((handle, 0));
            Some(handle)
        };
        RealQueue { queue: queue.clone(), stand_in: found.map(|(handle, _)| *handle).or_else(make) }
    }

    pub fn handle(&self) -> usize {
        self.stand_in.unwrap_or(self.queue.handle)
    }

    /// The program's queue.
    pub fn queue(&self) -> usize {
        self.queue.handle
    }

    pub fn ends_with(&self, id: Id) {
        if let (Some(stand_in), Some(stand_ins)) = (self.stand_in, &self.queue.stand_ins) {
            lock(stand_ins)
                .iter_mut()
                .filter(|(handle, _)| *handle == stand_in)
                .for_each(|entry| entry.1 = id);
        }
    }

    /// Whether the driver runs a command of this queue before a later one of `other`.
    pub fn precedes(&self, other: &RealQueue) -> bool {
        self.handle() == other.handle() && (self.stand_in.is_some() || !self.queue.is_out_of_order())
    }

    pub fn flush(&self) {
        // SAFETY: the queue is held, and it holds its stand-ins.
        unsafe { DRIVER.clFlush(self.handle() as _) };
    }

    /// An event that follows all that the real queue has, whether it was seen here or not.
    pub fn marker(&self) -> Option<Event> {
        let mut event = null_mut();
        // SAFETY: the queue is held, and a successful call gives a reference.
        unsafe {
            let status = DRIVER.clEnqueueMarkerWithWaitList(self.handle() as _, 0, null(), &raw mut event);
            (status == CL_SUCCESS).then(|| Event::adopt(event))
        }
    }
}

fn make_stand_in(queue: &Object<Queue>) -> Option<usize> {
    // SAFETY: the queue is held, and it keeps its context and device alive.
    let handle = unsafe {
        let properties: cl_bitfield = query!(clGetCommandQueueInfo(queue.handle), CL_QUEUE_PROPERTIES)?;
        let profiling = properties & CL_QUEUE_PROFILING_ENABLE;
        DRIVER.clCreateCommandQueue(queue.context as _, queue.device as _, profiling, null_mut()) as usize
    };
    (handle != 0).then(|| lock(&OWNERS).insert(handle, queue.handle)).map(|_| handle)
}

pub fn install(table: &mut Table) {
    table.clCreateCommandQueue = Some(create);
    table.clCreateCommandQueueWithProperties = Some(create_with_properties);
    table.clSetCommandQueueProperty = Some(set_property);
    table.clRetainCommandQueue = Some(retain);
    table.clReleaseCommandQueue = Some(release);
    table.clFlush = Some(flush);
    table.clFinish = Some(finish);
}

/// # Safety
/// `handle` is null or a new queue.
unsafe fn created(handle: cl_command_queue) -> cl_command_queue {
    // SAFETY: the queue is new.
    unsafe {
        if let Some(queue) = (!handle.is_null()).then(|| Queue::query(handle as usize, true)).flatten() {
            QUEUES.created(handle, || queue);
        }
    }
    handle
}

unsafe extern "system" fn create(
    context: cl_context,
    device: cl_device_id,
    properties: cl_command_queue_properties,
    status: *mut cl_int,
) -> cl_command_queue {
    // SAFETY: the program's arguments.
    unsafe { created(DRIVER.clCreateCommandQueue(context, device, properties, status)) }
}

unsafe extern "system" fn create_with_properties(
    context: cl_context,
    device: cl_device_id,
    properties: *const cl_queue_properties,
    status: *mut cl_int,
) -> cl_command_queue {
    // SAFETY: the program's arguments.
    unsafe { created(DRIVER.clCreateCommandQueueWithProperties(context, device, properties, status)) }
}

unsafe extern "system" fn set_property(
    queue: cl_command_queue,
    properties: cl_command_queue_properties,
    enable: cl_bool,
    old: *mut cl_command_queue_properties,
) -> cl_int {
    let changes_order = properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE != 0;
    // SAFETY: the program's arguments. Changing the order waits for earlier commands.
    let status = unsafe {
        if changes_order {
            finish(queue);
        }
        DRIVER.clSetCommandQueueProperty(queue, properties, enable, old)
    };
    if let Some(queue) = QUEUES.get(queue as usize).filter(|_| changes_order && status == CL_SUCCESS) {
        queue.out_of_order.store(enable != CL_FALSE, Relaxed);
    }
    status
}

unsafe extern "system" fn retain(queue: cl_command_queue) -> cl_int {
    // SAFETY: the program's argument.
    unsafe { QUEUES.retain(queue) }
}

unsafe extern "system" fn release(queue: cl_command_queue) -> cl_int {
    state().flush(queue as usize);
    waits::unblocked();
    // SAFETY: the program's argument.
    unsafe { QUEUES.release(queue, drop) }
}

unsafe extern "system" fn flush(queue: cl_command_queue) -> cl_int {
    state().flush(queue as usize);
    waits::unblocked();
    if QUEUES.get(queue as usize).is_some() && !commands_go_unseen() {
        return CL_SUCCESS;
    }
    // SAFETY: the program's argument.
    unsafe { DRIVER.clFlush(queue) }
}

unsafe extern "system" fn finish(queue: cl_command_queue) -> cl_int {
    let mut guard = state();
    guard.flush(queue as usize);
    let targets = guard.order.pending(queue as usize);
    drop(guard);
    waits::unblocked();
    waits::wait_for(targets);
    // SAFETY: the program's argument.
    let real_finish = || unsafe { DRIVER.clFinish(queue) };
    if commands_go_unseen() {
        return real_finish();
    }
    // The real call would also wait for the gated commands that other threads have enqueued since.
    exclusively(|| if state().order.pending(queue as usize).is_empty() { real_finish() } else { CL_SUCCESS })
}
