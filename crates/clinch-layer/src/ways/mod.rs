//! The ways in, between a program and its OpenCL loader.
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
mod children;
mod entries;
mod exports;
mod layer;
mod linker;
mod loader;
mod old_extensions;

pub use linker::{global_symbol, preloaded};
