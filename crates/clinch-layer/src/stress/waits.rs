//! What the program's threads do when they wait, poll or flush.
#![forbid(unsafe_code)]

use std::time::Instant;

use clinch_model::region::Span;
use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::engine::{State, WAKEUP, Wait, advance, state};
use super::limits::{GIVE_WAY, GIVE_WAY_AFTER_ENQUEUE, GIVE_WAY_STEP, LONGEST_SLEEP, SHORTEST_SLEEP};
use super::loans::Loan;
use super::order::Id;
use super::{background, callbacks, choices, loans, may};
use crate::call;
use crate::os::activity::Thread;

/// Blocks until `targets`, which were flushed, have finished.
pub fn wait_for(mut targets: Vec<Id>) {
    if targets.is_empty() {
        return;
    }
    if loans::any_orphaned() {
        let state = state();
        let needed = state.order.upstream(&targets);
        needed.iter().flat_map(|id| &state.commands[id].loans).for_each(Loan::must_be_there);
    }
    let me = Thread::current();
    give_way(me, &targets);
    let wait = Wait { site: call::site("waited"), targets: targets.clone() };
    state().waiters.insert(me, wait);
    let mut planned_in = None;
    drive(|state| {
        targets.retain(|id| state.commands.contains_key(id));
        if planned_in.replace(state.epoch) != Some(state.epoch) {
            state.plan(&targets);
        }
        targets.is_empty()
    });
    let mut state = state();
    state.waiters.remove(&me);
    state.active_at = Instant::now();
    let unfinished = state.is_busy();
    if !may(Freedom::LateCallbacks) {
        state.release_callbacks();
    }
    drop(state);
    if unfinished {
        background::interrupt();
    }
    callbacks::keep_up();
}

/// Flushes the commands that may use an allocation, and blocks until they have finished.
pub fn wait_for_users(allocation: &Span) {
    let mut guard = state();
    // One that only might use it must not be waited for if it is itself waiting for the host.
    let uses = |id: Id, loan: &Loan| {
        loan.is_in(allocation) || (loan.is_of_anything() && !guard.order.behind_host(&[id]))
    };
    let users =
        guard.commands.iter().filter(|&(&id, command)| command.loans.iter().any(|loan| uses(id, loan)));
    let users: Vec<Id> = users.map(|(&id, _)| id).collect();
    for id in guard.order.upstream(&users) {
        let queue = guard.commands[&id].real_queue.queue();
        guard.flush(queue);
    }
    drop(guard);
    unblocked();
    wait_for(users);
}

/// A thread that only waits, as a completion thread does, would otherwise get each command run before the next
/// is enqueued, and leave nothing to reorder.
fn give_way(me: Thread, targets: &[Id]) {
    let since = Instant::now();
    while may(Freedom::LateStart) && since.elapsed() < GIVE_WAY {
        let state = state();
        let enqueuer = state.enqueuers.into_iter().flatten().find(|(thread, _)| *thread != me);
        let Some((enqueuer, enqueued_at)) = enqueuer else { return };
        let open = targets.iter().any(|id| state.order.unplanned().contains(id));
        let is_enqueueing =
            enqueued_at.elapsed() < GIVE_WAY_AFTER_ENQUEUE && !state.waiters.contains_key(&enqueuer);
        let enqueues_itself = state.enqueuers[0].is_some_and(|(thread, _)| thread == me);
        drop(state);
        if !open || !is_enqueueing || enqueues_itself || !enqueuer.is_running() {
            return;
        }
        std::thread::sleep(GIVE_WAY_STEP);
    }
}

fn drive(mut done: impl FnMut(&mut State) -> bool) {
    loop {
        let seen = WAKEUP.count();
        if done(&mut state()) {
            return;
        }
        advance();
        // NVIDIA's driver can take milliseconds to call back, so a command that has just started is looked at sooner.
        let limit = (state().moved_at.elapsed() / 4).clamp(SHORTEST_SLEEP, LONGEST_SLEEP);
        WAKEUP.sleep(seen, limit);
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
    let (waiters, listeners) = (!state.waiters.is_empty(), !state.listened.is_empty());
    drop(state);
    if waiters {
        WAKEUP.notify();
    }
    if listeners {
        background::interrupt();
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
        advance();
        std::thread::yield_now();
    } else if polls > choices::polls_ignored(id) {
        let known = guard.polled.as_ref().is_some_and(|(_, wait)| wait.targets == [id]);
        let planned = guard.plan(&[id]);
        drop(guard);
        if planned {
            background::interrupt();
        } else if !known {
            let wait = Wait { site: call::site("polled"), targets: vec![id] };
            state().polled = Some((Thread::current(), wait));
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
