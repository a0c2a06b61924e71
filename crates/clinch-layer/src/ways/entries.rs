//! Where a call enters the modes, whichever way it came.

#![allow(non_snake_case)]

use std::sync::OnceLock;

use clinch_model::Notice;
use clinch_sys::*;

use super::callbacks::wrapped;
use crate::{call, channel, exit, guard, modes, os, stack};

struct Chain {
    /// For the program's calls.
    modes: &'static Table,
    /// For calls that a driver or loader makes on its own behalf.
    driver: &'static Table,
}

static CHAIN: OnceLock<Chain> = OnceLock::new();

/// Starts the modes on top of `driver`. Returns `false` if they already stand on another loader.
pub fn start(driver: &Table) -> bool {
    let mut first = false;
    CHAIN.get_or_init(|| {
        first = true;
        call::as_layer(|| {
            guard::report_panics();
            exit::claim();
            os::wake();
            channel::open();
            stack::detect_python();
            if !super::preloaded() {
                channel::notice(Notice::unchecked(
                    "a process dropped clinch from LD_PRELOAD, so memory that it frees is not seen; \
                     add to that variable instead of replacing it",
                ));
            }
            let driver = &*Box::leak(Box::new(completed(driver)));
            Chain { modes: guard::catch(|| modes::install(driver)).unwrap_or(driver), driver }
        })
    });
    first
}

/// What a function returns when the loader lacks it.
pub trait Refusal {
    const REFUSAL: Self;
}

impl Refusal for cl_int {
    const REFUSAL: Self = CL_INVALID_OPERATION;
}

impl Refusal for () {
    const REFUSAL: Self = ();
}

impl<T> Refusal for *mut T {
    const REFUSAL: Self = std::ptr::null_mut();
}

macro_rules! refuse {
    (status $status:ident) => {
        // SAFETY: the program passes null or a place for the status.
        if let Some(status) = unsafe { $status.as_mut() } {
            *status = CL_INVALID_OPERATION;
        }
    };
    ($other:ident $value:ident) => {
        let _ = $value;
    };
}

macro_rules! wrap_callback {
    (pfn_notify $value:ident) => {
        // SAFETY: OpenCL's callbacks take at most four integers or pointers, and return nothing.
        unsafe { wrapped($value) }
    };
    (pfn_free_func $value:ident) => {
        wrap_callback!(pfn_notify $value)
    };
    (user_func $value:ident) => {
        wrap_callback!(pfn_notify $value)
    };
    ($other:ident $value:ident) => {
        $value
    };
}

macro_rules! entries {
    ($($slot:literal $name:ident($($parameter:ident: $type:ty),*) -> $result:ty;)*) => {
        /// `table`, with a function that fails in place of each one that it lacks.
        pub fn completed(table: &Table) -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                $(refuse!($parameter $parameter);)*
                Refusal::REFUSAL
            })*
            Table { $($name: table.$name.or(Some($name)),)* ..*table }
        }

        /// The entries. They may be called once [`start`] has returned.
        pub fn table() -> Table {
            $(unsafe extern "system" fn $name($($parameter: $type),*) -> $result {
                let Some(chain) = CHAIN.get() else { return Refusal::REFUSAL };
                let pass = |table: &Table, $($parameter),*| match table.$name {
                    // SAFETY: the arguments are the caller's, for this very function.
                    Some(next) => unsafe { next($($parameter),*) },
                    None => Refusal::REFUSAL,
                };
                if call::inside() {
                    return pass(chain.driver, $($parameter),*);
                }
                call::enter_as(&stringify!($name), || pass(chain.modes, $(wrap_callback!($parameter $parameter)),*))
            })*
            // The slots that have no type here are those of old extensions, which a mode may have wrapped.
            Table { $($name: Some($name),)* ..CHAIN.get().map_or_else(Table::default, |chain| *chain.modes) }
        }
    };
}
for_each_function!(entries);
