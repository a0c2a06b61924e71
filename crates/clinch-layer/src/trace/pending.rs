//! Holds the event of each command until it is over and its times are in the log.
//!
//! Events are looked at during the program's own calls. A callback on each would cost more than most commands do,
//! and a thread of ours would be one more that the program could notice.

use std::collections::{BTreeMap, VecDeque};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use clinch_model::trace::{DeviceTimes, Entry};
use clinch_sys::*;

use super::limits::{OUT_OF_ORDER_MISSES, SWEEP_PERIOD};
use super::{NEXT, lock, log, now, state};
use crate::cl::arrays::words;
use crate::cl::driver::{query, status_of};
use crate::{call, os};

/// Set once the program waits for a context to die, which an event that is held here would put off.
static RELEASES_PROMPTLY: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
pub struct Pending {
    /// The unfinished commands of each queue, oldest first, with whether it runs out of order.
    queues: BTreeMap<(usize, bool), VecDeque<Held>>,
    swept: u64,
}

/// A reference to the event of the command that the call of this number enqueued.
struct Held {
    event: usize,
    number: u64,
}

/// Takes over a reference to the event, if there is one, of the command that this call enqueued.
///
/// # Safety
/// `event` is null, or the caller gives up a reference to it.
pub unsafe fn add(queue: usize, out_of_order: bool, event: cl_event, waited: bool) {
    extern "system" fn on_completion(_: cl_event, _: cl_int, _: *mut c_void) {
        call::as_layer(sweep_all);
    }
    let number = call::number();
    if event.is_null() {
        log::write(&Entry::Finished { number, status: CL_COMPLETE, times: None });
        return;
    }
    let promptly = RELEASES_PROMPTLY.load(Relaxed);
    // SAFETY: the caller's reference keeps the event alive. Once it is in the list another thread may release it, hence one more reference.
    let kept = promptly && unsafe { NEXT.clRetainEvent(event) } == CL_SUCCESS;
    let due = {
        let mut pending = lock(&state().pending);
        let held = Held { event: event as usize, number };
        pending.queues.entry((queue, out_of_order)).or_default().push_back(held);
        now().saturating_sub(pending.swept) > SWEEP_PERIOD
    };
    if kept {
        // SAFETY: the reference taken above is given up last.
        unsafe {
            NEXT.clSetEventCallback(event, CL_COMPLETE, Some(on_completion), null_mut());
            NEXT.clReleaseEvent(event);
        }
    }
    if waited || due {
        sweep();
    }
}

/// Logs and lets go of the commands that are over, as far as they are quickly found.
pub fn sweep() {
    os::catch(|| sweep_past(OUT_OF_ORDER_MISSES));
}

/// Logs and lets go of every command that is over.
pub fn sweep_all() {
    os::catch(|| sweep_past(usize::MAX));
}

fn sweep_past(most_misses: usize) {
    let pending = &state().pending;
    let queues: Vec<_> = {
        let mut pending = lock(pending);
        pending.swept = now();
        pending.queues.retain(|_, list| !list.is_empty());
        pending.queues.iter().map(|(&key, list)| (key, list.len())).collect()
    };
    for (key @ (_, out_of_order), length) in queues {
        let mut misses = 0;
        for _ in 0..length {
            let Some(held) = lock(pending).queues.get_mut(&key).and_then(VecDeque::pop_front) else { break };
            let Some(held) = held.finish() else { continue };
            let mut pending = lock(pending);
            let list = pending.queues.entry(key).or_default();
            if out_of_order {
                list.push_back(held)
            } else {
                list.push_front(held)
            }
            misses += 1;
            if !out_of_order || misses == most_misses {
                break;
            }
        }
    }
}

impl Held {
    /// Logs the command and releases its event if it is over, and otherwise gives it back.
    fn finish(self) -> Option<Held> {
        // SAFETY: a reference is held until the last call.
        unsafe {
            let status = status_of(self.event).unwrap_or(CL_INVALID_EVENT);
            if status > CL_COMPLETE {
                return Some(self);
            }
            let time = |name| query!(clGetEventProfilingInfo(self.event), name);
            let times = (status == CL_COMPLETE).then(|| {
                Some(DeviceTimes {
                    queued: time(CL_PROFILING_COMMAND_QUEUED)?,
                    start: time(CL_PROFILING_COMMAND_START)?,
                    end: time(CL_PROFILING_COMMAND_END)?,
                })
            });
            log::write(&Entry::Finished { number: self.number, status, times: times.flatten() });
            NEXT.clReleaseEvent(self.event as _);
        }
        None
    }
}

pub fn install(table: &mut Table) {
    table.clFinish = Some(finish);
    table.clWaitForEvents = Some(wait_for_events);
    table.clGetEventInfo = Some(event_info);
    table.clGetContextInfo = Some(context_info);
    table.clReleaseCommandQueue = Some(release_queue);
    table.clReleaseContext = Some(release_context);
    table.clSetContextDestructorCallback = Some(set_context_destructor);
}

/// Sweeps before a wait, while the device is busy anyway, so that little is left for afterwards.
fn around(wait: impl FnOnce() -> cl_int) -> cl_int {
    sweep();
    let status = wait();
    sweep();
    status
}

unsafe extern "system" fn finish(queue: cl_command_queue) -> cl_int {
    // SAFETY: the program's argument.
    around(|| unsafe { NEXT.clFinish(queue) })
}

unsafe extern "system" fn wait_for_events(count: cl_uint, events: *const cl_event) -> cl_int {
    // SAFETY: the program's arguments.
    unsafe {
        os::catch(|| {
            log::write(&Entry::Awaits { thread: call::thread(), events: log::events(words(events, count)) })
        });
        around(|| NEXT.clWaitForEvents(count, events))
    }
}

unsafe extern "system" fn event_info(
    event: cl_event,
    name: cl_event_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // SAFETY: the program's arguments. Both answers that are touched are 32 bits wide.
    unsafe {
        let status = NEXT.clGetEventInfo(event, name, size, value, size_ret);
        let answer = value.cast::<cl_int>();
        let held =
            || lock(&state().pending).queues.values().flatten().any(|held| held.event == event as usize);
        match name {
            _ if status != CL_SUCCESS || answer.is_null() => {}
            CL_EVENT_REFERENCE_COUNT if held() => answer.write_unaligned(answer.read_unaligned() - 1),
            CL_EVENT_COMMAND_EXECUTION_STATUS if answer.read_unaligned() <= CL_COMPLETE => sweep(),
            _ => {}
        }
        status
    }
}

unsafe extern "system" fn context_info(
    context: cl_context,
    name: cl_context_info,
    size: usize,
    value: *mut c_void,
    size_ret: *mut usize,
) -> cl_int {
    // Some drivers count events among a context's references.
    if name == CL_CONTEXT_REFERENCE_COUNT {
        sweep_all();
    }
    // SAFETY: the program's arguments.
    unsafe { NEXT.clGetContextInfo(context, name, size, value, size_ret) }
}

unsafe extern "system" fn release_queue(queue: cl_command_queue) -> cl_int {
    sweep();
    // SAFETY: the program's argument.
    unsafe { NEXT.clReleaseCommandQueue(queue) }
}

unsafe extern "system" fn release_context(context: cl_context) -> cl_int {
    sweep();
    // SAFETY: the program's argument.
    unsafe { NEXT.clReleaseContext(context) }
}

unsafe extern "system" fn set_context_destructor(
    context: cl_context,
    notify: Option<unsafe extern "system" fn(cl_context, *mut c_void)>,
    data: *mut c_void,
) -> cl_int {
    RELEASES_PROMPTLY.store(true, Relaxed);
    // SAFETY: the program's arguments.
    unsafe { NEXT.clSetContextDestructorCallback(context, notify, data) }
}
