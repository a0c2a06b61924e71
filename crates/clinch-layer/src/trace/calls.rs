//! Notes when each call of the program begins and returns.

use std::cell::Cell;

use clinch_model::StackId;
use clinch_model::trace::{Entry, RETURNED_NULL};
use clinch_sys::*;

use super::limits::{LONGEST_LAG, POLLING_GAP};
use super::{log, now};
use crate::cl::{Call, Function, Outcome};
use crate::{call, os};

/// The latest of a run of equal queries.
#[derive(Clone, Copy)]
struct Run {
    function: u16,
    stack: StackId,
    returned: u64,
    logged: u64,
    unlogged: u32,
}

thread_local! {
    static RUN: Cell<Option<Run>> = const { Cell::new(None) };
}

impl Run {
    fn log(self) -> Run {
        if self.unlogged > 0 {
            log::write(&Entry::Again { thread: call::thread(), count: self.unlogged, time: self.returned });
        }
        Run { logged: self.returned, unlogged: 0, ..self }
    }
}

/// Notes that a call begins, unless it continues a run, which it then gives.
fn enter(called: &Function, object: usize) -> Option<Run> {
    let (function, stack) = (called.number, call::stack());
    if let Some(run) = RUN.take() {
        if (run.function, run.stack) == (function, stack) && now() - run.returned < POLLING_GAP {
            return Some(run);
        }
        run.log();
    }
    log::mention(called, stack);
    let (thread, number) = (call::thread(), call::number());
    log::write(&Entry::Enter { thread, function, number, stack, object, time: now() });
    None
}

fn leave(function: u16, is_query: bool, continued: Option<Run>, status: cl_int) {
    let time = now();
    // A callback that ran inside this call may have left a run of its own.
    RUN.take().map(Run::log);
    RUN.set(match continued.map(|run| Run { returned: time, unlogged: run.unlogged + 1, ..run }) {
        Some(run) if time - run.logged > LONGEST_LAG => Some(run.log()),
        Some(run) => Some(run),
        None => {
            log::write(&Entry::Leave { thread: call::thread(), status, time });
            is_query.then(|| Run {
                function,
                stack: call::stack(),
                returned: time,
                logged: time,
                unlogged: 0,
            })
        }
    });
}

pub fn record(call: &Call, pass: &mut dyn FnMut() -> Outcome) -> Outcome {
    let continued = os::catch(|| enter(call.function, call.first)).flatten();
    let outcome = pass();
    os::catch(|| {
        if let ("clCreateUserEvent", Some(handle @ 1..)) = (call.function.name, outcome.address) {
            log::write(&Entry::UserEvent { handle });
        }
        let status = outcome
            .address
            .map_or(outcome.status, |address| if address == 0 { RETURNED_NULL } else { CL_SUCCESS });
        leave(call.function.number, call.function.name == "clGetEventInfo", continued, status);
    });
    outcome
}
