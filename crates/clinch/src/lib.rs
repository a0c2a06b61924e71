//! Safe OpenCL: straight-line Rust that runs as an overlapped pipeline.
//!
//! Results are those of running the calls one by one, in program order. Yet calls return at once, and uploads,
//! kernels and downloads overlap wherever their buffers allow it. There are no queues, events, flushes or
//! releases to get wrong, and a command owns its host memory until the device is finished with it.
//!
//! ```
//! use clinch::{Context, In, Out};
//!
//! let gpu = Context::new()?;
//! let program = gpu.build(
//!     "kernel void scale(global const float *x, global float *y, float a) {
//!          size_t i = get_global_id(0);
//!          y[i] = a * x[i];
//!      }",
//! )?;
//! // SAFETY: a work item reads its own element of `x` and writes its own of `y`.
//! let scale = unsafe { program.kernel::<(In<f32>, Out<f32>, f32)>("scale")?.dimensions(1) };
//!
//! let x = gpu.upload(vec![1.0_f32, 2.0, 3.0])?; // takes the Vec and returns at once
//! let mut y = gpu.buffer(x.len())?;
//! scale.launch(x.len(), (&x, &mut y, 10.0))?;
//! assert_eq!(y.download()?.wait()?, [10.0, 20.0, 30.0]); // or `.await`
//! # Ok::<(), clinch::Error>(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Open a device, set limits, measure | [`Context`], [`ContextBuilder`], [`Device`] |
//! | Hold and move data | [`Buffer`] and its methods on [`DeviceSlice`], [`Pinned`], [`Mirror`], [`Image`] |
//! | Run kernels | [`Program`], [`Kernel`], [`signature!`], [`Grid`], [`Lane`], and [`dynamic`] for those made at run time |
//! | Wait, or go on when something is done | [`Pending`], [`first_done`], [`Gate`] |
//! | Work with other OpenCL code | [`raw`] |

// The copy that is built on shuttle has another name, under which the examples do not compile.
#![cfg(not(all(doctest, clinch_shuttle)))]

mod buffer;
mod context;
mod device;
mod driver;
pub mod dynamic;
mod error;
mod gate;
mod image;
mod kernel;
mod memory;
mod meter;
mod mirror;
mod pending;
mod program;
pub mod raw;
#[cfg(doctest)]
mod refused;
mod schedule;
#[cfg_attr(clinch_shuttle, path = "../../clinch-interleavings/sync.rs")]
mod sync;

pub use buffer::{Buffer, DeviceSlice, EditGuard, ReadGuard, Rect, Scope, View, ViewMut};
pub use bytemuck;
pub use context::{Attempt, Context, ContextBuilder, Lane};
pub use device::{Device, DeviceKind};
pub use error::{Error, Refused, Result};
pub use gate::Gate;
pub use image::{Channels, Edge, Filter, Image, Layered, Layering, Pixel, Sampler, Single};
pub use kernel::{
    Argument, Arguments, AssumeIn, Checked, Grid, In, InImage, InOut, InOutImage, Kernel, Local, Out,
    OutImage, Parameter, Position, SameAs, Signature, Unchecked, UncheckedLauncher,
};
pub use memory::{Element, HostSource, HostTarget, Pinned, Readable, Writable};
pub use meter::{Counters, Timing};
pub use mirror::{Cast, Mirror};
pub use pending::{FirstDone, Pending, first_done};
pub use program::{Program, Unit};

/// For the code that [`signature!`] writes. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use crate::kernel::{
        Value,
        sealed::{Argument, Arguments, Parameter, Signature},
    };
}

/// Implements `Debug` as the type's name and a few of its properties.
macro_rules! debug {
    ([$($generics:tt)*] $name:ident $(<$($parameter:tt),*>)?, |$this:ident| $($field:ident: $value:expr),*) => {
        impl<$($generics)*> std::fmt::Debug for $name $(<$($parameter),*>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &$value))*.finish_non_exhaustive()
            }
        }
    };
}
use debug;

#[cfg(doctest)]
#[doc = include_str!("../../../docs/guide.md")]
mod guide {}

#[cfg(doctest)]
#[doc = include_str!("../../../docs/migrating.md")]
mod migrating {}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
mod readme {}
