//! What the program's threads do when they wait, poll or flush.
#![forbid(unsafe_code)]

use std::time::{Duration, Instant};

use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::engine::{BELL, State, Wish, pump, state};
use super::loans::{self, Loan};
use super::order::Id;
use super::threads::Thread;
use super::{callbacks, dice, keeper, may};
use crate::call;

const LONGEST_SLEEP: Duration = Duration::from_millis(5);

/// A waiter gives way to another thread that is busy enqueueing, for at most this long in all,
const LINGER: Duration = Duration::from_millis(20);
/// and for this long after that thread's latest enqueue.
const LINGER_AFTER_ENQUEUE: Duration = Duration::from_millis(4);
const LINGER_STEP: Duration = Duration::from_micros(50);

/// Blocks until `targets`, which were flushed, have finished.
pub fn wait_for(name: &'static str, mut targets: Vec<Id>) {
    if targets.is_empty() {
        return;
    }
    if loans::any_orphaned() {
        let state = state();
        let needed = state.order.upstream(&targets);
        needed.iter().flat_map(|id| &state.commands[id].loans).for_each(Loan::must_be_there);
    }
    let me = Thread::current();
    linger(me, &targets);
    let wish = Wish { site: call::site("waited", name), targets: targets.clone() };
    state().wishes.insert(me, wish);
    let mut planned_in = None;
    drive(|state| {
        targets.retain(|id| state.commands.contains_key(id));
        if planned_in.replace(state.epoch) != Some(state.epoch) {
            state.plan(&targets);
        }
        targets.is_empty()
    });
    let mut state = state();
    state.wishes.remove(&me);
    state.active_at = Instant::now();
    let unfinished = state.is_busy();
    if !may(Freedom::LateCallbacks) {
        state.release_callbacks();
    }
    drop(state);
    if unfinished {
        keeper::poke();
    }
    callbacks::keep_up();
}

/// A thread that only waits, as a completion thread does, would otherwise get each command run before the next
/// is enqueued, and leave nothing to reorder.
fn linger(me: Thread, targets: &[Id]) {
    let since = Instant::now();
    while may(Freedom::LateStart) && since.elapsed() < LINGER {
        let state = state();
        let feeder = state.feeders.into_iter().flatten().find(|(thread, _)| *thread != me);
        let Some((feeder, enqueued_at)) = feeder else { return };
        let open = targets.iter().any(|id| state.order.unplanned().contains(id));
        let feeding = enqueued_at.elapsed() < LINGER_AFTER_ENQUEUE && !state.wishes.contains_key(&feeder);
        let feeds_itself = state.feeders[0].is_some_and(|(thread, _)| thread == me);
        drop(state);
        if !open || !feeding || feeds_itself || !feeder.is_running() {
            return;
        }
        std::thread::sleep(LINGER_STEP);
    }
}

fn drive(mut done: impl FnMut(&mut State) -> bool) {
    loop {
        let rung = BELL.rung();
        if done(&mut state()) {
            return;
        }
        pump();
        BELL.sleep(rung, LONGEST_SLEEP);
    }
}

/// Runs what `plan` plans, and all that was planned before it, without waiting for the host.
pub fn run_now(plan: impl FnOnce(&mut State) -> bool) {
    if plan(&mut state()) {
        drive(|state| !state.is_busy());
        state().active_at = Instant::now();
        callbacks::keep_up();
    }
}

/// To be called when a flush, an enqueue or an event may have let commands go.
pub fn unblocked() {
    if !may(Freedom::LateStart) {
        run_now(State::plan_flushed);
    }
    let state = state();
    let (waiters, listeners) = (!state.wishes.is_empty(), !state.listened.is_empty());
    drop(state);
    if waiters {
        BELL.ring();
    }
    if listeners {
        keeper::poke();
    }
}

/// The status to show for an event, if its command is not retired. A poll flushes nothing and never blocks.
pub fn poll(event: usize) -> Option<cl_int> {
    let mut guard = state();
    let id = *guard.by_event.get(&event)?;
    let command = guard.commands.get_mut(&id)?;
    command.polls += 1;
    let (polls, started) = (command.polls, command.gate.is_none());
    let status = if started { CL_RUNNING } else { CL_QUEUED };
    if !guard.order.unplanned().contains(&id) {
        drop(guard);
        pump();
        std::thread::yield_now();
    } else if polls > dice::polls_ignored(id) {
        let known = guard.polled.as_ref().is_some_and(|(_, wish)| wish.targets == [id]);
        let planned = guard.plan(&[id]);
        drop(guard);
        if planned {
            keeper::poke();
        } else if !known {
            let wish = Wish { site: call::site("polled", "clGetEventInfo"), targets: vec![id] };
            state().polled = Some((Thread::current(), wish));
        }
    }
    Some(status)
}

/// Lets go of the commands that wait for `event`, which has finished outside the plan.
pub fn resolve_outside(event: usize) {
    let mut state = state();
    let entry = state.outside.remove(&event);
    if let Some((_, waiters)) = &entry {
        waiters.iter().for_each(|&id| state.order.resolve_outside(id));
        state.epoch += 1;
        state.active_at = Instant::now();
    }
    drop(state);
}
