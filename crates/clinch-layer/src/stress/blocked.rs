//! Frees a thread that is blocked inside the real driver, on commands that are held back here.
//!
//! The specification does not list every call that may wait. Drivers are known to do so in releases, in
//! `clSVMFree` and in `clEnqueueReleaseGLObjects`. So every call to the driver is timed, and when one takes too long,
//! all held commands run. That is always legal. A thread of its own does this, since any other may be the one blocked.
#![deny(unsafe_code)]

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Mutex, Once, OnceLock};
use std::time::{Duration, Instant};

use clinch_model::Notice;
use clinch_sys::*;

use super::engine::{Hook, WAKEUP, state};
use super::handles::Gate;
use super::hidden_svm::OpenSvm;
use super::limits::{BLOCKED_AFTER, BLOCKED_SOONEST, BLOCKED_TICK, BUILD_BLOCKED_AFTER};
use super::order::Id;
use super::{FORKED, engine, enqueue_lock, lock};
use crate::channel;
use crate::cl::driver::Functions;
use crate::os::activity::Thread;

const BUILDS: [&str; 3] = ["clBuildProgram", "clCompileProgram", "clLinkProgram"];

/// A call to the driver that has not returned.
#[derive(Clone, Copy)]
struct Call {
    thread: Thread,
    function: &'static str,
    began: Instant,
    blocked: bool,
}

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());
static STARTED: AtomicBool = AtomicBool::new(false);
static THREAD: OnceLock<(std::thread::Thread, Thread)> = OnceLock::new();
static PARKED: AtomicBool = AtomicBool::new(false);

/// Makes `call`, which is the driver's `function`.
pub fn timed<T>(function: &'static str, call: impl FnOnce() -> T) -> T {
    // `clWaitForEvents` is called only for events that no gate holds back.
    if !STARTED.load(Relaxed) || FORKED.load(Relaxed) || function == "clWaitForEvents" {
        return call();
    }
    let thread = Thread::current();
    let mut calls = lock(&CALLS);
    // A command is timed on its way down, since an extension's function is in no table, and may then be met again.
    if calls.iter().any(|call| call.thread == thread && call.function == function) {
        drop(calls);
        return call();
    }
    calls.push(Call { thread, function, began: Instant::now(), blocked: false });
    drop(calls);
    let result = call();
    // A callback inside the call may have forked.
    if !FORKED.load(Relaxed) {
        let mut calls = lock(&CALLS);
        if let Some(at) = calls.iter().rposition(|call| call.thread == thread) {
            calls.remove(at);
        }
    }
    result
}

static UNTIMED: Functions = Functions::new();

macro_rules! timed_table {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// The functions of `driver`, each called through [`timed`].
        #[allow(non_snake_case, unsafe_code)]
        pub fn timed_table(driver: &Table) -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {

                // SAFETY: the arguments are the caller's, for this very function.
                timed(stringify!($name), || unsafe { UNTIMED.$name($($parameter),*) })
            })*
            UNTIMED.set(*driver);
            Table { $($name: Some($name),)* ..*driver }
        }
    };
}
for_each_function!(timed_table);

/// Whether some thread is building a program.
pub fn is_building() -> bool {
    lock(&CALLS).iter().any(|call| BUILDS.contains(&call.function))
}

/// Whether `thread` is the one that times the calls.
pub fn is_own(thread: Thread) -> bool {
    THREAD.get().is_some_and(|(_, own)| *own == thread)
}

/// A command that the driver is being given. The driver may block until that very command has run.
struct Arrival {
    thread: Thread,
    needs: Vec<Id>,
    /// The gate, or once it was opened, what keeps hidden memory open for the command.
    gate: Result<Gate, Option<OpenSvm>>,
    before_opening: Option<Hook>,
}

static ARRIVALS: Mutex<Vec<Arrival>> = Mutex::new(Vec::new());

/// Runs `enqueue`, whose command waits for `gate` and `needs`. Gives the gate back unless it had to be opened.
pub fn enqueue_behind(
    gate: Option<Gate>,
    needs: &[Id],
    before_opening: Option<Hook>,
    enqueue: impl FnOnce() -> cl_int,
) -> (cl_int, Result<Gate, Option<OpenSvm>>) {
    let thread = Thread::current();
    // The driver may look at its wait list only after it has blocked.
    let _listed = gate.as_ref().map(Gate::event);
    let gate = gate.ok_or_else(OpenSvm::new);
    lock(&ARRIVALS).push(Arrival { thread, needs: needs.to_vec(), gate, before_opening });
    wake();
    let status = enqueue();
    let mut arrivals = lock(&ARRIVALS);
    let arrival = arrivals.iter().rposition(|arrival| arrival.thread == thread).map(|at| arrivals.remove(at));
    drop(arrivals);
    (status, arrival.map_or(Err(None), |arrival| arrival.gate))
}

/// Makes sure that calls are being timed. To be called when there is a new command.
pub fn wake() {
    static START: Once = Once::new();
    START.call_once(|| {
        STARTED.store(true, Relaxed);
        super::spawn("clinch-unblock", run);
    });
    if let Some((thread, _)) = THREAD.get().filter(|_| PARKED.load(SeqCst)) {
        thread.unpark();
    }
}

fn run() {
    THREAD.get_or_init(|| (std::thread::current(), Thread::current()));
    let mut patience = BTreeMap::new();
    loop {
        let blocked = find_blocked(&mut patience);
        if !blocked.is_empty() {
            let seen = WAKEUP.count();
            free(&blocked);
            WAKEUP.sleep(seen, BLOCKED_TICK.min(shortest(&patience)));
            continue;
        }
        std::thread::sleep(BLOCKED_TICK.min(shortest(&patience)));
        PARKED.store(true, SeqCst);
        let nothing_arrives = lock(&ARRIVALS).is_empty();
        if nothing_arrives && state().commands.is_empty() {
            std::thread::park();
        }
        PARKED.store(false, SeqCst);
    }
}

fn shortest(patience: &BTreeMap<&'static str, Duration>) -> Duration {
    patience.values().copied().min().unwrap_or(BLOCKED_AFTER)
}

/// The threads whose calls count as blocked. `patience` has the functions that have blocked before.
fn find_blocked(patience: &mut BTreeMap<&'static str, Duration>) -> Vec<Thread> {
    let guard = state();
    // While a command runs, a call may be waiting for just that one.
    let idle_since = (!guard.is_busy() || guard.is_releasing()).then_some(guard.moved_at);
    let holds_commands = guard.commands.values().any(|command| command.gate.is_some());
    drop(guard);
    let holds_any = holds_commands || lock(&ARRIVALS).iter().any(|arrival| arrival.gate.is_ok());

    let (mut calls, mut first_time) = (lock(&CALLS), Vec::new());
    for call in calls.iter_mut().filter(|call| !call.blocked) {
        let compiles = BUILDS.contains(&call.function) || call.function == "clGetProgramInfo";
        let first = if compiles { BUILD_BLOCKED_AFTER } else { BLOCKED_AFTER };
        let limit = patience.get(call.function).copied().unwrap_or(first);
        call.blocked = holds_any && idle_since.is_some_and(|since| since.max(call.began).elapsed() >= limit);
        if call.blocked && patience.insert(call.function, (limit / 2).max(BLOCKED_SOONEST)).is_none() {
            first_time.push(call.function);
        }
    }
    let blocked = calls.iter().filter(|call| call.blocked).map(|call| call.thread).collect();
    drop(calls);
    for function in first_time {
        channel::notice(Notice::note(format!(
            "the driver seemed to wait inside `{function}`, so the commands that were held back ran then"
        )));
    }
    blocked
}

fn free(blocked: &[Thread]) {
    // The driver may be waiting for a user event, which another thread sets only after an enqueue.
    blocked.iter().copied().for_each(enqueue_lock::end_turn_of);
    state().plan_everything();
    engine::advance_beside_blocked_thread();

    let mut arrivals = lock(&ARRIVALS);
    let mut gates = Vec::new();
    for arrival in arrivals.iter_mut().filter(|arrival| blocked.contains(&arrival.thread)) {
        // The hooks of the commands that it needs must have run first.
        if arrival.gate.is_ok() && !arrival.needs.iter().any(|id| state().commands.contains_key(id)) {
            arrival.before_opening.take().into_iter().for_each(|hook| hook());
            gates.push(std::mem::replace(&mut arrival.gate, Err(OpenSvm::new())));
        }
    }
    drop(arrivals);
    drop(gates);
}
