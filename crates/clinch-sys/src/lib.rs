//! OpenCL's function table, loaded at run time, so that nothing needs an SDK to build.
//!
//! This is the raw layer under the `clinch` library and tool. Types and constants are those of `opencl-sys`.
#![allow(non_camel_case_types, non_snake_case)]

mod functions;
mod loader;
mod status;
mod table;

pub use loader::{LoadError, load};
pub use opencl_sys::*;
pub use status::status_name;
#[doc(no_inline)]
pub use std::ffi::{c_char, c_void};
pub use table::{Opaque, Table, signature};
