//! The library as its users see it, on a real driver.

mod buffers;
mod cache;
mod devices;
mod errors;
mod futures;
mod images;
mod interop;
mod kernels;
mod lifetimes;
mod limits;
mod mirrors;
mod ordering;
mod rig;
