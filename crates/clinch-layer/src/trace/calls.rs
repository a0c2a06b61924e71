//! Notes when each call of the program begins and returns.

#![allow(non_snake_case)]

use std::cell::Cell;
use std::sync::OnceLock;

use clinch_model::StackId;
use clinch_model::trace::{Entry, RETURNED_NULL};
use clinch_sys::*;

use super::{BELOW, log, now};
use crate::{call, guard};

/// Queries from one place that follow each other this closely are one entry, or a polling loop would fill the log.
const POLLING_NANOSECONDS: u64 = 100_000;

/// How far the log may lag behind such a loop.
const LAG_NANOSECONDS: u64 = 1_000_000;

static NEXT: OnceLock<Table> = OnceLock::new();

/// The latest of a run of equal queries.
#[derive(Clone, Copy)]
struct Run {
    slot: u8,
    stack: StackId,
    returned: u64,
    logged: u64,
    unlogged: u32,
}

thread_local! {
    static FUNCTION: Cell<&'static str> = const { Cell::new("") };
    static RUN: Cell<Option<Run>> = const { Cell::new(None) };
}

/// Whether the program itself called this function, and not the checker on the way down.
pub fn is_programs(function: &str) -> bool {
    FUNCTION.get() == function
}

/// What a function returns.
pub trait Outcome: Copy {
    fn status(self) -> cl_int;

    /// The handle or pointer, if that is what it is.
    fn address(self) -> usize {
        0
    }
}

impl Outcome for cl_int {
    fn status(self) -> cl_int {
        self
    }
}

impl Outcome for () {
    fn status(self) -> cl_int {
        CL_SUCCESS
    }
}

impl Outcome for *mut c_void {
    fn status(self) -> cl_int {
        if self.is_null() { RETURNED_NULL } else { CL_SUCCESS }
    }

    fn address(self) -> usize {
        self as usize
    }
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
fn enter(slot: u8, object: usize) -> Option<Run> {
    let stack = call::stack();
    if let Some(run) = RUN.take() {
        if (run.slot, run.stack) == (slot, stack) && now() - run.returned < POLLING_NANOSECONDS {
            return Some(run);
        }
        run.log();
    }
    log::mention(stack);
    let (thread, number) = (call::thread(), call::number());
    log::write(&Entry::Enter { thread, slot, number, stack, object, time: now() });
    None
}

fn leave(slot: u8, is_query: bool, continued: Option<Run>, status: cl_int) {
    let time = now();
    // A callback that ran inside this call may have left a run of its own.
    RUN.take().map(Run::log);
    RUN.set(match continued.map(|run| Run { returned: time, unlogged: run.unlogged + 1, ..run }) {
        Some(run) if time - run.logged > LAG_NANOSECONDS => Some(run.log()),
        Some(run) => Some(run),
        None => {
            log::write(&Entry::Leave { thread: call::thread(), status, time });
            is_query.then(|| Run { slot, stack: call::stack(), returned: time, logged: time, unlogged: 0 })
        }
    });
}

fn noted<T: Outcome>(slot: u8, function: &'static str, object: usize, pass: impl FnOnce() -> T) -> T {
    let continued = guard::catch(|| enter(slot, object)).flatten();
    let outer = FUNCTION.replace(function);
    let result = pass();
    FUNCTION.set(outer);
    guard::catch(|| leave(slot, function == "clGetEventInfo", continued, result.status()));
    result
}

macro_rules! first {
    () => {
        0
    };
    ($first:ident $($rest:ident)*) => {
        $first as usize
    };
}

macro_rules! note_every_call {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// Installs the half that is nearest the program, if the other is there and this one is not yet.
        pub fn install(next: &Table) -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                let next = NEXT.get().and_then(|next| next.$name).expect("every slot is filled");
                // SAFETY: the arguments are the program's, for this very function.
                noted($slot, stringify!($name), first!($($parameter)*), || unsafe { next($($parameter),*) })
            })*
            if BELOW.get().is_none() || NEXT.set(*next).is_err() {
                return *next;
            }
            Table { $($name: Some($name),)* ..*next }
        }
    };
}
for_each_function!(note_every_call);
