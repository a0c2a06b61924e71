//! OpenCL's C interface, turned into plain terms once for all modes.
//!
//! The functions that more than one mode cares about are defined here. Each describes its arguments, and hands them to
//! the running [`Mode`] with a closure that makes the real call. [`commands`] is the table of all commands. A mode
//! stands in for any other function by itself, in its own function table.
//!
//! Every `extern` function in this crate has the contract of the OpenCL function of its name. "The program's
//! arguments" in a safety comment means arguments that meet this contract. That is what makes it sound to pass them on
//! to the driver, and to read the arrays that the driver would read.

#![allow(non_snake_case)]

pub mod arrays;
mod command_buffers;
mod commands;
mod device_addresses;
pub mod driver;
mod enqueue;
mod extensions;
mod kernels;
pub mod memory;
mod mode;
mod pointers;
mod program_code;

use clinch_sys::Table;

pub use enqueue::{Enqueue, Sent};
pub use mode::{
    Both, Call, Free, Function, Mode, NewMemory, NewPointer, Outcome, Returned, Role, Unknown, mode,
};

/// Puts the functions of these names from the calling module into a table.
macro_rules! stand_in {
    ($table:ident: $($name:ident)*) => {
        $($table.$name = Some($name);)*
    };
}
pub(crate) use stand_in;

/// Makes `mode` the running one, and puts the functions that lead to it into `table`.
pub fn install(table: &mut Table, mode: &'static dyn Mode) {
    mode::start(mode);
    commands::install(table);
    extensions::install(table);
    kernels::install(table);
    memory::install(table);
    pointers::install(table);
}
