//! The library as its users see it, on a real driver.

#![allow(clippy::disallowed_types, reason = "only the library takes its locks from one module")]

mod buffers;
mod cache;
mod checked;
mod declarations;
mod devices;
mod errors;
mod failures;
mod futures;
mod images;
mod interop;
mod kernels;
mod lifetimes;
mod limits;
mod mirrors;
mod ordering;
mod programs;
mod rig;
mod services;
mod steps;
mod types;
