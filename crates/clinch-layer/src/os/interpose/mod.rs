//! Functions of the C library that the preloaded layer stands in front of.
//!
//! They run in every process and mode, often before anything is set up. Each only passes the call on, unless the
//! program has called OpenCL and a mode has shown interest in its arguments.

mod exec;
mod io;
mod memory;
mod signals;
mod threads;
