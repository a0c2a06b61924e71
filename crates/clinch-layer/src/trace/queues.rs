//! Turns profiling on for every queue, and hides that from a program that did not ask for it.

use std::collections::BTreeMap;
use std::ptr::null_mut;
use std::sync::Once;

use clinch_model::trace::Entry;
use clinch_sys::*;

use super::{NEXT, lock, log, pending, state};
use crate::cl::driver::{QueueFacts, amend, answer, query, query_text};
use crate::{exit, os};

/// An entry stays until its handle is reused, because events outlive the program's hold on their queue.
pub type Queues = BTreeMap<usize, Queue>;

/// How the events of a queue are to be treated.
#[derive(Clone, Copy, Default)]
pub struct Events {
    pub out_of_order: bool,
    /// Whether asking about one blocks while a callback of it runs. The program may hold what that callback waits for.
    pub are_locked_in_callbacks: bool,
}

pub struct Queue {
    events: Events,
    /// If the program did not ask for profiling, the list of properties that it gave.
    hidden: Option<Vec<cl_queue_properties>>,
}

pub fn install(table: &mut Table) {
    table.clCreateCommandQueue = Some(create);
    table.clCreateCommandQueueWithProperties = Some(create_with_properties);
    table.clGetCommandQueueInfo = Some(queue_info);
    table.clSetCommandQueueProperty = Some(set_property);
    table.clGetEventProfilingInfo = Some(profiling_info);
}

/// Logs a queue if it was made unseen, by an extension.
///
/// # Safety
/// `queue` is alive.
pub unsafe fn introduce(queue: usize) -> Events {
    let known = lock(&state().queues).get(&queue).map(|known| known.events);
    // SAFETY: the queue is alive.
    known.unwrap_or_else(|| unsafe { register(queue, None) })
}

/// # Safety
/// `handle` is a live queue.
unsafe fn register(handle: usize, hidden: Option<Vec<cl_queue_properties>>) -> Events {
    // The driver is running by now, so this comes before its teardown.
    static AT_EXIT: Once = Once::new();
    AT_EXIT.call_once(|| exit::first(pending::sweep_all));
    // SAFETY: the queue is alive, and keeps its device alive.
    unsafe {
        let Some(facts @ QueueFacts { device, .. }) = QueueFacts::of(handle) else {
            return Events::default();
        };
        let (out_of_order, name) =
            (facts.is_out_of_order(), log::shortened(query_text!(clGetDeviceInfo(device), CL_DEVICE_NAME)));
        let shares_memory = query!(clGetDeviceInfo(device), CL_DEVICE_HOST_UNIFIED_MEMORY) == Some(CL_TRUE);
        log::write(&Entry::Queue { handle, out_of_order, device, name, shares_memory });
        let platform: usize = query!(clGetDeviceInfo(device), CL_DEVICE_PLATFORM).unwrap_or(0);
        let are_locked_in_callbacks = locks_events_in_callbacks(
            &query_text!(clGetPlatformInfo(platform), CL_PLATFORM_NAME),
            &query_text!(clGetDeviceInfo(device), CL_DRIVER_VERSION),
        );
        let events = Events { out_of_order, are_locked_in_callbacks };
        lock(&state().queues).insert(handle, Queue { events, hidden });
        events
    }
}

/// Mesa's rusticl did so until 24.0.9 and 24.1.1.
fn locks_events_in_callbacks(platform: &str, driver_version: &str) -> bool {
    let version: Vec<u32> =
        driver_version.split(['.', '-', ' ']).map_while(|part| part.parse().ok()).take(3).collect();
    platform == "rusticl" && (version[..] < [24, 0, 9][..] || version == [24, 1, 0])
}

/// Makes a queue with profiling if `flags` lack it and the driver agrees, and else just as the program asked.
///
/// # Safety
/// `make` gives null or a new queue, with profiling added if its argument says so.
unsafe fn profiled(
    flags: cl_bitfield,
    asked: Vec<cl_queue_properties>,
    make: impl Fn(bool) -> cl_command_queue,
) -> cl_command_queue {
    let add = flags & (CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_ON_DEVICE) == 0;
    let added = if add { make(true) } else { null_mut() };
    let (queue, hidden) = if added.is_null() { (make(false), None) } else { (added, Some(asked)) };
    if !queue.is_null() {
        // SAFETY: it was just made.
        os::catch(|| unsafe { register(queue as usize, hidden) });
    }
    queue
}

unsafe extern "system" fn create(
    context: cl_context,
    device: cl_device_id,
    flags: cl_command_queue_properties,
    status: *mut cl_int,
) -> cl_command_queue {
    // SAFETY: the program's arguments, but for one valid flag.
    unsafe {
        profiled(flags, Vec::new(), |add| {
            let flags = if add { flags | CL_QUEUE_PROFILING_ENABLE } else { flags };
            NEXT.clCreateCommandQueue(context, device, flags, status)
        })
    }
}

unsafe extern "system" fn create_with_properties(
    context: cl_context,
    device: cl_device_id,
    properties: *const cl_queue_properties,
    status: *mut cl_int,
) -> cl_command_queue {
    const FLAGS: cl_queue_properties = CL_QUEUE_PROPERTIES as _;
    // SAFETY: the program's arguments. Its list is null, or pairs that end in a zero, and so is the new one.
    unsafe {
        let mut asked = Vec::new();
        while !properties.is_null() && (asked.len() % 2 == 0 || asked.last() != Some(&0)) {
            asked.push(properties.add(asked.len()).read());
        }
        let pairs = || asked.chunks_exact(2);
        let flags = pairs().find(|pair| pair[0] == FLAGS).map_or(0, |pair| pair[1]);
        let others = pairs().filter(|pair| pair[0] != FLAGS).flatten().copied();
        let changed: Vec<_> = others.chain([FLAGS, flags | CL_QUEUE_PROFILING_ENABLE, 0]).collect();
        // A list that names the flags twice is wrong, and the driver must get to say so.
        let sound = pairs().filter(|pair| pair[0] == FLAGS).count() < 2;
        profiled(flags, asked.clone(), |add| {
            let list = if add && sound { changed.as_ptr() } else { properties };
            NEXT.clCreateCommandQueueWithProperties(context, device, list, status)
        })
    }
}

fn hidden(queue: usize) -> Option<Vec<cl_queue_properties>> {
    lock(&state().queues).get(&queue)?.hidden.clone()
}

fn without_profiling(flags: cl_bitfield) -> cl_bitfield {
    flags & !CL_QUEUE_PROFILING_ENABLE
}

unsafe extern "system" fn queue_info(
    queue: cl_command_queue,
    name: cl_command_queue_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the arguments are the program's, or ask only for a size.
    let ask = |queue, name, size, value, used| unsafe {
        NEXT.clGetCommandQueueInfo(queue, name, size, value, used)
    };
    // Some drivers count events among a queue's references.
    if name == CL_QUEUE_REFERENCE_COUNT {
        pending::sweep_all();
    }
    // SAFETY: the program's arguments, of which `value` has room for `size` bytes.
    unsafe {
        match (name, hidden(queue as usize)) {
            (CL_QUEUE_PROPERTIES, Some(_)) => {
                let status = ask(queue, name, size, value, size_ret);
                if status == CL_SUCCESS {
                    amend(value, without_profiling);
                }
                status
            }
            (CL_QUEUE_PROPERTIES_ARRAY, Some(asked))
                if ask(queue, name, 0, null_mut(), &mut 0) == CL_SUCCESS =>
            {
                answer(&asked, size, value, size_ret)
            }
            _ => ask(queue, name, size, value, size_ret),
        }
    }
}

unsafe extern "system" fn set_property(
    queue: cl_command_queue,
    flags: cl_command_queue_properties,
    enable: cl_bool,
    before: *mut cl_command_queue_properties,
) -> cl_int {
    // SAFETY: the program's arguments.
    let status = unsafe { NEXT.clSetCommandQueueProperty(queue, flags, enable, before) };
    if status == CL_SUCCESS
        && let Some(known) = lock(&state().queues).get_mut(&(queue as usize))
        && known.hidden.is_some()
    {
        // SAFETY: the driver has just written the old flags there.
        unsafe { amend(before.cast(), without_profiling) };
        known.hidden.take_if(|_| flags & CL_QUEUE_PROFILING_ENABLE != 0);
    }
    status
}

unsafe extern "system" fn profiling_info(
    event: cl_event,
    name: cl_profiling_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the program's arguments.
    unsafe {
        if query!(clGetEventInfo(event), CL_EVENT_COMMAND_QUEUE).and_then(hidden).is_some() {
            return CL_PROFILING_INFO_NOT_AVAILABLE;
        }
        NEXT.clGetEventProfilingInfo(event, name, size, value, size_ret)
    }
}

#[cfg(test)]
mod tests {
    use super::locks_events_in_callbacks;

    #[test]
    fn only_old_versions_of_rusticl_lock_events_in_callbacks() {
        for old in ["22.3.6", "24.0.5-1ubuntu1", "24.1.0 (git-1234)"] {
            assert!(locks_events_in_callbacks("rusticl", old), "{old}");
        }
        for new in ["24.0.9-0ubuntu0.3", "24.1.1", "25.0.7"] {
            assert!(!locks_events_in_callbacks("rusticl", new), "{new}");
        }
        assert!(!locks_events_in_callbacks("Portable Computing Language", "3.1+debian"));
    }
}
