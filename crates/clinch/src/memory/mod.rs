//! Device and host memory under the public types: pools, tracking, and the routes that transfers take.

mod host;
mod link;
mod mapping;
mod object;
mod operand;
mod parallel_copy;
mod pinned;
mod pool;
mod route;
mod size_class;
mod staging;
mod vectors;

pub use host::{Element, HostSource, HostTarget};
pub(crate) use host::{Lent, byte_len};
pub(crate) use mapping::Mapping;
pub(crate) use object::{Object, Use};
pub use operand::{Readable, Writable};
pub(crate) use operand::{Region, sealed::Operand};
pub use pinned::Pinned;
pub(crate) use pinned::PinnedPool;
pub(crate) use pool::{Limits, Pool};
pub(crate) use route::Owner;
pub(crate) use staging::Staging;
pub(crate) use vectors::SpareVectors;
