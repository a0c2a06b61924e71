//! The C interface of clinch: a thin layer over the library's public API, from which `include/clinch.h` is generated.
//!
//! C has no borrow checker, so what Rust refuses to compile is an error here. `registry` turns handles into objects,
//! `turns` checks borrows at run time, and `foreign` reads the program's pointers.
//!
//! # Safety
//! Every function asks the same: that each pointer is null, or valid for the size that is passed with it, and that each
//! text ends in a zero byte. Those that ask more say so. Handles need not be valid.

#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(
    clippy::missing_safety_doc,
    reason = "it is stated once, above, and the comments go into the header"
)]

// The header follows this order.
pub mod status;

pub mod handles;

pub mod device;

pub mod context;

pub mod buffer;
pub mod host;
pub mod image;
pub mod memory;
pub mod mirror;
pub mod transfer;

pub mod guard;
pub mod kernel;
pub mod launch;

pub mod future;
pub mod interop;

mod foreign;
mod registry;
mod turns;

/// The version of this interface. The major number changes only if programs must be rebuilt, and is in the shared
/// library's name.
pub const CLINCH_VERSION_MAJOR: u32 = 1;
/// It grows when functions or constants are added.
pub const CLINCH_VERSION_MINOR: u32 = 0;

/// The version of the library that is loaded: 1000 times the major number, plus the minor one.
#[unsafe(no_mangle)]
pub extern "C" fn clinch_version() -> u32 {
    1000 * CLINCH_VERSION_MAJOR + CLINCH_VERSION_MINOR
}
