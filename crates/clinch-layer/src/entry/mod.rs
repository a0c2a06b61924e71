//! How calls get into the layer, which stands between a program and its OpenCL loader.
//!
//! A loader that supports layers finds this library in `OPENCL_LAYERS` and sends every call to its entries. For
//! loaders that do not, the library is also preloaded: it exports OpenCL's functions, and hands them out from
//! `dlsym`. The first call through an export settles which case holds, so that no call is seen twice:
//!
//! ```text
//! with layers:     program -> export -> loader -> entry -> modes -> driver
//! without layers:  program -> export -> entry -> modes -> loader -> driver
//! ```

mod callbacks;
mod dlsym;
mod entries;
mod exports;
mod layer;
mod loader;
mod modes;
mod old_extensions;

use crate::os::watch::watchpoints;
use crate::os::{self, Hooks, process::at_load};
use crate::{call, channel, crash, exit, trial};

fn loaded() {
    channel::locate();
    exit::prepare();
    watchpoints::make_room();
}
at_load!(loaded);

/// The program has begun to use OpenCL.
fn wake() {
    os::wake(Hooks { by_program: call::by_program, calls: call::total, crashed: crash::report });
    channel::open();
    trial::remember_environment();
}
