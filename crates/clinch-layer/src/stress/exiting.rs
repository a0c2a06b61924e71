//! What becomes of pending commands when the process exits.
//!
//! Nothing drains a queue at exit, so a driver goes on running commands while destructors free their memory and
//! tear the driver's own libraries down. With `run-at-exit`, commands that are still held back meet that fate.
//! Commands that the program did wait for, and those that ran only because of the order chosen here, must not.
#![forbid(unsafe_code)]

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::time::Instant;

use clinch_model::Notice;
use clinch_model::stress::Freedom;
use clinch_sys::*;

use super::engine::{State, advance, detach, state};
use super::limits::{EXIT_PAUSE, EXIT_STEP, LONGEST_STAY};
use super::loans::Loan;
use super::order::Id;
use super::{callbacks, lock, may};
use crate::{channel, exit};

static BEGAN_AT: Mutex<Option<Instant>> = Mutex::new(None);
static TORN_DOWN: AtomicBool = AtomicBool::new(false);
/// How many of the commands that were started for the exit have not finished.
static UNFINISHED: AtomicUsize = AtomicUsize::new(0);

/// To be called once, after the driver has set itself up, so that `begin` runs before its destructors.
pub fn prepare() {
    exit::first(begin);
    exit::last(end);
}

/// Whether the layer's own threads must leave the driver alone, because it may be half destroyed.
pub fn is_under_way() -> bool {
    TORN_DOWN.load(SeqCst) || lock(&BEGAN_AT).is_some_and(|at| at.elapsed() < EXIT_PAUSE)
}

fn begin() {
    let since = Instant::now();
    *lock(&BEGAN_AT) = Some(since);
    let mut guard = state();
    let mut late = if may(Freedom::RunAtExit) { pending(&guard) } else { Vec::new() };
    // Nothing will run a command's hooks later, so those with hooks run now, with all before them.
    if let Some(at) = late.iter().rposition(|id| guard.commands[id].alone) {
        guard.plan_through(late[at]);
        late.drain(..=at);
    }
    drop(guard);
    while state().is_busy() && since.elapsed() < EXIT_PAUSE {
        advance();
        std::thread::sleep(EXIT_STEP);
    }
    state().release_callbacks();
    callbacks::drain();
    if !state().is_busy() {
        start(&late);
    }
    *lock(&BEGAN_AT) = Some(Instant::now());
}

/// The commands that nobody has waited for and that can run, oldest first.
fn pending(state: &State) -> Vec<Id> {
    // To free the memory of a write or an unmap that is never waited for only gets a note.
    if state.commands.values().flat_map(|command| &command.loans).any(Loan::is_orphaned) {
        return Vec::new();
    }
    state.order.startable_if_flushed()
}

fn start(ids: &[Id]) {
    extern "system" fn finished(_: cl_event, _: cl_int, _: *mut c_void) {
        UNFINISHED.fetch_sub(1, SeqCst);
    }
    let guard = state();
    let commands = ids.iter().filter_map(|id| guard.commands.get(id));
    let (events, mut sites): (Vec<_>, Vec<_>) =
        commands.map(|command| (command.event.clone(), command.site.clone())).unzip();
    drop(guard);
    let Some(last) = sites.pop() else { return };
    let message = "the program exits without having waited for this command, so it ran during the exit";
    channel::notice(Notice::note(message).at(last));
    UNFINISHED.store(events.len(), SeqCst);
    events.iter().for_each(|event| event.on_completion(finished));
    detach(ids);
}

/// A thread may be slow to end its process, so the driver gets the time to trip over what was destroyed.
fn end() {
    TORN_DOWN.store(true, SeqCst);
    let since = Instant::now();
    while UNFINISHED.load(SeqCst) > 0 && since.elapsed() < LONGEST_STAY {
        std::thread::sleep(EXIT_STEP);
    }
}
