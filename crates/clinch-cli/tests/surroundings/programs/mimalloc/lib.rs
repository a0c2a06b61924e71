//! Brings the C code of mimalloc into the archive.

pub use libmimalloc_sys::mi_malloc;
