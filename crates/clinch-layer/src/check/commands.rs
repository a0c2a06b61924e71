//! The steps that every command takes under the checker.

use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clinch_model::command::Work;
use clinch_model::judge::{Completion, Judge};
use clinch_sys::*;

use super::limits::*;
use super::{NEXT, callbacks, explanations, late_callbacks, tell, thread, trials, with};
use crate::call;
use crate::cl::arrays::WaitList;
use crate::cl::driver::status_of;
use crate::cl::{Enqueue, Sent};

/// Has the judge look at a command, and `send` give it to the driver.
///
/// # Safety
/// `command` has the program's arguments.
#[inline]
pub unsafe fn enqueue(mut command: Enqueue, send: &mut dyn FnMut(Enqueue) -> Sent) -> Sent {
    // SAFETY: this runs inside the call that enqueues the command.
    unsafe { call::capture_stack() };
    // SAFETY: the wait list is the program's.
    let mut described = unsafe { command.describe() };
    // A race on a kernel's arguments is certain only if the threads really overlap, which pauses bring about.
    if let Work::Launch { kernel, .. } = described.work
        && thread::calls_may_overlap()
    {
        let is_due = |turn: &u32| with(|judge| judge.launch_should_pause(kernel, *turn > 0)) == Some(true);
        (0..PAUSES_OF_A_LAUNCH).take_while(is_due).for_each(|_| std::thread::sleep(PAUSE));
    }
    let (wanted, mut copy, mut own_event) = (command.event, Vec::new(), null_mut());
    // Some drivers abort or hang on this, so they get a copy and the program gets further.
    if described.waits.as_ptr_range().contains(&wanted.cast_const().cast()) {
        tell(Judge::event_in_wait_list);
        copy.extend(described.waits);
        (described.waits, command.waits) = (&copy, WaitList::of(&copy));
    }
    if trials::are_on() {
        // SAFETY: the arguments are the program's.
        unsafe { trials::before(&described) };
    }
    let mut slot = None;
    tell(|judge| judge.begin(&described, &mut slot));
    let Some(judged) = &mut slot else { return send(command) };
    if judged.completes_early && wanted.is_null() {
        command.event = &raw mut own_event;
    }
    command.around = Some(callbacks::run);
    let sent = send(command);
    if sent.status != CL_SUCCESS {
        // SAFETY: the arguments are the program's.
        unsafe { explanations::command_refused(described.queue, described.work, sent.status) };
        tell(|judge| judge.refused(judged, described.work, sent.status));
        return sent;
    }
    // SAFETY: the driver has stored an event wherever it was asked to.
    let event = unsafe { command.event.as_ref() }.map(|&event| event as usize).filter(|&event| event != 0);
    let given = event.filter(|_| !wanted.is_null());
    judged.completes_early &= event.is_some();
    tell(|judge| judge.accepted(judged, described.work, given, (sent.mapped, sent.pitches)));
    if described.blocking {
        late_callbacks::catch_up();
    }
    if let Some(event) = event.filter(|_| judged.completes_early) {
        let began = Instant::now();
        // SAFETY: the event is this command's, and the program has not seen it yet.
        let completion = unsafe { complete(command.queue, event, LONGEST_WAIT) };
        if given.is_none() {
            // SAFETY: the checker asked for this event, and holds its only reference.
            unsafe { NEXT.clReleaseEvent(event as _) };
        }
        judged.waited = began.elapsed();
        tell(|judge| judge.leave_guards(judged, completion));
    }
    sent
}

/// Lets a command really complete before the call that enqueued it returns, as any driver may. It polls, because a
/// wait could not be given up.
///
/// # Safety
/// `event` is a live event of `queue`.
pub unsafe fn complete(queue: cl_command_queue, event: usize, limit: Duration) -> Completion {
    let began = Instant::now();
    // SAFETY: the queue is alive.
    unsafe { NEXT.clFlush(queue) };
    loop {
        // SAFETY: the event is alive.
        let (status, waited) = (unsafe { status_of(event) }, began.elapsed());
        match status {
            Some(CL_COMPLETE) => return Completion::Yes,
            None | Some(..CL_COMPLETE) => return Completion::No,
            _ if waited > limit => return Completion::TimedOut,
            _ if waited > LONGEST_WAIT_BESIDE_CALLBACK && callbacks::RUNNING.load(Relaxed) > 0 => {
                return Completion::No;
            }
            _ if waited < LONGEST_SPIN => std::thread::yield_now(),
            _ => std::thread::sleep((waited / 8).min(LONGEST_SLEEP)),
        }
    }
}
