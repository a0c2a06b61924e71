//! Where a call enters the modes, whichever way it came.

#![allow(non_snake_case)]

use std::panic;
use std::sync::OnceLock;

use clinch_model::handles::Kind;
use clinch_sys::*;

use super::callbacks::wrapped;
use super::{exports, modes};
use crate::cl::driver::{Functions, give};
use crate::cl::{Call, Function, Returned, mode};
use crate::os::watch::stepping;
use crate::os::{self, linker};
use crate::{call, channel, exit, stack};

/// For calls that a driver or a loader makes on its own behalf.
static LOADER: Functions = Functions::new();
/// For the program's calls.
static MODES: Functions = Functions::new();

/// Starts the modes on top of `driver`. Returns `false` if they already stand on another loader.
pub fn start(driver: &Table) -> bool {
    static STARTED: OnceLock<()> = OnceLock::new();
    let mut first = false;
    STARTED.get_or_init(|| {
        first = true;
        call::as_layer(|| {
            // The layer has its own copy of `std`, so the hook of a Rust program is untouched.
            panic::set_hook(Box::new(|panic| {
                channel::fail(format!("a bug in clinch's layer, which {panic}"))
            }));
            exit::claim();
            super::wake();
            stepping::end_at(exports::addresses());
            stack::detect_python();
            if !linker::preloaded() {
                channel::unchecked(
                    "a process dropped clinch from LD_PRELOAD, so memory that it frees is not seen; \
                     add to that variable instead of replacing it",
                );
            }
            LOADER.set(completed(driver));
            let modes = os::catch(|| modes::install(LOADER.table())).flatten();
            MODES.set(modes.unwrap_or_else(|| {
                call::bypass_modes();
                *LOADER.table()
            }));
        });
    });
    first
}

/// A parameter called `event` is a handle, or a place for a new one.
trait EventParameter {
    fn handle(self) -> Option<(Kind, usize)>;
}

impl EventParameter for cl_event {
    fn handle(self) -> Option<(Kind, usize)> {
        Some((Kind::Event, self as usize))
    }
}

impl EventParameter for *mut cl_event {
    fn handle(self) -> Option<(Kind, usize)> {
        None
    }
}

/// The handle in a parameter, which its name tells. Those of commands are left to the table of commands.
#[rustfmt::skip]
macro_rules! handle {
    (event $value:ident) => { $value.handle() };
    (context $value:ident) => { Some((Kind::Context, $value as usize)) };
    (queue $value:ident) => { Some((Kind::Queue, $value as usize)) };
    (sampler $value:ident) => { Some((Kind::Sampler, $value as usize)) };
    (program $value:ident) => { Some((Kind::Program, $value as usize)) };
    (kernel $value:ident) => { Some((Kind::Kernel, $value as usize)) };
    (source_kernel $value:ident) => { handle!(kernel $value) };
    (device $value:ident) => { Some((Kind::Device, $value as usize)) };
    (in_device $value:ident) => { handle!(device $value) };
    (memobj $value:ident) => { Some((Kind::Memory, $value as usize)) };
    (buffer $value:ident) => { handle!(memobj $value) };
    (image $value:ident) => { handle!(memobj $value) };
    (pipe $value:ident) => { handle!(memobj $value) };
    ($other:ident $value:ident) => { None };
}

/// What the modes get for a parameter. A callback is wrapped. A null place for the status is replaced by `$status`,
/// which afterwards points to the place that is in use.
#[rustfmt::skip]
macro_rules! prepared {
    (pfn_notify $value:ident $status:ident) => { wrapped($value) };
    (pfn_free_func $value:ident $status:ident) => { wrapped($value) };
    (user_func $value:ident $status:ident) => { wrapped($value) };
    (status $value:ident $status:ident) => {{ $status = if $value.is_null() { $status } else { $value }; $status }};
    ($other:ident $value:ident $status:ident) => { $value };
}

#[rustfmt::skip]
macro_rules! refuse {
    // SAFETY: the program passes null or a place for the status.
    (status $value:ident) => { unsafe { give($value, CL_INVALID_OPERATION) } };
    ($other:ident $value:ident) => { let _ = $value; };
}

#[rustfmt::skip]
macro_rules! first {
    () => { 0 };
    ($first:ident $($rest:ident)*) => { $first as usize };
}

macro_rules! entries {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// `table`, with a function that fails in place of each one that it lacks.
        pub fn completed(table: &Table) -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                $(refuse!($parameter $parameter);)*
                Returned::REFUSAL
            })*
            Table { $($name: table.$name.or(Some($name)),)* ..*table }
        }

        /// The entries. [`start`] must have returned.
        pub fn table() -> Table {
            $(#[allow(unused_mut, reason = "only some functions have a parameter for their status")]
            unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                static FUNCTION: Function = Function::new(stringify!($name), $slot);
                // SAFETY: the arguments are the caller's, for this very function. OpenCL's callbacks take at most four
                // integers or pointers and return nothing, as `wrapped` needs.
                unsafe {
                    if call::skips_modes() {
                        return LOADER.$name($($parameter),*);
                    }
                    let (mut result, mut own_status): ($result, _) = (Returned::REFUSAL, CL_SUCCESS);
                    let mut status = &raw mut own_status;
                    let handles = &[$(handle!($parameter $parameter)),*];
                    let call = Call { function: &FUNCTION, first: first!($($parameter)*), handles };
                    call::enter(&FUNCTION.name, || mode().call(&call, &mut || {
                        result = MODES.$name($(prepared!($parameter $parameter status)),*);
                        result.outcome(*status)
                    }));
                    result
                }
            })*
            // The slots that have no type here are those of old extensions, which enter the modes by themselves.
            Table { $($name: Some($name),)* ..*MODES.table() }
        }
    };
}
for_each_function!(entries);
