//! What clinch knows about a program, as plain data: no unsafe code, no OpenCL and no I/O.

#![forbid(unsafe_code)]

pub mod finding;
pub mod record;
pub mod rule;

pub use finding::{Bytes, Finding, Notice, NoticeKind, Object, Site, StackId};
pub use record::Record;
pub use rule::{Rule, Severity};
